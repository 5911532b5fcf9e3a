//! A QEMU process without privileges, and its monitor.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use falsework_log::warning;
use serde_json::{Value, json};

use crate::Context;
use crate::folders::Folders;
use crate::orders::Port;

pub const PROGRAM: &str = "qemu-system-x86_64";
const ANSWER_PATIENCE: Duration = Duration::from_secs(60);

/// Some machines have the device, although their CPUs cannot virtualize.
pub fn has_kvm() -> bool {
    let cpus = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let can_virtualize = (cpus.split_whitespace()).any(|flag| matches!(flag, "vmx" | "svm"));
    can_virtualize && (File::options().read(true).write(true).open("/dev/kvm")).is_ok()
}

/// A program that ends with the calling thread, sees none of our secrets, and can gain no privilege.
pub fn confined(program: &str) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig=KILL", "--no-new-privs", program]);
    command.env_clear().stdin(Stdio::null());
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command
}

/// A path within one of QEMU's options.
pub fn quoted(path: &Path) -> String {
    path.to_string_lossy().replace(',', ",,")
}

/// A command line that is being put together. A reset of its guest will end it.
pub struct Options(Command);

impl Options {
    pub fn new(cpus: u32, memory_bytes: u64) -> Self {
        let mut options = Self(confined(PROGRAM));
        let (accelerator, cpu) = match has_kvm() {
            true => ("kvm", "host"),
            false => ("tcg", "EPYC,-svm"),
        };
        (options.0).args(["-nodefaults", "-no-user-config", "-no-reboot"]);
        let denied = "obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny";
        options
            .add("-sandbox", format_args!("on,{denied}"))
            .add("-display", "none")
            .add("-qmp", "stdio")
            .add("-accel", accelerator)
            .add("-cpu", cpu)
            .add("-smp", cpus)
            .add("-m", memory_bytes >> 20);
        options
    }

    pub fn add(&mut self, option: impl AsRef<OsStr>, value: impl Display) -> &mut Self {
        self.0.arg(option).arg(value.to_string());
        self
    }

    /// A serial port's or a device's other end, at which somebody already listens.
    pub fn connect(&mut self, id: impl Display, socket: &Path) -> &mut Self {
        let path = quoted(socket);
        self.add("-chardev", format_args!("socket,id={id},path={path}"))
    }

    pub fn card(&mut self, folders: &Folders, port: &Port) -> &mut Self {
        let (id, mtu, path) = (port.id, port.mtu, quoted(&folders.port(port.id)));
        let mac = port.mac.map(|byte| format!("{byte:02x}")).join(":");
        let netdev = format!("stream,id=n{id},server=on,addr.type=unix,addr.path={path}");
        let device = format!("virtio-net-pci,netdev=n{id},mac={mac},host_mtu={mtu},romfile=");
        self.add("-netdev", netdev).add("-device", device)
    }

    pub fn start(mut self) -> io::Result<Qemu> {
        let piped = (self.0.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
        let mut child = piped.spawn().context("cannot start QEMU")?;
        let (output, errors) = (child.stdout.take(), child.stderr.take());
        let (sender, messages) = mpsc::channel();
        let listener = thread::spawn(move || {
            let lines = BufReader::new(output.expect("it is piped")).lines();
            (lines.map_while(Result::ok))
                .filter_map(|line| serde_json::from_str(&line).ok())
                .for_each(|message| drop(sender.send(message)));
        });
        let last_words = thread::spawn(move || {
            let lines = BufReader::new(errors.expect("it is piped")).lines();
            let lines = (lines.map_while(Result::ok)).filter(|line| !line.contains("warning:"));
            (lines.inspect(|line| warning!("{line}")).last()).unwrap_or_default()
        });
        let mut qemu = Qemu {
            monitor: child.stdin.take().expect("it is piped"),
            child,
            messages,
            listener,
            last_words: Some(last_words),
        };
        qemu.send("qmp_capabilities", json!({}));
        Ok(qemu)
    }
}

/// Dropping it cuts the guest's power.
pub struct Qemu {
    child: Child,
    monitor: ChildStdin,
    messages: Receiver<Value>,
    listener: JoinHandle<()>,
    last_words: Option<JoinHandle<String>>,
}

impl Qemu {
    /// The answer comes among the messages, with the command for its `id`.
    pub fn send(&mut self, command: &str, arguments: Value) {
        let line = json!({"execute": command, "arguments": arguments, "id": command});
        // If it has ended, `has_ended` says so.
        let _ = self.monitor.write_all(format!("{line}\n").as_bytes());
    }

    /// Waits for the answer. The messages that come before it are lost.
    pub fn call(&mut self, command: &str, arguments: Value) -> io::Result<()> {
        self.send(command, arguments);
        loop {
            let message = (self.messages.recv_timeout(ANSWER_PATIENCE))
                .map_err(|_| io::Error::other(format!("QEMU has not answered {command}")))?;
            match message["error"]["desc"].as_str() {
                _ if message["id"] != command => {}
                Some(cause) => return Err(io::Error::other(format!("{command} failed: {cause}"))),
                None => return Ok(()),
            }
        }
    }

    /// The answers and events since the last call.
    pub fn messages(&self) -> Vec<Value> {
        self.messages.try_iter().collect()
    }

    /// Once this is true, `messages` has the last of them.
    pub fn has_ended(&self) -> bool {
        self.listener.is_finished()
    }

    /// Why it ended by itself.
    pub fn cause(mut self) -> String {
        let status = self.child.wait().map(|status| status.to_string());
        let words = self.last_words.take().and_then(|it| it.join().ok());
        (words.filter(|words| !words.is_empty()))
            .unwrap_or(format!("QEMU ended with {}", status.unwrap_or_default()))
    }
}

impl Drop for Qemu {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}
