//! The hardware and the guest. They are written from the specifications, and share no constant and
//! no parser with the mediator. The drive and its commands are those of the AHCI model.

pub mod channel;
#[allow(dead_code)]
#[path = "../../ahci/model/drive.rs"]
pub mod drive;
pub mod machine;
#[path = "../../model/memory.rs"]
pub mod memory;
#[allow(dead_code)]
#[path = "../../ahci/model/operation.rs"]
pub mod operation;
#[path = "../../model/seeds.rs"]
mod seeds;

pub use seeds::for_each_seed;
