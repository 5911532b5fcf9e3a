//! Settings, all from the environment.

use std::path::PathBuf;
use std::time::Duration;

use crate::access::Secret;
use crate::import::Limits;
use crate::objects::BucketSettings;

const MIN_SECRET_CHARACTERS: usize = 16;

#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{0} is not set")]
    Missing(&'static str),
    #[error("{0} must be a whole number, not {1:?}")]
    NotANumber(&'static str, String),
    #[error("FALSEWORK_STORE_SECRET must have at least {MIN_SECRET_CHARACTERS} characters")]
    ShortSecret,
}

/// Where the store keeps things.
pub struct Places {
    pub dir: PathBuf,
    pub bucket: Option<BucketSettings>,
}

pub struct Config {
    pub places: Places,
    pub listen: String,
    pub secret: Secret,
    pub reserve_bytes: u64,
    pub limits: Limits,
    pub inspect_time: Duration,
}

impl Places {
    pub fn from_environment() -> Result<Self, ConfigError> {
        let bucket = |url| {
            Ok(BucketSettings {
                url,
                region: text("FALSEWORK_STORE_S3_REGION").unwrap_or("us-east-1".into()),
                key_id: text("FALSEWORK_STORE_S3_KEY_ID")?,
                secret_key: text("FALSEWORK_STORE_S3_SECRET_KEY")?,
                ca_file: text("FALSEWORK_STORE_S3_CA_FILE").ok().map(PathBuf::from),
            })
        };
        Ok(Self {
            dir: text("FALSEWORK_STORE_DIR")?.into(),
            bucket: text("FALSEWORK_STORE_S3_URL")
                .ok()
                .map(bucket)
                .transpose()?,
        })
    }
}

impl Config {
    pub fn from_environment() -> Result<Self, ConfigError> {
        let places = Places::from_environment()?;
        let secret = text("FALSEWORK_STORE_SECRET")?;
        if secret.chars().count() < MIN_SECRET_CHARACTERS {
            return Err(ConfigError::ShortSecret);
        }
        let usual = Limits::default();
        Ok(Self {
            places,
            listen: text("FALSEWORK_STORE_LISTEN").unwrap_or("127.0.0.1:7481".into()),
            secret: Secret::new(&secret),
            reserve_bytes: number("FALSEWORK_STORE_RESERVE_BYTES", 256 << 20)?,
            inspect_time: Duration::from_secs(
                number("FALSEWORK_STORE_INSPECT_SECONDS", 60)?.clamp(1, 24 * 60 * 60),
            ),
            limits: Limits {
                disk_bytes: number("FALSEWORK_STORE_MAX_DISK_BYTES", usual.disk_bytes)?,
                time: Duration::from_secs(number(
                    "FALSEWORK_STORE_IMPORT_SECONDS",
                    usual.time.as_secs(),
                )?),
                ..usual
            },
        })
    }
}

fn text(name: &'static str) -> Result<String, ConfigError> {
    let value = std::env::var(name).ok().filter(|value| !value.is_empty());
    value.ok_or(ConfigError::Missing(name))
}

fn number(name: &'static str, default: u64) -> Result<u64, ConfigError> {
    text(name).map_or(Ok(default), |value| {
        value
            .parse()
            .map_err(|_| ConfigError::NotANumber(name, value))
    })
}
