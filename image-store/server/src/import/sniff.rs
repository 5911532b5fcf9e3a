//! Recognizes, from their first bytes, the files that people mistake for disk images.

use super::codecs::Compression;
use super::source::Fields;
use crate::error::Refusal;

/// Longer plain text is taken for a disk that was filled with a pattern.
const MAX_PLAIN_TEXT_BYTES: usize = 64 << 10;
/// Text may have a colour code or a closing NUL. The header of any real image has many more.
const MAX_STRAY_CONTROLS: usize = 8;
const EXCERPT_CHARACTERS: usize = 100;

/// Refuses what is neither a raw disk nor a container of one. The file is already decompressed.
pub fn refuse_foreign(head: &Fields) -> Result<(), Refusal> {
    use Refusal::{Archive, Encrypted, Unsupported};

    refuse_text(head)?;
    if is_tar(head) {
        let name = head.split(|&byte| byte == 0).next().unwrap_or_default();
        let is_ova = name.to_ascii_lowercase().ends_with(b".ovf");
        return Err(if is_ova {
            Archive("an OVA appliance, which is a tar archive")
        } else {
            Refusal::Tarball
        });
    }
    if Compression::of(head) != Compression::None {
        return Err(Unsupported("a file that is compressed twice"));
    }
    let signatures: [(usize, &[u8], Refusal); _] = [
        (0, b"PK\x03\x04", Archive("a zip archive")),
        (0, b"PK\x05\x06", Archive("a zip archive")),
        (0, b"7z\xbc\xaf\x27\x1c", Archive("a 7z archive")),
        (0, b"Rar!\x1a\x07", Archive("a RAR archive")),
        (
            0,
            b"070701",
            Archive("a cpio archive, such as an initramfs"),
        ),
        (0, b"MSWIM\0\0\0", Archive("a WIM archive")),
        (0, b"LUKS\xba\xbe", Encrypted("LUKS")),
        (0, b"\x04\x22\x4d\x18", Unsupported("an LZ4 file")),
        (0, b"\x89LZO\0", Unsupported("an lzop file")),
        (0, b"LZIP\x01", Unsupported("an lzip file")),
        (0, b"\x5d\0\0", Unsupported("an LZMA file")),
        (0, b"QED\0", Unsupported("a QED image")),
        (0, b"COWD", Unsupported("an ESX sparse extent")),
        (
            0,
            b"\xbe\xba\xfe\xca\0\0\0\0",
            Unsupported("an ESX SEsparse extent"),
        ),
        (0, b"WithoutFreeSpace", Unsupported("a Parallels image")),
        (0, b"WithouFreSpacExt", Unsupported("a Parallels image")),
        (
            0,
            b"\x3a\xff\x26\xed",
            Unsupported("an Android sparse image"),
        ),
        (
            64,
            b"\x7f\x10\xda\xbe",
            Unsupported("a VirtualBox VDI image"),
        ),
    ];
    let found = signatures
        .into_iter()
        .find(|(at, magic, _)| head.has(*at, magic));
    found.map_or(Ok(()), |(.., refusal)| Err(refusal))
}

/// Refuses an empty file, an error page, and any other text.
pub fn refuse_text(head: &[u8]) -> Result<(), Refusal> {
    if head.is_empty() {
        return Err(Refusal::Empty);
    }
    // The start of a bzip2 stream may have no control character either.
    let Some(text) = as_text(head).filter(|_| Compression::of(head) == Compression::None) else {
        return Ok(());
    };
    let text = text.trim_start_matches('\u{feff}').trim_start().to_owned();
    let lower = text.to_ascii_lowercase();
    if lower.starts_with("# disk descriptorfile") || lower.contains("createtype=") {
        return Err(Refusal::ExternalReference(
            "it is a VMDK descriptor, which only lists extents",
        ));
    }
    let kind = match text.as_bytes() {
        _ if lower.contains("<html") || lower.contains("<!doctype html") => "an HTML page",
        [b'<', b'?' | b'!' | b'a'..=b'z' | b'A'..=b'Z', ..] if text.contains('>') => {
            "an XML document"
        }
        [b'{' | b'[', ..] if text.contains('"') => "a JSON document",
        _ if head.len() < MAX_PLAIN_TEXT_BYTES && !head.len().is_multiple_of(512) => "text",
        _ => return Ok(()),
    };
    let title = lower
        .find("<title>")
        .map(|at| &text[at + "<title>".len()..]);
    let gist = title
        .and_then(|title| title.split('<').next())
        .unwrap_or(&text);
    let words = gist
        .split_whitespace()
        .flat_map(|word| word.chars().chain([' ']));
    let excerpt = words
        .take(EXCERPT_CHARACTERS)
        .collect::<String>()
        .trim_end()
        .into();
    Err(Refusal::ErrorPage { kind, excerpt })
}

/// The bytes as text, in UTF-16 or in any encoding that extends ASCII, if they are text.
fn as_text(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(
            &bytes
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(unit)
                .collect::<Vec<_>>(),
        )
    };
    let text = match bytes {
        [0xff, 0xfe, _, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, 0, ..] => utf16(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into(),
    };
    // VMware pads a descriptor with zeros.
    let unpadded = text.trim_end_matches('\0');
    let text = if unpadded.starts_with("# Disk") {
        unpadded
    } else {
        &text
    };
    let is_control = |letter: char| letter.is_ascii_control() && !letter.is_whitespace();
    let controls = text.matches(is_control).count();
    (controls <= MAX_STRAY_CONTROLS.min(text.len() / 16)).then(|| text.replace(is_control, ""))
}

/// The oldest tar format has no magic number, but every one has a checksum, in octal.
fn is_tar(head: &[u8]) -> bool {
    const CHECKSUM: std::ops::Range<usize> = 148..156;
    let Some(header) = head.get(..512) else {
        return false;
    };
    let as_summed =
        |(at, &byte): (usize, &u8)| u32::from(if CHECKSUM.contains(&at) { b' ' } else { byte });
    let stated = String::from_utf8_lossy(&header[CHECKSUM]);
    u32::from_str_radix(stated.trim_matches([' ', '\0']), 8)
        == Ok(header.iter().enumerate().map(as_summed).sum())
}
