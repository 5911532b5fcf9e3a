//! Text as hardware gives it.

use alloc::string::String;

/// A padded text field, without the padding or anything unprintable.
pub fn printable(bytes: impl IntoIterator<Item = u8>) -> String {
    let text: String = bytes
        .into_iter()
        .filter(|byte| (b' '..=b'~').contains(byte))
        .map(char::from)
        .collect();
    text.trim().into()
}
