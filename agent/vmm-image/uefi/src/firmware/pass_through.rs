//! Commands for a drive that firmware has no call for (UEFI 2.10, 13.13 and 13.15).

use core::{ptr, time::Duration};

use falsework_vmm_devices::ata::{Command, opcode};
use falsework_vmm_disk::DiskError;
use falsework_vmm_preboot::{erase::AtaPort, nvme::NvmeAdmin};
use uefi::{
    Status,
    proto::{device_path::DevicePath, unsafe_protocol},
};
use uefi_raw::protocol::{ata::*, nvme::*};

use super::{Shared, ancestor, protocol};

const GET_FEATURES: u8 = 0x0a;
/// The number of queues, as it is and as it is by default.
const QUEUE_COUNTS: [u32; 2] = [0x007, 0x107];
const FEATURE_LIMIT: Duration = Duration::from_secs(5);
const FLUSH_LIMIT: Duration = Duration::from_secs(60);
/// In an ATA status: the command failed, or the drive has.
const ATA_FAILED: u8 = 0x21;

#[repr(transparent)]
#[unsafe_protocol(AtaPassThruProtocol::GUID)]
struct Ata(AtaPassThruProtocol);

#[repr(transparent)]
#[unsafe_protocol(NvmExpressPassThruProtocol::GUID)]
struct Nvme(NvmExpressPassThruProtocol);

/// Aligned as strictly as any driver asks.
#[repr(C, align(4096))]
struct Aligned<T>(T);

fn timeout(limit: Duration) -> u64 {
    limit.as_micros() as u64 * 10
}

pub struct AtaDevice {
    controller: Shared<Ata>,
    port: u16,
    multiplier_port: u16,
}

impl AtaDevice {
    pub fn at(path: &DevicePath) -> Option<Self> {
        let (handle, rest) = ancestor::<Ata>(path)?;
        let controller = protocol::<Ata>(handle)?;
        let (raw, mut port, mut multiplier_port) = (&controller.0, 0, 0);
        // SAFETY: `rest` is a whole path, and the call writes only the two numbers.
        let status = unsafe {
            (raw.get_device)(
                raw,
                rest.as_ffi_ptr().cast(),
                &mut port,
                &mut multiplier_port,
            )
        };
        status.is_success().then_some(Self {
            controller,
            port,
            multiplier_port,
        })
    }

    pub fn flush(&mut self) -> Result<(), DiskError> {
        let command = Command::transfer(opcode::FLUSH_CACHE_EXT, 0, 0);
        self.run(command, None, FLUSH_LIMIT).map(drop)
    }
}

impl AtaPort for AtaDevice {
    fn run(
        &mut self,
        command: Command,
        sector: Option<&[u8; 512]>,
        limit: Duration,
    ) -> Result<u16, DiskError> {
        let (lba, feature, count) = (
            command.lba.to_le_bytes(),
            command.feature.to_le_bytes(),
            command.count.to_le_bytes(),
        );
        let block = AtaCommandBlock {
            command: command.opcode,
            features: feature[0],
            features_exp: feature[1],
            sector_number: lba[0],
            cylinder_low: lba[1],
            cylinder_high: lba[2],
            sector_number_exp: lba[3],
            cylinder_low_exp: lba[4],
            cylinder_high_exp: lba[5],
            device_head: command.device,
            sector_count: count[0],
            sector_count_exp: count[1],
            ..AtaCommandBlock::default()
        };
        // SAFETY: the block is made of integers.
        let mut result = Aligned(unsafe { core::mem::zeroed::<AtaStatusBlock>() });
        let data = sector.map(|sector| Aligned(*sector));
        let (protocol, length) = match data {
            Some(_) => (
                AtaPassThruCommandProtocol::PIO_DATA_OUT,
                AtaPassThruLength::BYTES,
            ),
            None => (
                AtaPassThruCommandProtocol::ATA_NON_DATA,
                AtaPassThruLength::NO_DATA_TRANSFER,
            ),
        };
        let mut packet = AtaPassThruCommandPacket {
            asb: &raw mut result.0,
            acb: &raw const block,
            timeout: timeout(limit),
            in_data_buffer: ptr::null_mut(),
            in_transfer_length: 0,
            out_data_buffer: data
                .as_ref()
                .map_or(ptr::null(), |data| data.0.as_ptr().cast()),
            out_transfer_length: data.as_ref().map_or(0, |data| data.0.len() as u32),
            protocol,
            length,
        };
        let raw = &mut self.controller.0;
        // SAFETY: with no event the call blocks, so all that the packet points at outlives it.
        let status = unsafe {
            (raw.pass_thru)(
                raw,
                self.port,
                self.multiplier_port,
                &mut packet,
                ptr::null_mut(),
            )
        };
        if status != Status::SUCCESS || result.0.status & ATA_FAILED != 0 {
            return Err(DiskError);
        }
        Ok(u16::from_le_bytes([
            result.0.sector_count,
            result.0.sector_count_exp,
        ]))
    }
}

pub struct NvmeNamespace {
    controller: Shared<Nvme>,
    id: u32,
}

impl NvmeNamespace {
    pub fn at(path: &DevicePath) -> Option<Self> {
        let (handle, rest) = ancestor::<Nvme>(path)?;
        let controller = protocol::<Nvme>(handle)?;
        let (raw, mut id) = (&controller.0, 0);
        // SAFETY: `rest` is a whole path, and the call writes only the number.
        let status = unsafe { (raw.get_namespace)(raw, rest.as_ffi_ptr().cast(), &mut id) };
        status.is_success().then_some(Self { controller, id })
    }

    /// How many I/O queue pairs the controller is known to have. Firmware may have asked for fewer.
    pub fn queue_pairs(&mut self) -> u32 {
        let ask = |which| self.ask(GET_FEATURES, false, which, &mut [], FEATURE_LIMIT);
        let answers = QUEUE_COUNTS.map(ask).into_iter().flatten();
        let pairs = answers.map(|counts| (counts >> 16).min(counts & 0xffff) + 1);
        pairs.max().unwrap_or(0)
    }

    /// Gives the first word of the command's completion.
    fn ask(
        &mut self,
        opcode: u8,
        on_namespace: bool,
        dword10: u32,
        reply: &mut [u8],
        limit: Duration,
    ) -> Result<u32, DiskError> {
        let command = NvmExpressCommand {
            cdw0: opcode.into(),
            flags: NvmExpressCommandCdwValidity::CDW_10.bits(),
            nsid: if on_namespace { self.id } else { 0 },
            cdw10: dword10,
            ..NvmExpressCommand::default()
        };
        let mut page = Aligned([0; 4096]);
        let data = &mut page.0[..reply.len()];
        let mut completion = NvmExpressCompletion::default();
        let mut packet = NvmExpressPassThruCommandPacket {
            command_timeout: timeout(limit),
            transfer_buffer: if data.is_empty() {
                ptr::null_mut()
            } else {
                data.as_mut_ptr().cast()
            },
            transfer_length: data.len() as u32,
            meta_data_buffer: ptr::null_mut(),
            meta_data_length: 0,
            queue_type: NvmExpressQueueType::ADMIN,
            nvme_cmd: &raw const command,
            nvme_completion: &raw mut completion,
        };
        let raw = &mut self.controller.0;
        // SAFETY: with no event the call blocks, so all that the packet points at outlives it.
        let status = unsafe { (raw.pass_thru)(raw, command.nsid, &mut packet, ptr::null_mut()) };
        reply.copy_from_slice(data);
        (status.is_success().then_some(completion.dw0)).ok_or(DiskError)
    }
}

impl NvmeAdmin for NvmeNamespace {
    fn run(
        &mut self,
        opcode: u8,
        on_namespace: bool,
        dword10: u32,
        reply: &mut [u8],
        limit: Duration,
    ) -> Result<(), DiskError> {
        self.ask(opcode, on_namespace, dword10, reply, limit)
            .map(drop)
    }
}
