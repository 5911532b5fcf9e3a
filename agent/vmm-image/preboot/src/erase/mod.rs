//! Erases a disk by the best means that it has, and checks that its data is gone.
//!
//! A drive's word is not taken for it. Markers are written at places spread over the disk before
//! the erase, and must be gone afterwards. If they are not, the disk is overwritten.

mod ata;
mod nvme;

use alloc::{vec, vec::Vec};
use core::time::Duration;

pub use ata::{AtaPort, erase_ata};
use falsework_orders::EraseMethod;
use falsework_vmm_disk::{BlockDevice, DiskError, Geometry};
pub use nvme::erase_nvme;

/// Places that are marked and checked, the first and last sectors among them.
const SAMPLES: u64 = 256;
const MARKER: &[u8; 16] = b"falsework-erase\n";
const OVERWRITE_BYTES: u64 = 4 << 20;
/// How often a drive is asked whether it has finished, and for how long.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
const ERASE_LIMIT: Duration = Duration::from_secs(48 * 3600);

/// A disk that may be able to erase itself.
pub trait Erasable: BlockDevice {
    /// Has the drive erase itself, and returns how. `None` if it cannot, or failed to.
    fn erase_itself(&mut self, pause: &mut dyn FnMut(Duration)) -> Option<EraseMethod>;
}

/// Lets the caller go on with its own work during an erase, which can take hours.
pub trait Watcher {
    /// This many bytes of the disk are done.
    fn progress(&mut self, bytes: u64);
    /// There is nothing to do for this long.
    fn pause(&mut self, duration: Duration);
}

/// Why a disk may still hold data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EraseError {
    /// A command failed.
    #[error("it failed a read or write at byte {0}")]
    Io(u64),
    /// A sector was not zero after being overwritten.
    #[error("it still held data at byte {0} after being overwritten")]
    DataRemains(u64),
}

/// Erases `disk`, and returns how. It reads as zeros for certain only after an overwrite.
pub fn erase(
    disk: &mut impl Erasable,
    watcher: &mut impl Watcher,
) -> Result<EraseMethod, EraseError> {
    // A locked or worn-out drive takes no markers, and may well erase itself all the same.
    let marked = mark(disk).is_ok();
    if let Some(method) = disk.erase_itself(&mut |duration| watcher.pause(duration)) {
        let survivor = find_sample(disk, |sector| sector.starts_with(MARKER));
        if marked && survivor == Ok(None) {
            return Ok(method);
        }
    }

    let size = disk.geometry().size_bytes;
    let step = OVERWRITE_BYTES - OVERWRITE_BYTES % u64::from(disk.geometry().sector_size);
    let zeros = vec![0; step as usize];
    for offset in (0..size).step_by(zeros.len()) {
        let length = step.min(size - offset);
        disk.write(offset, &zeros[..length as usize])
            .map_err(at(offset))?;
        watcher.progress(offset + length);
    }
    disk.flush().map_err(at(size))?;
    match find_sample(disk, |sector| sector.iter().any(|&byte| byte != 0))? {
        Some(offset) => Err(EraseError::DataRemains(offset)),
        None => Ok(EraseMethod::Overwrite),
    }
}

fn samples(disk: Geometry) -> impl Iterator<Item = u64> {
    let sector_size = u64::from(disk.sector_size);
    let sectors = disk.size_bytes / sector_size;
    let count = SAMPLES.min(sectors);
    (0..count).map(move |sample| (sectors - 1) * sample / (count - 1).max(1) * sector_size)
}

fn mark(disk: &mut impl BlockDevice) -> Result<(), DiskError> {
    let length = disk.geometry().sector_size as usize;
    let sector: Vec<u8> = MARKER.iter().copied().cycle().take(length).collect();
    samples(disk.geometry()).try_for_each(|offset| disk.write(offset, &sector))?;
    disk.flush()
}

fn find_sample(
    disk: &mut impl BlockDevice,
    wanted: impl Fn(&[u8]) -> bool,
) -> Result<Option<u64>, EraseError> {
    let mut sector = vec![0; disk.geometry().sector_size as usize];
    for offset in samples(disk.geometry()) {
        disk.read(offset, &mut sector).map_err(at(offset))?;
        if wanted(&sector) {
            return Ok(Some(offset));
        }
    }
    Ok(None)
}

fn at(offset: u64) -> impl Fn(DiskError) -> EraseError {
    move |DiskError| EraseError::Io(offset)
}

/// Asks `finished` until it gives an answer or an error, or the limit passes.
fn await_drive(
    pause: &mut dyn FnMut(Duration),
    mut finished: impl FnMut() -> Result<bool, DiskError>,
) -> Result<(), DiskError> {
    for _ in 0..ERASE_LIMIT.as_secs() / POLL_INTERVAL.as_secs() {
        if finished()? {
            return Ok(());
        }
        pause(POLL_INTERVAL);
    }
    Err(DiskError)
}
