//! FUSE's requests, as operations on a view. The guest's kernel checks the guest's permissions.

use std::ffi::CStr;
use std::io::Result;
use std::time::Duration;

use falsework_files::{Kind, MAX_NAME_BYTES};
use fuse_backend_rs::abi::fuse_abi::{CreateIn, stat64, statvfs64};
use fuse_backend_rs::api::filesystem::{
    Context, DirEntry, Entry, FileSystem, FsOptions, GetxattrReply, ListxattrReply, OpenOptions,
    SetattrValid, ZeroCopyReader, ZeroCopyWriter,
};

use super::client::Client;
use super::wire::{TRUST, attributes, entry, kind, settings, with_mode};
use crate::error::{Errno, Error, ensure};
use crate::view::{IfTaken, Node};

const MAX_DATA_BYTES: u32 = 1 << 20;
const BLOCK_BYTES: u64 = 4096;
/// The least that a directory's entry takes, without and with attributes.
const ENTRY_BYTES: [u32; 2] = [32, 160];

impl Client {
    fn make(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        kind: &Kind,
        mode: u32,
    ) -> Result<Entry> {
        self.run(context, |it| {
            Ok(entry(
                &it.create(parent, name.to_bytes(), kind, &with_mode(mode))?
                    .1,
            ))
        })
    }

    /// `add` returns 0 once the reply is full.
    fn list(
        &self,
        context: &Context,
        node: Node,
        (cookie, limit): (u64, u32),
        add: &mut dyn FnMut(DirEntry, Entry) -> Result<usize>,
    ) -> Result<()> {
        let limit = limit.clamp(1, 1024) as usize;
        for listed in self.run(context, |it| it.list(node, cookie, limit))?.1 {
            let entry = entry(&listed.stat);
            let name = DirEntry {
                ino: entry.inode,
                offset: listed.cookie,
                type_: entry.attr.st_mode >> 12,
                name: &listed.name,
            };
            if add(name, entry)? == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl FileSystem for Client {
    type Inode = Node;
    type Handle = u64;

    fn init(&self, _: FsOptions) -> Result<FsOptions> {
        self.reset();
        self.run(&Context::default(), |it| it.host.begin_anew(&it.view.mount))?;
        // With `WRITEBACK_CACHE`, the guest would place its appends itself.
        Ok(FsOptions::ASYNC_READ
            | FsOptions::BIG_WRITES
            | FsOptions::MAX_PAGES
            | FsOptions::AUTO_INVAL_DATA
            | FsOptions::DO_READDIRPLUS
            | FsOptions::READDIRPLUS_AUTO
            | FsOptions::PARALLEL_DIROPS
            | FsOptions::HANDLE_KILLPRIV_V2)
    }

    fn destroy(&self) {
        self.reset();
        self.host.log.sync();
    }

    fn lookup(&self, context: &Context, parent: Node, name: &CStr) -> Result<Entry> {
        let (_, file) = self.run(context, |it| it.lookup(parent, name.to_bytes()))?;
        Ok(entry(&file.ok_or(Errno::NOENT)?))
    }

    fn forget(&self, _: &Context, node: Node, _: u64) {
        self.forget_file(node);
    }

    fn getattr(&self, context: &Context, node: Node, _: Option<u64>) -> Result<(stat64, Duration)> {
        self.run(context, |it| Ok((attributes(&it.stat(node)?), TRUST)))
    }

    fn setattr(
        &self,
        context: &Context,
        node: Node,
        given: stat64,
        _: Option<u64>,
        valid: SetattrValid,
    ) -> Result<(stat64, Duration)> {
        let settings = settings(&given, valid);
        self.run(context, |it| {
            Ok((
                attributes(&it.set(node, &settings, |_| Ok(()))?.after),
                TRUST,
            ))
        })
    }

    fn readlink(&self, context: &Context, node: Node) -> Result<Vec<u8>> {
        self.run(context, |it| Ok(it.read_link(node)?.1))
    }

    fn symlink(
        &self,
        context: &Context,
        target: &CStr,
        parent: Node,
        name: &CStr,
    ) -> Result<Entry> {
        let kind = Kind::symlink(target.to_bytes()).or(Err(Errno::NAMETOOLONG))?;
        self.make(context, parent, name, &kind, 0o777)
    }

    fn mknod(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        mode: u32,
        device: u32,
        _: u32,
    ) -> Result<Entry> {
        self.make(
            context,
            parent,
            name,
            &kind(mode, device).ok_or(Errno::INVAL)?,
            mode,
        )
    }

    fn mkdir(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        mode: u32,
        _: u32,
    ) -> Result<Entry> {
        self.make(context, parent, name, &Kind::Directory, mode)
    }

    fn unlink(&self, context: &Context, parent: Node, name: &CStr) -> Result<()> {
        self.run(context, |it| {
            it.remove(parent, name.to_bytes(), false).map(drop)
        })
    }

    fn rmdir(&self, context: &Context, parent: Node, name: &CStr) -> Result<()> {
        self.run(context, |it| {
            it.remove(parent, name.to_bytes(), true).map(drop)
        })
    }

    fn rename(
        &self,
        context: &Context,
        from: Node,
        name: &CStr,
        to: Node,
        new_name: &CStr,
        flags: u32,
    ) -> Result<()> {
        let if_taken = match flags {
            0 => IfTaken::Replace,
            libc::RENAME_NOREPLACE => IfTaken::Refuse,
            _ => return Err(Errno::INVAL.into()),
        };
        self.run(context, |it| {
            it.rename((from, name.to_bytes()), (to, new_name.to_bytes()), if_taken)
                .map(drop)
        })
    }

    fn link(&self, context: &Context, node: Node, parent: Node, name: &CStr) -> Result<Entry> {
        self.run(context, |it| {
            Ok(entry(&it.link(node, parent, name.to_bytes())?.1))
        })
    }

    fn open(
        &self,
        context: &Context,
        node: Node,
        flags: u32,
        _: u32,
    ) -> Result<(Option<u64>, OpenOptions, Option<u32>)> {
        let (handle, options) = self.run(context, |it| self.open_file(it, node, flags))?;
        Ok((Some(handle), options, None))
    }

    fn create(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        given: CreateIn,
    ) -> Result<(Entry, Option<u64>, OpenOptions, Option<u32>)> {
        let (name, flags) = (name.to_bytes(), given.flags as i32);
        let file = self.run(context, |it| {
            match it.create(parent, name, &Kind::File, &with_mode(given.mode)) {
                // Another client has made it since this one looked. The guest then looks again, and checks its mode.
                Err(Error::Refused(Errno::EXIST)) if flags & libc::O_EXCL == 0 => {
                    Err(Errno::STALE.into())
                }
                outcome => Ok(outcome?.1),
            }
        })?;
        let (handle, options) =
            self.run(context, |it| self.open_file(it, file.node, given.flags))?;
        Ok((entry(&file), Some(handle), options, None))
    }

    fn read(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        out: &mut dyn ZeroCopyWriter,
        size: u32,
        offset: u64,
        _: Option<u64>,
        _: u32,
    ) -> Result<usize> {
        let (_, data) = self.run(context, |it| {
            it.read(node, offset, size.min(MAX_DATA_BYTES))
        })?;
        out.write_all(&data).map(|()| data.len())
    }

    fn write(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        from: &mut dyn ZeroCopyReader,
        size: u32,
        offset: u64,
        _: Option<u64>,
        is_writeback: bool,
        flags: u32,
        _: u32,
    ) -> Result<usize> {
        // An append's offset is only the guest's idea of the end, but a mapped page has its place.
        let appends = !is_writeback && flags as i32 & libc::O_APPEND != 0;
        // The guest could change its buffer between the hashing and the storing, so this is a copy.
        let mut data = vec![0; size.min(MAX_DATA_BYTES) as usize];
        from.read_exact(&mut data)?;
        self.run(context, |it| match appends {
            true => it.append(node, &data),
            false => it.write(node, offset, &data),
        })?;
        Ok(data.len())
    }

    fn fsync(&self, _: &Context, _: Node, _: bool, _: u64) -> Result<()> {
        self.host.log.sync();
        Ok(())
    }

    fn fsyncdir(&self, context: &Context, node: Node, is_data: bool, handle: u64) -> Result<()> {
        self.fsync(context, node, is_data, handle)
    }

    /// Nothing is reserved: every write takes new space.
    fn fallocate(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        mode: u32,
        offset: u64,
        length: u64,
    ) -> Result<()> {
        let end = offset.saturating_add(length);
        let size = if mode as i32 & libc::FALLOC_FL_KEEP_SIZE == 0 {
            end
        } else {
            0
        };
        let zeros = match mode as i32 & !libc::FALLOC_FL_KEEP_SIZE {
            0 => 0..0,
            libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE => offset..end,
            _ => return Err(Errno::OPNOTSUPP.into()),
        };
        self.run(context, |it| it.zero(node, zeros.clone(), size).map(drop))
    }

    fn release(
        &self,
        _: &Context,
        _: Node,
        _: u32,
        handle: u64,
        _: bool,
        _: bool,
        _: Option<u64>,
    ) -> Result<()> {
        self.close_file(handle);
        Ok(())
    }

    fn statfs(&self, _: &Context, _: Node) -> Result<statvfs64> {
        let ((all, free), mut space) = (
            self.host.log.disk_bytes(),
            NoFiles.statfs(&Context::default(), 0)?,
        );
        (space.f_bsize, space.f_frsize, space.f_namemax) =
            (BLOCK_BYTES, BLOCK_BYTES, MAX_NAME_BYTES as u64);
        [space.f_blocks, space.f_bfree, space.f_bavail] =
            [all, free, free].map(|it| it / BLOCK_BYTES);
        Ok(space)
    }

    fn setxattr(
        &self,
        context: &Context,
        node: Node,
        name: &CStr,
        value: &[u8],
        flags: u32,
    ) -> Result<()> {
        let must_exist = (flags != 0).then_some(flags as i32 & libc::XATTR_REPLACE != 0);
        self.run(context, |it| {
            it.set_xattr(node, name.to_bytes(), Some(value), must_exist)
                .map(drop)
        })
    }

    fn getxattr(
        &self,
        context: &Context,
        node: Node,
        name: &CStr,
        size: u32,
    ) -> Result<GetxattrReply> {
        self.run(context, |it| {
            let value = it.xattr(node, name.to_bytes())?;
            sized(value, size, GetxattrReply::Count, GetxattrReply::Value)
        })
    }

    fn listxattr(&self, context: &Context, node: Node, size: u32) -> Result<ListxattrReply> {
        self.run(context, |it| {
            let names = it.xattr_names(node)?;
            sized(names, size, ListxattrReply::Count, ListxattrReply::Names)
        })
    }

    fn removexattr(&self, context: &Context, node: Node, name: &CStr) -> Result<()> {
        self.run(context, |it| {
            it.set_xattr(node, name.to_bytes(), None, Some(true))
                .map(drop)
        })
    }

    fn readdir(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        size: u32,
        cookie: u64,
        add: &mut dyn FnMut(DirEntry) -> Result<usize>,
    ) -> Result<()> {
        self.list(
            context,
            node,
            (cookie, size / ENTRY_BYTES[0]),
            &mut |name, _| add(name),
        )
    }

    fn readdirplus(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        size: u32,
        cookie: u64,
        add: &mut dyn FnMut(DirEntry, Entry) -> Result<usize>,
    ) -> Result<()> {
        self.list(context, node, (cookie, size / ENTRY_BYTES[1]), add)
    }

    fn releasedir(&self, _: &Context, _: Node, _: u32, _: u64) -> Result<()> {
        Ok(())
    }

    fn lseek(
        &self,
        context: &Context,
        node: Node,
        _: u64,
        offset: u64,
        whence: u32,
    ) -> Result<u64> {
        self.run(context, |it| {
            it.seek(node, offset, whence as i32 == libc::SEEK_HOLE)
        })
    }
}

/// Its defaults give a record of zeros, which safe code cannot make in another way.
struct NoFiles;

impl FileSystem for NoFiles {
    type Inode = u64;
    type Handle = u64;
}

/// A size of 0 asks how much room is needed.
fn sized<T>(
    bytes: Vec<u8>,
    size: u32,
    count: fn(u32) -> T,
    whole: fn(Vec<u8>) -> T,
) -> crate::error::Result<T> {
    match size {
        0 => Ok(count(bytes.len() as u32)),
        _ => ensure(bytes.len() <= size as usize, Errno::RANGE).map(|()| whole(bytes)),
    }
}
