//! The disk server: one process that serves all the host's volumes, to its own VMs and to others'.

mod base;
mod clients;
mod layer;
mod nbd;
mod objects;
mod origin;
mod profiles;
mod requests;
#[cfg(test)]
mod tests;
mod volume;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};
use std::{fs, io};

use falsework_log::warning;
use parking_lot::{Mutex, RwLock};
use uuid::Uuid;

use self::objects::Objects;
use self::origin::Remote;
use self::volume::{Session, Volume};
use crate::documents::{Bulletin, Watched};
use crate::folders::{self, Folders};
use crate::orders::{self, Orders};
use crate::qos::gate::Gate;
use crate::report::{DisksReport, VolumeReport};
use crate::{Context, TICK, greeting};

const CHUNK_BYTES: u64 = 64 << 10;
const SECOND: Duration = Duration::from_secs(1);

#[derive(Debug)]
enum Error {
    /// The store cannot be had, or the host's disk is full. The work waits.
    Away(String),
    Broken(String),
    /// The session is over.
    Ended,
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    fn broken(cause: impl Display) -> Self {
        Self::Broken(cause.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => {
                Self::Away(error.to_string())
            }
            _ => Self::broken(error),
        }
    }
}

impl Display for Error {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Away(cause) | Self::Broken(cause) => cause.fmt(to),
            Self::Ended => "the disk is served elsewhere".fmt(to),
        }
    }
}

impl std::error::Error for Error {}

struct Server {
    folders: Folders,
    boot: Uuid,
    orders: RwLock<Arc<Orders>>,
    objects: Arc<Objects>,
    gate: Gate,
    /// With the interface that each stands behind.
    open: Mutex<BTreeMap<Uuid, (Arc<Volume>, Uuid)>>,
    reports: Mutex<BTreeMap<Uuid, VolumeReport>>,
}

pub fn serve(folders: Folders, listen: SocketAddr, cache_bytes: u64) -> io::Result<()> {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
    let store = Arc::new(Remote::default());
    let objects = Objects::new(store.clone(), folders.state.join("cache"), cache_bytes);
    let server = Arc::new(Server {
        boot: boot.trim().parse().map_err(io::Error::other)?,
        orders: RwLock::default(),
        objects: Arc::new(objects),
        gate: Gate::default(),
        open: Mutex::default(),
        reports: Mutex::default(),
        folders,
    });
    server.listen(listen)?;

    let mut orders = Watched::<Orders>::new(server.folders.orders());
    let mut bulletin = Bulletin::new(server.folders.disks_report());
    let mut stewards = BTreeMap::<Uuid, JoinHandle<()>>::new();
    let (mut meters, mut metered_at) = (Vec::new(), Instant::now());
    loop {
        let orders = orders.latest();
        store.follow(&orders);
        let shares = Vec::from_iter(orders.volumes.iter().map(|volume| volume.share));
        server.gate.configure(orders.disk_capacity, &shares);
        *server.orders.write() = orders.clone();
        stewards.retain(|_, steward| !steward.is_finished());
        for order in &orders.volumes {
            stewards.entry(order.id).or_insert_with(|| {
                let (server, order) = (server.clone(), order.clone());
                thread::spawn(move || server.look_after(order))
            });
        }
        if metered_at.elapsed() >= SECOND {
            (meters, metered_at) = (server.gate.meters(), Instant::now());
        }
        let volumes = server.reports.lock().values().cloned().collect();
        let meters = meters.clone();
        bulletin.post(&DisksReport { volumes, meters });
        thread::sleep(TICK);
    }
}

impl Server {
    fn listen(self: &Arc<Self>, address: SocketAddr) -> io::Result<()> {
        let hosts =
            TcpListener::bind(address).context(format_args!("cannot listen on {address}"))?;
        let machines = folders::listen(&self.folders.disks())?;
        let (for_hosts, server, objects) = (self.clone(), self.clone(), self.objects.clone());
        greeting::accept(hosts, move |greeting, far| {
            for_hosts.serve_host(&greeting, &far)
        });
        thread::spawn(move || {
            for qemu in machines.incoming().flatten() {
                let server = server.clone();
                thread::spawn(move || server.serve_machine(&qemu));
            }
        });
        thread::spawn(move || {
            loop {
                (objects.evict())
                    .unwrap_or_else(|error| warning!("cannot trim the cache: {error}"));
                thread::sleep(SECOND);
            }
        });
        Ok(())
    }

    fn orders(&self) -> Arc<Orders> {
        self.orders.read().clone()
    }

    fn attach(&self, volume: Uuid) -> Option<(Session, Uuid)> {
        let (volume, interface) = self.open.lock().get(&volume)?.clone();
        Some((volume.attach()?, interface))
    }

    /// Follows one volume's orders until it is discarded. If they cease, the last ones hold.
    fn look_after(&self, mut order: orders::Volume) {
        let (id, mut volume) = (order.id, None);
        loop {
            let orders = self.orders();
            if orders.discard.contains(&id) {
                break;
            } else if let Some(newer) = orders.volumes.iter().find(|it| it.id == id) {
                order.clone_from(newer);
            }
            let trouble = self.step(&mut volume, &order).err();
            self.note(id, volume.as_deref(), trouble.as_ref());
            thread::sleep(if trouble.is_some() { SECOND } else { TICK });
        }
        volume.inspect(|volume| volume.set_closed(true));
        self.open.lock().remove(&id);
        self.reports.lock().remove(&id);
    }

    fn step(&self, slot: &mut Option<Arc<Volume>>, order: &orders::Volume) -> Result<()> {
        let volume = match slot {
            Some(volume) => volume,
            // The agent is about to make its folder.
            None if order.is_new && !self.folders.volume(order.id).exists() => return Ok(()),
            None => {
                let (folder, objects) = (self.folders.volume(order.id), self.objects.clone());
                let volume = Arc::new(Volume::open(folder, self.boot, objects, order)?);
                let served = (volume.clone(), order.share.interface);
                self.open.lock().insert(order.id, served);
                if order.is_new {
                    let (given, objects) =
                        (self.folders.given_profile(order.id), self.objects.clone());
                    let root = order.root;
                    thread::spawn(move || profiles::follow(&given, &objects, &root.0));
                }
                slot.insert(volume)
            }
        };
        (volume.recording).save_if_over(&self.folders.recorded_profile(order.id));
        volume.follow(order)?;
        if volume
            .standing()
            .0
            .pending
            .is_some_and(|it| it.sent.is_none())
        {
            // A paused guest waits for word of the seal, and must not wait for the sending too.
            self.reports.lock().entry(order.id).and_modify(|report| {
                (report.sealed, report.root) = (volume.standing().0.sealed, None);
            });
        }
        volume.send(order.attempt)
    }

    fn note(&self, id: Uuid, volume: Option<&Volume>, trouble: Option<&Error>) {
        let (record, dirty_bytes) = volume.map(Volume::standing).unzip();
        let (root, attempt) = record.and_then(|it| it.pending?.sent).unzip();
        let report = VolumeReport {
            id,
            base: record.map(|it| it.base),
            sealed: record.map_or(0, |it| it.sealed),
            root,
            attempt: attempt.unwrap_or(0),
            dirty_bytes: dirty_bytes.unwrap_or(0),
            trouble: trouble.map(Error::to_string).unwrap_or_default(),
        };
        self.reports.lock().insert(id, report);
    }
}
