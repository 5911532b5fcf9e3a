//! One node of `falsework-lab bench fleet`: the VMM's own client and disk logic, with a file for a
//! disk and a guest that idles between a few reads.

mod disk;
mod port;

use std::{
    error::Error,
    fs::{self, File},
    path::PathBuf,
    time::{Duration, Instant},
};

use clap::Parser;
use falsework_aoe_wire::Client;
use falsework_orders::{Extent, StreamOrders, decode};
use falsework_vmm_disk::{Event, Geometry, Guest, Request, Start, Tag, begin};
use hex::FromHex;
use serde_json::json;

use self::{disk::Disk, port::Port};

const READ_BYTES: u64 = 4096;
const NAP: Duration = Duration::from_millis(20);

/// Fills a file from an AoE server, and prints how long each read that needed the server waited.
#[derive(Parser)]
struct Options {
    #[arg(long)]
    interface: String,
    /// The server's public key
    #[arg(long, value_parser = |text: &str| <[u8; 32]>::from_hex(text))]
    key: [u8; 32],
    #[arg(long, value_parser = |text: &str| <[u8; 32]>::from_hex(text))]
    token: [u8; 32],
    /// A file with orders to stream
    #[arg(long)]
    orders: PathBuf,
    /// When to read a chunk that is not filled yet, in seconds from the start
    #[arg(long, value_delimiter = ',')]
    reads: Vec<f64>,
    disk: PathBuf,
}

fn main() -> Result<(), Box<dyn Error>> {
    let options = Options::parse();
    let orders: StreamOrders = decode(&fs::read(&options.orders)?)?;
    let mut disk = Disk {
        file: File::options().read(true).write(true).open(&options.disk)?,
        geometry: Geometry {
            size_bytes: orders.disk.size_bytes,
            sector_size: orders.disk.sector_size,
        },
        events: Default::default(),
        verdict: None,
    };
    let (started, image_bytes) = (Instant::now(), orders.image_bytes);
    let seed = std::array::from_fn(|_| fastrand::u8(..));
    let mut client = Client::new(options.key, options.token, seed);
    let mut port = Port::open(&options.interface)?;
    let mut clock = || {
        std::thread::sleep(Duration::from_millis(1));
        started.elapsed()
    };
    let start = begin(orders, &mut disk, &mut client, &mut port, &mut clock, 0);
    let Start::Stream(mut stream) = start.map_err(|failure| failure.message)? else {
        return Err("the disk is filled already".into());
    };

    let mut reads = options.reads.into_iter().peekable();
    let (mut waits, mut tags) = (Vec::new(), 0..);
    let mut open_read = None;
    while !stream.is_complete() {
        let now = started.elapsed();
        if open_read.is_none() && reads.peek().is_some_and(|&due| now.as_secs_f64() >= due) {
            let (offset, length) = (
                fastrand::u64(..image_bytes / READ_BYTES) * READ_BYTES,
                READ_BYTES,
            );
            let tag = Tag(tags.next().unwrap_or_default());
            (disk.events).push_back(Event::Issued(tag, Request::Read(Extent { offset, length })));
            open_read = Some((now, stream.progress().demand_reads));
        }
        // One poll checks one chunk, and the next may find the rest of a frame's work.
        let mut quiet_polls = 0;
        while quiet_polls < 2 {
            stream.poll(
                &mut disk,
                &mut client,
                &mut port,
                started.elapsed(),
                Guest::Idle,
            );
            quiet_polls = if disk.events.is_empty() {
                quiet_polls + 1
            } else {
                0
            };
            if let (Some(_), Some((issued, before))) = (disk.verdict.take(), open_read) {
                open_read = None;
                // A read that found its chunk filled is tried again elsewhere.
                if stream.progress().demand_reads > before {
                    waits.push((started.elapsed() - issued).as_secs_f64());
                    reads.next();
                }
            }
        }
        port.wait(NAP);
    }
    let progress = stream.progress();
    let result = json!({
        "seconds": started.elapsed().as_secs_f64(),
        "waits": waits,
        "multicast_bytes": progress.multicast_bytes,
    });
    println!("{result}");
    Ok(())
}
