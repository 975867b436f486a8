use mcp_host_core::address::{is_nearby, is_public};

#[test]
fn addresses_are_public_outside_the_special_blocks() {
    let local = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.8.8.8 169.254.1.1 172.31.0.1 \
        192.168.0.1 198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 ::8.8.8.8 fd00::1 fe80::1 ff02::1 \
        2001::1 2001:db8::1 64:ff9b:1::1 ::ffff:10.0.0.1 64:ff9b::127.0.0.1 2002:c0a8:1::1";
    let public = "8.8.8.8 100.128.0.1 172.32.0.1 223.255.255.255 2606:4700::1 2001:4860::1 \
        ::ffff:8.8.8.8 64:ff9b::8.8.8.8 2002:808:808::1";
    for (addresses, expected) in [(local, false), (public, true)] {
        for address in addresses.split_whitespace() {
            assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
        }
    }
}

#[test]
fn hosts_are_nearby_by_their_spelling() {
    let nearby = "localhost LOCALHOST. app.localhost crm-mcp host.docker.internal nas.local \
        crm.prod.svc 127.0.0.1 [::1] 192.168.1.9";
    let far = "example.com localhost.example.com notlocal.com ai. 8.8.8.8 [2606:4700::1] \
        134744072 0x08080808 10.0.0.1.example.com";
    for (hosts, expected) in [(nearby, true), (far, false)] {
        for host in hosts.split_whitespace() {
            assert_eq!(is_nearby(host), expected, "{host}");
        }
    }
}
