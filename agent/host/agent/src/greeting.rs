//! The line that opens a TCP connection to a host: `falsework-host 1 ID KEY`.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use falsework_disk_tree::hash;
use rustix::net::sockopt;
use uuid::Uuid;

const OPENING: &str = "falsework-host 1 ";
const LONGEST_LINE: usize = 200;
const PATIENCE: Duration = Duration::from_secs(5);
const MOST_CONNECTIONS: usize = 1024;

pub struct Greeting {
    pub id: Uuid,
    key: String,
}

impl Greeting {
    /// Comparing hashes tells a guesser nothing by the time that it takes.
    pub fn has_key(&self, key: &str) -> bool {
        hash(self.key.as_bytes()) == hash(key.as_bytes())
    }
}

pub fn send(stream: &mut TcpStream, id: Uuid, key: &str) -> io::Result<()> {
    tune(stream)?;
    stream.write_all(format!("{OPENING}{id} {key}\n").as_bytes())
}

/// Gives each connection that greets properly to `serve`, on a thread of its own.
pub fn accept(
    listener: TcpListener,
    serve: impl Fn(Greeting, TcpStream) -> io::Result<()> + Send + Sync + 'static,
) {
    let serve = Arc::new(serve);
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            if Arc::strong_count(&serve) <= MOST_CONNECTIONS {
                let serve = serve.clone();
                thread::spawn(move || serve(receive(&mut stream)?, stream));
            }
        }
    });
}

fn receive(stream: &mut TcpStream) -> io::Result<Greeting> {
    tune(stream)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let (mut line, mut byte, began) = (String::new(), [0], Instant::now());
    while line.len() < LONGEST_LINE && began.elapsed() < PATIENCE && !line.ends_with('\n') {
        stream.read_exact(&mut byte)?;
        line.push(byte[0].into());
    }
    stream.set_read_timeout(None)?;
    let parse = || {
        let (id, key) = line.strip_prefix(OPENING)?.trim().split_once(' ')?;
        let (id, key) = (id.parse().ok()?, key.into());
        Some(Greeting { id, key })
    };
    parse().ok_or(io::ErrorKind::InvalidData.into())
}

/// A peer that has lost power says nothing, and is given up within half a minute.
fn tune(stream: &TcpStream) -> io::Result<()> {
    sockopt::set_socket_keepalive(stream, true)?;
    sockopt::set_tcp_keepidle(stream, PATIENCE)?;
    sockopt::set_tcp_keepintvl(stream, PATIENCE)?;
    sockopt::set_tcp_user_timeout(stream, 30_000)?;
    stream.set_nodelay(true)
}

/// Copies both ways until either side ends.
pub fn join(near: &UnixStream, far: &TcpStream) {
    let end = || drop((near.shutdown(Shutdown::Both), far.shutdown(Shutdown::Both)));
    thread::scope(|scope| {
        scope.spawn(|| (pump(near, far), end()));
        let _ = pump(far, near);
        end();
    });
}

fn pump(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            length => to.write_all(&buffer[..length])?,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::path::Path;

    use super::*;
    use crate::releases;

    const ID: Uuid = Uuid::from_u128(7);
    const KEY: &str = "the-key";

    fn pair() -> (TcpStream, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let near = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        (near, listener.accept().unwrap().0)
    }

    /// With what follows the line.
    fn hear(line: &str) -> io::Result<(Greeting, String)> {
        let (mut near, mut far) = pair();
        near.write_all(format!("{line}more").as_bytes())?;
        drop(near);
        Ok((receive(&mut far)?, io::read_to_string(far)?))
    }

    #[test]
    fn samples_of_every_release_open_a_connection() {
        let make = |folder: &Path| {
            let (mut near, far) = pair();
            send(&mut near, ID, KEY).unwrap();
            drop(near);
            fs::write(folder.join("line"), io::read_to_string(far).unwrap()).unwrap();
        };
        releases::check("host-greeting", make, |folder| {
            let line = fs::read_to_string(folder.join("line")).unwrap();
            let (greeting, rest) = hear(&line).unwrap();
            assert!(greeting.id == ID && greeting.has_key(KEY));
            assert_eq!(rest, "more");
        });
    }

    #[test]
    fn a_line_of_an_unknown_version_is_refused() {
        for opening in [
            "falsework-host 2 ",
            "falsework-host 10 ",
            "falsework-host 1",
        ] {
            let refusal = hear(&format!("{opening}{ID} {KEY}\n")).err().unwrap();
            assert_eq!(refusal.kind(), io::ErrorKind::InvalidData);
        }
    }
}
