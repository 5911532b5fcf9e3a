//! What clients can set on a target: its config string, mask list and reserve list (AoE r11,
//! sections 3.2 to 3.4). None of them outlasts the server.

use falsework_aoe_wire::{
    Mac,
    frame::{Header, command},
};

use super::reply::{Refusal, Reply};
use crate::port::Outgoing;

/// The most requests that a client is invited to keep open.
pub const QUEUE_DEPTH: u16 = 256;
const AOE_VERSION: u8 = 1;
const FIRMWARE_VERSION: u16 = 1;
const MAX_CONFIG_BYTES: usize = 1024;
/// The longest list. It fits in a frame at the smallest MTU.
const MAX_ADDRESSES: usize = 128;

mod config {
    pub const READ: u8 = 0;
    pub const TEST: u8 = 1;
    pub const TEST_PREFIX: u8 = 2;
    pub const SET: u8 = 3;
    pub const FORCE: u8 = 4;
}

mod mask {
    pub const READ: u8 = 0;
    pub const EDIT: u8 = 1;

    pub const NO_DIRECTIVE: u8 = 0;
    pub const ADD: u8 = 1;
    pub const DELETE: u8 = 2;

    pub const UNSPECIFIED_ERROR: u8 = 1;
    pub const BAD_DIRECTIVE: u8 = 2;
    pub const LIST_FULL: u8 = 3;
}

mod reserve {
    pub const READ: u8 = 0;
    pub const SET: u8 = 1;
    pub const FORCE: u8 = 2;
}

pub struct Management {
    config: Vec<u8>,
    /// The clients that are answered. Empty means all.
    masks: Vec<Mac>,
    masks_are_fixed: bool,
    /// The clients that may use the disk. Empty means all.
    reserved: Vec<Mac>,
}

enum Answer {
    Done(Vec<u8>),
    Refused(Refusal, Vec<u8>),
    Silence,
}

impl Management {
    pub fn new(masks: Vec<Mac>) -> Self {
        Self {
            config: Vec::new(),
            masks_are_fixed: !masks.is_empty(),
            masks,
            reserved: Vec::new(),
        }
    }

    pub fn masks(&self) -> &[Mac] {
        &self.masks
    }

    pub fn answers(&self, client: Mac) -> bool {
        self.masks.is_empty() || self.masks.contains(&client)
    }

    pub fn opens_disk_to(&self, client: Mac) -> bool {
        self.reserved.is_empty() || self.reserved.contains(&client)
    }

    /// Answers any command but ATA's.
    pub fn answer(
        &mut self,
        request: &Header,
        arguments: &[u8],
        max_sectors: u8,
        reply: Reply,
        outgoing: &mut Outgoing,
    ) {
        let answer = match request.command {
            command::CONFIG => self.query_config(arguments, max_sectors),
            command::MAC_MASK => self.edit_masks(arguments),
            command::RESERVE => self.reserve(request.source, arguments),
            _ => Some(Answer::Refused(Refusal::UnknownCommand, Vec::new())),
        };
        match answer {
            Some(Answer::Done(arguments)) => reply.send(&arguments, outgoing),
            Some(Answer::Refused(refusal, arguments)) => {
                reply.refuse(refusal, &arguments, outgoing)
            }
            Some(Answer::Silence) => {}
            None => reply.refuse(Refusal::BadArgument, &[], outgoing),
        }
    }

    /// The arguments of the answer to a config query.
    pub fn config(&self, max_sectors: u8, query: u8) -> Vec<u8> {
        [
            &QUEUE_DEPTH.to_be_bytes()[..],
            &FIRMWARE_VERSION.to_be_bytes(),
            &[max_sectors, AOE_VERSION << 4 | query],
            &(self.config.len() as u16).to_be_bytes(),
            &self.config,
        ]
        .concat()
    }

    fn query_config(&mut self, arguments: &[u8], max_sectors: u8) -> Option<Answer> {
        let (&[.., query, high, low], rest) = arguments.split_first_chunk::<8>()?;
        let (query, length) = (query & 0x0f, usize::from(u16::from_be_bytes([high, low])));
        let string = rest.get(..length).filter(|_| length <= MAX_CONFIG_BYTES);
        match query {
            config::READ => {}
            config::TEST if string? == self.config => {}
            config::TEST_PREFIX if self.config.starts_with(string?) => {}
            config::TEST | config::TEST_PREFIX => return Some(Answer::Silence),
            config::SET if !self.config.is_empty() && string? != self.config => {
                return Some(Answer::Refused(
                    Refusal::ConfigPresent,
                    self.config(max_sectors, query),
                ));
            }
            config::SET | config::FORCE => self.config = string?.to_vec(),
            _ => return None,
        }
        Some(Answer::Done(self.config(max_sectors, query)))
    }

    fn edit_masks(&mut self, arguments: &[u8]) -> Option<Answer> {
        let (&[_, verb, _, count], rest) = arguments.split_first_chunk()?;
        let directives = match verb {
            mask::READ => &[],
            mask::EDIT => rest.as_chunks::<8>().0.get(..count.into())?,
            _ => return None,
        };
        for (index, &[_, directive, address @ ..]) in directives.iter().enumerate() {
            if let Err(error) = self.edit_mask(directive, address) {
                return Some(Answer::Done(vec![0, verb, error, index as u8]));
            }
        }
        let listed = &self.masks[..self.masks.len().min(MAX_ADDRESSES)];
        let mut answer = vec![0, verb, 0, listed.len() as u8];
        for address in listed {
            answer.extend([0, mask::NO_DIRECTIVE].iter().chain(address));
        }
        Some(Answer::Done(answer))
    }

    fn edit_mask(&mut self, directive: u8, address: Mac) -> Result<(), u8> {
        match directive {
            mask::NO_DIRECTIVE => {}
            mask::ADD | mask::DELETE if self.masks_are_fixed => {
                return Err(mask::UNSPECIFIED_ERROR);
            }
            mask::ADD if self.masks.contains(&address) => {}
            mask::ADD if self.masks.len() == MAX_ADDRESSES => return Err(mask::LIST_FULL),
            mask::ADD => self.masks.push(address),
            mask::DELETE => self.masks.retain(|&listed| listed != address),
            _ => return Err(mask::BAD_DIRECTIVE),
        }
        Ok(())
    }

    fn reserve(&mut self, client: Mac, arguments: &[u8]) -> Option<Answer> {
        let (&[verb, count], rest) = arguments.split_first_chunk()?;
        let addresses = rest
            .as_chunks()
            .0
            .get(..count.into())
            .filter(|addresses| addresses.len() <= MAX_ADDRESSES);
        let refused = verb == reserve::SET && !self.opens_disk_to(client);
        match verb {
            reserve::SET | reserve::FORCE if !refused => self.reserved = addresses?.to_vec(),
            reserve::SET | reserve::READ => {}
            _ => return None,
        }
        let list = [
            &[verb, self.reserved.len() as u8],
            self.reserved.as_flattened(),
        ]
        .concat();
        Some(if refused {
            Answer::Refused(Refusal::Reserved, list)
        } else {
            Answer::Done(list)
        })
    }
}
