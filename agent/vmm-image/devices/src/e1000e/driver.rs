//! Two rings of legacy descriptors, both polled. An idle poll reads only memory.
//!
//! The card's one interrupt is used as an alarm clock: it comes 67 ms after the last transmission.

use core::time::Duration;

use falsework_aoe_wire::{Link, Mac};

use super::{Model, registers::*};
use crate::{Alarm, Card, Dma, Platform, ResetFailed};

const MTU: usize = 9000;
const ETHERNET_HEADER_BYTES: usize = 14;
const RECEIVE_SLOTS: usize = 256;
/// The only buffer size that holds a jumbo frame whole.
const RECEIVE_BUFFER_BYTES: usize = 16 << 10;
/// Used buffers go back to the card in batches, since each tail write is slow.
const RECEIVE_BATCH: usize = 16;
const TRANSMIT_SLOTS: usize = 64;
const TRANSMIT_BUFFER_BYTES: usize = 9 << 10;

struct Ring<D> {
    descriptors: D,
    buffers: D,
    buffer_bytes: usize,
    /// The next descriptor to use.
    next: usize,
}

impl<D: Dma> Ring<D> {
    fn new(
        platform: &impl Platform<Dma = D>,
        registers: usize,
        slots: usize,
        buffer_bytes: usize,
        status: u32,
    ) -> Self {
        let mut descriptors = platform.allocate(slots * DESCRIPTOR_BYTES);
        let buffers = platform.allocate(slots * buffer_bytes);
        for slot in 0..slots {
            let address = buffers.address() + (slot * buffer_bytes) as u64;
            descriptors.store(slot * DESCRIPTOR_BYTES, &address.to_le_bytes());
            descriptors.store(
                slot * DESCRIPTOR_BYTES + DESCRIPTOR_STATUS,
                &status.to_le_bytes(),
            );
        }
        platform.write(registers, descriptors.address() as u32);
        platform.write(registers + RING_BASE_HIGH, 0);
        platform.write(registers + RING_LENGTH, (slots * DESCRIPTOR_BYTES) as u32);
        platform.write(registers + RING_HEAD, 0);
        platform.write(registers + RING_TAIL, 0);
        Self {
            descriptors,
            buffers,
            buffer_bytes,
            next: 0,
        }
    }

    fn load(&self, slot: usize, field: usize) -> u32 {
        self.descriptors.load(slot * DESCRIPTOR_BYTES + field)
    }

    fn store(&mut self, slot: usize, field: usize, value: u32) {
        self.descriptors
            .store(slot * DESCRIPTOR_BYTES + field, &value.to_le_bytes());
    }

    fn buffer(&mut self, slot: usize, length: usize) -> &mut [u8] {
        self.buffers
            .bytes(slot * self.buffer_bytes, length.min(self.buffer_bytes))
    }
}

/// A running card.
pub struct E1000e<P: Platform> {
    platform: P,
    model: Model,
    mac: Mac,
    receive: Ring<P::Dma>,
    transmit: Ring<P::Dma>,
    /// Receive buffers that were used and are not yet the card's again.
    used: usize,
    alarm: Clock,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Clock {
    Silent,
    Set,
    /// Its last ring has not been asked about.
    Stopping,
    Stopped,
}

impl<P: Platform> E1000e<P> {
    /// Resets the MAC and starts it (4.6). The PHY is left alone, so the link stays up.
    pub fn start(platform: P, model: Model, mac: Mac) -> Result<Self, ResetFailed> {
        reset(&platform, model)?;
        let control =
            platform.read(CONTROL) & !(CONTROL_FORCE_SPEED_AND_DUPLEX | CONTROL_MASTER_DISABLE);
        platform.write(CONTROL, control | CONTROL_SET_LINK_UP);

        let [a, b, c, d, e, f] = mac;
        platform.write(ADDRESS_LOW, u32::from_le_bytes([a, b, c, d]));
        platform.write(
            ADDRESS_HIGH,
            u32::from_le_bytes([e, f, 0, 0]) | ADDRESS_VALID,
        );
        for word in 0..MULTICAST_TABLE_WORDS {
            platform.write(MULTICAST_TABLE + 4 * word, 0);
        }

        let transmit = Ring::new(
            &platform,
            TRANSMIT_RING,
            TRANSMIT_SLOTS,
            TRANSMIT_BUFFER_BYTES,
            DESCRIPTOR_DONE,
        );
        match model {
            Model::I82574 => {
                platform.write(TRANSMIT_DESCRIPTOR_CONTROL, TRANSMIT_WRITE_BACK_EACH);
                platform.write(TRANSMIT_GAP, TRANSMIT_GAP_COPPER);
                platform.write(RECEIVE_FILTER_CONTROL, 0);
            }
            Model::I82540 => platform.write(TRANSMIT_GAP, TRANSMIT_GAP_82540),
        }
        platform.write(
            TRANSMIT_CONTROL,
            TRANSMIT_ENABLE | TRANSMIT_PAD | TRANSMIT_COLLISIONS,
        );

        // Broadcasts stay off: the server answers by unicast, and the rest would only fill the ring.
        let receive = Ring::new(
            &platform,
            RECEIVE_RING,
            RECEIVE_SLOTS,
            RECEIVE_BUFFER_BYTES,
            0,
        );
        platform.write(
            RECEIVE_CONTROL,
            RECEIVE_ENABLE | RECEIVE_LONG_FRAMES | RECEIVE_16K_BUFFERS | RECEIVE_STRIP_CRC,
        );
        platform.write(RECEIVE_RING + RING_TAIL, RECEIVE_SLOTS as u32 - 1);
        Ok(Self {
            platform,
            model,
            mac,
            receive,
            transmit,
            used: 0,
            alarm: Clock::Silent,
        })
    }

    fn mask_alarm(&self) -> bool {
        self.platform.write(INTERRUPT_MASK_CLEAR, !0);
        self.platform.read(INTERRUPT_CAUSES) & INTERRUPT_TRANSMITTED != 0
    }
}

impl<P: Platform> Card for E1000e<P> {
    fn stop(&mut self) -> Result<(), ResetFailed> {
        reset(&self.platform, self.model)
    }

    fn alarm(&mut self) -> Option<&mut dyn Alarm> {
        (self.model == Model::I82574).then_some(self)
    }
}

impl<P: Platform> Alarm for E1000e<P> {
    /// The card interrupts 67 ms after its last transmission, or sooner if a frame arrives.
    fn set(&mut self) {
        if self.alarm == Clock::Silent {
            self.alarm = Clock::Set;
            self.platform.write(TRANSMIT_INTERRUPT_DELAY, LONGEST_DELAY);
            self.platform
                .write(INTERRUPT_MASK_SET, INTERRUPT_TRANSMITTED);
            // An empty descriptor sends nothing. If the ring is full, its frames will do as well.
            self.send(&[]);
        }
    }

    fn silence(&mut self) -> bool {
        match self.alarm {
            Clock::Set => {
                self.alarm = Clock::Silent;
                self.mask_alarm()
            }
            Clock::Stopping => {
                self.alarm = Clock::Stopped;
                true
            }
            Clock::Silent | Clock::Stopped => false,
        }
    }

    fn retire(&mut self) {
        if self.alarm == Clock::Set {
            self.platform
                .write(INTERRUPT_CAUSE_SET, INTERRUPT_TRANSMITTED);
            self.mask_alarm();
            self.alarm = Clock::Stopping;
        } else {
            self.alarm = Clock::Stopped;
        }
    }
}

fn reset(platform: &impl Platform, model: Model) -> Result<(), ResetFailed> {
    platform.write(INTERRUPT_MASK_CLEAR, !0);
    platform.write(RECEIVE_CONTROL, 0);
    platform.write(TRANSMIT_CONTROL, 0);
    // A reset in the midst of a transfer can hang the bus (3.1.3.10). If one never ends, reset anyway.
    let control = platform.read(CONTROL);
    // The 82540EM cannot be asked to stop, or whether it has. It is given the whole time.
    let is_express = model == Model::I82574;
    if is_express {
        platform.write(CONTROL, control | CONTROL_MASTER_DISABLE);
    }
    platform.wait(Duration::from_millis(10), || {
        is_express && platform.read(STATUS) & STATUS_MASTER_ENABLED == 0
    });

    platform.write(CONTROL, control | CONTROL_RESET);
    // The card reloads its EEPROM meanwhile, and would overwrite what we set.
    platform.wait(Duration::from_millis(25), || false);
    let done = platform.wait(Duration::from_millis(100), || {
        platform.read(CONTROL) & CONTROL_RESET == 0
    });
    platform.write(INTERRUPT_MASK_CLEAR, !0);
    if done { Ok(()) } else { Err(ResetFailed) }
}

impl<P: Platform> Link for E1000e<P> {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn mtu(&self) -> usize {
        MTU
    }

    fn receive_slots(&self) -> usize {
        RECEIVE_SLOTS - RECEIVE_BATCH - 1
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        let ring = &mut self.transmit;
        let (slot, after) = (ring.next, (ring.next + 1) % TRANSMIT_SLOTS);
        // One descriptor stays free, since a full ring would look empty.
        if ring.load(after, DESCRIPTOR_STATUS) & DESCRIPTOR_DONE == 0
            || frame.len() > ETHERNET_HEADER_BYTES + MTU
        {
            return false;
        }
        ring.buffer(slot, frame.len()).copy_from_slice(frame);
        ring.store(
            slot,
            DESCRIPTOR_LENGTH,
            frame.len() as u32 | DESCRIPTOR_SEND | DESCRIPTOR_DELAY_INTERRUPT,
        );
        ring.store(slot, DESCRIPTOR_STATUS, 0);
        ring.next = after;
        self.platform.write(TRANSMIT_RING + RING_TAIL, after as u32);
        true
    }

    fn accept_multicast(&mut self, wanted: bool) {
        let control = self.platform.read(RECEIVE_CONTROL) & !RECEIVE_ALL_MULTICAST;
        let multicast = if wanted { RECEIVE_ALL_MULTICAST } else { 0 };
        self.platform.write(RECEIVE_CONTROL, control | multicast);
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        let ring = &mut self.receive;
        loop {
            let slot = ring.next;
            if self.used >= RECEIVE_BATCH {
                self.used = 0;
                self.platform.write(
                    RECEIVE_RING + RING_TAIL,
                    ((slot + RECEIVE_SLOTS - 1) % RECEIVE_SLOTS) as u32,
                );
            }
            let status = ring.load(slot, DESCRIPTOR_STATUS);
            if status & DESCRIPTOR_DONE == 0 {
                return None;
            }
            let length = ring.load(slot, DESCRIPTOR_LENGTH) as u16;
            ring.store(slot, DESCRIPTOR_STATUS, 0);
            ring.next = (slot + 1) % RECEIVE_SLOTS;
            self.used += 1;
            if status & (DESCRIPTOR_END_OF_PACKET | DESCRIPTOR_ERRORS) == DESCRIPTOR_END_OF_PACKET {
                return Some(ring.buffer(slot, length.into()));
            }
        }
    }
}
