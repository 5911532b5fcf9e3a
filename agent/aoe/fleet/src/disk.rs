//! A file as the disk. Every command completes at once, and a flush does nothing.

use std::{collections::VecDeque, fs::File, os::unix::fs::FileExt};

use falsework_vmm_disk::{
    BlockDevice, Controller, DiskError, Event, Geometry, Io, IoId, Tag, Verdict,
};

pub struct Disk {
    pub file: File,
    pub geometry: Geometry,
    pub events: VecDeque<Event>,
    /// The verdict on the guest's last command.
    pub verdict: Option<Verdict>,
}

impl BlockDevice for Disk {
    fn geometry(&self) -> Geometry {
        self.geometry
    }

    fn read(&mut self, offset: u64, into: &mut [u8]) -> Result<(), DiskError> {
        (self.file.read_exact_at(into, offset)).map_err(|_| DiskError)
    }

    fn write(&mut self, offset: u64, data: &[u8]) -> Result<(), DiskError> {
        (self.file.write_all_at(data, offset)).map_err(|_| DiskError)
    }

    fn flush(&mut self) -> Result<(), DiskError> {
        Ok(())
    }
}

impl Controller for Disk {
    fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    fn answer(&mut self, tag: Tag, verdict: Verdict) {
        self.verdict = Some(verdict);
        if verdict == Verdict::Pass {
            self.events.push_back(Event::Finished(tag, Ok(())));
        }
    }

    fn copy_to_guest(&mut self, _: Tag, _: u64, _: &[u8]) {}

    fn copy_from_guest(&mut self, _: Tag, _: u64, _: &mut [u8]) -> bool {
        unreachable!("the guest only reads")
    }

    fn start(&mut self, id: IoId, io: Io) {
        let mut read = Vec::new();
        let result = match io {
            Io::Read(extent) => {
                read.resize(extent.length as usize, 0);
                self.read(extent.offset, &mut read)
            }
            Io::Write { offset, data } => self.write(offset, &data),
            Io::Zero(extent) => self.write(extent.offset, &vec![0; extent.length as usize]),
            Io::Flush => self.flush(),
        };
        (self.events).push_back(Event::Completed(id, result.map(|()| read)));
    }
}
