//! Reading and checking a config, diagnostics included. The throughput should not fall with size.

use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput, criterion_main};
use mcp_host_benches::configs::{Fleet, Syntax};

fn config() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(3))
        .configure_from_args();
    let mut group = criterion.benchmark_group("check");
    group.sampling_mode(SamplingMode::Flat);
    for (syntax, name) in Syntax::ALL {
        for servers in [1_000, 10_000] {
            let fleet = Fleet::new(syntax, servers);
            group.throughput(Throughput::Elements(servers as u64));
            group.bench_function(BenchmarkId::new(name, servers), |b| {
                b.iter(|| fleet.check().unwrap());
            });
        }
    }
    group.finish();
}

criterion_main!(config);
