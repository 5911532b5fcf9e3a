//! A table that the service writes and the client reads, with no round trip.
//!
//! A key has one slot, which it shares with others. A slot is its serial, the generation in which
//! it was written, its key and its value. The serial is 0 while the slot is empty or being written.

use crate::layout::BOARD;
use crate::memory::Memory;

/// What names a value.
pub type Key = [u64; 2];
/// What a slot holds.
pub type Value = [u64; 12];

const SLOT_BITS: u32 = 13;
const SLOT_BYTES: usize = 128;
/// Slots of any other generation are void.
const GENERATION: usize = BOARD;
/// A word whose meaning is the service's own.
const FLAGS: usize = BOARD + 8;
const SLOTS: usize = BOARD + SLOT_BYTES;

/// The service's side.
pub struct Board<M> {
    memory: M,
    generation: u64,
    serial: u64,
    /// What each slot was last given, and in which generation.
    posted: Vec<Option<(u64, Key, Value)>>,
}

impl<M: Memory> Board<M> {
    /// An empty board, whatever was there. The nonce must be new to the region.
    pub fn new(memory: M, nonce: u64) -> Self {
        let mut board = Self {
            memory,
            generation: nonce,
            serial: nonce,
            posted: vec![None; 1 << SLOT_BITS],
        };
        board.set_flags(0);
        board.clear();
        board
    }

    /// Voids every slot.
    pub fn clear(&mut self) {
        self.generation = self.generation.wrapping_add(1);
        self.memory.store(GENERATION, self.generation);
    }

    /// See [`flags`].
    pub fn set_flags(&self, flags: u64) {
        self.memory.store(FLAGS, flags);
    }

    /// A value that is there already keeps its serial.
    pub fn post(&mut self, key: Key, value: Value) {
        let (index, at) = slot(key);
        let entry = (self.generation, key, value);
        if self.posted[index].replace(entry) != Some(entry) {
            self.serial = self.serial.wrapping_add(1).max(1);
            self.memory.store(at, 0);
            let words = [self.generation].into_iter().chain(key).chain(value);
            (words.zip(1..)).for_each(|(word, n)| self.memory.store(at + 8 * n, word));
            self.memory.store(at, self.serial);
        }
    }

    /// Takes a key's value off the board.
    pub fn void(&mut self, key: Key) {
        let (index, at) = slot(key);
        if self.posted[index].take_if(|it| it.1 == key).is_some() {
            self.memory.store(at, 0);
        }
    }
}

/// A key's value, with a serial that stays the same only while the value has never been void.
pub fn read(memory: &impl Memory, key: Key) -> Option<(u64, Value)> {
    let (_, at) = slot(key);
    let word = |n: usize| memory.load(at + 8 * n);
    let serial = word(0);
    if serial == 0 || word(1) != memory.load(GENERATION) || [word(2), word(3)] != key {
        return None;
    }
    let value = std::array::from_fn(|n| word(4 + n));
    (word(0) == serial).then_some((serial, value))
}

/// What the service has last set.
pub fn flags(memory: &impl Memory) -> u64 {
    memory.load(FLAGS)
}

/// Fibonacci hashing, which spreads numbers that count up.
fn slot([first, second]: Key) -> (usize, usize) {
    let mixed = (first.rotate_left(32) ^ second).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let index = (mixed >> (u64::BITS - SLOT_BITS)) as usize;
    (index, SLOTS + index * SLOT_BYTES)
}
