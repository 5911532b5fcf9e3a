//! The host manager. It serves views to guests from a log on its own disk, and lands their work in
//! the branches a little later. `docs/host-manager.md` explains it.

mod command;
mod error;
mod host;
mod link;
mod log;
mod nfs;
mod orders;
mod sync;
#[cfg(test)]
mod tests;
mod view;
mod virtio;

pub use self::command::main;
pub use self::link::FileService;
