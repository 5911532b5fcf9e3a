//! Fetches the files that orders only name: each machine's seed, each volume's boot profile, and
//! the services' images.

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use falsework_log::warning;
use serde_json::Value;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::control_plane::ControlPlane;
use super::old_images::{OldImages, SWEEP_EVERY};
use crate::TICK;
use crate::documents::{self, Watched};
use crate::folders::{self, Folders};
use crate::machine::seed::Seed;
use crate::orders::{Machine, Orders};

/// A release's digest is the SHA-256 of these, one after another.
const RELEASE_FILES: [&str; 3] = ["kernel", "initramfs", "client.img"];
const RETRY_AFTER: Duration = Duration::from_secs(1);

pub fn keep_fetching(folders: Folders, control_plane: Arc<ControlPlane>) {
    let mut orders = Watched::<Orders>::new(folders.orders());
    let (mut old_images, mut swept_at) = (OldImages::default(), Instant::now());
    loop {
        let orders = orders.latest();
        if swept_at.elapsed() >= SWEEP_EVERY {
            swept_at = Instant::now();
            (old_images.sweep(&folders, &orders))
                .unwrap_or_else(|error| warning!("cannot look for old service images: {error}"));
        }
        let seeds = orders
            .machines
            .iter()
            .map(|it| seed(&folders, &control_plane, it));
        let releases =
            (orders.services.iter()).map(|it| release(&folders, &control_plane, &it.release));
        let profiles = (orders.volumes.iter()).map(|it| profile(&folders, &control_plane, it.id));
        let failures = profiles
            .chain(seeds)
            .chain(releases)
            .filter_map(Result::err);
        let failures = failures.inspect(|error| warning!("{error}")).count();
        thread::sleep(if failures > 0 { RETRY_AFTER } else { TICK });
    }
}

fn seed(folders: &Folders, control_plane: &ControlPlane, machine: &Machine) -> io::Result<()> {
    let (folder, home) = (
        folders.seed(machine.id, machine.seed),
        folders.machine(machine.id),
    );
    if folder.exists() || !home.exists() {
        return Ok(());
    }
    let answer = control_plane.get(&format!("seeds/{}", machine.seed))?;
    documents::parse::<Seed>(serde_json::from_slice(&answer)?)?.unpack(&folder)?;
    // Those of the installations before.
    let others = fs::read_dir(home)?.flatten().map(|entry| entry.path());
    others
        .filter(|it| it.is_dir() && *it != folder)
        .try_for_each(fs::remove_dir_all)
}

/// Also hands in the one that was recorded.
fn profile(folders: &Folders, control_plane: &ControlPlane, volume: Uuid) -> io::Result<()> {
    let (given, recorded) = (
        folders.given_profile(volume),
        folders.recorded_profile(volume),
    );
    let route = || format!("profiles/{volume}");
    if folders.volume(volume).exists() && !given.exists() {
        documents::store(&given, &control_plane.get(&route())?)?;
    }
    if recorded.exists() {
        control_plane.tell(&route(), &documents::read::<Value>(&recorded)?)?;
        fs::remove_file(recorded)?;
    }
    Ok(())
}

fn release(folders: &Folders, control_plane: &ControlPlane, digest: &str) -> io::Result<()> {
    let folder = folders.release(digest);
    if folder.exists() {
        return Ok(());
    }
    let parent = folders.release("");
    let (draft, mut hasher) = (tempfile::tempdir_in(&parent)?, Sha256::new());
    for name in RELEASE_FILES {
        let bytes = control_plane.get(&format!("service-image/{name}"))?;
        hasher.update(&bytes);
        documents::store(&draft.path().join(name), &bytes)?;
    }
    if hex::encode(hasher.finalize()) != digest {
        return Err(io::Error::other(format!(
            "the service image is no longer {digest}"
        )));
    }
    fs::rename(draft.path(), folder)?;
    folders::sync(&parent)
}
