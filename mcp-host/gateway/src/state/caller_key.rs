use mcp_host::Caller;
use mcp_host::protocol::headers;

/// Tells callers apart by their agent, their user and the headers that outlast one request.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct CallerKey {
    pub(crate) agent: Option<String>,
    user: Option<String>,
    key: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
}

impl CallerKey {
    /// Whom a task belongs to. Headers count only where no user is known, so that a user's renewed
    /// token loses nothing.
    pub(crate) fn owner(caller: &Caller) -> Self {
        let mut owner = Self::of(caller);
        if owner.user.is_some() || owner.key.is_some() {
            owner.headers.clear();
        }
        owner
    }

    pub(crate) fn of(caller: &Caller) -> Self {
        let lasting = caller.headers().iter().filter(|(name, _)| !headers::is_per_request(name));
        let mut headers: Vec<_> =
            lasting.map(|(n, v)| (n.to_string(), v.as_bytes().to_vec())).collect();
        headers.sort_unstable();
        let user = caller.identity().user().map(|user| user.id().into());
        let key = caller.identity().key().map(Into::into);
        Self { agent: caller.agent_id().map(Into::into), user, key, headers }
    }
}
