//! Removes the service images that nothing uses, and what a crash has left of fetching one.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use falsework_log::warning;

use crate::documents;
use crate::folders::{self, Folders};
use crate::orders::Orders;
use crate::report::ServiceReport;

pub const SWEEP_EVERY: Duration = Duration::from_secs(60);

/// Those that the last sweep found unused.
#[derive(Default)]
pub struct OldImages(HashSet<PathBuf>);

impl OldImages {
    /// An image goes at the second sweep that finds it unused, since a keeper may be starting a VM
    /// by older orders. A VM that runs needs none of its names. No image may be fetched meanwhile.
    pub fn sweep(&mut self, folders: &Folders, orders: &Orders) -> io::Result<()> {
        // None have been read yet.
        if *orders == Orders::default() {
            return Ok(());
        }
        let mut unused = HashSet::new();
        for entry in fs::read_dir(folders.release(""))? {
            unused.insert(entry?.path());
        }
        for service in &orders.services {
            unused.remove(&folders.release(&service.release));
        }
        // A keeper whose orders have ceased still starts its VM again.
        for entry in fs::read_dir(&folders.run)? {
            if let Ok(id) = entry?.file_name().to_string_lossy().parse()
                && let Ok(report) = documents::read::<ServiceReport>(&folders.report(id))
            {
                unused.remove(&folders.release(&report.release));
            }
        }
        for image in unused.intersection(&self.0) {
            remove(folders, image)
                .unwrap_or_else(|error| warning!("cannot remove {}: {error}", image.display()));
        }
        self.0 = unused;
        Ok(())
    }
}

/// It loses its name first, since a folder that has a digest's name is taken to be whole.
fn remove(folders: &Folders, image: &Path) -> io::Result<()> {
    let doomed = image.with_extension("old");
    fs::rename(image, &doomed)?;
    folders::sync(&folders.release(""))?;
    fs::remove_dir_all(doomed)
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use uuid::Uuid;

    use super::*;

    #[test]
    fn an_image_goes_once_no_order_and_no_keeper_has_named_it_twice() {
        let top = tempfile::tempdir().unwrap();
        let (state, run) = (top.path().join("state"), top.path().join("run"));
        let (folders, id) = (Folders { state, run }, Uuid::new_v4());
        let all = [".tmpDraft", "half.old", "ordered", "running", "unused"];
        for name in all {
            folders::make(&folders.release(name)).unwrap();
            fs::write(folders.release(name).join("kernel"), name).unwrap();
        }
        let report = json!({
            "id": id, "start": 1, "release": "running", "is_healthy": true, "restarts": 0,
            "trouble": "", "clients": [], "denials": [],
        });
        folders::make(&folders.running(id)).unwrap();
        fs::write(folders.report(id), documents::text(&report)).unwrap();
        let services = json!([{
            "id": Uuid::new_v4(), "kind": "file", "start": 1, "release": "ordered", "cpus": 1,
            "memory_bytes": 1, "file_host": "", "token": "", "policy": {"boots": [], "labels": []},
            "firewall": [], "clients": [], "audited": [],
        }]);
        let orders = Orders {
            services: serde_json::from_value(services).unwrap(),
            ..Orders::default()
        };
        let mut images = OldImages::default();
        let mut left_by = |orders: &Orders| {
            images.sweep(&folders, orders).unwrap();
            let entries = fs::read_dir(folders.release("")).unwrap();
            let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name()));
            names.sort();
            names
        };

        for orders in [&Orders::default(), &Orders::default(), &orders] {
            assert_eq!(left_by(orders), all);
        }
        assert_eq!(left_by(&orders), ["ordered", "running"]);
    }
}
