use mcp_host_core::suggest::nearest;

#[test]
fn longer_names_may_have_more_slips() {
    let known = ["id", "echo", "dry_run", "exclude_tools", "include_tools"];
    for (typed, meant) in [
        ("ID", Some("id")),
        ("ix", None),
        ("ehco", Some("echo")),
        ("ehcoo", None),
        ("dryRun", Some("dry_run")),
        ("includ_tool", Some("include_tools")),
        ("colour", None),
    ] {
        assert_eq!(nearest(typed, known), meant, "{typed}");
    }
}
