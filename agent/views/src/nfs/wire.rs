//! Files, settings and errors as NFS spells them.

use falsework_files::{Kind, Time};
use nfs3_types::nfs3::nfsstat3::*;
use nfs3_types::nfs3::{self, Nfs3Option, fattr3, ftype3, nfs_fh3, nfsstat3, nfstime3, wcc_data};
use nfs3_types::xdr_codec::{Opaque, Pack, Unpack};

use super::arguments::HANDLE_VERSION;
use crate::error::{Errno, Error};
use crate::orders::Key;
use crate::view::{Changed, Node, Session, Settings, Stat, When};

pub fn handle(key: &Key, node: Node) -> nfs_fh3 {
    let data = Opaque::owned([&[HANDLE_VERSION][..], key, &node.to_be_bytes()].concat());
    nfs_fh3 { data }
}

pub fn status(error: &Error) -> nfsstat3 {
    error.errno().map_or(NFS3ERR_JUKEBOX, |errno| match errno {
        Errno::PERM => NFS3ERR_PERM,
        Errno::NOENT => NFS3ERR_NOENT,
        Errno::ACCESS | Errno::BUSY => NFS3ERR_ACCES,
        Errno::EXIST => NFS3ERR_EXIST,
        Errno::XDEV => NFS3ERR_XDEV,
        Errno::NOTDIR => NFS3ERR_NOTDIR,
        Errno::ISDIR => NFS3ERR_ISDIR,
        Errno::INVAL => NFS3ERR_INVAL,
        Errno::FBIG => NFS3ERR_FBIG,
        Errno::NOSPC => NFS3ERR_NOSPC,
        Errno::ROFS => NFS3ERR_ROFS,
        Errno::MLINK => NFS3ERR_MLINK,
        Errno::NAMETOOLONG => NFS3ERR_NAMETOOLONG,
        Errno::NOTEMPTY => NFS3ERR_NOTEMPTY,
        Errno::DQUOT => NFS3ERR_DQUOT,
        Errno::STALE => NFS3ERR_STALE,
        Errno::CANCELED => NFS3ERR_NOT_SYNC,
        Errno::MSGSIZE => NFS3ERR_TOOSMALL,
        Errno::PROTOTYPE => NFS3ERR_BADTYPE,
        _ => NFS3ERR_IO,
    })
}

impl Session<'_> {
    pub(super) fn handle(&self, stat: &Stat) -> nfs_fh3 {
        handle(&self.view.mount.key, stat.node)
    }

    pub(super) fn attributes(&self, Stat { node, inode }: &Stat) -> fattr3 {
        let (type_, size, [specdata1, specdata2]) = match inode.kind {
            Kind::File => (ftype3::NF3REG, inode.size, [0; 2]),
            Kind::Directory => (ftype3::NF3DIR, 0, [0; 2]),
            Kind::Symlink { ref target } => (ftype3::NF3LNK, target.len() as u64, [0; 2]),
            Kind::CharacterDevice { major, minor } => (ftype3::NF3CHR, 0, [major, minor]),
            Kind::BlockDevice { major, minor } => (ftype3::NF3BLK, 0, [major, minor]),
            Kind::Fifo => (ftype3::NF3FIFO, 0, [0; 2]),
            Kind::Socket => (ftype3::NF3SOCK, 0, [0; 2]),
        };
        fattr3 {
            type_,
            mode: inode.mode.into(),
            nlink: inode.links,
            uid: inode.uid,
            gid: inode.gid,
            size,
            used: inode.size,
            rdev: nfs3::specdata3 {
                specdata1,
                specdata2,
            },
            fsid: self.view.mount.id.as_u64_pair().1,
            fileid: *node,
            atime: time(inode.atime),
            mtime: time(inode.mtime),
            ctime: time(inode.ctime),
        }
    }

    pub(super) fn after(&self, stat: &Stat) -> Nfs3Option<fattr3> {
        Nfs3Option::Some(self.attributes(stat))
    }

    pub(super) fn change_of(&self, changed: &Changed) -> wcc_data {
        let fattr3 {
            size, mtime, ctime, ..
        } = self.attributes(&changed.before);
        wcc_data {
            before: Nfs3Option::Some(nfs3::wcc_attr { size, mtime, ctime }),
            after: self.after(&changed.after),
        }
    }
}

/// NFSv3 counts from 1970 to 2106.
pub fn time(time: Time) -> nfstime3 {
    nfstime3 {
        seconds: time.seconds.clamp(0, u32::MAX.into()) as u32,
        nseconds: time.nanoseconds,
    }
}

pub fn at(time: nfstime3) -> When {
    When::At(Time {
        seconds: time.seconds.into(),
        nanoseconds: time.nseconds,
    })
}

pub fn settings(given: nfs3::sattr3) -> Settings {
    Settings {
        mode: option(given.mode).map(|mode| (mode & 0o7777) as u16),
        uid: option(given.uid),
        gid: option(given.gid),
        size: option(given.size),
        atime: match given.atime {
            nfs3::set_atime::DONT_CHANGE => None,
            nfs3::set_atime::SET_TO_SERVER_TIME => Some(When::Now),
            nfs3::set_atime::SET_TO_CLIENT_TIME(time) => Some(at(time)),
        },
        mtime: match given.mtime {
            nfs3::set_mtime::DONT_CHANGE => None,
            nfs3::set_mtime::SET_TO_SERVER_TIME => Some(When::Now),
            nfs3::set_mtime::SET_TO_CLIENT_TIME(time) => Some(at(time)),
        },
    }
}

pub fn option<T: Pack + Unpack>(value: Nfs3Option<T>) -> Option<T> {
    value.is_some().then(|| value.unwrap())
}
