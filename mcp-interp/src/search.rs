//! Finds the bytes that may start a placeholder or an escape.

use crate::syntax::{Form, Syntax};

const BLOCK: usize = 16;
/// Up to this length, as most config values are, the call to `memchr` costs more than the search.
const SHORT: usize = 4 * BLOCK;

#[inline(always)]
pub(crate) fn find_special(bytes: &[u8], syntax: Syntax) -> Option<usize> {
    if syntax.has(Form::Percent) {
        return memchr::memchr3(b'$', b'{', b'%', bytes);
    }
    if bytes.len() > SHORT {
        return memchr::memchr2(b'$', b'{', bytes);
    }
    let (blocks, _) = bytes.as_chunks();
    let clear = blocks.iter().take_while(|block| !holds_special(block)).count();
    if clear == blocks.len() && bytes.last_chunk().is_some_and(|last| !holds_special(last)) {
        return None;
    }
    let from = clear * BLOCK;
    bytes[from..].iter().position(|&byte| is_special(byte)).map(|at| from + at)
}

#[inline(always)]
fn is_special(byte: u8) -> bool {
    (byte == b'$') | (byte == b'{')
}

/// Written without branches, so that it compiles to vector comparisons.
#[inline(always)]
fn holds_special(block: &[u8; BLOCK]) -> bool {
    block.iter().fold(false, |found, &byte| found | is_special(byte))
}
