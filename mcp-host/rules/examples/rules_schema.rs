//! Prints the JSON Schema of a rules file.

fn main() {
    println!("{:#}", mcp_host_rules::json_schema());
}
