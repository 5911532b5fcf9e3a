//! The channel, as the disk logic works it.

use falsework_vmm_disk::{Bounce, Controller, Event, Io, IoId, Lens, Tag, Verdict};

use super::{Ide, Issued, Stage};
use crate::{Ports, regions};

fn held(issued: &mut Option<Issued>, tag: Tag) -> Option<&mut Issued> {
    (issued.as_mut()).filter(|issued| issued.tag == Some(tag) && issued.stage == Stage::Held)
}

impl<P: Ports> Controller for Ide<P> {
    fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        if let Some(issued) = held(&mut self.issued, tag) {
            issued.tag.take_if(|_| verdict != Verdict::Pass);
            issued.stage = Stage::Ready(issued.transfer.fate(verdict));
        }
    }

    fn copy_to_guest(&mut self, tag: Tag, at: u64, data: &[u8]) {
        if let Some(issued) = held(&mut self.issued, tag) {
            let buffer = &issued.transfer.regions;
            regions::write(&self.channel.platform, buffer, at as usize, data);
        }
    }

    fn copy_from_guest(&mut self, tag: Tag, at: u64, into: &mut [u8]) -> bool {
        let buffer = held(&mut self.issued, tag).map(|issued| &issued.transfer.regions);
        let platform = &self.channel.platform;
        (buffer.map(|buffer| regions::read(platform, buffer, at as usize, into))).is_some()
    }

    fn start(&mut self, id: IoId, io: Io) {
        self.own.push_back((id, io));
    }
}

impl<P: Ports> Bounce for Ide<P> {
    fn pass_through(&mut self, tag: Tag, lens: Lens) {
        if let Some(issued) = held(&mut self.issued, tag) {
            issued.transfer.bounce(&self.channel.platform, lens);
            self.answer(tag, Verdict::Pass);
        }
    }
}
