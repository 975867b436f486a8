use mcp_host_core::{Scrubber, Secret, escape_controls};
use proptest::prelude::*;

fn knowing(secrets: &[&str]) -> Scrubber {
    let mut scrubber = Scrubber::new();
    secrets.iter().for_each(|secret| scrubber.add("KEY", Secret::from(*secret)));
    scrubber
}

#[test]
fn a_secret_is_found_in_the_forms_that_programs_repeat() {
    for (secret, repeated) in [
        ("Bearer abcdef123", "abcdef123"),
        ("Basic dXNlcjpsb25nLXBhc3N3b3Jk", "long-password"),
        ("a=1; session=abcdef123", "abcdef123"),
        ("-----BEGIN\nsecond-line\nEND", "second-line"),
        ("pass\"word/1", r#"pass\"word/1"#),
        ("pass\"word/1", r#"pass\\\"word/1"#),
        ("pass\"word/1", r#"pass\"word\/1"#),
        ("pässword1", r"p\u00e4ssword1"),
        ("pässword1", "pÃ¤ssword1"),
        ("pass word&1", "pass%20word%261"),
        ("pass%20word%261", "pass word&1"),
    ] {
        assert_eq!(knowing(&[secret]).scrub(&format!("<{repeated}>")), "<[redacted: KEY]>");
    }
}

#[test]
fn a_short_value_is_left_alone_unless_its_name_is_a_credentials() {
    let mut scrubber = Scrubber::new();
    scrubber.add("PORT", "1234567".into());
    assert_eq!(scrubber.scrub("got 1234567"), "got 1234567");
    assert_eq!(knowing(&["1234567"]).scrub("got 1234567"), "got [redacted: KEY]");
}

#[test]
fn overlapping_secrets_leave_nothing_of_either() {
    assert_eq!(knowing(&["aaaabbbb", "bbbbcccc"]).scrub("<aaaabbbbcccc>"), "<[redacted: KEY]>");
}

#[test]
fn an_excerpt_is_cut_after_scrubbing_and_keeps_both_ends() {
    let secret = "S".repeat(100);
    let text = format!("first{}{secret}{}last", "é".repeat(480), "x".repeat(5000));
    let excerpt = knowing(&[&secret]).excerpt(&text);
    assert!(excerpt.len() <= 2048 && !excerpt.contains('S'), "{excerpt}");
    assert!(excerpt.starts_with("first") && excerpt.ends_with("last"));
}

#[test]
fn nothing_that_steers_a_terminal_is_left() {
    assert_eq!(escape_controls("a\x1b[2J\r\nb\rc\u{202e}"), "a\\u{1b}[2J\nb\\rc\\u{202e}");
}

#[test]
fn debug_shows_no_secret() {
    assert!(!format!("{:?}", knowing(&["MARKMARK"])).contains("MARK"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_known_secret_survives(
        secrets in prop::collection::vec("[AB\"é ]{8,10}", 1..4),
        filler in "[AB x]{0,6}",
    ) {
        let text = format!("{filler}{}{filler}", secrets.join(&filler));
        let scrubber = knowing(&secrets.iter().map(String::as_str).collect::<Vec<_>>());
        let clean = scrubber.scrub(&text);
        prop_assert!(secrets.iter().all(|secret| !clean.contains(secret.as_str())), "{clean}");
    }
}

#[test]
fn a_tiny_credential_goes_only_as_a_word_and_a_switch_stays() {
    let mut scrubber = Scrubber::new();
    scrubber.add("PIN", "ab".into());
    scrubber.add("USE_AUTH", "true".into());
    assert_eq!(
        scrubber.scrub(r"ab, about\nab true"),
        r"[redacted: PIN], about\n[redacted: PIN] true"
    );
}
