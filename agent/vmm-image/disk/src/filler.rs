//! Fills chunks: for a waiting guest first, and in the background when the pace allows.
//!
//! At any time a chunk has at most one kind of writer. Either the filler is writing it, and the
//! guest's command waits, or the guest has claimed it, and the filler keeps away.

mod background;

use alloc::{
    collections::{BTreeMap, VecDeque},
    vec,
    vec::Vec,
};
use core::{ops::Range, time::Duration};

use falsework_aoe_wire::{Client, Priority};
use falsework_disk_tree::Hash;
use falsework_orders::Profile;

use crate::{
    Controller, DiskError, Io, IoId, Tag,
    commit::Ledger,
    errand::{Errands, Owner},
    fill_map::Fill,
    grid::Grid,
    image::{Checked, Image, Source},
    leftovers::Leftovers,
    overlay::Overlay,
    pace::Effort,
    runs::{Runs, overlap},
    tally::Origin,
    trouble::{Retries, Trouble},
};

/// The most that each priority has between the request to the server and the disk.
const WINDOW_BYTES: u64 = 2 << 20;
const WINDOW_CHUNKS: u64 = 32;
const GENTLE_WINDOW_CHUNKS: u64 = 8;
/// A command of the guest's may have to wait for one of these.
const GENTLE_ZERO_BYTES: u64 = 1 << 20;
/// How long a chunk waits for its neighbour, so that one write takes both.
const BATCH_WAIT: Duration = Duration::from_millis(2);

/// What one poll lends to the filler.
pub struct Turn<'a, C> {
    pub controller: &'a mut C,
    pub client: &'a mut Client,
    pub ledger: &'a mut Ledger,
    pub now: Duration,
}

/// Which unfilled chunks are known to read as zeros already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blank {
    None,
    /// None, and zeros must be encrypted, so they count against the operator's limit as data does.
    Noise,
    /// The image's holes. Only the guest has written there, and a write that it never flushed may
    /// as well show as not.
    Holes,
    /// All, trimmed ones too: no write has yet been forgotten by a restart, or has failed.
    All,
}

/// A write in flight.
struct Write {
    id: IoId,
    chunks: Range<u64>,
    origin: Origin,
    priority: Priority,
    /// How many chunks of the window it takes.
    weight: u64,
}

/// Checked chunks that wait for their neighbour.
struct Batch {
    chunks: Range<u64>,
    data: Vec<u8>,
    priority: Priority,
    due: Duration,
}

/// Where a chunk that is no hole may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Supply {
    None,
    Overheard,
    Server,
}

/// What came of attending to one unfilled chunk.
#[derive(Clone, Copy)]
enum Step {
    /// Every chunk before this one is filled, or is in someone's hands.
    Until(u64),
    /// The chunk is on its way from the server.
    Fetching,
    /// The tree is on its way from the server.
    Locating,
    /// It may not be started now.
    Refused,
}

impl Step {
    /// The chunk to attend to after this step at `chunk`.
    fn next_after(self, chunk: u64) -> u64 {
        match self {
            Self::Until(next) => next,
            Self::Fetching => chunk + 1,
            Self::Locating | Self::Refused => chunk,
        }
    }
}

pub struct Filler {
    pub image: Image,
    overlay: Overlay,
    grid: Grid,
    blank: Blank,
    batch: Option<Batch>,
    writes: Vec<Write>,
    leftovers: Leftovers,
    /// The reads that look for leftovers.
    reads: Vec<IoId>,
    /// What is left of the boot profile.
    profile: VecDeque<Range<u64>>,
    /// Where the multicast stood when it was last of use.
    overheard_until: Option<u64>,
    was_leading: bool,
    /// The chunks that each passed command replaces whole.
    claims: BTreeMap<Tag, Runs>,
    /// The background copy's next chunk.
    cursor: u64,
    /// The background copy stands at a chunk that it must fetch.
    wants_server: bool,
    errands: Errands,
    retries: Retries,
}

impl Filler {
    pub fn new(
        image: Image,
        overlay: Overlay,
        grid: Grid,
        blank: Blank,
        leftovers: Leftovers,
        profile: &Profile,
    ) -> Self {
        Self {
            image,
            overlay,
            grid,
            blank,
            batch: None,
            writes: Vec::new(),
            leftovers,
            reads: Vec::new(),
            profile: profile.within(grid.chunk_count).collect(),
            overheard_until: None,
            was_leading: false,
            claims: BTreeMap::new(),
            cursor: 0,
            wants_server: false,
            errands: Errands::new(Owner::Filler),
            retries: Retries::default(),
        }
    }

    pub fn is_using_disk(&self) -> bool {
        self.batch.is_some() || !self.writes.is_empty() || !self.reads.is_empty()
    }

    pub fn is_writing_in(&self, chunks: &Range<u64>) -> bool {
        self.written().any(|run| overlap(run, chunks).is_some())
    }

    /// Keeps away from chunks that the guest is replacing. None of them is being written.
    pub fn claim(&mut self, tag: Tag, chunks: Runs, client: &mut Client) {
        chunks
            .iter()
            .for_each(|run| self.image.discard(&run, client));
        self.claims.insert(tag, chunks);
    }

    /// Ends a claim, and hands back its chunks.
    pub fn release(&mut self, tag: Tag, result: Result<(), DiskError>) -> Runs {
        let chunks = self.claims.remove(&tag).unwrap_or_default();
        if result.is_err() {
            self.doubt_blank();
        }
        chunks
    }

    /// Starts filling as many of these chunks as the window allows. True if the server is needed.
    pub fn demand(&mut self, mut chunks: Range<u64>, turn: &mut Turn<impl Controller>) -> bool {
        let mut needs_server = false;
        while let Some(chunk) = turn.ledger.map().first_unfilled(chunks.clone()) {
            let step = self.attend(
                chunk..chunks.end,
                Priority::Demand,
                Effort::FlatOut,
                Supply::Server,
                turn,
            );
            needs_server |= matches!(step, Step::Fetching | Step::Locating);
            if matches!(step, Step::Locating | Step::Refused) {
                break;
            }
            chunks.start = step.next_after(chunk);
        }
        needs_server
    }

    /// Checks one object that has arrived at this priority, and sends it on. True if it was good.
    pub fn check_one(&mut self, priority: Priority, turn: &mut Turn<impl Controller>) -> bool {
        let counters = &mut turn.ledger.tally.counters;
        match self.image.check_one(priority, turn.client, turn.now) {
            None => return false,
            Some(Checked::Corrupt) => {
                counters.corrupt_objects += 1;
                return false;
            }
            Some(Checked::Node) => {}
            Some(Checked::Outdated) => self.leftovers.note(false),
            // The commit's first flush makes it durable, should it be in the disk's cache alone.
            Some(Checked::Kept { chunk }) => {
                counters.kept_bytes += self.grid.extent(&(chunk..chunk + 1)).length;
                self.leftovers.note(true);
                turn.ledger.fill(chunk..chunk + 1, priority.into());
            }
            Some(Checked::Chunk { chunk, data }) => {
                *match priority {
                    Priority::Demand => &mut counters.demand_bytes,
                    Priority::Background => &mut counters.background_bytes,
                } += data.len() as u64;
                self.gather(chunk, data, priority, turn);
            }
        }
        true
    }

    /// Writes the batch, unless it is about to grow.
    pub fn advance(&mut self, turn: &mut Turn<impl Controller>) {
        let ready = |batch: &mut Batch| {
            turn.now >= batch.due
                || batch.data.len() as u64 >= self.grid.batch_bytes()
                || self.image.priority_of(batch.chunks.end) != Some(batch.priority)
        };
        if let Some(batch) = self.batch.take_if(ready) {
            self.write_batch(batch, turn.controller);
        }
    }

    pub fn is_read(&self, id: IoId) -> bool {
        self.reads.contains(&id)
    }

    /// A read that failed costs only a fetch, and the write that follows may mend the sector.
    pub fn read_ended(&mut self, id: IoId, result: Result<Vec<u8>, DiskError>) {
        self.reads.retain(|read| *read != id);
        self.image.receive_read(id, result.ok());
    }

    /// Marks the chunks of a write that has completed.
    pub fn written_well(&mut self, id: IoId, ledger: &mut Ledger) {
        if let Some(write) = self.take_write(id) {
            ledger.fill(write.chunks, write.origin);
            self.retries.succeed();
        }
    }

    /// The chunks of a write that failed. They stay unfilled, so whoever wants them starts over.
    pub fn write_failed(&mut self, id: IoId, now: Duration) -> (Range<u64>, Result<(), Trouble>) {
        self.doubt_blank();
        let chunks = self.take_write(id).map_or(0..0, |write| write.chunks);
        let trouble = Trouble::Fill(self.grid.extent(&chunks).offset);
        (chunks, self.retries.fail(now, trouble))
    }

    /// Attends to the first of `chunks`, which is unfilled, and to as many as go with it.
    fn attend(
        &mut self,
        chunks: Range<u64>,
        priority: Priority,
        effort: Effort,
        supply: Supply,
        turn: &mut Turn<impl Controller>,
    ) -> Step {
        let chunk = chunks.start;
        let free = match self.first_taken(&chunks) {
            Some(taken) if taken.start == chunk => return Step::Until(taken.end),
            Some(taken) => chunk..taken.start,
            None => chunks,
        };
        if self.image.join((0, chunk), priority, turn.client) {
            return Step::Fetching;
        }
        if self.room(priority, effort) == 0 {
            return Step::Refused;
        }
        if turn.ledger.map().get(chunk) == Fill::Trimmed {
            return self.zero(free, self.blank == Blank::All, priority, effort, turn);
        }
        let holes = match self.image.locate(chunk, priority, turn.client) {
            Source::Hole { end } => chunk..end.min(free.end),
            Source::Unknown => return Step::Locating,
            Source::Object(_) if supply == Supply::None => return Step::Refused,
            Source::Object(hash) => {
                self.obtain(chunk, hash, priority, supply, turn);
                return Step::Fetching;
            }
        };
        let end = self.overlay.first_patched(&holes).unwrap_or(holes.end);
        if end > chunk {
            return self.zero(
                chunk..end,
                matches!(self.blank, Blank::Holes | Blank::All),
                priority,
                effort,
                turn,
            );
        }
        self.gather(chunk, vec![], priority, turn);
        Step::Until(chunk + 1)
    }

    fn obtain(
        &mut self,
        chunk: u64,
        hash: Hash,
        priority: Priority,
        supply: Supply,
        turn: &mut Turn<impl Controller>,
    ) {
        let chunks = chunk..chunk + 1;
        let extent = self.grid.extent(&chunks);
        if supply == Supply::Overheard {
            turn.ledger.tally.counters.multicast_bytes += extent.length;
            self.image.adopt(chunk, hash, turn.client, turn.now);
        } else if self.leftovers.may_hold(chunk) && self.overlay.first_patched(&chunks).is_none() {
            let read = self.errands.start(turn.controller, Io::Read(extent));
            self.reads.push(read);
            self.image.look_for(chunk, hash, priority, read);
        } else {
            self.image.fetch((0, chunk), hash, priority, turn.client);
        }
    }

    fn zero(
        &mut self,
        chunks: Range<u64>,
        is_blank: bool,
        priority: Priority,
        effort: Effort,
        turn: &mut Turn<impl Controller>,
    ) -> Step {
        if is_blank {
            let chunks = turn.ledger.map().alike(chunks);
            turn.ledger.fill(chunks.clone(), Origin::Hole);
            return Step::Until(chunks.end);
        }
        let most = self.grid.chunks_in(match effort {
            Effort::FlatOut => Io::MAX_ZERO_BYTES,
            _ => GENTLE_ZERO_BYTES,
        });
        let end = chunks.end.min(chunks.start + most);
        let chunks = turn.ledger.map().alike(chunks.start..end);
        let (io, end) = (Io::Zero(self.grid.extent(&chunks)), chunks.end);
        let write = Write {
            id: self.errands.start(turn.controller, io),
            // By their length, so that long runs of holes go one at a time and do not hog the disk.
            weight: match priority {
                Priority::Demand => 1,
                Priority::Background => chunks.end - chunks.start,
            },
            chunks,
            origin: Origin::Hole,
            priority,
        };
        self.writes.push(write);
        Step::Until(end)
    }

    /// Patches a chunk of the image, whose trailing zeros may be left out, and adds it to the batch.
    fn gather(
        &mut self,
        chunk: u64,
        mut data: Vec<u8>,
        priority: Priority,
        turn: &mut Turn<impl Controller>,
    ) {
        let extent = self.grid.extent(&(chunk..chunk + 1));
        data.resize(extent.length as usize, 0);
        self.overlay.apply(extent.offset, &mut data);
        let (due, most) = (turn.now + BATCH_WAIT, self.grid.batch_bytes() as usize);
        if let Some(batch) = &mut self.batch
            && (batch.chunks.end, batch.priority) == (chunk, priority)
            && batch.data.len() < most
        {
            batch.data.reserve_exact(most - batch.data.len());
            batch.data.extend_from_slice(&data);
            (batch.chunks.end, batch.due) = (chunk + 1, due);
            return;
        }
        let batch = Batch {
            chunks: chunk..chunk + 1,
            data,
            priority,
            due,
        };
        if let Some(older) = self.batch.replace(batch) {
            self.write_batch(older, turn.controller);
        }
    }

    fn write_batch(&mut self, batch: Batch, controller: &mut impl Controller) {
        let (offset, data) = (self.grid.extent(&batch.chunks).offset, batch.data);
        let write = Write {
            id: self.errands.start(controller, Io::Write { offset, data }),
            weight: batch.chunks.end - batch.chunks.start,
            chunks: batch.chunks,
            origin: batch.priority.into(),
            priority: batch.priority,
        };
        self.writes.push(write);
    }

    fn take_write(&mut self, id: IoId) -> Option<Write> {
        let at = self.writes.iter().position(|write| write.id == id)?;
        Some(self.writes.swap_remove(at))
    }

    /// A command that failed may have left some of its data in a chunk that is still unfilled.
    fn doubt_blank(&mut self) {
        if self.blank == Blank::All {
            self.blank = Blank::Holes;
        }
    }

    fn written(&self) -> impl Iterator<Item = &Range<u64>> {
        let batch = self.batch.iter().map(|batch| &batch.chunks);
        batch.chain(self.writes.iter().map(|write| &write.chunks))
    }

    /// The first run of these chunks that the filler or the guest is writing.
    fn first_taken(&self, chunks: &Range<u64>) -> Option<Range<u64>> {
        let claimed = self
            .claims
            .values()
            .filter_map(|runs| runs.first_in(chunks));
        let written = self.written().filter_map(|run| overlap(run, chunks));
        claimed.chain(written).min_by_key(|run| run.start)
    }

    fn load(&self, priority: Priority) -> u64 {
        let writes = self
            .writes
            .iter()
            .filter(|write| write.priority == priority);
        self.image.fetch_count(priority) as u64 + writes.map(|write| write.weight).sum::<u64>()
    }

    /// How many more chunks the window takes.
    fn room(&self, priority: Priority, effort: Effort) -> u64 {
        let window = self.grid.chunks_in(WINDOW_BYTES).min(match effort {
            Effort::FlatOut => WINDOW_CHUNKS,
            _ => GENTLE_WINDOW_CHUNKS,
        });
        window.saturating_sub(self.load(priority))
    }
}
