//! The VMM's own commands, on their way through a lens.

use alloc::{collections::BTreeMap, vec, vec::Vec};

use falsework_orders::Extent;

use super::Lens;
use crate::{Controller, DiskError, Io, IoId, layout};

/// Encrypted zeros differ from sector to sector, so they are made and written this much at a time.
const ZERO_PIECE_BYTES: u64 = 128 << 10;

enum Task {
    Read { offset: u64 },
    Zero { rest: Extent },
}

#[derive(Default)]
pub struct Sealer {
    tasks: BTreeMap<IoId, Task>,
}

impl Sealer {
    pub fn start(&mut self, below: &mut impl Controller, lens: &Lens, id: IoId, mut io: Io) {
        match &mut io {
            Io::Read(Extent { offset, .. }) => {
                _ = self.tasks.insert(id, Task::Read { offset: *offset })
            }
            Io::Write { offset, data } => lens.seal(*offset, data),
            &mut Io::Zero(extent) => {
                let (offset, length) = (extent.offset, extent.length.min(ZERO_PIECE_BYTES));
                let (rest, data) = (
                    layout::extent(offset + length..extent.end()),
                    vec![0; length as usize],
                );
                self.tasks.insert(id, Task::Zero { rest });
                return self.start(below, lens, id, Io::Write { offset, data });
            }
            Io::Flush => {}
        }
        below.start(id, io);
    }

    /// The command's result, unless it goes on. One that was not started here is left as it is.
    pub fn completed(
        &mut self,
        below: &mut impl Controller,
        lens: &Lens,
        id: IoId,
        mut result: Result<Vec<u8>, DiskError>,
    ) -> Option<Result<Vec<u8>, DiskError>> {
        match (self.tasks.remove(&id), &mut result) {
            (Some(Task::Read { offset }), Ok(data)) => lens.open(offset, data),
            (Some(Task::Zero { rest }), Ok(_)) if rest.length > 0 => {
                self.start(below, lens, id, Io::Zero(rest));
                return None;
            }
            _ => {}
        }
        Some(result)
    }
}
