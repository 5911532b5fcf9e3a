//! The port to the VM's keeper on the host.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::thread;
use std::time::Duration;

use falsework_link::wire::control::{Brief, PORT, Seat, Status, VERSION};
use falsework_link::{Side, device};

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

    /// `ask` gets the seats if they have changed, and returns once they are in force.
    pub fn obey<U: Usher>(
        mut self,
        mut brief: Brief,
        mut usher: U,
        ask: impl Fn(Option<Seats<U::Room>>) -> Status,
    ) -> io::Result<()> {
        let (mut last, mut seated, mut trouble) = (None, Vec::new(), String::new());
        loop {
            let mut status = ask((last.as_ref() != Some(&brief)).then(|| {
                // Rules that cannot be loaded leave the old ones in force.
                trouble = usher
                    .follow(&brief)
                    .err()
                    .map(|it| it.to_string())
                    .unwrap_or_default();
                let (mut seats, was_seated) = (Vec::new(), std::mem::take(&mut seated));
                for seat in &brief.seats {
                    let is_new = !was_seated.contains(&seat.slot);
                    match is_new.then(|| admit(seat, &mut usher)).transpose() {
                        Ok(new) => {
                            seated.push(seat.slot);
                            seats.push((seat.clone(), new));
                        }
                        Err(error) => {
                            trouble = format!("link {} cannot be served: {error}", seat.link)
                        }
                    }
                }
                seats
            }));
            status.trouble.clone_from(&trouble);
            let line = serde_json::to_string(&status)? + "\n";
            self.0.get_mut().write_all(line.as_bytes())?;
            last = Some(std::mem::replace(&mut brief, self.next_brief()?));
        }
    }
}

fn admit<U: Usher>(seat: &Seat, usher: &mut U) -> io::Result<(falsework_link::Link, U::Room)> {
    let link = patiently(|| device::link(seat.slot, Side::Service))?;
    Ok((link, usher.prepare(seat)?))
}
