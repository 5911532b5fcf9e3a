//! VHDX, as Microsoft's [MS-VHDX] describes it.

use uuid::{Uuid, uuid};

use super::{Job, SECTOR, Source, block_size, corrupt, used_bytes};
use crate::error::{Refusal, Result};
use crate::import::source::Fields;

const TABLE_BYTES: u64 = 64 << 10;
const REGION_TABLE: u64 = 192 << 10;
const ENTRY_BYTES: usize = 32;
const MIB: u64 = 1 << 20;

const BLOCK_TABLE: Uuid = uuid!("2dc27766-f623-4200-9d64-115e9bfd4a08");
const METADATA: Uuid = uuid!("8b7ca206-4790-4b9a-b8fe-575f050f886e");
const FILE_PARAMETERS: Uuid = uuid!("caa16737-fa36-4d43-b3b6-33f0aa44e76b");
const DISK_SIZE: Uuid = uuid!("2fa54224-cd1b-4876-b211-5dbed83bf4b8");
const SECTOR_SIZE: Uuid = uuid!("8141bf1d-a96f-4709-ba47-f233a8faab5f");
const PARENT_LOCATOR: Uuid = uuid!("a8d35f2d-b30b-454d-abf7-d3d84834ab0c");

const HAS_PARENT: u64 = 1 << 1;
const FULLY_PRESENT: u64 = 6;

pub fn examine(job: &Job, image: &Source) -> Result<u64> {
    let regions = image.read(REGION_TABLE, TABLE_BYTES, "the VHDX region table")?;
    let region = |id, what| {
        let entry = find(&regions, 16, regions.le(8, 4), id)
            .ok_or_else(|| corrupt(format!("{what} is missing")))?;
        image
            .require(entry.le(16, 8), entry.le(24, 4), what)
            .map(|()| entry.le(16, 8))
    };
    let metadata = region(METADATA, "the VHDX metadata")?;
    let items = image.read(metadata, TABLE_BYTES, "the VHDX metadata")?;
    let entry = |id| find(&items, 32, items.le(10, 2), id);
    let item = |id| {
        let entry = entry(id).ok_or_else(|| corrupt("its VHDX metadata is incomplete"))?;
        image.read(metadata + entry.le(16, 4), 8, "the VHDX metadata")
    };

    let parameters = item(FILE_PARAMETERS)?;
    if parameters.le(4, 4) & HAS_PARENT != 0 || entry(PARENT_LOCATOR).is_some() {
        return Err(Refusal::ExternalReference("it is a differencing VHDX").into());
    }
    if item(SECTOR_SIZE)?.le(0, 4) != SECTOR {
        return Err(
            Refusal::Unsupported("a VHDX whose logical sectors do not have 512 bytes").into(),
        );
    }
    let size = item(DISK_SIZE)?.le(0, 8);
    Refusal::if_too_large(size, job.limits.disk_bytes)?;

    // After each 2^23 sectors' worth of blocks, the table has one entry for a sector bitmap.
    let block_bytes = block_size(parameters.le(0, 4), "a VHDX block")?;
    let period = (SECTOR << 23) / block_bytes + 1;
    let blocks = size.div_ceil(block_bytes);
    let entries = blocks + blocks.saturating_sub(1) / (period - 1);
    let table = region(BLOCK_TABLE, "the VHDX block table")?;
    image.each_entry(
        job,
        table,
        entries,
        "the VHDX block table",
        |number, entry| {
            let entry = u64::from_le_bytes(entry);
            if entry % 8 != FULLY_PRESENT || (number + 1).is_multiple_of(period) {
                return Ok(());
            }
            image.require(
                entry - entry % MIB,
                used_bytes(number - number / period, block_bytes, size),
                "a block",
            )
        },
    )?;
    Ok(size - size % SECTOR)
}

/// The entry with an id, in a table whose `count` entries begin at `start`.
fn find(table: &[u8], start: usize, count: u64, id: Uuid) -> Option<Fields> {
    let mut entries = table[start..]
        .chunks_exact(ENTRY_BYTES)
        .take(count as usize);
    entries
        .find(|entry| entry.starts_with(&id.to_bytes_le()))
        .map(|entry| Fields(entry.into()))
}
