//! The link within one process. The lab runs it between VMs.

mod fuzz;
mod model;
mod relay;
mod sidecore;
