use mcp_host_core::{Cause, ReceiveLimits};

#[test]
fn a_message_past_its_limit_is_the_servers_fault() {
    let mut meter = ReceiveLimits::new(1 << 20, 1 << 30).meter();
    meter.add(1 << 20).unwrap();
    let error = meter.add(1).unwrap_err();
    assert_eq!(error.cause(), Cause::Protocol);
    assert!(error.to_string().contains("1 MiB"), "{error}");
    meter.reset();
    meter.add(1 << 20).unwrap();
}

#[test]
fn the_total_is_shared_and_given_back() {
    let limits = ReceiveLimits::new(100, 150);
    let (mut first, mut second) = (limits.meter(), limits.meter());
    first.add(100).unwrap();
    assert_eq!(second.add(100).unwrap_err().cause(), Cause::Overloaded);
    drop(first);
    second.add(100).unwrap();
}
