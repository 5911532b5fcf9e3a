//! Where a host's files lie.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use uuid::Uuid;

use crate::Context;

/// Leaves room for an id and a name within the 107 bytes that a socket's path may have.
const LONGEST_RUN_FOLDER: usize = 56;

#[derive(Clone, clap::Args)]
pub struct Folders {
    /// Holds the VMs' disks, and the cache of images
    #[arg(
        long = "folder",
        global = true,
        value_name = "DIR",
        env = "FALSEWORK_HOST_FOLDER",
        default_value = "/var/lib/falsework-host"
    )]
    pub state: PathBuf,
    /// Holds sockets and shared memory, so it belongs on a tmpfs
    #[arg(
        long = "run-folder",
        global = true,
        value_name = "DIR",
        env = "FALSEWORK_HOST_RUN_FOLDER",
        default_value = "/run/falsework-host"
    )]
    pub run: PathBuf,
}

impl Folders {
    /// Makes them, and gives their absolute paths.
    pub fn create(self) -> io::Result<Self> {
        for name in ["cache", "machines", "releases", "views", "volumes"] {
            make(&self.state.join(name))?;
        }
        for name in ["ports", "views"] {
            make(&self.run.join(name))?;
        }
        let (state, run) = (self.state.canonicalize()?, self.run.canonicalize()?);
        if run.as_os_str().len() > LONGEST_RUN_FOLDER {
            let limit = format!("--run-folder may have at most {LONGEST_RUN_FOLDER} bytes");
            return Err(io::Error::other(limit));
        }
        Ok(Self { state, run })
    }

    pub fn orders(&self) -> PathBuf {
        self.state.join("orders.json")
    }

    pub fn volume(&self, id: Uuid) -> PathBuf {
        self.state.join(format!("volumes/{id}"))
    }

    /// The boot profile that the control plane has for a volume.
    pub fn given_profile(&self, volume: Uuid) -> PathBuf {
        self.volume(volume).join("given-profile.json")
    }

    /// That of the volume's own first boot, until the control plane has it.
    pub fn recorded_profile(&self, volume: Uuid) -> PathBuf {
        self.volume(volume).join("recorded-profile.json")
    }

    /// What a machine or a service keeps across a restart of the host.
    pub fn machine(&self, id: Uuid) -> PathBuf {
        self.state.join(format!("machines/{id}"))
    }

    /// The config drive, firmware settings and TPM of one installation. It appears whole.
    pub fn seed(&self, machine: Uuid, seed: Uuid) -> PathBuf {
        self.machine(machine).join(seed.to_string())
    }

    /// The files of one service image. It appears whole.
    pub fn release(&self, digest: &str) -> PathBuf {
        self.state.join("releases").join(digest)
    }

    /// The sockets of a machine or a service.
    pub fn running(&self, id: Uuid) -> PathBuf {
        self.run.join(id.to_string())
    }

    /// Wherever a machine, a service or a volume may have files.
    pub fn all_of(&self, id: Uuid) -> [PathBuf; 3] {
        [self.running(id), self.machine(id), self.volume(id)]
    }

    pub fn report(&self, id: Uuid) -> PathBuf {
        self.running(id).join("report.json")
    }

    pub fn console(&self, id: Uuid) -> PathBuf {
        self.running(id).join("console")
    }

    pub fn port(&self, id: Uuid) -> PathBuf {
        self.run.join(format!("ports/{id}"))
    }

    pub fn view(&self, mount: Uuid) -> PathBuf {
        self.run.join(format!("views/{mount}"))
    }

    pub fn disks(&self) -> PathBuf {
        self.run.join("disks")
    }

    pub fn disks_report(&self) -> PathBuf {
        self.run.join("disks.json")
    }

    pub fn switch_report(&self) -> PathBuf {
        self.run.join("switch.json")
    }
}

/// Makes a folder that only this user may enter.
pub fn make(folder: &Path) -> io::Result<()> {
    (DirBuilder::new().recursive(true).mode(0o700).create(folder))
        .context(format_args!("cannot make {}", folder.display()))
}

/// Makes the names in a folder durable.
pub fn sync(folder: &Path) -> io::Result<()> {
    fs::File::open(folder)?.sync_all()
}

/// Listens in the place of whatever listened there before.
pub fn listen(path: &Path) -> io::Result<UnixListener> {
    let _ = fs::remove_file(path);
    UnixListener::bind(path).context(format_args!("cannot listen on {}", path.display()))
}
