//! The pages that a server wants visited before it takes a request.

use mcp_host::RpcError;
use serde_json::Value;

use super::{Label, tell};

const URL_ELICITATION_REQUIRED: i64 = -32042;
const MAX_PAGES: usize = 16;

/// Only names them, since whether to go there is for the person to decide.
pub(crate) fn show_required_pages(error: &RpcError) {
    let Some(data) = error.data().filter(|_| error.code() == URL_ELICITATION_REQUIRED) else {
        return;
    };
    let data: Value = serde_json::from_str(data.get()).unwrap_or_default();
    for page in data["elicitations"].as_array().into_iter().flatten().take(MAX_PAGES) {
        if let Some(Ok(address)) = page["url"].as_str().map(url::Url::parse)
            && matches!(address.scheme(), "http" | "https")
        {
            let why = page["message"].as_str().unwrap_or_default();
            let advice = format!(
                "the server asks you to open this page, and then to try again:\n{address}\n{why}"
            );
            tell(Label::Help, &advice);
        }
    }
}
