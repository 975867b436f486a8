use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::join_all;
use mcp_host_core::{Authorizer, Credentials, Grant};
use mcp_host_testkit::advance;
use mcp_transport_oauth::{LoginAnswer, LoginPrompt, OAuth};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use url::Url;

use crate::mock::{CLIENT_SECRET, ISSUER_DOCUMENT, Mock, unauthorized};
use crate::user::{
    Machine, assert_says, browse, consent, get, log_in, paste, reject, token, with_client,
};

/// Credentials whose prompts the test answers itself.
fn prompting(
    mock: &Mock,
) -> (std::sync::Arc<dyn Credentials>, mpsc::UnboundedReceiver<LoginPrompt>) {
    let (sender, prompts) = mpsc::unbounded_channel();
    let oauth = OAuth::builder().on_login(move |prompt| {
        sender.send(prompt).unwrap();
        std::future::ready(Ok(LoginAnswer::wait()))
    });
    let mut grantee = mock.grantee();
    grantee.agent_id = Some("billing".into());
    (oauth.build().credentials(grantee), prompts)
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_registers_a_native_client_and_outlasts_the_process() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let redirect_uri = &mock.sent("/authorize", "redirect_uri")[0];
    assert_eq!(mock.sent("/register", "redirect_uris"), [json!([redirect_uri])]);
    assert_eq!(mock.sent("/register", "application_type"), ["native"]);
    assert_eq!(mock.sent("/authorize", "code_challenge_method"), ["S256"]);

    let requests = mock.paths().len();
    assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
    assert_eq!(mock.paths().len(), requests);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_registration_carries_the_client_name() {
    let mock = Mock::start().await;
    for builder in [OAuth::builder(), OAuth::builder().client_name("Billing desk")] {
        builder.on_login(browse).build().credentials(mock.grantee()).login(None).await.unwrap();
    }
    assert_eq!(mock.sent("/register", "client_name"), ["mcp-host", "Billing desk"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn without_a_handler_a_refusal_asks_for_a_login_and_touches_nothing() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    let credentials = machine.unattended(mock.grantee());
    assert_eq!(credentials.token().await.unwrap(), None);
    assert!(reject(&credentials).await.unwrap_err().needs_login());
    assert!(!credentials.logout().await.unwrap());
    assert!(mock.paths().is_empty() && !machine.directory().exists());

    machine.attended(mock.grantee()).login(None).await.unwrap();
    reject(&credentials).await.unwrap();
    assert_eq!(token(&credentials).await, mock.access_token());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pasted_callback_completes_the_login() {
    let mock = Mock::start().await;
    let oauth = OAuth::builder().on_login(|prompt| async move {
        let pasted = format!(" '{}#_=_'\r\n", consent(&prompt).await);
        assert!(prompt.accepts(&pasted) && !prompt.accepts(prompt.address().expose()));
        Ok(LoginAnswer::pasted(pasted))
    });
    let credentials = oauth.build().credentials(mock.grantee());
    credentials.login(None).await.unwrap();
    assert_eq!(token(&credentials).await, mock.access_token());

    mock.state().callback_patch = json!({"state": "of another login"});
    let oauth = OAuth::builder().on_login(paste);
    let outcome = oauth.build().credentials(mock.grantee()).login(None).await;
    assert_says(outcome, "not this login's callback URL");
    assert_eq!(mock.requests("/token").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn stray_requests_do_not_end_the_wait() {
    let mock = Mock::start().await;
    let (credentials, mut prompts) = prompting(&mock);
    let browser = async {
        let prompt = prompts.recv().await.unwrap();
        assert_eq!((prompt.server_id(), prompt.agent_id()), ("crm", Some("billing")));
        let callback = Url::parse(&consent(&prompt).await).unwrap();
        let _silent = TcpStream::connect(callback.authority()).await.unwrap();
        for stray in ["/favicon.ico", "?code=other&state=wrong", "?error=access_denied"] {
            assert_eq!(get(callback.join(stray).unwrap().as_str()).await.status(), 400);
        }
        assert_eq!(get(callback.as_str()).await.status(), 200);
    };
    tokio::join!(credentials.login(None), browser).0.unwrap();
    assert_eq!(mock.requests("/token").len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_code_of_an_unproven_issuer_is_not_redeemed_nor_its_error_shown() {
    let mock = Mock::start().await;
    let slashed = format!("{}/", mock.origin);
    for (is_promised, callback, words) in [
        (true, json!({}), "lacks the `iss`"),
        (true, json!({"iss": slashed}), "another issuer"),
        (false, json!({"iss": slashed, "error": "call_this_number"}), "another issuer"),
    ] {
        let promise = json!({"authorization_response_iss_parameter_supported": is_promised});
        mock.patch(ISSUER_DOCUMENT, promise);
        mock.state().callback_patch = callback;
        let message = log_in(mock.grantee()).await.unwrap_err().to_string();
        assert!(message.contains(words) && !message.contains("call_this_number"), "{message}");
    }
    assert!(mock.requests("/token").is_empty());
    mock.state().callback_patch = json!({"iss": mock.origin});
    log_in(mock.grantee()).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn requests_refused_together_share_one_login_and_its_failure() {
    let (mock, machine, refusal) = (Mock::start().await, Machine::new(), unauthorized());
    let credentials = machine.attended(mock.grantee());
    mock.state().callback_patch = json!({"code": null, "error": "access_denied"});
    for outcome in join_all((0..5).map(|_| credentials.recover(&refusal, None))).await {
        assert_says(outcome, "the login was refused (access_denied)");
    }
    assert_eq!(mock.requests("/authorize").len(), 1);

    mock.state().callback_patch = json!({});
    let outcomes = join_all((0..5).map(|_| credentials.recover(&refusal, None))).await;
    assert!(outcomes.iter().all(Result::is_ok));
    assert_eq!(mock.requests("/authorize").len(), 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_login_goes_on_when_the_request_that_began_it_gives_up() {
    let (mock, refusal) = (Mock::start().await, unauthorized());
    let (credentials, mut prompts) = prompting(&mock);
    let (first, second) =
        (credentials.recover(&refusal, None), credentials.recover(&refusal, None));
    let prompt = tokio::select! {
        outcome = first => panic!("the login ended early: {outcome:?}"),
        prompt = prompts.recv() => prompt.unwrap(),
    };
    tokio::join!(second, browse(prompt)).0.unwrap();
    assert!(prompts.is_empty());
}

#[tokio::test]
async fn a_login_that_nobody_completes_times_out_and_keeps_the_old_one() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let oauth = machine.oauth().login_timeout(Duration::from_secs(600)).on_login(async |_| {
        advance(Duration::from_secs(600)).await;
        Ok(LoginAnswer::wait())
    });
    let oauth = oauth.build();
    assert_says(oauth.credentials(mock.grantee()).login(None).await, "the login in 600s");
    assert_eq!(token(&machine.unattended(mock.grantee())).await, mock.access_token());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_busy_callback_port_is_named() {
    let mock = Mock::start().await;
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, mut grantee) = (taken.local_addr().unwrap().port(), mock.grantee());
    grantee.settings.callback_port = Some(port);
    assert_says(log_in(grantee).await, &format!("can't listen for the login on port {port}"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_uri_keeps_its_host_and_path_and_gets_a_port() {
    let mock = Mock::start().await;
    let mut grantee = mock.grantee();
    grantee.settings.redirect_uri = Some("http://localhost/oauth/done".into());
    log_in(grantee).await.unwrap();
    let sent = Url::parse(mock.sent("/token", "redirect_uri")[0].as_str().unwrap()).unwrap();
    assert_eq!((sent.host_str(), sent.path()), (Some("localhost"), "/oauth/done"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_redirect_uri_keeps_port_80() {
    const URI: &str = "http://127.0.0.1:80/callback";
    let mock = Mock::start().await;
    let mut grantee = mock.grantee();
    grantee.settings.redirect_uri = Some(URI.into());
    match OAuth::builder().on_login(paste).build().credentials(grantee).login(None).await {
        Ok(()) => assert_eq!(mock.sent("/token", "redirect_uri"), [URI]),
        // The port may be taken, or need privileges.
        refused => assert_says(refused, "can't listen for the login on port 80:"),
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_https_redirect_uri_is_sent_as_written_and_answered_by_the_application() {
    let mock = Mock::start().await;
    let mut grantee = mock.grantee();
    grantee.settings.redirect_uri = Some("https://app.invalid".into());
    let waiting = OAuth::builder().on_login(|_| async { Ok(LoginAnswer::wait()) }).build();
    assert_says(waiting.credentials(grantee.clone()).login(None).await, "has to be pasted");

    let oauth = OAuth::builder().on_login(paste);
    oauth.build().credentials(grantee).login(None).await.unwrap();
    assert_eq!(mock.sent("/token", "redirect_uri"), ["https://app.invalid"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_configured_client_comes_before_a_document_and_that_before_registration() {
    const DOCUMENT: &str = "https://app.invalid/client.json";
    let mock = Mock::start().await;
    let mut grantee = mock.grantee();
    grantee.settings.client_metadata_url = Some(DOCUMENT.into());
    log_in(grantee.clone()).await.unwrap();
    mock.patch(ISSUER_DOCUMENT, json!({"client_id_metadata_document_supported": true}));
    log_in(grantee.clone()).await.unwrap();
    log_in(with_client(grantee, Grant::AuthorizationCode)).await.unwrap();
    assert_eq!(mock.sent("/authorize", "client_id"), ["client-3", DOCUMENT, "configured"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn client_credentials_need_no_person_and_renew_themselves() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    let grantee = with_client(mock.grantee(), Grant::ClientCredentials);
    reject(&machine.attended(grantee.clone())).await.unwrap();
    machine.expire();
    assert_eq!(token(&machine.unattended(grantee.clone())).await, mock.access_token());
    assert_eq!(mock.sent("/token", "grant_type"), ["client_credentials"; 2]);
    let basic = BASE64_STANDARD.encode("configured:configured+s3cr3t%2F%2B");
    assert_eq!(mock.requests("/token")[1].authorization, Some(format!("Basic {basic}")));
    assert!(!std::fs::read_to_string(machine.record()).unwrap().contains(CLIENT_SECRET));

    let mut incomplete = grantee;
    incomplete.settings.client_secret = None;
    assert_says(log_in(incomplete).await, "needs oauth.client_id and oauth.client_secret");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_that_is_tied_to_the_form_learns_that_once() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    mock.state().refuses_basic = true;
    let credentials = machine.attended(with_client(mock.grantee(), Grant::AuthorizationCode));
    credentials.login(None).await.unwrap();
    reject(&credentials).await.unwrap();
    let secret = json!(CLIENT_SECRET);
    assert_eq!(mock.sent("/token", "client_secret"), [json!(null), secret.clone(), secret]);
}
