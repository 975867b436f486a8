//! Each user's own tokens, through the real authorizer.

use std::future::ready;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::join_all;
use mcp_host::oauth::{FileStore, LoginAnswer, OAuth};
use mcp_host::protocol::{AuthError, Authorizer, Credentials, Grantee, TransportError};
use mcp_host::{BoxFuture, ErrorKind, LoginKind, PendingLogin, Secret, Server, User};
use mcp_host_testkit::{LoginServer, Rule, TestServer};
use serde_json::{Value, json};

use crate::support::Kind::*;
use crate::support::*;

const CALLBACK: &str = "https://app.example.com/callback";

/// With a login handler that no user's call may reach.
fn rig(peer: TestServer, entry: Value) -> Rig {
    let oauth = OAuth::builder().on_login(|_| -> std::future::Ready<Result<LoginAnswer, _>> {
        panic!("the operator was asked to log in")
    });
    let set_up = |host: mcp_host::HostBuilder| {
        host.authorizer(oauth.build())
            .login_url(|caller, server| Some(format!("/login/{server}/{}", caller.user()?.id())))
    };
    Rig::build(peer, entry, set_up, bot().passthrough(false))
}

fn consent(address: &str, name: &str) -> String {
    LoginServer::consent(address, name).query().unwrap().to_owned()
}

async fn log_in(server: &Server, account: &str) {
    let (address, pending) = server.begin_login(CALLBACK).await.unwrap();
    server.finish_login(pending, &consent(address.expose(), account)).await.unwrap();
}

async fn token_seen(server: &Server) -> Value {
    echoed(server.call("echo", ())).await["headers"]["authorization"].clone()
}

#[tokio::test(flavor = "multi_thread")]
async fn each_user_logs_in_themselves_and_never_gets_anothers_token_or_the_agents() {
    let entries = [json!({}), json!({"oauth": {}}), json!({"instances": "per_agent"})];
    each(pairs(&REMOTE, &entries), async |(kind, entry)| {
        let peer = kind.plain();
        LoginServer::protect(&peer, &["bot", "ann", "bob"]);
        let rig = rig(peer, entry.clone());
        let (ann, bob) = (rig.of_user("ann"), rig.of_user("bob"));
        let expected =
            if entry["oauth"].is_null() { LoginKind::IfAsked } else { LoginKind::Required };
        assert_eq!(ann.login_kind(), expected);
        fails(ann.call("echo", ()).await, ErrorKind::Auth, &[]);
        assert_eq!(ann.login_kind(), LoginKind::Required);
        log_in(&rig.server, "bot").await;
        log_in(&ann, "ann").await;
        assert_eq!(token_seen(&ann).await, "Bearer token-of-ann");

        let missing = fails(bob.call("echo", ()).await, ErrorKind::Auth, &[]);
        assert_eq!((missing.needs_user_login(), missing.login_url()), (true, Some("/login/s/bob")));
        assert_eq!(
            [ann.is_logged_in().await.unwrap(), bob.is_logged_in().await.unwrap()],
            [true, false]
        );
        log_in(&bob, "bob").await;
        assert_eq!(token_seen(&bob).await, "Bearer token-of-bob");
        assert_eq!(token_seen(&rig.server).await, "Bearer token-of-bot");

        let session = echoed(bob.call("echo", ())).await["session"].clone();
        assert!(ann.logout().await.unwrap());
        assert!(fails(ann.call("echo", ()).await, ErrorKind::Auth, &[]).needs_user_login());
        assert_eq!(echoed(bob.call("echo", ())).await["session"], session);
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_is_finished_in_another_host_and_only_by_its_own_user() {
    let peer = ModernHttp.plain();
    LoginServer::protect(&peer, &["ann"]);
    let folder = tempfile::tempdir().unwrap();
    let [here, there] = [(); 2].map(|()| {
        let oauth = OAuth::builder().store(FileStore::new(folder.path().join("tokens"))).build();
        let host = builder(json!({"s": peer.entry()})).authorizer(oauth).build();
        host.agent(bot().passthrough(false)).unwrap()
    });
    let [ann, ann_there, eve] = [(&here, "ann"), (&there, "ann"), (&there, "eve")]
        .map(|(agent, id)| agent.with_user(User::new(id)));
    let (mut of_ann, mut of_eve) = (ann_there.watch(), eve.watch());
    let [ann, ann_there, eve] = [ann, ann_there, eve].map(|caller| caller.server("s").unwrap());
    assert_eq!(fails(ann.call("echo", ()).await, ErrorKind::Auth, &[]).login_url(), None);

    let (address, pending) = ann.begin_login(CALLBACK).await.unwrap();
    let (stored, query) =
        (serde_json::to_string(&pending).unwrap(), consent(address.expose(), "ann"));
    let pending = || serde_json::from_str::<PendingLogin>(&stored).unwrap();
    fails(eve.finish_login(pending(), &query).await, ErrorKind::Auth, &[]);
    assert!(!eve.is_logged_in().await.unwrap());
    ann_there.finish_login(pending(), &query).await.unwrap();
    assert_eq!(next_change(&mut of_ann).await.0, "s");
    assert!(of_eve.changed().now_or_never().is_none());
    assert_eq!(token_seen(&ann).await, "Bearer token-of-ann");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_lent_login_serves_users_who_can_neither_begin_nor_end_it() {
    let peer = LegacyHttp.plain();
    LoginServer::protect(&peer, &["bot"]);
    let rig = rig(peer, json!({"oauth": {"per_user": false}}));
    let ann = rig.of_user("ann");
    let missing = fails(ann.call("echo", ()).await, ErrorKind::Auth, &[]);
    assert_eq!(
        (missing.needs_login(), missing.needs_user_login(), missing.login_url()),
        (true, false, None)
    );
    log_in(&rig.server, "bot").await;
    fails(ann.begin_login(CALLBACK).await, ErrorKind::Usage, &["the agent's"]);
    fails(ann.logout().await, ErrorKind::Usage, &["the agent's"]);
    assert_eq!(ann.login_kind(), LoginKind::None);
    assert_eq!(token_seen(&ann).await, "Bearer token-of-bot");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_written_per_user_refuses_a_call_without_a_user() {
    let rig = rig(ModernHttp.plain(), json!({"oauth": {"per_user": true}}));
    fails(rig.echo().await, ErrorKind::Refused, &["no user"]);
    assert!(rig.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn calls_that_are_refused_together_share_one_refresh() {
    let peer = ModernHttp.plain();
    let issuer = LoginServer::protect(&peer, &["ann", "bob"]);
    let rig = rig(peer, json!({}));
    let (ann, bob) = (rig.of_user("ann"), rig.of_user("bob"));
    log_in(&ann, "ann").await;
    log_in(&bob, "bob").await;
    ann.call("echo", ()).await.unwrap();
    let expired = Rule::any().header("authorization", "Bearer token-of-ann");
    rig.peer.add_rule(expired.then(issuer.refusal()));
    for token in join_all((0..30).map(|_| token_seen(&ann))).await {
        assert_eq!(token, "Bearer renewed-of-ann");
    }
    assert_eq!(token_seen(&bob).await, "Bearer token-of-bob");
    assert_eq!(issuer.grants().iter().filter(|it| *it == "refresh_token").count(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_users_token_is_exchanged_once_and_a_merely_named_user_is_refused() {
    each(REMOTE, async |kind| {
        let peer = kind.plain();
        let issuer = LoginServer::protect(&peer, &["ann", "bob"]);
        let oauth = json!({"grant": "token_exchange", "client_id": "c", "client_secret": "s3cret-key", "issuer": issuer.url()});
        let rig = rig(peer, json!({"oauth": oauth}));
        let calls = ["ann", "bob"].repeat(10).into_iter().map(async |id| {
            let caller = rig.agent.with_user(User::new(id).with_token(format!("{id}.MARKED")));
            assert_eq!(token_seen(&caller.server("s").unwrap()).await, format!("Bearer token-of-{id}"));
        });
        join_all(calls).await;
        assert_eq!(issuer.grants().len(), 2);
        fails(rig.of_user("ann").call("echo", ()).await, ErrorKind::Refused, &["verified token"]);
        fails(rig.echo().await, ErrorKind::Refused, &["no user"]);
        assert!(!format!("{:?}", rig.finish().await.received()).contains("MARKED"));
    })
    .await;
}

/// Tells of each look for a token, and gives the same one or none.
#[derive(Clone)]
struct Counted(Arc<dyn Fn(()) + Send + Sync>, Option<&'static str>);

type Outcome<'a, T> = BoxFuture<'a, Result<T, AuthError>>;

impl Authorizer for Counted {
    fn credentials(&self, _: Grantee) -> Arc<dyn Credentials> {
        Arc::new(self.clone())
    }
}

impl Credentials for Counted {
    fn token(&self) -> Outcome<'_, Option<Secret>> {
        self.0(());
        Box::pin(ready(Ok(self.1.map(Secret::from))))
    }

    fn recover<'a>(&'a self, _: &'a TransportError, _: Option<&'a Secret>) -> Outcome<'a, ()> {
        unreachable!()
    }

    fn login<'a>(&'a self, _: Option<&'a TransportError>) -> Outcome<'a, ()> {
        unreachable!()
    }

    fn logout(&self) -> Outcome<'_, bool> {
        unreachable!()
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_call_looks_for_its_token_once_and_not_at_all_where_none_is_wanted() {
    each([(Some("a-token"), 5), (None, 0)], async |(token, expected)| {
        let looks = Heard::new();
        let counted = Counted(Arc::new(looks.sink()), token);
        let rig = Rig::build(
            ModernHttp.plain(),
            json!({}),
            |host| host.authorizer(counted),
            bot().passthrough(false),
        );
        let ann = rig.of_user("ann");
        assert_eq!(token_seen(&ann).await, json!(token.map(|it| format!("Bearer {it}"))));
        let (before, _) = (looks.all().len(), join_all((0..5).map(|_| token_seen(&ann))).await);
        assert_eq!(looks.all().len() - before, expected);
    })
    .await;
}
