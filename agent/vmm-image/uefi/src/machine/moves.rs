//! Follows the disk controller's registers when the guest moves them.

use alloc::boxed::Box;
use core::{
    ops::Range,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use falsework_vmm_guest::paging::PAGE_BYTES;
use spin::Once;

use super::{Machine, cpus::Cpu};

/// Each may cost page tables, which are never freed.
const MOST_MOVES: u8 = 32;

/// Stops trapping the first range, and traps the second.
type Retrap = Box<dyn Fn(Range<u64>, Range<u64>) + Send + Sync>;

#[derive(Default)]
pub struct Moves {
    retrap: Once<Retrap>,
    count: AtomicU8,
}

impl Machine {
    /// Without this, a move stops the guest. The caller must heed [`Cpu::take_stale_mark`].
    pub fn follow_moves_by(&self, retrap: Retrap) {
        self.moves.retrap.call_once(|| retrap);
    }

    /// Carries out the guest's `write` to a register that says where the disk controller answers.
    pub(super) fn reconfigure_controller(&self, write: impl FnOnce()) {
        let mut engine = self.turns.lock();
        let Some(start) = engine.reconfigure_controller(write) else {
            return;
        };
        let (from, to) = (
            self.mediated(),
            start..start.saturating_add(self.mediated_bytes),
        );
        let is_possible = !self.layout.controller.has_ports
            && self.is_vacant(&to)
            && self.moves.count.fetch_add(1, Relaxed) < MOST_MOVES;
        let Some(retrap) = self.moves.retrap.get().filter(|_| is_possible) else {
            engine.stop_the_guest(
                "the OS moved the disk controller's registers where the VMM cannot follow",
            )
        };
        retrap(from, to);
        self.layout.move_controller(start);
        engine.reconfigure_controller(|| ());
        self.cpus.all().iter().for_each(Cpu::mark_stale);
        // The others may need the engine to get to their next entry.
        drop(engine);

        if !self.cpus.await_stale_ones() {
            self.turns.lock().stop_the_guest(
                "the OS moved the disk controller's registers while a CPU of its never paused",
            );
        }
    }

    /// Whether no page of `range` is hidden, or trapped for another reason.
    fn is_vacant(&self, range: &Range<u64>) -> bool {
        let start = range.start & !(PAGE_BYTES - 1);
        let length = (range.end - start).next_multiple_of(PAGE_BYTES);
        let (controller, card) = (self.layout.controller, self.layout.card);
        self.layout.is_guest_memory(start, length as usize)
            && [
                controller.configuration,
                card.configuration,
                Some(self.apic_page),
            ]
            .iter()
            .flatten()
            .all(|page| !(start..start + length).contains(page))
    }
}
