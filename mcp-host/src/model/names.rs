//! Catalogue names: `SERVER__NAME`, within `[A-Za-z0-9_-]{1,64}`.
//!
//! A name depends on its server and its item alone, so it is the same whatever else is configured.
//! A plain name holds `__` once. Any other gets a second `__` and two hashes, so it can't equal a
//! plain one, and its server can be told without asking any.

const SEPARATOR: &str = "__";
const MAX_LENGTH: usize = 64;
const SERVER_LENGTH: usize = 20;
const SERVER_DIGITS: usize = 8;
const ITEM_DIGITS: usize = 6;

pub(crate) enum Address<'a> {
    Plain { server: &'a str, item: &'a str },
    Altered { server_tag: u32 },
}

pub(crate) fn write(server: &str, item: &str) -> String {
    let plain = format!("{server}{SEPARATOR}{item}");
    if matches!(read(&plain), Some(Address::Plain { .. })) {
        return plain;
    }
    let mut name = server_prefix(server);
    let room = MAX_LENGTH - name.len() - SEPARATOR.len() - SERVER_DIGITS - ITEM_DIGITS;
    name.extend(cleaned(item).take(room));
    let (server_tag, item_tag) = (tag(server), tag(item) >> (32 - 4 * ITEM_DIGITS));
    format!("{name}{SEPARATOR}{server_tag:0SERVER_DIGITS$x}{item_tag:0ITEM_DIGITS$x}")
}

pub(crate) fn read(name: &str) -> Option<Address<'_>> {
    if name.len() > MAX_LENGTH || !name.bytes().map(char::from).all(is_allowed) {
        return None;
    }
    let mut separators = name.as_bytes().windows(2).enumerate().filter(|(_, pair)| pair == b"__");
    let (first, _) = separators.next()?;
    let Some((last, _)) = separators.next_back() else {
        return Some(Address::Plain { server: &name[..first], item: &name[first + 2..] });
    };
    let digits = Some(&name[last + 2..]).filter(|d| d.len() == SERVER_DIGITS + ITEM_DIGITS)?;
    let server_tag = u32::from_str_radix(&digits[..SERVER_DIGITS], 16).ok()?;
    Some(Address::Altered { server_tag })
}

/// How the altered names of this server start.
pub(crate) fn server_prefix(server: &str) -> String {
    cleaned(server).take(SERVER_LENGTH).chain(SEPARATOR.chars()).collect()
}

/// FNV-1a. Users keep these names in prompts and allow-lists, so the hash must never change.
pub(crate) fn tag(text: &str) -> u32 {
    let step = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    // The last byte reaches only the low bits and bits 40 to 47; mix it into all of them.
    ((hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn cleaned(text: &str) -> impl Iterator<Item = char> {
    text.chars().map(|c| if is_allowed(c) { c } else { '_' })
}
