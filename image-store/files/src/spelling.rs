//! File names are bytes, and JSON is text. This spells any bytes as text, and back.
//!
//! A byte that is not part of valid UTF-8 is spelled as the character U+10FE00 plus its value. So are
//! the bytes of a name that really holds such a character, and so no two names are spelled alike.

const ESCAPES: u32 = 0x10_fe00;

/// Any bytes as text.
pub fn spell(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if escaped(character).is_some() {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(escape));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(escape));
    }
    text
}

/// The bytes that a text stands for.
pub fn unspell(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    for character in text.chars() {
        match escaped(character) {
            Some(byte) => bytes.push(byte),
            None => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

fn escape(byte: u8) -> char {
    char::from_u32(ESCAPES + u32::from(byte)).expect("the escapes are private-use characters")
}

/// ASCII is always valid, so it has no escape: nothing can smuggle in a slash or a NUL.
fn escaped(character: char) -> Option<u8> {
    let byte = u8::try_from(u32::from(character).checked_sub(ESCAPES)?).ok()?;
    (!byte.is_ascii()).then_some(byte)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_and_other_bytes_are_escaped() {
        assert_eq!(spell("/café".as_bytes()), "/café");
        assert_eq!(spell(b"/caf\xe9"), "/caf\u{10fee9}");
        assert_eq!(unspell("\u{10fe2f}"), "\u{10fe2f}".as_bytes());
    }

    #[test]
    fn any_bytes_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        let pieces = [&b"a"[..], b"\xf4", b"\x8f", b"\xbb", b"\xa9", b"\xc3"];
        let pieces = [&pieces[..], &["\u{10fee9}".as_bytes()]].concat();
        for _ in 0..10_000 {
            let name = Vec::from_iter((0..6).map(|_| *random.choice(&pieces).unwrap())).concat();
            assert_eq!(unspell(&spell(&name)), name);
        }
    }
}
