//! The `falsework-aoe` command.

use std::{
    env,
    error::Error,
    panic,
    path::PathBuf,
    process::{self, ExitCode},
    thread,
};

use clap::{Args, Parser, builder::BoolishValueParser, value_parser};
use falsework_aoe::{agent, key, port, target};
use falsework_aoe_wire::{Mac, frame::Address};

/// Serves disks by ATA over Ethernet.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Serve instance disks and relay orders, for the control plane
    ///
    /// Reads FALSEWORK_URL, FALSEWORK_AGENT_TOKEN and FALSEWORK_STORE_URL.
    Agent {
        #[command(flatten)]
        network: Network,
        /// The secret key, as keygen wrote it
        #[arg(long, value_name = "FILE", env = "FALSEWORK_AOE_KEY_FILE")]
        key: PathBuf,
        /// Memory for images' chunks, in MiB
        #[arg(long, value_name = "N", env = "FALSEWORK_AOE_CACHE_MIB", default_value_t = 512, value_parser = value_parser!(u32).range(16..))]
        cache_mib: u32,
        /// Send every node its own copy of an image
        #[arg(long, env = "FALSEWORK_AOE_NO_MULTICAST", value_parser = BoolishValueParser::new())]
        no_multicast: bool,
        /// Serve only the nodes of these racks
        #[arg(
            long,
            value_name = "RACK,...",
            env = "FALSEWORK_AOE_RACKS",
            value_delimiter = ','
        )]
        racks: Vec<String>,
    },
    /// Write a secret key unless the file exists, and print its public key
    Keygen { file: PathBuf },
    /// Export a file or a block device to stock AoE clients, with no control plane
    Serve {
        #[command(flatten)]
        network: Network,
        /// The target's major number
        #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(..0xffff))]
        shelf: u16,
        /// The target's minor number
        #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(..0xff))]
        slot: u8,
        /// Refuse writes
        #[arg(long)]
        read_only: bool,
        /// Acknowledge a write only once it is durable, for clients that never flush
        #[arg(long, conflicts_with = "read_only")]
        sync: bool,
        /// Answer only these addresses, and let no client change that
        #[arg(long, value_name = "MAC,...", value_delimiter = ',', value_parser = port::parse_mac)]
        allow: Vec<Mac>,
        file: PathBuf,
    },
}

#[derive(Args)]
struct Network {
    /// The Ethernet interface to serve on
    #[arg(long, value_name = "IF", env = "FALSEWORK_AOE_INTERFACE")]
    interface: String,
    /// Threads that move frames [default: one for each core, up to 8]
    #[arg(long, value_name = "N", env = "FALSEWORK_AOE_THREADS", value_parser = value_parser!(u8).range(1..))]
    threads: Option<u8>,
}

impl Network {
    fn threads(&self) -> usize {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        self.threads.map_or(cores.min(8), usize::from)
    }
}

fn main() -> ExitCode {
    // A server that has lost a thread would ignore some of its clients. One that exits is restarted.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            falsework_log::warning!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> Result<(), Box<dyn Error>> {
    match command {
        Command::Keygen { file } => {
            println!("{}", hex::encode(key::load_or_create(&file)?.public()))
        }
        Command::Agent {
            network,
            key,
            cache_mib,
            no_multicast,
            racks,
        } => match agent::run(agent::Settings {
            url: url("FALSEWORK_URL")?,
            store_url: url("FALSEWORK_STORE_URL")?,
            token: variable("FALSEWORK_AGENT_TOKEN")?,
            // An empty variable is one that is not set.
            racks: racks.into_iter().filter(|rack| !rack.is_empty()).collect(),
            key: key::load(&key)?,
            cache_bytes: (cache_mib as usize) << 20,
            multicast: !no_multicast,
            threads: network.threads(),
            interface: network.interface,
        })? {},
        Command::Serve {
            network,
            shelf,
            slot,
            read_only,
            sync,
            allow,
            file,
        } => {
            let access = match (read_only, sync) {
                (true, _) => target::Access::ReadOnly,
                (_, true) => target::Access::WriteThrough,
                _ => target::Access::WriteBack,
            };
            let target = target::Target::new(
                target::Disk::open(&file, access)?,
                Address { shelf, slot },
                allow,
            );
            match target::run(target, &network.interface, network.threads())? {}
        }
    }
    Ok(())
}

fn variable(name: &str) -> Result<String, String> {
    let value = env::var(name).unwrap_or_default().trim().to_owned();
    if value.is_empty() {
        Err(format!("{name} is not set"))
    } else {
        Ok(value)
    }
}

fn url(name: &str) -> Result<String, String> {
    let url = variable(name)?;
    match url.parse::<ureq::http::Uri>() {
        Ok(parsed) if parsed.scheme_str() == Some("http") => {
            Ok(url.trim_end_matches('/').to_owned())
        }
        _ => Err(format!("{name} is not an http:// address")),
    }
}
