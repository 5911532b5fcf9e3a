//! Gives packs out as they are, and takes in the objects of another store's.

use std::fs::File;
use std::io::{self, ErrorKind, Write};

use tempfile::TempDir;
use uuid::Uuid;

use super::scan::scan;
use super::shelf::Shelf;
use super::{Objects, Transaction, pack};
use crate::error::{Error, Result};

const PIECE_BYTES: u64 = 4 << 20;

/// A pack on its way in, which goes when this does.
pub struct Arrival {
    pub file: File,
    dir: TempDir,
}

impl Objects {
    /// The id and the length of each pack.
    pub fn packs(&self) -> io::Result<Vec<(Uuid, u64)>> {
        self.shelf.list()
    }

    pub fn pack_length(&self, id: Uuid) -> Result<u64> {
        self.shelf.length(id)?.ok_or(Error::NotFound("pack"))
    }

    pub fn copy_pack(&self, (id, bytes): (Uuid, u64), out: &mut impl Write) -> Result<()> {
        for offset in (0..bytes).step_by(PIECE_BYTES as usize) {
            let length = PIECE_BYTES.min(bytes - offset) as usize;
            out.write_all(&self.shelf.read_afresh(id, offset, length)?)?;
        }
        Ok(())
    }

    pub fn await_pack(&self) -> io::Result<Arrival> {
        let dir = TempDir::new_in(&self.folder.scratch)?;
        let file = File::create_new(pack::path(dir.path(), Uuid::nil()))?;
        Ok(Arrival { file, dir })
    }

    /// Stores each sound object that the store lacks. What was damaged is for a scrub to miss.
    pub fn absorb(&self, arrival: Arrival) -> Result<()> {
        let shelf = Shelf::Folder(arrival.dir.path().into());
        match shelf.read_afresh(Uuid::nil(), 0, pack::HEADER.len()) {
            Ok(header) if header == pack::HEADER => {}
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error.into()),
            _ => return Err(Error::BadRequest("it is not a pack of version 1".into())),
        }
        let (bytes, mut entries) = (arrival.file.metadata()?.len(), Vec::new());
        scan(&shelf, (Uuid::nil(), bytes), &mut |entry| {
            entries.push(entry);
            Ok(())
        })?;
        let writer = self.writer();
        let mut transaction = Transaction::begin(self, &writer)?;
        for entry in entries {
            let stored = pack::read(&shelf, &entry.hash, entry.location)?;
            transaction.put(&entry.hash, &stored.bytes)?;
        }
        transaction.commit()?;
        Ok(())
    }
}
