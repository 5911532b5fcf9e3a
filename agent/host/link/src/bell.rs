//! The doorbell: a stream of bytes that mean nothing but "look".

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;

/// A peer that rings without end gets no more time than this many reads.
const MAX_READS: usize = 4;

pub struct Bell(pub File);

impl Bell {
    pub fn new(stream: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&stream, true)?;
        Ok(Self(stream.into()))
    }

    /// If it fails, the peer is away or has rings waiting already.
    pub fn ring(&self) {
        let _ = (&self.0).write(&[1]);
    }

    pub fn silence(&self) {
        let mut rings = [0; 256];
        for _ in 0..MAX_READS {
            if !matches!((&self.0).read(&mut rings), Ok(1..)) {
                break;
            }
        }
    }
}
