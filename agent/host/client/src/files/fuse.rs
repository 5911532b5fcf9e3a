//! FUSE's requests, as calls to the service.

use std::ffi::CStr;
use std::io::Result;
use std::time::Duration;

use falsework_link::wire::files::{
    Attributes, Call, Handle, MAX_DATA_BYTES, Name, Node, Reply, Settings, When,
};
use fuse_backend_rs::abi::fuse_abi::{Attr, CreateIn, stat64, statvfs64};
use fuse_backend_rs::api::filesystem::{
    Context, DirEntry, Entry, FileSystem, FsOptions, GetxattrReply, ListxattrReply, OpenOptions,
    SetattrValid, ZeroCopyReader, ZeroCopyWriter,
};

use super::connection::{ROOT, errno};
use super::mount::{Caching, Mount, file};

const BLOCK_BYTES: u64 = 4096;
/// The service stores files in chunks of this size.
const BEST_WRITE_BYTES: u32 = 64 << 10;
/// The least that a directory's entry takes, without and with attributes.
const ENTRY_BYTES: [u32; 2] = [32, 160];

impl Mount {
    fn tell(&self, context: &Context, call: Call, payload: &[u8]) -> Result<()> {
        self.exchange((context.uid, context.gid), call, payload)
            .map(drop)
    }

    fn ask(&self, call: Call) -> Result<Vec<u8>> {
        Ok(self.exchange(ROOT, call, &[])?.1)
    }

    fn entry(&self, file: Attributes) -> Entry {
        let lease = self.lease();
        Entry {
            inode: file.node,
            attr: stat(file),
            attr_timeout: lease,
            entry_timeout: lease,
            ..Entry::default()
        }
    }

    fn make(
        &self,
        context: &Context,
        name: Name,
        (mode, device): (u32, u32),
        target: &[u8],
    ) -> Result<Entry> {
        let call = Call::Make {
            name,
            mode,
            device,
            open: None,
        };
        Ok(self.entry(file(
            self.exchange((context.uid, context.gid), call, target)?.0,
        )?))
    }

    /// `add` returns 0 once the reply is full.
    fn list(
        &self,
        call: Call,
        add: &mut dyn FnMut(DirEntry, Entry) -> Result<usize>,
    ) -> Result<()> {
        let (Reply::Entries(entries), _) = self.exchange(ROOT, call, &[])? else {
            return Err(errno(libc::EIO));
        };
        for listed in entries {
            let name = DirEntry {
                ino: listed.file.node,
                offset: listed.cookie,
                type_: listed.file.mode >> 12,
                name: &listed.name,
            };
            if add(name, self.entry(listed.file))? == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl FileSystem for Mount {
    type Inode = Node;
    type Handle = Handle;

    fn init(&self, _: FsOptions) -> Result<FsOptions> {
        Ok(FsOptions::BIG_WRITES
            | FsOptions::AUTO_INVAL_DATA
            | FsOptions::DO_READDIRPLUS
            | FsOptions::READDIRPLUS_AUTO
            | FsOptions::HANDLE_KILLPRIV_V2)
    }

    /// The node 0 says that the name leads nowhere.
    fn lookup(&self, _: &Context, parent: Node, name: &CStr) -> Result<Entry> {
        Ok(self.entry(self.find(named(parent, name))?.unwrap_or_default()))
    }

    fn getattr(&self, _: &Context, node: Node, _: Option<Handle>) -> Result<(stat64, Duration)> {
        Ok((stat(self.attributes(node)?), self.lease()))
    }

    fn setattr(
        &self,
        context: &Context,
        node: Node,
        given: stat64,
        handle: Option<Handle>,
        valid: SetattrValid,
    ) -> Result<(stat64, Duration)> {
        let call = Call::Set(node, handle, settings(&given, valid));
        let (reply, _) = self.exchange((context.uid, context.gid), call, &[])?;
        Ok((stat(file(reply)?), self.lease()))
    }

    fn readlink(&self, _: &Context, node: Node) -> Result<Vec<u8>> {
        self.ask(Call::ReadLink(node))
    }

    fn symlink(
        &self,
        context: &Context,
        target: &CStr,
        parent: Node,
        name: &CStr,
    ) -> Result<Entry> {
        self.make(
            context,
            named(parent, name),
            (libc::S_IFLNK | 0o777, 0),
            target.to_bytes(),
        )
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
        self.make(context, named(parent, name), (mode, device), &[])
    }

    fn mkdir(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        mode: u32,
        _: u32,
    ) -> Result<Entry> {
        self.make(context, named(parent, name), (libc::S_IFDIR | mode, 0), &[])
    }

    fn unlink(&self, context: &Context, parent: Node, name: &CStr) -> Result<()> {
        let (name, is_directory) = (named(parent, name), false);
        self.tell(context, Call::Remove { name, is_directory }, &[])
    }

    fn rmdir(&self, context: &Context, parent: Node, name: &CStr) -> Result<()> {
        let (name, is_directory) = (named(parent, name), true);
        self.tell(context, Call::Remove { name, is_directory }, &[])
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
        if flags & !libc::RENAME_NOREPLACE != 0 {
            return Err(errno(libc::EINVAL));
        }
        let (from, to, may_replace) = (named(from, name), named(to, new_name), flags == 0);
        self.tell(
            context,
            Call::Rename {
                from,
                to,
                may_replace,
            },
            &[],
        )
    }

    fn link(&self, context: &Context, node: Node, parent: Node, name: &CStr) -> Result<Entry> {
        let call = Call::Link(node, named(parent, name));
        Ok(self.entry(file(
            self.exchange((context.uid, context.gid), call, &[])?.0,
        )?))
    }

    fn open(
        &self,
        _: &Context,
        node: Node,
        flags: u32,
        _: u32,
    ) -> Result<(Option<Handle>, OpenOptions, Option<u32>)> {
        let (_, handle, caching) = self.open_by(ROOT, flags, |it| Call::Open(node, it))?;
        Ok((Some(handle), options(caching), None))
    }

    fn create(
        &self,
        context: &Context,
        parent: Node,
        name: &CStr,
        given: CreateIn,
    ) -> Result<(Entry, Option<Handle>, OpenOptions, Option<u32>)> {
        let (name, mode, device) = (named(parent, name), given.mode, 0);
        let call = |it| Call::Make {
            name,
            mode,
            device,
            open: Some(it),
        };
        match self.open_by((context.uid, context.gid), given.flags, call) {
            Ok((file, handle, caching)) => {
                Ok((self.entry(file), Some(handle), options(caching), None))
            }
            // Another client has made it since this one looked. The kernel then looks again, and checks its mode.
            Err(error)
                if error.raw_os_error() == Some(libc::EEXIST)
                    && given.flags as i32 & libc::O_EXCL == 0 =>
            {
                Err(errno(libc::ESTALE))
            }
            Err(error) => Err(error),
        }
    }

    fn read(
        &self,
        _: &Context,
        _: Node,
        handle: Handle,
        out: &mut dyn ZeroCopyWriter,
        length: u32,
        offset: u64,
        _: Option<u64>,
        _: u32,
    ) -> Result<usize> {
        let data = self.ask(Call::Read {
            handle,
            offset,
            length,
        })?;
        out.write_all(&data).map(|()| data.len())
    }

    fn write(
        &self,
        context: &Context,
        _: Node,
        handle: Handle,
        from: &mut dyn ZeroCopyReader,
        size: u32,
        offset: u64,
        _: Option<u64>,
        is_writeback: bool,
        flags: u32,
        _: u32,
    ) -> Result<usize> {
        let mut data = vec![0; MAX_DATA_BYTES.min(size as usize)];
        from.read_exact(&mut data)?;
        // The kernel's idea of the end is wrong if another client has just appended.
        let offset = (is_writeback || flags as i32 & libc::O_APPEND == 0).then_some(offset);
        self.tell(context, Call::Write { handle, offset }, &data)?;
        Ok(data.len())
    }

    fn fsync(&self, context: &Context, _: Node, _: bool, handle: Handle) -> Result<()> {
        self.tell(context, Call::Sync(Some(handle)), &[])
    }

    fn fsyncdir(&self, context: &Context, _: Node, _: bool, _: Handle) -> Result<()> {
        self.tell(context, Call::Sync(None), &[])
    }

    /// Nothing is reserved: every write takes new space.
    fn fallocate(
        &self,
        context: &Context,
        _: Node,
        handle: Handle,
        mode: u32,
        offset: u64,
        length: u64,
    ) -> Result<()> {
        let (end, mode) = (offset.saturating_add(length), mode as i32);
        let size = if mode & libc::FALLOC_FL_KEEP_SIZE == 0 {
            end
        } else {
            0
        };
        let range = match mode & !libc::FALLOC_FL_KEEP_SIZE {
            0 => 0..0,
            libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_ZERO_RANGE => offset..end,
            _ => return Err(errno(libc::EOPNOTSUPP)),
        };
        self.tell(
            context,
            Call::Zero {
                handle,
                range,
                size,
            },
            &[],
        )
    }

    fn release(
        &self,
        _: &Context,
        _: Node,
        _: u32,
        handle: Handle,
        _: bool,
        _: bool,
        _: Option<u64>,
    ) -> Result<()> {
        self.close(handle);
        Ok(())
    }

    fn statfs(&self, context: &Context, _: Node) -> Result<statvfs64> {
        let (Reply::Space { bytes, free_bytes }, _) = self.exchange(ROOT, Call::Space, &[])? else {
            return Err(errno(libc::EIO));
        };
        let mut space = NoFiles.statfs(context, 0)?;
        (space.f_bsize, space.f_frsize) = (BLOCK_BYTES, BLOCK_BYTES);
        [space.f_blocks, space.f_bfree, space.f_bavail] =
            [bytes, free_bytes, free_bytes].map(|it| it / BLOCK_BYTES);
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
        let name = name.to_bytes().into();
        self.tell(
            context,
            Call::SetXattr {
                node,
                name,
                must_exist,
            },
            value,
        )
    }

    fn getxattr(&self, _: &Context, node: Node, name: &CStr, size: u32) -> Result<GetxattrReply> {
        let value = self.ask(Call::GetXattr(node, name.to_bytes().into()))?;
        sized(value, size, GetxattrReply::Count, GetxattrReply::Value)
    }

    fn listxattr(&self, _: &Context, node: Node, size: u32) -> Result<ListxattrReply> {
        let names = self.ask(Call::ListXattrs(node))?;
        sized(names, size, ListxattrReply::Count, ListxattrReply::Names)
    }

    fn removexattr(&self, context: &Context, node: Node, name: &CStr) -> Result<()> {
        self.tell(
            context,
            Call::RemoveXattr(node, name.to_bytes().into()),
            &[],
        )
    }

    fn readdir(
        &self,
        _: &Context,
        node: Node,
        _: Handle,
        size: u32,
        cookie: u64,
        add: &mut dyn FnMut(DirEntry) -> Result<usize>,
    ) -> Result<()> {
        let limit = size / ENTRY_BYTES[0];
        self.list(
            Call::List {
                node,
                cookie,
                limit,
            },
            &mut |name, _| add(name),
        )
    }

    fn readdirplus(
        &self,
        _: &Context,
        node: Node,
        _: Handle,
        size: u32,
        cookie: u64,
        add: &mut dyn FnMut(DirEntry, Entry) -> Result<usize>,
    ) -> Result<()> {
        let limit = size / ENTRY_BYTES[1];
        self.list(
            Call::List {
                node,
                cookie,
                limit,
            },
            add,
        )
    }

    fn releasedir(&self, _: &Context, _: Node, _: u32, _: Handle) -> Result<()> {
        Ok(())
    }

    fn lseek(&self, _: &Context, _: Node, handle: Handle, offset: u64, whence: u32) -> Result<u64> {
        let wants_hole = whence as i32 == libc::SEEK_HOLE;
        match self
            .exchange(
                ROOT,
                Call::Seek {
                    handle,
                    offset,
                    wants_hole,
                },
                &[],
            )?
            .0
        {
            Reply::Offset(offset) => Ok(offset),
            _ => Err(errno(libc::EIO)),
        }
    }
}

/// Its defaults give a record of zeros, which safe code cannot make in another way.
struct NoFiles;

impl FileSystem for NoFiles {
    type Inode = u64;
    type Handle = u64;
}

fn named(parent: Node, name: &CStr) -> Name {
    Name(parent, name.to_bytes().into())
}

fn options(caching: Caching) -> OpenOptions {
    match caching {
        Caching::Keep => OpenOptions::KEEP_CACHE,
        Caching::Empty => OpenOptions::empty(),
        Caching::Bypass => OpenOptions::DIRECT_IO,
    }
}

fn stat(file: Attributes) -> stat64 {
    stat64::from(Attr {
        ino: file.node,
        size: file.size,
        blocks: file.size.div_ceil(512),
        atime: file.atime.0 as u64,
        mtime: file.mtime.0 as u64,
        ctime: file.ctime.0 as u64,
        atimensec: file.atime.1,
        mtimensec: file.mtime.1,
        ctimensec: file.ctime.1,
        mode: file.mode,
        nlink: file.links,
        uid: file.uid,
        gid: file.gid,
        rdev: file.device,
        blksize: BEST_WRITE_BYTES,
        flags: 0,
    })
}

fn settings(given: &stat64, valid: SetattrValid) -> Settings {
    let has = |flag| valid.contains(flag);
    let when = |set, now, seconds, nanoseconds: i64| {
        has(set).then(|| {
            if has(now) {
                When::Now
            } else {
                When::At((seconds, nanoseconds as u32))
            }
        })
    };
    Settings {
        mode: has(SetattrValid::MODE).then_some(given.st_mode as u16 & 0o7777),
        uid: has(SetattrValid::UID).then_some(given.st_uid),
        gid: has(SetattrValid::GID).then_some(given.st_gid),
        size: has(SetattrValid::SIZE).then_some(given.st_size as u64),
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

/// A size of 0 asks how much room is needed.
fn sized<T>(bytes: Vec<u8>, size: u32, count: fn(u32) -> T, whole: fn(Vec<u8>) -> T) -> Result<T> {
    match size as usize {
        0 => Ok(count(bytes.len() as u32)),
        size if size >= bytes.len() => Ok(whole(bytes)),
        _ => Err(errno(libc::ERANGE)),
    }
}
