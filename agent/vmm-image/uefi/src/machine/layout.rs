//! Where the VMM and its two devices lie in physical memory.

use alloc::{boxed::Box, vec::Vec};
use core::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering::SeqCst},
};

use falsework_vmm_guest::paging::PAGE_BYTES;

use super::attachment::{Attachment, Decoding};
use crate::cpu::features;

pub struct Layout {
    hidden: Vec<Range<u64>>,
    address_limit: u64,
    pub trampoline: u64,
    pub controller: Attachment,
    pub card: Attachment,
    controller_registers: AtomicU64,
}

impl Layout {
    /// `hidden` is the VMM's memory, and whatever else is its alone.
    pub fn settle(
        mut hidden: Vec<Range<u64>>,
        trampoline: u64,
        controller: Attachment,
        (card, card_register_bytes): (Attachment, u64),
    ) -> &'static Self {
        let address_limit = features::address_limit();
        hidden.push(trampoline..trampoline + PAGE_BYTES);
        hidden.push(card.registers..card.registers + card_register_bytes);
        Box::leak(Box::new(Self {
            hidden,
            address_limit,
            trampoline,
            controller,
            card,
            controller_registers: controller.registers.into(),
        }))
    }

    /// What the guest must never reach.
    pub fn hidden(&self) -> Vec<Range<u64>> {
        self.hidden.clone()
    }

    /// Where the disk controller's registers are now.
    pub fn controller_registers(&self) -> u64 {
        self.controller_registers.load(SeqCst)
    }

    pub fn move_controller(&self, registers: u64) {
        self.controller_registers.store(registers, SeqCst);
    }

    pub fn controller_decoding(&self) -> Decoding {
        let mut controller = self.controller;
        controller.registers = self.controller_registers();
        controller.decoding()
    }

    pub fn is_guest_memory(&self, address: u64, length: usize) -> bool {
        let end = address.saturating_add(length as u64);
        end <= self.address_limit
            && self
                .hidden
                .iter()
                .all(|hidden| end <= hidden.start || hidden.end <= address)
    }

    /// Reads the guest's memory. A range that is not the guest's leaves `into` as it was.
    pub fn read_guest(&self, address: u64, into: &mut [u8]) {
        if self.is_guest_memory(address, into.len()) {
            // SAFETY: the range is mapped, and holds nothing of the VMM's.
            unsafe { copy(address, into.as_mut_ptr() as u64, into.len()) };
        }
    }

    /// Writes the guest's memory. A range that is not the guest's is left as it was.
    pub fn write_guest(&self, address: u64, data: &[u8]) {
        if self.is_guest_memory(address, data.len()) {
            // SAFETY: as above.
            unsafe { copy(data.as_ptr() as u64, address, data.len()) };
        }
    }
}

/// In assembly, because the guest's memory may start at zero and may change during the copy.
unsafe fn copy(from: u64, to: u64, length: usize) {
    // SAFETY: the caller vouches for both ranges.
    unsafe {
        core::arch::asm!(
            "rep movsq",
            "mov ecx, {rest:e}",
            "rep movsb",
            rest = in(reg) length % 8,
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") length / 8 => _,
            options(nostack, preserves_flags),
        );
    }
}
