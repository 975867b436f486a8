use std::fs;
use std::path::Path;

use mcp_host_core::{Authorizer, Endpoint, Grant, Grantee};
use mcp_transport_oauth::OAuth;

use crate::mock::{Mock, unauthorized};
use crate::user::{Machine, assert_says, browse, reject, token, with_client};

#[tokio::test]
async fn tokens_belong_to_one_agent_url_and_client() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    let of = |agent: Option<&str>, server: &str, url: String| {
        let mut grantee = Grantee::new(server, Endpoint::http(url));
        grantee.agent_id = agent.map(str::to_owned);
        grantee
    };
    let owner = of(Some("billing"), "crm", mock.url());
    for builder in [machine.oauth(), OAuth::builder()] {
        let oauth = builder.on_login(browse).build();
        oauth.credentials(owner.clone()).login(None).await.unwrap();
        for stranger in [
            of(None, "crm", mock.url()),
            of(Some("Billing"), "crm", mock.url()),
            of(Some("billing"), "crm", mock.url() + "?tenant=2"),
            with_client(owner.clone(), Grant::AuthorizationCode),
        ] {
            assert_eq!(oauth.credentials(stranger).token().await.unwrap(), None);
        }
        let renamed = oauth.credentials(of(Some("billing"), "renamed", mock.url()));
        assert_eq!(token(&renamed).await, mock.access_token());
    }
}

#[tokio::test]
async fn a_logout_reaches_every_handle_and_the_disk() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let oauth = machine.oauth().build();
    let (one, other) = (oauth.credentials(mock.grantee()), oauth.credentials(mock.grantee()));
    token(&other).await;
    assert!(one.logout().await.unwrap());
    assert_eq!(other.token().await.unwrap(), None);
    assert!(machine.files().iter().all(|file| fs::read(file).unwrap().is_empty()));
}

#[tokio::test]
async fn the_store_is_read_once_with_or_without_a_token() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    let without = machine.unattended(mock.grantee());
    assert_eq!(without.token().await.unwrap(), None);
    machine.attended(mock.grantee()).login(None).await.unwrap();
    assert_eq!(without.token().await.unwrap(), None);

    let with = machine.unattended(mock.grantee());
    token(&with).await;
    fs::remove_file(machine.record()).unwrap();
    assert_eq!(token(&with).await, mock.access_token());
}

#[cfg(unix)]
#[tokio::test]
async fn only_the_user_can_read_the_files() {
    use std::os::unix::fs::PermissionsExt;
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let mode = |path: &Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!(mode(&machine.directory()), 0o700);
    assert_eq!(machine.files().iter().map(|file| mode(file)).collect::<Vec<_>>(), [0o600; 3]);
}

#[tokio::test]
async fn a_damaged_or_newer_record_is_reported_and_left_alone() {
    let mock = Mock::start().await;
    let machine = Machine::logged_in(&mock).await;
    let (file, requests) = (machine.record(), mock.paths().len());
    let sound = fs::read_to_string(&file).unwrap();
    for (text, words) in [
        ("", "is damaged"),
        (&sound[..sound.len() / 2], "is damaged"),
        (r#"{"version": 1}"#, "is damaged"),
        (&sound.replace(r#""version": 1"#, r#""version": 2"#), "format 2, from a newer release"),
    ] {
        fs::write(&file, text).unwrap();
        let credentials = machine.attended(mock.grantee());
        assert_eq!(credentials.token().await.unwrap(), None);
        assert_says(credentials.recover(&unauthorized(), None).await, words);
        assert_says(credentials.login(None).await, words);
        assert_says(credentials.logout().await, file.to_str().unwrap());
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
    assert_eq!(mock.paths().len(), requests);
}

/// The fixture must never be edited: it is what users have on their disks, file name included.
#[tokio::test]
async fn a_store_in_the_first_format_opens_and_renews() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    fs::create_dir(machine.directory()).unwrap();
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    for fixture in fs::read_dir(fixtures).unwrap().map(Result::unwrap) {
        fs::copy(fixture.path(), machine.directory().join(fixture.file_name())).unwrap();
    }
    machine.edit_record(|it| {
        it["authority"]["token_endpoint"] = (mock.origin.clone() + "/token").into()
    });
    let mut grantee = Grantee::new("crm", Endpoint::http("https://crm.invalid/mcp"));
    grantee.agent_id = Some("billing".into());
    assert_eq!(token(&machine.unattended(grantee.clone())).await, "example-access");

    machine.expire();
    mock.state().refresh_token = Some("example-refresh".into());
    assert_eq!(token(&machine.unattended(grantee)).await, mock.access_token());
    assert_eq!(mock.sent("/token", "client_secret"), ["example-secret"]);
    assert_eq!(mock.sent("/token", "resource"), ["https://crm.invalid"]);
}

#[tokio::test]
async fn a_directory_that_can_not_be_made_is_reported_before_anyone_logs_in() {
    let (mock, machine) = (Mock::start().await, Machine::new());
    fs::write(machine.directory(), "a file").unwrap();
    assert_says(reject(&machine.attended(mock.grantee())).await, "can't use the token file");
    assert!(mock.paths().is_empty());
}
