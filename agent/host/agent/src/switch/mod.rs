//! The switch: one thread that moves the frames of all the host's cards.
//!
//! It learns nothing, since it knows each card's MAC, and so a restart loses only frames in flight.

mod cable;
mod filter;
#[cfg(test)]
mod tests;
mod uplink;

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use uuid::Uuid;

use self::cable::Cable;
use self::uplink::Uplink;
use crate::TICK;
use crate::documents::{Bulletin, Watched};
use crate::folders::Folders;
use crate::orders::{Capacity, Orders, Port};
use crate::qos::{Arbiter, Turn};
use crate::report::SwitchReport;

/// The most frames that move one way before the other way has its turn.
const BATCH: usize = 256;
const REPORT_EVERY: Duration = Duration::from_secs(1);

pub fn run(folders: &Folders, uplink: Option<&str>) -> io::Result<()> {
    let mut orders = Watched::<Orders>::new(folders.orders());
    let mut bulletin = Bulletin::new(folders.switch_report());
    let mut switch = Switch::default();
    loop {
        let mut trouble = String::new();
        if let (Some(name), None) = (uplink, &switch.uplink) {
            switch.uplink = (Uplink::open(name).map_err(|it| trouble = it.to_string())).ok();
        }
        let meters = switch.arbiter.meters(Instant::now());
        bulletin.post(&SwitchReport { meters, trouble });
        for _ in 0..REPORT_EVERY.div_duration_f32(TICK) as usize {
            let orders = orders.latest();
            switch.follow(folders, orders.network_capacity, orders.ports());
            switch.work_until(Instant::now() + TICK);
        }
    }
}

#[derive(Default)]
struct Switch {
    /// By the id of their interface.
    plugs: HashMap<Uuid, Plug>,
    uplink: Option<Uplink>,
    arbiter: Arbiter,
}

struct Plug {
    port: Port,
    cable: Cable,
}

impl Switch {
    fn follow<'o>(
        &mut self,
        folders: &Folders,
        capacity: Capacity,
        ports: impl Iterator<Item = &'o Port>,
    ) {
        let (mut old, mut shares) = (std::mem::take(&mut self.plugs), Vec::new());
        for port in ports {
            let cable = old.remove(&port.share.interface).map(|plug| plug.cable);
            if let Some(cable) = cable.or_else(|| Cable::connect(&folders.port(port.id)).ok()) {
                let port = port.clone();
                self.plugs
                    .insert(port.share.interface, Plug { port, cable });
            }
            shares.push(port.share);
        }
        self.arbiter.configure(capacity, &shares, Instant::now());
    }

    fn work_until(&mut self, end: Instant) {
        let mut buffer = vec![0; 64 << 10];
        while let Some(left) = end.checked_duration_since(Instant::now()) {
            self.bring_in(&mut buffer);
            let pause = self.send_out(&mut buffer);
            self.wait(pause.min(left));
        }
    }

    fn bring_in(&mut self, buffer: &mut [u8]) {
        for _ in 0..BATCH {
            match self.uplink.as_mut().and_then(|it| it.receive(buffer)) {
                Some((vlan, frame)) => self.deliver(vlan, frame),
                None => return,
            };
        }
    }

    /// Moves the guests' frames as QoS allows. Returns how long it has nothing more to do.
    fn send_out(&mut self, buffer: &mut [u8]) -> Duration {
        for _ in 0..BATCH {
            let now = Instant::now();
            let waiting = (self.plugs.iter()).filter(|(_, plug)| plug.cable.frame().is_some());
            let id = match self.arbiter.turn(waiting.map(|(id, _)| *id), now) {
                Turn::Of(id) => id,
                Turn::Wait(delay) => return delay,
                Turn::Idle => return Duration::MAX,
            };
            let Plug { port, cable } = self.plugs.get_mut(&id).expect("it was waiting");
            let (frame, vlan) = (cable.frame().expect("it was waiting"), port.vlan);
            let (length, is_allowed) = (frame.len(), filter::may_send(port, frame));
            if is_allowed {
                buffer[..length].copy_from_slice(frame);
            }
            cable.drop_frame();
            // So that one who has more does not lose the next turn. `wait` notices an error.
            let _ = cable.receive();
            self.arbiter.charge(id, length as u64, now);
            self.arbiter.set_busy(id, cable.frame().is_some(), now);
            if is_allowed
                && !self.deliver(vlan, &buffer[..length])
                && let Some(uplink) = &mut self.uplink
            {
                uplink.send(vlan, &buffer[..length]);
            }
        }
        Duration::ZERO
    }

    /// Whether the frame was for one of the host's cards, and for nobody else.
    fn deliver(&mut self, vlan: Option<u16>, frame: &[u8]) -> bool {
        let Some(to) = frame.first_chunk::<6>() else {
            return false;
        };
        let (is_for_many, mut was_local) = (to[0] & 1 != 0, false);
        for Plug { port, cable } in self.plugs.values_mut() {
            if port.vlan == vlan && (is_for_many || port.mac == *to) {
                was_local = !is_for_many;
                if filter::may_hear(port, frame) {
                    cable.deliver(frame);
                }
            }
        }
        was_local
    }

    /// Sends what is queued, sleeps until there is more to do, and drops the cables that have ended.
    fn wait(&mut self, pause: Duration) {
        let mut ended = Vec::new();
        for (id, plug) in &mut self.plugs {
            ended.extend(plug.cable.flush().is_err().then_some(*id));
        }
        let cables = self.plugs.values().map(|plug| plug.cable.interest());
        let uplink = self.uplink.iter().map(|it| (it.fd(), PollFlags::IN));
        let watched = cables.chain(uplink);
        let mut watched = Vec::from_iter(watched.map(|(fd, it)| PollFd::from_borrowed_fd(fd, it)));
        let _ = poll(&mut watched, Timespec::try_from(pause).ok().as_ref());
        let events = Vec::from_iter(watched.iter().map(PollFd::revents));

        let (now, is_over) = (Instant::now(), PollFlags::HUP | PollFlags::ERR);
        if (events.get(self.plugs.len())).is_some_and(|it| it.intersects(is_over)) {
            self.uplink = None;
        }
        for ((id, Plug { cable, .. }), events) in self.plugs.iter_mut().zip(events) {
            let is_readable = events.contains(PollFlags::IN);
            if events.intersects(is_over) || (is_readable && cable.receive().is_err()) {
                ended.push(*id);
            } else if is_readable {
                self.arbiter.set_busy(*id, cable.frame().is_some(), now);
            }
        }
        for id in ended {
            self.plugs.remove(&id);
            self.arbiter.set_busy(id, false, now);
        }
    }
}
