//! An authorizer that needs no authorization server.

use std::future::ready;
use std::sync::{Arc, Mutex};

use mcp_host::Secret;
use mcp_host::protocol::{AuthError, Authorizer, BoxFuture, Credentials, Grantee, TransportError};

/// Gives `PREFIX-AGENT-0`, and counts up on each repair. A login gives number 1.
pub(crate) struct Tokens(pub(crate) &'static str);

struct Grant {
    stem: String,
    /// `None` after a logout.
    number: Mutex<Option<u32>>,
}

impl Authorizer for Tokens {
    fn credentials(&self, grantee: Grantee) -> Arc<dyn Credentials> {
        let stem = format!("{}-{}", self.0, grantee.agent_id.unwrap_or_default());
        Arc::new(Grant { stem, number: Mutex::new(Some(0)) })
    }
}

type Outcome<'a, T> = BoxFuture<'a, Result<T, AuthError>>;

impl Credentials for Grant {
    fn token(&self) -> Outcome<'_, Option<Secret>> {
        let number = *self.number.lock().unwrap();
        Box::pin(ready(Ok(number.map(|number| format!("{}-{number}", self.stem).into()))))
    }

    fn recover<'a>(&'a self, _: &'a TransportError, _: Option<&'a Secret>) -> Outcome<'a, ()> {
        let renewed = self.number.lock().unwrap().as_mut().map(|number| *number += 1);
        Box::pin(ready(renewed.ok_or(AuthError::login_required("log in first"))))
    }

    fn login<'a>(&'a self, _: Option<&'a TransportError>) -> Outcome<'a, ()> {
        *self.number.lock().unwrap() = Some(1);
        Box::pin(ready(Ok(())))
    }

    fn logout(&self) -> Outcome<'_, bool> {
        Box::pin(ready(Ok(self.number.lock().unwrap().take().is_some())))
    }
}
