//! Reading objects from the store. Each is checked against its root before it is cached, so a
//! node that asks again for a bad object is never given the same bad bytes.

use falsework_aoe_wire::server::Object;
use falsework_disk_tree::{
    self as tree, Codec, CodecError, HOLE, Hash, ROOT_LEVEL, Root, RootError,
};

use super::{
    Agent,
    cache::{Image, Job, Outcome, Urgency},
};
use crate::rate::complain;

#[derive(Debug, thiserror::Error)]
enum LoadError {
    #[error(transparent)]
    Store(#[from] falsework_store_client::Error),
    #[error(transparent)]
    Root(#[from] RootError),
    #[error(transparent)]
    Codec(#[from] CodecError),
    #[error("object {1} of level {0} does not match its hash")]
    Hash(u8, u64),
    #[error("there is no object {1} of level {0}")]
    NoSuchObject(u8, u64),
}

/// A loader's thread.
pub fn load(agent: &Agent, lowest: Urgency) {
    loop {
        let Job {
            image,
            level,
            indexes,
        } = agent.cache.next_job(lowest);
        let reader = Reader {
            agent,
            image: &image,
        };
        let complain =
            |error| complain!("image {} cannot be read: {error}", hex::encode(image.root));
        let mut run = reader
            .read_run(level, indexes.start, indexes.end)
            .map_err(complain);
        for index in indexes {
            let outcome = match &mut run {
                Ok((root, _)) if index >= root.object_count(level) => Outcome::Failed,
                Ok((root, objects)) => match objects.next() {
                    Some(stored) => reader
                        .check(root, level, index, stored)
                        .map_err(complain)
                        .map_or(Outcome::Failed, Outcome::Checked),
                    None => Outcome::Skipped,
                },
                Err(()) => Outcome::Failed,
            };
            agent.cache.finish((image.root, level, index), outcome);
        }
    }
}

/// An object as the store gave it.
type Stored = (Codec, Vec<u8>);
type Objects = std::vec::IntoIter<Stored>;

struct Reader<'a> {
    agent: &'a Agent,
    image: &'a Image,
}

impl Reader<'_> {
    /// The root, and the first objects of a run, unchecked.
    fn read_run(&self, level: u8, start: u64, end: u64) -> Result<(Root, Objects), LoadError> {
        let root = Root::parse(&self.content(ROOT_LEVEL, 0, Root::BYTES, || Ok(self.image.root))?)?;
        let objects = match end.min(root.object_count(level)).saturating_sub(start) {
            0 => Vec::new(),
            count => self.agent.store.objects(
                &self.image.root,
                &self.image.grant,
                level,
                start,
                count as u32,
            )?,
        };
        Ok((root, objects.into_iter()))
    }

    fn check(
        &self,
        root: &Root,
        level: u8,
        index: u64,
        stored: Stored,
    ) -> Result<Object, LoadError> {
        let (length, hash) = (length(root, level, index)?, self.hash(root, level, index)?);
        Ok(verify(stored, length, hash, level, index)?.0)
    }

    /// The hash that an object's parent gives it.
    fn hash(&self, root: &Root, level: u8, index: u64) -> Result<Hash, LoadError> {
        if level == ROOT_LEVEL {
            return Ok(self.image.root);
        }
        if level == root.height() {
            return Ok(root.top);
        }
        let (above, fanout) = (level + 1, u64::from(root.fanout));
        let parent = index / fanout;
        let hashes = self.content(above, parent, length(root, above, parent)?, || {
            self.hash(root, above, parent)
        })?;
        tree::child(&hashes, (index % fanout) as usize).ok_or(LoadError::NoSuchObject(level, index))
    }

    /// An object's checked content, from the cache or else from the store.
    fn content(
        &self,
        level: u8,
        index: u64,
        length: usize,
        hash: impl FnOnce() -> Result<Hash, LoadError>,
    ) -> Result<Vec<u8>, LoadError> {
        let key = (self.image.root, level, index);
        if let Some(cached) = self.agent.cache.peek(&key) {
            return Ok(tree::decode(
                cached.codec.try_into()?,
                cached.bytes.to_vec(),
                length,
            )?);
        }
        let stored = self
            .agent
            .store
            .object(&self.image.root, &self.image.grant, level, index)?;
        let (object, content) = verify(stored, length, hash()?, level, index)?;
        self.agent.cache.finish(key, Outcome::Checked(object));
        Ok(content)
    }
}

fn length(root: &Root, level: u8, index: u64) -> Result<usize, LoadError> {
    root.object_len(level, index)
        .ok_or(LoadError::NoSuchObject(level, index))
}

/// The object as it travels, and its content, if that has this length and hash.
fn verify(
    (codec, body): Stored,
    length: usize,
    hash: Hash,
    level: u8,
    index: u64,
) -> Result<(Object, Vec<u8>), LoadError> {
    let object = Object {
        codec: codec as u8,
        bytes: body.as_slice().into(),
    };
    let content = tree::decode(codec, body, length)?;
    let matches = if hash == HOLE {
        tree::is_zero(&content)
    } else {
        tree::hash(&content) == hash
    };
    matches
        .then_some((object, content))
        .ok_or(LoadError::Hash(level, index))
}
