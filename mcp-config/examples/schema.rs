//! Prints the JSON Schema of mcp-host's own dialect.

fn main() {
    println!("{:#}", mcp_config::json_schema());
}
