//! Writes a directory as a pax archive.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::{ControlFlow, Range};

use tar::{EntryType, Header};

use super::members::BLOCK_BYTES;
use super::pax::Records;
use crate::{Kind, Number, Place, Result, Rights, Visit};

/// The largest number that a header's shorter fields hold in octal.
const MAX_FIELD: u32 = 0o7777777;

impl Visit<'_> {
    /// Fails unless the actor can `export` this.
    pub fn check_export(&self, directory: &Place) -> Result<()> {
        directory.require_open()?;
        self.require_throughout(directory, Rights::READ)
    }

    /// Writes a directory and all below it. Tar has no form for sockets or for server ACLs.
    pub fn export(&self, directory: &Place, out: &mut dyn Write) -> Result<()> {
        let mut first_names = HashMap::new();
        let depth = directory.path.names().len();
        let _ = self.walk(directory, &mut |place| {
            place.require(Rights::READ)?;
            let below = place.path.names().skip(depth);
            let name = Vec::from_iter([&b"."[..]].into_iter().chain(below)).join(&b'/');
            self.pack(place, name, &mut first_names, out)?;
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(out.write_all(&[0; 2 * BLOCK_BYTES as usize])?)
    }

    fn pack(
        &self,
        place: &Place,
        name: Vec<u8>,
        first_names: &mut HashMap<Number, Vec<u8>>,
        out: &mut dyn Write,
    ) -> Result<()> {
        let (inode, mut header, mut records) =
            (&place.inode, Header::new_ustar(), Records::default());
        let first_name = first_names.get(&place.number);
        let (kind, link, device) = match &inode.kind {
            Kind::Socket => return Ok(()),
            _ if first_name.is_some() => (EntryType::Link, first_name, None),
            Kind::File => (EntryType::Regular, None, None),
            Kind::Directory => (EntryType::Directory, None, None),
            Kind::Symlink { target } => (EntryType::Symlink, Some(target), None),
            Kind::CharacterDevice { major, minor } => (EntryType::Char, None, Some((major, minor))),
            Kind::BlockDevice { major, minor } => (EntryType::Block, None, Some((major, minor))),
            Kind::Fifo => (EntryType::Fifo, None, None),
        };
        header.set_entry_type(kind);
        header.set_mode(inode.mode.into());
        header.set_uid(inode.uid.min(MAX_FIELD).into());
        header.set_gid(inode.gid.min(MAX_FIELD).into());
        header.set_mtime(inode.mtime.seconds.clamp(0, u32::MAX.into()) as u64);
        records.set("uid", inode.uid.to_string());
        records.set("gid", inode.gid.to_string());
        records.set_time("atime", inode.atime);
        records.set_time("mtime", inode.mtime);
        records.set_xattrs(&self.tree.xattrs(place.number)?);
        if let Some((&major, &minor)) = device {
            header.set_device_major(major)?;
            header.set_device_minor(minor)?;
        }
        if let Some(link) = link {
            copy_start(link, &mut header.as_old_mut().linkname);
            records.set("linkpath", link);
        }
        copy_start(&name, &mut header.as_old_mut().name);

        let (mut extents, mut map) = (Vec::new(), Vec::new());
        if kind == EntryType::Regular {
            extents = self.tree.extents(place.number)?;
        }
        let stored: u64 = extents.iter().map(|extent| extent.end - extent.start).sum();
        if kind == EntryType::Regular && stored < inode.size {
            map = sparse_map(&extents, inode.size);
            records.set("GNU.sparse.major", "1");
            records.set("GNU.sparse.minor", "0");
            records.set("GNU.sparse.name", &name);
            records.set("GNU.sparse.realsize", inode.size.to_string());
        } else {
            records.set("path", &name);
        }

        let mut extended = Header::new_ustar();
        extended.set_entry_type(EntryType::XHeader);
        extended.set_mode(0o644);
        copy_start(b"./PaxHeader", &mut extended.as_old_mut().name);
        let records = records.to_bytes();
        write_header(extended, records.len() as u64, out)?;
        out.write_all(&records)?;
        pad(records.len() as u64, out)?;
        write_header(header, map.len() as u64 + stored, out)?;
        out.write_all(&map)?;
        for extent in extents {
            io::copy(&mut self.tree.reader(place.number, extent), out)?;
        }
        if inode.links > 1 && !inode.is_directory() {
            first_names.entry(place.number).or_insert(name);
        }
        Ok(pad(stored, out)?)
    }
}

fn sparse_map(extents: &[Range<u64>], size: u64) -> Vec<u8> {
    // GNU tar takes a file's length from its last piece.
    let end = (extents.last().is_none_or(|last| last.end < size)).then_some(size..size);
    let mut text = format!("{}\n", extents.len() + usize::from(end.is_some()));
    for extent in extents.iter().chain(&end) {
        text += &format!("{}\n{}\n", extent.start, extent.end - extent.start);
    }
    let mut map = text.into_bytes();
    map.resize(map.len().next_multiple_of(BLOCK_BYTES as usize), 0);
    map
}

fn write_header(mut header: Header, size: u64, out: &mut dyn Write) -> io::Result<()> {
    header.set_size(size);
    header.set_cksum();
    out.write_all(header.as_bytes())
}

fn pad(length: u64, out: &mut dyn Write) -> io::Result<()> {
    out.write_all(&vec![
        0;
        (length.next_multiple_of(BLOCK_BYTES) - length)
            as usize
    ])
}

fn copy_start(bytes: &[u8], field: &mut [u8]) {
    field
        .iter_mut()
        .zip(bytes)
        .for_each(|(to, from)| *to = *from);
}
