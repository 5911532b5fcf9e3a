//! What an init system would do.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, mount};
use rustix::process::{Resource, Rlimit, setrlimit};

/// For a device to appear, on an emulated CPU of a busy host.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub fn start() -> io::Result<()> {
    for (kind, place) in [("devtmpfs", "/dev"), ("proc", "/proc"), ("sysfs", "/sys")] {
        mount(kind, place, kind, MountFlags::empty(), None)?;
    }
    let (current, maximum) = (Some(1 << 20), Some(1 << 20));
    setrlimit(Resource::Nofile, Rlimit { current, maximum })?;
    run("modprobe -a virtio_pci virtio_rng virtio_console virtio_net")
}

/// Runs one of the image's programs. No word has a space.
pub fn run(line: &str) -> io::Result<()> {
    run_with(line, "")
}

pub fn run_with(line: &str, input: &str) -> io::Result<()> {
    let mut words = line.split(' ');
    let mut command = Command::new(format!("/bin/{}", words.next().unwrap_or_default()));
    let mut child = (command
        .args(words)
        .stdin(Stdio::piped())
        .stderr(Stdio::piped()))
    .spawn()?;
    // If it has not read its input, its status says why.
    let _ = (child.stdin.take()).map(|mut it| it.write_all(input.as_bytes()));
    let output = child.wait_with_output()?;
    let said = String::from_utf8_lossy(&output.stderr).replace('\n', " ");
    (output.status.success().then_some(()))
        .ok_or_else(|| io::Error::other(format!("`{line}` failed: {}", said.trim())))
}

/// Tries until the kernel has set a device up.
pub fn patiently<T>(attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    within(PATIENCE, attempt)
}

/// Tries at least once.
pub fn within<T>(patience: Duration, mut attempt: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let began = Instant::now();
    loop {
        match attempt() {
            Err(_) if began.elapsed() < patience => thread::sleep(Duration::from_millis(50)),
            outcome => return outcome,
        }
    }
}

/// The kernel stops at once when process 1 ends.
pub fn flush_console() {
    let _ = rustix::termios::tcdrain(io::stderr());
}
