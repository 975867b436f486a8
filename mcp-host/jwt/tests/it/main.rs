//! The verifier, against an issuer on loopback. What a token must hold is tested at the gateway.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use mcp_host::config::{AuthSettings, ClaimName};
use mcp_host_jwt::{Error, Verifier};
use mcp_host_testkit::{MockIssuer, advance};
use serde_json::json;

fn start() -> (MockIssuer, Verifier) {
    let issuer = MockIssuer::start();
    let verifier = Verifier::new(&AuthSettings::new(issuer.url()));
    (issuer, verifier)
}

async fn user(verifier: &Verifier, token: &str) -> Result<String, Error> {
    Ok(verifier.verify(token, |audience| audience == "us").await?.user.id().to_owned())
}

async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(25), wait).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn many_first_requests_cause_one_fetch() {
    let (issuer, verifier) = start();
    let requests = (0..50).map(|number| {
        let (verifier, token) = (verifier.clone(), issuer.token(&format!("u{number}"), "us"));
        tokio::spawn(async move { user(&verifier, &token).await })
    });
    for (number, id) in join_all(requests).await.into_iter().enumerate() {
        assert_eq!(id.unwrap(), Ok(format!("u{number}")));
    }
    assert_eq!(issuer.requests("/jwks").len(), 1);
}

#[tokio::test]
async fn an_unknown_key_causes_a_fetch_at_most_once_in_five_seconds() {
    let (issuer, verifier) = start();
    let first = issuer.token("u", "us");
    user(&verifier, &first).await.unwrap();
    issuer.rotate();
    user(&verifier, &issuer.token("u", "us")).await.unwrap();

    issuer.rotate();
    let newest = issuer.token("u", "us");
    for _ in 0..20 {
        assert!(matches!(user(&verifier, &newest).await, Err(Error::Invalid(_))));
    }
    assert_eq!(issuer.requests("/jwks").len(), 2);
    advance(Duration::from_secs(5)).await;
    user(&verifier, &newest).await.unwrap();
    user(&verifier, &first).await.unwrap();
    assert_eq!(issuer.requests("/jwks").len(), 3);
}

#[tokio::test]
async fn a_withdrawn_key_ends_its_tokens_within_ten_minutes_even_those_that_were_kept() {
    let (issuer, verifier) = start();
    let token = issuer.token("u", "us");
    user(&verifier, &token).await.unwrap();
    issuer.rotate();
    issuer.withdraw_old_keys();
    user(&verifier, &token).await.unwrap();
    tokio::task::yield_now().await;
    advance(Duration::from_secs(600)).await;
    until(async || user(&verifier, &token).await.is_err()).await;
    user(&verifier, &issuer.token("u", "us")).await.unwrap();
}

#[tokio::test]
async fn while_the_issuer_is_down_the_last_keys_stay() {
    let (issuer, verifier) = start();
    issuer.set_down(true);
    let token = issuer.token("u", "us");
    assert!(matches!(user(&verifier, &token).await, Err(Error::Unavailable(_))));
    issuer.set_down(false);
    assert!(matches!(user(&verifier, &token).await, Err(Error::Unavailable(_))));
    advance(Duration::from_secs(5)).await;
    user(&verifier, &token).await.unwrap();

    issuer.set_down(true);
    let asked = || issuer.requests("/.well-known/openid-configuration").len();
    let before = asked();
    tokio::task::yield_now().await;
    advance(Duration::from_secs(3600)).await;
    until(async || asked() > before).await;
    let unknown = issuer.sign_with(json!({"alg": "ES256", "kid": "other"}), json!({"sub": "u"}));
    assert!(matches!(user(&verifier, &unknown).await, Err(Error::Invalid(_))));
    assert_eq!(user(&verifier, &issuer.token("new", "us")).await.unwrap(), "new");
}

#[tokio::test]
async fn keys_can_be_named_directly_and_the_user_by_a_pointer() {
    let issuer = MockIssuer::start();
    let mut settings = AuthSettings::new("https://id.example.com");
    settings.jwks_url = Some(format!("{}/jwks", issuer.url()));
    settings.user_claim = ClaimName::new("/staff/number");
    let claims = json!({"iss": settings.issuer, "aud": ["x", "us"], "staff": {"number": 7}});
    let token = issuer.sign_with(json!({"alg": "EdDSA", "kid": null}), claims);
    assert_eq!(user(&Verifier::new(&settings), &token).await.unwrap(), "7");
}

#[tokio::test]
async fn metadata_that_names_another_issuer_is_not_used() {
    let issuer = MockIssuer::start();
    let verifier = Verifier::new(&AuthSettings::new(format!("{}/", issuer.url())));
    let error = verifier.metadata().await.unwrap_err().to_string();
    assert!(error.contains(&format!("which is `{}`", issuer.url())), "{error}");
}

#[tokio::test]
async fn a_kept_token_is_still_held_to_its_audience_and_its_whole_text() {
    let (issuer, verifier) = start();
    let token = issuer.token("ann", "us");
    let verified = verifier.verify(&token, |_| true).await.unwrap();
    assert!(verified.expires <= SystemTime::now() + Duration::from_secs(3600));
    assert!(verifier.verify(&token, |audience| audience == "them").await.is_err());

    let other = issuer.token("bob", "us");
    let [(message, _), (_, signature)] = [&other, &token].map(|it| it.rsplit_once('.').unwrap());
    let spliced = user(&verifier, &format!("{message}.{signature}")).await;
    assert_eq!(spliced, Err(Error::Invalid("the token's signature is wrong")));
}
