//! The step before the guest starts: lays down the state of a fresh deployment, or finds it again.

mod server;

use alloc::{boxed::Box, format, vec, vec::Vec};
use core::{ops::Range, time::Duration};

use falsework_aoe_wire::{Client, Link};
use falsework_disk_tree::{RootError, is_zero};
use falsework_orders::{
    DiskIdentity, Extent, Failure, FailureCode, Patch, Phase, Progress, Recorder, StreamOrders,
};

use self::server::Server;
use crate::{
    BlockDevice, DiskError, Geometry, Io, Stream, closing,
    commit::Ledger,
    fill_map::FillMap,
    filler::{Blank, Filler},
    grid::Grid,
    header::{Header, Stage, Unusable},
    image::Image,
    layout::{self, Layout, Misfit, Place},
    leftovers::Leftovers,
    overlay::{self, Overlay},
    pace::Pace,
    runs::Runs,
    script,
    tally::Tally,
};

/// How the guest is to be started.
pub enum Start {
    /// The disk is whole.
    Finished,
    /// Under the VMM.
    Stream(Box<Stream>),
}

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("the orders do not fit: {0}")]
    Misfit(#[from] Misfit),
    #[error("the image cannot be read: {0}")]
    Root(#[from] RootError),
    #[error("the deployment cannot be resumed: {0}")]
    State(#[from] Unusable),
    #[error("the disk failed a command while the VMM's state was being read or written")]
    Disk,
}

impl From<DiskError> for Refusal {
    fn from(_: DiskError) -> Self {
        Self::Disk
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let code = match refusal {
            Refusal::Misfit(_) | Refusal::Root(_) => FailureCode::BadOrders,
            Refusal::State(_) => FailureCode::StateMissing,
            Refusal::Disk => FailureCode::DiskError,
        };
        Self::new(code, refusal)
    }
}

/// Readies the disk for the guest, and blocks for as long as the server is away.
///
/// A failure other than a disk error has written nothing. It is not reported: the caller does that.
pub fn begin(
    orders: StreamOrders,
    disk: &mut impl BlockDevice,
    client: &mut Client,
    link: &mut impl Link,
    clock: &mut impl FnMut() -> Duration,
    vmm_memory_bytes: u64,
) -> Result<Start, Failure> {
    if !orders.filled {
        check_geometry(disk.geometry(), &orders.disk)?;
    }
    let mut server = Server {
        client,
        link,
        clock,
        counters: Progress {
            total_bytes: orders.fill_bytes(),
            vmm_memory_bytes,
            ..Progress::default()
        },
    };
    let (is_fresh, is_encrypted) = (orders.fresh, orders.encryption.is_some());
    let start = prepare(orders, disk, &mut server)?;
    match &start {
        Start::Finished => server.report(Progress {
            phase: match is_encrypted {
                true => Phase::Devirtualizing,
                false => Phase::BareMetal,
            },
            filled_bytes: server.counters.total_bytes,
            vmm_memory_bytes: 0,
            ..server.counters.clone()
        }),
        // The guest must not write a byte while orders could still say to start over.
        Start::Stream(stream) if is_fresh => server.report(stream.progress()),
        // The first poll reports, so a node can restart while the control plane is away.
        Start::Stream(_) => {}
    }
    Ok(start)
}

pub fn check_geometry(found: Geometry, ordered: &DiskIdentity) -> Result<(), Failure> {
    if (found.size_bytes, found.sector_size) == (ordered.size_bytes, ordered.sector_size) {
        return Ok(());
    }
    let cause = format!(
        "the disk has {} bytes in sectors of {}, and the orders are for {} in sectors of {}",
        found.size_bytes, found.sector_size, ordered.size_bytes, ordered.sector_size
    );
    Err(Failure::new(FailureCode::WrongDisk, cause))
}

fn prepare(
    orders: StreamOrders,
    disk: &mut impl BlockDevice,
    server: &mut Server<impl Link, impl FnMut() -> Duration>,
) -> Result<Start, Refusal> {
    if orders.filled {
        return Ok(Start::Finished);
    }
    let layout = Layout::new(&orders, disk.geometry())?;
    let header = Header::new(&orders, &layout);
    if let Some(steps) = closing::steps_after(&read_sector(disk, &layout, 0)?, &orders.deployment) {
        // What was read may be in the disk's cache alone.
        disk.flush()?;
        script::run(steps, disk)?;
        return Ok(Start::Finished);
    }
    // Even fresh orders leave this deployment's own state alone: they may be late, or repeated.
    let is_resuming = match header.stage_in(&read_sector(disk, &layout, layout.state.offset)?) {
        Ok(stage) if recover(stage, &header, &layout, disk)? => return Ok(Start::Finished),
        Ok(_) => true,
        Err(_) if orders.fresh => false,
        Err(unusable) => return Err(unusable.into()),
    };

    let root = server.root(&orders.root)?;
    let grid = layout.fit(&root, &orders)?;
    let mut image = Image::new(orders.root, root);
    let mut map = FillMap::new(grid.chunk_count, layout.sector_bytes, orders.deployment);
    if is_resuming {
        for (pages, extent) in map_batches(&layout, &grid) {
            map.load(pages.start, &disk.read_extent(extent)?)?;
        }
    } else {
        let table = first_table(&orders, &layout, &grid, |at| server.chunk(&mut image, at));
        lay_down(&orders, &layout, &grid, &table, &map, disk)?;
        // The header vouches for all that is before it, and the report vouches for the header.
        disk.write(layout.state.offset, &header.to_sector(Stage::Filling))?;
        disk.flush()?;
    }

    let blank = match (orders.zeroed, is_resuming) {
        _ if orders.encryption.is_some() => Blank::Noise,
        (false, _) => Blank::None,
        (true, true) => Blank::Holes,
        (true, false) => Blank::All,
    };
    let tally = Tally::new(grid, &map, server.counters.clone());
    let ledger = Ledger::new(map, tally, &layout);
    let overlay = Overlay::new(orders.overlay, &layout, grid);
    let leftovers = Leftovers::new(orders.reuse && blank == Blank::None);
    let filler = Filler::new(image, overlay, grid, blank, leftovers, &orders.profile);
    // A later boot finds much of what it needs on the disk, changed by the first.
    let recorder = (!is_resuming).then(Recorder::default);
    let pace = Pace::new(orders.moderation);
    let stream = Stream::new(layout, grid, header, ledger, filler, pace, recorder);
    Ok(Start::Stream(Box::new(stream)))
}

/// Takes up this deployment's state. True if the disk is finished, or has just been.
fn recover(
    stage: Stage,
    header: &Header,
    layout: &Layout,
    disk: &mut impl BlockDevice,
) -> Result<bool, Refusal> {
    // After a reset that kept the power on, what is read here may be in the disk's cache alone.
    disk.flush()?;
    let lba_0 = read_sector(disk, layout, 0)?;
    let is_placeholder = lba_0 == header.placeholder();
    match stage {
        Stage::Filling if is_placeholder || is_zero(&lba_0) => return Ok(false),
        Stage::Filling => return Err(Unusable::Overwritten.into()),
        Stage::Closing if is_placeholder => {
            let saved = read_sector(disk, layout, layout.saved_table().offset)?;
            if read_sector(disk, layout, layout.state.offset)? != header.closing(&saved) {
                return Err(Unusable::SavedCopyLost.into());
            }
            script::run(closing::steps(&saved, &header.deployment), disk)?;
        }
        Stage::Closing => {}
    }
    Ok(true)
}

/// The withheld sectors as the guest first sees them: the overlay's, or else the image's.
fn first_table(
    orders: &StreamOrders,
    layout: &Layout,
    grid: &Grid,
    mut fetch: impl FnMut(u64) -> Vec<u8>,
) -> Vec<u8> {
    let patches = orders.overlay.iter().map(Patch::extent);
    let patched: Runs = patches.map(layout::bytes).collect();
    let mut table = Vec::new();
    for &withheld in &layout.withheld {
        let (mut data, bytes) = (vec![0; withheld.length as usize], layout::bytes(withheld));
        if patched.first_in(&bytes) != Some(bytes) {
            for chunk in grid.touched(withheld) {
                let offset = chunk * grid.chunk_bytes;
                overlay::copy_overlap(offset, &fetch(chunk), withheld.offset, &mut data);
            }
        }
        for patch in &orders.overlay {
            overlay::copy_overlap(patch.offset, &patch.data, withheld.offset, &mut data);
        }
        table.append(&mut data);
    }
    table
}

/// Durably writes all of a fresh deployment but its header.
fn lay_down(
    orders: &StreamOrders,
    layout: &Layout,
    grid: &Grid,
    table: &[u8],
    map: &FillMap,
    disk: &mut impl BlockDevice,
) -> Result<(), DiskError> {
    // Whatever was on the disk must stop booting before any of it is overwritten.
    for withheld in &layout.withheld {
        disk.write(withheld.offset, &vec![0; withheld.length as usize])?;
    }
    disk.flush()?;

    if orders.encryption.is_some() {
        let end = orders.disk.size_bytes;
        for offset in (grid.end..end).step_by(Io::MAX_BYTES as usize) {
            disk.write(offset, &vec![0; Io::MAX_BYTES.min(end - offset) as usize])?;
        }
    }
    disk.write(layout.saved_table().offset, table)?;
    for (pages, extent) in map_batches(layout, grid) {
        disk.write(extent.offset, &map.to_sectors(pages, &Runs::default()))?;
    }
    let past_image = layout::extent(grid.end..u64::MAX);
    for patch in &orders.overlay {
        let outside = patch.extent().intersection(past_image);
        for (piece, place) in outside.into_iter().flat_map(|part| layout.pieces(part)) {
            if place == Place::Plain {
                let data = &patch.data[piece.within(patch.offset)];
                disk.write(piece.offset, data)?;
            }
        }
    }
    disk.flush()
}

/// The map's pages, as many at a time as one command carries, and where they lie.
fn map_batches(layout: &Layout, grid: &Grid) -> impl Iterator<Item = (Range<u64>, Extent)> {
    let count = FillMap::pages_for(grid.chunk_count, layout.sector_bytes);
    let most = Io::MAX_BYTES / layout.sector_bytes;
    let offset = |page| layout.map_offset() + page * layout.sector_bytes;
    (0..count).step_by(most as usize).map(move |start| {
        let end = count.min(start + most);
        (start..end, layout::extent(offset(start)..offset(end)))
    })
}

fn read_sector(
    disk: &mut impl BlockDevice,
    layout: &Layout,
    offset: u64,
) -> Result<Vec<u8>, DiskError> {
    let length = layout.sector_bytes;
    disk.read_extent(Extent { offset, length })
}
