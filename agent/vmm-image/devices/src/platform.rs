//! What a driver needs from the machine.

use core::time::Duration;

/// One PCI function's registers, and the machine around it.
pub trait Platform {
    /// Memory of the VMM's that the device can reach.
    type Dma: Dma;

    /// Reads a register, at an offset into the function's memory BAR.
    fn read(&self, register: usize) -> u32;

    /// Writes a register. Earlier writes to memory reach the device first.
    fn write(&self, register: usize, value: u32);

    /// Zeroed, page-aligned memory below 4 GiB, which is never freed.
    fn allocate(&self, length: usize) -> Self::Dma;

    /// Where the device finds a buffer on the VMM's heap.
    fn address_of(&self, buffer: &[u8]) -> u64;

    /// Whether the guest may aim a transfer at this range.
    fn is_guest_memory(&self, address: u64, length: usize) -> bool;

    /// Reads guest memory. A range that is not the guest's leaves `into` as it was.
    fn read_guest(&self, address: u64, into: &mut [u8]);

    /// Writes guest memory. A range that is not the guest's is left as it was.
    fn write_guest(&self, address: u64, data: &[u8]);

    /// A monotonic clock.
    fn now(&self) -> Duration;

    /// Polls `done` until it holds or `limit` has passed, and returns its last answer.
    fn wait(&self, limit: Duration, mut done: impl FnMut() -> bool) -> bool {
        let deadline = self.now() + limit;
        while self.now() < deadline {
            if done() {
                return true;
            }
            core::hint::spin_loop();
        }
        done()
    }
}

/// A function that also has registers of 8 and 16 bits, which take no wider access.
#[allow(missing_docs)]
pub trait Narrow: Platform {
    fn read_8(&self, register: usize) -> u8;
    fn read_16(&self, register: usize) -> u16;
    fn write_8(&self, register: usize, value: u8);
    fn write_16(&self, register: usize, value: u16);
}

/// A function whose registers are I/O ports.
pub trait Ports: Platform {
    /// Reads 1, 2 or 4 bytes.
    fn read_port(&self, port: u16, bytes: usize) -> u32;

    /// Writes 1, 2 or 4 bytes. Earlier writes to memory reach the device first.
    fn write_port(&self, port: u16, bytes: usize, value: u32);
}

/// Memory that a device reads and writes by itself.
pub trait Dma {
    /// Where the device finds the first byte.
    fn address(&self) -> u64;

    /// Reads a field that the device may be writing, before any later access to the memory.
    fn load(&self, at: usize) -> u32;

    /// Writes a field that the device may be reading, after all earlier writes to memory.
    fn publish(&mut self, at: usize, value: u32);

    /// Borrows a range that the device has handed over, or has not been given yet.
    fn bytes(&mut self, at: usize, length: usize) -> &mut [u8];

    /// Copies `data` in.
    fn store(&mut self, at: usize, data: &[u8]) {
        self.bytes(at, data.len()).copy_from_slice(data);
    }
}
