//! The frame that answers a request.

use std::{ops::Range, sync::Arc};

use falsework_aoe_wire::{
    Mac,
    frame::{Address, HEADER_BYTES, Header, MIN_FRAME_BYTES, command},
    server::Outbox,
};

use super::ata::{DATA_OFFSET, Registers};
use crate::port::{Mapping, Outgoing};

/// AoE's own errors (section 2.4).
#[derive(Clone, Copy)]
pub enum Refusal {
    UnknownCommand = 1,
    BadArgument = 2,
    ConfigPresent = 4,
    Reserved = 6,
}

#[derive(Clone, Copy)]
pub struct Reply(Header);

impl Reply {
    pub fn to(request: &Header, server: Mac, address: Address) -> Self {
        Self(Header {
            destination: request.source,
            source: server,
            response: true,
            error: None,
            address,
            ..*request
        })
    }

    /// The answer to a config query that nobody made.
    pub fn announcement(client: Mac, server: Mac, address: Address) -> Self {
        Self(Header {
            destination: client,
            source: server,
            response: true,
            error: None,
            address,
            command: command::CONFIG,
            tag: 0,
        })
    }

    pub fn address(&self) -> Address {
        self.0.address
    }

    pub fn send(&self, arguments: &[u8], outgoing: &mut Outgoing) {
        self.start(arguments, 0, outgoing);
    }

    pub fn refuse(mut self, refusal: Refusal, arguments: &[u8], outgoing: &mut Outgoing) {
        self.0.error = Some(refusal as u8);
        self.send(arguments, outgoing);
    }

    /// Adds a frame that borrows its data from the disk.
    pub fn gather(
        &self,
        registers: &Registers,
        disk: &Arc<Mapping>,
        data: Range<u64>,
        outgoing: &mut Outgoing,
    ) {
        let mut head = [0; DATA_OFFSET];
        head[..HEADER_BYTES].copy_from_slice(&self.0.to_bytes());
        head[HEADER_BYTES..].copy_from_slice(registers);
        outgoing.gather_file(&head, disk, data.start as usize..data.end as usize);
    }

    /// Adds the frame, and returns its last `data_bytes`. They hold what was sent before, perhaps
    /// to another client, so the caller overwrites them all or takes the frame back.
    pub fn start<'a>(
        &self,
        arguments: &[u8],
        data_bytes: usize,
        outgoing: &'a mut Outgoing,
    ) -> &'a mut [u8] {
        let length = HEADER_BYTES + arguments.len();
        let frame = outgoing.frame((length + data_bytes).max(MIN_FRAME_BYTES));
        frame[..HEADER_BYTES].copy_from_slice(&self.0.to_bytes());
        frame[HEADER_BYTES..length].copy_from_slice(arguments);
        let (data, padding) = frame[length..].split_at_mut(data_bytes);
        padding.fill(0);
        data
    }
}
