//! The registers of the controller and of one port (AHCI 1.3.1, 3.1 and 3.3).

use core::time::Duration;

use crate::Platform;

const HOST_CAPABILITIES: usize = 0x00;
pub const HOST_CONTROL: usize = 0x04;
pub const HOST_INTERRUPTS: usize = 0x08;
pub const HOST_CONTROL_RESET: u32 = 1;
const HOST_CONTROL_INTERRUPTS: u32 = 1 << 1;

const FIRST_PORT: usize = 0x100;
pub const PORT_BYTES: usize = 0x80;

pub const LIST: usize = 0x00;
pub const LIST_HIGH: usize = 0x04;
pub const FIS: usize = 0x08;
pub const FIS_HIGH: usize = 0x0c;
pub const INTERRUPTS: usize = 0x10;
pub const INTERRUPT_MASK: usize = 0x14;
pub const COMMAND: usize = 0x18;
pub const TASK_FILE: usize = 0x20;
const LINK_STATUS: usize = 0x28;
pub const LINK_CONTROL: usize = 0x2c;
pub const LINK_ERRORS: usize = 0x30;
pub const ACTIVE: usize = 0x34;
pub const ISSUE: usize = 0x38;
pub const NOTIFICATIONS: usize = 0x3c;

pub const COMMAND_START: u32 = 1 << 0;
const COMMAND_RECEIVE: u32 = 1 << 4;
const COMMAND_RECEIVING: u32 = 1 << 14;
const COMMAND_RUNNING: u32 = 1 << 15;
/// The DET field of both link registers. As a control, anything but zero takes the link down.
pub const LINK_DETECTION: u32 = 0xf;
const LINK_RESET: u32 = 1;
const LINK_UP: u32 = 3;
pub const TASK_FILE_ERROR: u32 = 1;
/// BSY and DRQ.
pub const TASK_FILE_BUSY: u32 = 0x88;

/// The interrupts that a successful command raises: one for each kind of FIS, and for a descriptor.
pub const INTERRUPTS_PROGRESS: u32 = 0x2f;
/// Task file, host bus and interface errors, and a drive that has announced itself anew. After any
/// of them the port stands until it is restarted (6.2.2).
pub const INTERRUPTS_FATAL: u32 = 0x7800_0000 | INTERRUPT_CONNECTED;
pub const INTERRUPT_CONNECTED: u32 = 1 << 6;
/// The one of them that the drive itself raises, by refusing a command.
pub const INTERRUPT_TASK_FILE: u32 = 1 << 30;
/// The link went down or came up. A driver that lets it doze masks this one (7.3.1).
pub const INTERRUPT_LINK_CHANGE: u32 = 1 << 22;

/// How long each engine may take to stop. The specification says half of this (10.1.2), and Linux allows it all.
const STOP_LIMIT: Duration = Duration::from_secs(1);
/// How long a reset of the link lasts. The specification asks for half of this (10.4.2).
const RESET_TIME: Duration = Duration::from_millis(2);
/// How long a drive may take to answer it. Linux tries again after as long.
const RESET_LIMIT: Duration = Duration::from_secs(10);

/// The port's engines would not stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the AHCI port did not stop within a second")]
pub struct StuckPort;

/// Where a port finds its command list and puts received FISes.
#[derive(Clone, Copy, Debug)]
pub struct Areas {
    pub list: u64,
    pub fis: u64,
}

/// One port of the real controller.
pub struct Port<P> {
    pub platform: P,
    pub number: usize,
}

impl<P: Platform> Port<P> {
    pub fn base(&self) -> usize {
        FIRST_PORT + self.number * PORT_BYTES
    }

    pub fn read(&self, register: usize) -> u32 {
        self.platform.read(self.base() + register)
    }

    pub fn write(&self, register: usize, value: u32) {
        self.platform.write(self.base() + register, value);
    }

    pub fn slot_count(&self) -> usize {
        (self.platform.read(HOST_CAPABILITIES) >> 8 & 31) as usize + 1
    }

    pub fn is_started(&self) -> bool {
        self.read(COMMAND) & COMMAND_START != 0
    }

    /// Whether its interrupts are off, at either tier (10.7.1).
    pub fn is_polled(&self) -> bool {
        self.read(INTERRUPT_MASK) == 0
            || self.platform.read(HOST_CONTROL) & HOST_CONTROL_INTERRUPTS == 0
    }

    pub fn areas(&self) -> Areas {
        let read = |low, high| u64::from(self.read(high)) << 32 | u64::from(self.read(low));
        Areas {
            list: read(LIST, LIST_HIGH),
            fis: read(FIS, FIS_HIGH),
        }
    }

    /// Points each engine that is stopped at its area.
    pub fn point_stopped_engines(&self, areas: Areas) {
        let write = |low, high, address: u64| {
            self.write(low, address as u32);
            self.write(high, (address >> 32) as u32);
        };
        let command = self.read(COMMAND);
        if command & (COMMAND_START | COMMAND_RUNNING) == 0 {
            write(LIST, LIST_HIGH, areas.list);
        }
        if command & (COMMAND_RECEIVE | COMMAND_RECEIVING) == 0 {
            write(FIS, FIS_HIGH, areas.fis);
        }
    }

    /// Stops the port, which drops its commands. After that it reaches none of their buffers.
    pub fn stop(&self) -> Result<(), StuckPort> {
        self.stop_engine(COMMAND_START, COMMAND_RUNNING)
    }

    /// Stops the port, and starts it again as it was but on `areas`.
    pub fn restart(&self, areas: Areas) -> Result<(), StuckPort> {
        let command = self.read(COMMAND);
        let stopped = self
            .stop()
            .and_then(|()| self.stop_engine(COMMAND_RECEIVE, COMMAND_RECEIVING));
        if stopped.is_ok() {
            self.point_stopped_engines(areas);
        }
        self.write(COMMAND, command & !COMMAND_START);
        self.write(COMMAND, command);
        stopped
    }

    /// Brings a started port back after an error, as a driver would (6.2.2), and leaves no sign of
    /// either in its registers.
    pub fn recover(&self) {
        let pending = self.read(INTERRUPTS);
        if self.stop().is_err() || pending & INTERRUPT_CONNECTED != 0 || self.is_drive_busy() {
            self.reset_link();
        }
        self.write(LINK_ERRORS, !0);
        self.write(
            INTERRUPTS,
            INTERRUPTS_FATAL | INTERRUPTS_PROGRESS & !pending,
        );
        self.write(COMMAND, self.read(COMMAND) | COMMAND_START);
    }

    fn is_drive_busy(&self) -> bool {
        self.read(TASK_FILE) & TASK_FILE_BUSY != 0
    }

    fn reset_link(&self) {
        let control = self.read(LINK_CONTROL) & !LINK_DETECTION;
        self.write(LINK_CONTROL, control | LINK_RESET);
        // The field holds its value, so this waits out the time. Reading pushes the write along.
        let is_over = || self.read(LINK_CONTROL) == control;
        self.platform.wait(RESET_TIME, is_over);
        self.write(LINK_CONTROL, control);
        self.platform.wait(RESET_LIMIT, || {
            // The port takes the drive's status only once its greeting is acknowledged (10.1.2).
            self.write(LINK_ERRORS, !0);
            self.read(LINK_STATUS) & LINK_DETECTION == LINK_UP && !self.is_drive_busy()
        });
    }

    fn stop_engine(&self, enable: u32, running: u32) -> Result<(), StuckPort> {
        self.write(COMMAND, self.read(COMMAND) & !enable);
        let has_stopped = || self.read(COMMAND) & running == 0;
        let stopped = self.platform.wait(STOP_LIMIT, has_stopped);
        stopped.then_some(()).ok_or(StuckPort)
    }
}
