use std::fs;

use super::{Layers, faults};

fn check(files: &[(&str, &str)], layers: Layers) -> String {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    match faults(&folder.path().join("lib.rs"), layers) {
        Ok(faults) => faults.join("\n"),
        Err(error) => error.to_string(),
    }
}

/// `high` uses `low`, whose submodule is `source`.
fn with_low(source: &str) -> String {
    let root = "mod high; mod low; pub use high::{Top, Top as Alias}; pub use serde::Serialize;
                pub struct Own(Top);";
    let files = [
        ("lib.rs", root),
        ("high.rs", "use crate::low::Bottom;"),
        ("low/mod.rs", "mod inner;"),
        ("low/inner.rs", source),
    ];
    check(&files, &[])
}

#[test]
fn a_cycle_is_found_however_the_import_is_written() {
    assert_eq!(
        with_low("use crate::high::Top;"),
        "a cycle:\n    high -> low, `low::Bottom` in high.rs\
         \n    low -> high, `high::Top` in low/inner.rs"
    );
    for source in [
        "use crate::{Serialize, Top};",
        "use crate::Alias as Other;",
        "use super::super::high::*;",
        "fn f() -> Option<crate::Top> { None }",
        "fn f() { use crate::high; }",
        "fn f() { assert!(x.is(crate::high::top())); }",
        "mod deep { impl super::super::super::Top {} }",
        "use crate::Own;",
    ] {
        assert!(with_low(source).starts_with("a cycle"), "{source}");
    }
}

#[test]
fn what_is_no_import_makes_no_cycle() {
    for source in [
        "use crate::Serialize;",
        "use super::high;",
        "use crate::low::Bottom; pub(crate) fn high() {}",
        "/// See [`crate::Top`].\nstruct Documented;",
        "#[cfg(test)] mod tests { use crate::Top; }",
    ] {
        assert_eq!(with_low(source), "", "{source}");
    }
}

#[test]
fn what_cannot_be_followed_fails() {
    assert!(with_low("use crate::*;").contains("low/inner.rs imports `*`"));
    assert!(with_low("mod absent;").contains("cannot read"));
    assert!(check(&[("lib.rs", "mod a {} pub use a::*;")], &[]).contains("lib.rs imports `*`"));
}

#[test]
fn an_import_against_the_layers_fails_even_without_a_cycle() {
    let layers: Layers = &[&["top"], &["left", "right"], &["data", "time"]];
    let with = |module: &str, source: &str| {
        let others =
            ["top", "left", "right", "data", "time"].into_iter().filter(|it| *it != module);
        let others: String = others.map(|name| format!("mod {name} {{}}")).collect();
        let root = format!("{others} mod {module} {{ {source} }} mod aside {{ use crate::top; }}");
        check(&[("lib.rs", &root)], layers)
    };
    assert_eq!(with("top", "use crate::{left, data};"), "");
    assert_eq!(with("data", "use crate::time;"), "");
    assert!(with("data", "use crate::left;").starts_with("`data` must not import `left`"));
    assert!(with("left", "use crate::right;").starts_with("`left` must not import `right`"));
    assert!(with("left", "use crate::aside;").starts_with("`left` must not import `top`"));
    assert!(check(&[("lib.rs", "")], layers).starts_with("the layer `top` is no module"));
}
