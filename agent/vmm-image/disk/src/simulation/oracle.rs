//! What each sector may hold, by what the guest was told. It knows nothing of chunks or maps.

use std::ops::Range;

use super::disk::Sector;

struct Version {
    content: Sector,
    /// When the guest was told that it had been written.
    completed_at: Option<u64>,
}

struct Record {
    /// What a read may return now. There is a choice only after a failure or a restart.
    readable: Vec<Sector>,
    /// What may be there after a restart: the last durable version, and each one since.
    history: Vec<Version>,
    /// Nothing has written it since the restart, so what it reads as is what it keeps.
    at_rest: bool,
}

pub struct Oracle {
    records: Vec<Record>,
    clock: u64,
    /// The disk kept its power through the last restart, and nothing has had cause to flush it.
    pub may_revert: bool,
}

fn unconfirmed(content: &Sector) -> Version {
    Version {
        content: content.clone(),
        completed_at: None,
    }
}

impl Oracle {
    pub fn new(promised: &[Sector]) -> Self {
        let record = |content: &Sector| Record {
            readable: vec![content.clone()],
            history: vec![unconfirmed(content)],
            at_rest: true,
        };
        Self {
            records: promised.iter().map(record).collect(),
            clock: 0,
            may_revert: false,
        }
    }

    pub fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    /// The guest has issued a write, which may land from now on.
    pub fn allow(&mut self, lba: usize, content: &Sector) {
        let record = &mut self.records[lba];
        record.readable.push(content.clone());
        record.history.push(unconfirmed(content));
        record.at_rest = false;
    }

    /// The last write of these sectors has succeeded.
    pub fn confirm(&mut self, lbas: Range<usize>, durable: bool) {
        let now = self.tick();
        for record in &mut self.records[lbas] {
            record.readable.drain(..record.readable.len() - 1);
            let last = record.history.len() - 1;
            record.history[last].completed_at = Some(now);
            record.history.drain(..if durable { last } else { 0 });
        }
    }

    pub fn flushed(&mut self, issued_at: u64) {
        let covered = |version: &Version| version.completed_at.is_some_and(|at| at < issued_at);
        for record in self.records.iter_mut().filter(|record| !record.at_rest) {
            if let Some(last) = record.history.iter().rposition(covered) {
                record.history.drain(..last);
            }
        }
    }

    pub fn restarted(&mut self) {
        for record in self.records.iter_mut().filter(|record| !record.at_rest) {
            record.readable.clear();
            for version in &mut record.history {
                version.completed_at = None;
                record.readable.push(version.content.clone());
            }
            record.at_rest = true;
        }
    }

    pub fn allows(&self, lba: usize, content: &[u8]) -> bool {
        let mut readable = self.records[lba].readable.iter();
        readable.any(|allowed| **allowed == *content)
    }

    /// The guest has read a sector, which from now on must not change by itself.
    pub fn observe(&mut self, lba: usize, content: &[u8]) {
        let record = &mut self.records[lba];
        record.readable.retain(|allowed| **allowed == *content);
        record.readable.truncate(1);
        assert!(
            !record.readable.is_empty(),
            "LBA {lba} read as {:02x?}.., which was never there or was overwritten",
            &content[..8]
        );
        record.at_rest &= !self.may_revert;
        if record.at_rest && record.history.len() > 1 {
            record.history = vec![unconfirmed(&record.readable[0])];
        }
    }
}
