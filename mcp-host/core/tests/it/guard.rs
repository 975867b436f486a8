use mcp_host_core::address::{AddressGuard, Network};

fn naming(networks: &[&str]) -> AddressGuard {
    AddressGuard::public_or(networks.iter().map(|network| network.parse().unwrap()))
}

/// Whether the address is allowed for a server, and for a proxy.
fn verdict(guard: &AddressGuard, address: &str) -> (bool, bool) {
    let address = address.parse().unwrap();
    (guard.allows(address), guard.allows_proxy(address))
}

#[test]
fn a_server_must_be_public_or_named_and_a_proxy_named() {
    let guard = naming(&["10.1.0.0/16", "::1"]);
    for address in ["10.1.2.3", "::ffff:10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::", "::1"] {
        assert_eq!(verdict(&guard, address), (true, true), "{address}");
    }
    for address in ["10.2.0.1", "127.0.0.1", "::ffff:127.0.0.1", "169.254.0.1", "fd00::1", "::"] {
        assert_eq!(verdict(&guard, address), (false, false), "{address}");
        assert_eq!(verdict(&AddressGuard::default(), address), (true, true));
    }
    assert_eq!(verdict(&guard, "1.2.3.4"), (true, false));
}

#[test]
fn a_second_guard_never_widens_the_first() {
    let guard = naming(&["10.0.0.0/8"]).and(naming(&["10.1.0.0/16", "::1"]));
    assert_eq!(verdict(&guard, "10.1.0.1"), (true, true));
    assert_eq!(verdict(&guard, "10.2.0.1"), (false, false));
    assert_eq!(verdict(&guard, "::1"), (false, false));
}

#[test]
fn a_network_that_is_unclear_is_refused() {
    for text in ["", "localhost", "10.0.0.0/33", "10.0.0.0/", "10/8", "010.0.0.1", "10.0.0.1:80"] {
        assert!(text.parse::<Network>().is_err(), "{text}");
    }
}
