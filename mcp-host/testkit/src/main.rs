//! The test server as a process of its own.

fn main() -> std::io::Result<()> {
    mcp_host_testkit::child_main()
}
