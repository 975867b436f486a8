//! Finds the bytes that may start a placeholder or an escape.

use crate::syntax::{Form, Syntax};
use wide::u8x16;

const BLOCK: usize = 16;
const HALF: usize = BLOCK / 2;
/// Up to this length, as most config values are, the call to `memchr` costs more than the search.
const SHORT: usize = 4 * BLOCK;

#[inline(always)]
pub(crate) fn find_special(bytes: &[u8], syntax: Syntax) -> Option<usize> {
    if syntax.has(Form::Percent) {
        return memchr::memchr3(b'$', b'{', b'%', bytes);
    }
    // Pieces overlap, so that none is partial.
    let (len, flags) = (bytes.len(), |at: usize, block| u64::from(flag_specials(block)) << at);
    let block = |at: usize| bytes[at..].first_chunk().map_or(0, |block| flags(at, *block));
    let found = match len {
        ..HALF => return bytes.iter().position(|byte| matches!(byte, b'$' | b'{')),
        HALF..BLOCK => {
            let mut halves = [0; BLOCK];
            halves[..HALF].copy_from_slice(&bytes[..HALF]);
            halves[HALF..].copy_from_slice(&bytes[len - HALF..]);
            let both = flags(0, halves);
            both & 0xFF | both >> HALF << (len - HALF)
        }
        BLOCK..=32 => block(0) | block(len - BLOCK),
        _ if len <= SHORT => block(0) | block(BLOCK) | block(len - 2 * BLOCK) | block(len - BLOCK),
        _ => return memchr::memchr2(b'$', b'{', bytes),
    };
    (found != 0).then(|| found.trailing_zeros() as usize)
}

/// One bit for each byte.
#[inline(always)]
fn flag_specials(block: [u8; BLOCK]) -> u32 {
    let block = u8x16::from_array(block);
    (block.simd_eq(u8x16::splat(b'$')) | block.simd_eq(u8x16::splat(b'{'))).to_bitmask()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_special_byte_is_found_among_any_others() {
        for (filler, len) in [b'a', b'%', 0, 0xA4, 0xFB]
            .into_iter()
            .flat_map(|byte| (0..70).map(move |len| (byte, len)))
        {
            for (place, special) in (0..=len).flat_map(|place| [(place, b'$'), (place, b'{')]) {
                let mut bytes = vec![filler; len];
                bytes.get_mut(place).into_iter().for_each(|byte| *byte = special);
                let expected = memchr::memchr2(b'$', b'{', &bytes);
                assert_eq!(find_special(&bytes, Syntax::new()), expected, "{bytes:?}");
            }
        }
    }
}
