//! Carries out the guest's trapped accesses to memory, ports and model-specific registers.

use falsework_vmm_guest::{
    instruction::{self, Access, MAX_BYTES, Operand, Transfer},
    ipi::Ipi,
    msr,
    paging::{self, ADDRESS, PAGE_BYTES},
};

use super::{
    instructions::HOST_SAVE_AREA,
    permissions::INPUT_PORT,
    vcpu::{RAX, RCX, RDX, Vcpu},
    vmcb::{EFER_SVM, event},
};
use crate::{
    console::say,
    cpu::{
        apic,
        instructions::{EFER, PAT, Refused, port_read, try_read_msr, try_write_msr},
        state::EFER_LONG_MODE_ACTIVE,
    },
    machine::CONFIGURATION_PORTS,
};

/// In a port exit's first word (15.10.2).
const PORT_IS_READ: u64 = 1;
const PORT_IS_STRING: u64 = 1 << 2;
/// The bits of EFER that AMD has defined. Any other would make the next entry fail.
const EFER_DEFINED: u64 = 0x36_fd01;

/// Has the decoder build its tables now. Exits on other CPUs must not allocate, since an INIT
/// could leave the heap locked.
pub fn prepare_decoder() {
    instruction::decode(&[], 64, &[0; _]);
}

impl Vcpu {
    /// Not every CPU helps with decoding, so the VMM reads the instruction itself.
    pub fn access_memory(&mut self) {
        let address = self.frames.vmcb.exit_info[1];
        let Some(Access {
            length,
            bytes,
            transfer,
        }) = self.decode()
        else {
            say!(
                "the instruction at {:#x} reaches {address:#x} in a way that the VMM does not know",
                self.frames.vmcb.rip
            );
            return self.inject(event::GENERAL_PROTECTION);
        };
        match transfer {
            Transfer::Load(into) => {
                into.set(&mut self.registers, self.machine.read(address, bytes))
            }
            Transfer::Store(value) => self.machine.write(self.cpu, address, bytes, value),
        }
        self.frames.vmcb.skip(length);
    }

    fn decode(&self) -> Option<Access> {
        let (guest, layout) = (self.frames.vmcb.state(), self.machine.layout);
        let levels = guest.paging_levels()?;
        let entry_at = |address| {
            let mut entry = [0; 8];
            layout.read_guest(address, &mut entry);
            u64::from_le_bytes(entry)
        };
        let (mut code, mut length) = ([0; MAX_BYTES], 0);
        // The second page need not be there, if the instruction ends in the first.
        while length < MAX_BYTES
            && let linear = guest.code_address().wrapping_add(length as u64)
            && let Some(physical) = paging::translate(guest.cr3, levels, linear, entry_at)
        {
            let end = MAX_BYTES.min(length + (PAGE_BYTES - linear % PAGE_BYTES) as usize);
            layout.read_guest(physical, &mut code[length..end]);
            length = end;
        }
        instruction::decode(&code[..length], guest.code_bits(), &self.registers)
    }

    pub fn access_port(&mut self) {
        let [info, next_rip] = self.frames.vmcb.exit_info;
        if info & PORT_IS_STRING != 0 {
            return self.inject(event::GENERAL_PROTECTION);
        }
        let (port, bytes) = ((info >> 16) as u16, (info >> 4 & 7) as usize);
        let operand = Operand::accumulator(bytes);
        let value = operand.get(&self.registers);
        if port == INPUT_PORT {
            self.machine.note_input();
        }
        match (
            info & PORT_IS_READ != 0,
            CONFIGURATION_PORTS.contains(&port),
        ) {
            (true, true) => operand.set(
                &mut self.registers,
                self.machine.read_configuration(port, bytes),
            ),
            (false, true) => self
                .machine
                .write_configuration(self.cpu, port, bytes, value),
            (true, _) if self.permissions.sleep_ports.contains(&port) => self.idle_briefly(),
            // SAFETY: the port is not the VMM's, and the guest asked for this access.
            (true, _) => operand.set(
                &mut self.registers,
                unsafe { port_read(port, bytes) }.into(),
            ),
            (false, _) => self.machine.write_port(port, bytes, value as u32),
        }
        let vmcb = &mut self.frames.vmcb;
        vmcb.skip(next_rip.wrapping_sub(vmcb.rip) as usize);
    }

    pub fn access_msr(&mut self) {
        let number = self.registers[RCX] as u32;
        let outcome = match self.frames.vmcb.exit_info[0] {
            0 => self.read_msr(number).map(|value| self.set_halves(value)),
            _ => self.write_msr(
                number,
                self.registers[RDX] << 32 | self.registers[RAX] & u64::from(u32::MAX),
            ),
        };
        match outcome {
            Ok(()) => self.frames.vmcb.skip(2),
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
        // SAFETY: the registers that the VMM depends on are caught below, and the guest owns the rest.
        let write = |value| unsafe { try_write_msr(number, value) };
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
            PAT => write(value).map(|()| vmcb.pat = value)?,
            apic::COMMAND_MSR => {
                let with = |command| value >> 32 << 32 | u64::from(command);
                self.machine
                    .send_ipi(self.cpu, Ipi::from_x2apic(value), |command| {
                        write(with(command))
                    })?;
            }
            _ if msr::may_write(number, value, || try_read_msr(number).ok()) => write(value)?,
            _ => return Err(Refused),
        }
        Ok(())
    }
}
