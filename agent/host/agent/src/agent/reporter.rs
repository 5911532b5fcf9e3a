//! Puts the other processes' reports together into the host's.

use std::collections::HashMap;
use std::net::IpAddr;

use falsework_log::warning;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Settings;
use super::hardware::Hardware;
use crate::documents;
use crate::folders::Folders;
use crate::machine::seed::Firmware;
use crate::orders::Orders;
use crate::report::{
    DisksReport, MachineReport, MachineState, Meter, ServiceReport, SwitchReport, VolumeReport,
};

/// Each has about 700 KiB, and a report may have 16 MiB.
const FIRMWARES_AT_ONCE: usize = 8;

#[derive(Serialize)]
pub struct Report {
    address: IpAddr,
    port: u16,
    pub hardware: Option<Hardware>,
    trouble: String,
    machines: Vec<Machine>,
    services: Vec<ServiceReport>,
    volumes: Vec<VolumeReport>,
    meters: Vec<Meter>,
    discarded: Vec<Uuid>,
}

#[derive(Serialize)]
struct Machine {
    #[serde(flatten)]
    said: MachineReport,
    firmware: Option<Firmware>,
}

impl Report {
    pub fn gather(
        folders: &Folders,
        settings: &Settings,
        orders: &Orders,
        trouble: Option<String>,
    ) -> Self {
        let disks: DisksReport = documents::read(&folders.disks_report()).unwrap_or_default();
        let switch: SwitchReport = documents::read(&folders.switch_report()).unwrap_or_default();
        let machines = of_keepers(folders, orders.machines.iter().map(|it| it.id));
        let is_gone = |id: &Uuid| !folders.all_of(*id).iter().any(|it| it.exists());
        Self {
            address: settings.address,
            port: settings.port,
            hardware: None,
            trouble: trouble.unwrap_or(switch.trouble),
            machines: machines
                .map(|said| Machine {
                    said,
                    firmware: None,
                })
                .collect(),
            services: of_keepers(folders, orders.services.iter().map(|it| it.id)).collect(),
            volumes: disks.volumes,
            meters: [disks.meters, switch.meters].concat(),
            discarded: orders.discard.iter().copied().filter(is_gone).collect(),
        }
    }

    /// The part of it that somebody may be waiting for.
    pub fn news(&self) -> Value {
        let seals = Vec::from_iter(self.volumes.iter().map(|it| (it.sealed, it.root, it.base)));
        json!([self.machines, self.discarded, seals])
    }

    /// A machine is not said to be off until what it would need on another host is said too.
    ///
    /// `saved` has the start after which that was last done for each. Returns what it then is.
    pub fn add_firmware(
        &mut self,
        folders: &Folders,
        orders: &Orders,
        saved: &HashMap<Uuid, u64>,
    ) -> HashMap<Uuid, u64> {
        let (mut now_saved, mut added) = (HashMap::new(), 0);
        self.machines.retain_mut(|Machine { said, firmware }| {
            let is_off = said.state == MachineState::Off;
            let machine = orders
                .machine(said.id)
                .filter(|it| is_off && it.start == said.start);
            let Some(seed) = machine
                .map(|it| folders.seed(it.id, it.seed))
                .filter(|it| it.exists())
            else {
                return true;
            };
            if saved.get(&said.id) != Some(&said.start) {
                if added < FIRMWARES_AT_ONCE {
                    *firmware = Firmware::read(&seed)
                        .inspect_err(|it| warning!("{it}"))
                        .ok();
                }
                if firmware.is_none() {
                    return false;
                }
                added += 1;
            }
            now_saved.insert(said.id, said.start);
            true
        });
        now_saved
    }
}

fn of_keepers<T: DeserializeOwned>(
    folders: &Folders,
    ids: impl Iterator<Item = Uuid>,
) -> impl Iterator<Item = T> {
    ids.filter_map(|id| documents::read(&folders.report(id)).ok())
}
