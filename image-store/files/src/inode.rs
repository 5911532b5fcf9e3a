//! What a tree knows of a file, beside its names, its content and its extended attributes.

use std::time::UNIX_EPOCH;

use serde::{Deserialize, Serialize};

use crate::error::invalid;
use crate::path::MAX_PATH_BYTES;
use crate::{Grant, Result};

/// Names a file within one tree. It is drawn at random, so forks and merges can leave it as it is.
pub type Number = u64;

/// Names one state of one file, in whichever trees hold it.
pub type Version = [u8; 16];

/// An instant, counted from 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Time {
    /// Rounded down.
    pub seconds: i64,
    /// Under one second.
    pub nanoseconds: u32,
}

impl Time {
    /// By the system's clock.
    pub fn now() -> Self {
        let elapsed = UNIX_EPOCH.elapsed().unwrap_or_default();
        Self {
            seconds: elapsed.as_secs() as i64,
            nanoseconds: elapsed.subsec_nanos(),
        }
    }
}

/// The order of the variants is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[expect(missing_docs, reason = "POSIX names them")]
pub enum Kind {
    File,
    Directory,
    Symlink { target: Vec<u8> },
    CharacterDevice { major: u32, minor: u32 },
    BlockDevice { major: u32, minor: u32 },
    Fifo,
    Socket,
}

impl Kind {
    /// Checks the target.
    pub fn symlink(target: &[u8]) -> Result<Self> {
        if !(1..MAX_PATH_BYTES).contains(&target.len()) || target.contains(&0) {
            return invalid("a symbolic link's target must have 1 to 4095 bytes, none zero");
        }
        let target = target.into();
        Ok(Self::Symlink { target })
    }
}

/// The order of the fields is part of the stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Inode {
    /// Never changes.
    pub kind: Kind,
    /// Of a regular file's content. Any other kind has none.
    pub size: u64,
    /// The guest's permissions, with the set-id and sticky bits. Only the guest enforces them.
    pub mode: u16,
    /// The guest's owner.
    pub uid: u32,
    /// The guest's group.
    pub gid: u32,
    /// As `stat` counts them.
    pub links: u32,
    /// What a user set. Reading does not change it.
    pub atime: Time,
    /// When the content last changed, or what a user set.
    pub mtime: Time,
    /// When this version was made, or a guest last changed the file's names.
    pub ctime: Time,
    /// New at each change of content or attributes. Names come and go without changing it.
    pub version: Version,
    /// The principal who made this version.
    pub creator: String,
    /// The server's ACL. Without one, that of the directory applies.
    pub acl: Option<Vec<Grant>>,
}

impl Inode {
    /// A file of root's with the usual mode, and no name or version yet.
    pub fn new(kind: Kind) -> Self {
        let now = Time::now();
        Self {
            mode: match kind {
                Kind::Directory => 0o755,
                Kind::Symlink { .. } => 0o777,
                _ => 0o644,
            },
            kind,
            size: 0,
            uid: 0,
            gid: 0,
            links: 0,
            atime: now,
            mtime: now,
            ctime: now,
            version: Version::default(),
            creator: String::new(),
            acl: None,
        }
    }

    /// Whether it can hold names.
    pub fn is_directory(&self) -> bool {
        self.kind == Kind::Directory
    }

    /// Makes this a new version.
    pub fn revise(&mut self, creator: &str) {
        self.version = uuid::Uuid::new_v4().into_bytes();
        self.ctime = Time::now();
        creator.clone_into(&mut self.creator);
    }

    /// Whether the two agree in kind, size, mode and owner.
    pub(crate) fn is_like(&self, other: &Self) -> bool {
        self.kind == other.kind
            && (self.size, self.mode) == (other.size, other.mode)
            && (self.uid, self.gid) == (other.uid, other.gid)
    }
}
