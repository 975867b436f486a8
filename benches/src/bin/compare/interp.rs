//! Placeholders, against the fastest of shellexpand, subst and regex on each text.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hint::black_box;

use anyhow::{Result, ensure};
use mcp_host_benches::texts::{self, Case, RegexExpander};
use mcp_interp::{Template, expand};

use crate::measure::{Side, race};
use crate::report::{Report, show};

const PEERS: &str = "shellexpand, subst, regex";
const ROUNDS: usize = 41;
const BYTES_PER_SAMPLE: usize = 4 << 20;

type Variables = HashMap<&'static str, &'static str>;

pub(crate) fn once(report: &mut Report) -> Result<()> {
    let variables = texts::variables();
    let ratio = geometric_mean(|case| {
        let lookup = |key: mcp_interp::Key| variables.get(key.variable()?);
        let ours = side("mcp-interp", case, |text| expand(text, lookup).ok())?;
        versus(ours, one_shot_peers(case, &variables)?)
    })?;
    report.at_least(1.3, ratio, PEERS);
    Ok(())
}

pub(crate) fn compiled(report: &mut Report) -> Result<()> {
    let variables = texts::variables();
    let ratio = geometric_mean(|case| {
        let template = Template::parse(&case.text)?;
        let (slots, mut out) = (texts::slots(&template), String::new());
        let text = template.render_slots(&slots, &mut out)?;
        ensure!(text == case.expected, "the template renders the {} text wrongly", case.name);
        let ours = Side::repeating(format!("{}: mcp-interp", case.name), count(case), || {
            black_box(black_box(&template).render_slots(&slots, black_box(&mut out))?);
            Ok(())
        });
        let parsed = subst::Template::from_str(&case.text)?;
        let mut peers = one_shot_peers(case, &variables)?;
        peers.push(side("subst, parsed", case, |_| {
            black_box(&parsed).expand(&variables).ok().map(Cow::Owned)
        })?);
        versus(ours, peers)
    })?;
    report.at_least(5.0, ratio, PEERS);
    Ok(())
}

fn geometric_mean(ratio: impl Fn(&Case) -> Result<f64>) -> Result<f64> {
    let cases = texts::cases();
    let product: f64 = cases.iter().map(ratio).product::<Result<_>>()?;
    Ok(product.powf((cases.len() as f64).recip()))
}

fn versus(ours: Side, peers: Vec<Side>) -> Result<f64> {
    let sides = race([vec![ours], peers], ROUNDS)?;
    show(&sides);
    Ok(sides[1].over(&sides[0]))
}

fn one_shot_peers<'a>(case: &'a Case, variables: &'a Variables) -> Result<Vec<Side<'a>>> {
    let regex = RegexExpander::default();
    Ok(vec![
        side("shellexpand", case, |text| {
            Some(shellexpand::env_with_context_no_errors(text, |name| variables.get(name)))
        })?,
        side("subst", case, |text| subst::substitute(text, variables).ok().map(Cow::Owned))?,
        side("regex", case, move |text| regex.expand(text, variables))?,
    ])
}

fn side<'a>(
    name: &str,
    case: &'a Case,
    expand: impl Fn(&'a str) -> Option<Cow<'a, str>> + 'a,
) -> Result<Side<'a>> {
    let name = format!("{}: {name}", case.name);
    ensure!(expand(&case.text).is_some_and(|out| out == case.expected), "{name} is wrong");
    Ok(Side::repeating(name, count(case), move || Ok(expand(black_box(&case.text)))))
}

fn count(case: &Case) -> u64 {
    (BYTES_PER_SAMPLE / case.text.len()) as u64
}
