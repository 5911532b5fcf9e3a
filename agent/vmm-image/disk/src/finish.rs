//! The end of a fill: gives the disk its partition table, and then gives up the state area.

use alloc::{vec, vec::Vec};
use core::time::Duration;

use crate::{
    Controller, DiskError, Io, closing,
    errand::Owner,
    header::Header,
    layout::{self, Fence, Layout},
    script::Script,
    trouble::Trouble,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The disk is not filled yet.
    Filling,
    /// From here until the table is published, the guest's commands on it are held.
    ReadingTable,
    PublishingTable,
    /// The disk boots by itself, but a restart still needs the header to know that.
    AwaitingAnswer,
    Wiping,
    Done,
}

pub struct Finish {
    header: Header,
    stage: Stage,
    /// The commands of this stage.
    script: Script,
}

impl Finish {
    pub fn new(header: Header) -> Self {
        Self {
            header,
            stage: Stage::Filling,
            script: Script::new(Owner::Finish),
        }
    }

    pub fn stage(&self) -> Stage {
        self.stage
    }

    pub fn holds_table(&self) -> bool {
        matches!(self.stage, Stage::ReadingTable | Stage::PublishingTable)
    }

    /// Whether it has a command at the disk, or one to start.
    pub fn is_working(&self, now: Duration) -> bool {
        self.script.is_working(now)
    }

    /// Whether no other flush may be at the disk, since the disk could tell it of a lost table.
    pub fn flushes_alone(&self, now: Duration) -> bool {
        self.holds_table() && self.is_working(now)
    }

    /// Every chunk is filled and committed, and nothing is writing the saved table.
    pub fn begin(&mut self, layout: &Layout) {
        self.enter(Stage::ReadingTable, vec![Io::Read(layout.saved_table())]);
    }

    /// The control plane knows that the disk is filled, so the state is no longer needed. The guest
    /// has seen zeros there all along.
    pub fn wipe(&mut self, layout: &Layout) {
        let end = layout.state.end();
        let starts = layout::bytes(layout.state).step_by(Io::MAX_ZERO_BYTES as usize);
        let zero =
            |start: u64| Io::Zero(layout::extent(start..end.min(start + Io::MAX_ZERO_BYTES)));
        self.enter(Stage::Wiping, starts.map(zero).collect());
    }

    pub fn advance(&mut self, controller: &mut impl Controller, now: Duration) {
        self.script.advance(controller, now);
    }

    pub fn completed(
        &mut self,
        result: Result<Vec<u8>, DiskError>,
        layout: &mut Layout,
        now: Duration,
    ) -> Result<(), Trouble> {
        let Some(data) = self.script.completed(result, Trouble::Finish, now)? else {
            return Ok(());
        };
        match self.stage {
            Stage::ReadingTable => {
                let script = publication(&data, &self.header, layout);
                self.enter(Stage::PublishingTable, script);
            }
            Stage::PublishingTable => {
                layout.fence = Fence::State;
                self.enter(Stage::AwaitingAnswer, Vec::new());
            }
            _ => {
                layout.fence = Fence::Open;
                self.enter(Stage::Done, Vec::new());
            }
        }
        Ok(())
    }

    fn enter(&mut self, stage: Stage, script: Vec<Io>) {
        self.stage = stage;
        self.script.load(script);
    }
}

/// Puts the saved table in its place. The one write of LBA 0 both makes the disk bootable and
/// retires the saved table, so that no instant has the one without the other.
fn publication(saved: &[u8], header: &Header, layout: &Layout) -> Vec<Io> {
    let write = |offset, data: &[u8]| Io::Write {
        offset,
        data: data.to_vec(),
    };
    let (lba_0, after) = saved.split_at(layout.sector_bytes as usize);
    let table = [&header.placeholder(), after].concat();
    let mut rest = &table[..];
    let mut script = Vec::new();
    for withheld in &layout.withheld {
        let data;
        (data, rest) = rest.split_at(withheld.length as usize);
        script.push(write(withheld.offset, data));
    }
    let closing_header = write(layout.state.offset, &header.closing(lba_0));
    script.extend([Io::Flush, closing_header, Io::Flush]);
    script.extend(closing::steps(lba_0, &header.deployment));
    script
}
