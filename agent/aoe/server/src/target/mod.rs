//! Serving one disk to stock AoE clients (AoE r11).

mod ata;
mod batch;
mod disk;
mod identity;
mod lender;
mod management;
mod reply;
mod responder;

use std::{convert::Infallible, sync::Arc};

use falsework_aoe_wire::{
    Mac,
    frame::{Address, BROADCAST},
};
use falsework_log::info;
use parking_lot::RwLock;

pub use self::{
    disk::{Access, Disk, DiskError, Medium},
    responder::Responder,
};
use self::{management::Management, reply::Reply};
use crate::{
    port::{
        Congestion, Inbox, Interface, MAX_MTU, Moderator, Outgoing, PortError, Ring, Socket,
        Spread, Watched,
    },
    spawn,
};

/// Room for the writes of four clients that use all the depth they are offered.
const RING: Ring = Ring {
    mtu: MAX_MTU,
    frames: 4 * management::QUEUE_DEPTH as usize,
};

/// A disk at an AoE address.
pub struct Target {
    disk: Disk,
    address: Address,
    management: RwLock<Management>,
}

impl Target {
    /// `allowed` names the only clients that are answered. If it is empty, all are.
    pub fn new(disk: Disk, address: Address, allowed: Vec<Mac>) -> Self {
        Self {
            disk,
            address,
            management: RwLock::new(Management::new(allowed)),
        }
    }

    /// Tells the segment that the target is there, as AoE asks of one that starts.
    fn announce(&self, interface: Interface, outgoing: &mut Outgoing) {
        let management = self.management.read();
        let masks = management.masks();
        for &client in if masks.is_empty() {
            &[BROADCAST]
        } else {
            masks
        } {
            let reply = Reply::announcement(client, interface.mac, self.address);
            reply.send(
                &management.config(ata::sectors_per_frame(interface.mtu), 0),
                outgoing,
            );
        }
    }
}

/// Serves until the interface is removed.
pub fn run(target: Target, interface_name: &str, threads: usize) -> Result<Infallible, PortError> {
    let interface = Watched::new(interface_name)?;
    let group = Socket::open_group(interface.get(), threads, RING, Spread::WritesInOrder)?;
    let (sockets, inboxes): (Vec<_>, Vec<_>) = group.into_iter().unzip();
    let shared = Arc::new((target, interface, sockets));
    for (index, inbox) in inboxes.into_iter().enumerate() {
        let shared = shared.clone();
        spawn("frames", move || {
            let (target, interface, sockets) = &*shared;
            serve(target, interface, &sockets[index], inbox);
        });
    }
    let (target, interface, sockets) = &*shared;
    let announce = || {
        let mut outgoing = Outgoing::default();
        target.announce(interface.get(), &mut outgoing);
        sockets[0].send(&mut outgoing, Congestion::Wait);
    };
    announce();
    let (Address { shelf, slot }, sectors) = (target.address, target.disk.sectors());
    info!("serving {sectors} sectors as e{shelf}.{slot} on {interface_name}");
    interface.watch(announce)
}

/// A frame thread.
fn serve(target: &Target, interface: &Watched, socket: &Socket, mut inbox: Inbox) {
    let mut responder = Responder::new(target);
    let mut moderator = Moderator::default();
    loop {
        moderator.refill(socket, &mut inbox);
        let frames = inbox.frames().map(|frame| &*frame);
        // A stock client takes a lost frame hard, so a full port is waited for.
        let send = |replies: &mut _| socket.send(replies, Congestion::Wait);
        responder.answer(interface.get(), frames, send);
    }
}
