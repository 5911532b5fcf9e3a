//! The changes that a request can make to a tree.

use std::collections::BTreeMap;
use std::io::Read;

use base64::prelude::{BASE64_STANDARD, Engine};
use falsework_files::{Attributes, Decompress, Path, Visit};
use serde::Deserialize;
use uuid::Uuid;

use super::entry::{Line, read_time};
use super::{Spelled, Writing};
use crate::error::{Error, Result};
use crate::folder::Folder;
use crate::import::{Allowance, Limits};
use crate::objects::Objects;
use crate::spelling::unspell;
use crate::uploads::Uploads;

#[derive(Deserialize)]
pub struct Edit {
    path: Spelled,
    #[serde(flatten)]
    deed: Deed,
}

#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
enum Deed {
    Put {
        content: Option<String>,
        upload: Option<Uuid>,
        #[serde(flatten)]
        settings: Settings,
    },
    Mkdir,
    Symlink {
        target: String,
    },
    Link {
        to: Spelled,
    },
    Move {
        to: Spelled,
    },
    Remove {
        #[serde(default)]
        recursive: bool,
    },
    Set(Settings),
    Acl {
        acl: Option<Vec<Line>>,
    },
    Import {
        upload: Uuid,
        format: Format,
        #[serde(default)]
        replace: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    Tar,
    Oci,
}

#[derive(Deserialize)]
struct Settings {
    mode: Option<u16>,
    uid: Option<u32>,
    gid: Option<u32>,
    mtime: Option<String>,
    xattrs: Option<BTreeMap<String, Option<String>>>,
}

impl Settings {
    fn attributes(self) -> Result<Attributes> {
        let xattrs = self.xattrs.into_iter().flatten();
        let xattrs =
            xattrs.map(|(name, value)| Ok((unspell(&name), value.map(decode).transpose()?)));
        Ok(Attributes {
            mode: self.mode,
            uid: self.uid,
            gid: self.gid,
            mtime: self.mtime.as_deref().map(read_time).transpose()?,
            xattrs: xattrs.collect::<Result<_>>()?,
        })
    }
}

/// What edits draw on.
pub struct Editor<'a> {
    pub folder: &'a Folder,
    pub objects: &'a Objects,
    pub uploads: &'a Uploads,
    pub limits: Limits,
}

impl Editor<'_> {
    pub fn apply(&self, visit: &mut Visit, Edit { path, deed }: Edit) -> Result<()> {
        let path = &path.0;
        match deed {
            Deed::Put {
                content,
                upload,
                settings,
            } => {
                let with = settings.attributes()?;
                match (content, upload) {
                    (Some(content), None) => visit.put(path, &mut &decode(content)?[..], &with)?,
                    (None, Some(upload)) => {
                        let (file, allowance) = self.open(upload)?;
                        visit.put(path, &mut allowance.watch(Box::new(file)), &with)?;
                    }
                    _ => return Err(Error::BadRequest("a put takes content or an upload".into())),
                }
            }
            Deed::Mkdir => drop(visit.make_directory(path)?),
            Deed::Symlink { target } => visit.symlink(path, &unspell(&target))?,
            Deed::Link { to } => visit.link(path, &to.0)?,
            Deed::Move { to } => visit.rename(path, &to.0)?,
            Deed::Remove { recursive } => visit.remove(path, recursive)?,
            Deed::Set(settings) => visit.set(path, &settings.attributes()?)?,
            Deed::Acl { acl } => {
                let acl = acl.map(|acl| acl.into_iter().map(Line::grant).collect());
                visit.set_acl(path, acl.transpose()?)?;
            }
            Deed::Import {
                upload,
                format,
                replace,
            } => self.import(visit, path, upload, format, replace)?,
        }
        Ok(())
    }

    fn import(
        &self,
        visit: &mut Visit,
        path: &Path,
        upload: Uuid,
        format: Format,
        replace: bool,
    ) -> Result<()> {
        let (file, allowance) = self.open(upload)?;
        let mut tar = allowance.decompress(Box::new(file))?;
        match format {
            Format::Tar => visit.import_tar(path, &mut tar, replace)?,
            Format::Oci => {
                let writer = self.objects.writer();
                let scratch = Writing::begin(self.objects, &writer)?;
                visit.import_oci(path, &mut tar, replace, scratch, &allowance)?;
            }
        }
        Ok(())
    }

    fn open(&self, upload: Uuid) -> Result<(impl Read + use<>, Allowance<'_>)> {
        let file = self.uploads.get(upload)?.whole()?;
        let allowance = Allowance::new(self.folder, self.limits, file.limit());
        Ok((file, allowance))
    }
}

fn decode(base64: String) -> Result<Vec<u8>> {
    (BASE64_STANDARD.decode(base64))
        .map_err(|error| Error::BadRequest(format!("bad base64: {error}")))
}
