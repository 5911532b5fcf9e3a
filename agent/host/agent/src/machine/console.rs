//! A machine's serial console, which outlasts each of its boots.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::Arc;
use std::thread;

use parking_lot::{Condvar, Mutex};

/// What is kept for a reader who has yet to come. The oldest goes first.
const MOST_UNREAD: usize = 256 << 10;

#[derive(Default)]
struct Console {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    unread: VecDeque<u8>,
    guest: Option<Arc<UnixStream>>,
    reader: Option<Arc<UnixStream>>,
}

/// Joins whichever QEMU connects to `guests` with the newest of `readers`.
pub fn start(guests: UnixListener, readers: UnixListener) {
    let console = Arc::new(Console::default());
    let (recorder, teller) = (console.clone(), console.clone());
    thread::spawn(move || {
        guests
            .incoming()
            .flatten()
            .for_each(|it| drop(recorder.record(it.into())))
    });
    thread::spawn(move || teller.tell());
    thread::spawn(move || {
        for reader in readers.incoming().flatten().map(Arc::new) {
            let replaced = console.state.lock().reader.replace(reader.clone());
            replaced.inspect(|old| drop(old.shutdown(Shutdown::Both)));
            console.changed.notify_all();
            let console = console.clone();
            thread::spawn(move || {
                let _ = console.pass_keys(&reader);
                console.dismiss(&reader);
            });
        }
    });
}

impl Console {
    fn record(&self, guest: Arc<UnixStream>) -> io::Result<()> {
        self.state.lock().guest = Some(guest.clone());
        let mut buffer = [0; 4096];
        while let length @ 1.. = (&*guest).read(&mut buffer)? {
            let unread = &mut self.state.lock().unread;
            unread.extend(&buffer[..length]);
            unread.drain(..unread.len().saturating_sub(MOST_UNREAD));
            self.changed.notify_all();
        }
        Ok(())
    }

    fn tell(&self) {
        loop {
            let mut state = self.state.lock();
            (self.changed).wait_while(&mut state, |it| it.unread.is_empty() || it.reader.is_none());
            let reader = state.reader.clone().expect("it was waited for");
            let text = Vec::from_iter(state.unread.drain(..));
            drop(state);
            if (&*reader).write_all(&text).is_err() {
                self.dismiss(&reader);
            }
        }
    }

    fn pass_keys(&self, mut reader: &UnixStream) -> io::Result<()> {
        let mut keys = [0; 4096];
        while let length @ 1.. = reader.read(&mut keys)? {
            let guest = self.state.lock().guest.clone();
            guest.inspect(|guest| drop((&**guest).write_all(&keys[..length])));
        }
        Ok(())
    }

    fn dismiss(&self, reader: &Arc<UnixStream>) {
        (self.state.lock().reader).take_if(|present| Arc::ptr_eq(present, reader));
    }
}
