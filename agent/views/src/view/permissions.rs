//! The guest's own permissions, as POSIX has them. The guest says who calls, and is believed.

use std::sync::Arc;

use falsework_files::{Inode, Kind};
use falsework_link::wire::control::Trust;

use crate::error::{Errno, Result, ensure};

pub const READ: u16 = 4;
pub const WRITE: u16 = 2;
pub const EXECUTE: u16 = 1;

const SET_USER: u16 = 0o4000;
const SET_GROUP: u16 = 0o2000;
const STICKY: u16 = 0o1000;

#[derive(Clone, Default)]
pub struct Caller {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    /// The guest's kernel has checked already, and knows more than it tells.
    pub is_checked: bool,
    /// A client that does not attest has none, and so may use no labelled file.
    pub trust: Option<Arc<Trust>>,
}

impl Caller {
    pub fn is_privileged(&self) -> bool {
        self.uid == 0 || self.is_checked
    }

    pub fn owns(&self, inode: &Inode) -> bool {
        self.is_privileged() || self.uid == inode.uid
    }

    pub fn is_in(&self, gid: u32) -> bool {
        self.is_privileged() || self.gid == gid || self.groups.contains(&gid)
    }

    pub fn granted(&self, inode: &Inode) -> u16 {
        if self.is_privileged() {
            let is_executable = inode.is_directory() || inode.mode & 0o111 != 0;
            return READ | WRITE | u16::from(is_executable);
        }
        let shift = match (self.uid == inode.uid, self.is_in(inode.gid)) {
            (true, _) => 6,
            (_, true) => 3,
            _ => 0,
        };
        inode.mode >> shift & 7
    }

    pub fn require(&self, inode: &Inode, wanted: u16) -> Result<()> {
        ensure(self.granted(inode) & wanted == wanted, Errno::ACCESS)
    }

    /// NFS cannot tell an open file, which its owner may use whatever its mode has become (RFC 1813, 4.4).
    pub fn require_any_or_ownership(&self, inode: &Inode, wanted: u16) -> Result<()> {
        ensure(
            self.owns(inode) || self.granted(inode) & wanted != 0,
            Errno::ACCESS,
        )
    }

    pub fn require_removal(&self, directory: &Inode, file: &Inode) -> Result<()> {
        self.require(directory, WRITE | EXECUTE)?;
        let is_free = directory.mode & STICKY == 0;
        ensure(
            is_free || self.owns(directory) || self.owns(file),
            Errno::PERM,
        )
    }

    /// A new file of this caller's in a directory.
    pub fn new_file(&self, directory: &Inode, kind: Kind, mode: Option<u16>) -> Inode {
        let mut inode = Inode::new(kind);
        let inherits = directory.mode & SET_GROUP != 0;
        inode.uid = self.uid;
        inode.gid = if inherits { directory.gid } else { self.gid };
        if let (Some(mode), false) = (mode, matches!(inode.kind, Kind::Symlink { .. })) {
            self.set_mode(&mut inode, mode);
        }
        if inherits && inode.is_directory() {
            inode.mode |= SET_GROUP;
        }
        inode
    }

    pub fn set_mode(&self, inode: &mut Inode, mode: u16) {
        inode.mode = mode & 0o7777 & !(if self.is_in(inode.gid) { 0 } else { SET_GROUP });
    }
}

/// What a change of owner does, and a change of content by anyone but root.
pub fn drop_set_ids(inode: &mut Inode) {
    if !inode.is_directory() {
        let is_group_executable = inode.mode & 0o010 != 0;
        inode.mode &= !(SET_USER | if is_group_executable { SET_GROUP } else { 0 });
    }
}
