//! What the store and its reader say to each other. They are one program, so this has no version.
//!
//! A frame is its length and its bytes. The store sends a [`Task`], and then only the blocks that the
//! reader asks for.

use std::io::{self, Read, Write};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Obstacle;

/// The reader asks for a volume in blocks of this size.
pub const BLOCK_BYTES: u64 = 64 << 10;
const MAX_FRAME_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Task {
    pub partition: u32,
    pub work: Work,
    /// The reader is killed after this long.
    pub time: Duration,
}

#[derive(Serialize, Deserialize)]
pub enum Work {
    List {
        path: String,
        after: Option<String>,
        limit: usize,
    },
    Read {
        path: String,
        offset: u64,
        length: u64,
    },
    Search {
        query: Value,
        limit: usize,
    },
    /// From the first volume to the second. Either may be absent.
    Diff {
        path: String,
        after: Option<String>,
        limit: usize,
    },
}

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "only one is held at a time")]
pub enum Message {
    /// Answered with a frame, which is short or empty at the volume's end.
    Fetch {
        side: usize,
        block: u64,
    },
    Report(Report),
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Entry(Entry),
    Change(Option<Entry>, Option<Entry>),
    /// A path, and why it cannot be read.
    Gap(String, String),
    StoppedAfter(String),
    /// This many bytes will follow.
    Opened(u64),
    /// The bytes travel in the next frame.
    Piece(#[serde(skip)] Vec<u8>),
    Failed(Obstacle),
    Done,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub partition: u32,
    pub path: String,
    pub kind: String,
    pub size: u64,
    pub mode: u16,
    pub uid: u32,
    pub gid: u32,
    pub mtime: String,
    pub target: Option<String>,
}

pub fn send_bytes(mut line: impl Write, bytes: &[u8]) -> io::Result<()> {
    line.write_all(&[&(bytes.len() as u32).to_le_bytes()[..], bytes].concat())
}

pub fn send(line: impl Write, message: &impl Serialize) -> io::Result<()> {
    send_bytes(line, &serde_json::to_vec(message)?)
}

pub fn receive_bytes(mut line: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    line.read_exact(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > MAX_FRAME_BYTES {
        return Err(io::Error::other("the frame is too long"));
    }
    let mut bytes = vec![0; length];
    line.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub fn receive<T: DeserializeOwned>(line: impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&receive_bytes(line)?)?)
}
