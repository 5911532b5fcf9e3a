//! The TPM's part in an attestation (TPM 2.0 Library, part 3). Only the control plane reads its results.

use alloc::{vec, vec::Vec};

use falsework_orders::{Challenge, Evidence, TpmIdentity};
use tpm2_protocol::{
    TpmError, TpmWriter,
    basic::TpmHandle,
    data::{
        Tpm2bEncryptedSecret, Tpm2bMaxBuffer, Tpm2bPublic, TpmAlgId, TpmCc, TpmEccCurve, TpmRh,
        TpmSe, TpmSt, TpmaObject, TpmaSession, TpmlPcrSelection, TpmsAuthCommand, TpmsEccParms,
        TpmsEccPoint, TpmsPcrSelection, TpmsSchemeHash, TpmtEccScheme, TpmtPublic, TpmtSignature,
        TpmtSymDef, TpmuAsymScheme, TpmuPublicId, TpmuPublicParms, TpmuSignature, TpmuSymKeyBits,
        TpmuSymMode,
    },
    frame::{
        TpmCreatePrimaryCommand, TpmFlushContextCommand, TpmFrame, TpmHeader,
        TpmPolicySecretCommand, TpmQuoteCommand, TpmResponse, TpmStartAuthSessionCommand,
        tpm_marshal_command,
    },
    tpm_struct,
};

const FRAME_BYTES: usize = 2048;
/// TPM_RC_YIELDED, TPM_RC_TESTING and TPM_RC_RETRY, which all mean "send it again".
const TRY_AGAIN: [u32; 3] = [0x908, 0x90a, 0x922];
const ATTEMPTS: usize = 100;
/// PolicySecret of the endorsement hierarchy (TCG EK Credential Profile, B.3.4).
const ENDORSEMENT_POLICY: &[u8; 32] =
    b"\x83\x71\x97\x67\x44\x84\xb3\xf8\x1a\x90\xcc\x8d\x46\xa5\xd7\x24\
      \xfd\x52\xd7\x6e\x06\x52\x0b\x64\xf2\xa1\xda\x1b\x33\x14\x69\xaa";

tpm_struct! {
    /// The library's own would put a size before the blob's second part, whose size is encrypted.
    #[derive(Debug)]
    #[allow(missing_docs)]
    #[doc(hidden)]
    kind: Command,
    name: ActivateCredential,
    cc: TpmCc::ActivateCredential,
    handles: 2,
    parameters: {
        pub credential_blob: Tpm2bMaxBuffer,
        pub secret: Tpm2bEncryptedSecret,
    }
}

/// The way to a TPM.
pub trait Tpm {
    /// Sends a command, and waits for the response. False if none came.
    fn submit(&mut self, command: &[u8], response: &mut [u8]) -> bool;
}

/// Why the TPM gave no result.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// Firmware could not reach it.
    #[error("the TPM does not answer")]
    Silent,
    /// It has refused.
    #[error("the TPM refused {0:?} with the code {1:#x}")]
    Refused(TpmCc, u32),
    /// A structure is too short or too long.
    #[error("a message to or from the TPM is malformed")]
    Malformed,
}

impl From<TpmError> for Fault {
    fn from(_: TpmError) -> Self {
        Self::Malformed
    }
}

/// The TPM, with its two keys loaded. Both are derived from its seed, so nothing is stored in it.
pub struct Prover<T: Tpm> {
    tpm: T,
    /// The endorsement key's handle, then the attestation key's.
    loaded: Vec<TpmHandle>,
    /// The two public keys.
    pub identity: TpmIdentity,
}

impl<T: Tpm> Prover<T> {
    /// Makes the keys.
    pub fn new(tpm: T) -> Result<Self, Fault> {
        let mut prover = Self {
            tpm,
            loaded: Vec::new(),
            identity: TpmIdentity {
                endorsement_key: Vec::new(),
                attestation_key: Vec::new(),
            },
        };
        prover.identity.endorsement_key = prover.create(endorsement_template()?)?;
        prover.identity.attestation_key = prover.create(attestation_template())?;
        Ok(prover)
    }

    /// The nonce in a challenge.
    pub fn activate(&mut self, challenge: &Challenge) -> Result<Vec<u8>, Fault> {
        let start = TpmStartAuthSessionCommand {
            handles: [handle(TpmRh::Null); 2],
            nonce_caller: [0; 32][..].try_into()?,
            encrypted_salt: Default::default(),
            session_type: TpmSe::Policy,
            symmetric: NO_CIPHER,
            auth_hash: TpmAlgId::Sha256,
        };
        let session = first_handle(&self.run(&start, &[])?)?;
        let nonce = self.activate_in(session, challenge);
        self.flush(session);
        nonce
    }

    /// The TPMS_ATTEST and the TPMT_SIGNATURE of a quote.
    pub fn quote(&mut self, qualifying_data: &[u8; 32]) -> Result<(Vec<u8>, Vec<u8>), Fault> {
        let bits = Evidence::PCRS.iter().fold(0, |bits, pcr| bits | 1 << pcr);
        let mut pcr_select = TpmlPcrSelection::new();
        pcr_select.try_push(TpmsPcrSelection {
            hash: TpmAlgId::Sha256,
            pcr_select: [bits, 0, 0][..].try_into()?,
        })?;
        let command = TpmQuoteCommand {
            handles: [self.loaded[1]],
            qualifying_data: qualifying_data[..].try_into()?,
            in_scheme: TpmtSignature {
                sig_alg: TpmAlgId::Null,
                signature: TpmuSignature::Null,
            },
            pcr_select,
        };
        let body = self.run(&command, &[handle(TpmRh::Pw)])?;
        let (quote, signature) = sized(parameters(&body)?)?;
        Ok((quote.into(), signature.into()))
    }

    fn activate_in(&mut self, session: TpmHandle, challenge: &Challenge) -> Result<Vec<u8>, Fault> {
        let satisfy = TpmPolicySecretCommand {
            handles: [handle(TpmRh::Endorsement), session],
            nonce_tpm: Default::default(),
            cp_hash_a: Default::default(),
            policy_ref: Default::default(),
            expiration: 0.into(),
        };
        self.run(&satisfy, &[handle(TpmRh::Pw)])?;
        let activate = ActivateCredential {
            handles: [self.loaded[1], self.loaded[0]],
            credential_blob: challenge.credential[..].try_into()?,
            secret: challenge.secret[..].try_into()?,
        };
        let body = self.run(&activate, &[handle(TpmRh::Pw), session])?;
        Ok(sized(parameters(&body)?)?.0.into())
    }

    /// Loads a primary key, and gives its TPM2B_PUBLIC.
    fn create(&mut self, template: TpmtPublic) -> Result<Vec<u8>, Fault> {
        let command = TpmCreatePrimaryCommand {
            handles: [handle(TpmRh::Endorsement)],
            in_sensitive: Default::default(),
            in_public: Tpm2bPublic::from(template),
            outside_info: Default::default(),
            creation_pcr: Default::default(),
        };
        let body = self.run(&command, &[handle(TpmRh::Pw)])?;
        self.loaded.push(first_handle(&body)?);
        let parameters = parameters(&body[size_of::<u32>()..])?;
        let (_, rest) = sized(parameters)?;
        Ok(parameters[..parameters.len() - rest.len()].into())
    }

    /// One that cannot be flushed only takes room until the next reset.
    fn flush(&mut self, flush_handle: TpmHandle) {
        let _ = self.run(
            &TpmFlushContextCommand {
                handles: [],
                flush_handle,
            },
            &[],
        );
    }

    /// The body of the response. Every session has the empty password.
    fn run(&mut self, command: &impl TpmFrame, sessions: &[TpmHandle]) -> Result<Vec<u8>, Fault> {
        let sessions = Vec::from_iter(sessions.iter().map(|&session_handle| TpmsAuthCommand {
            session_handle,
            session_attributes: TpmaSession::CONTINUE_SESSION,
            ..Default::default()
        }));
        let tag = if sessions.is_empty() {
            TpmSt::NoSessions
        } else {
            TpmSt::Sessions
        };
        let (mut frame, mut answer) = (vec![0; FRAME_BYTES], vec![0; FRAME_BYTES]);
        let mut writer = TpmWriter::new(&mut frame);
        tpm_marshal_command(command, tag, &sessions, &mut writer)?;
        for _ in 0..ATTEMPTS {
            if !self.tpm.submit(writer.as_bytes(), &mut answer) {
                break;
            }
            let (response, _) = TpmResponse::cast_prefix(&answer)?;
            match response.rc()?.value() {
                0 => return Ok(response.body().into()),
                code if TRY_AGAIN.contains(&code) => {}
                code => return Err(Fault::Refused(command.cc(), code)),
            }
        }
        Err(Fault::Silent)
    }
}

/// A TPM has room for three keys, and the guest will want it.
impl<T: Tpm> Drop for Prover<T> {
    fn drop(&mut self) {
        while let Some(key) = self.loaded.pop() {
            self.flush(key);
        }
    }
}

const NO_CIPHER: TpmtSymDef = TpmtSymDef {
    algorithm: TpmAlgId::Null,
    key_bits: TpmuSymKeyBits::Null,
    mode: TpmuSymMode::Null,
};

/// The profile's template L-2, which is also what `tpm2_createek -G ecc` makes. An RSA key can take
/// a TPM half a minute.
fn endorsement_template() -> Result<TpmtPublic, Fault> {
    let symmetric = TpmtSymDef {
        algorithm: TpmAlgId::Aes,
        key_bits: TpmuSymKeyBits::Aes(128.into()),
        mode: TpmuSymMode::Aes(TpmAlgId::Cfb),
    };
    let zeros = [0; 32][..].try_into()?;
    let usage = TpmaObject::ADMIN_WITH_POLICY | TpmaObject::DECRYPT;
    Ok(TpmtPublic {
        auth_policy: ENDORSEMENT_POLICY[..].try_into()?,
        unique: TpmuPublicId::Ecc(TpmsEccPoint { x: zeros, y: zeros }),
        ..template(usage, symmetric, TpmtEccScheme::default())
    })
}

/// Exempt from the lockout, which power cuts bring about as surely as guesses do.
fn attestation_template() -> TpmtPublic {
    let scheme = TpmtEccScheme {
        scheme: TpmAlgId::Ecdsa,
        details: TpmuAsymScheme::Hash(TpmsSchemeHash {
            hash_alg: TpmAlgId::Sha256,
        }),
    };
    let usage = TpmaObject::USER_WITH_AUTH | TpmaObject::NO_DA | TpmaObject::SIGN_ENCRYPT;
    template(usage, NO_CIPHER, scheme)
}

/// A restricted key on P-256 that never leaves the TPM.
fn template(usage: TpmaObject, symmetric: TpmtSymDef, scheme: TpmtEccScheme) -> TpmtPublic {
    let fixed =
        TpmaObject::FIXED_TPM | TpmaObject::FIXED_PARENT | TpmaObject::SENSITIVE_DATA_ORIGIN;
    TpmtPublic {
        object_type: TpmAlgId::Ecc,
        name_alg: TpmAlgId::Sha256,
        object_attributes: fixed | TpmaObject::RESTRICTED | usage,
        auth_policy: Default::default(),
        parameters: TpmuPublicParms::Ecc(TpmsEccParms {
            symmetric,
            scheme,
            curve_id: TpmEccCurve::NistP256,
            kdf: Default::default(),
        }),
        unique: TpmuPublicId::Ecc(TpmsEccPoint::default()),
    }
}

fn handle(permanent: TpmRh) -> TpmHandle {
    (permanent as u32).into()
}

fn first_handle(body: &[u8]) -> Result<TpmHandle, Fault> {
    Ok(u32::from_be_bytes(*body.first_chunk().ok_or(Fault::Malformed)?).into())
}

/// The parameters of a response with sessions, which follow their size.
fn parameters(body: &[u8]) -> Result<&[u8], Fault> {
    let (size, rest) = body.split_first_chunk().ok_or(Fault::Malformed)?;
    rest.get(..u32::from_be_bytes(*size) as usize)
        .ok_or(Fault::Malformed)
}

/// The content of the TPM2B that `bytes` begin with, and what follows it.
fn sized(bytes: &[u8]) -> Result<(&[u8], &[u8]), Fault> {
    let (buffer, rest) = tpm2_protocol::basic::Tpm2b::<FRAME_BYTES>::cast_prefix(bytes)?;
    Ok((buffer.data(), rest))
}
