use std::time::{Duration, Instant};

use mcp_host_rules::{Budgets, InFlight, Request, Rules, Subject};
use serde_json::Map;

fn limits(list: &str) -> Rules {
    crate::rules(&format!("default: allow\nlimits: [{list}]"))
}

/// A call by `user`, if that is not empty. A refusal is the limit's id and the seconds to wait.
fn call(budgets: &Budgets, user: &str, server: &str, now: Instant) -> Result<InFlight, String> {
    let claims = Map::new();
    let mut request = Request::new(server, Subject::Tool("query"));
    request.user = (!user.is_empty()).then_some((user, &claims));
    let spent = budgets.matching(&request).unwrap().spend(now);
    spent.map_err(|it| format!("{} {}", it.rule, it.retry_after.as_secs()))
}

#[test]
fn calls_is_the_burst_and_refills_evenly() {
    let budgets = Budgets::new(&limits("{id: fair, per: user, calls: 3, every: 1m}"));
    let start = Instant::now();
    let at = |user, seconds| call(&budgets, user, "db", start + Duration::from_secs(seconds)).err();
    let refused = |seconds: u32| Some(format!("fair {seconds}"));
    for user in ["ann", "bob", ""] {
        assert_eq!([0; 4].map(|time| at(user, time)), [None, None, None, refused(20)]);
    }
    assert_eq!([15, 20, 20].map(|time| at("ann", time)), [refused(5), None, refused(20)]);
    assert_eq!([900; 4].map(|time| at("ann", time)), [None, None, None, refused(20)]);
}

#[test]
fn a_call_that_one_limit_refuses_spends_from_none() {
    let budgets = Budgets::new(&limits("{calls: 2, every: 1h}, {servers: db, concurrent: 1}"));
    let now = Instant::now();
    let first = call(&budgets, "", "db", now).unwrap();
    for _ in 0..5 {
        assert_eq!(call(&budgets, "", "db", now).unwrap_err(), "#2 1");
    }
    drop(first);
    let _second = call(&budgets, "", "db", now).unwrap();
    assert_eq!(call(&budgets, "", "db", now).unwrap_err(), "#1 1800");
}

#[test]
fn a_reload_refills_only_what_changed() {
    let old = Budgets::new(&limits(
        "{servers: a, calls: 1, every: 1h}, {servers: b, calls: 1, every: 1h}, {servers: c, concurrent: 1}",
    ));
    let now = Instant::now();
    let _held = ["a", "b", "c"].map(|server| call(&old, "", server, now).unwrap());
    let new = old.reloaded(&limits(
        "{servers: c, concurrent: 1}, {servers: b, calls: 1, every: 2h}, {servers: a, calls: 1, every: 60m}, {servers: c, concurrent: 1}",
    ));
    assert_eq!(call(&new, "", "a", now).unwrap_err(), "#3 3600");
    assert!(call(&new, "", "b", now).is_ok());
    assert_eq!(call(&new, "", "c", now).unwrap_err(), "#1 1");
}

#[test]
fn threads_share_a_budget_exactly() {
    let budgets = Budgets::new(&limits("{calls: 500, every: 1d}, {calls: 900, every: 1d}"));
    let now = Instant::now();
    let run = || (0..400).filter(|_| call(&budgets, "", "db", now).is_ok()).count();
    let passed = std::thread::scope(|scope| [(); 4].map(|()| scope.spawn(run)).map(|it| it.join()));
    assert_eq!(passed.into_iter().map(Result::unwrap).sum::<usize>(), 500);
}

#[test]
fn a_million_users_do_not_refill_one_who_is_over() {
    let budgets = Budgets::new(&limits("{per: [user], calls: 60, every: 1d}"));
    let now = Instant::now();
    while call(&budgets, "greedy", "db", now).is_ok() {}
    assert!((0..1_000_000).all(|user| call(&budgets, &user.to_string(), "db", now).is_ok()));
    assert_eq!(call(&budgets, "greedy", "db", now).unwrap_err(), "#1 1440");
}

#[test]
fn per_tool_the_resources_of_a_server_share_one_budget() {
    let budgets = Budgets::new(&limits("{per: tool, calls: 1, every: 1h}"));
    let passes = |server, subject| {
        budgets.matching(&Request::new(server, subject)).unwrap().spend(Instant::now()).is_ok()
    };
    assert!(
        passes("a", Subject::Resource("db://t")) && !passes("a", Subject::Resource("db://t?1"))
    );
    assert!(passes("b", Subject::Resource("db://t")));
    assert!(passes("a", Subject::Tool("x")) && passes("a", Subject::Tool("y")));
}
