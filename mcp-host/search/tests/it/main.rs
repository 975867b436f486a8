//! What a query finds, and in which order.

use mcp_host_search::{Document, Index};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

fn document(server: &str, definition: Value) -> Document {
    let name = format!("{server}__{}", definition["name"].as_str().unwrap());
    Document::new(server, &name, &definition.to_string())
}

fn described(tools: &[(&str, &str)]) -> Vec<Document> {
    let define = |(name, text): &(&str, &str)| json!({"name": name, "description": text});
    tools.iter().map(|tool| document("s", define(tool))).collect()
}

fn found<'a>(documents: &'a [Document], query: &str) -> Vec<&'a str> {
    let hits = Index::new(documents).search(query, 10);
    hits.iter().map(|hit| documents[hit.position].name.as_str()).collect()
}

#[test]
fn every_field_is_searched_and_the_name_weighs_most() {
    let nested = json!({"properties": {"a": {"items": {"description": "An invoice"}}}});
    let documents = [
        document("s", json!({"name": "parameter", "inputSchema": nested})),
        document("s", json!({"name": "described", "description": "invoice"})),
        document("s", json!({"name": "titled", "annotations": {"title": "Invoice"}})),
        document("s", json!({"name": "invoice"})),
        document("invoice", json!({"name": "served"})),
        document("s", json!({"name": "other", "description": 7, "inputSchema": []})),
    ];
    let expected = ["invoice", "titled", "described", "served", "parameter"];
    assert_eq!(found(&documents, "invoices"), expected);
}

#[test]
fn identifiers_stems_accents_and_unspaced_text_are_found() {
    let documents = described(&[
        ("getHTTPStatus", ""),
        ("list-URLs", ""),
        ("a", "Creates a GitHub repository"),
        ("b", "查询火车票的余票信息"),
        ("c", "Crème brûlée"),
        ("d", "ファイルを検索します"),
        ("e", "Найти Документ"),
    ]);
    for (query, name) in [
        ("http", "getHTTPStatus"),
        ("status", "getHTTPStatus"),
        ("url", "list-URLs"),
        ("creating", "a"),
        ("github", "a"),
        ("repo", "a"),
        ("买火车票", "b"),
        ("票", "b"),
        ("CREME", "c"),
        ("ｃｒｅｍｅ", "c"),
        ("ファイル", "d"),
        ("документы", "e"),
    ] {
        assert_eq!(found(&documents, query), [name], "{query}");
    }
}

#[test]
fn stop_words_settle_the_order_but_make_no_match() {
    let documents = described(&[("turn_off", "the light"), ("turn_on", "the light")]);
    assert_eq!(found(&documents, "turn the light on"), ["turn_on", "turn_off"]);
    assert_eq!(found(&documents, "on the moon"), [""; 0]);
    assert_eq!(found(&documents, " "), [""; 0]);
}

#[test]
fn an_exact_name_comes_first() {
    let long = "Gives what a path holds, in whichever encoding it was once written";
    let documents = described(&[("file_read", "Read a file, read file"), ("read_file", long)]);
    assert_eq!(found(&documents, "read file"), ["file_read", "read_file"]);
    for query in ["read_file", " READ_FILE\n", "s__read_file"] {
        assert_eq!(found(&documents, query), ["read_file", "file_read"], "{query}");
    }
}

#[test]
fn a_ranker_of_the_users_own_decides_all_but_an_exact_name() {
    let documents = described(&[("a", ""), ("b", ""), ("c", ""), ("d", ""), ("e", "")]);
    let index = Index::with_ranker(&documents, |_: &str| vec![0.1, f32::NAN, f32::INFINITY, -1.0]);
    let positions = |query| Vec::from_iter(index.search(query, 9).iter().map(|it| it.position));
    assert_eq!(positions("anything"), [2, 0]);
    assert_eq!(positions("e"), [4, 2, 0]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), cases: 64, failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn any_text_gives_the_same_order_each_time_and_a_limit_only_cuts_it(
        texts in prop::collection::vec("[abAB1 _é火车]{0,12}|\\PC{0,12}", 0..20),
        query in "[abAB1 _é火车]{0,8}|\\PC{0,8}",
        limit in 0..8_usize,
    ) {
        let documents = described(&Vec::from_iter(texts.iter().map(|it| (&**it, &**it))));
        let all = Index::new(&documents).search(&query, usize::MAX);
        prop_assert!(all.is_sorted_by(|a, b| (b.score, a.position) <= (a.score, b.position)));
        prop_assert_eq!(&Index::new(&documents).search(&query, limit), &all[..limit.min(all.len())]);
    }
}
