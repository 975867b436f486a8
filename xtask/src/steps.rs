//! Runs named steps, all of them even after a failure, and sums up.

use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub(crate) struct Step {
    pub(crate) name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) run: fn() -> Result<()>,
}

pub(crate) fn run(steps: &[Step], args: &[&str]) -> Result<()> {
    if args == ["--list"] {
        steps.iter().for_each(|step| println!("{:20}{}", step.name, step.about));
        return Ok(());
    }
    let (chosen, skipped) = choose(steps, args)?;
    let mut summary: Vec<_> = skipped.iter().map(|name| format!("{name:20}SKIPPED")).collect();
    let mut failed = Vec::new();
    for step in chosen {
        eprintln!("\n== {}: {}", step.name, step.about);
        let start = Instant::now();
        let outcome = (step.run)();
        let verdict = if outcome.is_ok() { "passed" } else { "FAILED" };
        summary.push(format!("{:20}{verdict} in {} s", step.name, start.elapsed().as_secs()));
        if let Err(error) = outcome {
            eprintln!("error: {error:#}");
            failed.push(step.name);
        }
    }
    eprintln!("\n{}", summary.join("\n"));
    ensure!(failed.is_empty(), "failed: {}", failed.join(", "));
    Ok(())
}

/// Returns the steps to run, and the names that were skipped on request.
fn choose<'a>(steps: &'a [Step], args: &[&str]) -> Result<(Vec<&'a Step>, Vec<&'a str>)> {
    let find = |name: &str| {
        steps.iter().find(|step| step.name == name).with_context(|| {
            let names: Vec<_> = steps.iter().map(|step| step.name).collect();
            format!("`{name}` is not one of: {}", names.join(", "))
        })
    };
    let (mut chosen, mut skipped, mut args) = (Vec::new(), Vec::new(), args.iter());
    while let Some(&arg) = args.next() {
        match arg {
            "--skip" => skipped.push(find(args.next().context("--skip needs a name")?)?.name),
            name => chosen.push(find(name)?),
        }
    }
    if chosen.is_empty() {
        chosen.extend(steps);
    }
    chosen.retain(|step| !skipped.contains(&step.name));
    Ok((chosen, skipped))
}

/// Fails with all the problems at once.
pub(crate) fn all(outcomes: impl IntoIterator<Item = Result<()>>) -> Result<()> {
    let errors = outcomes.into_iter().filter_map(Result::err);
    let problems: Vec<_> = errors.map(|error| format!("{error:#}")).collect();
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    Ok(())
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    const STEPS: &[Step] = &[
        Step { name: "bad", about: "", run: || bail!("broken") },
        Step { name: "good", about: "", run: || Ok(()) },
    ];

    #[test]
    fn a_failed_step_fails_the_run_unless_it_is_left_out() {
        assert_eq!(run(STEPS, &[]).unwrap_err().to_string(), "failed: bad");
        assert!(run(STEPS, &["good"]).is_ok());
        assert!(run(STEPS, &["--skip", "bad"]).is_ok());
    }

    #[test]
    fn an_unknown_name_is_refused() {
        let error = run(STEPS, &["god"]).unwrap_err();
        assert_eq!(error.to_string(), "`god` is not one of: bad, good");
    }
}
