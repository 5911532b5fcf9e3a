//! What a host tells the control plane. Each of its processes writes its own part.

use falsework_link::wire::control::Use;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::orders::RootName;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MachineReport {
    pub id: Uuid,
    /// The order that this answers.
    pub start: u64,
    pub state: MachineState,
    /// Why it is not running as ordered.
    pub trouble: String,
    /// New for each boot, so that nothing which was said of the last one is believed of this.
    pub boot: Uuid,
    /// What its TPM now holds of this boot.
    pub measurement: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MachineState {
    /// For its config drive or its views.
    Waiting,
    Running,
    Paused,
    Off,
    Failed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ServiceReport {
    pub id: Uuid,
    pub start: u64,
    pub release: String,
    /// It has answered within the last few seconds.
    pub is_healthy: bool,
    /// How often it was started again for having ended or fallen silent.
    pub restarts: u64,
    pub trouble: String,
    pub clients: Vec<ClientReport>,
    /// At most 500, each until the orders list it as audited.
    pub denials: Vec<Denial>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClientReport {
    pub link: Uuid,
    pub is_connected: bool,
    /// The trust by which a file service now judges it.
    pub level: u8,
    pub requests: u64,
    /// Why the service has cut it off, if it has.
    pub trouble: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Denial {
    pub id: Uuid,
    pub link: Uuid,
    pub unix_seconds: u64,
    pub tag: String,
    pub path: String,
    pub label: String,
    pub access: Use,
    pub measurement: Option<String>,
    pub level: u8,
    /// The least level that would have done, or null if none would.
    pub needed: Option<u8>,
    /// How many like it were refused in the same second.
    pub count: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct VolumeReport {
    pub id: Uuid,
    /// The root that it reads from, unless it could not be opened.
    pub base: Option<RootName>,
    /// The last seal whose instant has passed.
    pub sealed: u64,
    /// That seal's content, once its objects are in the store and until it has landed.
    pub root: Option<RootName>,
    pub attempt: u64,
    /// What has been written since that seal.
    pub dirty_bytes: u64,
    pub trouble: String,
}

/// What one interface got since its process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Meter {
    pub interface: Uuid,
    pub bytes: u64,
    /// For how long it had work that was waiting or being done, and so wanted all it could get.
    pub busy_ms: u64,
    /// For how long it has been metered.
    pub elapsed_ms: u64,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DisksReport {
    pub volumes: Vec<VolumeReport>,
    pub meters: Vec<Meter>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SwitchReport {
    pub meters: Vec<Meter>,
    pub trouble: String,
}
