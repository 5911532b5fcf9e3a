//! A pack: objects one after another, each with its name, so that the index holds nothing unique.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use falsework_disk_tree::{self as tree, Codec, HASH_BYTES, Hash};
use uuid::Uuid;

use crate::folder;

pub const EXTENSION: &str = "pack";
const HEADER: &[u8; 12] = b"FWPACK\r\n\x01\0\0\0";
/// The hash, the object's length, the body's length, and the codec.
const RECORD_HEADER_BYTES: usize = HASH_BYTES + 4 + 4 + 1;
/// Bounds what a damaged length can make a reader allocate.
const MAX_OBJECT_BYTES: usize = 16 << 20;

/// Where an object's record lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub pack: Uuid,
    pub offset: u64,
    pub length: u32,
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
pub fn read(dir: &Path, hash: &Hash, location: Location) -> io::Result<Stored> {
    let damaged = || io::Error::other("its bytes do not match its name");
    let mut record =
        vec![0; (location.length as usize).min(RECORD_HEADER_BYTES + MAX_OBJECT_BYTES)];
    File::open(path(dir, location.pack))?.read_exact_at(&mut record, location.offset)?;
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
        let id = file
            .file_stem()
            .and_then(|stem| stem.to_str()?.parse().ok());
        if let Some(id) = id.filter(|&id| file == path(dir, id)) {
            packs.push((id, file.metadata()?.len()));
        }
    }
    Ok(packs)
}

pub fn path(dir: &Path, id: Uuid) -> PathBuf {
    dir.join(format!("{}.{EXTENSION}", id.simple()))
}
