//! Changes as records, for whoever must make each durable and cannot afford a commit for each.

use serde::{Deserialize, Serialize};

use crate::map::Change;
use crate::{Error, Result, Tree};

#[derive(Serialize, Deserialize)]
struct Record {
    files: u64,
    bytes: u64,
    changes: Vec<Change>,
}

impl Tree<'_> {
    /// Does `work`, which must not commit, and has `keep` store its record. If either fails, the
    /// tree is as it was.
    pub fn atomically<T, E>(
        &mut self,
        work: impl FnOnce(&mut Self) -> Result<T, E>,
        keep: impl FnOnce(&[u8]) -> Result<(), E>,
    ) -> Result<T, E> {
        let before = self.root;
        self.map.begin();
        let outcome = work(self).and_then(|outcome| {
            let record = Record {
                files: self.root.files,
                bytes: self.root.bytes,
                changes: self.map.changed(),
            };
            keep(&postcard::to_allocvec(&record).expect("a record is only numbers and bytes"))?;
            Ok(outcome)
        });
        self.map.end(outcome.is_ok());
        if outcome.is_err() {
            self.root = before;
        }
        outcome
    }

    /// Repeats a record's changes. It reads no object.
    pub fn replay(&mut self, record: &[u8]) -> Result<()> {
        let record: Record =
            postcard::from_bytes(record).map_err(|_| Error::Damaged("a record cannot be read"))?;
        (self.root.files, self.root.bytes) = (record.files, record.bytes);
        self.map.buffer(record.changes);
        Ok(())
    }

    /// How many keys have changed since the last commit.
    pub fn buffered(&self) -> usize {
        self.map.buffered()
    }
}
