//! What is known of an upload: as it is kept across restarts, and as callers see it.

use std::path::Path;
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::folder::{self, Folder};
use crate::import::{Imported, Progress};

const VERSION: u32 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    /// How much of the file is durable.
    pub received_bytes: u64,
    /// The length of the whole file, if its sender said.
    pub declared_bytes: Option<u64>,
    pub result: Option<Imported>,
    pub error: Option<Failure>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Failure {
    code: String,
    message: String,
}

#[derive(Serialize)]
pub struct Status {
    state: &'static str,
    received_bytes: u64,
    #[serde(flatten)]
    progress: Progress,
    error: Option<Failure>,
    result: Option<Imported>,
}

impl Record {
    pub fn new() -> Self {
        Self {
            version: VERSION,
            received_bytes: 0,
            declared_bytes: None,
            result: None,
            error: None,
        }
    }

    pub fn load(path: &Path) -> io::Result<Self> {
        match serde_json::from_slice(&fs::read(path)?)? {
            record @ Self {
                version: VERSION, ..
            } => Ok(record),
            Self { version, .. } => Err(io::Error::other(format!("version {version} is unknown"))),
        }
    }

    pub fn save(&self, folder: &Folder, path: &Path) -> io::Result<()> {
        let mut draft = folder.draft()?;
        io::Write::write_all(&mut draft, &serde_json::to_vec(self)?)?;
        folder::publish(draft, path)
    }

    pub fn is_finished(&self) -> bool {
        self.result.is_some() || self.error.is_some()
    }

    /// `progress` is that of the running import, if there is one.
    pub fn status(&self, progress: Option<Progress>) -> Status {
        let state = match self {
            Self {
                result: Some(_), ..
            } => "done",
            Self { error: Some(_), .. } => "failed",
            _ if progress.is_some() => "importing",
            _ => "receiving",
        };
        Status {
            state,
            received_bytes: self.received_bytes,
            progress: progress.unwrap_or_default(),
            error: self.error.clone(),
            result: self.result.clone(),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self {
            code: error.kind().1.into(),
            message: error.to_string(),
        }
    }
}
