use mcp_host_core::address::AddressGuard;
use mcp_host_core::{Cause, ConnectOptions, Connector, Delivery, Endpoint};
use mcp_host_testkit::Script;
use mcp_transport_http::HttpConnector;

use crate::support::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_refused_address_is_not_dialled_however_it_is_spelled() {
    let server = Script::modern().http();
    let port = server.address().port();
    for host in ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let endpoint = Endpoint::http(format!("http://{host}:{port}/{MARK}"));
        let error = get_from(&endpoint.with_guard(AddressGuard::public_or([]))).await.unwrap_err();
        assert_failure(&error, Delivery::NotSent, Cause::Denied, "not public");
    }
    assert!(server.record().received().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_connection_that_another_endpoint_opened_is_no_way_around_the_guard() {
    let (server, connector) = (Script::modern().http(), HttpConnector::new());
    let endpoint = Endpoint::http(format!("http://localhost:{}/", server.address().port()));
    let mut peer = Peer::modern(&server).await;
    let allowed = endpoint.with_guard(AddressGuard::public_or(["127.0.0.0/8".parse().unwrap()]));
    peer.transport = connector.connect(&allowed, ConnectOptions::new()).await.unwrap();
    peer.assert_works(1).await;

    let narrowed = allowed.with_guard(AddressGuard::public_or([]));
    peer.transport = connector.connect(&narrowed, ConnectOptions::new()).await.unwrap();
    assert_failure(&failure(peer.echo(2)).await, Delivery::NotSent, Cause::Denied, "not public");
    assert_eq!(server.record().received().len(), 1);
}
