//! An OpenID provider on loopback, which approves every login at once.

mod endpoints;
mod keys;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use self::keys::Keys;
use crate::wire::site::{self, Form, Stop};
use crate::{Received, lock};

/// An identity provider that signs tokens, rotates its keys and exchanges tokens. It runs on a
/// thread of its own until it is dropped.
pub struct MockIssuer {
    state: Arc<Mutex<State>>,
    _stop: Stop,
}

struct State {
    url: String,
    keys: Keys,
    /// Earlier keys that are still published.
    retired: Vec<Value>,
    is_down: bool,
    /// The claims of whoever is at the browser.
    visitor: Value,
    exchange_lifetime: Duration,
    /// The claims of each token that was signed.
    issued: HashMap<String, Value>,
    /// For each code, the request that it answers and its user's claims.
    codes: HashMap<String, (Form, Value)>,
    serial: u64,
    received: Vec<Received>,
}

impl MockIssuer {
    /// Starts one on a free port.
    pub fn start() -> Self {
        let (listener, url) = site::bind();
        let state = Arc::new(Mutex::new(State {
            url,
            keys: Keys::new(0),
            retired: Vec::new(),
            is_down: false,
            visitor: json!({"sub": "user"}),
            exchange_lifetime: Duration::from_secs(3600),
            issued: HashMap::new(),
            codes: HashMap::new(),
            serial: 0,
            received: Vec::new(),
        }));
        let shared = Arc::clone(&state);
        let _stop = site::serve(listener, move |request| lock(&shared).answer(request));
        Self { state, _stop }
    }

    /// Its issuer identifier. Under it are `/jwks`, `/authorize`, `/token` and `/userinfo`.
    pub fn url(&self) -> String {
        lock(&self.state).url.clone()
    }

    /// An RS256 token that is valid for an hour.
    pub fn token(&self, user: &str, audience: &str) -> String {
        self.sign("RS256", json!({"sub": user, "aud": audience}))
    }

    /// A token with these claims, in RS256, PS256, ES256 or EdDSA. It gets `iss`, `iat`, `jti` and
    /// an `exp` in an hour unless `claims` has them. A claim that is null is left out.
    pub fn sign(&self, algorithm: &str, claims: Value) -> String {
        self.sign_with(json!({"alg": algorithm}), claims)
    }

    /// As [`sign`](Self::sign), with this header. It gets a `kid` by the same rule.
    pub fn sign_with(&self, header: Value, claims: Value) -> String {
        lock(&self.state).sign(header, claims)
    }

    /// The time in `seconds` from now, as a claim has it.
    pub fn in_seconds(seconds: i64) -> i64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64 + seconds
    }

    /// Signs with new keys from now on. The old ones stay published.
    pub fn rotate(&self) {
        let state = &mut *lock(&self.state);
        state.retired.extend(state.keys.published());
        state.keys = Keys::new(state.keys.generation + 1);
    }

    /// Stops publishing the keys from before the last rotation.
    pub fn withdraw_old_keys(&self) {
        lock(&self.state).retired.clear();
    }

    /// While it is down, every request gets 503.
    pub fn set_down(&self, is_down: bool) {
        lock(&self.state).is_down = is_down;
    }

    /// Has `/authorize` approve as this user.
    pub fn log_in(&self, user: &str) {
        self.log_in_with(json!({"sub": user}));
    }

    /// Has `/authorize` approve as the user with these claims.
    pub fn log_in_with(&self, claims: Value) {
        lock(&self.state).visitor = claims;
    }

    /// Sets the `expires_in` of exchanged tokens, which is an hour at first.
    pub fn set_exchange_lifetime(&self, lifetime: Duration) {
        lock(&self.state).exchange_lifetime = lifetime;
    }

    /// Whom an exchanged token was made for. It may start with `Bearer `.
    pub fn user_of(token: &str) -> Option<&str> {
        let rest = token.trim_start_matches("Bearer ").strip_prefix(endpoints::EXCHANGED)?;
        Some(rest.split_once('.')?.1)
    }

    /// The requests for `path` so far.
    pub fn requests(&self, path: &str) -> Vec<Received> {
        lock(&self.state).received.iter().filter(|it| it.path == path).cloned().collect()
    }
}

impl State {
    fn sign(&mut self, header: Value, claims: Value) -> String {
        let id = self.keys.id(header["alg"].as_str().unwrap_or_default());
        let (now, serial) = (MockIssuer::in_seconds(0), self.next_serial().to_string());
        let usual = json!({"iss": self.url, "iat": now, "exp": now + 3600, "jti": serial});
        let claims = over(usual, claims);
        let token = self.keys.sign(&over(json!({"typ": "JWT", "kid": id}), header), &claims);
        self.issued.insert(token.clone(), claims);
        token
    }

    fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

/// `usual` with the members of `given` in place of its own, less those that are null.
fn over(mut usual: Value, given: Value) -> Value {
    if let (Value::Object(all), Value::Object(given)) = (&mut usual, given) {
        all.extend(given);
        all.retain(|_, value| !value.is_null());
    }
    usual
}

impl fmt::Debug for MockIssuer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MockIssuer").field(&self.url()).finish()
    }
}
