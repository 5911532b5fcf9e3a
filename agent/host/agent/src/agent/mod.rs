//! The agent itself: it passes orders down and reports up, and sees that the other processes run.

mod control_plane;
mod hardware;
mod processes;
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
use parking_lot::Mutex;
use serde_json::{Value, json};
use uuid::Uuid;

use self::control_plane::ControlPlane;
use self::hardware::Hardware;
use self::processes::Processes;
use crate::documents::{self, Watched};
use crate::folders::{self, Folders};
use crate::machine::seed::Firmware;
use crate::orders::Orders;
use crate::report::{DisksReport, MachineReport, MachineState, ServiceReport, SwitchReport};
use crate::{Context, TICK, greeting, qemu, say};

const SYNC_EVERY: Duration = Duration::from_secs(1);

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
        let report = agent.report(&orders, trouble.err());
        // What somebody may be waiting for is told at once.
        let states = json!([report["machines"], report["discarded"], seals(&report)]);
        if states != last_states || synced_at.elapsed() >= SYNC_EVERY {
            let error = agent.sync(&orders, report).err().map(|it| it.to_string());
            if error != last_error {
                say!(
                    "{}",
                    error.as_deref().unwrap_or("the control plane answers")
                );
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
        let folders = self.folders_of(id).into_iter().filter(|it| it.exists());
        folders.map(fs::remove_dir_all).collect()
    }

    fn folders_of(&self, id: Uuid) -> [PathBuf; 3] {
        [
            self.folders.running(id),
            self.folders.machine(id),
            self.folders.volume(id),
        ]
    }

    fn report(&self, orders: &Orders, trouble: Option<io::Error>) -> Value {
        let disks: DisksReport = documents::read(&self.folders.disks_report()).unwrap_or_default();
        let switch: SwitchReport =
            documents::read(&self.folders.switch_report()).unwrap_or_default();
        let machines = (orders.machines.iter())
            .filter_map(|it| documents::read::<MachineReport>(&self.folders.report(it.id)).ok());
        let services = (orders.services.iter())
            .filter_map(|it| documents::read::<ServiceReport>(&self.folders.report(it.id)).ok());
        let is_gone = |id: &&Uuid| !self.folders_of(**id).iter().any(|it| it.exists());
        json!({
            "address": self.settings.address,
            "port": self.settings.port,
            "trouble": trouble.map_or(switch.trouble, |it| it.to_string()),
            "machines": Vec::from_iter(machines),
            "services": Vec::from_iter(services),
            "volumes": disks.volumes,
            "meters": ([disks.meters, switch.meters].concat()),
            "discarded": Vec::from_iter(orders.discard.iter().filter(is_gone)),
        })
    }

    fn sync(&mut self, orders: &Orders, mut report: Value) -> io::Result<()> {
        report["hardware"] = json!(Hardware::survey(&self.folders.state, self.has_kvm)?);
        let saved = self.add_firmware(orders, &mut report)?;
        let answer = match (self.control_plane.sync(&report), &self.settings.token) {
            (Err(error), Some(token)) if error.kind() == io::ErrorKind::PermissionDenied => {
                self.control_plane.join(token.trim())?;
                self.control_plane.sync(&report)
            }
            (answer, _) => answer,
        }?;
        self.saved = saved;
        let text = answer.to_string();
        if documents::parse::<Orders>(answer).context("the orders are malformed")? != *orders {
            documents::store(&self.folders.orders(), text.as_bytes())?;
        }
        Ok(())
    }

    /// The first report that a machine is off also has what it would need on another host.
    fn add_firmware(&self, orders: &Orders, report: &mut Value) -> io::Result<HashMap<Uuid, u64>> {
        let mut saved = HashMap::new();
        for entry in report["machines"].as_array_mut().into_iter().flatten() {
            let MachineReport {
                id, start, state, ..
            } = serde_json::from_value(entry.clone())?;
            let machine = orders
                .machine(id)
                .filter(|it| it.start == start && state == MachineState::Off);
            let folder = machine.map(|it| self.folders.seed(id, it.seed));
            if let Some(folder) = folder.filter(|folder| folder.exists()) {
                if self.saved.get(&id) != Some(&start) {
                    entry["firmware"] = json!(Firmware::read(&folder)?);
                }
                saved.insert(id, start);
            }
        }
        Ok(saved)
    }
}

fn seals(report: &Value) -> Value {
    let volumes = report["volumes"].as_array().into_iter().flatten();
    volumes
        .map(|it| json!([it["sealed"], it["root"], it["base"]]))
        .collect()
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
