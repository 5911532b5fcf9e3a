//! The objects beneath a host's trees: those in its log, and those that the store has.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use falsework_files::{Hash, Objects};
use falsework_store_client::{self as client, batch, loose};
use parking_lot::Mutex;

use crate::error::{Errno, Error, Result, ensure};
use crate::log::{Log, RESERVE_BYTES};

/// After a failure, reads wait this long without asking, so that they hold nothing else up.
const REST: Duration = Duration::from_secs(1);

pub trait Remote: Send + Sync {
    /// The first of these objects, and perhaps more.
    fn fetch(&self, names: &[Hash]) -> Result<Vec<Vec<u8>>>;
    fn send(&self, batch: &[u8]) -> Result<()>;
}

pub struct Store {
    client: client::Store,
    pub grant: Mutex<String>,
    failure: Mutex<Option<(Instant, String)>>,
}

impl Store {
    pub fn new(url: &str) -> Self {
        Self {
            client: client::Store::new(url),
            grant: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    fn call<T>(&self, call: impl FnOnce(&str) -> Result<T, client::Error>) -> Result<T> {
        if let Some((time, cause)) = &*self.failure.lock()
            && time.elapsed() < REST
        {
            return Err(Error::Away(cause.clone()));
        }
        let grant = self.grant.lock().clone();
        call(&grant).map_err(|error| match &error {
            client::Error::Refused { code, .. }
                if ["not-found", "damaged-object"].contains(&&**code) =>
            {
                Error::Broken(error.to_string())
            }
            _ => {
                *self.failure.lock() = Some((Instant::now(), error.to_string()));
                Error::Away(error.to_string())
            }
        })
    }
}

impl Remote for Store {
    fn fetch(&self, names: &[Hash]) -> Result<Vec<Vec<u8>>> {
        self.call(|grant| self.client.fetch(grant, names))
    }

    fn send(&self, batch: &[u8]) -> Result<()> {
        self.call(|grant| self.client.send(grant, batch))
    }
}

/// The log alone, which is all that may be used under a lock.
#[derive(Default)]
pub struct Near(pub OnceLock<Arc<Log>>);

impl Near {
    fn log(&self) -> &Log {
        self.0.get().expect("replaying reads no object")
    }
}

impl Objects for Near {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        (self.log().get(name)).ok_or_else(|| io::Error::other(Error::Missing(vec![*name])))
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.log().put(name, object)
    }
}

/// The log, and the store behind it.
pub struct Far {
    pub log: Arc<Log>,
    pub remote: Arc<dyn Remote>,
}

impl Far {
    /// Brings into the log those that it lacks.
    pub fn fetch(&self, names: &[Hash]) -> Result<()> {
        let lacking = Vec::from_iter(names.iter().copied().filter(|name| !self.log.has(name)));
        let mut rest = &lacking[..];
        while !rest.is_empty() {
            ensure(self.log.disk_bytes().1 > RESERVE_BYTES / 2, Errno::NOSPC)?;
            let objects = self.remote.fetch(rest)?;
            for (name, object) in rest.iter().zip(&objects) {
                self.log.put(name, object)?;
            }
            rest = &rest[objects.len()..];
        }
        Ok(())
    }

    pub fn send(&self, names: &[Hash]) -> Result<()> {
        let (mut body, mut count, mut bytes) = (Vec::new(), 0, 0);
        for (index, name) in names.iter().enumerate() {
            let object = self.get(name)?;
            loose::append(&mut body, &object);
            (count, bytes) = (count + 1, bytes + object.len());
            if count == batch::MAX_OBJECTS || bytes >= batch::MAX_BYTES || index + 1 == names.len()
            {
                self.remote.send(&std::mem::take(&mut body))?;
                (count, bytes) = (0, 0);
            }
        }
        Ok(())
    }
}

impl Objects for Far {
    fn get(&self, name: &Hash) -> io::Result<Vec<u8>> {
        if let Some(object) = self.log.get(name) {
            return Ok(object);
        }
        let object = (self.remote.fetch(&[*name]).map_err(io::Error::other)?).swap_remove(0);
        self.log.put(name, &object)?;
        Ok(object)
    }

    fn put(&self, name: &Hash, object: &[u8]) -> io::Result<()> {
        self.log.put(name, object)
    }
}
