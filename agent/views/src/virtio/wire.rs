//! Files and settings as FUSE spells them.

use std::time::Duration;

use falsework_files::{CHUNK_BYTES, Kind, Time};
use fuse_backend_rs::abi::fuse_abi::{Attr, stat64};
use fuse_backend_rs::api::filesystem::{Entry, SetattrValid};

use crate::view::{Settings, Stat, When};

/// How long a guest may trust what it was told, and so how late it may see another's change.
pub const TRUST: Duration = Duration::from_secs(1);

pub fn attributes(Stat { node, inode }: &Stat) -> stat64 {
    let device = |major, minor| libc::makedev(major, minor) as u32;
    let (format, size, rdev) = match inode.kind {
        Kind::File => (libc::S_IFREG, inode.size, 0),
        Kind::Directory => (libc::S_IFDIR, 0, 0),
        Kind::Symlink { ref target } => (libc::S_IFLNK, target.len() as u64, 0),
        Kind::CharacterDevice { major, minor } => (libc::S_IFCHR, 0, device(major, minor)),
        Kind::BlockDevice { major, minor } => (libc::S_IFBLK, 0, device(major, minor)),
        Kind::Fifo => (libc::S_IFIFO, 0, 0),
        Kind::Socket => (libc::S_IFSOCK, 0, 0),
    };
    stat64::from(Attr {
        ino: *node,
        size,
        blocks: inode.size.div_ceil(512),
        atime: inode.atime.seconds as u64,
        mtime: inode.mtime.seconds as u64,
        ctime: inode.ctime.seconds as u64,
        atimensec: inode.atime.nanoseconds,
        mtimensec: inode.mtime.nanoseconds,
        ctimensec: inode.ctime.nanoseconds,
        mode: format | u32::from(inode.mode),
        nlink: inode.links,
        uid: inode.uid,
        gid: inode.gid,
        rdev,
        blksize: CHUNK_BYTES as u32,
        flags: 0,
    })
}

pub fn entry(stat: &Stat) -> Entry {
    Entry {
        inode: stat.node,
        attr: attributes(stat),
        attr_timeout: TRUST,
        entry_timeout: TRUST,
        ..Entry::default()
    }
}

pub fn kind(mode: u32, device: u32) -> Option<Kind> {
    let (major, minor) = (libc::major(device.into()), libc::minor(device.into()));
    Some(match mode & libc::S_IFMT {
        libc::S_IFREG => Kind::File,
        libc::S_IFCHR => Kind::CharacterDevice { major, minor },
        libc::S_IFBLK => Kind::BlockDevice { major, minor },
        libc::S_IFIFO => Kind::Fifo,
        libc::S_IFSOCK => Kind::Socket,
        _ => return None,
    })
}

/// The guest has applied its umask.
pub fn with_mode(mode: u32) -> Settings {
    Settings {
        mode: Some((mode & 0o7777) as u16),
        ..Settings::default()
    }
}

pub fn settings(given: &stat64, valid: SetattrValid) -> Settings {
    let when = |set, now, seconds, nanoseconds: i64| {
        valid.contains(set).then(|| match valid.contains(now) {
            true => When::Now,
            false => When::At(Time {
                seconds,
                nanoseconds: nanoseconds as u32,
            }),
        })
    };
    Settings {
        mode: with_mode(given.st_mode)
            .mode
            .filter(|_| valid.contains(SetattrValid::MODE)),
        uid: valid.contains(SetattrValid::UID).then_some(given.st_uid),
        gid: valid.contains(SetattrValid::GID).then_some(given.st_gid),
        size: valid
            .contains(SetattrValid::SIZE)
            .then_some(given.st_size as u64),
        atime: when(
            SetattrValid::ATIME,
            SetattrValid::ATIME_NOW,
            given.st_atime,
            given.st_atime_nsec,
        ),
        mtime: when(
            SetattrValid::MTIME,
            SetattrValid::MTIME_NOW,
            given.st_mtime,
            given.st_mtime_nsec,
        ),
    }
}
