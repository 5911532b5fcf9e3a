//! Asks for orders, and on the way proves what was booted, if there is a TPM.

use alloc::{
    format,
    string::{String, ToString},
};
use core::time::Duration;

use falsework_aoe_wire::Call;
use falsework_orders::{
    Attestation, Challenge, DocumentError, Evidence, Inventory, Orders, Petition, decode, encode,
};
use falsework_vmm_preboot::{recipient::Recipient, tpm::Prover};

use super::session::Session;
use crate::{
    clock::Deadline,
    console::say,
    cpu::instructions::halt,
    firmware::{memory_reset, tpm::Device},
};

const PAUSE: Duration = Duration::from_secs(10);

/// Gives orders other than to attest, to wait or to stand by.
pub fn ask(
    session: &mut Session,
    inventory: Inventory,
    recipient: &Recipient,
    server_key: &[u8; 32],
) -> Result<Orders, DocumentError> {
    let mut prover = Device::find().map(|tpm| Prover::new(tpm).map_err(|fault| fault.to_string()));
    let mut petition = Petition {
        inventory,
        attestation: None,
    };
    let (mut challenge, mut last_news) = (None, String::new());
    let mut announce = |news: String| {
        if news != last_news {
            say!("{news}");
            last_news = news;
        }
    };
    loop {
        petition.attestation = prover.as_mut().map(|prover| {
            let step = match (prover, challenge.take()) {
                (Err(message), _) => Err(message.clone()),
                (Ok(prover), None) => Ok(Attestation::Identity(prover.identity.clone())),
                (Ok(prover), Some(challenge)) => {
                    prove(prover, &challenge, recipient, server_key).map(Attestation::Evidence)
                }
            };
            step.unwrap_or_else(|message| Attestation::Failed { message })
        });
        match decode(&session.call(Call::Orders, encode(&petition)))? {
            Orders::Attest(next) => challenge = Some(next),
            Orders::StandBy => announce("standing by".into()),
            Orders::Wait { reason } => {
                announce(format!("waiting: {reason}"));
                let pause = Deadline::after(PAUSE);
                while !pause.has_passed() {
                    session.poll();
                    halt();
                }
            }
            orders => return Ok(orders),
        }
    }
}

fn prove(
    prover: &mut Prover<Device>,
    challenge: &Challenge,
    recipient: &Recipient,
    server_key: &[u8; 32],
) -> Result<Evidence, String> {
    let nonce = prover
        .activate(challenge)
        .map_err(|fault| fault.to_string())?;
    let qualifying_data = recipient.qualifying_data(&nonce, server_key);
    let (quote, signature) = prover
        .quote(&qualifying_data)
        .map_err(|fault| fault.to_string())?;
    let log = Device::find().ok_or("the TPM has gone")?.log();
    let (locality, events) =
        log.map_err(|error| format!("firmware has no event log: {}", error.status()))?;
    Ok(Evidence {
        nonce,
        recipient: recipient.public,
        quote,
        signature,
        locality,
        events,
        clears_memory: memory_reset::is_offered(),
    })
}
