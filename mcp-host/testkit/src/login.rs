//! The authorization server of an MCP server, whose tokens say whose they are.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use url::Url;

use crate::wire::site::{self, Form, form, response, success};
use crate::{Action, Received, Rule, TestServer, lock};

/// The code `NAME` gives the token `token-of-NAME`, and a refresh `renewed-of-NAME`. Exchanging
/// `NAME.anything` gives the first too. It takes any client, and only the names it was given.
#[derive(Clone, Debug)]
pub struct LoginServer {
    url: String,
    resource: String,
    names: Vec<String>,
    grants: Arc<Mutex<Vec<Form>>>,
}

impl LoginServer {
    /// Has `server`, which must be in this process, take only the tokens of `names`. Client
    /// credentials give the first name's. It runs until `server` is dropped.
    pub fn protect(server: &TestServer, names: &[&str]) -> Self {
        let ((listener, url), grants) = (site::bind(), Arc::default());
        let known = names.iter().map(|&name| name.to_owned()).collect();
        let login = Self { url, resource: server.url(), names: known, grants };
        let mut rule = Rule::any().then(login.refusal());
        for name in names {
            rule = rule.unless_header("authorization", &format!("Bearer token-of-{name}"));
            rule = rule.unless_header("authorization", &format!("Bearer renewed-of-{name}"));
        }
        server.add_rule(rule);
        let serving = login.clone();
        server.keep(site::serve(listener, move |request| serving.answer(&request)));
        login
    }

    /// Its issuer identifier.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// How the MCP server answers a token that it does not take.
    pub fn refusal(&self) -> Action {
        let challenge = format!(r#"Bearer resource_metadata="{}/resource""#, self.url);
        Action::http(401, &[("www-authenticate", &challenge)], "")
    }

    /// The `grant_type` of each request for a token.
    pub fn grants(&self) -> Vec<String> {
        lock(&self.grants).iter().map(|form| form["grant_type"].clone()).collect()
    }

    /// Where a browser that opened `address` is sent, once `name` has consented.
    pub fn consent(address: &str, name: &str) -> Url {
        let query = form(Url::parse(address).unwrap().query().unwrap_or_default());
        let answer = [("code", name), ("state", &query["state"])];
        Url::parse_with_params(&query["redirect_uri"], answer).unwrap()
    }

    fn answer(&self, request: &Received) -> String {
        let url = &self.url;
        success(match request.path.as_str() {
            "/resource" => Some(json!({"resource": self.resource, "authorization_servers": [url]})),
            "/.well-known/oauth-authorization-server" => Some(json!({
                "issuer": url,
                "authorization_endpoint": format!("{url}/authorize"),
                "token_endpoint": format!("{url}/token"),
                "registration_endpoint": format!("{url}/register"),
                "code_challenge_methods_supported": ["S256"],
            })),
            "/register" => Some(json!({"client_id": "client"})),
            "/token" => self.grant(&form(&request.raw)),
            _ => return response("404 Not Found", "", &Value::Null),
        })
    }

    fn grant(&self, form: &Form) -> Option<Value> {
        lock(&self.grants).push(form.clone());
        let (stem, name) = match form.get("grant_type")?.as_str() {
            "authorization_code" => ("token", &**form.get("code")?),
            "client_credentials" => ("token", &*self.names[0]),
            "refresh_token" => ("renewed", form.get("refresh_token")?.strip_prefix("refresh-of-")?),
            _ => ("token", form.get("subject_token")?.split('.').next()?),
        };
        self.names.iter().find(|known| *known == name)?;
        Some(json!({
            "access_token": format!("{stem}-of-{name}"),
            "refresh_token": format!("refresh-of-{name}"),
            "token_type": "Bearer",
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "expires_in": 3600,
        }))
    }
}
