//! A stdio server on the official Rust SDK, as a peer for `cargo xtask interop`.

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};

struct Adder;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Terms {
    a: i32,
    b: i32,
}

#[tool_router(server_handler)]
impl Adder {
    #[tool(description = "Adds two numbers.")]
    fn add(&self, Parameters(Terms { a, b }): Parameters<Terms>) -> String {
        (i64::from(a) + i64::from(b)).to_string()
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    Adder.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}
