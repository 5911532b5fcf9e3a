//! The agent itself: it passes orders down and reports up, and sees that the other processes run.

mod control_plane;
mod hardware;
mod old_images;
mod processes;
mod reporter;
mod supplies;

use std::collections::HashMap;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use clap::value_parser;
use falsework_log::{info, warning};
use parking_lot::Mutex;
use rustix::fs::FallocateFlags;
use serde_json::Value;
use uuid::Uuid;

use self::control_plane::ControlPlane;
use self::hardware::Hardware;
use self::processes::Processes;
use self::reporter::Report;
use crate::documents::{self, Watched};
use crate::folders::{self, Folders};
use crate::orders::Orders;
use crate::{Context, TICK, greeting, qemu};

const SYNC_EVERY: Duration = Duration::from_secs(1);
const BALLAST_BYTES: u64 = 32 << 20;
const NO_ROOM: &str = "cannot store its orders";

#[derive(clap::Args)]
pub struct Settings {
    /// The control plane
    #[arg(long, env = "FALSEWORK_URL", value_parser = url)]
    url: String,
    /// From `falsework host create`, and needed only until the host has joined. Set the variable:
    /// anyone can read a command line
    #[arg(long, env = "FALSEWORK_HOST_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Where other hosts and the control plane reach this one
    #[arg(long, env = "FALSEWORK_HOST_ADDRESS")]
    address: IpAddr,
    /// For disks. The next port is for serial consoles
    #[arg(long, env = "FALSEWORK_HOST_PORT", default_value_t = 7490, value_parser = value_parser!(u16).range(1..65535))]
    port: u16,
    /// A tap of this user's, in a bridge with the tenants' networks. Without one, VMs reach only
    /// those on this host
    #[arg(long, value_name = "TAP", env = "FALSEWORK_HOST_UPLINK")]
    uplink: Option<String>,
    /// Disk space for images, in MiB
    #[arg(long, value_name = "N", env = "FALSEWORK_HOST_CACHE_MIB", default_value_t = 16384, value_parser = value_parser!(u32).range(16..))]
    cache_mib: u32,
}

struct Agent {
    folders: Folders,
    settings: Settings,
    program: PathBuf,
    has_kvm: bool,
    control_plane: Arc<ControlPlane>,
    orders: Watched<Orders>,
    processes: Processes,
    /// For each machine that is off, the start after which its firmware was last reported.
    saved: HashMap<Uuid, u64>,
}

pub fn run(folders: Folders, settings: Settings) -> io::Result<()> {
    if rustix::process::geteuid().is_root() {
        return Err(io::Error::other(
            "VMs must not run as root, so start it as a user of its own",
        ));
    }
    let folders = folders.create()?;
    let Some(_alone) = processes::claim(&folders.state.join("agent.lock"))? else {
        return Err(io::Error::other("another agent is using the folder"));
    };
    let control_plane = Arc::new(ControlPlane::new(
        &settings.url,
        &folders.state.join("secret"),
    )?);
    serve_consoles(
        folders.clone(),
        (settings.address, settings.port + 1).into(),
    )?;
    let supplied = (folders.clone(), control_plane.clone());
    thread::spawn(move || supplies::keep_fetching(supplied.0, supplied.1));
    let mut agent = Agent {
        orders: Watched::new(folders.orders()),
        folders,
        settings,
        program: env::current_exe()?,
        has_kvm: qemu::has_kvm(),
        control_plane,
        processes: Processes::default(),
        saved: HashMap::new(),
    };

    let (mut last_states, mut synced_at, mut last_error) = (Value::Null, Instant::now(), None);
    loop {
        let orders = agent.orders.latest();
        let trouble = agent
            .carry_out(&orders)
            .and_then(|()| hardware::check_software());
        let trouble = trouble.err().map(|it| it.to_string());
        let trouble = trouble.or(last_error
            .clone()
            .filter(|it: &String| it.starts_with(NO_ROOM)));
        let report = Report::gather(&agent.folders, &agent.settings, &orders, trouble);
        // What somebody may be waiting for is told at once.
        let states = report.news();
        if states != last_states || synced_at.elapsed() >= SYNC_EVERY {
            let error = agent.sync(&orders, report).err().map(|it| it.to_string());
            if error != last_error {
                match &error {
                    Some(error) => warning!("{error}"),
                    None => info!("the control plane answers"),
                }
            }
            (last_states, synced_at, last_error) = (states, Instant::now(), error);
        }
        thread::sleep(TICK);
    }
}

impl Agent {
    /// One failure holds up nothing else.
    fn carry_out(&mut self, orders: &Orders) -> io::Result<()> {
        let Settings {
            address,
            port,
            cache_mib,
            ..
        } = self.settings;
        let listen = SocketAddr::from((address, port)).to_string();
        let switch = Vec::from_iter(self.settings.uplink.clone());
        let mut outcomes = vec![
            self.keep(
                "disks",
                self.folders.run.join("disks.lock"),
                &[listen, cache_mib.to_string()],
            ),
            self.keep("switch", self.folders.run.join("switch.lock"), &switch),
            self.keep_host_manager(orders),
        ];
        for volume in orders.volumes.iter().filter(|volume| volume.is_new) {
            let made = folders::make(&self.folders.volume(volume.id));
            outcomes.push(made.and_then(|()| folders::sync(&self.folders.state.join("volumes"))));
        }
        let machines = orders.machines.iter().map(|it| ("machine", it.id));
        for (role, id) in machines.chain(orders.services.iter().map(|it| ("service", it.id))) {
            let running = self.folders.running(id);
            let made = folders::make(&self.folders.machine(id)).and(folders::make(&running));
            outcomes
                .push(made.and_then(|()| self.keep(role, running.join("lock"), &[id.to_string()])));
        }
        outcomes.extend(orders.discard.iter().map(|id| self.discard(*id)));
        outcomes.into_iter().collect()
    }

    fn keep(&mut self, role: &str, lock: PathBuf, arguments: &[String]) -> io::Result<()> {
        let Folders { state, run } = &self.folders;
        self.processes
            .keep(lock, &self.program, |command: &mut Command| {
                command
                    .env("FALSEWORK_HOST_FOLDER", state)
                    .env("FALSEWORK_HOST_RUN_FOLDER", run);
                command
                    .env("FALSEWORK_URL", &self.settings.url)
                    .arg(role)
                    .args(arguments)
            })
    }

    /// Once it has been needed it is always run, since it may hold writes that have not landed.
    fn keep_host_manager(&mut self, orders: &Orders) -> io::Result<()> {
        let folder = self.folders.state.join("views");
        let (sockets, program) = (
            folder.join("sockets"),
            self.program.with_file_name("falsework-views"),
        );
        if !sockets.is_symlink() {
            if orders
                .machines
                .iter()
                .all(|machine| machine.views.is_empty())
            {
                return Ok(());
            }
            std::os::unix::fs::symlink(self.folders.run.join("views"), sockets)?;
        }
        fs::metadata(&program).context(format_args!("views need {}", program.display()))?;
        self.processes
            .keep(self.folders.run.join("views.lock"), program, |command| {
                (command
                    .env_clear()
                    .envs(env::vars_os().filter(|(name, _)| name == "FALSEWORK_LOG_FORMAT"))
                    .env("FALSEWORK_AGENT_TOKEN", &self.control_plane.secret))
                .args(["--name", &orders.file_host, "--listen", "127.0.0.1:0"])
                .args([
                    "--url",
                    &self.settings.url,
                    "--store-url",
                    &orders.store_url,
                ])
                .arg("--folder")
                .arg(folder)
            })
    }

    /// A keeper sees the order too, and its files go once it has ended.
    fn discard(&self, id: Uuid) -> io::Result<()> {
        let running = self.folders.running(id);
        if running.exists() && processes::claim(&running.join("lock"))?.is_none() {
            return Ok(());
        }
        let mut folders = self.folders.all_of(id).into_iter().filter(|it| it.exists());
        folders.try_for_each(fs::remove_dir_all)
    }

    fn sync(&mut self, orders: &Orders, mut report: Report) -> io::Result<()> {
        report.hardware = Some(Hardware::survey(&self.folders.state, self.has_kvm)?);
        let saved = report.add_firmware(&self.folders, orders, &self.saved);
        let answer = match (self.control_plane.sync(&report), &self.settings.token) {
            (Err(error), Some(token)) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.control_plane.join(token.trim())?;
                self.control_plane.sync(&report)
            }
            (answer, _) => answer,
        }?;
        self.saved = saved;
        let text = answer.to_string();
        let new = documents::parse::<Orders>(answer).context("the orders are malformed")?;
        if new != *orders {
            self.store_orders(&text)?;
            log_power_changes(orders, &new);
        }
        Ok(())
    }

    /// A full disk must not keep out the very orders that would free it.
    fn store_orders(&self, text: &str) -> io::Result<()> {
        let (path, ballast) = (self.folders.orders(), self.folders.state.join("ballast"));
        let stored = documents::store(&path, text.as_bytes()).or_else(|_| {
            let _ = fs::remove_file(&ballast);
            documents::store(&path, text.as_bytes())
        });
        if rustix::fs::statvfs(&self.folders.state)
            .is_ok_and(|it| it.f_bavail * it.f_frsize > 4 * BALLAST_BYTES)
            && !ballast.exists()
        {
            let _ = rustix::fs::fallocate(
                fs::File::create(ballast)?,
                FallocateFlags::empty(),
                0,
                BALLAST_BYTES,
            );
        }
        stored.context(NO_ROOM)
    }
}

fn log_power_changes(old: &Orders, new: &Orders) {
    for machine in &new.machines {
        let before = old.machine(machine.id).map(|it| (it.power, it.start));
        if before != Some((machine.power, machine.start)) {
            info!(for &machine.request_id, "machine {} is to be {:?}", machine.id, machine.power);
        }
    }
}

fn serve_consoles(folders: Folders, address: SocketAddr) -> io::Result<()> {
    let listener =
        TcpListener::bind(address).context(format_args!("cannot listen on {address}"))?;
    let orders = Mutex::new(Watched::<Orders>::new(folders.orders()));
    greeting::accept(listener, move |greeting, far| {
        let orders = orders.lock().latest();
        if orders
            .machine(greeting.id)
            .is_some_and(|it| greeting.has_key(&it.key))
        {
            greeting::join(&UnixStream::connect(folders.console(greeting.id))?, &far);
        }
        Ok(())
    });
    Ok(())
}

fn url(text: &str) -> Result<String, &'static str> {
    (text.starts_with("http://") && text.parse::<ureq::http::Uri>().is_ok())
        .then(|| text.trim_end_matches('/').into())
        .ok_or("it is not an http:// address")
}
