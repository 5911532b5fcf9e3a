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
mod scrub;
mod sparse;
mod trees;
mod uploads;

use std::process::ExitCode;
use std::sync::Arc;

use falsework_files::spelling;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::config::{Config, Places};
use crate::folder::Folder;
use crate::import::Importer;
use crate::objects::{Bucket, Objects};
use crate::scrub::Scrubber;
use crate::uploads::Uploads;

const USAGE: &str = "\
Usage: falsework-store serve|reindex

  serve    Serves the image store over HTTP.
  reindex  Rebuilds the index from the packs, while the store is stopped. With a bucket, it
           takes that over, and moves there any packs that are in the folder.

Environment:
  FALSEWORK_STORE_DIR             the store's folder; made if absent
  FALSEWORK_STORE_SECRET          shared with the control plane; 16 characters or more
  FALSEWORK_STORE_LISTEN          address and port [127.0.0.1:7481]
  FALSEWORK_STORE_MAX_DISK_BYTES  the largest file or disk to import [2 TiB]
  FALSEWORK_STORE_RESERVE_BYTES   free space that imports leave alone [256 MiB]
  FALSEWORK_STORE_IMPORT_SECONDS  the longest that an import may run [6 hours]
  FALSEWORK_STORE_INSPECT_SECONDS the longest that a look inside a disk may take [60]
  FALSEWORK_STORE_S3_URL          keeps the packs in https://HOST[:PORT]/BUCKET[/PREFIX]
  FALSEWORK_STORE_S3_KEY_ID, _SECRET_KEY, _REGION [us-east-1], _CA_FILE [Mozilla's roots]";

fn main() -> ExitCode {
    let argument = std::env::args_os()
        .skip(1)
        .collect::<Vec<_>>()
        .join(" ".as_ref());
    match argument.to_str() {
        Some(verb @ ("serve" | "reindex")) => {
            if let Err(error) = if verb == "serve" { serve() } else { reindex() } {
                falsework_log::warning!("{error}");
                return ExitCode::FAILURE;
            }
        }
        Some(inspect::reader::COMMAND) => {
            if inspect::reader::main().is_err() {
                return ExitCode::FAILURE;
            }
        }
        Some("--help" | "-h" | "serve --help" | "reindex --help") => println!("{USAGE}"),
        Some("--version") => println!("falsework-store {}", env!("CARGO_PKG_VERSION")),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}

fn reindex() -> Result<(), Box<dyn std::error::Error>> {
    let Places { dir, bucket } = Places::from_environment()?;
    let bucket = bucket.map(Bucket::new).transpose()?;
    let done = Folder::open(&dir, 0)
        .and_then(|folder| objects::reindex(&folder, bucket))
        .map_err(|error| format!("cannot reindex {}: {error}", dir.display()))?;
    for (pack, bytes) in done.damaged {
        println!("pack {} has {bytes} damaged bytes", pack.simple());
    }
    println!("indexed {} objects in {} packs", done.objects, done.packs);
    Ok(())
}

fn serve() -> Result<(), Box<dyn std::error::Error>> {
    let config = Config::from_environment()?;
    let Places { dir, bucket } = config.places;
    let bucket = bucket.map(Bucket::new).transpose()?;
    let cannot_open = |error| format!("cannot open {}: {error}", dir.display());
    let folder = Arc::new(Folder::open(&dir, config.reserve_bytes).map_err(cannot_open)?);
    let objects = Arc::new(Objects::open(folder.clone(), bucket).map_err(cannot_open)?);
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
        collector: Arc::default(),
        scrubber: Scrubber::default(),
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
