//! The NFS procedures that change something. All but an unstable write are durable before their reply.

use falsework_files::{Inode, Kind};
use nfs3_types::nfs3::NFS_PROGRAM::*;
use nfs3_types::nfs3::*;

use super::Connection;
use super::arguments::{Parsed, Unanswered};
use super::request::Request;
use super::wire::{at, option, settings, time};
use crate::error::{Errno, Error, Result, ensure};
use crate::orders::Key;
use crate::view::{Changed, IfTaken, Node, Session, Settings, Stat};

impl Connection<'_> {
    pub(super) fn change(&mut self, request: Request) -> Parsed<()> {
        let (procedure, node, is_known) =
            (request.procedure, request.node, request.session.is_ok());
        let (arguments, verf) = (&mut request.call.arguments, writeverf3(self.verifier));
        self.must_sync |= is_known && procedure != NFSPROC3_WRITE;
        match procedure {
            NFSPROC3_SETATTR => {
                let given = settings(arguments.get()?);
                let ctime: Option<nfstime3> = option(arguments.get()?);
                let guard = |it: &Inode| {
                    ensure(
                        ctime.is_none_or(|ctime| ctime == time(it.ctime)),
                        Errno::CANCELED,
                    )
                };
                request.answer(|it| Ok(it.change_of(&it.set(node, &given, guard)?)))
            }
            NFSPROC3_WRITE => {
                let (offset, count): (u64, u32) = (arguments.get()?, arguments.get()?);
                let (committed, data) = (arguments.get()?, arguments.bytes()?);
                let data = data.get(..count as usize).ok_or(Unanswered::Garbage)?;
                self.must_sync |= is_known && !matches!(committed, stable_how::UNSTABLE);
                request.answer(|it| {
                    let file_wcc = it.change_of(&it.write(node, offset, data)?);
                    Ok(WRITE3resok {
                        file_wcc,
                        count,
                        committed,
                        verf,
                    })
                })
            }
            NFSPROC3_COMMIT => request.answer(|it| {
                let file_wcc = it.change_of(&unchanged(it.stat(node)?));
                Ok(COMMIT3resok { file_wcc, verf })
            }),
            NFSPROC3_CREATE => {
                let (name, how) = (arguments.bytes()?, arguments.get()?);
                request.answer(|it| Ok(made(it, create(it, node, name, how)?)))
            }
            NFSPROC3_MKDIR | NFSPROC3_SYMLINK | NFSPROC3_MKNOD => {
                let name = arguments.bytes()?;
                let (given, kind) = match procedure {
                    NFSPROC3_MKDIR => (arguments.get()?, Ok(Kind::Directory)),
                    NFSPROC3_MKNOD => special(arguments.get()?),
                    _ => (
                        arguments.get()?,
                        Kind::symlink(arguments.bytes()?).map_err(Error::from),
                    ),
                };
                request.answer(|it| Ok(made(it, it.create(node, name, &kind?, &settings(given))?)))
            }
            NFSPROC3_REMOVE | NFSPROC3_RMDIR => {
                let (name, is_directory) = (arguments.bytes()?, procedure == NFSPROC3_RMDIR);
                request.answer(|it| Ok(it.change_of(&it.remove(node, name, is_directory)?)))
            }
            NFSPROC3_RENAME => {
                let (name, to, new_name) =
                    (arguments.bytes()?, arguments.handle()?, arguments.bytes()?);
                request.answer(|it| {
                    let changes =
                        it.rename((node, name), (within(it, to)?, new_name), IfTaken::Replace)?;
                    let [fromdir_wcc, todir_wcc] = changes.map(|changed| it.change_of(&changed));
                    Ok(RENAME3resok {
                        fromdir_wcc,
                        todir_wcc,
                    })
                })
            }
            NFSPROC3_LINK => {
                let (directory, name) = (arguments.handle()?, arguments.bytes()?);
                request.answer(|it| {
                    let (directory, file) = it.link(node, within(it, directory)?, name)?;
                    Ok(LINK3resok {
                        file_attributes: it.after(&file),
                        linkdir_wcc: it.change_of(&directory),
                    })
                })
            }
            _ => Err(Unanswered::NoSuchProcedure),
        }
    }
}

fn create(session: &Session, node: Node, name: &[u8], how: createhow3) -> Result<(Changed, Stat)> {
    let given = match &how {
        createhow3::UNCHECKED(given) | createhow3::GUARDED(given) => settings(given.clone()),
        // The times hold the verifier until the client sets them, so that a repeated call succeeds.
        createhow3::EXCLUSIVE(verifier) => {
            let [atime, mtime] = halves(verifier).map(|it| Some(at(it)));
            let mode = Some(0o600);
            Settings {
                atime,
                mtime,
                mode,
                ..Settings::default()
            }
        }
    };
    match session.create(node, name, &Kind::File, &given) {
        Err(Error::Refused(Errno::EXIST)) => {}
        outcome => return outcome,
    }
    let (directory, file) = session.lookup(node, name)?;
    let mut file = file
        .filter(|it| it.inode.kind == Kind::File)
        .ok_or(Errno::EXIST)?;
    match how {
        createhow3::UNCHECKED(_) if given.size.is_some() => {
            let size = Settings {
                size: given.size,
                ..Settings::default()
            };
            file = session.set(file.node, &size, |_| Ok(()))?.after;
        }
        createhow3::UNCHECKED(_) => {}
        createhow3::EXCLUSIVE(verifier)
            if halves(&verifier) == [file.inode.atime, file.inode.mtime].map(time) => {}
        _ => return Err(Errno::EXIST.into()),
    }
    Ok((unchanged(directory), file))
}

fn halves(verifier: &createverf3) -> [nfstime3; 2] {
    let whole = u64::from_be_bytes(verifier.0);
    [whole >> 32, whole].map(|half| nfstime3 {
        seconds: half as u32,
        nseconds: 0,
    })
}

fn special(what: mknoddata3) -> (sattr3, Result<Kind>) {
    let numbers = |it: &devicedata3| (it.spec.specdata1, it.spec.specdata2);
    match what {
        mknoddata3::NF3CHR(device) => {
            let (major, minor) = numbers(&device);
            (
                device.dev_attributes,
                Ok(Kind::CharacterDevice { major, minor }),
            )
        }
        mknoddata3::NF3BLK(device) => {
            let (major, minor) = numbers(&device);
            (
                device.dev_attributes,
                Ok(Kind::BlockDevice { major, minor }),
            )
        }
        mknoddata3::NF3SOCK(given) => (given, Ok(Kind::Socket)),
        mknoddata3::NF3FIFO(given) => (given, Ok(Kind::Fifo)),
        mknoddata3::default => (sattr3::default(), Err(Errno::PROTOTYPE.into())),
    }
}

/// All four procedures that make a file have these results.
fn made(session: &Session, (directory, file): (Changed, Stat)) -> CREATE3resok {
    CREATE3resok {
        obj: Nfs3Option::Some(session.handle(&file)),
        obj_attributes: session.after(&file),
        dir_wcc: session.change_of(&directory),
    }
}

fn unchanged(after: Stat) -> Changed {
    let before = after.clone();
    Changed { before, after }
}

/// A call's second handle must be of the same mount.
fn within(session: &Session, (key, node): (Key, Node)) -> Result<Node> {
    ensure(key == session.view.mount.key, Errno::XDEV).map(|()| node)
}
