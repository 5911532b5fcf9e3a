//! A file service's calls. A client makes one at a time, and each but `Close` is answered.

use std::ops::Range;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::board;

/// The most that one call reads or writes.
pub const MAX_DATA_BYTES: usize = 256 << 10;
/// The most entries in one listing.
pub const MAX_ENTRIES: u32 = 512;
/// For one session. The board's flags have a bit for each.
pub const MAX_MOUNTS: usize = 64;
/// While a mount's flag is set, no other can change its files, and its client may cache for this long.
pub const LEASE: Duration = Duration::from_secs(1);

pub type Node = u64;
/// An open file. The client chooses the number.
pub type Handle = u64;
/// Seconds since 1970, and nanoseconds.
pub type Time = (i64, u32);
/// A failure is one of Linux's error numbers.
pub type Answer = Result<Reply, i32>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// New for each call, and the same when it is repeated. A change is made only once.
    pub stamp: u64,
    /// What `Mount` has answered in this session.
    pub mount: u8,
    pub uid: u32,
    pub gid: u32,
    pub call: Call,
}

/// A name in a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Name(pub Node, pub Vec<u8>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Call {
    Tags,
    /// A new mount takes non-persistent trees back to their beginning. A resumed one does not.
    Mount {
        tag: String,
        is_new: bool,
    },
    Stat(Node),
    Lookup(Name),
    List {
        node: Node,
        cookie: u64,
        limit: u32,
    },
    ReadLink(Node),
    /// A symbolic link's target is the payload.
    Make {
        name: Name,
        mode: u32,
        device: u32,
        open: Option<Opening>,
    },
    Link(Node, Name),
    Remove {
        name: Name,
        is_directory: bool,
    },
    Rename {
        from: Name,
        to: Name,
        may_replace: bool,
    },
    Set(Node, Option<Handle>, Settings),
    Open(Node, Opening),
    Close(Handle),
    Read {
        handle: Handle,
        offset: u64,
        length: u32,
    },
    /// With no offset, the payload goes at the file's end.
    Write {
        handle: Handle,
        offset: Option<u64>,
    },
    /// Makes a range zeros, and then the file at least `size` long.
    Zero {
        handle: Handle,
        range: Range<u64>,
        size: u64,
    },
    Seek {
        handle: Handle,
        offset: u64,
        wants_hole: bool,
    },
    Sync(Option<Handle>),
    Space,
    ListXattrs(Node),
    GetXattr(Node, Vec<u8>),
    /// The value is the payload.
    SetXattr {
        node: Node,
        name: Vec<u8>,
        must_exist: Option<bool>,
    },
    RemoveXattr(Node, Vec<u8>),
}

impl Call {
    /// Whether it changes a tree.
    pub fn is_change(&self) -> bool {
        use Call::*;
        matches!(self, Make { .. } | Link(..) | Remove { .. } | Rename { .. })
            || matches!(self, Set(..) | Write { .. } | Zero { .. })
            || matches!(self, SetXattr { .. } | RemoveXattr(..))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opening {
    pub handle: Handle,
    pub reads: bool,
    pub writes: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub mode: Option<u16>,
    pub uid: Option<u32>,
    pub gid: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<When>,
    pub mtime: Option<When>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum When {
    Now,
    At(Time),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reply {
    /// Any bytes that were asked for are the payload.
    Done,
    Tags(Vec<String>),
    Mounted(u8),
    File(Attributes),
    /// The name leads nowhere.
    Absent,
    /// A labelled file must not be cached, or lost trust could not close it.
    Opened {
        file: Attributes,
        is_labelled: bool,
    },
    Entries(Vec<Entry>),
    Offset(u64),
    Space {
        bytes: u64,
        free_bytes: u64,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: Vec<u8>,
    pub cookie: u64,
    pub file: Attributes,
}

/// As `stat` has them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attributes {
    pub node: Node,
    pub size: u64,
    pub mode: u32,
    pub links: u32,
    pub uid: u32,
    pub gid: u32,
    pub device: u32,
    pub atime: Time,
    pub mtime: Time,
    pub ctime: Time,
}

/// Where the board has a file's attributes.
pub fn key(mount: u8, node: Node) -> board::Key {
    [mount.into(), node]
}

impl Attributes {
    pub fn to_board(self) -> board::Value {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        [
            self.node,
            self.size,
            pair(self.mode, self.links),
            pair(self.uid, self.gid),
            self.device.into(),
            self.atime.0 as u64,
            self.atime.1.into(),
            self.mtime.0 as u64,
            self.mtime.1.into(),
            self.ctime.0 as u64,
            self.ctime.1.into(),
            0,
        ]
    }

    pub fn from_board(words: board::Value) -> Self {
        let (high, low) = (
            |n: usize| (words[n] >> 32) as u32,
            |n: usize| words[n] as u32,
        );
        let time = |n: usize| (words[n] as i64, low(n + 1));
        Self {
            node: words[0],
            size: words[1],
            mode: high(2),
            links: low(2),
            uid: high(3),
            gid: low(3),
            device: low(4),
            atime: time(5),
            mtime: time(7),
            ctime: time(9),
        }
    }
}
