//! Makes each client's namespace, and keeps its firewall current.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use falsework_link::device;
use falsework_link::wire::control::{Brief, Card, FirewallRule, Seat};
use nix::sched::{CloneFlags, setns, unshare};

use super::firewall::ruleset;
use super::sockets::Room;
use crate::system::{run, run_with, within};

/// Set in each namespace. The buffers bound what one client's sockets can hold.
const SETTINGS: [(&str, &str); 7] = [
    ("ipv4/tcp_rmem", "4096 65536 524288"),
    ("ipv4/tcp_wmem", "4096 16384 524288"),
    ("ipv4/conf/all/arp_notify", "1"),
    ("ipv6/conf/default/accept_ra", "0"),
    ("ipv6/conf/default/accept_dad", "0"),
    ("ipv6/conf/all/accept_dad", "0"),
    ("ipv4/conf/all/accept_redirects", "0"),
];

#[derive(Clone)]
pub struct Namespace(Arc<File>);

impl Namespace {
    fn of_this_thread() -> io::Result<Self> {
        Ok(Self(File::open("/proc/thread-self/ns/net")?.into()))
    }

    /// The thread's new sockets and programs are in it from now on.
    pub fn enter(&self) -> io::Result<()> {
        Ok(setns(self.0.as_fd(), CloneFlags::CLONE_NEWNET)?)
    }
}

pub struct Usher {
    /// Where the kernel puts a new card.
    first: Namespace,
    namespaces: BTreeMap<u8, Namespace>,
    firewall: Vec<FirewallRule>,
    /// Whether every namespace has those rules.
    is_loaded: bool,
}

impl Usher {
    pub fn start() -> io::Result<Self> {
        run("modprobe -a nf_tables nft_ct nft_tproxy nft_reject_inet")?;
        Ok(Self {
            first: Namespace::of_this_thread()?,
            namespaces: BTreeMap::new(),
            firewall: Vec::new(),
            is_loaded: true,
        })
    }

    fn load_firewall(&self) -> io::Result<()> {
        run_with("nft -f /proc/self/fd/0", &ruleset(&self.firewall))
    }

    /// Brings a card to this thread's namespace.
    fn fetch_card(&self, name: &str) -> io::Result<()> {
        let here = rustix::thread::gettid().as_raw_nonzero();
        let fetch = || {
            self.first
                .enter()
                .and_then(|()| run(&format!("ip link set {name} netns {here}")))
        };
        thread::scope(|scope| scope.spawn(fetch).join().expect("a panic ends the process"))
    }

    /// Sets up the new namespace that this thread is in.
    fn furnish(&mut self, slot: u8, name: &str, card: &Card) -> io::Result<Room> {
        let namespace = Namespace::of_this_thread()?;
        for (name, value) in SETTINGS {
            fs::write(format!("/proc/sys/net/{name}"), value)?;
        }
        run("ip link set lo up")?;
        let room = Room::new(slot, namespace.clone(), card.clone())?;
        // Before the card can receive anything.
        self.load_firewall()?;
        self.fetch_card(name)?;
        configure(name, card)?;
        self.namespaces.insert(slot, namespace);
        Ok(room)
    }
}

impl crate::Usher for Usher {
    type Room = Room;

    fn follow(&mut self, brief: &Brief) -> io::Result<()> {
        (self.namespaces).retain(|slot, _| brief.seats.iter().any(|seat| seat.slot == *slot));
        if self.is_loaded && self.firewall == brief.firewall {
            return Ok(());
        }
        self.firewall.clone_from(&brief.firewall);
        // One that fails must not leave the rest with the old rules.
        let loaded = (self.namespaces.values())
            .map(|it| it.enter().and_then(|()| self.load_firewall()))
            .fold(Ok(()), Result::and);
        self.is_loaded = loaded.is_ok();
        loaded.and(self.first.enter())
    }

    fn prepare(&mut self, seat: &Seat, patience: Duration) -> io::Result<Room> {
        let card = seat
            .card
            .as_ref()
            .ok_or(io::Error::other("it has no card"))?;
        let name = within(patience, || card_name(seat.slot))?;
        unshare(CloneFlags::CLONE_NEWNET)?;
        let room = self.furnish(seat.slot, &name, card);
        // Also after a failure: the namespace then ends, and the kernel gives its card back.
        self.first.enter().and(room)
    }
}

fn configure(name: &str, card: &Card) -> io::Result<()> {
    run(&format!("ip link set {name} mtu {} up", card.mtu))?;
    for address in &card.addresses {
        run(&format!("ip address add {address} dev {name}"))?;
    }
    for route in &card.routes {
        let (to, gateway) = (route.to.trunc(), route.gateway);
        run(&format!("ip route replace {to} via {gateway} dev {name}"))?;
    }
    Ok(())
}

fn card_name(slot: u8) -> io::Result<String> {
    let parts = fs::read_dir(device::function(slot, 1))?.flatten();
    let mut cards =
        parts.filter_map(|part| fs::read_dir(part.path().join("net")).ok()?.next()?.ok());
    let card = cards
        .next()
        .ok_or(io::Error::other("its card has not appeared"))?;
    Ok(card.file_name().to_string_lossy().into())
}
