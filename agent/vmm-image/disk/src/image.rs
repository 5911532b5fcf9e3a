//! The image on the server: fetches its objects, and lets none out that fails its hash.

use alloc::{collections::BTreeMap, vec::Vec};
use core::{mem, ops::Range, time::Duration};

use falsework_aoe_wire::{Client, Priority, Reply, Ticket};
use falsework_disk_tree::{Codec, HOLE, Hash, Root, decode, hash, is_zero};

use crate::IoId;

/// With the default fanout, 1 MiB that describes 2 GiB of image.
const MAX_CACHED_NODES: usize = 64;
/// Far fewer than the cache holds, so that a node is used before it is evicted.
const MAX_NODE_FETCHES: usize = 8;
/// An object that is bad this often in a row is bad in the store: asking faster will not help.
const QUICK_REFETCHES: u8 = 3;
const REFETCH_PAUSE: Duration = Duration::from_secs(1);

/// A level, and an index within it.
type Address = (u8, u64);

/// Where a chunk's content comes from.
pub enum Source {
    /// It is a hole, like every chunk up to `end`.
    Hole { end: u64 },
    /// The object with this hash.
    Object(Hash),
    /// A node of the tree has to arrive first.
    Unknown,
}

/// What came of checking one reply.
pub enum Checked {
    Chunk {
        chunk: u64,
        data: Vec<u8>,
    },
    Node,
    /// The disk held this chunk already.
    Kept {
        chunk: u64,
    },
    /// The disk held something else, so the chunk is being fetched.
    Outdated,
    /// It was bad, and is being fetched again.
    Corrupt,
}

enum Stage {
    /// The chunk's place on the disk is being read.
    Reading(IoId),
    /// What lay there, unless the read failed.
    Read(Option<Vec<u8>>),
    Asked(Ticket),
    Arrived(Reply),
    PausedUntil(Duration),
}

struct Fetch {
    expected: Hash,
    priority: Priority,
    stage: Stage,
    failures: u8,
}

/// An object above level 0.
struct Node {
    children: Vec<u8>,
    last_used: u64,
}

pub struct Image {
    name: Hash,
    root: Root,
    height: u8,
    nodes: BTreeMap<Address, Node>,
    uses: u64,
    fetches: BTreeMap<Address, Fetch>,
}

/// The object in a reply, if it is the expected one.
pub fn verify(reply: Reply, length: usize, expected: &Hash) -> Option<Vec<u8>> {
    let object = decode(Codec::try_from(reply.codec).ok()?, reply.body, length).ok()?;
    (hash(&object) == *expected).then_some(object)
}

/// Whether sectors of the disk hold a chunk, which may end before the last of them does.
fn is_chunk(sectors: &[u8], length: usize, expected: &Hash) -> bool {
    let parts = sectors.split_at_checked(length);
    parts.is_some_and(|(chunk, rest)| is_zero(rest) && hash(chunk) == *expected)
}

/// How long to wait before asking again for an object that has been bad so many times.
pub fn refetch_pause(failures: u8) -> Duration {
    match failures {
        ..QUICK_REFETCHES => Duration::ZERO,
        _ => REFETCH_PAUSE,
    }
}

impl Image {
    /// `root` has been checked against `name`.
    pub fn new(name: Hash, root: Root) -> Self {
        Self {
            name,
            root,
            height: root.height(),
            nodes: BTreeMap::new(),
            uses: 0,
            fetches: BTreeMap::new(),
        }
    }

    pub fn name(&self) -> &Hash {
        &self.name
    }

    /// How many objects are being fetched at this priority.
    pub fn fetch_count(&self, priority: Priority) -> usize {
        let fetches = self.fetches.values();
        fetches.filter(|fetch| fetch.priority == priority).count()
    }

    /// Whether any object is on its way, or waits to be checked.
    pub fn is_expecting(&self) -> bool {
        let mut fetches = self.fetches.values();
        fetches.any(|fetch| !matches!(fetch.stage, Stage::PausedUntil(_)))
    }

    pub fn has_unchecked(&self) -> bool {
        let mut fetches = self.fetches.values();
        fetches.any(|fetch| matches!(fetch.stage, Stage::Arrived(_) | Stage::Read(_)))
    }

    /// The priority at which a chunk is being fetched, if it is.
    pub fn priority_of(&self, chunk: u64) -> Option<Priority> {
        Some(self.fetches.get(&(0, chunk))?.priority)
    }

    /// Looks a chunk up in the tree, and fetches the node that is lacking for that, if one is.
    pub fn locate(&mut self, chunk: u64, priority: Priority, client: &mut Client) -> Source {
        if chunk >= self.root.chunk_count() {
            // The padding of an encrypted fill.
            return Source::Hole { end: u64::MAX };
        }
        // The lowest object on the chunk's path whose hash is known.
        let (mut level, mut found, mut alike) = (0, self.root.top, 1);
        while level < self.height {
            let parent = (level + 1, chunk / self.root.span(level + 1));
            if let Some(node) = self.nodes.get_mut(&parent) {
                self.uses += 1;
                node.last_used = self.uses;
                let slot = chunk / self.root.span(level) % u64::from(self.root.fanout);
                let onward: &[Hash] = &node.children.as_chunks().0[slot as usize..];
                found = onward[0];
                alike = onward.iter().take_while(|&child| *child == HOLE).count() as u64;
                break;
            }
            level += 1;
        }
        let index = chunk / self.root.span(level);
        if found == HOLE {
            let end = (index + alike).saturating_mul(self.root.span(level));
            return Source::Hole { end };
        }
        if level == 0 {
            return Source::Object(found);
        }
        if !self.join((level, index), priority, client)
            && self.fetches.range((1, 0)..).count() < MAX_NODE_FETCHES
        {
            self.fetch((level, index), found, priority, client);
        }
        Source::Unknown
    }

    /// Whether the object is being fetched already. If so, it now has at least this priority.
    pub fn join(&mut self, address: Address, priority: Priority, client: &mut Client) -> bool {
        let Some(fetch) = self.fetches.get_mut(&address) else {
            return false;
        };
        if priority == Priority::Demand && fetch.priority != priority {
            fetch.priority = priority;
            if let Stage::Asked(ticket) = fetch.stage {
                client.promote(ticket);
            }
        }
        true
    }

    pub fn fetch(&mut self, at: Address, expected: Hash, priority: Priority, client: &mut Client) {
        let ticket = client.fetch(self.name, at.0, at.1, priority);
        self.expect(at, expected, priority, Stage::Asked(ticket));
    }

    /// Fetches what was not overheard of a chunk.
    pub fn adopt(&mut self, chunk: u64, expected: Hash, client: &mut Client, now: Duration) {
        let stage = Stage::Asked(client.adopt(self.name, chunk, now));
        self.expect((0, chunk), expected, Priority::Background, stage);
    }

    /// Fetches a chunk only if this read does not find it on the disk.
    pub fn look_for(&mut self, chunk: u64, expected: Hash, priority: Priority, read: IoId) {
        self.expect((0, chunk), expected, priority, Stage::Reading(read));
    }

    /// Keeps what a read has found until there is time to check it.
    pub fn receive_read(&mut self, read: IoId, data: Option<Vec<u8>>) {
        let mut stages = self.fetches.values_mut().map(|fetch| &mut fetch.stage);
        if let Some(stage) = stages.find(|stage| matches!(stage, Stage::Reading(id) if *id == read))
        {
            *stage = Stage::Read(data);
        }
    }

    /// Drops the fetches of these chunks.
    pub fn discard(&mut self, chunks: &Range<u64>, client: &mut Client) {
        self.cancel(client, |(level, index), _| {
            level == 0 && chunks.contains(&index)
        });
    }

    /// Drops the chunks that are still to come, and that no guest waits for.
    pub fn discard_background(&mut self, client: &mut Client) {
        self.cancel(client, |(level, _), fetch| {
            (level, fetch.priority) == (0, Priority::Background)
                && matches!(fetch.stage, Stage::Asked(_))
        });
    }

    pub fn discard_all(&mut self, client: &mut Client) {
        self.cancel(client, |_, _| true);
        self.nodes.clear();
    }

    /// Keeps a reply until there is time to check it.
    pub fn receive(&mut self, ticket: Ticket, reply: Reply) {
        let mut stages = self.fetches.values_mut().map(|fetch| &mut fetch.stage);
        if let Some(stage) = stages.find(|stage| matches!(stage, Stage::Asked(t) if *t == ticket)) {
            *stage = Stage::Arrived(reply);
        }
    }

    /// Checks one object that has arrived at this priority.
    pub fn check_one(
        &mut self,
        priority: Priority,
        client: &mut Client,
        now: Duration,
    ) -> Option<Checked> {
        let (&(level, index), fetch) = self.fetches.iter_mut().find(|(_, fetch)| {
            fetch.priority == priority
                && match fetch.stage {
                    Stage::Asked(_) | Stage::Reading(_) => false,
                    Stage::Arrived(_) | Stage::Read(_) => true,
                    Stage::PausedUntil(then) => then <= now,
                }
        })?;
        let pause = Stage::PausedUntil(now + refetch_pause(fetch.failures));
        let length = self.root.object_len(level, index).unwrap_or(0);
        let reply = match mem::replace(&mut fetch.stage, pause) {
            Stage::Arrived(reply) => reply,
            Stage::Read(Some(found)) if is_chunk(&found, length, &fetch.expected) => {
                self.fetches.remove(&(level, index));
                return Some(Checked::Kept { chunk: index });
            }
            stage => {
                fetch.stage = Stage::Asked(client.fetch(self.name, level, index, priority));
                return matches!(stage, Stage::Read(_)).then_some(Checked::Outdated);
            }
        };
        let Some(data) = verify(reply, length, &fetch.expected) else {
            if refetch_pause(fetch.failures).is_zero() {
                fetch.stage = Stage::Asked(client.fetch(self.name, level, index, priority));
            }
            fetch.failures = fetch.failures.saturating_add(1);
            return Some(Checked::Corrupt);
        };
        self.fetches.remove(&(level, index));
        if level > 0 {
            self.cache((level, index), data);
            return Some(Checked::Node);
        }
        Some(Checked::Chunk { chunk: index, data })
    }

    fn expect(&mut self, at: Address, expected: Hash, priority: Priority, stage: Stage) {
        let fetch = Fetch {
            expected,
            priority,
            stage,
            failures: 0,
        };
        self.fetches.insert(at, fetch);
    }

    fn cache(&mut self, address: Address, children: Vec<u8>) {
        if self.nodes.len() == MAX_CACHED_NODES
            && let Some((&oldest, _)) = self.nodes.iter().min_by_key(|(_, node)| node.last_used)
        {
            self.nodes.remove(&oldest);
        }
        self.uses += 1;
        let node = Node {
            children,
            last_used: self.uses,
        };
        self.nodes.insert(address, node);
    }

    fn cancel(&mut self, client: &mut Client, unwanted: impl Fn(Address, &Fetch) -> bool) {
        self.fetches.retain(|&address, fetch| {
            let is_unwanted = unwanted(address, fetch);
            if let (true, Stage::Asked(ticket)) = (is_unwanted, &fetch.stage) {
                client.cancel(*ticket);
            }
            !is_unwanted
        });
    }
}
