//! The server, as its clients and its operator meet it.

mod agent;
mod ata;
mod command;
mod lending;
mod node;
mod segment;
mod serve;
mod services;
mod target;
