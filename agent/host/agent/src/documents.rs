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

/// Another process's file, which is read again only when it has been replaced.
pub struct Watched<T> {
    path: PathBuf,
    seen: Option<(u64, i64, i64)>,
    content: Arc<T>,
}

impl<T: DeserializeOwned + Default> Watched<T> {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            seen: None,
            content: Arc::default(),
        }
    }

    /// The last content that could be read.
    pub fn latest(&mut self) -> Arc<T> {
        let file = fs::metadata(&self.path).ok();
        let stamp = file.map(|it| (it.ino(), it.ctime(), it.ctime_nsec()));
        if stamp.is_some() && stamp != self.seen {
            self.seen = stamp;
            match read(&self.path) {
                Ok(content) => self.content = Arc::new(content),
                Err(error) => warning!("{error}"),
            }
        }
        self.content.clone()
    }
}
