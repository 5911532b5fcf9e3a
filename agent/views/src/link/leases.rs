//! Which mounts may be cached by their guests.
//!
//! A mount has a lease while no other can change its files. When it loses that, those who can wait
//! until it has run out. So nothing is asked of the holder, and it can hold nobody up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use falsework_link::wire::files::LEASE;

use super::client::Client;
use crate::host::Host;
use crate::orders::{Access, Attachment, Protocol};
use crate::view::View;

/// For the time between a client's reading of its flag and its kernel's taking of the answer.
const SLACK: Duration = Duration::from_millis(500);

/// A view that a client may mount.
pub struct Grant {
    pub tag: String,
    pub view: Arc<View>,
    pub has_lease: bool,
    /// Its changes show in another mount, or at another place in this one.
    pub is_watched: bool,
    /// Its changes wait until then.
    pub may_change_at: Instant,
    lease_ends_at: Instant,
}

/// Looks every client's views up again, and empties the boards.
pub fn review(host: &Host, clients: &mut [Client]) {
    let (views, now) = (host.views(), Instant::now());
    let mut all = Vec::new();
    for (index, client) in clients.iter().enumerate() {
        for given in &client.seat.views {
            let mut views = views
                .iter()
                .filter(|it| it.mount.protocol == Protocol::Link);
            let old = client.grants.iter().find(|it| it.tag == given.tag);
            // One that is new here may have had a lease from the last VM.
            let ended = old.filter(|it| !it.has_lease).map(|it| it.lease_ends_at);
            all.extend(views.find(|it| it.mount.id == given.mount).map(|view| {
                let grant = Grant {
                    tag: given.tag.clone(),
                    view: view.clone(),
                    has_lease: true,
                    is_watched: false,
                    may_change_at: now,
                    lease_ends_at: ended.unwrap_or(now + LEASE + SLACK),
                };
                (index, grant)
            }));
        }
    }
    for writer in 0..all.len() {
        for reader in 0..all.len() {
            if can_change(&all[writer].1.view, &all[reader].1.view, writer == reader) {
                let (ends_at, writer) = (all[reader].1.lease_ends_at, &mut all[writer].1);
                (writer.is_watched, writer.may_change_at) =
                    (true, writer.may_change_at.max(ends_at));
                all[reader].1.has_lease = false;
            }
        }
    }
    for (index, client) in clients.iter_mut().enumerate() {
        client.grants = (all.extract_if(.., |it| it.0 == index).map(|it| it.1)).collect();
        client.reset_board();
    }
}

fn can_change(writer: &View, reader: &View, is_same_mount: bool) -> bool {
    let shows = |written: &Attachment, read: &Attachment| {
        let overlaps = written.path.is_within(&read.path) || read.path.is_within(&written.path);
        read.readable_tree() == written.tree
            && (!is_same_mount || (overlaps && !std::ptr::eq(written, read)))
    };
    (writer.mount.attachments.iter())
        .filter(|it| it.access == Access::Write && it.tree.is_some())
        .any(|written| {
            reader
                .mount
                .attachments
                .iter()
                .any(|read| shows(written, read))
        })
}
