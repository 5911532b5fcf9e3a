//! Serving one disk to stock AoE clients (AoE r11).

mod ata;
mod disk;
mod identity;
mod management;
mod reply;

use std::{convert::Infallible, sync::Arc};

use falsework_aoe_wire::{
    Mac,
    frame::{Address, BROADCAST, Header, command},
};
use falsework_log::info;
use parking_lot::RwLock;

pub use self::disk::{Access, Disk, DiskError, Medium};
use self::{
    management::Management,
    reply::{Refusal, Reply},
};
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
/// Replies are sent once they come to this, while the processor's cache still holds them.
const SEND_BYTES: usize = 64 << 10;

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

    /// Answers a batch of frames, in order. `send` must empty the replies that it is given.
    pub fn answer<'a>(
        &self,
        interface: Interface,
        frames: impl Iterator<Item = &'a [u8]>,
        outgoing: &mut Outgoing,
        mut send: impl FnMut(&mut Outgoing),
    ) {
        let max_sectors = ata::sectors_per_frame(interface.mtu);
        let mut run = ata::Run::new(&self.disk);
        for (header, arguments) in frames.filter_map(Header::parse) {
            if !self.is_addressed_by(&header, interface) {
                continue;
            }
            let reply = Reply::to(&header, interface.mac, self.address);
            let request = self.ata_request(&header, arguments, max_sectors);
            if !matches!(&request, Some(Ok(request)) if run.is_continued_by(request)) {
                run.finish(outgoing);
            }
            match request {
                Some(Ok(request)) => run.add(reply, request, outgoing),
                Some(Err(refusal)) => reply.refuse(refusal, &[], outgoing),
                None => {
                    self.management
                        .write()
                        .answer(&header, arguments, max_sectors, reply, outgoing)
                }
            }
            if outgoing.bytes() + run.bytes() >= SEND_BYTES {
                run.finish(outgoing);
                send(outgoing);
            }
        }
        run.finish(outgoing);
        send(outgoing);
    }

    /// Tells the segment that the target is there, as AoE asks of one that starts.
    pub fn announce(&self, interface: Interface, outgoing: &mut Outgoing) {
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

    fn is_addressed_by(&self, header: &Header, interface: Interface) -> bool {
        let is_unicast = header.source[0] & 1 == 0;
        !header.response
            && is_unicast
            && [interface.mac, BROADCAST].contains(&header.destination)
            && header.address.includes(self.address)
            && self.management.read().answers(header.source)
    }

    fn ata_request<'a>(
        &self,
        header: &Header,
        arguments: &'a [u8],
        max_sectors: u8,
    ) -> Option<Result<ata::Request<'a>, Refusal>> {
        (header.command == command::ATA).then(|| {
            let request =
                ata::Request::parse(arguments, max_sectors).ok_or(Refusal::BadArgument)?;
            let allowed =
                request.is_identify() || self.management.read().lends_disk_to(header.source);
            if allowed {
                Ok(request)
            } else {
                Err(Refusal::Reserved)
            }
        })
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
    let mut outgoing = Outgoing::default();
    let mut moderator = Moderator::default();
    loop {
        moderator.refill(socket, &mut inbox);
        let frames = inbox.frames().map(|frame| &*frame);
        // A stock client takes a lost frame hard, so a full port is waited for.
        let send = |replies: &mut _| socket.send(replies, Congestion::Wait);
        target.answer(interface.get(), frames, &mut outgoing, send);
    }
}
