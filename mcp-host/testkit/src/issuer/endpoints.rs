//! What the mock issuer answers. It takes any client, with any secret.

use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use url::Url;

use super::keys::encode;
use super::{MockIssuer, State, over};
use crate::Received;
use crate::wire::site::{Form, form, response, success};

/// An exchanged token is this, a serial number, a dot and its user's id.
pub(super) const EXCHANGED: &str = "exchanged.";
const EXCHANGE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";

impl State {
    /// The whole HTTP response.
    pub(super) fn answer(&mut self, request: Received) -> String {
        let answer = match request.path.as_str() {
            _ if self.is_down => response("503 Service Unavailable", "", &Value::Null),
            "/.well-known/openid-configuration" => success(Some(self.metadata())),
            "/jwks" => {
                let keys = [self.keys.published(), self.retired.clone()].concat();
                success(Some(json!({"keys": keys})))
            }
            "/authorize" => match self.authorize(form(&request.query)) {
                Some(back) => response("302 Found", &format!("location: {back}\r\n"), &Value::Null),
                None => success(None),
            },
            "/token" => success(self.grant(&form(&request.raw))),
            "/userinfo" => {
                let token = request.header("authorization").unwrap_or_default();
                success(self.issued.get(token.trim_start_matches("Bearer ")).cloned())
            }
            _ => response("404 Not Found", "", &Value::Null),
        };
        self.received.push(request);
        answer
    }

    fn metadata(&self) -> Value {
        let url = &self.url;
        json!({
            "issuer": url,
            "jwks_uri": format!("{url}/jwks"),
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "userinfo_endpoint": format!("{url}/userinfo"),
            "response_types_supported": ["code"],
            "grant_types_supported": ["authorization_code", EXCHANGE],
            "code_challenge_methods_supported": ["S256"],
        })
    }

    fn authorize(&mut self, request: Form) -> Option<Url> {
        let mut back = Url::parse(request.get("redirect_uri")?).ok()?;
        let code = format!("code-{}", self.next_serial());
        back.query_pairs_mut().append_pair("code", &code);
        back.query_pairs_mut().extend_pairs(request.get_key_value("state"));
        self.codes.insert(code, (request, self.visitor.clone()));
        Some(back)
    }

    fn grant(&mut self, form: &Form) -> Option<Value> {
        match form.get("grant_type")?.as_str() {
            "authorization_code" => self.redeem(form),
            EXCHANGE => self.exchange(form),
            _ => None,
        }
    }

    fn redeem(&mut self, form: &Form) -> Option<Value> {
        let (request, user) = self.codes.remove(form.get("code")?)?;
        let challenge = encode(digest(&SHA256, form.get("code_verifier")?.as_bytes()));
        if request.get("code_challenge") != Some(&challenge)
            || request.get("redirect_uri") != form.get("redirect_uri")
        {
            return None;
        }
        let mut sign = |claims| self.sign(json!({"alg": "RS256"}), over(claims, user.clone()));
        let client = request.get("client_id");
        Some(json!({
            "access_token": sign(json!({"aud": request.get("resource").or(client)})),
            "id_token": sign(json!({"aud": client, "nonce": request.get("nonce")})),
            "token_type": "Bearer",
            "expires_in": 3600,
        }))
    }

    fn exchange(&mut self, form: &Form) -> Option<Value> {
        let serial = self.next_serial();
        let subject = self.issued.get(form.get("subject_token")?)?;
        if subject["exp"].as_i64()? < MockIssuer::in_seconds(0) {
            return None;
        }
        Some(json!({
            "access_token": format!("{EXCHANGED}{serial}.{}", subject["sub"].as_str()?),
            "issued_token_type": "urn:ietf:params:oauth:token-type:access_token",
            "token_type": "Bearer",
            "expires_in": self.exchange_lifetime.as_secs(),
        }))
    }
}
