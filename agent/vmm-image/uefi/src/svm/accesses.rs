//! The exits for trapped accesses, and the registers by which SVM would show.

use falsework_vmm_guest::paging::ADDRESS;

use super::{
    instructions::HOST_SAVE_AREA,
    vcpu::Vcpu,
    vmcb::{EFER_SVM, event},
};
use crate::{
    cpu::{
        instructions::{EFER, PAT, Refused, try_read_msr},
        state::EFER_LONG_MODE_ACTIVE,
    },
    exits::PortAccess,
};

/// In a port exit's first word (15.10.2).
const PORT_IS_READ: u64 = 1;
const PORT_IS_STRING: u64 = 1 << 2;
const PORT_IS_REPEATED: u64 = 1 << 3;
/// The bits of EFER that AMD has defined. Any other would make the next entry fail.
const EFER_DEFINED: u64 = 0x36_fd01;

impl Vcpu {
    pub fn access_memory(&mut self) {
        let vmcb = &self.frames.vmcb;
        let outcome = self.core.access_memory(&vmcb.state(), vmcb.exit_info[1]);
        self.conclude(outcome);
    }

    pub fn access_port(&mut self) {
        let vmcb = &self.frames.vmcb;
        let [info, next_rip] = vmcb.exit_info;
        let access = PortAccess {
            port: (info >> 16) as u16,
            bytes: (info >> 4 & 7) as usize,
            is_read: info & PORT_IS_READ != 0,
            is_string: info & PORT_IS_STRING != 0,
            is_repeated: info & PORT_IS_REPEATED != 0,
        };
        let outcome = if access.is_read && self.permissions.sleep_ports.contains(&access.port) {
            self.core.idle_briefly();
            Ok(true)
        } else {
            self.core.access_port(access, || vmcb.state())
        };
        let length = next_rip.wrapping_sub(vmcb.rip) as usize;
        self.conclude(outcome.map(|is_over| if is_over { length } else { 0 }));
    }

    pub fn access_msr(&mut self) {
        let (number, value) = self.core.numbered_value();
        let outcome = match self.frames.vmcb.exit_info[0] {
            0 => (self.read_msr(number)).map(|value| self.core.set_halves(value)),
            _ => self.write_msr(number, value),
        };
        self.conclude(outcome.map(|()| 2));
    }

    /// Moves on by an instruction's length, or makes it fault.
    fn conclude(&mut self, outcome: Result<usize, Refused>) {
        match outcome {
            Ok(length) => self.frames.vmcb.skip(length),
            Err(Refused) => self.inject(event::GENERAL_PROTECTION),
        }
    }

    fn read_msr(&self, number: u32) -> Result<u64, Refused> {
        match number {
            EFER => Ok(self.frames.vmcb.efer & !EFER_SVM | self.guest_svm),
            HOST_SAVE_AREA => Ok(self.guest_save_area),
            _ => try_read_msr(number),
        }
    }

    fn write_msr(&mut self, number: u32, value: u64) -> Result<(), Refused> {
        let vmcb = &mut self.frames.vmcb;
        match number {
            EFER if value & !EFER_DEFINED != 0 => return Err(Refused),
            EFER => {
                vmcb.efer =
                    value & !EFER_LONG_MODE_ACTIVE | vmcb.efer & EFER_LONG_MODE_ACTIVE | EFER_SVM;
                self.guest_svm = value & EFER_SVM;
            }
            HOST_SAVE_AREA if value & !ADDRESS != 0 => return Err(Refused),
            HOST_SAVE_AREA => self.guest_save_area = value,
            // The real register too: it is the one that counts on bare metal, and under QEMU.
            PAT => (self.core.write_msr(PAT, value)).map(|()| vmcb.pat = value)?,
            _ => self.core.write_msr(number, value)?,
        }
        Ok(())
    }
}
