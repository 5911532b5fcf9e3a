//! Network cards, through firmware's own drivers.

use alloc::{format, string::String, vec, vec::Vec};
use core::mem::ManuallyDrop;

use falsework_aoe_wire::{Link, Mac};
use uefi::{
    Handle,
    boot::{self, ScopedProtocol},
    proto::{
        device_path::{DevicePath, DevicePathNodeEnum, DeviceSubType, DeviceType},
        loaded_image::LoadedImage,
        network::snp::{NetworkState, ReceiveFlags, SimpleNetwork},
    },
};

use super::{handles, pci::Function, protocol};
use crate::heap;

const MTU: usize = 1500;
const FRAME_BYTES: usize = 2048;
/// Firmware's drivers keep short rings.
const RECEIVE_SLOTS: usize = 8;
const TRANSMIT_SLOTS: usize = 16;

/// A card that firmware has a driver for.
#[derive(Clone)]
pub struct Card {
    handle: Handle,
    pub mac: Mac,
    pub function: Option<Function>,
    /// The VLANs that it has in firmware's settings.
    pub vlans: Vec<u16>,
}

impl Card {
    /// Every card once, and first the one that this program came through.
    pub fn all() -> Vec<Self> {
        // A boot loader such as iPXE may have put a handle of its own over the card's.
        let device = protocol::<LoadedImage>(boot::image_handle()).and_then(|image| image.device());
        let path = device.and_then(protocol::<DevicePath>);
        let function = path.and_then(|path| Function::above(path.get()?));
        let mut cards: Vec<Self> = handles::<SimpleNetwork>()
            .into_iter()
            .filter_map(Self::on)
            .collect();
        cards.sort_by_key(|card| {
            let handle_of =
                |function: &Option<Function>| function.as_ref().map(|found| found.handle);
            (
                Some(card.handle) != device,
                handle_of(&card.function) != handle_of(&function),
            )
        });
        let mut distinct: Vec<Self> = Vec::new();
        for card in cards {
            if distinct.iter().all(|other| other.mac != card.mac) {
                distinct.push(card);
            }
        }
        distinct
    }

    fn on(handle: Handle) -> Option<Self> {
        let path = protocol::<DevicePath>(handle)?;
        // Firmware repeats the protocol on the handles of the IP stack, whose paths go on from here.
        let last = path.get()?.node_iter().last()?.full_type();
        if last != (DeviceType::MESSAGING, DeviceSubType::MESSAGING_MAC_ADDRESS) {
            return None;
        }
        let address = protocol::<SimpleNetwork>(handle)?.mode().current_address;
        Some(Self {
            handle,
            mac: *address.0.first_chunk()?,
            function: Function::above(&path),
            vlans: vlans_on(&path),
        })
    }

    pub fn mac_text(&self) -> String {
        self.mac.map(|byte| format!("{byte:02x}")).join(":")
    }

    /// Takes the card from firmware's IP stack, which would otherwise swallow our frames.
    pub fn open(&self) -> uefi::Result<Port> {
        let mut driver = boot::open_protocol_exclusive::<SimpleNetwork>(self.handle)?;
        if driver.mode().state == NetworkState::STOPPED {
            driver.start()?;
        }
        if driver.mode().state == NetworkState::STARTED {
            driver.initialize(0, 0)?;
        }
        // Some drivers have no filters, and receive all the same.
        let _ = driver.receive_filters(ReceiveFlags::UNICAST, ReceiveFlags::empty(), false, None);
        Ok(Port {
            driver,
            mac: self.mac,
            received: vec![0; FRAME_BYTES],
            free: heap::buffer(TRANSMIT_SLOTS * FRAME_BYTES)
                .chunks_mut(FRAME_BYTES)
                .collect(),
            lent: Vec::new(),
        })
    }

    /// Stops firmware's driver, and keeps anything from starting it again. No [`Port`] may be open.
    ///
    /// The driver stays loaded, as after any network boot. Unloading it is seldom tried, and can leave
    /// the layers above it, such as the boot loader that started us, with pointers into freed memory.
    pub fn retire(&self) -> uefi::Result {
        let driver = boot::open_protocol_exclusive::<SimpleNetwork>(self.handle)?;
        let mut driver = ManuallyDrop::new(driver);
        if driver.mode().state == NetworkState::INITIALIZED {
            driver.shutdown()?;
        }
        driver.stop()
    }
}

/// Firmware gives each VLAN a handle, whose path is the card's and one node more.
fn vlans_on(card: &DevicePath) -> Vec<u16> {
    let vlan_in = |handle| {
        let path = protocol::<DevicePath>(handle)?;
        let mut nodes = path.get()?.node_iter();
        let is_below = card.node_iter().all(|node| nodes.next() == Some(node));
        match (nodes.next()?.as_enum(), nodes.next()) {
            (Ok(DevicePathNodeEnum::MessagingVlan(vlan)), None) if is_below => Some(vlan.vlan_id()),
            _ => None,
        }
    };
    let vlans = handles::<DevicePath>().into_iter().filter_map(vlan_in);
    // The id 0 stands for none.
    vlans.filter(|&id| id != 0).collect()
}

/// An open card.
pub struct Port {
    driver: ScopedProtocol<SimpleNetwork>,
    mac: Mac,
    received: Vec<u8>,
    free: Vec<&'static mut [u8]>,
    /// The driver may read these until it hands them back.
    lent: Vec<&'static mut [u8]>,
}

impl Port {
    fn recycle(&mut self) {
        while !self.lent.is_empty()
            && let Ok(Some(done)) = self.driver.get_recycled_transmit_buffer_status()
        {
            let is_done = |buffer: &mut &mut [u8]| buffer.as_ptr() == done.as_ptr();
            self.free.extend(self.lent.extract_if(.., is_done));
        }
    }
}

impl Drop for Port {
    /// Ends the driver's transfers, which may be reading our buffers.
    fn drop(&mut self) {
        let _ = self.driver.shutdown();
    }
}

impl Link for Port {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn mtu(&self) -> usize {
        MTU
    }

    fn receive_slots(&self) -> usize {
        RECEIVE_SLOTS
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        self.recycle();
        let Some(buffer) = self.free.pop() else {
            return false;
        };
        let copy = &mut buffer[..frame.len()];
        copy.copy_from_slice(frame);
        let is_sent = self.driver.transmit(0, copy, None, None, None).is_ok();
        if is_sent {
            &mut self.lent
        } else {
            &mut self.free
        }
        .push(buffer);
        is_sent
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        let length = self
            .driver
            .receive(&mut self.received, None, None, None, None)
            .ok()?;
        self.received.get_mut(..length)
    }
}
