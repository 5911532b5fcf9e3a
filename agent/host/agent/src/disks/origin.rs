//! The image store, wherever the latest orders say that it is.

use falsework_disk_tree::Hash;
use falsework_store_client::{self as client, Store};
use parking_lot::RwLock;

use super::objects::Origin;
use super::{Error, Result};
use crate::orders::Orders;

/// With the address and the grant.
#[derive(Default)]
pub struct Remote(RwLock<Option<(Store, String, String)>>);

impl Remote {
    pub fn follow(&self, orders: &Orders) {
        let Orders {
            store_url, grant, ..
        } = orders;
        let mut known = self.0.write();
        if !matches!(&*known, Some((_, url, old)) if url == store_url && old == grant) {
            *known = Some((Store::new(store_url), store_url.clone(), grant.clone()));
        }
    }

    fn call<T>(&self, work: impl FnOnce(&Store, &str) -> Result<T, client::Error>) -> Result<T> {
        let known = self.0.read().clone();
        let (store, _, grant) = known.ok_or(Error::Away("no orders have come".into()))?;
        work(&store, &grant).map_err(|error| match &error {
            // Anything else may pass, and a guest had better wait than see an error.
            client::Error::Refused { code, .. }
                if ["not-found", "damaged-object"].contains(&code.as_str()) =>
            {
                Error::broken(error)
            }
            _ => Error::Away(error.to_string()),
        })
    }
}

impl Origin for Remote {
    fn fetch(&self, names: &[Hash]) -> Result<Vec<Vec<u8>>> {
        self.call(|store, grant| store.fetch(grant, names))
    }

    fn send(&self, batch: &[u8]) -> Result<()> {
        self.call(|store, grant| store.send(grant, batch))
    }
}
