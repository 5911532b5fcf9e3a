//! Text as firmware and boot loaders store it.

use alloc::string::String;

/// Decodes UTF-16, or single bytes if `bytes` does not look like it. Boot media hold both.
pub fn decode(bytes: &[u8]) -> String {
    let text: String = if bytes.starts_with(&[0xff, 0xfe]) || bytes.get(1) == Some(&0) {
        let units = bytes
            .as_chunks()
            .0
            .iter()
            .map(|unit| u16::from_le_bytes(*unit));
        char::decode_utf16(units)
            .map(|unit| unit.unwrap_or(char::REPLACEMENT_CHARACTER))
            .collect()
    } else {
        String::from_utf8_lossy(bytes).into()
    };
    text.trim_start_matches('\u{feff}').into()
}
