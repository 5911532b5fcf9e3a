//! Finds the VM's links, learns from each what it leads to, and gives it a thread.

use std::collections::{BTreeMap, btree_map::Entry};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use falsework_link::wire::Greeting;
use falsework_link::{Side, Sidecore, device};
use parking_lot::Mutex;

use crate::errands::{self, Errand};
use crate::files::{self, Connection};
use crate::{network, say};

const PAUSE: Duration = Duration::from_millis(200);
/// For the kernel to name the ports.
const PORT_PATIENCE: Duration = Duration::from_secs(10);
/// For a service that is starting.
const SERVICE_PATIENCE: Duration = Duration::from_secs(120);

/// What is at the other end of each slot's link.
type Peers = Mutex<BTreeMap<u8, Peer>>;

#[derive(Clone)]
enum Peer {
    Unknown,
    Files(Arc<Mutex<Connection>>),
    Network(Arc<Mutex<String>>),
}

/// Returns only with an error.
pub fn run() -> io::Result<()> {
    // They may be built in, and one that is lacking is named when it is needed.
    let _ = crate::run("modprobe -qa virtio_pci virtio_console fuse tun");
    let peers = Arc::<Peers>::default();
    let asked = peers.clone();
    let _alone = errands::listen(move |errand| match errand {
        Errand::Status => Ok(status(&asked)),
        Errand::Mount {
            tag,
            folder,
            options,
        } => mount(&asked, &tag, &folder, &options).map(|()| String::new()),
    })?;
    let (began, (failed, failures)) = (Instant::now(), std::sync::mpsc::channel());
    while began.elapsed() < PORT_PATIENCE {
        for slot in device::slots() {
            if let Entry::Vacant(place) = peers.lock().entry(slot) {
                place.insert(Peer::Unknown);
                let (peers, failed) = (peers.clone(), failed.clone());
                thread::spawn(move || failed.send(attend(slot, &peers)));
            }
        }
        if let Ok(failure) = failures.recv_timeout(PAUSE) {
            return failure;
        }
    }
    drop(failed);
    (failures.recv()).unwrap_or_else(|_| Err(io::Error::other("this VM has no link to a service")))
}

fn attend(slot: u8, peers: &Peers) -> io::Result<()> {
    let (mut link, mut sidecore) = (device::link(slot, Side::Client)?, Sidecore::new()?);
    sidecore.attend(&link)?;
    let greeting = loop {
        link.look();
        if let Some((greeting, _)) = link.receive(&mut Vec::new()) {
            break greeting;
        }
        sidecore.wait(&mut [&mut link], Duration::MAX);
    };
    // Whoever takes the link over is greeted again.
    link.renew();
    say!("link {slot} is connected");
    match greeting {
        Greeting::Files { .. } => {
            let connection = Arc::new(Mutex::new(Connection::new(link, sidecore)));
            peers.lock().insert(slot, Peer::Files(connection.clone()));
            loop {
                // Open files must be opened again soon after a restart, even if nothing uses them.
                connection.lock().connect();
                thread::sleep(PAUSE * 2);
            }
        }
        Greeting::Network { .. } => {
            let state = Arc::<Mutex<String>>::default();
            peers.lock().insert(slot, Peer::Network(state.clone()));
            network::run(link, sidecore, &state)
        }
    }
}

/// Each link, once all have answered or had their time.
fn settled(peers: &Peers) -> BTreeMap<u8, Peer> {
    let began = Instant::now();
    loop {
        let peers = peers.lock().clone();
        let is_unknown = |peer: &Peer| match peer {
            Peer::Unknown => true,
            Peer::Files(_) => false,
            Peer::Network(state) => state.lock().is_empty(),
        };
        let is_settled = !peers.is_empty() && peers.len() >= device::slots().len();
        if (is_settled && !peers.values().any(is_unknown)) || began.elapsed() > SERVICE_PATIENCE {
            return peers;
        }
        thread::sleep(PAUSE);
    }
}

fn status(peers: &Peers) -> String {
    let line = |(slot, peer)| match peer {
        Peer::Unknown => format!("{slot}\tits service has not answered\n"),
        Peer::Network(state) => format!("{slot}\tnetwork\t{}\n", state.lock()),
        Peer::Files(connection) => match connection.try_lock_for(Duration::from_secs(10)) {
            Some(mut it) => format!("{slot}\tfiles\t{}\t{}\n", it.tags().join(" "), it.counts),
            None => format!("{slot}\tfiles\tit waits for its service\n"),
        },
    };
    settled(peers).into_iter().map(line).collect()
}

fn mount(peers: &Peers, tag: &str, folder: &Path, options: &[String]) -> io::Result<()> {
    let (flags, mut all) = (files::flags(options)?, Vec::new());
    for peer in settled(peers).into_values() {
        if let Peer::Files(connection) = peer {
            let tags = connection.lock().tags();
            if tags.iter().any(|it| it == tag) {
                return files::mount(connection, tag, folder, flags);
            }
            all.extend(tags);
        }
    }
    Err(io::Error::other(match all.is_empty() {
        true => "no file service offers this VM a view".into(),
        false => format!(
            "no view has the tag {tag:?}; this VM has {}",
            all.join(", ")
        ),
    }))
}
