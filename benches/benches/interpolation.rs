//! The interpolation hot path, with regex as a baseline.

use std::hint::black_box;
use std::time::Duration;

use criterion::{Criterion, Throughput, criterion_main};
use mcp_host_benches::texts::{self, RegexExpander};
use mcp_interp::{Template, expand};

fn interpolation() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .configure_from_args();
    let (variables, regex) = (texts::variables(), RegexExpander::default());
    for case in texts::cases() {
        let text = case.text.as_str();
        let once = || expand(black_box(text), |key| variables.get(key.variable()?)).unwrap();
        let baseline = || regex.expand(black_box(text), &variables).unwrap();
        let template = Template::parse(text).unwrap();
        let (slots, mut out) = (texts::slots(&template), String::new());
        let rendered = template.render_slots(&slots, &mut out).unwrap();
        assert_eq!([&*once(), &*baseline(), rendered], [&case.expected; 3]);

        let mut group = criterion.benchmark_group(case.name);
        group.throughput(Throughput::Bytes(text.len() as u64));
        group.bench_function("expand", |b| b.iter(once));
        group.bench_function("parse", |b| b.iter(|| Template::parse(black_box(text))));
        group.bench_function("render", |b| {
            b.iter(|| {
                black_box(black_box(&template).render_slots(black_box(&slots), &mut out)).is_ok()
            });
        });
        group.bench_function("regex", |b| b.iter(baseline));
        group.finish();
    }
}

criterion_main!(interpolation);
