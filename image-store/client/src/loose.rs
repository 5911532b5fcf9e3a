//! The objects of file trees, which a host manager fetches by name and sends as it writes them.

use falsework_disk_tree::{self as tree, Hash};

use crate::{Error, Store, batch};

/// No object of a file tree is larger.
pub const MAX_OBJECT_BYTES: usize = 1 << 20;

/// Adds an object to a batch, with its length before its compressed bytes.
pub fn append(batch: &mut Vec<u8>, object: &[u8]) {
    let (codec, body) = tree::encode(object);
    let length = (object.len() as u32).to_le_bytes();
    batch::append(batch, codec, &[&length[..], &body].concat());
}

/// The objects of a batch, unless it is malformed or has too many.
pub fn parse(batch: &[u8]) -> Option<Vec<Vec<u8>>> {
    let bodies = batch::parse(batch).filter(|bodies| bodies.len() <= batch::MAX_OBJECTS)?;
    let objects = bodies.into_iter().map(|(codec, body)| {
        let (length, body) = body.split_first_chunk()?;
        let length = Some(u32::from_le_bytes(*length) as usize);
        tree::decode(
            codec,
            body.into(),
            length.filter(|it| *it <= MAX_OBJECT_BYTES)?,
        )
        .ok()
    });
    objects.collect()
}

impl Store {
    /// The first of these objects, and as many more as fit a batch. Each is checked against its name.
    pub fn fetch(&self, grant: &str, names: &[Hash]) -> Result<Vec<Vec<u8>>, Error> {
        let names = &names[..names.len().min(batch::MAX_OBJECTS)];
        let objects = parse(&self.post("objects/fetch", grant, names.as_flattened())?);
        let is_right = |objects: &Vec<Vec<u8>>| {
            (1..=names.len()).contains(&objects.len())
                && (objects.iter().zip(names)).all(|(object, name)| tree::hash(object) == *name)
        };
        objects.filter(is_right).ok_or(Error::Malformed)
    }

    /// Stores a batch durably. A collection may drop its objects until a kept root leads to them.
    pub fn send(&self, grant: &str, batch: &[u8]) -> Result<(), Error> {
        self.post("objects", grant, batch).map(drop)
    }

    fn post(&self, path: &str, grant: &str, body: &[u8]) -> Result<Vec<u8>, Error> {
        let request = self.agent.post(format!("{}/v1/{path}", self.url));
        crate::body_of(
            request
                .header("Authorization", format!("Bearer {grant}"))
                .send(body)?,
        )
    }
}
