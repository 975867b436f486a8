//! Takes samples from several sides in turn, so that a change in the machine's speed hits them all.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

const HEATS: usize = 5;

/// What one operation cost, over one stretch of work.
#[derive(Clone, Copy)]
pub(crate) struct Sample {
    pub(crate) seconds: f64,
    pub(crate) usage: Option<Usage>,
}

/// What the measured process itself used.
#[derive(Clone, Copy)]
pub(crate) struct Usage {
    pub(crate) cpu_seconds: f64,
    pub(crate) peak_bytes: f64,
}

impl Sample {
    pub(crate) fn of(elapsed: Duration, operations: u64) -> Self {
        Self { seconds: elapsed.as_secs_f64() / operations as f64, usage: None }
    }
}

/// One program, at one choice of settings.
pub(crate) struct Side<'a> {
    pub(crate) name: String,
    sample: Box<dyn FnMut() -> Result<Sample> + 'a>,
}

impl<'a> Side<'a> {
    pub(crate) fn new(
        name: impl Into<String>,
        sample: impl FnMut() -> Result<Sample> + 'a,
    ) -> Self {
        Self { name: name.into(), sample: Box::new(sample) }
    }

    /// A side whose sample is `count` runs of `work` in this process.
    pub(crate) fn repeating<T>(
        name: impl Into<String>,
        count: u64,
        mut work: impl FnMut() -> Result<T> + 'a,
    ) -> Self {
        Self::new(name, move || {
            let start = Instant::now();
            for _ in 0..count {
                black_box(&work()?);
            }
            Ok(Sample::of(start.elapsed(), count))
        })
    }

    fn take(&mut self) -> Result<Sample> {
        (self.sample)().with_context(|| self.name.clone())
    }
}

/// A side's samples, one from each round.
pub(crate) struct Series {
    pub(crate) name: String,
    samples: Vec<Sample>,
}

impl Series {
    pub(crate) fn seconds(&self) -> f64 {
        median(self.samples.iter().map(|sample| sample.seconds))
    }

    pub(crate) fn usage(&self) -> Option<Usage> {
        let usages = || self.samples.iter().filter_map(|sample| sample.usage);
        let peak_bytes = usages().map(|usage| usage.peak_bytes).reduce(f64::max)?;
        Some(Usage { cpu_seconds: median(usages().map(|usage| usage.cpu_seconds)), peak_bytes })
    }

    /// How many times as long this took as `other`: the median over the rounds.
    pub(crate) fn over(&self, other: &Self) -> f64 {
        median(self.samples.iter().zip(&other.samples).map(|(a, b)| a.seconds / b.seconds))
    }
}

/// Finds each party's fastest side in a few heats, and then measures those afresh.
pub(crate) fn race<const N: usize>(parties: [Vec<Side>; N], rounds: usize) -> Result<[Series; N]> {
    let mut finalists = parties.into_iter().map(fastest).collect::<Result<Vec<_>>>()?;
    interleave(&mut finalists, rounds)?.try_into().ok().context("a party has no result")
}

fn fastest(mut sides: Vec<Side>) -> Result<Side> {
    if sides.len() == 1 {
        return Ok(sides.remove(0));
    }
    let heats = interleave(&mut sides, HEATS)?;
    let timed = sides.into_iter().zip(heats.iter().map(Series::seconds));
    Ok(timed.min_by(|a, b| a.1.total_cmp(&b.1)).context("a party has no side")?.0)
}

/// The first sample of each side warms it up and is not kept. The order turns with each round.
fn interleave(sides: &mut [Side], rounds: usize) -> Result<Vec<Series>> {
    let mut series = Vec::new();
    for side in &mut *sides {
        side.take()?;
        series.push(Series { name: side.name.clone(), samples: Vec::new() });
    }
    for round in 0..rounds {
        for place in 0..sides.len() {
            let index = (round + place) % sides.len();
            series[index].samples.push(sides[index].take()?);
        }
    }
    Ok(series)
}

pub(crate) fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_party_is_judged_by_its_fastest_side() {
        let side = |name, seconds| Side::new(name, move || Ok(Sample { seconds, usage: None }));
        let peers = vec![side("slow", 9.0), side("fast", 6.0), side("middling", 7.0)];
        let [ours, peer] = race([vec![side("ours", 2.0)], peers], 3).unwrap();
        assert_eq!((peer.name.as_str(), peer.over(&ours)), ("fast", 3.0));
    }
}
