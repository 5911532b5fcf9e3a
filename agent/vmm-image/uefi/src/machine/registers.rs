//! The real machine, as the drivers and mediators see it.

use core::{
    sync::atomic::{Ordering, fence},
    time::Duration,
};

use falsework_vmm_devices::{Dma, Narrow, Platform, Ports};

use super::{Attachment, Layout};
use crate::{
    clock,
    cpu::instructions::{port_read, port_write},
    heap,
};

/// One PCI function's registers.
pub struct Registers {
    /// None for the disk controller, which the guest may move.
    fixed: Option<u64>,
    layout: &'static Layout,
}

impl Registers {
    pub fn new(function: &Attachment, layout: &'static Layout) -> Self {
        let place = |it: &Attachment| (it.configuration, it.routing_id);
        let is_controller = place(function) == place(&layout.controller);
        Self {
            fixed: (!is_controller).then_some(function.registers),
            layout,
        }
    }

    /// Those of a device that is no PCI function.
    pub fn fixed(address: u64, layout: &'static Layout) -> Self {
        Self {
            fixed: Some(address),
            layout,
        }
    }

    fn at(&self, register: usize) -> u64 {
        let base = self.fixed;
        base.unwrap_or_else(|| self.layout.controller_registers()) + register as u64
    }

    fn get<T>(&self, register: usize) -> T {
        // SAFETY: a driver names only registers of its own device.
        let value = unsafe { (self.at(register) as *const T).read_volatile() };
        fence(Ordering::Acquire);
        value
    }

    fn set<T>(&self, register: usize, value: T) {
        fence(Ordering::Release);
        // SAFETY: as above, and it points the device only at memory that is its own or the guest's.
        unsafe { (self.at(register) as *mut T).write_volatile(value) };
    }
}

impl Narrow for Registers {
    fn read_8(&self, register: usize) -> u8 {
        self.get(register)
    }

    fn read_16(&self, register: usize) -> u16 {
        self.get(register)
    }

    fn write_8(&self, register: usize, value: u8) {
        self.set(register, value);
    }

    fn write_16(&self, register: usize, value: u16) {
        self.set(register, value);
    }
}

impl Ports for Registers {
    fn read_port(&self, port: u16, bytes: usize) -> u32 {
        // SAFETY: a mediator points its device only at memory that is its own or the guest's.
        let value = unsafe { port_read(port, bytes) };
        fence(Ordering::Acquire);
        value
    }

    fn write_port(&self, port: u16, bytes: usize, value: u32) {
        fence(Ordering::Release);
        // SAFETY: as above.
        unsafe { port_write(port, bytes, value) };
    }
}

impl Platform for Registers {
    type Dma = Pages;

    fn read(&self, register: usize) -> u32 {
        self.get(register)
    }

    fn write(&self, register: usize, value: u32) {
        self.set(register, value);
    }

    fn allocate(&self, length: usize) -> Pages {
        Pages {
            address: heap::shared_pages(length),
            length,
        }
    }

    fn address_of(&self, buffer: &[u8]) -> u64 {
        let address = buffer.as_ptr() as u64;
        assert!(heap::is_shared(address), "a buffer is behind the IOMMU");
        address
    }

    fn is_guest_memory(&self, address: u64, length: usize) -> bool {
        self.layout.is_guest_memory(address, length)
    }

    fn read_guest(&self, address: u64, into: &mut [u8]) {
        self.layout.read_guest(address, into);
    }

    fn write_guest(&self, address: u64, data: &[u8]) {
        self.layout.write_guest(address, data);
    }

    fn now(&self) -> Duration {
        clock::now()
    }
}

/// Heap memory that is shared with a device.
pub struct Pages {
    address: u64,
    length: usize,
}

impl Dma for Pages {
    fn address(&self) -> u64 {
        self.address
    }

    fn load(&self, at: usize) -> u32 {
        assert!(at.is_multiple_of(4) && at + 4 <= self.length);
        // SAFETY: the field is aligned, and inside the allocation.
        let value = unsafe { ((self.address + at as u64) as *const u32).read_volatile() };
        fence(Ordering::Acquire);
        value
    }

    fn publish(&mut self, at: usize, value: u32) {
        assert!(at.is_multiple_of(4) && at + 4 <= self.length);
        fence(Ordering::Release);
        // SAFETY: as above.
        unsafe { ((self.address + at as u64) as *mut u32).write_volatile(value) };
    }

    fn bytes(&mut self, at: usize, length: usize) -> &mut [u8] {
        assert!(at + length <= self.length);
        // SAFETY: the range is inside the allocation, and the device is not using it.
        unsafe { core::slice::from_raw_parts_mut((self.address + at as u64) as *mut u8, length) }
    }
}
