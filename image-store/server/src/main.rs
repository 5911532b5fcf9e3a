//! The image store: a content-addressed service that knows hashes, never names.
//!
//! [`http`] receives a file into [`uploads`]; [`import`] turns it into a tree of [`objects`];
//! [`disk`] reads that tree back, until a [`collection`] drops it. There is no orderly shutdown:
//! the store may be killed at any instant, and every start tidies up. `docs/image-store.md` has the
//! formats and the API.

mod access;
mod collection;
mod config;
mod disk;
mod error;
mod folder;
mod http;
mod import;
mod inspect;
mod objects;
mod query;
mod sparse;
mod trees;
mod uploads;

use std::process::ExitCode;
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::collection::Collector;
use falsework_files::spelling;

use crate::config::Config;
use crate::folder::Folder;
use crate::import::Importer;
use crate::objects::Objects;
use crate::uploads::Uploads;

const USAGE: &str = "\
Usage: falsework-store serve

Serves the image store over HTTP.

Environment:
  FALSEWORK_STORE_DIR             the store's folder; made if absent
  FALSEWORK_STORE_SECRET          shared with the control plane; 16 characters or more
  FALSEWORK_STORE_LISTEN          address and port [127.0.0.1:7481]
  FALSEWORK_STORE_MAX_DISK_BYTES  the largest file or disk to import [2 TiB]
  FALSEWORK_STORE_RESERVE_BYTES   free space that imports leave alone [256 MiB]
  FALSEWORK_STORE_IMPORT_SECONDS  the longest that an import may run [6 hours]
  FALSEWORK_STORE_INSPECT_SECONDS the longest that a look inside a disk may take [60]";

fn main() -> ExitCode {
    let argument = std::env::args_os()
        .skip(1)
        .collect::<Vec<_>>()
        .join(" ".as_ref());
    match argument.to_str() {
        Some("serve") => {
            if let Err(error) = serve() {
                eprintln!("falsework-store: {error}");
                return ExitCode::FAILURE;
            }
        }
        Some(inspect::reader::COMMAND) => {
            if inspect::reader::main().is_err() {
                return ExitCode::FAILURE;
            }
        }
        Some("--help" | "-h" | "serve --help") => println!("{USAGE}"),
        Some("--version") => println!("falsework-store {}", env!("CARGO_PKG_VERSION")),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::from_environment()?;
    let cannot_open = |error| format!("cannot open {}: {error}", config.dir.display());
    let folder = Arc::new(Folder::open(&config.dir, config.reserve_bytes).map_err(cannot_open)?);
    let objects = Arc::new(Objects::open(folder.clone()).map_err(cannot_open)?);
    let uploads = Uploads::open(folder.clone(), config.limits.disk_bytes).map_err(cannot_open)?;
    let importer = Importer::start(folder.clone(), objects.clone(), config.limits);
    let routes = http::routes(http::Store {
        secret: config.secret,
        inspect_time: config.inspect_time,
        folder,
        objects,
        uploads,
        importer,
        limits: config.limits,
        collector: Collector::default(),
    });

    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        // The first process of a container gets no default action for a signal.
        let mut terminate = signal(SignalKind::terminate())?;
        let listener = TcpListener::bind(&config.listen)
            .await
            .map_err(|error| format!("cannot listen on {}: {error}", config.listen))?;
        println!("listening on http://{}", listener.local_addr()?);
        tokio::spawn(http::serve(listener, routes));
        terminate.recv().await;
        Ok(())
    });
    runtime.shutdown_background();
    outcome
}
