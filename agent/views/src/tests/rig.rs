//! One host with one mount, and the ways to use it by path.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use falsework_files::spelling::spell;
use falsework_files::{Actor, Attributes, Kind, Path, Tree, Visit};
use serde_json::{Value, json};
use tempfile::TempDir;
use uuid::Uuid;

use super::cloud::{Cloud, Desk};
use crate::error::{Errno, Error, Result};
use crate::host::Host;
use crate::orders::Key;
use crate::sync::Syncer;
use crate::view::{Caller, Node, ROOT_NODE, Session, Settings};
use crate::virtio::Sockets;

pub const KEY: Key = [7; 16];

/// Each path, with the content of a file or nothing for a directory.
pub type Listing = BTreeMap<String, Option<Vec<u8>>>;

pub struct Rig {
    pub folder: TempDir,
    pub host: Arc<Host>,
    pub syncer: Syncer<Arc<Desk>>,
    pub desk: Arc<Desk>,
}

impl Rig {
    /// Each attachment is its place, its tree, its path there and its access.
    pub fn new(cloud: &Arc<Cloud>, attachments: &[(&str, Uuid, &str, &str)]) -> Self {
        let attachments = attachments.iter();
        let attachments = attachments.map(|(at, tree, path, access)| json!({"at": at, "tree": tree, "path": path, "access": access}));
        let mount = json!({
            "id": Uuid::new_v4(), "key": hex::encode(KEY), "protocol": "nfs", "clients": [], "hoard": false,
            "writer": "bob", "actor": {"id": "bob", "principals": ["bob"]}, "attachments": Vec::from_iter(attachments),
        });
        let desk = Desk {
            cloud: cloud.clone(),
            mounts: json!([mount]).into(),
            landed: Default::default(),
        };
        let mut rig = Self::start(TempDir::new().unwrap(), desk.into());
        rig.sync();
        rig
    }

    pub fn whole(cloud: &Arc<Cloud>, tree: Uuid) -> Self {
        Self::new(cloud, &[("/", tree, "/", "write")])
    }

    fn start(folder: TempDir, desk: Arc<Desk>) -> Self {
        let host = Host::open(folder.path(), 4 << 20, desk.cloud.clone()).unwrap();
        let sockets = Sockets::new(&folder.path().join("sockets")).unwrap();
        let syncer = Syncer::new(host.clone(), desk.clone(), sockets);
        Self {
            folder,
            host,
            syncer,
            desk,
        }
    }

    /// `meanwhile` gets the log's folder.
    pub fn restart(self, meanwhile: impl FnOnce(&std::path::Path)) -> Self {
        drop((self.host, self.syncer));
        meanwhile(&self.folder.path().join("log"));
        Self::start(self.folder, self.desk)
    }

    pub fn sync(&mut self) {
        self.syncer.round().unwrap();
    }

    pub fn order(&mut self, change: impl FnOnce(&mut Value)) {
        change(&mut self.desk.mounts.lock()[0]);
        self.sync();
    }

    pub fn session(&self) -> Session<'_> {
        Session {
            host: &self.host,
            view: self.host.view(&KEY).unwrap(),
            caller: Caller::default(),
        }
    }

    pub fn node(&self, path: &str) -> Result<Node> {
        let mut names = path.split('/').filter(|name| !name.is_empty());
        names.try_fold(ROOT_NODE, |node, name| {
            Ok(self
                .session()
                .lookup(node, name.as_bytes())?
                .1
                .ok_or(Errno::NOENT)?
                .node)
        })
    }

    pub fn slot<'p>(&self, path: &'p str) -> Result<(Node, &'p [u8])> {
        let (above, name) = path.rsplit_once('/').unwrap();
        Ok((self.node(above)?, name.as_bytes()))
    }

    pub fn make(&self, path: &str, kind: Kind) -> Result<Node> {
        let (above, name) = self.slot(path)?;
        Ok(self
            .session()
            .create(above, name, &kind, &Settings::default())?
            .1
            .node)
    }

    pub fn put(&self, path: &str, content: &str) -> Result<Node> {
        let node = self.node(path).or_else(|_| self.make(path, Kind::File))?;
        self.resize(node, 0)?;
        self.session()
            .write(node, 0, content.as_bytes())
            .map(|_| node)
    }

    pub fn resize(&self, node: Node, size: u64) -> Result<()> {
        let size = Settings {
            size: Some(size),
            ..Settings::default()
        };
        self.session().set(node, &size, |_| Ok(())).map(drop)
    }

    pub fn read(&self, node: Node) -> Result<String> {
        Ok(String::from_utf8(self.session().read(node, 0, 1 << 20)?.1).unwrap())
    }

    pub fn cat(&self, path: &str) -> Result<String> {
        self.read(self.node(path)?)
    }

    pub fn remove(&self, path: &str, is_directory: bool) -> Result<()> {
        let (above, name) = self.slot(path)?;
        self.session().remove(above, name, is_directory).map(drop)
    }

    pub fn listing(&self) -> Listing {
        let (mut listing, mut waiting) = (Listing::new(), vec![(String::new(), ROOT_NODE)]);
        while let Some((above, node)) = waiting.pop() {
            for entry in self.session().list(node, 2, 10_000).unwrap().1 {
                let (path, node) = (format!("{above}/{}", spell(&entry.name)), entry.stat.node);
                let content = self.session().read(node, 0, 1 << 20).ok().map(|it| it.1);
                waiting.extend(
                    entry
                        .stat
                        .inode
                        .is_directory()
                        .then(|| (path.clone(), node)),
                );
                listing.insert(path, content);
            }
        }
        listing
    }
}

pub fn path(text: &str) -> Path {
    Path::parse(text.as_bytes()).unwrap()
}

pub fn put(cloud: &Arc<Cloud>, tree: Uuid, at: &str, content: &str) {
    cloud.edit(tree, |it| {
        it.put(&path(at), &mut content.as_bytes(), &Attributes::default())
    });
}

pub fn cat(tree: Tree, at: &str) -> Option<Vec<u8>> {
    let (anyone, mut content) = (Actor::unrestricted(), Vec::new());
    let visit = Visit::new(tree, &anyone);
    let place = visit.find(&path(at)).unwrap()?;
    (visit.read(&place, 0, u64::MAX).ok()?.0)
        .read_to_end(&mut content)
        .unwrap();
    Some(content)
}

#[track_caller]
pub fn refusal<T>(outcome: Result<T>) -> Errno {
    match outcome {
        Err(Error::Refused(errno)) => errno,
        Err(other) => panic!("{other}"),
        Ok(_) => panic!("it was not refused"),
    }
}
