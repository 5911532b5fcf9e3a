//! Checked objects in memory, shared by the exports of a root, and the queue of those to load.

use std::{
    collections::{HashMap, VecDeque},
    ops::Range,
    sync::Arc,
    task::Waker,
    time::{Duration, Instant},
};

use falsework_aoe_wire::{Priority, server::Object};
use falsework_disk_tree::Hash;
use lru::LruCache;
use parking_lot::{Condvar, Mutex};

/// The chunks that one request to the store reads, when no guest waits for them.
pub const RUN: u64 = 16;
const MAX_QUEUED_JOBS: usize = 4096;
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// What an entry costs beside its bytes.
const ENTRY_BYTES: usize = 192;

/// A root, and the right to read it.
pub struct Image {
    pub root: Hash,
    pub grant: String,
}

/// A root, a level and an index.
pub type Key = (Hash, u8, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Demand,
    Background,
    ReadAhead,
}

/// Neighbouring objects to load.
pub struct Job {
    pub image: Arc<Image>,
    pub level: u8,
    pub indexes: Range<u64>,
}

/// How the loading of one object ended.
pub enum Outcome {
    Checked(Object),
    Failed,
    /// The store's answer stopped short of it.
    Skipped,
}

pub struct Cache {
    state: Mutex<State>,
    /// For the loaders that take demands only, and for the others.
    work: [Condvar; 2],
}

struct State {
    entries: LruCache<Key, Entry>,
    bytes: usize,
    capacity: usize,
    loading: HashMap<Key, Loading>,
    jobs: [VecDeque<Job>; 3],
}

enum Entry {
    Checked(Object),
    Failed { retry_at: Instant },
}

struct Loading {
    urgency: Urgency,
    started: bool,
    waiting: Vec<Waker>,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        let state = State {
            entries: LruCache::unbounded(),
            bytes: 0,
            capacity,
            loading: HashMap::new(),
            jobs: Default::default(),
        };
        Self {
            state: Mutex::new(state),
            work: Default::default(),
        }
    }

    /// The object if it is here. Otherwise it is loaded, and then `waker` is woken.
    pub fn get(
        &self,
        image: &Arc<Image>,
        level: u8,
        index: u64,
        priority: Priority,
        waker: &Waker,
    ) -> Option<Object> {
        let key = (image.root, level, index);
        let state = &mut *self.state.lock();
        let failed_before = match state.entries.get(&key) {
            Some(Entry::Checked(object)) => return Some(object.clone()),
            Some(Entry::Failed { retry_at }) if Instant::now() < *retry_at => return None,
            entry => entry.is_some(),
        };
        let urgency = if priority == Priority::Demand {
            Urgency::Demand
        } else {
            Urgency::Background
        };
        if state
            .loading
            .get(&key)
            .is_none_or(|loading| !loading.will_do(urgency))
        {
            // After a failure it goes alone, in case a neighbour was the cause.
            let alone = failed_before || urgency == Urgency::Demand;
            let limit = index.checked_add(if alone { 1 } else { RUN - index % RUN })?;
            let is_settled = |&index: &u64| state.is_settled(&(image.root, level, index), urgency);
            let end = (index + 1..limit).find(is_settled).unwrap_or(limit);
            self.queue(
                state,
                Job {
                    image: image.clone(),
                    level,
                    indexes: index..end,
                },
                urgency,
            );
        }
        let waiting = &mut state.loading.get_mut(&key)?.waiting;
        if !waiting.iter().any(|known| known.data() == waker.data()) {
            waiting.push(waker.clone());
        }
        None
    }

    /// Loads those of the chunks that are not here, when the loaders have nothing better to do.
    pub fn read_ahead(&self, image: &Arc<Image>, mut chunks: Range<u64>) {
        let state = &mut *self.state.lock();
        loop {
            let is_settled =
                |&index: &u64| state.is_settled(&(image.root, 0, index), Urgency::ReadAhead);
            let Some(start) = chunks.find(|index| !is_settled(index)) else {
                return;
            };
            let limit = chunks.end.min(start.saturating_add(RUN - start % RUN));
            chunks.start = (start..limit).find(is_settled).unwrap_or(limit);
            self.queue(
                state,
                Job {
                    image: image.clone(),
                    level: 0,
                    indexes: start..chunks.start,
                },
                Urgency::ReadAhead,
            );
        }
    }

    /// The object if it is here, with no loading.
    pub fn peek(&self, key: &Key) -> Option<Object> {
        match self.state.lock().entries.get(key)? {
            Entry::Checked(object) => Some(object.clone()),
            Entry::Failed { .. } => None,
        }
    }

    /// Waits for the most urgent job, down to `lowest`.
    pub fn next_job(&self, lowest: Urgency) -> Job {
        let mut state = self.state.lock();
        loop {
            let Some(mut job) = state.jobs[..=lowest as usize]
                .iter_mut()
                .find_map(VecDeque::pop_front)
            else {
                self.work[usize::from(lowest != Urgency::Demand)].wait(&mut state);
                continue;
            };
            // A more urgent job may have taken over part of it meanwhile.
            let mut first_needed = None;
            for index in job.indexes.clone() {
                if let Some(loading) = state.loading.get_mut(&(job.image.root, job.level, index))
                    && !std::mem::replace(&mut loading.started, true)
                {
                    first_needed.get_or_insert(index);
                }
            }
            if let Some(start) = first_needed {
                job.indexes.start = start;
                return job;
            }
        }
    }

    pub fn finish(&self, key: Key, outcome: Outcome) {
        let mut state = self.state.lock();
        let loading = state.loading.remove(&key);
        match outcome {
            Outcome::Checked(object) => state.insert(key, Entry::Checked(object)),
            Outcome::Failed if !matches!(state.entries.peek(&key), Some(Entry::Checked(_))) => {
                state.insert(
                    key,
                    Entry::Failed {
                        retry_at: Instant::now() + RETRY_AFTER,
                    },
                );
            }
            Outcome::Failed | Outcome::Skipped => {}
        }
        drop(state);
        loading
            .into_iter()
            .flat_map(|loading| loading.waiting)
            .for_each(Waker::wake);
    }

    /// A job that finds the queue full is dropped. Its client asks again.
    fn queue(&self, state: &mut State, job: Job, urgency: Urgency) {
        if state.jobs[urgency as usize].len() == MAX_QUEUED_JOBS {
            return;
        }
        for index in job.indexes.clone() {
            let key = (job.image.root, job.level, index);
            state
                .loading
                .entry(key)
                .or_insert(Loading {
                    urgency,
                    started: false,
                    waiting: Vec::new(),
                })
                .urgency = urgency;
        }
        state.jobs[urgency as usize].push_back(job);
        if urgency != Urgency::Demand || !self.work[0].notify_one() {
            self.work[1].notify_one();
        }
    }
}

impl State {
    /// Whether a job of this urgency would gain nothing by including the object.
    fn is_settled(&self, key: &Key, urgency: Urgency) -> bool {
        self.entries.contains(key)
            || self
                .loading
                .get(key)
                .is_some_and(|loading| loading.will_do(urgency))
    }

    fn insert(&mut self, key: Key, entry: Entry) {
        self.bytes += entry.bytes();
        self.bytes -= self
            .entries
            .put(key, entry)
            .map_or(0, |replaced| replaced.bytes());
        while self.bytes > self.capacity
            && let Some((_, evicted)) = self.entries.pop_lru()
        {
            self.bytes -= evicted.bytes();
        }
    }
}

impl Loading {
    /// Whether another job would bring the object no sooner.
    fn will_do(&self, urgency: Urgency) -> bool {
        self.started || self.urgency <= urgency
    }
}

impl Entry {
    fn bytes(&self) -> usize {
        ENTRY_BYTES
            + if let Self::Checked(object) = self {
                object.bytes.len()
            } else {
                0
            }
    }
}
