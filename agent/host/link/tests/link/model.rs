//! The rings, the handshake and the board under loom, which tries the orders that C11 allows.
//!
//! It fails a run in which bytes are read and written with nothing to order the two, and one in
//! which every thread sleeps.

use std::collections::HashMap;
use std::sync::Arc;

use falsework_link::board::{self, Board};
use falsework_link::layout::Word;
use falsework_link::{End, Memory, Side, State};
use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, Ordering, fence};
use loom::sync::{Condvar, Mutex};
use loom::thread;

/// Two messages do not quite fill it, so the third waits for room, and wraps.
const RING: usize = 16;
const SIDES: [Side; 2] = [Side::Client, Side::Service];

#[derive(Clone)]
struct Model(Arc<(Places<AtomicU64>, Places<UnsafeCell<u8>>)>);

/// By their offsets in the region.
type Places<T> = HashMap<usize, T>;

impl Model {
    #[expect(
        clippy::arc_with_non_send_sync,
        reason = "loom's threads take turns on one"
    )]
    fn with(words: impl Iterator<Item = usize>, bytes: impl Iterator<Item = usize>) -> Self {
        let words = words.map(|at| (at, AtomicU64::new(0))).collect();
        Self(Arc::new((
            words,
            bytes.map(|at| (at, UnsafeCell::new(0))).collect(),
        )))
    }

    fn of_rings() -> Self {
        use Word::*;
        let words =
            SIDES.map(|it| [Format, Nonce, Echo, Written, Taken, Sleep].map(|w| it.word(w)));
        let bytes = SIDES.map(|side| side.ring()..side.ring() + RING);
        Self::with(words.into_iter().flatten(), bytes.into_iter().flatten())
    }
}

#[expect(unsafe_code, reason = "loom's cells give pointers")]
impl Memory for Model {
    fn load(&self, at: usize) -> u64 {
        self.0.0[&at].load(Ordering::Acquire)
    }

    fn store(&self, at: usize, word: u64) {
        self.0.0[&at].store(word, Ordering::Release);
    }

    fn read(&self, at: usize, into: &mut [u8]) {
        for (at, byte) in (at..).zip(into) {
            // SAFETY: loom panics first if this races.
            *byte = self.0.1[&at].with(|cell| unsafe { *cell });
        }
    }

    fn write(&self, at: usize, bytes: &[u8]) {
        for (at, byte) in (at..).zip(bytes) {
            // SAFETY: loom panics first if this races.
            self.0.1[&at].with_mut(|cell| unsafe { *cell = *byte });
        }
    }

    fn fence(&self) {
        fence(Ordering::SeqCst);
    }
}

/// A side that has no timer, so a lost bell is a deadlock.
struct Sleeper {
    end: End<Model, RING>,
    side: Side,
    bells: Arc<[(Mutex<bool>, Condvar); 2]>,
}

impl Sleeper {
    /// Both sides, in a session.
    fn pair() -> [Self; 2] {
        let memory = Model::of_rings();
        let bells = Arc::new(SIDES.map(|_| (Mutex::new(false), Condvar::new())));
        let mut both = SIDES.map(|side| Self {
            end: End::new(memory.clone(), side, 100 * (side as u64 + 1)),
            side,
            bells: bells.clone(),
        });
        for side in [0, 1, 0] {
            both[side].end.look();
            both[side].end.must_ring();
        }
        assert!(both.iter().all(|it| it.end.is_up()));
        both
    }

    fn flush(&mut self) {
        if self.end.must_ring() {
            let (is_rung, bell) = &self.bells[self.side.other() as usize];
            *is_rung.lock().unwrap() = true;
            bell.notify_one();
        }
    }

    fn wait_and_look(&mut self) -> State {
        self.flush();
        if self.end.doze() {
            let (is_rung, bell) = &self.bells[self.side as usize];
            let mut is_rung = is_rung.lock().unwrap();
            while !std::mem::take(&mut *is_rung) {
                is_rung = bell.wait(is_rung).unwrap();
            }
        }
        self.end.wake();
        let state = self.end.look();
        assert_eq!(self.end.take_fault(), None);
        state
    }

    fn send(&mut self, message: &[u8]) {
        while !self.end.send(&[message]) {
            self.wait_and_look();
        }
        self.flush();
    }

    fn receive(&mut self) -> Vec<u8> {
        let mut buffer = Vec::new();
        loop {
            if let Some(message) = self.end.receive(&mut buffer) {
                self.flush();
                return message.into();
            }
            self.wait_and_look();
        }
    }
}

fn check(preemptions: usize, run: fn()) {
    let mut model = loom::model::Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(preemptions), 10_000);
    model.check(run);
}

fn stream() {
    const MESSAGES: [&[u8]; 3] = [b"one", b"two", b"six"];
    let [mut client, mut service] = Sleeper::pair();
    let sender = thread::spawn(move || MESSAGES.iter().for_each(|it| client.send(it)));
    MESSAGES
        .iter()
        .for_each(|it| assert_eq!(service.receive(), *it));
    sender.join().unwrap();
}

fn restart() {
    let [mut client, mut service] = Sleeper::pair();
    client.send(b"old");
    let restarted = thread::spawn(move || {
        client.end.renew();
        client.send(b"new");
    });
    let first = service.receive();
    assert_eq!(
        if first == b"old" {
            service.receive()
        } else {
            first
        },
        b"new"
    );
    restarted.join().unwrap();
}

fn posting() {
    const KEY: board::Key = [0, 0];
    // The board's own words, and its first slot.
    let memory = Model::with((8192..8192 + 256).step_by(8), 0..0);
    let mut board = Board::new(memory.clone(), 7);
    let value = |number| std::array::from_fn(|n| if n % 11 == 0 { number } else { 0 });
    board.post(KEY, value(1));
    let writer = thread::spawn(move || board.post(KEY, value(2)));
    if let Some((serial, read)) = board::read(&memory, KEY) {
        assert_eq!(read, value(serial - 7));
    }
    writer.join().unwrap();
}

#[test]
fn messages_arrive_whole_and_in_order_and_no_bell_is_lost() {
    check(2, stream);
}

#[test]
fn a_side_that_begins_again_is_never_taken_for_broken_or_for_its_old_self() {
    check(1, restart);
}

#[test]
fn the_board_never_shows_half_of_a_change() {
    check(1, posting);
}

#[test]
#[ignore = "long"]
fn all_hold_with_more_preemptions() {
    check(3, stream);
    check(2, restart);
    check(2, posting);
}
