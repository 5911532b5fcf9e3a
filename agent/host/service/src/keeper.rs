//! The port to the VM's keeper on the host.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::thread;
use std::time::{Duration, Instant};

use falsework_link::wire::control::{Brief, PORT, Status, VERSION};
use falsework_link::{Side, device};

use crate::seating::Seating;
use crate::system::patiently;
use crate::{Seats, Usher};

pub struct Keeper(BufReader<File>);

impl Keeper {
    pub fn connect() -> io::Result<Self> {
        patiently(|| device::port(PORT)).map(|port| Self(BufReader::new(port)))
    }

    pub fn next_brief(&mut self) -> io::Result<Brief> {
        let mut line = String::new();
        // A port reads as ended until the kernel has heard that its other end is open.
        while self.0.read_line(&mut line)? == 0 || !line.ends_with('\n') {
            thread::sleep(Duration::from_millis(50));
        }
        let brief: serde_json::Value = serde_json::from_str(&line)?;
        if brief["version"] != VERSION {
            let cause = format!(
                "the host speaks version {}, and this image {VERSION}",
                brief["version"]
            );
            return Err(io::Error::other(cause));
        }
        Ok(serde_json::from_value(brief)?)
    }

    /// `ask` gets the seats if they may have changed, and returns once they are in force.
    pub fn obey<U: Usher>(
        mut self,
        mut brief: Brief,
        usher: U,
        ask: impl Fn(Option<Seats<U::Room>>) -> Status,
    ) -> io::Result<()> {
        let mut seating = Seating::new(usher);
        let link = |slot| device::link(slot, Side::Service);
        loop {
            let mut status = ask(seating.follow(&brief, Instant::now(), link));
            status.trouble.clone_from(&seating.trouble);
            let line = serde_json::to_string(&status)? + "\n";
            self.0.get_mut().write_all(line.as_bytes())?;
            brief = self.next_brief()?;
        }
    }
}
