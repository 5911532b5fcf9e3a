//! Converts a container to a sparse raw file, with `qemu-img` on a short leash.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{Format, Job, Source, Stage};
use crate::error::{Error, Refusal, Result};

/// Address space, most of which is libraries and thread stacks that are never touched.
const MEMORY_BYTES: u64 = 1 << 30;
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
const OUTPUT: &str = "disk.raw";

/// Returns the raw disk of `size` bytes in an image that `container::examine` has passed.
pub fn to_raw(job: &Job, image: Source, format: Format, size: u64) -> Result<Source> {
    // The driver is named, so that qemu-img never probes, and the file is the one that was examined.
    let file = json!({"driver": "file", "filename": "/dev/stdin", "locking": "off"});
    let options = match format {
        Format::Raw | Format::FixedVhd => return Ok(Source { len: size, ..image }),
        Format::Qcow2 => json!({"driver": "qcow2", "file": file, "backing": null}),
        Format::Vmdk => json!({"driver": "vmdk", "file": file, "backing": null}),
        // By default QEMU goes by a VHD's geometry, which may fall short of the disk's end.
        Format::DynamicVhd => {
            json!({"driver": "vpc", "file": file, "force_size_calc": "current_size"})
        }
        Format::Vhdx => json!({"driver": "vhdx", "file": file}),
    };
    job.begin(Stage::Converting, size);
    let dir = tempfile::tempdir_in(&job.folder.scratch)?;
    let output = File::create_new(dir.path().join(OUTPUT))?;
    output.set_len(size)?;
    let messages = tempfile::tempfile_in(dir.path())?;

    let mut child = Command::new("setpriv")
        .args([
            "--pdeathsig",
            "KILL",
            "--no-new-privs",
            "prlimit",
            "--core=0",
        ])
        .arg(format!("--as={MEMORY_BYTES}"))
        .arg(format!("--cpu={}", job.limits.time.as_secs()))
        .arg(format!("--fsize={}", size.max(1 << 20)))
        .args([
            "qemu-img",
            "convert",
            "-p",
            "-m",
            "4",
            "-n",
            "--target-is-zero",
            "-O",
            "raw",
        ])
        .args([&format!("json:{options}"), OUTPUT])
        .current_dir(dir.path())
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        // Otherwise glibc reserves 64 MiB of address space for each thread.
        .env("MALLOC_ARENA_MAX", "1")
        .stdin(image.file)
        .stdout(Stdio::piped())
        .stderr(messages.try_clone()?)
        .spawn()
        .map_err(|error| {
            Error::Internal(format!("setpriv, of util-linux, cannot be run: {error}"))
        })?;
    let watched = watch(job, &mut child, &output, size);
    if watched.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    watched?;
    if !status.success() {
        return Err(explain(status, &Source::new(messages)?.peek(0, 500)?));
    }
    Ok(Source::new(output)?)
}

/// Passes on the child's progress until it closes its output, or the job may not go on.
fn watch(job: &Job, child: &mut Child, output: &File, size: u64) -> Result<()> {
    let mut stdout = child
        .stdout
        .take()
        .ok_or(io::Error::other("the child has no pipe"))?;
    let (sender, percentages) = mpsc::channel();
    thread::spawn(move || {
        let mut text = [0; 4096];
        while let Ok(length @ 1..) = stdout.read(&mut text) {
            let _ = sender.send(last_percentage(&text[..length]));
        }
    });
    loop {
        match percentages.recv_timeout(CHECK_INTERVAL) {
            Ok(Some(percentage)) => job.advance((size as f64 * percentage / 100.0) as u64)?,
            Ok(None) | Err(RecvTimeoutError::Timeout) => job.check()?,
            Err(RecvTimeoutError::Disconnected) => return job.check_expansion(output),
        }
        job.check_expansion(output)?;
    }
}

/// qemu-img prints `    (12.34/100%)\r` again and again.
fn last_percentage(text: &[u8]) -> Option<f64> {
    let (before, _) = str::from_utf8(text).ok()?.rsplit_once("/100%)")?;
    before.rsplit_once('(')?.1.parse().ok()
}

fn explain(status: ExitStatus, messages: &[u8]) -> Error {
    let text = String::from_utf8_lossy(messages);
    // Its messages quote the options by which the file was opened, which mean nothing to a user.
    let cause = text
        .rsplit("}': ")
        .next()
        .unwrap_or_default()
        .trim_start_matches("qemu-img: ");
    let cause = cause.lines().next().unwrap_or_default();
    match (status.code(), status.signal()) {
        (Some(126 | 127), _) => Error::Internal(format!("qemu-img cannot be run: {cause}")),
        _ if cause.contains("No space left") || cause.contains("quota exceeded") => Error::NoSpace,
        (_, Some(signal)) => Refusal::Conversion(format!(
            "it crashed or hit a limit (signal {signal}) {cause}"
        ))
        .into(),
        _ => Refusal::Conversion(cause.into()).into(),
    }
}
