//! What a search looks for, in a file tree or inside a disk. Every part that is given must match.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;

use globset::{GlobBuilder, GlobSet};
use memchr::memmem::Finder;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::spelling::{spell, unspell};

const MAX_GLOB_BYTES: usize = 4096;
/// The glob's parser recurses for each brace.
const MAX_GLOB_BRACES: usize = 32;
const MAX_TEXT_BYTES: usize = 4096;
const PIECE_BYTES: usize = 64 << 10;

#[derive(Deserialize)]
#[serde(try_from = "Parts")]
pub struct Query {
    glob: Option<Glob>,
    sha256: Option<[u8; 32]>,
    size: Option<u64>,
    text: Option<Finder<'static>>,
}

struct Glob {
    /// A set of one, since only a set reports a pattern that is too large to compile.
    matcher: GlobSet,
    is_for_names: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Parts {
    path: Option<String>,
    sha256: Option<String>,
    size: Option<u64>,
    text: Option<String>,
}

impl Query {
    /// Takes an absolute path.
    pub fn matches_path(&self, path: &[u8]) -> bool {
        self.glob.as_ref().is_none_or(|glob| {
            let start = memchr::memrchr(b'/', path).filter(|_| glob.is_for_names);
            let subject = spell(&path[start.map_or(0, |slash| slash + 1)..]);
            glob.matcher.is_match(OsStr::from_bytes(subject.as_bytes()))
        })
    }

    pub fn matches_size(&self, size: u64) -> bool {
        self.size.is_none_or(|wanted| wanted == size)
    }

    /// Whether only regular files can match, and must be read to tell.
    pub fn needs_content(&self) -> bool {
        self.sha256.is_some() || self.text.is_some()
    }

    /// Reads no further than it must, in constant memory.
    pub fn matches_content(&self, mut content: impl Read) -> io::Result<bool> {
        let mut hasher = self.sha256.map(|_| Sha256::new());
        let mut sought = self.text.as_ref();
        // The text may lie across two pieces, so the end of one is kept before the next.
        let overlap = sought.map_or(0, |text| text.needle().len() - 1);
        let (mut buffer, mut kept) = (vec![0; overlap + PIECE_BYTES], 0);
        while hasher.is_some() || sought.is_some() {
            let end = match content.read(&mut buffer[kept..]) {
                Ok(0) => break,
                Ok(count) => kept + count,
                Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                Err(error) => return Err(error),
            };
            if let Some(hasher) = &mut hasher {
                hasher.update(&buffer[kept..end]);
            }
            sought = sought.filter(|text| text.find(&buffer[..end]).is_none());
            kept = overlap.min(end);
            buffer.copy_within(end - kept..end, 0);
        }
        Ok(sought.is_none() && hasher.map(|hasher| hasher.finalize().into()) == self.sha256)
    }
}

impl TryFrom<Parts> for Query {
    type Error = String;

    fn try_from(parts: Parts) -> Result<Self, String> {
        let query = Self {
            glob: parts.path.as_deref().map(glob).transpose()?,
            sha256: (parts.sha256.map(hex::FromHex::from_hex).transpose())
                .map_err(|_| "sha256 must be 64 hexadecimal digits")?,
            size: parts.size,
            text: parts.text.as_deref().map(finder).transpose()?,
        };
        if query.glob.is_none() && query.size.is_none() && !query.needs_content() {
            return Err("a search needs a path, a sha256, a size or a text".into());
        }
        Ok(query)
    }
}

fn glob(pattern: &str) -> Result<Glob, String> {
    if !(1..=MAX_GLOB_BYTES).contains(&pattern.len())
        || pattern.matches('{').count() > MAX_GLOB_BRACES
    {
        return Err(format!(
            "a path pattern has 1 to {MAX_GLOB_BYTES} bytes, and at most {MAX_GLOB_BRACES} braces"
        ));
    }
    let is_for_names = !pattern.contains('/');
    // Every path is absolute, so `etc/*` can only mean `/etc/*`.
    let is_anchored = is_for_names || pattern.starts_with(['/', '{']) || pattern.starts_with("**/");
    let pattern = format!("{}{pattern}", if is_anchored { "" } else { "/" });
    let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
    let matcher = glob
        .and_then(|glob| GlobSet::builder().add(glob).build())
        .map_err(|error| format!("the path pattern is invalid: {}", error.kind()))?;
    Ok(Glob {
        matcher,
        is_for_names,
    })
}

fn finder(text: &str) -> Result<Finder<'static>, String> {
    let bytes = unspell(text);
    if !(1..=MAX_TEXT_BYTES).contains(&bytes.len()) {
        return Err(format!("a text to find has 1 to {MAX_TEXT_BYTES} bytes"));
    }
    Ok(Finder::new(&bytes).into_owned())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn query(parts: Value) -> Query {
        serde_json::from_value(parts).unwrap()
    }

    #[test]
    fn a_glob_matches_a_name_or_a_whole_path() {
        for (pattern, path, expected) in [
            ("*.so", &b"/usr/lib/a.so"[..], true),
            ("lib", b"/usr/lib/a.so", false),
            ("/usr/*", b"/usr/lib/a.so", false),
            ("/usr/**", b"/usr/lib/a.so", true),
            ("**/lib/*.{so,a}", b"/usr/lib/a.so", true),
            ("usr/lib/?.so", b"/usr/lib/a.so", true),
            ("lib/a.so", b"/usr/lib/a.so", false),
            ("caf\u{10fee9}", b"/caf\xe9", true),
            ("a*", b"/a\nb", true),
        ] {
            let found = query(json!({"path": pattern})).matches_path(path);
            assert_eq!(found, expected, "{pattern}");
        }
    }

    #[test]
    fn content_must_match_every_part_however_it_is_cut() {
        let content = [&[0; PIECE_BYTES + 2][..], b"needle", &[1; 100]].concat();
        let sha256 = hex::encode(Sha256::digest(&content));
        for (parts, expected) in [
            (json!({"text": "needle"}), true),
            (json!({"text": "needle", "sha256": sha256}), true),
            (json!({"text": "needles", "sha256": sha256}), false),
            (json!({"text": "needle", "sha256": "0".repeat(64)}), false),
        ] {
            let query = query(parts);
            for cut in PIECE_BYTES..PIECE_BYTES + 10 {
                let pieces = content[..cut].chain(&content[cut..]);
                assert_eq!(query.matches_content(pieces).unwrap(), expected);
            }
        }
    }

    #[test]
    fn a_bad_query_is_refused() {
        for parts in [
            json!({}),
            json!({"text": ""}),
            json!({"path": "[a"}),
            json!({"path": "{".repeat(2000)}),
            json!({"sha256": "abc"}),
            json!({"name": "a"}),
        ] {
            assert!(serde_json::from_value::<Query>(parts).is_err());
        }
    }
}
