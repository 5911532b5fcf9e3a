//! One boot of a machine: its QEMU, from power-on to the guest's reset or its end.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde_json::json;
use uuid::Uuid;

use super::links;
use super::seed::{CONFIG_DRIVE, VARIABLES};
use super::tpm::Tpm;
use crate::folders::{self, Folders};
use crate::orders::{Machine, Power};
use crate::qemu::{Options, Qemu, quoted};
use crate::report::MachineState;
use crate::{Context, documents};

pub const FIRMWARE: &str = "/usr/share/OVMF/OVMF_CODE_4M.fd";
const BLANK_VARIABLES: &str = "/usr/share/OVMF/OVMF_VARS_4M.fd";
/// How long the guest's requests wait for a disk that is away: ten years.
const DISK_PATIENCE_SECONDS: u32 = 315_360_000;
/// The control plane gives a snapshot up well before this, so it ends only a pause that it forgot.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);
const PRESS_EVERY: Duration = Duration::from_secs(10);

pub struct Boot {
    pub id: Uuid,
    pub state: MachineState,
    qemu: Qemu,
    tpm: Option<Tpm>,
    told: (Power, Instant),
    /// As QEMU names why the guest ended.
    reason: String,
}

pub enum End {
    Reset,
    SwitchedOff,
    Crashed(String),
}

/// Where each boot's QEMU finds the console.
pub fn serial_socket(folders: &Folders, machine: Uuid) -> PathBuf {
    folders.running(machine).join("serial")
}

impl Boot {
    /// What must be there first, and is not yet.
    pub fn lacks(
        folders: &Folders,
        machine: &Machine,
        client: Option<&Path>,
    ) -> Option<&'static str> {
        if !folders.seed(machine.id, machine.seed).exists() {
            Some("its config drive")
        } else if !folders.disks().exists() {
            Some("the disk server")
        } else if !machine
            .views
            .iter()
            .all(|view| folders.view(view.mount).exists())
        {
            Some("its views")
        } else if client.is_some_and(|volume| !volume.exists()) {
            Some("the service image")
        } else {
            None
        }
    }

    pub fn start(folders: &Folders, machine: &Machine, client: Option<&Path>) -> io::Result<Self> {
        let (seed, running) = (
            folders.seed(machine.id, machine.seed),
            folders.running(machine.id),
        );
        let (id, mut options) = (
            Uuid::new_v4(),
            Options::new(machine.cpus, machine.memory_bytes),
        );
        let memory = format!(
            "memory-backend-memfd,id=memory,share=on,size={}",
            machine.memory_bytes
        );
        let spare = quoted(&running.join("com4"));
        options
            .add("-uuid", machine.id)
            .add(
                "-machine",
                "q35,memory-backend=memory,i8042=off,sata=off,smbus=off",
            )
            .add("-object", memory)
            // Waking from sleep would let a guest start its PCRs anew.
            .add("-global", "ICH9-LPC.disable_s3=1")
            .add("-device", "virtio-rng-pci")
            .connect("console", &serial_socket(folders, machine.id))
            .add("-device", "isa-serial,index=0,chardev=console")
            .add(
                "-chardev",
                format_args!("socket,id=spare,path={spare},server=on,wait=off"),
            )
            .add("-device", "isa-serial,index=3,chardev=spare");
        add_disks(&mut options, folders, machine, &seed);
        links::add(&mut options, folders, machine, id, client)?;
        for port in &machine.ports {
            options.card(folders, port);
        }
        for view in &machine.views {
            let (id, tag) = (format!("v{}", view.mount), &view.tag);
            let device = format!("vhost-user-fs-pci,chardev={id},tag={tag},queue-size=1024");
            options
                .connect(id, &folders.view(view.mount))
                .add("-device", device);
        }
        // A BIOS does not measure the kernel, so its TPM would vouch for nothing.
        let tpm = (machine.is_uefi).then(|| add_uefi(&mut options, &seed, &running));
        Ok(Self {
            id,
            state: MachineState::Waiting,
            tpm: tpm.transpose()?,
            qemu: options.start()?,
            told: (Power::On, Instant::now()),
            reason: String::new(),
        })
    }

    pub fn measurement(&self) -> Option<String> {
        self.tpm.as_ref()?.measurement()
    }

    /// Whether it still runs.
    pub fn follow(&mut self, power: Power) -> bool {
        let has_ended = self.qemu.has_ended();
        for message in self.qemu.messages() {
            match message["event"].as_str().or(message["id"].as_str()) {
                Some("qmp_capabilities" | "RESUME") => self.state = MachineState::Running,
                Some("STOP") => self.state = MachineState::Paused,
                Some("SHUTDOWN") => self.reason = message["data"]["reason"].to_string(),
                _ => {}
            }
        }
        let (told, at) = self.told;
        let is_due = match power {
            Power::Paused => self.state == MachineState::Paused && at.elapsed() > LONGEST_PAUSE,
            // A guest that is still booting does not notice its button.
            Power::ShuttingDown => at.elapsed() > PRESS_EVERY,
            Power::On | Power::Off => false,
        };
        if (power != told || is_due) && self.state != MachineState::Waiting {
            let pauses = power == Power::Paused && told != power;
            self.qemu
                .send(if pauses { "stop" } else { "cont" }, json!({}));
            if power == Power::ShuttingDown {
                self.qemu.send("system_powerdown", json!({}));
            }
            self.told = (power, Instant::now());
        }
        !has_ended
    }

    pub fn end(self) -> End {
        match self.reason.trim_matches('"') {
            "guest-reset" => End::Reset,
            "guest-shutdown" => End::SwitchedOff,
            _ => End::Crashed(self.qemu.cause()),
        }
    }
}

fn add_disks(options: &mut Options, folders: &Folders, machine: &Machine, seed: &Path) {
    let disk = json!({
        "driver": "nbd",
        "node-name": "root",
        "server": {"type": "unix", "path": folders.disks()},
        "export": machine.id,
        "reconnect-delay": DISK_PATIENCE_SECONDS,
        "discard": "unmap",
    });
    let sector = machine.sector_size;
    let sizes = format!("logical_block_size={sector},physical_block_size={sector}");
    let drive = quoted(&seed.join(CONFIG_DRIVE));
    options
        .add("-blockdev", disk)
        .add(
            "-device",
            format_args!("virtio-blk-pci,drive=root,serial=root,bootindex=0,{sizes}"),
        )
        .add(
            "-drive",
            format_args!("if=none,id=seed,format=raw,readonly=on,file={drive}"),
        )
        .add("-device", "virtio-blk-pci,drive=seed,serial=config-2");
}

fn add_uefi(options: &mut Options, seed: &Path, running: &Path) -> io::Result<Tpm> {
    let (variables, socket) = (seed.join(VARIABLES), running.join("tpm"));
    if !variables.exists() {
        documents::store(
            &variables,
            &fs::read(BLANK_VARIABLES).context(BLANK_VARIABLES)?,
        )?;
    }
    options
        .add(
            "-drive",
            format_args!("if=pflash,format=raw,readonly=on,file={FIRMWARE}"),
        )
        .add(
            "-drive",
            format_args!("if=pflash,format=raw,file={}", quoted(&variables)),
        )
        .connect("tpm", &socket)
        .add("-tpmdev", "emulator,id=tpm,chardev=tpm")
        .add("-device", "tpm-crb,tpmdev=tpm");
    Tpm::start(seed, folders::listen(&socket)?)
}
