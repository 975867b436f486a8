//! What is printed, and the files in `target/bench`.

use std::collections::BTreeMap;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::chart;
use crate::measure::Series;

#[derive(Default)]
pub(crate) struct Report {
    key: &'static str,
    comparisons: Vec<Comparison>,
    bounds: Vec<String>,
}

/// How many times as fast as a peer we are, and should be.
pub(crate) struct Comparison {
    pub(crate) key: &'static str,
    pub(crate) peer: String,
    pub(crate) ratio: f64,
    pub(crate) target: f64,
}

impl Comparison {
    pub(crate) fn is_met(&self) -> bool {
        self.ratio >= self.target
    }
}

impl Report {
    pub(crate) fn begin(&mut self, key: &'static str) {
        self.key = key;
    }

    pub(crate) fn at_least(&mut self, target: f64, ratio: f64, peer: &str) {
        self.comparisons.push(Comparison { key: self.key, peer: peer.to_owned(), ratio, target });
    }

    pub(crate) fn at_most(&mut self, target: f64, ratio: f64, what: &str) {
        self.bounds.push(row(
            self.key,
            what,
            &format!("{ratio:.2}x"),
            &format!("≤ {target}x"),
            ratio <= target,
        ));
    }

    pub(crate) fn share_at_least(&mut self, target: f64, share: f64, what: &str) {
        self.bounds.push(row(
            self.key,
            what,
            &format!("{share:.3}"),
            &format!("≥ {target}"),
            share >= target,
        ));
    }

    pub(crate) fn finish(self) -> Result<()> {
        let compared = self.comparisons.iter().map(|found| {
            let target = format!("≥ {}x", found.target);
            row(found.key, &found.peer, &format!("{:.2}x", found.ratio), &target, found.is_met())
        });
        let rows: Vec<_> = compared.chain(self.bounds).collect();
        if !rows.is_empty() {
            println!("\n{:20}{:44}{:>9}  target\n{}", "key", "against", "ratio", rows.join("\n"));
        }
        if self.comparisons.is_empty() {
            return Ok(());
        }
        let ratios = self.comparisons.iter().map(|found| (found.key, found.ratio));
        let ratios = serde_json::to_string_pretty(&ratios.collect::<BTreeMap<_, _>>())?;
        let exe = env::current_exe()?;
        let dir = exe.ancestors().nth(2).context("this binary is not in target/")?.join("bench");
        fs::create_dir_all(&dir)?;
        fs::write(dir.join("ratios.json"), ratios + "\n")?;
        fs::write(dir.join("ratios.svg"), chart::svg(&self.comparisons))?;
        println!("\nwrote ratios.json and ratios.svg in {}", dir.display());
        Ok(())
    }
}

fn row(key: &str, against: &str, figure: &str, target: &str, is_met: bool) -> String {
    let verdict = if is_met { "met" } else { "MISSED" };
    format!("{key:20}{against:44}{figure:>9}  {target:9}{verdict}")
}

/// Prints what one operation cost each side.
pub(crate) fn show(sides: &[Series]) {
    for side in sides {
        let seconds = side.seconds();
        print!("  {:52}{:>10}{:>14.0}/s", side.name, time(seconds), seconds.recip());
        if let Some(usage) = side.usage() {
            print!("{:>10} CPU{:>10} peak", time(usage.cpu_seconds), size(usage.peak_bytes));
        }
        println!();
    }
}

fn time(seconds: f64) -> String {
    match seconds {
        ..1e-6 => format!("{:.1} ns", seconds * 1e9),
        1e-6..1e-3 => format!("{:.2} µs", seconds * 1e6),
        _ => format!("{:.2} ms", seconds * 1e3),
    }
}

pub(crate) fn size(bytes: f64) -> String {
    format!("{:.1} MB", bytes / 1e6)
}
