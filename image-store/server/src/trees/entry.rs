//! A file, its path and its ACL, as the API spells them.

use falsework_files::{self as files, Grant, Kind, Path, Place, Rights, Time, Version};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::spelling::{spell, unspell};

/// The years 1 and 9999, with a day to spare. Clients' dates reach no further.
const SHOWN_SECONDS: (i64, i64) = (-62_135_510_400, 253_402_128_000);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Spelled(pub Path);

impl TryFrom<String> for Spelled {
    type Error = files::Error;

    fn try_from(text: String) -> files::Result<Self> {
        Path::parse(&unspell(&text)).map(Self)
    }
}

impl From<Spelled> for String {
    fn from(path: Spelled) -> Self {
        spell(&path.0.to_bytes())
    }
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Line {
    principal: String,
    rights: String,
}

impl Line {
    pub fn grant(self) -> Result<Grant> {
        Ok(Grant {
            rights: self.rights.parse()?,
            principal: self.principal,
        })
    }
}

#[derive(Serialize)]
pub struct Entry {
    path: Spelled,
    kind: &'static str,
    size: u64,
    mode: u16,
    uid: u32,
    gid: u32,
    links: u32,
    mtime: String,
    target: Option<String>,
    device: Option<[u32; 2]>,
    #[serde(with = "hex")]
    version: Version,
    creator: String,
    acl: Option<Vec<Line>>,
    rights: String,
}

impl From<Place> for Entry {
    fn from(place: Place) -> Self {
        let (rights, inode) = (place.rights(), place.inode);
        let (kind, target, device) = match inode.kind {
            Kind::File => ("file", None, None),
            Kind::Directory => ("directory", None, None),
            Kind::Symlink { target } => ("symlink", Some(spell(&target)), None),
            Kind::CharacterDevice { major, minor } => {
                ("character-device", None, Some([major, minor]))
            }
            Kind::BlockDevice { major, minor } => ("block-device", None, Some([major, minor])),
            Kind::Fifo => ("fifo", None, None),
            Kind::Socket => ("socket", None, None),
        };
        let line = |Grant { principal, rights }| Line {
            principal,
            rights: rights.to_string(),
        };
        Self {
            path: Spelled(place.path),
            kind,
            size: inode.size,
            mode: inode.mode,
            uid: inode.uid,
            gid: inode.gid,
            links: inode.links,
            mtime: show_time(inode.mtime),
            target: target.filter(|_| rights.include(Rights::READ)),
            device,
            version: inode.version,
            creator: inode.creator,
            acl: inode.acl.map(|acl| acl.into_iter().map(line).collect()),
            rights: rights.to_string(),
        }
    }
}

fn show_time(time: Time) -> String {
    let seconds = time.seconds.clamp(SHOWN_SECONDS.0, SHOWN_SECONDS.1);
    let timestamp = Timestamp::new(seconds, time.nanoseconds as i32).unwrap_or_default();
    format!("{timestamp:.9}")
}

pub fn read_time(text: &str) -> Result<Time> {
    let timestamp: Timestamp = (text.parse())
        .map_err(|_| Error::BadRequest(format!("{text:?} is not a time with a zone")))?;
    let nanoseconds = timestamp.as_nanosecond();
    Ok(Time {
        seconds: nanoseconds.div_euclid(1_000_000_000) as i64,
        nanoseconds: nanoseconds.rem_euclid(1_000_000_000) as u32,
    })
}
