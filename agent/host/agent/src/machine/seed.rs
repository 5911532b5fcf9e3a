//! The files of one installation: its config drive, and what its firmware and TPM remember.

use std::path::Path;
use std::{fs, io};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{Context, documents, folders};

pub const CONFIG_DRIVE: &str = "config-drive";
pub const VARIABLES: &str = "uefi-variables";
const TPM: &str = "tpm2-00.permall";

/// Each in base64.
#[derive(Deserialize)]
pub struct Seed {
    config_drive: String,
    /// From the host that it ran on before.
    firmware: Option<Firmware>,
}

#[derive(Serialize, Deserialize)]
pub struct Firmware {
    variables: Option<String>,
    tpm: Option<String>,
}

impl Seed {
    pub fn unpack(self, folder: &Path) -> io::Result<()> {
        let parent = folder.parent().expect("it is in its machine's folder");
        let draft = tempfile::tempdir_in(parent)?;
        let (variables, tpm) = self
            .firmware
            .map_or((None, None), |it| (it.variables, it.tpm));
        let files = [
            (CONFIG_DRIVE, Some(self.config_drive)),
            (VARIABLES, variables),
            (TPM, tpm),
        ];
        for (name, text) in files {
            if let Some(text) = text {
                let bytes = BASE64_STANDARD.decode(text).map_err(io::Error::other)?;
                documents::store(&draft.path().join(name), &bytes)?;
            }
        }
        fs::rename(draft.path(), folder)?;
        folders::sync(parent)
    }
}

impl Firmware {
    /// Of a machine that is off.
    pub fn read(folder: &Path) -> io::Result<Self> {
        let read = |name| match fs::read(folder.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => Ok::<_, io::Error>(Some(BASE64_STANDARD.encode(bytes.context(name)?))),
        };
        let (variables, tpm) = (read(VARIABLES)?, read(TPM)?);
        Ok(Self { variables, tpm })
    }
}
