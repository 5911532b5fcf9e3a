//! Judges a raw disk: whether it is whole, and whether it can be streamed.

use serde::{Deserialize, Serialize};

use super::partitions::{Partition, Scheme, Table};
use super::source::Fields;
use super::{Source, file_systems, truncated};
use crate::error::{Refusal, Result};

const MIB: u64 = 1 << 20;
/// The first volume descriptor of ISO 9660 and of UDF.
const VOLUME_DESCRIPTOR: usize = 16 * 2048;

#[derive(Clone, Serialize, Deserialize)]
pub struct Layout {
    partition_table: Scheme,
    sector_size: u64,
    streamable: bool,
    /// If the disk cannot be streamed, the first says why.
    warnings: Vec<String>,
}

impl Layout {
    pub fn of(disk: &Source) -> Result<Self> {
        Self::judge(&disk.head()?, &Table::read(disk)?, disk.len)
    }

    fn judge(head: &Fields, table: &Table, size: u64) -> Result<Self> {
        if is_iso(head, table) {
            return Err(Refusal::InstallerIso.into());
        }
        if table.needed_bytes > size {
            return Err(truncated(format!(
                "its partition table describes a disk of {} bytes, but there are only {size}",
                table.needed_bytes
            )));
        }

        let obstacle =
            obstacle(head, table).map(|reason| format!("The image cannot be streamed: {reason}."));
        let streamable = obstacle.is_none();
        let mut warnings = Vec::from_iter(obstacle);
        if table.sector_size != 512 {
            warnings.push(format!("The image is laid out for {}-byte sectors, and boots only from a disk that has them.", table.sector_size));
        }
        if !size.is_multiple_of(512) {
            warnings.push(format!("The image's {size} bytes are not a whole number of sectors. On a disk, zeros complete the last."));
        }
        Ok(Self {
            partition_table: table.scheme,
            sector_size: table.sector_size,
            streamable,
            warnings,
        })
    }
}

/// A hybrid ISO has a partition table too, whose first partition covers the volume's start. A disk
/// that was partitioned over an old ISO may keep the descriptor, but its partitions begin at 1 MiB.
fn is_iso(head: &Fields, table: &Table) -> bool {
    let is_marked = [b"CD001", b"BEA01"]
        .iter()
        .any(|magic| head.has(VOLUME_DESCRIPTOR + 1, *magic));
    is_marked
        && table
            .partitions
            .iter()
            .map(|partition| partition.bytes.start)
            .min()
            != Some(MIB)
}

fn obstacle(head: &Fields, table: &Table) -> Option<String> {
    let is_misplaced =
        |Partition { bytes, .. }: &Partition| bytes.is_empty() || bytes.start < table.table_bytes;
    let reason = match table.scheme {
        Scheme::None => match file_systems::name_of(head) {
            Some(name) => {
                return Some(format!(
                    "it is a bare file system ({name}), with no partition table and no EFI system partition"
                ));
            }
            None => "it has no partition table, and so no EFI system partition to boot from",
        },
        _ if table.is_damaged => "both copies of its GPT are damaged",
        _ if table.partitions.iter().any(is_misplaced) => {
            "one of its partitions overlaps the partition table, or ends before it starts"
        }
        _ if !table.partitions.iter().any(|partition| partition.is_efi) => {
            "it has no EFI system partition, so UEFI firmware cannot boot it"
        }
        Scheme::Mbr if table.partitions.len() == 4 => {
            "its MBR has no free primary partition for the config drive"
        }
        Scheme::Gpt | Scheme::Mbr => return None,
    };
    Some(reason.into())
}
