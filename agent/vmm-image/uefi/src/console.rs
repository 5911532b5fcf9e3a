//! Messages for whoever watches the node.

use core::{
    fmt::{self, Write},
    panic::PanicInfo,
    sync::atomic::{AtomicBool, Ordering},
};

use crate::{
    cpu::instructions::{halt_for_ever, port_read, port_write},
    machine::last_words,
};

const SERIAL_DATA: u16 = 0x3f8;
const SERIAL_STATUS: u16 = SERIAL_DATA + 5;
const SERIAL_HAS_ROOM: u32 = 1 << 5;
/// A port that is absent or stalled costs this many reads a byte.
const SERIAL_ATTEMPTS: usize = 10_000;

static HAS_FIRMWARE: AtomicBool = AtomicBool::new(true);

/// Prints a line.
macro_rules! say {
    ($($text:tt)*) => { $crate::console::print(format_args!($($text)*)) };
}
pub(crate) use say;

pub fn print(text: fmt::Arguments) {
    // There is nowhere to report a console that fails.
    let _ = if HAS_FIRMWARE.load(Ordering::Relaxed) {
        uefi::system::with_stdout(|console| writeln!(console, "Falsework: {text}"))
    } else {
        write!(Serial, "\r\nFalsework: {text}\r\n")
    };
}

/// Firmware is about to become the guest. From now on only the first serial port is used, and as
/// that is the guest's too, only for what went wrong.
pub fn leave_firmware() {
    HAS_FIRMWARE.store(false, Ordering::Relaxed);
}

struct Serial;

impl Write for Serial {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            // SAFETY: these ports are a UART or nothing on every PC, and neither touches memory.
            unsafe {
                (0..SERIAL_ATTEMPTS).any(|_| port_read(SERIAL_STATUS, 1) & SERIAL_HAS_ROOM != 0);
                port_write(SERIAL_DATA, 1, byte.into());
            }
        }
        Ok(())
    }
}

/// Stopping is as safe for the disk as a power cut. Carrying on might not be.
#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    say!("the VMM has stopped, and the node needs a reset: {info}");
    last_words::tell(info);
    halt_for_ever()
}
