//! Absolute paths of bytes, within limits that keep every walk of a tree shallow.

use std::fmt;

use crate::error::{Result, invalid};

/// The longest name in a directory.
pub const MAX_NAME_BYTES: usize = 255;
/// The longest path, with a slash before each name.
pub const MAX_PATH_BYTES: usize = 4096;
/// The most names in a path.
pub const MAX_DEPTH: usize = 256;

/// A place in a tree. Paths are ordered as a walk meets them. The default is the root.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Path(Vec<Vec<u8>>);

impl Path {
    /// Reads a path that begins with a slash.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if !bytes.starts_with(b"/") {
            return invalid(format!("the path {} must begin with /", quoted(bytes)));
        }
        let mut names = bytes.split(|&byte| byte == b'/');
        names.try_fold(Self::default(), |path, name| match name {
            b"" => Ok(path),
            name => path.join(name),
        })
    }

    /// The path of a name in this directory.
    pub fn join(mut self, name: &[u8]) -> Result<Self> {
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') || name.contains(&0) {
            return invalid(format!("{} cannot be a file's name", quoted(name)));
        }
        if name.len() > MAX_NAME_BYTES {
            return invalid(format!("a name in {self} has over {MAX_NAME_BYTES} bytes"));
        }
        self.0.push(name.into());
        if self.0.len() > MAX_DEPTH || self.len() > MAX_PATH_BYTES {
            return invalid(format!(
                "a path below {} has over {MAX_DEPTH} levels or {MAX_PATH_BYTES} bytes",
                quoted(&self.0[0])
            ));
        }
        Ok(self)
    }

    /// From the root down.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }

    /// The directory, and the name in it. The root has neither.
    pub fn split(&self) -> Option<(Self, &[u8])> {
        let (name, above) = self.0.split_last()?;
        Some((Self(above.into()), name))
    }

    /// Whether this is `other`, or lies below it.
    pub fn is_within(&self, other: &Self) -> bool {
        self.0.starts_with(&other.0)
    }

    /// With a slash before each name.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&b"/"[..], &self.0.join(&b'/')].concat()
    }

    pub(crate) fn len(&self) -> usize {
        self.names().map(|name| 1 + name.len()).sum()
    }
}

impl fmt::Display for Path {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&quoted(&self.to_bytes()))
    }
}

/// Users' bytes, safe to show in a sentence.
pub fn quoted(bytes: &[u8]) -> String {
    let start = &bytes[..bytes.len().min(MAX_PATH_BYTES)];
    format!("{:?}", String::from_utf8_lossy(start))
}
