//! `approval.url`.

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode};
use mcp_host::protocol::{Endpoint, Scrubber};
use mcp_host::{HttpConnector, Secret};

use super::Verdict;
use crate::call::Call;

const LARGEST_ANSWER: usize = 64 << 10;

pub(super) async fn ask(
    connector: HttpConnector,
    url: Secret,
    headers: HeaderMap,
    call: Call,
) -> Verdict {
    let mut scrubber = Scrubber::new();
    scrubber.add("approval.url", url.clone());
    scrubber.add_headers(&headers);
    match post(&connector, &url, headers, &call).await {
        Ok(verdict) => {
            Verdict { reason: verdict.reason.map(|it| scrubber.excerpt(&it)), ..verdict }
        }
        Err(cause) => {
            // The cause is the operator's business, and not the caller's.
            tracing::warn!("the approver failed: {}", scrubber.excerpt(&cause));
            Verdict::refuse().reason("the approver gave no valid answer")
        }
    }
}

async fn post(
    connector: &HttpConnector,
    url: &Secret,
    headers: HeaderMap,
    call: &Call,
) -> Result<Verdict, String> {
    let mut request = Request::new(serde_json::to_vec(call).map_err(|error| error.to_string())?);
    *request.method_mut() = Method::POST;
    *request.uri_mut() = url.expose().parse().or(Err("its URL is not valid"))?;
    *request.headers_mut() = headers;
    request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let endpoint = Endpoint::http(url.clone());
    let response = connector.exchange(request, &endpoint, LARGEST_ANSWER).await;
    let response = response.map_err(|error| error.to_string())?;
    if response.status() != StatusCode::OK {
        return Err(format!("it answered with the status {}", response.status()));
    }
    // serde would also take an array for a struct.
    let is_object = response.body().trim_ascii_start().starts_with(b"{");
    match serde_json::from_slice(response.body()) {
        Ok(verdict) if is_object => Ok(verdict),
        _ => Err(r#"its answer is not like {"approved": true, "by": "…", "reason": "…"}"#.into()),
    }
}
