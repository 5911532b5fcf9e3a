//! The stream between the switch and one card's QEMU. Each frame follows its length in 32 bits.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

use rustix::event::PollFlags;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

/// QEMU sends nothing longer.
const LONGEST_FRAME: usize = 68 << 10;
/// What a guest that does not read may have waiting. Frames beyond it are dropped.
const MOST_UNDELIVERED: usize = 1 << 20;

pub struct Cable {
    stream: UnixStream,
    /// From the guest. While a whole frame waits here nothing is read, so a flood backs up into
    /// the guest that sends it.
    inbox: Box<[u8]>,
    start: usize,
    end: usize,
    outbox: Vec<u8>,
}

impl Cable {
    /// Never waits, even for a QEMU that has stopped accepting.
    pub fn connect(path: &Path) -> io::Result<Self> {
        let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
        let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
        net::connect(&socket, &SocketAddrUnix::new(path)?)?;
        Ok(Self {
            stream: socket.into(),
            inbox: vec![0; 4 + LONGEST_FRAME].into(),
            start: 0,
            end: 0,
            outbox: Vec::new(),
        })
    }

    pub fn interest(&self) -> (BorrowedFd<'_>, PollFlags) {
        let mut flags = PollFlags::empty();
        flags.set(PollFlags::IN, self.frame().is_none());
        flags.set(PollFlags::OUT, !self.outbox.is_empty());
        (self.stream.as_fd(), flags)
    }

    /// The guest's next frame.
    pub fn frame(&self) -> Option<&[u8]> {
        let (length, rest) = self.inbox[self.start..self.end].split_first_chunk()?;
        rest.get(..u32::from_be_bytes(*length) as usize)
    }

    pub fn drop_frame(&mut self) {
        self.start += self.frame().map_or(0, |frame| 4 + frame.len());
    }

    /// Reads, unless a frame waits. A frame that is too long for the inbox ends the connection.
    pub fn receive(&mut self) -> io::Result<()> {
        if self.frame().is_some() {
            return Ok(());
        }
        self.inbox.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.end += transferred(self.stream.read(&mut self.inbox[self.end..]))?;
        Ok(())
    }

    pub fn deliver(&mut self, frame: &[u8]) {
        if self.outbox.len() < MOST_UNDELIVERED {
            self.outbox.extend((frame.len() as u32).to_be_bytes());
            self.outbox.extend(frame);
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        if !self.outbox.is_empty() {
            let sent = transferred(self.stream.write(&self.outbox))?;
            self.outbox.drain(..sent);
        }
        Ok(())
    }
}

fn transferred(outcome: io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(0),
        outcome => outcome,
    }
}
