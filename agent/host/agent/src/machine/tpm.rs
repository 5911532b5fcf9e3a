//! A machine's TPM: swtpm, with the keeper in between.
//!
//! After each command that may have changed a PCR, the keeper reads them itself. So the measurement
//! needs no software in the guest, and no guest can hold it back or replay an old one.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use sha2::{Digest, Sha256};

use crate::{Context, qemu};

/// Startup, PCR_Extend, PCR_Event, EventSequenceComplete and PCR_Reset.
const CHANGING: [u32; 5] = [0x144, 0x182, 0x13c, 0x185, 0x13d];
/// TPM2_PCR_Read of the SHA-256 bank's PCRs 4, 8, 9 and 12: the boot loader and the kernel, and
/// their configuration, command line and initrd.
const READ_PCRS: &[u8] = b"\x80\x01\0\0\0\x14\0\0\x01\x7e\0\0\0\x01\0\x0b\x03\x10\x13\0";
const PCR_COUNT: usize = 4;
/// In the answer: the header, the update counter, the selection and the count.
const DIGESTS_AT: usize = 28;
const HEADER_BYTES: usize = 10;
const LONGEST_MESSAGE: usize = 8192;

type Measurement = Arc<Mutex<Option<String>>>;

/// One boot's.
pub struct Tpm {
    swtpm: Child,
    listener: UnixListener,
    measurement: Measurement,
}

impl Tpm {
    /// QEMU is to connect to `listener`. `folder` holds what the TPM keeps.
    pub fn start(folder: &Path, listener: UnixListener) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        let swtpm = qemu::confined("swtpm")
            .args(["socket", "--tpm2", "--tpmstate", "dir=.", "--terminate"])
            .args(["--ctrl", "type=unixio,clientfd=0"])
            .current_dir(folder)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .context("cannot start swtpm")?;
        let (measurement, waiting) = (Measurement::default(), listener.try_clone()?);
        let shared = measurement.clone();
        thread::spawn(move || {
            let (qemu, _) = waiting.accept()?;
            thread::scope(|scope| {
                scope.spawn(|| {
                    (
                        io::copy(&mut &control, &mut &qemu),
                        qemu.shutdown(Shutdown::Both),
                    )
                });
                let _ = relay_control(&qemu, &control, &shared);
                control.shutdown(Shutdown::Both)
            })
        });
        Ok(Self {
            swtpm,
            listener,
            measurement,
        })
    }

    pub fn measurement(&self) -> Option<String> {
        self.measurement.lock().clone()
    }
}

impl Drop for Tpm {
    fn drop(&mut self) {
        // This wakes the thread, if QEMU never came.
        let _ = rustix::net::shutdown(&self.listener, rustix::net::Shutdown::Both);
        let _ = (self.swtpm.kill(), self.swtpm.wait());
    }
}

/// QEMU passes a socket for the TPM's commands along with one of its messages. swtpm gets another.
fn relay_control(
    qemu: &UnixStream,
    mut swtpm: &UnixStream,
    measurement: &Measurement,
) -> io::Result<()> {
    let mut buffer = [0; LONGEST_MESSAGE];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    loop {
        let mut passed = RecvAncillaryBuffer::new(&mut space);
        let into = &mut [IoSliceMut::new(&mut buffer)];
        let length = recvmsg(qemu, into, &mut passed, RecvFlags::CMSG_CLOEXEC)?.bytes;
        let guest = passed.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
            _ => None,
        });
        drop(passed);
        match (&buffer[..length], guest) {
            ([], _) => return Ok(()),
            (message, None) => swtpm.write_all(message)?,
            (message, Some(guest)) => {
                let (ours, theirs) = UnixStream::pair()?;
                let (theirs, mut passing) =
                    ([theirs.as_fd()], SendAncillaryBuffer::new(&mut space));
                passing.push(SendAncillaryMessage::ScmRights(&theirs));
                sendmsg(
                    swtpm,
                    &[IoSlice::new(message)],
                    &mut passing,
                    SendFlags::empty(),
                )?;
                let measurement = measurement.clone();
                thread::spawn(move || {
                    let _ = relay_commands(&guest.into(), &ours, &measurement);
                    // What is no longer watched is no longer vouched for.
                    *measurement.lock() = None;
                });
            }
        }
    }
}

fn relay_commands(
    mut guest: &UnixStream,
    tpm: &UnixStream,
    measurement: &Measurement,
) -> io::Result<()> {
    loop {
        let command = message(guest)?;
        let answer = exchange(tpm, &command)?;
        if CHANGING.contains(&number(&command, 6)) {
            *measurement.lock() = measure(&exchange(tpm, READ_PCRS)?);
        }
        guest.write_all(&answer)?;
    }
}

fn exchange(mut tpm: &UnixStream, command: &[u8]) -> io::Result<Vec<u8>> {
    tpm.write_all(command)?;
    message(tpm)
}

fn message(mut from: &UnixStream) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; HEADER_BYTES];
    from.read_exact(&mut bytes)?;
    match number(&bytes, 2) as usize {
        length @ HEADER_BYTES..=LONGEST_MESSAGE => bytes.resize(length, 0),
        _ => return Err(io::ErrorKind::InvalidData.into()),
    }
    from.read_exact(&mut bytes[HEADER_BYTES..])?;
    Ok(bytes)
}

fn number(header: &[u8], at: usize) -> u32 {
    u32::from_be_bytes(*header[at..].first_chunk().expect("it is in the header"))
}

/// The SHA-256 of the PCRs one after another, as a quote of them would have it.
fn measure(answer: &[u8]) -> Option<String> {
    let (digests, []) = answer.get(DIGESTS_AT..)?.as_chunks::<34>() else {
        return None;
    };
    let values = Vec::from_iter(digests.iter().flat_map(|sized| sized[2..].iter().copied()));
    (digests.len() == PCR_COUNT).then(|| hex::encode(Sha256::digest(values)))
}
