//! Work for a pool of threads.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

/// A bounded queue that never blocks its producers.
pub struct Queue<T, const CAPACITY: usize> {
    items: Mutex<VecDeque<T>>,
    filled: Condvar,
}

impl<T, const CAPACITY: usize> Default for Queue<T, CAPACITY> {
    fn default() -> Self {
        Self {
            items: Mutex::default(),
            filled: Condvar::new(),
        }
    }
}

impl<T, const CAPACITY: usize> Queue<T, CAPACITY> {
    /// False if the queue is full, and the item was dropped.
    pub fn offer(&self, item: T) -> bool {
        let mut items = self.items.lock();
        let room = items.len() < CAPACITY;
        if room {
            items.push_back(item);
            self.filled.notify_one();
        }
        room
    }

    /// Waits for the oldest item.
    pub fn take(&self) -> T {
        let mut items = self.items.lock();
        loop {
            match items.pop_front() {
                Some(item) => return item,
                None => self.filled.wait(&mut items),
            }
        }
    }
}
