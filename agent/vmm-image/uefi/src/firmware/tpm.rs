//! The TPM and firmware's log of it (TCG EFI Protocol, and PC Client Platform Firmware Profile).

use alloc::{format, string::String, vec::Vec};

use falsework_orders::{Evidence, Measurement};
use falsework_vmm_devices::printable;
use falsework_vmm_preboot::tpm::Tpm;
use uefi::{
    Status,
    proto::{
        device_path::DevicePath,
        tcg::{
            AlgorithmId, EventType, PcrIndex,
            v2::{HashLogExtendEventFlags, PcrEvent, PcrEventInputs, Tcg},
        },
    },
};

use super::{Shared, path_text, service};

/// The PCR of boot programs. Nothing resets it but a reset of the machine.
const BOOT_PCR: PcrIndex = PcrIndex(4);
/// The control plane knows this by its digest.
const STAGE_ENDED: &[u8] = b"Falsework: the pre-boot stage has ended";
const LOCALITY_EVENT: &[u8] = b"StartupLocality\0";
/// In the event of a loaded image: where its device path begins.
const IMAGE_PATH: usize = 32;
const MOST_DESCRIPTION_CHARS: usize = 300;

pub struct Device(Shared<Tcg>);

impl Device {
    /// Firmware may offer the protocol with no TPM behind it.
    pub fn find() -> Option<Self> {
        let mut tcg = service::<Tcg>()?;
        tcg.get_capability()
            .ok()?
            .tpm_present()
            .then_some(Self(tcg))
    }

    /// The locality that the TPM was started from, and the events of the PCRs that are quoted.
    pub fn log(&mut self) -> uefi::Result<(u8, Vec<Measurement>)> {
        let (mut locality, mut events) = (0, Vec::new());
        for event in self.0.get_event_log_v2()?.iter() {
            if event.event_type() == EventType::NO_ACTION {
                if let Some(&[found]) = event.event_data().strip_prefix(LOCALITY_EVENT) {
                    locality = found;
                }
            } else {
                events.extend(measurement(&event));
            }
        }
        Ok((locality, events))
    }
}

impl Tpm for Device {
    fn submit(&mut self, command: &[u8], response: &mut [u8]) -> bool {
        self.0.submit_command(command, response).is_ok()
    }
}

/// Extends a PCR in every bank, so that no later quote of this boot earns a key. The guest shares the
/// TPM. The event is logged, so the guest can still replay the log. With no TPM, this fails.
pub fn end_stage() -> uefi::Result {
    let mut tcg = service::<Tcg>().ok_or(Status::NOT_FOUND)?;
    let mut buffer = [0; 128];
    let event =
        PcrEventInputs::new_in_buffer(&mut buffer, BOOT_PCR, EventType::EFI_ACTION, STAGE_ENDED);
    let event = event.expect("the event fits the buffer");
    match tcg.hash_log_extend_event(HashLogExtendEventFlags::empty(), STAGE_ENDED, event) {
        // The PCR was extended, and the log had no room to say so.
        Err(error) if error.status() == Status::VOLUME_FULL => Ok(()),
        outcome => outcome,
    }
}

fn measurement(event: &PcrEvent) -> Option<Measurement> {
    let pcr = Evidence::PCRS
        .into_iter()
        .find(|&pcr| u32::from(pcr) == event.pcr_index().0)?;
    let (_, digest) = event
        .digests()
        .into_iter()
        .find(|(kind, _)| *kind == AlgorithmId::SHA256)?;
    let description = format!("{:?} {}", event.event_type(), subject(event));
    Some(Measurement {
        pcr,
        digest: digest.try_into().ok()?,
        description: description
            .trim()
            .chars()
            .take(MOST_DESCRIPTION_CHARS)
            .collect(),
    })
}

fn subject(event: &PcrEvent) -> String {
    let data = event.event_data();
    match event.event_type() {
        EventType::EFI_BOOT_SERVICES_APPLICATION
        | EventType::EFI_BOOT_SERVICES_DRIVER
        | EventType::EFI_RUNTIME_SERVICES_DRIVER => {
            let path = data
                .get(IMAGE_PATH..)
                .and_then(|path| <&DevicePath>::try_from(path).ok());
            path.map(path_text).unwrap_or_default()
        }
        EventType::EFI_ACTION | EventType::CRTM_VERSION | EventType::POST_CODE => {
            printable(data.iter().copied())
        }
        _ => String::new(),
    }
}
