//! Flattens the layers of the image in an OCI layout.

use std::io::{self, Read};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::unpack::{Ending, unpack};
use super::{Decompress, refuse};
use crate::graft::{Graft, Others};
use crate::path::quoted;
use crate::{Actor, Path, Reader, Result, Source, Tree, Visit};

const MAX_DOCUMENT_BYTES: u64 = 4 << 20;
const MAX_NESTING: usize = 4;
const MAX_LAYERS: usize = 256;

/// An index has `manifests`, and a manifest has `layers`.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
struct Descriptor {
    digest: String,
    platform: Option<Platform>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
}

pub fn flatten<'a>(layout: &Tree, objects: Source<'a>, codec: &dyn Decompress) -> Result<Tree<'a>> {
    let anyone = Actor::unrestricted();
    let (_, mut root) = unpack(objects.clone(), &mut io::empty(), Ending::Any)?.commit()?;
    for layer in layers(layout)? {
        let mut tar = codec.decompress(Box::new(blob(layout, &layer)?))?;
        let layer = unpack(objects.clone(), &mut tar, Ending::Any)?;
        let mut image = Visit::new(Tree::open(objects.clone(), root), &anyone);
        let top = image.root()?;
        Graft::onto(&mut image, &top, &layer, Others::WhitedOut)?;
        (_, root) = image.tree.commit()?;
    }
    Ok(Tree::open(objects, root))
}

fn layers(layout: &Tree) -> Result<Vec<Descriptor>> {
    let mut document: Document = parse(file(layout, "/index.json")?)?;
    for _ in 0..MAX_NESTING {
        let chosen = choose(document.manifests.unwrap_or_default())?;
        document = parse(blob(layout, &chosen)?)?;
        match document.layers {
            Some(layers) if layers.len() <= MAX_LAYERS => return Ok(layers),
            Some(_) => return refuse(format!("its image has over {MAX_LAYERS} layers")),
            None => {}
        }
    }
    refuse(format!("its indexes are nested over {MAX_NESTING} deep"))
}

/// The only image, which may have several tags, or else the only one for Linux on x86-64.
fn choose(mut images: Vec<Descriptor>) -> Result<Descriptor> {
    images.sort_by(|one, other| one.digest.cmp(&other.digest));
    images.dedup_by(|one, other| one.digest == other.digest);
    if images.len() > 1 {
        let is_ours = |it: &Platform| it.os == "linux" && it.architecture == "amd64";
        images.retain(|image| image.platform.as_ref().is_none_or(is_ours));
    }
    match <[_; 1]>::try_from(images) {
        Ok([only]) => Ok(only),
        Err(images) => refuse(format!(
            "its index has {} images for linux/amd64, and must have one",
            images.len()
        )),
    }
}

/// A blob, once it has been checked against its digest.
fn blob<'t, 'a>(layout: &'t Tree<'a>, descriptor: &Descriptor) -> Result<Reader<'t, 'a>> {
    let digest = descriptor.digest.strip_prefix("sha256:");
    let Some(digest) = digest.and_then(|digest| hex::decode(digest).ok()) else {
        return refuse(format!(
            "{} is no SHA-256 digest",
            quoted(descriptor.digest.as_bytes())
        ));
    };
    let path = format!("/blobs/sha256/{}", hex::encode(&digest));
    let mut hasher = Sha256::new();
    io::copy(&mut file(layout, &path)?, &mut hasher)?;
    if hasher.finalize()[..] != digest {
        return refuse(format!("{path} does not match its digest"));
    }
    file(layout, &path)
}

fn file<'t, 'a>(layout: &'t Tree<'a>, path: &str) -> Result<Reader<'t, 'a>> {
    match layout.resolve(&Path::parse(path.as_bytes())?)? {
        Some(number) => Ok(layout.reader(number, 0..layout.inode(number)?.size)),
        None => refuse(format!(
            "it is not a whole OCI layout, since it lacks {path}"
        )),
    }
}

fn parse<T: DeserializeOwned>(file: Reader) -> Result<T> {
    let mut text = Vec::new();
    file.take(MAX_DOCUMENT_BYTES).read_to_end(&mut text)?;
    serde_json::from_slice(&text)
        .or_else(|error| refuse(format!("an index or a manifest cannot be read: {error}")))
}
