//! Looks at bytes a word at a time. In the sandbox each turn of a loop also checks the clock.

/// Where the word at `at` has its first `"` or `\`, which is 8 if nowhere. None if it is cut short.
#[inline(always)]
fn in_word(bytes: &[u8], at: usize) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let zeros = |word: u64| word.wrapping_sub(ONES) & !word & (ONES << 7);
    let word = u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?);
    let found = zeros(word ^ (ONES * u64::from(b'"'))) | zeros(word ^ (ONES * u64::from(b'\\')));
    Some(found.trailing_zeros() as usize / 8)
}

/// Where the first `"` or `\` is, or else the end.
#[inline(always)]
pub fn quote_or_escape(bytes: &[u8]) -> usize {
    // Most text is short, and this loop is unrolled.
    for at in [0, 8, 16] {
        match in_word(bytes, at) {
            Some(8) => {}
            Some(found) => return at + found,
            None => return search_from(bytes, at),
        }
    }
    search_from(bytes, 24)
}

#[inline(never)]
fn search_from(bytes: &[u8], mut at: usize) -> usize {
    while in_word(bytes, at) == Some(8) {
        at = at.wrapping_add(8);
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\')) {
        at += 1;
    }
    at
}

/// Takes the place of the C library's, which goes byte by byte, and so is behind every `==` on strings.
///
/// # Safety
///
/// Both must have `count` bytes.
#[cfg(any(test, target_family = "wasm"))]
#[cfg_attr(target_family = "wasm", unsafe(no_mangle))]
unsafe extern "C" fn memcmp(one: *const u8, other: *const u8, count: usize) -> i32 {
    // Where the length is no multiple of a word, the last word overlaps the one before.
    let words = |start: *const u8, at: usize| unsafe {
        match count {
            8.. => u64::from_le(start.add(at).cast::<u64>().read_unaligned()),
            4.. => {
                let half =
                    |at| u64::from(u32::from_le(start.add(at).cast::<u32>().read_unaligned()));
                half(0) | half(count.wrapping_sub(4)) << 32
            }
            _ => {
                let byte = |at| u64::from(start.add(at).read());
                byte(0) | byte(count / 2) << 8 | byte(count.wrapping_sub(1)) << 16
            }
        }
    };
    if count == 0 {
        return 0;
    }
    let (mut at, last) = (0, count.saturating_sub(8));
    let (mut ours, mut theirs) = (words(one, 0), words(other, 0));
    while ours == theirs && at != last {
        at = last.min(at.wrapping_add(8));
        (ours, theirs) = (words(one, at), words(other, at));
    }
    let first_difference = (ours ^ theirs).trailing_zeros() & 56;
    i32::from((ours >> first_difference) as u8) - i32::from((theirs >> first_difference) as u8)
}

#[cfg(test)]
mod tests {
    use super::{memcmp, quote_or_escape};

    #[test]
    fn the_first_byte_that_differs_decides() {
        for count in 0..30 {
            let same = vec![0x80; count];
            assert_eq!(unsafe { memcmp(same.as_ptr(), same.as_ptr(), count) }, 0);
            for first in 0..count {
                let mut less = same.clone();
                less[first..].fill(0xff);
                less[first] = 0x7f;
                assert!(unsafe { memcmp(less.as_ptr(), same.as_ptr(), count) } < 0);
                assert!(unsafe { memcmp(same.as_ptr(), less.as_ptr(), count) } > 0);
            }
        }
    }

    #[test]
    fn a_quote_or_escape_is_found_at_any_place() {
        for at in 0..40 {
            for rest in ["", "\"", "\\", "\"#\\\"\"\"\"\"\"", "\\]\"aaaaaaaa"] {
                let text = [&"é#]!".repeat(10).as_bytes()[..at], rest.as_bytes()].concat();
                assert_eq!(quote_or_escape(&text), at);
            }
        }
    }
}
