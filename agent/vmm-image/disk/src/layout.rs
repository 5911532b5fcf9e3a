//! Where everything lies on the disk, and whether the orders fit it.

use alloc::vec::Vec;
use core::ops::Range;

use falsework_disk_tree::Root;
use falsework_orders::{Extent, StreamOrders};

use crate::{Geometry, fill_map::FillMap, grid::Grid, runs::Runs};

/// With the default chunk size, an image of 2 TiB and a fill map of 8 MiB.
const MAX_CHUNKS: u64 = 1 << 25;
const MAX_FANOUT: u32 = 1024;
const MAX_WITHHELD_BYTES: u64 = 512 << 10;
const MAX_OVERLAY_BYTES: u64 = 4 << 20;
/// The patches that begin inside the image stay in memory until the fill ends.
const MAX_KEPT_OVERLAY_BYTES: u64 = 1 << 20;
/// What an encrypted fill leaves to be zeroed before the guest starts.
const MAX_TAIL_BYTES: u64 = 32 << 20;

/// Why orders do not fit the disk or the image.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Misfit {
    #[error("sectors of {0} bytes are not supported")]
    SectorSize(u32),
    #[error("{0} is empty, is not whole sectors, or lies past the end of the disk")]
    Extent(&'static str),
    #[error("{0} overlaps the state area")]
    Overlap(&'static str),
    #[error("the image of {0} bytes does not end before the state area")]
    ImageTooLarge(u64),
    #[error("the withheld sectors must include the first, and be at most 512 KiB")]
    Withheld,
    #[error("the overlay is larger than 4 MiB, or has more than 1 MiB inside the image")]
    OverlayTooLarge,
    #[error("an encrypted fill must reach the last 32 MiB of the disk")]
    Tail,
    #[error("the image has {actual} bytes where the orders say {ordered}")]
    ImageSize { ordered: u64, actual: u64 },
    #[error("the image's chunks of {0} bytes are not whole sectors of this disk")]
    ChunkSize(u32),
    #[error("the image has {0} chunks, and at most {MAX_CHUNKS} can be streamed")]
    TooManyChunks(u64),
    #[error("the image's tree has a fanout of {0}, and at most {MAX_FANOUT} can be streamed")]
    Fanout(u32),
    #[error("the state area has {actual} bytes and needs {needed}")]
    StateTooSmall { needed: u64, actual: u64 },
}

/// The extent that holds these bytes.
pub fn extent(bytes: Range<u64>) -> Extent {
    Extent {
        offset: bytes.start,
        length: bytes.end - bytes.start,
    }
}

/// The bytes of this extent.
pub fn bytes(extent: Extent) -> Range<u64> {
    extent.offset..extent.end()
}

/// Where the guest's view of some bytes is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// Where the guest thinks.
    Plain,
    /// In the saved table, this many bytes from its start.
    Saved(u64),
    /// Nowhere: they are the state area.
    State,
}

/// What the guest is still kept away from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    TableAndState,
    State,
    Open,
}

/// The parts of the disk that are not the guest's yet. The state area holds a header sector, the
/// saved table (the withheld extents, one after another), and the fill map.
#[derive(Clone, Debug)]
pub struct Layout {
    pub sector_bytes: u64,
    pub state: Extent,
    /// In order, and apart. The first begins at LBA 0.
    pub withheld: Vec<Extent>,
    pub fence: Fence,
}

impl Layout {
    /// Checks all that can be checked without the image's root object.
    pub fn new(orders: &StreamOrders, disk: Geometry) -> Result<Self, Misfit> {
        if !disk.sector_size.is_power_of_two() || !(512..=4096).contains(&disk.sector_size) {
            return Err(Misfit::SectorSize(disk.sector_size));
        }
        let sector_bytes = u64::from(disk.sector_size);
        let on_disk = |name, extent: Extent| {
            let whole = (extent.offset | extent.length).is_multiple_of(sector_bytes);
            let fits = whole && extent.length > 0 && extent.end() <= disk.size_bytes;
            fits.then_some(()).ok_or(Misfit::Extent(name))
        };
        let beside_state = |name, extent: Extent| match extent.intersection(orders.state) {
            Some(_) => Err(Misfit::Overlap(name)),
            None => on_disk(name, extent),
        };

        on_disk("the state area", orders.state)?;
        if orders.fill_bytes() > orders.state.offset {
            return Err(Misfit::ImageTooLarge(orders.fill_bytes()));
        }
        if orders.encryption.is_some() && disk.size_bytes - orders.fill_bytes() > MAX_TAIL_BYTES {
            return Err(Misfit::Tail);
        }
        let (mut overlay_bytes, mut kept_bytes) = (0, 0);
        for patch in &orders.overlay {
            let Extent { offset, length } = patch.extent();
            beside_state("a patch of the overlay", patch.extent())?;
            overlay_bytes += length;
            if offset < orders.fill_bytes() {
                kept_bytes += length;
            }
        }
        if overlay_bytes > MAX_OVERLAY_BYTES || kept_bytes > MAX_KEPT_OVERLAY_BYTES {
            return Err(Misfit::OverlayTooLarge);
        }
        let mut withheld = Runs::default();
        for &extent in &orders.withheld {
            beside_state("a withheld extent", extent)?;
            withheld.insert(bytes(extent));
        }
        let layout = Self {
            sector_bytes,
            state: orders.state,
            withheld: withheld.iter().map(extent).collect(),
            fence: Fence::TableAndState,
        };
        if !withheld.intersects(&(0..1)) || layout.saved_table().length > MAX_WITHHELD_BYTES {
            return Err(Misfit::Withheld);
        }
        Ok(layout)
    }

    /// Checks the image against the orders and the state area.
    pub fn fit(&self, root: &Root, orders: &StreamOrders) -> Result<Grid, Misfit> {
        let (ordered, chunk_bytes) = (orders.image_bytes, u64::from(root.chunk_bytes));
        let grid = Grid {
            chunk_bytes,
            chunk_count: orders.fill_bytes().div_ceil(chunk_bytes),
            end: orders.fill_bytes().next_multiple_of(self.sector_bytes),
        };
        if root.size_bytes != ordered {
            let actual = root.size_bytes;
            return Err(Misfit::ImageSize { ordered, actual });
        }
        if !grid.chunk_bytes.is_multiple_of(self.sector_bytes) {
            return Err(Misfit::ChunkSize(root.chunk_bytes));
        }
        if grid.chunk_count > MAX_CHUNKS {
            return Err(Misfit::TooManyChunks(grid.chunk_count));
        }
        if root.fanout > MAX_FANOUT {
            return Err(Misfit::Fanout(root.fanout));
        }
        let map_bytes = FillMap::pages_for(grid.chunk_count, self.sector_bytes) * self.sector_bytes;
        let needed = self.map_offset() + map_bytes - self.state.offset;
        if needed > self.state.length {
            let actual = self.state.length;
            return Err(Misfit::StateTooSmall { needed, actual });
        }
        Ok(grid)
    }

    pub fn saved_table(&self) -> Extent {
        Extent {
            offset: self.state.offset + self.sector_bytes,
            length: self.withheld.iter().map(|extent| extent.length).sum(),
        }
    }

    pub fn map_offset(&self) -> u64 {
        self.saved_table().end()
    }

    pub fn is_withheld(&self, extent: Extent) -> bool {
        let touches = |withheld: &Extent| withheld.intersection(extent).is_some();
        self.fence == Fence::TableAndState && self.withheld.iter().any(touches)
    }

    pub fn is_state(&self, extent: Extent) -> bool {
        self.fence != Fence::Open && self.state.intersection(extent).is_some()
    }

    /// The longest start of `whole` that is kept in one place, and that place.
    pub fn first_piece(&self, whole: Extent) -> (Extent, Place) {
        let mut saved = 0;
        let table = self.withheld.iter().map(|&withheld| {
            let place = Place::Saved(saved + whole.offset.saturating_sub(withheld.offset));
            saved += withheld.length;
            (withheld, place)
        });
        let nearest = table
            .filter(|_| self.fence == Fence::TableAndState)
            .chain((self.fence != Fence::Open).then_some((self.state, Place::State)))
            .filter_map(|(fenced, place)| Some((fenced.intersection(whole)?, place)))
            .min_by_key(|(piece, _)| piece.offset);
        match nearest {
            Some((piece, place)) if piece.offset == whole.offset => (piece, place),
            Some((piece, _)) => (extent(whole.offset..piece.offset), Place::Plain),
            None => (whole, Place::Plain),
        }
    }

    /// As [`Self::first_piece`], but with the offset on the disk, which the state area has not.
    pub fn locate(&self, whole: Extent) -> (Extent, Option<u64>) {
        match self.first_piece(whole) {
            (piece, Place::Plain) => (piece, Some(piece.offset)),
            (piece, Place::Saved(at)) => (piece, Some(self.saved_table().offset + at)),
            (piece, Place::State) => (piece, None),
        }
    }

    /// All of `whole`, cut wherever its place changes.
    pub fn pieces(&self, mut whole: Extent) -> impl Iterator<Item = (Extent, Place)> {
        core::iter::from_fn(move || {
            let (piece, place) = (whole.length > 0).then(|| self.first_piece(whole))?;
            whole = extent(piece.end()..whole.end());
            Some((piece, place))
        })
    }
}
