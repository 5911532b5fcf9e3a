//! The client of a VM's services. `docs/services.md` says how to use it, and `docs/link.md` how it works.

mod daemon;
mod errands;
mod files;
mod network;
#[cfg(test)]
#[path = "../../../../compatibility/releases.rs"]
mod releases;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitCode};
use std::{env, io, panic};

use clap::Parser;

use crate::errands::Errand;

/// Uses this VM's file and network services.
#[derive(Parser)]
#[command(name = "falsework-link", version)]
enum Verb {
    /// Serve this VM's mounts and its network, until it is stopped
    Run,
    /// Show each link, with its tags or its addresses
    Status,
    /// Mount a view, as `mount -t falsework` does
    Mount {
        tag: String,
        folder: PathBuf,
        /// Any of ro, nosuid, nodev and noexec
        #[arg(short, value_delimiter = ',')]
        options: Vec<String>,
        /// `mount` passes these on, and they change nothing
        #[arg(short = 'n', short_aliases = ['s', 'v'], hide = true, action = clap::ArgAction::Count)]
        ignored: u8,
    },
}

fn main() -> ExitCode {
    // A process that ends is started again, while one that has lost a thread would limp on.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    let mut words = Vec::from_iter(env::args_os());
    if (words.first()).is_some_and(|name| Path::new(name).ends_with("mount.falsework")) {
        words.insert(1, OsString::from("mount"));
    }
    let outcome = match Verb::parse_from(words) {
        Verb::Run => daemon::run(),
        Verb::Status => errands::ask(&Errand::Status),
        Verb::Mount {
            tag,
            folder,
            options,
            ..
        } => (folder.canonicalize())
            .map_err(|error| about(folder.display(), error))
            .and_then(|folder| {
                errands::ask(&Errand::Mount {
                    tag,
                    folder,
                    options,
                })
            }),
    };
    outcome.map_or_else(
        |error| {
            say!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

/// Says what an error is about.
fn about(what: impl std::fmt::Display, error: impl Into<io::Error>) -> io::Error {
    let error = error.into();
    io::Error::new(error.kind(), format!("{what}: {error}"))
}

/// Runs one of the guest's own programs. No word has a space.
fn run(line: &str) -> io::Result<()> {
    let mut words = line.split(' ');
    let mut command = Command::new(words.next().unwrap_or_default());
    let output = command.args(words).output().map_err(|it| about(line, it))?;
    let said = String::from_utf8_lossy(&output.stderr);
    (output.status.success().then_some(()))
        .ok_or_else(|| about(line, io::Error::other(said.trim())))
}

/// Writes a line of the log. A log that nobody reads any more stops nothing.
macro_rules! say {
    ($($line:tt)*) => {{
        use std::io::Write;
        let _ = writeln!(std::io::stderr(), "falsework-link: {}", format_args!($($line)*));
    }};
}
use say;
