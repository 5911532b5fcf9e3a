//! Reads a tar archive's headers: V7, ustar, GNU and pax.
//!
//! The `tar` crate's own reader takes a cut archive for a whole one, holds extended headers of any
//! size in memory, and does not know pax's sparse files. Only its layout of a header is used.

use std::io::{self, Read};
use std::ops::Range;

use falsework_disk_tree::is_zero;
use tar::{GnuExtSparseHeader, GnuSparseHeader, Header};

use super::pax::Records;
use super::refuse;
use super::unpack::Ending;
use crate::path::quoted;
use crate::{Inode, Kind, Result, Time, Xattrs};

pub const BLOCK_BYTES: u64 = 512;
/// For all that precedes one member, and for all global headers together.
const MAX_EXTENSION_BYTES: u64 = 2 << 20;
const MAX_EXTENTS: usize = 1 << 20;

pub struct Member {
    pub name: Vec<u8>,
    pub inode: Inode,
    pub xattrs: Xattrs,
    /// The earlier member of which this is a further name.
    pub same_as: Option<Vec<u8>>,
    /// Where in the file the bytes that follow belong.
    pub extents: Vec<Range<u64>>,
}

/// Reading from this gives the bytes of the last member.
pub struct Members<'r> {
    input: &'r mut dyn Read,
    ending: Ending,
    global: Records,
    global_room: u64,
    offset: u64,
    member_end: u64,
}

impl Read for Members<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = (self.input.take(self.member_end - self.offset)).read(buffer)?;
        self.offset += length as u64;
        Ok(length)
    }
}

impl<'r> Members<'r> {
    pub fn new(input: &'r mut dyn Read, ending: Ending) -> Self {
        Self {
            input,
            ending,
            global: Records::default(),
            global_room: MAX_EXTENSION_BYTES,
            offset: 0,
            member_end: 0,
        }
    }

    pub fn next(&mut self) -> Result<Option<Member>> {
        let (mut records, mut room) = (self.global.clone(), MAX_EXTENSION_BYTES);
        while let Some(header) = self.header()? {
            let size = number(&header.as_old().size)?;
            match header.as_old().linkflag[0] {
                b'x' | b'X' => records.read(&self.extension(size, &mut room)?)?,
                b'L' => records.set("path", until_zero(&self.extension(size, &mut room)?)),
                b'K' => records.set("linkpath", until_zero(&self.extension(size, &mut room)?)),
                b'V' => drop(self.extension(size, &mut room)?),
                b'g' => {
                    let mut room = self.global_room;
                    let global = self.extension(size, &mut room)?;
                    self.global_room = room;
                    self.global.read(&global)?;
                    records.read(&global)?;
                }
                _ => return self.member(&header, &records).map(Some),
            }
        }
        Ok(None)
    }

    /// Fails unless all that belongs to the last member has been read, or can be.
    pub fn finish_member(&mut self) -> Result<()> {
        io::copy(self, &mut io::sink())?;
        if self.offset < self.member_end {
            return self.cut_short();
        }
        Ok(())
    }

    fn member(&mut self, header: &Header, records: &Records) -> Result<Member> {
        let fields = header.as_old();
        let field = |key, field| records.number(key)?.map_or_else(|| number(field), Ok);
        let name = records.get("GNU.sparse.name").or(records.get("path"));
        let name = name.map_or_else(|| header.path_bytes().into(), Vec::from);
        let link = (records.get("linkpath")).unwrap_or(until_zero(&fields.linkname));
        // ustar and GNU keep a device's numbers in the same place.
        let device = |at: usize| small(number(&header.as_bytes()[at..at + 8])?);
        let (major, minor) = (|| device(329), || device(337));
        let kind = match fields.linkflag[0] {
            0 | b'0' if name.ends_with(b"/") => Kind::Directory,
            0 | b'0' | b'1' | b'7' | b'S' => Kind::File,
            b'2' => Kind::symlink(link)?,
            b'3' => Kind::CharacterDevice {
                major: major()?,
                minor: minor()?,
            },
            b'4' => Kind::BlockDevice {
                major: major()?,
                minor: minor()?,
            },
            b'5' | b'D' => Kind::Directory,
            b'6' => Kind::Fifo,
            other => {
                let (name, kind) = (quoted(&name), char::from(other));
                return refuse(format!("{name} is a member of the unknown type {kind:?}"));
            }
        };
        let mut member = Member {
            name,
            inode: Inode {
                mode: (number(&fields.mode)? & 0o7777) as u16,
                uid: small(field("uid", &fields.uid)?)?,
                gid: small(field("gid", &fields.gid)?)?,
                mtime: records.time("mtime")?.unwrap_or(Time {
                    seconds: number(&fields.mtime).unwrap_or_default() as i64,
                    nanoseconds: 0,
                }),
                ..Inode::new(kind)
            },
            xattrs: records.xattrs(),
            same_as: (fields.linkflag == *b"1").then(|| link.into()),
            extents: Vec::new(),
        };
        member.inode.atime = records.time("atime")?.unwrap_or(member.inode.mtime);
        let stored = match fields.linkflag[0] {
            b'1'..=b'6' => 0,
            _ => field("size", &fields.size)?,
        };
        if member.inode.kind == Kind::File {
            (member.inode.size, member.extents) = self.layout(header, records, stored)?;
        } else {
            self.begin(stored)?;
        }
        Ok(member)
    }

    /// Begins a regular file's bytes. Returns its size, and where those bytes belong.
    fn layout(
        &mut self,
        header: &Header,
        records: &Records,
        stored: u64,
    ) -> Result<(u64, Vec<Range<u64>>)> {
        let (size, extents);
        if let Some(gnu) = header.as_gnu().filter(|gnu| gnu.typeflag == *b"S") {
            size = number(&gnu.realsize)?;
            extents = self.gnu_extents(&gnu.sparse, gnu.is_extended())?;
            self.begin(stored)?;
        } else if let Some(real_size) = records.number("GNU.sparse.realsize")? {
            self.begin(stored)?;
            (size, extents) = (real_size, self.pax_extents()?);
        } else if records.get("GNU.sparse.size").is_some() {
            return refuse(
                "it has sparse files in the formats 0.0 or 0.1; use --sparse-version=1.0",
            );
        } else {
            self.begin(stored)?;
            (size, extents) = (stored, Vec::from_iter(std::iter::once(0..stored)));
        }
        let total = extents.iter().try_fold((0, 0), |(end, total), extent| {
            let is_in_order = end <= extent.start && extent.end <= size;
            is_in_order.then(|| (extent.end, total + (extent.end - extent.start)))
        });
        if total.map(|(_, total)| total) != Some(self.member_end - self.offset) {
            return refuse("a sparse file's map does not fit its data");
        }
        Ok((size, extents))
    }

    fn gnu_extents(
        &mut self,
        first: &[GnuSparseHeader],
        mut more: bool,
    ) -> Result<Vec<Range<u64>>> {
        let mut extents = Vec::new();
        let mut add = |slots: &[GnuSparseHeader]| {
            let mut used = slots.iter().filter(|slot| !slot.is_empty());
            used.try_for_each(|it| push(&mut extents, number(&it.offset)?, number(&it.numbytes)?))
        };
        add(first)?;
        while more {
            let mut block = GnuExtSparseHeader::new();
            self.begin(BLOCK_BYTES)?;
            self.fill(block.as_mut_bytes())?;
            add(block.sparse())?;
            more = block.is_extended();
        }
        Ok(extents)
    }

    /// The map is decimal lines, a count and then each offset and length, padded to a block.
    fn pax_extents(&mut self) -> Result<Vec<Range<u64>>> {
        let mut extents = Vec::new();
        for _ in 0..self.line()? {
            push(&mut extents, self.line()?, self.line()?)?;
        }
        let padding = self.offset.next_multiple_of(BLOCK_BYTES) - self.offset;
        self.fill(&mut vec![0; padding as usize])?;
        Ok(extents)
    }

    fn line(&mut self) -> Result<u64> {
        let (mut text, mut byte) = (String::new(), [0]);
        while byte != *b"\n" && text.len() <= 20 {
            self.fill(&mut byte)?;
            text.push(byte[0].into());
        }
        let number = text.strip_suffix('\n').and_then(|text| text.parse().ok());
        number.map_or_else(|| refuse("a sparse file's map is malformed"), Ok)
    }

    fn header(&mut self) -> Result<Option<Header>> {
        self.finish_member()?;
        let padding = self.offset.next_multiple_of(BLOCK_BYTES) - self.offset;
        self.begin(padding + BLOCK_BYTES)?;
        let mut bytes = Vec::new();
        self.read_to_end(&mut bytes)?;
        let block = bytes.get(padding as usize..).unwrap_or_default();
        let is_whole = block.len() as u64 == BLOCK_BYTES;
        if is_zero(block) && (is_whole || self.ending == Ending::Any) {
            return self.expect_only_zeros().map(|()| None);
        }
        match (is_whole, self.offset) {
            (true, _) if has_checksum(block) => Ok(Some(Header::from_byte_slice(block).clone())),
            (_, 0) => refuse("it is empty"),
            (_, ..=BLOCK_BYTES) => refuse("it is not a tar archive"),
            (false, _) => self.cut_short(),
            (true, end) => refuse(format!(
                "the header at byte {} is damaged",
                end - BLOCK_BYTES
            )),
        }
    }

    /// Reading to the end also lets a decompressor check its sums.
    fn expect_only_zeros(&mut self) -> Result<()> {
        let mut rest = Vec::new();
        while self.input.take(1 << 16).read_to_end(&mut rest)? > 0 {
            if !is_zero(&rest) {
                return refuse(match self.offset {
                    BLOCK_BYTES => "it is not a tar archive".into(),
                    end => format!("it ends at byte {end}, and something else follows"),
                });
            }
            rest.clear();
        }
        Ok(())
    }

    fn extension(&mut self, size: u64, room: &mut u64) -> Result<Vec<u8>> {
        let Some(left) = room.checked_sub(size.saturating_add(BLOCK_BYTES)) else {
            return refuse("its extended headers are over 2 MiB");
        };
        *room = left;
        let mut bytes = vec![0; size as usize];
        self.begin(size)?;
        self.fill(&mut bytes)?;
        Ok(bytes)
    }

    fn begin(&mut self, length: u64) -> Result<()> {
        match self.offset.checked_add(length).filter(|end| *end < 1 << 63) {
            Some(end) => self.member_end = end,
            None => return refuse("a member's size is impossible"),
        }
        Ok(())
    }

    fn fill(&mut self, bytes: &mut [u8]) -> Result<()> {
        match self.read_exact(bytes) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => self.cut_short(),
            other => Ok(other?),
        }
    }

    fn cut_short<T>(&self) -> Result<T> {
        refuse(format!("it is cut short at byte {}", self.offset))
    }
}

fn push(extents: &mut Vec<Range<u64>>, offset: u64, length: u64) -> Result<()> {
    if extents.len() >= MAX_EXTENTS {
        return refuse(format!("a sparse file has over {MAX_EXTENTS} pieces"));
    }
    extents.push(offset..offset.saturating_add(length));
    Ok(())
}

/// Octal, or with the top bit set big-endian binary. A blank field is zero.
fn number(field: &[u8]) -> Result<u64> {
    if let [first @ 0x80..=0xff, rest @ ..] = field {
        let sign = if *first == 0xff { u64::MAX } else { 0 };
        return Ok((rest.iter()).fold(sign, |number, &byte| number << 8 | u64::from(byte)));
    }
    match str::from_utf8(until_zero(field).trim_ascii()) {
        Ok("") => Ok(0),
        Ok(digits) => u64::from_str_radix(digits, 8).or_else(|_| refuse("a header is damaged")),
        Err(_) => refuse("a header is damaged"),
    }
}

fn small(number: u64) -> Result<u32> {
    u32::try_from(number).or_else(|_| refuse("an owner or a device has a number of over 32 bits"))
}

fn has_checksum(block: &[u8]) -> bool {
    const FIELD: Range<usize> = 148..156;
    let bytes = block.iter().enumerate();
    let sum = bytes.map(|(at, &byte)| u64::from(if FIELD.contains(&at) { b' ' } else { byte }));
    number(&block[FIELD]).is_ok_and(|written| written == sum.sum::<u64>())
}

fn until_zero(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
