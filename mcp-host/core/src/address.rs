//! Tells the public internet from this machine and the networks around it. Nothing is looked up.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub use crate::guard::{AddressGuard, InvalidNetwork, Network};

/// The blocks that IANA's registry does not call globally reachable, and multicast.
const LOCAL_V4: &[(Ipv4Addr, u32)] = &[
    (Ipv4Addr::UNSPECIFIED, 8),
    (Ipv4Addr::new(10, 0, 0, 0), 8),
    (Ipv4Addr::new(100, 64, 0, 0), 10),
    (Ipv4Addr::new(127, 0, 0, 0), 8),
    (Ipv4Addr::new(169, 254, 0, 0), 16),
    (Ipv4Addr::new(172, 16, 0, 0), 12),
    (Ipv4Addr::new(192, 0, 0, 0), 24),
    (Ipv4Addr::new(192, 0, 2, 0), 24),
    (Ipv4Addr::new(192, 88, 99, 0), 24),
    (Ipv4Addr::new(192, 168, 0, 0), 16),
    (Ipv4Addr::new(198, 18, 0, 0), 15),
    (Ipv4Addr::new(198, 51, 100, 0), 24),
    (Ipv4Addr::new(203, 0, 113, 0), 24),
    (Ipv4Addr::new(224, 0, 0, 0), 3),
];

/// Endings that the public DNS does not have. `.svc` is how Kubernetes shortens a service's name.
const LOCAL_SUFFIXES: &[&str] =
    &[".localhost", ".localdomain", ".local", ".internal", ".home.arpa", ".lan", ".svc"];

/// Whether `address` is on the public internet. A mapped, NAT64 or 6to4 address counts as the IPv4
/// address inside it.
pub fn is_public(address: IpAddr) -> bool {
    match unwrapped(address) {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

/// The IPv4 address inside a mapped, NAT64 or 6to4 address. Any other stays as it is.
pub(crate) fn unwrapped(address: IpAddr) -> IpAddr {
    let IpAddr::V6(outer) = address else { return address };
    match outer.segments() {
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => {
            Ipv4Addr::from_bits(u32::from(high) << 16 | u32::from(low)).into()
        }
        _ => address,
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    let is_in = |&(block, bits): &(Ipv4Addr, u32)| {
        address.to_bits() >> (32 - bits) == block.to_bits() >> (32 - bits)
    };
    !LOCAL_V4.iter().any(is_in)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Teredo and other protocols' own blocks, and the two for documentation.
        [0x2001, 0..0x200 | 0xdb8, ..] | [0x3fff, 0..0x1000, ..] => false,
        [first, ..] => matches!(first, 0x2000..0x4000),
    }
}

/// Whether a URL's `host` is nearby by its spelling alone: an address that is not public, a one-word
/// name such as a container's, or a name under `.localhost`, `.local`, `.internal` and the like.
pub fn is_nearby(host: &str) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse() {
        return !is_public(address);
    }
    let host = host.to_ascii_lowercase();
    if !host.contains(['.', ':']) {
        // A resolver reads a bare number as an IPv4 address.
        return !host.starts_with("0x") && !host.bytes().all(|byte| byte.is_ascii_digit());
    }
    let name = host.strip_suffix('.').unwrap_or(&host);
    name == "localhost" || LOCAL_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}
