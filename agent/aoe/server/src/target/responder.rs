//! Sorting a target's frames: those to ignore, those to refuse, and those to carry out.

use falsework_aoe_wire::frame::{BROADCAST, Header, command};

use super::{
    Target,
    ata::{self, Command, Request},
    batch::Batch,
    lender::Lender,
    reply::{Refusal, Reply},
};
use crate::port::{Interface, Outgoing};

/// What one thread needs to answer for a target.
pub struct Responder<'a> {
    target: &'a Target,
    lender: Lender<'a>,
    outgoing: Outgoing,
}

impl<'a> Responder<'a> {
    /// A target may have any number of them.
    pub fn new(target: &'a Target) -> Self {
        Self {
            target,
            lender: Lender::new(&target.disk),
            outgoing: Outgoing::default(),
        }
    }

    /// Answers a batch of frames, in order. `send` does what [`Socket::send`](crate::port::Socket::send) does.
    pub fn answer<'frame>(
        &mut self,
        interface: Interface,
        frames: impl Iterator<Item = &'frame [u8]>,
        send: impl FnMut(&mut Outgoing) -> Vec<usize>,
    ) {
        let (target, max_sectors) = (self.target, ata::sectors_per_frame(interface.mtu));
        let mut batch = Batch::new(&target.disk, &mut self.lender, &mut self.outgoing, send);
        for (header, arguments) in frames.filter_map(Header::parse) {
            let (is_answered, may_use_disk) = {
                let management = target.management.read();
                (
                    management.answers(header.source),
                    management.opens_disk_to(header.source),
                )
            };
            if !is_answered || !is_request_to(target, &header, interface) {
                continue;
            }
            let reply = Reply::to(&header, interface.mac, target.address);
            if header.command != command::ATA {
                let outgoing = batch.outgoing();
                (target.management.write()).answer(
                    &header,
                    arguments,
                    max_sectors,
                    reply,
                    outgoing,
                );
                continue;
            }
            match Request::parse(arguments, max_sectors) {
                Some(request) if may_use_disk || request.command == Command::Identify => {
                    batch.add(reply, request);
                }
                Some(_) => reply.refuse(Refusal::Reserved, &[], batch.outgoing()),
                None => reply.refuse(Refusal::BadArgument, &[], batch.outgoing()),
            }
        }
        batch.flush();
    }
}

fn is_request_to(target: &Target, header: &Header, interface: Interface) -> bool {
    !header.response
        && header.has_one_sender()
        && [interface.mac, BROADCAST].contains(&header.destination)
        && header.address.includes(target.address)
}
