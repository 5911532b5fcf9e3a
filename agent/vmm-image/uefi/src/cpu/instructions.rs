//! Single instructions.

use core::arch::{asm, x86_64::_rdtsc};

use super::features;

pub const EFER: u32 = 0xc000_0080;
pub const PAT: u32 = 0x277;

/// Reads a control, debug or segment register.
macro_rules! read_register {
    ($name:literal) => {{
        let value: u64;
        // SAFETY: reading one of these changes nothing.
        unsafe { core::arch::asm!(concat!("mov {}, ", $name), out(reg) value, options(nomem, nostack)) };
        value
    }};
}
pub(crate) use read_register;

/// Writes a control or debug register. It must stand in an `unsafe` block.
macro_rules! write_register {
    ($name:literal, $value:expr) => {
        core::arch::asm!(concat!("mov ", $name, ", {}"), in(reg) $value, options(nostack))
    };
}
pub(crate) use write_register;

pub fn timestamp() -> u64 {
    // SAFETY: every x86-64 CPU has the counter.
    unsafe { _rdtsc() }
}

pub fn random() -> Option<u64> {
    let (mut value, mut is_valid) = (0u64, 0u8);
    if features::has_rdrand() {
        // SAFETY: the CPU has the instruction.
        unsafe { asm!("rdrand {}", "setc {}", out(reg) value, out(reg_byte) is_valid) };
    }
    (is_valid != 0).then_some(value)
}

/// Sleeps until the next interrupt, which under firmware is at most a timer tick away.
pub fn halt() {
    // SAFETY: waiting changes nothing.
    unsafe { asm!("hlt") };
}

pub fn halt_for_ever() -> ! {
    // SAFETY: nothing runs afterwards.
    unsafe { asm!("2:", "cli", "hlt", "jmp 2b", options(noreturn)) }
}

/// Resets the machine as a triple fault does, by causing one.
pub fn triple_fault() -> ! {
    // SAFETY: nothing runs afterwards.
    unsafe { asm!("lidt [{}]", "ud2", in(reg) &[0u8; 10], options(noreturn)) }
}

/// Reads 1, 2 or 4 bytes from a port.
///
/// # Safety
/// The device must not touch the VMM's memory as a result.
pub unsafe fn port_read(port: u16, bytes: usize) -> u32 {
    let mut value = 0;
    // SAFETY: the caller vouches for the device.
    unsafe {
        match bytes {
            1 => asm!("in al, dx", in("dx") port, inout("eax") value),
            2 => asm!("in ax, dx", in("dx") port, inout("eax") value),
            _ => asm!("in eax, dx", in("dx") port, inout("eax") value),
        }
    }
    value
}

/// Writes 1, 2 or 4 bytes to a port.
///
/// # Safety
/// As for [`port_read`].
pub unsafe fn port_write(port: u16, bytes: usize, value: u32) {
    // SAFETY: the caller vouches for the device.
    unsafe {
        match bytes {
            1 => asm!("out dx, al", in("dx") port, in("eax") value),
            2 => asm!("out dx, ax", in("dx") port, in("eax") value),
            _ => asm!("out dx, eax", in("dx") port, in("eax") value),
        }
    }
}

/// Reads 1, 2, 4 or 8 bytes of a device's memory.
///
/// In assembly, because the guest's access may be unaligned, and because AMD wants configuration
/// space read through RAX.
///
/// # Safety
/// The address must be mapped, and the access must not upset the VMM.
pub unsafe fn read_device(address: u64, bytes: usize) -> u64 {
    let mut value = 0;
    // SAFETY: the caller vouches for the address.
    unsafe {
        match bytes {
            1 => asm!("mov al, [{}]", in(reg) address, inout("rax") value),
            2 => asm!("mov ax, [{}]", in(reg) address, inout("rax") value),
            4 => asm!("mov eax, [{}]", in(reg) address, inout("rax") value),
            _ => asm!("mov rax, [{}]", in(reg) address, inout("rax") value),
        }
    }
    value
}

/// Writes 1, 2, 4 or 8 bytes of a device's memory.
///
/// # Safety
/// As for [`read_device`].
pub unsafe fn write_device(address: u64, bytes: usize, value: u64) {
    // SAFETY: the caller vouches for the address.
    unsafe {
        match bytes {
            1 => asm!("mov [{}], al", in(reg) address, in("rax") value),
            2 => asm!("mov [{}], ax", in(reg) address, in("rax") value),
            4 => asm!("mov [{}], eax", in(reg) address, in("rax") value),
            _ => asm!("mov [{}], rax", in(reg) address, in("rax") value),
        }
    }
}

/// The CPU refused an access to a model-specific register. The host's fault handler skips the
/// instruction and sets the carry flag. Under firmware's handlers the fault is fatal.
#[derive(Debug)]
pub struct Refused;

pub fn try_read_msr(number: u32) -> Result<u64, Refused> {
    let (low, high, is_refused): (u32, u32, u8);
    // SAFETY: reading changes nothing, and a fault is caught.
    unsafe {
        asm!("clc", "rdmsr", "setc {}", out(reg_byte) is_refused, in("ecx") number, out("eax") low, out("edx") high);
    }
    match is_refused {
        0 => Ok(u64::from(high) << 32 | u64::from(low)),
        _ => Err(Refused),
    }
}

/// Reads a register that the CPU is known to have.
pub fn read_msr(number: u32) -> u64 {
    try_read_msr(number).expect("the CPU has this register")
}

/// # Safety
/// The new value must leave the VMM able to run.
pub unsafe fn try_write_msr(number: u32, value: u64) -> Result<(), Refused> {
    let is_refused: u8;
    // SAFETY: the caller vouches for the effect, and a fault is caught.
    unsafe {
        asm!("clc", "wrmsr", "setc {}", out(reg_byte) is_refused, in("ecx") number, in("eax") value as u32, in("edx") (value >> 32) as u32);
    }
    if is_refused == 0 {
        Ok(())
    } else {
        Err(Refused)
    }
}

/// Writes an extended control register. XSAVE must be turned on.
pub fn try_write_xcr(number: u32, value: u64) -> Result<(), Refused> {
    let is_refused: u8;
    // SAFETY: the VMM uses nothing that these turn on, and a fault is caught.
    unsafe {
        asm!("clc", "xsetbv", "setc {}", out(reg_byte) is_refused, in("ecx") number, in("eax") value as u32, in("edx") (value >> 32) as u32);
    }
    (is_refused == 0).then_some(()).ok_or(Refused)
}

/// Writes a value that the CPU is known to take.
///
/// # Safety
/// As for [`try_write_msr`].
pub unsafe fn write_msr(number: u32, value: u64) {
    // SAFETY: the caller vouches for the effect.
    unsafe { try_write_msr(number, value) }.expect("the CPU takes this value");
}
