//! A port on a tagged VLAN (IEEE 802.1Q, 9.6).

use alloc::{boxed::Box, vec::Vec};

use falsework_aoe_wire::{Link, Mac};

/// The tag follows the two addresses.
const TAG_AT: usize = 12;
const TAG_BYTES: usize = 4;
const TAG_TYPE: [u8; 2] = [0x81, 0x00];
/// The rest of the tag's second half is a priority.
const ID: u16 = 0xfff;

/// Tags what is sent, and takes the tag off what arrives.
pub struct Tagged<L: ?Sized> {
    /// The port beneath.
    pub port: Box<L>,
    /// With none, frames pass as they are.
    pub vlan: Option<u16>,
    outgoing: Vec<u8>,
}

impl<L: ?Sized> Tagged<L> {
    /// Puts a port on a VLAN.
    pub fn new(port: Box<L>, vlan: Option<u16>) -> Self {
        Self {
            port,
            vlan,
            outgoing: Vec::new(),
        }
    }
}

impl<L: Link + ?Sized> Link for Tagged<L> {
    fn mac(&self) -> Mac {
        self.port.mac()
    }

    /// Not every driver has room for a tag beyond its MTU.
    fn mtu(&self) -> usize {
        self.port.mtu() - self.vlan.map_or(0, |_| TAG_BYTES)
    }

    fn receive_slots(&self) -> usize {
        self.port.receive_slots()
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        let (Some(vlan), Some((addresses, rest))) = (self.vlan, frame.split_at_checked(TAG_AT))
        else {
            return self.port.send(frame);
        };
        self.outgoing.clear();
        for part in [addresses, &TAG_TYPE, &vlan.to_be_bytes(), rest] {
            self.outgoing.extend_from_slice(part);
        }
        self.port.send(&self.outgoing)
    }

    fn accept_multicast(&mut self, wanted: bool) {
        self.port.accept_multicast(wanted);
    }

    /// A frame from any other network arrives empty.
    fn receive(&mut self) -> Option<&mut [u8]> {
        let frame = self.port.receive()?;
        let Some(vlan) = self.vlan else {
            return Some(frame);
        };
        match frame.get(TAG_AT..TAG_AT + TAG_BYTES) {
            Some(&[a, b, c, d])
                if [a, b] == TAG_TYPE && u16::from_be_bytes([c, d]) & ID == vlan =>
            {
                frame.copy_within(..TAG_AT, TAG_BYTES);
                Some(&mut frame[TAG_BYTES..])
            }
            _ => Some(&mut []),
        }
    }
}
