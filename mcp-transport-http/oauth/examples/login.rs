//! Logs in to the MCP server at a URL, with no host, and keeps the token in memory.

use std::error::Error;

use mcp_transport_oauth::protocol::{Authorizer, Endpoint, Grantee};
use mcp_transport_oauth::{LoginAnswer, OAuth};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let Some(url) = std::env::args().nth(1) else {
        println!("Give the URL of an MCP server that uses OAuth: --example login -- URL");
        return Ok(());
    };
    let oauth = OAuth::builder()
        .on_login(|prompt| async move {
            println!("Open this address in a browser:\n{}", prompt.address().expose());
            Ok(LoginAnswer::wait())
        })
        .build();

    let credentials = oauth.credentials(Grantee::new("example", Endpoint::http(url)));
    credentials.login(None).await?;
    if let Some(token) = credentials.token().await? {
        println!("Logged in. The bearer token has {} characters.", token.expose().len());
    }
    Ok(())
}
