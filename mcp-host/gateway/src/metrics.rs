//! Counters in Prometheus's text format. Every label comes from a fixed list, so no client can
//! add a series or put a value into one.

use std::fmt::{self, Write};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::dispatch::Method;

/// The upper bounds of the duration buckets, in milliseconds.
const BUCKETS: [u64; 9] = [1, 5, 25, 100, 500, 2_500, 10_000, 60_000, 300_000];
const REFUSALS: [u16; 10] = [400, 401, 403, 404, 405, 406, 408, 413, 415, 503];

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Ok,
    Error,
    Cancelled,
}

impl Outcome {
    const ALL: [Self; 3] = [Self::Ok, Self::Error, Self::Cancelled];

    pub(crate) fn as_str(self) -> &'static str {
        ["ok", "error", "cancelled"][self as usize]
    }
}

#[derive(Default)]
pub(crate) struct Metrics {
    methods: [Series; Method::ALL.len()],
    refusals: [AtomicU64; REFUSALS.len()],
}

#[derive(Default)]
struct Series {
    outcomes: [AtomicU64; Outcome::ALL.len()],
    buckets: [AtomicU64; BUCKETS.len() + 1],
    micros: AtomicU64,
}

/// A present value: its name, its description and the value.
pub(crate) type Gauge = (&'static str, &'static str, usize);

impl Metrics {
    pub(crate) fn count_request(&self, method: Method, outcome: Outcome, took: Duration) {
        let (series, micros) = (&self.methods[method as usize], took.as_micros() as u64);
        series.outcomes[outcome as usize].fetch_add(1, Relaxed);
        series.buckets[BUCKETS.partition_point(|ms| ms * 1000 < micros)].fetch_add(1, Relaxed);
        series.micros.fetch_add(micros, Relaxed);
    }

    pub(crate) fn count_refusal(&self, status: http::StatusCode) {
        if let Some(index) = REFUSALS.iter().position(|&known| status == known) {
            self.refusals[index].fetch_add(1, Relaxed);
        }
    }

    pub(crate) fn write(&self, out: &mut String, gauges: &[Gauge]) -> fmt::Result {
        let name = describe(out, "requests_total", "counter", "MCP requests that have ended.")?;
        for (method, series) in self.series() {
            for outcome in Outcome::ALL {
                let (count, outcome) =
                    (series.outcomes[outcome as usize].load(Relaxed), outcome.as_str());
                writeln!(out, r#"{name}{{method="{method}",outcome="{outcome}"}} {count}"#)?;
            }
        }
        self.write_durations(out)?;
        let name = describe(out, "http_refusals_total", "counter", "HTTP requests turned down.")?;
        for (status, count) in REFUSALS.iter().zip(&self.refusals) {
            writeln!(out, r#"{name}{{status="{status}"}} {}"#, count.load(Relaxed))?;
        }
        for (name, help, value) in gauges {
            let name = describe(out, name, "gauge", help)?;
            writeln!(out, "{name} {value}")?;
        }
        Ok(())
    }

    fn write_durations(&self, out: &mut String) -> fmt::Result {
        let name = describe(out, "request_duration_seconds", "histogram", "Time to answer.")?;
        for (method, series) in self.series() {
            let bounds = BUCKETS.iter().map(|&ms| (ms as f64 / 1e3).to_string());
            let mut count = 0;
            for (bound, bucket) in bounds.chain(["+Inf".into()]).zip(&series.buckets) {
                count += bucket.load(Relaxed);
                writeln!(out, r#"{name}_bucket{{method="{method}",le="{bound}"}} {count}"#)?;
            }
            let seconds = series.micros.load(Relaxed) as f64 / 1e6;
            writeln!(out, r#"{name}_sum{{method="{method}"}} {seconds}"#)?;
            writeln!(out, r#"{name}_count{{method="{method}"}} {count}"#)?;
        }
        Ok(())
    }

    fn series(&self) -> impl Iterator<Item = (&'static str, &Series)> {
        Method::ALL.iter().map(|&method| (method.as_str(), &self.methods[method as usize]))
    }
}

fn describe(out: &mut String, name: &str, kind: &str, help: &str) -> Result<String, fmt::Error> {
    let name = format!("mcp_host_gateway_{name}");
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")?;
    Ok(name)
}
