//! Two queues, both polled, and no offload. An idle poll reads only memory.

use alloc::vec::Vec;
use core::time::Duration;

use falsework_aoe_wire::{Link, Mac};

use super::{
    queue::{BUFFER_BYTES, Queue},
    registers::*,
};
use crate::{Card, Narrow, ResetFailed};

const MTU: usize = 9000;
/// Comes before each frame (5.1.6). All zeros asks for nothing.
const HEADER_BYTES: usize = 12;
const RECEIVE: u16 = 0;
const TRANSMIT: u16 = 1;
const RECEIVE_SLOTS: u16 = 256;
const TRANSMIT_SLOTS: u16 = 64;
const FEWEST_SLOTS: u16 = 32;
/// The device is told of free buffers in batches, since each notification is slow.
const RECEIVE_BATCH: usize = 16;
const RESET_LIMIT: Duration = Duration::from_secs(1);

/// A running device.
pub struct VirtioNet<P: Narrow> {
    registers: Registers<P>,
    mac: Mac,
    receive: Queue<P::Dma>,
    transmit: Queue<P::Dma>,
    /// Each queue's notification register.
    doorbells: [usize; 2],
    /// The receive buffer that the caller has been lent.
    lent: Option<u16>,
    unannounced: usize,
    free: Vec<u16>,
}

impl<P: Narrow> VirtioNet<P> {
    /// Resets the device and starts it (3.1.1).
    pub fn start(platform: P, windows: Windows, mac: Mac) -> Result<Self, ResetFailed> {
        let registers = Registers { platform, windows };
        registers.reset()?;
        registers.add_status(STATUS_ACKNOWLEDGE);
        registers.add_status(STATUS_DRIVER);
        registers.agree_on_features()?;
        let (mut receive, first) = registers.add_queue(RECEIVE, RECEIVE_SLOTS)?;
        let (transmit, second) = registers.add_queue(TRANSMIT, TRANSMIT_SLOTS)?;
        (0..receive.size).for_each(|slot| receive.offer(slot, None));
        registers.add_status(STATUS_DRIVER_OK);
        let card = Self {
            registers,
            mac,
            receive,
            free: (0..transmit.size).collect(),
            transmit,
            doorbells: [first, second],
            lent: None,
            unannounced: 0,
        };
        card.notify(RECEIVE);
        Ok(card)
    }

    fn notify(&self, queue: u16) {
        let doorbell = self.doorbells[usize::from(queue)];
        self.registers.platform.write_16(doorbell, queue);
    }
}

struct Registers<P> {
    platform: P,
    windows: Windows,
}

impl<P: Narrow> Registers<P> {
    fn at(&self, register: usize) -> usize {
        self.windows.common + register
    }

    fn status(&self) -> u8 {
        self.platform.read_8(self.at(STATUS))
    }

    fn add_status(&self, bit: u8) {
        self.platform.write_8(self.at(STATUS), self.status() | bit);
    }

    fn reset(&self) -> Result<(), ResetFailed> {
        self.platform.write_8(self.at(STATUS), 0);
        let is_reset = self.platform.wait(RESET_LIMIT, || self.status() == 0);
        is_reset.then_some(()).ok_or(ResetFailed)
    }

    fn agree_on_features(&self) -> Result<(), ResetFailed> {
        let write = |register, value| self.platform.write(self.at(register), value);
        for (half, wanted) in [(0, 0), (1, HIGH_FEATURES)] {
            write(DEVICE_FEATURE_SELECT, half);
            write(DRIVER_FEATURE_SELECT, half);
            let offered = self.platform.read(self.at(DEVICE_FEATURES));
            write(DRIVER_FEATURES, offered & wanted);
        }
        self.add_status(STATUS_FEATURES_OK);
        let is_agreed = self.status() & STATUS_FEATURES_OK != 0;
        is_agreed.then_some(()).ok_or(ResetFailed)
    }

    /// Sets a queue up, and gives its notification register too.
    fn add_queue(&self, number: u16, most: u16) -> Result<(Queue<P::Dma>, usize), ResetFailed> {
        let platform = &self.platform;
        platform.write_16(self.at(QUEUE_SELECT), number);
        let size = platform.read_16(self.at(QUEUE_SIZE)).min(most);
        if size < FEWEST_SLOTS || !size.is_power_of_two() {
            return Err(ResetFailed);
        }
        let queue = Queue::new(platform, size);
        platform.write_16(self.at(QUEUE_SIZE), size);
        for (address, register) in queue.areas().into_iter().zip((QUEUE_AREAS..).step_by(8)) {
            platform.write(self.at(register), address as u32);
            platform.write(self.at(register + 4), (address >> 32) as u32);
        }
        platform.write_16(self.at(QUEUE_ENABLE), 1);
        let place = usize::from(platform.read_16(self.at(QUEUE_NOTIFY_OFFSET)));
        Ok((
            queue,
            self.windows.notify + place * self.windows.notify_stride,
        ))
    }
}

impl<P: Narrow> Card for VirtioNet<P> {
    fn stop(&mut self) -> Result<(), ResetFailed> {
        self.registers.reset()
    }
}

impl<P: Narrow> Link for VirtioNet<P> {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn mtu(&self) -> usize {
        MTU
    }

    fn receive_slots(&self) -> usize {
        usize::from(self.receive.size) - RECEIVE_BATCH
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        while let Some((slot, _)) = self.transmit.take() {
            self.free.push(slot);
        }
        let length = HEADER_BYTES + frame.len();
        let Some(slot) = self.free.pop_if(|_| length <= BUFFER_BYTES) else {
            return false;
        };
        self.transmit.buffer(slot)[HEADER_BYTES..length].copy_from_slice(frame);
        self.transmit.offer(slot, Some(length));
        self.notify(TRANSMIT);
        true
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        if let Some(slot) = self.lent.take() {
            self.receive.offer(slot, None);
            self.unannounced = (self.unannounced + 1) % RECEIVE_BATCH;
            if self.unannounced == 0 {
                self.notify(RECEIVE);
            }
        }
        let (slot, length) = self.receive.take()?;
        self.lent = Some(slot);
        Some(&mut self.receive.buffer(slot)[HEADER_BYTES..length.max(HEADER_BYTES)])
    }
}
