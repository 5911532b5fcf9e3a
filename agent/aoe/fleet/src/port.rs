//! A network interface as the client's link.

use std::{collections::VecDeque, error::Error, time::Duration};

use falsework_aoe::port::{Congestion, Inbox, Interface, Ring, Socket};
use falsework_aoe_wire::{Link, Mac};

/// As many as the VMM gives a card.
const SLOTS: usize = 256;

pub struct Port {
    interface: Interface,
    socket: Socket,
    inbox: Inbox,
    arrived: VecDeque<Vec<u8>>,
    lent: Vec<u8>,
    accepts_multicast: bool,
}

impl Port {
    pub fn open(name: &str) -> Result<Self, Box<dyn Error>> {
        let interface = Interface::find(name)?;
        let (mtu, frames) = (interface.mtu, SLOTS);
        let (socket, inbox) = Socket::open(interface, Ring { mtu, frames })?;
        Ok(Self {
            interface,
            socket,
            inbox,
            arrived: VecDeque::new(),
            lent: Vec::new(),
            accepts_multicast: false,
        })
    }

    /// Sleeps until a frame arrives, for at most this long.
    pub fn wait(&self, longest: Duration) {
        if self.arrived.is_empty() {
            self.socket.wait(None, Some(longest));
        }
    }
}

impl Link for Port {
    fn mac(&self) -> Mac {
        self.interface.mac
    }

    fn mtu(&self) -> usize {
        self.interface.mtu
    }

    fn receive_slots(&self) -> usize {
        SLOTS
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        self.socket.send_one(frame, Congestion::Drop);
        true
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        while self.arrived.is_empty() && self.inbox.refill() > 0 {
            let passes = |frame: &&mut [u8]| match frame[0] & 1 {
                0 => frame.starts_with(&self.interface.mac),
                _ => self.accepts_multicast,
            };
            let ours = self.inbox.frames().filter(passes);
            self.arrived.extend(ours.map(|frame| frame.to_vec()));
        }
        self.lent = self.arrived.pop_front()?;
        Some(&mut self.lent)
    }

    fn accept_multicast(&mut self, wanted: bool) {
        self.accepts_multicast = wanted;
    }
}
