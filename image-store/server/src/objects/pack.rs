//! A pack: objects one after another, each with its name, so that the index holds nothing unique.

use std::fs::File;
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Path, PathBuf};

use falsework_disk_tree::{self as tree, Codec, HASH_BYTES, Hash};
use uuid::Uuid;

use super::bucket::is_outage;
use super::shelf::Shelf;
use crate::folder;

pub const EXTENSION: &str = "pack";
pub const HEADER: &[u8; 12] = b"FWPACK\r\n\x01\0\0\0";
/// The hash, the object's length, the body's length, and the codec.
pub const RECORD_HEADER_BYTES: usize = HASH_BYTES + 4 + 4 + 1;
/// Bounds what a damaged length can make a reader allocate.
const MAX_OBJECT_BYTES: usize = 16 << 20;
const MAX_LZ4_RATIO: usize = 256;

/// Where an object's record lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub pack: Uuid,
    pub offset: u64,
    pub length: u32,
}

impl Location {
    fn bounded_length(&self) -> usize {
        (self.length as usize).min(RECORD_HEADER_BYTES + MAX_OBJECT_BYTES)
    }
}

/// An object that was checked against its name.
pub struct Stored {
    pub bytes: Vec<u8>,
    pub codec: Codec,
    /// The bytes as the codec compressed them.
    pub body: Vec<u8>,
}

pub struct Writer {
    pub id: Uuid,
    file: BufWriter<File>,
    length: u64,
}

impl Writer {
    pub fn create(dir: &Path) -> io::Result<Self> {
        let id = Uuid::new_v4();
        let mut file = BufWriter::with_capacity(1 << 20, File::create_new(path(dir, id))?);
        file.write_all(HEADER)?;
        Ok(Self {
            id,
            file,
            length: HEADER.len() as u64,
        })
    }

    pub fn append(&mut self, hash: &Hash, object: &[u8]) -> io::Result<Location> {
        assert!(
            object.len() <= MAX_OBJECT_BYTES,
            "the object could never be read back"
        );
        let (codec, body) = tree::encode(object);
        self.file.write_all(hash)?;
        self.file.write_all(&(object.len() as u32).to_le_bytes())?;
        self.file.write_all(&(body.len() as u32).to_le_bytes())?;
        self.file.write_all(&[codec as u8])?;
        self.file.write_all(&body)?;
        let length = (RECORD_HEADER_BYTES + body.len()) as u32;
        let location = Location {
            pack: self.id,
            offset: self.length,
            length,
        };
        self.length += u64::from(length);
        Ok(location)
    }

    pub fn len(&self) -> u64 {
        self.length
    }

    /// Lets what was appended be read.
    pub fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }

    /// Ends the pack, and makes its bytes durable.
    pub fn seal(self) -> io::Result<()> {
        self.file.into_inner()?.sync_all()
    }
}

/// Reads one object, and fails unless it has the given name.
pub fn read(shelf: &Shelf, hash: &Hash, at: Location) -> io::Result<Stored> {
    unpack(hash, shelf.read(at.pack, at.offset, at.bounded_length())?)
}

/// Whether an object can be read from this place now.
pub fn is_sound(shelf: &Shelf, hash: &Hash, at: Location) -> io::Result<bool> {
    match shelf.read_afresh(at.pack, at.offset, at.bounded_length()) {
        Err(error) if is_outage(&error) => Err(error),
        record => Ok(record.and_then(|record| unpack(hash, record)).is_ok()),
    }
}

/// The name and the whole length of a record, if this could be the header of one.
pub fn announced(header: &[u8]) -> Option<(Hash, u32)> {
    let (hash, rest) = header.split_first_chunk()?;
    let ([object, body], &[codec]) = rest.as_chunks() else {
        return None;
    };
    let [object, body] = [object, body].map(|length| u32::from_le_bytes(*length) as usize);
    let fits = match Codec::try_from(codec).ok()? {
        Codec::Raw => body == object,
        Codec::Lz4 => body < object && object / MAX_LZ4_RATIO <= body,
    };
    (fits && object <= MAX_OBJECT_BYTES).then(|| (*hash, (RECORD_HEADER_BYTES + body) as u32))
}

/// The object in a record, unless it has another name.
pub fn unpack(hash: &Hash, mut record: Vec<u8>) -> io::Result<Stored> {
    let damaged = || io::Error::other("its bytes do not match its name");
    let (header, body) = record
        .split_first_chunk::<RECORD_HEADER_BYTES>()
        .ok_or_else(damaged)?;
    let [.., a, b, c, d, _, _, _, _, codec] = *header;
    let length = (u32::from_le_bytes([a, b, c, d]) as usize).min(MAX_OBJECT_BYTES);
    let codec = Codec::try_from(codec).map_err(io::Error::other)?;
    let bytes = tree::decode(codec, body.to_vec(), length).map_err(io::Error::other)?;
    if tree::hash(&bytes) != *hash {
        return Err(damaged());
    }
    record.drain(..RECORD_HEADER_BYTES);
    Ok(Stored {
        bytes,
        codec,
        body: record,
    })
}

/// The id and the length of each pack in a folder.
pub fn list(dir: &Path) -> io::Result<Vec<(Uuid, u64)>> {
    let mut packs = Vec::new();
    for file in folder::list(dir)? {
        let Some(id) = file.file_name().and_then(|name| id_in(name.to_str()?)) else {
            continue;
        };
        match file.metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            metadata => packs.push((id, metadata?.len())),
        }
    }
    Ok(packs)
}

pub fn path(dir: &Path, id: Uuid) -> PathBuf {
    dir.join(name(id))
}

pub fn name(id: Uuid) -> String {
    format!("{}.{EXTENSION}", id.simple())
}

/// The pack of this name, if it is the name of one.
pub fn id_in(file_name: &str) -> Option<Uuid> {
    let id = file_name.split_once('.')?.0.parse().ok()?;
    (name(id) == file_name).then_some(id)
}
