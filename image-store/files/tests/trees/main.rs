//! Trees as their users meet them, over objects in memory.

mod access;
mod archives;
mod forest;
mod merging;
mod model;
