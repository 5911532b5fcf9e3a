//! The program: its settings, and its start.

use std::error::Error;
use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::process::{self, ExitCode};
use std::sync::Arc;
use std::{panic, thread};

use clap::builder::NonEmptyStringValueParser;
use clap::{Parser, value_parser};
use falsework_log::warning;

use crate::host::{Host, Store};
use crate::sync::{ControlPlane, Syncer};
use crate::{nfs, virtio};

/// Serves views over NFSv3 and virtio-fs.
#[derive(Parser)]
#[command(version)]
struct Settings {
    /// What the control plane calls this host. No two hosts may share a name
    #[arg(long, env = "FALSEWORK_VIEWS_NAME", value_parser = name)]
    name: String,
    /// Holds the cache, and writes that have not landed yet
    #[arg(long, value_name = "DIR", env = "FALSEWORK_VIEWS_FOLDER")]
    folder: PathBuf,
    /// Where to serve NFS. Clients are told the first
    #[arg(
        long,
        value_name = "ADDRESS:PORT",
        env = "FALSEWORK_VIEWS_LISTEN",
        value_delimiter = ',',
        required = true
    )]
    listen: Vec<SocketAddr>,
    /// How clients reach this host [default: the first address that it listens on]
    #[arg(long, env = "FALSEWORK_VIEWS_ADDRESS")]
    address: Option<String>,
    /// Disk space for objects that could be fetched again, in MiB
    #[arg(long, value_name = "N", env = "FALSEWORK_VIEWS_CACHE_MIB", default_value_t = 8192, value_parser = value_parser!(u32).range(16..))]
    cache_mib: u32,
    /// The control plane
    #[arg(long, env = "FALSEWORK_URL", value_parser = url)]
    url: String,
    /// The image store
    #[arg(long, value_name = "URL", env = "FALSEWORK_STORE_URL", value_parser = url)]
    store_url: String,
    /// The agents' token. Set the variable: anyone can read a command line
    #[arg(long, env = "FALSEWORK_AGENT_TOKEN", hide_env_values = true, value_parser = NonEmptyStringValueParser::new())]
    token: String,
}

/// Returns only if it cannot start.
pub fn main() -> ExitCode {
    // All that was acknowledged is in the log, and a process that exits is restarted.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    let Err(error) = run(Settings::parse());
    warning!("{error}");
    ExitCode::FAILURE
}

fn run(settings: Settings) -> Result<std::convert::Infallible, Box<dyn Error>> {
    let (folder, first) = (&settings.folder, settings.listen[0]);
    let address = (settings.address)
        .or((!first.ip().is_unspecified()).then(|| first.ip().to_string()))
        .ok_or("--address must say how clients reach this host")?;
    let store = Arc::new(Store::new(&settings.store_url));
    let cache_bytes = u64::from(settings.cache_mib) << 20;
    let host = Host::open(folder, cache_bytes, store.clone())
        .map_err(|error| format!("{} cannot be used: {error}", folder.display()))?;

    let mut ports = Vec::new();
    for place in settings.listen {
        let listener = TcpListener::bind(place)
            .map_err(|error| format!("cannot listen on {place}: {error}"))?;
        ports.push(listener.local_addr()?.port());
        nfs::serve(&host, listener);
    }
    let (url, token) = (&settings.url, settings.token.trim());
    let control_plane = ControlPlane::new(url, token, &settings.name, address, ports[0], store);
    let sockets = virtio::Sockets::new(&folder.join("sockets"))?;
    let hoarder = host.clone();
    thread::spawn(move || hoarder.keep_hoarding());
    Syncer::new(host, control_plane, sockets).run()
}

fn name(text: &str) -> Result<String, &'static str> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    ((1..=63).contains(&text.len()) && text.bytes().all(is_plain))
        .then(|| text.into())
        .ok_or("it must be 1 to 63 letters, digits, dots, dashes and underscores")
}

fn url(text: &str) -> Result<String, &'static str> {
    (text.starts_with("http://") && text.parse::<ureq::http::Uri>().is_ok())
        .then(|| text.trim_end_matches('/').into())
        .ok_or("it is not an http:// address")
}
