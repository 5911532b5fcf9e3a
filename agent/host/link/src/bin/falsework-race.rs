//! Times one exchange over a link or over TCP, for `falsework-lab bench services`.
//!
//!     falsework-race serve|ask link|ADDRESS:PORT COUNT BYTES ANSWERED_EVERY
//!
//! The asker sends COUNT messages of BYTES each, waits for a byte's answer after every so many, and
//! prints the seconds. Both ways copy each message in once and out once.

use std::error::Error;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::{Duration, Instant};

use falsework_link::{Link, Side, Sidecore, device};

trait Way {
    fn send(&mut self, message: &[u8]) -> io::Result<()>;
    /// Returns the message's last byte.
    fn receive(&mut self, length: usize) -> io::Result<u8>;
}

struct Tcp(TcpStream, Vec<u8>);

impl Way for Tcp {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        self.0.write_all(message)
    }

    fn receive(&mut self, length: usize) -> io::Result<u8> {
        self.1.resize(length, 0);
        self.0.read_exact(&mut self.1).map(|()| self.1[length - 1])
    }
}

struct Rings(Link, Sidecore, Vec<u8>);

impl Rings {
    fn wait(&mut self) {
        self.1.wait(&mut [&mut self.0], Duration::MAX);
        self.0.look();
    }
}

impl Way for Rings {
    fn send(&mut self, message: &[u8]) -> io::Result<()> {
        while !self.0.send(&(), message) {
            self.wait();
        }
        self.0.flush();
        Ok(())
    }

    fn receive(&mut self, length: usize) -> io::Result<u8> {
        loop {
            if let Some(((), message)) = self.0.receive(&mut self.2) {
                self.0.flush();
                return Ok(message[length - 1]);
            }
            self.wait();
        }
    }
}

fn open(is_server: bool, place: &str) -> Result<Box<dyn Way>, Box<dyn Error>> {
    if place == "link" {
        let side = if is_server {
            Side::Service
        } else {
            Side::Client
        };
        let link = device::link(*device::slots().first().ok_or("no link")?, side)?;
        let sidecore = Sidecore::new()?;
        sidecore.attend(&link)?;
        return Ok(Box::new(Rings(link, sidecore, Vec::new())));
    }
    let stream = match is_server {
        true => TcpListener::bind(place)?.accept()?.0,
        false => TcpStream::connect(place)?,
    };
    stream.set_nodelay(true)?;
    Ok(Box::new(Tcp(stream, Vec::new())))
}

fn main() -> Result<(), Box<dyn Error>> {
    let words = Vec::from_iter(std::env::args().skip(1));
    let [role, place, count, bytes, every] = &words[..] else {
        return Err(
            "usage: falsework-race serve|ask link|ADDRESS:PORT COUNT BYTES ANSWERED_EVERY".into(),
        );
    };
    let (count, bytes, every): (usize, usize, usize) =
        (count.parse()?, bytes.parse()?, every.parse()?);
    let (mut way, mut message) = (open(role == "serve", place)?, vec![1; bytes]);
    // The first round is not timed: it waits for the other side, and warms both.
    let mut began = Instant::now();
    for number in 1..=2 * count {
        let is_answered = number % every == 0;
        if role == "serve" {
            assert_eq!(way.receive(bytes)?, number as u8);
            is_answered.then(|| way.send(&[number as u8])).transpose()?;
        } else {
            message[bytes - 1] = number as u8;
            way.send(&message)?;
            assert!(!is_answered || way.receive(1)? == number as u8);
        }
        if number == count {
            began = Instant::now();
        }
    }
    println!("{}", began.elapsed().as_secs_f64());
    Ok(())
}
