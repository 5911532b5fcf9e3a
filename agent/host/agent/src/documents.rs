//! The JSON files through which a host's processes talk. Each has one writer, who replaces it whole.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use falsework_log::warning;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Context, folders};

pub const VERSION: u64 = 1;

pub fn read<T: DeserializeOwned>(path: &Path) -> io::Result<T> {
    let parsed = fs::read(path).and_then(|bytes| parse(serde_json::from_slice(&bytes)?));
    parsed.context(format_args!("cannot read {}", path.display()))
}

pub fn parse<T: DeserializeOwned>(document: Value) -> io::Result<T> {
    if document["version"] != VERSION {
        let found = &document["version"];
        let refusal = format!("it has version {found}, and this program reads only {VERSION}");
        return Err(io::Error::other(refusal));
    }
    Ok(serde_json::from_value(document)?)
}

pub fn text(content: &impl Serialize) -> String {
    let mut document = json!(content);
    document["version"] = VERSION.into();
    document.to_string()
}

/// Replaces a file, so that a power cut leaves either the old one or the new.
pub fn store(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = path.parent().expect("a file has a folder");
    let file = draft(path, bytes)?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    folders::sync(folder)
}

/// Replaces a file that need not outlast a power cut.
pub fn publish(path: &Path, bytes: &[u8]) -> io::Result<()> {
    Ok(draft(path, bytes)?.persist(path).map(drop)?)
}

fn draft(path: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(path.parent().expect("a file has a folder"))?;
    file.write_all(bytes)?;
    Ok(file)
}

/// A report, which is written only when it has changed.
pub struct Bulletin {
    path: PathBuf,
    last: String,
}

impl Bulletin {
    pub fn new(path: PathBuf) -> Self {
        let last = String::new();
        Self { path, last }
    }

    /// A full disk must not end a process that guests depend on, so a failure only means a repeat.
    pub fn post(&mut self, report: &impl Serialize) {
        let text = text(report);
        if text != self.last && publish(&self.path, text.as_bytes()).is_ok() {
            self.last = text;
        }
    }
}

/// Another process's file, which is read again only when it has been replaced, or could not be read.
pub struct Watched<T> {
    path: PathBuf,
    seen: Option<(u64, i64, i64)>,
    has_failed: bool,
    content: Arc<T>,
}

impl<T: DeserializeOwned + Default> Watched<T> {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            seen: None,
            has_failed: false,
            content: Arc::default(),
        }
    }

    /// The last content that could be read.
    pub fn latest(&mut self) -> Arc<T> {
        let file = fs::metadata(&self.path).ok();
        let stamp = file.map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        let is_new = stamp != self.seen;
        if stamp.is_some() && (is_new || self.has_failed) {
            let content = read(&self.path);
            (self.seen, self.has_failed) = (stamp, content.is_err());
            match content {
                Ok(content) => self.content = Arc::new(content),
                Err(error) if is_new => warning!("{error}"),
                Err(_) => {}
            }
        }
        self.content.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use serde::de::Error;
    use serde::{Deserialize, Deserializer};

    use super::*;

    /// The number of its reading. The first fails.
    #[derive(Default)]
    struct Reading(u32);

    impl<'de> Deserialize<'de> for Reading {
        fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
            static COUNT: AtomicU32 = AtomicU32::new(1);
            match COUNT.fetch_add(1, Relaxed) {
                1 => Err(D::Error::custom("a passing error")),
                number => Ok(Self(number)),
            }
        }
    }

    #[test]
    fn a_file_that_stays_is_read_until_that_succeeds() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("orders.json");
        publish(&path, text(&json!({})).as_bytes()).unwrap();
        let mut watched = Watched::<Reading>::new(path);
        assert_eq!([(); 3].map(|()| watched.latest().0), [0, 2, 2]);
    }
}
