//! The switch's way out: a tap that the operator has put in a bridge with the host's trunk.
//!
//! The tap offers no offloads, so the kernel hands over whole frames, with their checksums and tags.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;

use rustix::process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open};
use tun_tap::{Iface, Mode};

use crate::Context;

const TAGGED: [u8; 2] = [0x81, 0x00];
/// A tag comes after the two addresses.
const TAG_AT: usize = 12;

pub struct Uplink(pub File);

impl Uplink {
    pub fn open(name: &str) -> io::Result<Self> {
        let open = || {
            if !Path::new("/sys/class/net").join(name).exists() {
                return Err(io::Error::other("there is no such tap"));
            }
            let tap = Iface::without_packet_info(name, Mode::Tap)?;
            // The one safe way to own a descriptor of which only the number is given.
            let process = pidfd_open(getpid(), PidfdFlags::empty())?;
            let own = pidfd_getfd(process, tap.as_raw_fd(), PidfdGetfdFlags::empty())?;
            rustix::io::ioctl_fionbio(&own, true)?;
            Ok(Self(own.into()))
        };
        open().context(format_args!("cannot use the uplink {name}"))
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }

    /// A frame that cannot be sent is lost, as on any wire.
    pub fn send(&mut self, vlan: Option<u16>, frame: &[u8]) {
        let (addresses, rest) = frame.split_at(TAG_AT);
        let _ = match vlan {
            Some(vlan) => (self.0).write(&[addresses, &TAGGED, &vlan.to_be_bytes(), rest].concat()),
            None => self.0.write(frame),
        };
    }

    /// The next frame, without its tag.
    pub fn receive<'b>(&mut self, buffer: &'b mut [u8]) -> Option<(Option<u16>, &'b [u8])> {
        let length = self.0.read(buffer).ok()?;
        if length < TAG_AT + 4 || buffer[TAG_AT..TAG_AT + 2] != TAGGED {
            return Some((None, &buffer[..length]));
        }
        let vlan = u16::from_be_bytes([buffer[TAG_AT + 2], buffer[TAG_AT + 3]]) & 0xfff;
        buffer.copy_within(..TAG_AT, 4);
        Some(((vlan != 0).then_some(vlan), &buffer[4..length]))
    }
}
