//! The NFS procedures that change nothing.

use falsework_files::MAX_NAME_BYTES;
use nfs3_types::nfs3::NFS_PROGRAM::*;
use nfs3_types::nfs3::*;
use nfs3_types::xdr_codec::{BoundedList, List, Opaque, Pack};

use super::arguments::Parsed;
use super::request::Request;
use super::rpc::Call;
use super::{Connection, MAX_DATA_BYTES};
use crate::error::{Errno, Result, ensure};
use crate::view::{EXECUTE, Listed, MAX_FILE_BYTES, MAX_LINKS, Node, READ, Session, WRITE};

/// What a listing's reply holds beside its entries, and the least that an entry takes without and with attributes.
const LISTING_BYTES: usize = 112;
const ENTRY_BYTES: [usize; 2] = [28, 152];
const MAX_LISTING_BYTES: u32 = 64 << 10;

impl Connection<'_> {
    /// Every procedure begins with a file handle.
    pub(super) fn query(&mut self, call: &mut Call, procedure: NFS_PROGRAM) -> Parsed<()> {
        let (key, node) = call.arguments.handle()?;
        let session = self.session(&key, &call.caller);
        let request = Request {
            call,
            procedure,
            session,
            node,
        };
        let arguments = &mut request.call.arguments;
        match procedure {
            NFSPROC3_GETATTR => request.answer(|it| Ok(it.attributes(&it.stat(node)?))),
            NFSPROC3_LOOKUP => {
                let name = arguments.bytes()?;
                request.answer(|it| lookup(it, node, name))
            }
            NFSPROC3_ACCESS => {
                let wanted = arguments.get()?;
                request.answer(|it| access(it, node, wanted))
            }
            NFSPROC3_READLINK => request.answer(|it| read_link(it, node)),
            NFSPROC3_READ => {
                let (offset, count) = (arguments.get()?, arguments.get()?);
                request.answer(|it| read(it, node, offset, count))
            }
            NFSPROC3_READDIR => {
                let (cookie, _verifier): (u64, u64) = (arguments.get()?, arguments.get()?);
                let bytes = arguments.get()?;
                request.answer(|it| names(it, node, cookie, bytes))
            }
            NFSPROC3_READDIRPLUS => {
                let (cookie, _verifier): (u64, u64) = (arguments.get()?, arguments.get()?);
                let (_name_bytes, bytes): (u32, u32) = (arguments.get()?, arguments.get()?);
                request.answer(|it| files(it, node, cookie, bytes))
            }
            NFSPROC3_FSSTAT => request.answer(|it| space(it, node)),
            NFSPROC3_FSINFO => request.answer(|it| sizes(it, node)),
            NFSPROC3_PATHCONF => request.answer(|it| limits(it, node)),
            _ => self.change(request),
        }
    }
}

fn read_link(session: &Session, node: Node) -> Result<READLINK3resok<'static>> {
    let (stat, target) = session.read_link(node)?;
    Ok(READLINK3resok {
        symlink_attributes: session.after(&stat),
        data: target.into(),
    })
}

fn lookup(session: &Session, node: Node, name: &[u8]) -> Result<LOOKUP3resok> {
    let (directory, file) = session.lookup(node, name)?;
    let file = file.ok_or(Errno::NOENT)?;
    Ok(LOOKUP3resok {
        object: session.handle(&file),
        obj_attributes: session.after(&file),
        dir_attributes: session.after(&directory),
    })
}

fn access(session: &Session, node: Node, wanted: u32) -> Result<ACCESS3resok> {
    let (stat, granted) = session.access(node)?;
    let (write, execute) = match stat.inode.is_directory() {
        true => (
            (
                WRITE | EXECUTE,
                ACCESS3_MODIFY | ACCESS3_EXTEND | ACCESS3_DELETE,
            ),
            ACCESS3_LOOKUP,
        ),
        false => ((WRITE, ACCESS3_MODIFY | ACCESS3_EXTEND), ACCESS3_EXECUTE),
    };
    let held = [(READ, ACCESS3_READ), write, (EXECUTE, execute)].into_iter();
    let held = held.filter(|(needed, _)| granted & needed == *needed);
    Ok(ACCESS3resok {
        obj_attributes: session.after(&stat),
        access: wanted & held.map(|(_, bits)| bits).sum::<u32>(),
    })
}

fn read(session: &Session, node: Node, offset: u64, count: u32) -> Result<READ3resok<'static>> {
    let (stat, data) = session.read(node, offset, count.min(MAX_DATA_BYTES))?;
    Ok(READ3resok {
        file_attributes: session.after(&stat),
        count: data.len() as u32,
        eof: offset.saturating_add(data.len() as u64) >= stat.inode.size,
        data: Opaque::owned(data),
    })
}

fn names(session: &Session, node: Node, cookie: u64, bytes: u32) -> Result<READDIR3resok<'static>> {
    let (dir_attributes, entries, eof) =
        page(session, node, cookie, bytes, ENTRY_BYTES[0], |it| entry3 {
            fileid: it.stat.node,
            name: it.name.into(),
            cookie: it.cookie,
        })?;
    Ok(READDIR3resok {
        dir_attributes,
        cookieverf: cookieverf3([0; 8]),
        reply: dirlist3 { entries, eof },
    })
}

fn files(
    session: &Session,
    node: Node,
    cookie: u64,
    bytes: u32,
) -> Result<READDIRPLUS3resok<'static>> {
    let (dir_attributes, entries, eof) =
        page(session, node, cookie, bytes, ENTRY_BYTES[1], |it| {
            entryplus3 {
                fileid: it.stat.node,
                name: it.name.into(),
                cookie: it.cookie,
                name_attributes: session.after(&it.stat),
                name_handle: Nfs3Option::Some(session.handle(&it.stat)),
            }
        })?;
    Ok(READDIRPLUS3resok {
        dir_attributes,
        cookieverf: cookieverf3([0; 8]),
        reply: dirlistplus3 { entries, eof },
    })
}

/// The directory, as many entries as fit, and whether those are the last.
fn page<T: Pack>(
    session: &Session,
    node: Node,
    cookie: u64,
    bytes: u32,
    entry_bytes: usize,
    spell: impl Fn(Listed) -> T,
) -> Result<(post_op_attr, List<T>, bool)> {
    let room = (bytes.min(MAX_LISTING_BYTES) as usize).saturating_sub(LISTING_BYTES);
    let limit = room / entry_bytes + 1;
    let (directory, listed) = session.list(node, cookie, limit)?;
    let (mut entries, count) = (BoundedList::new(room), listed.len());
    let all_fit = listed
        .into_iter()
        .all(|it| entries.try_push(spell(it)).is_ok());
    let entries = entries.into_inner();
    ensure(all_fit || !entries.0.is_empty(), Errno::MSGSIZE)?;
    Ok((session.after(&directory), entries, all_fit && count < limit))
}

fn space(session: &Session, node: Node) -> Result<FSSTAT3resok> {
    let (tbytes, fbytes) = session.host.log.disk_bytes();
    Ok(FSSTAT3resok {
        obj_attributes: session.after(&session.stat(node)?),
        tbytes,
        fbytes,
        abytes: fbytes,
        tfiles: 0,
        ffiles: 0,
        afiles: 0,
        invarsec: 0,
    })
}

fn sizes(session: &Session, node: Node) -> Result<FSINFO3resok> {
    Ok(FSINFO3resok {
        obj_attributes: session.after(&session.stat(node)?),
        rtmax: MAX_DATA_BYTES,
        rtpref: MAX_DATA_BYTES,
        rtmult: 4096,
        wtmax: MAX_DATA_BYTES,
        wtpref: MAX_DATA_BYTES,
        wtmult: 4096,
        dtpref: MAX_LISTING_BYTES,
        maxfilesize: MAX_FILE_BYTES,
        time_delta: nfstime3 {
            seconds: 0,
            nseconds: 1,
        },
        properties: FSF3_LINK | FSF3_SYMLINK | FSF3_HOMOGENEOUS | FSF3_CANSETTIME,
    })
}

fn limits(session: &Session, node: Node) -> Result<PATHCONF3resok> {
    Ok(PATHCONF3resok {
        obj_attributes: session.after(&session.stat(node)?),
        linkmax: MAX_LINKS,
        name_max: MAX_NAME_BYTES as u32,
        no_trunc: true,
        chown_restricted: true,
        case_insensitive: false,
        case_preserving: true,
    })
}
