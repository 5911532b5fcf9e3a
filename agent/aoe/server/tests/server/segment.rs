//! A network namespace for each test, with a veth pair from `client` to `server`.

use std::{
    collections::VecDeque,
    env,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use falsework_aoe::port::{Congestion, Inbox, Interface, MAX_MTU, Ring, Socket};
use falsework_aoe_wire::{Link, Mac};

pub const CLIENT: Mac = [2, 0, 0, 0, 0, 1];
pub const SERVER: Mac = [2, 0, 0, 0, 0, 0xfe];
const INSIDE: &str = "FALSEWORK_TEST_IN_NAMESPACE";
/// Only a failing test waits this long.
const DEADLINE: Duration = Duration::from_secs(120);

/// Runs the calling test again, in namespaces that end with it and take its processes along.
pub fn isolated(test: impl FnOnce()) {
    if env::var_os(INSIDE).is_some() {
        ip("link set lo up");
        ip(
            "link add server address 02:00:00:00:00:fe mtu 9000 type veth peer name client mtu 9000",
        );
        ip("link set server up");
        ip("link set client up");
        return test();
    }
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--pid", "--kill-child"])
        .arg(env::current_exe().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .output()
        .unwrap();
    let text = String::from_utf8_lossy(&[output.stderr, output.stdout].concat()).into_owned();
    assert!(
        output.status.success() && text.contains(" 1 passed"),
        "{text}"
    );
}

pub fn ip(arguments: &str) {
    assert!(
        Command::new("ip")
            .args(arguments.split(' '))
            .status()
            .unwrap()
            .success()
    );
}

pub fn falsework_aoe(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_falsework-aoe"));
    command.env_clear().args(arguments.split(' '));
    command
}

pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(start.elapsed() < DEADLINE, "{what} never came");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A process that is killed when it is dropped.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// The client's end of the pair, under any address.
pub struct Port {
    mac: Mac,
    socket: Socket,
    inbox: Inbox,
    arrived: VecDeque<Vec<u8>>,
    /// Every frame that was received.
    pub tape: Vec<Vec<u8>>,
}

impl Port {
    pub fn open(mac: Mac) -> Self {
        let ring = Ring {
            mtu: MAX_MTU,
            frames: 512,
        };
        let (socket, inbox) = Socket::open(Interface::find("client").unwrap(), ring).unwrap();
        Self {
            mac,
            socket,
            inbox,
            arrived: VecDeque::new(),
            tape: Vec::new(),
        }
    }

    pub fn next(&mut self) -> Vec<u8> {
        wait_for("a frame", || self.receive().map(|frame| frame.to_vec()))
    }

    pub fn ask(&mut self, frame: &[u8]) -> Vec<u8> {
        self.send(frame);
        self.next()
    }
}

impl Link for Port {
    fn mac(&self) -> Mac {
        self.mac
    }

    fn mtu(&self) -> usize {
        9000
    }

    fn receive_slots(&self) -> usize {
        128
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        self.socket.send_one(frame, Congestion::Wait);
        true
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        while self.arrived.is_empty() && self.inbox.refill() > 0 {
            let ours = self
                .inbox
                .frames()
                .filter(|frame| frame[..6] == self.mac || frame[..6] == [0xff; 6]);
            self.arrived.extend(ours.map(|frame| frame.to_vec()));
        }
        self.tape.push(self.arrived.pop_front()?);
        self.tape.last_mut().map(Vec::as_mut_slice)
    }
}
