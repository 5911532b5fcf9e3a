//! The control plane and the image store, as one scripted HTTP server. lab/tests has the real ones.

use std::{collections::HashMap, sync::Arc, thread};

use falsework_aoe_wire::Mac;
use falsework_disk_tree::{self as tree, Builder, Hash, Shape};
use falsework_store_client::batch;
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tiny_http::{Request, Response, Server};

use crate::ata::noise;

pub const URL: &str = "http://127.0.0.1:8000";
pub const AGENT_TOKEN: &str = "the-agents-token";
pub const CHUNKS: u64 = 100;

pub struct Image {
    pub root: Hash,
    pub objects: HashMap<(u8, u64), Vec<u8>>,
}

impl Image {
    /// Every other chunk compresses.
    pub fn new(seed: u64) -> Self {
        let (mut random, mut objects) = (Rng::with_seed(seed), HashMap::new());
        let mut builder = Builder::new(Shape::new(64 << 10, 8).unwrap(), |object| {
            objects.insert((object.level, object.index), object.bytes.to_vec());
            Ok::<(), ()>(())
        });
        for index in 0..CHUNKS {
            let repeats = if index % 2 == 0 { 1 } else { 16 };
            builder
                .write(&noise(&mut random, (64 << 10) / repeats).repeat(repeats))
                .unwrap();
        }
        Self {
            root: builder.finish().unwrap().0,
            objects,
        }
    }
}

#[derive(Default)]
pub struct Services {
    pub exports: Vec<Value>,
    pub orders: Value,
    pub images: Vec<Arc<Image>>,
    /// If set, the control plane answers everything with this status.
    pub outage: Option<u16>,
    pub store_is_away: bool,
    pub store_corrupts: bool,
    /// Each request's path and body, whether or not it was served.
    pub requests: Vec<(String, Value)>,
}

impl Services {
    pub fn start() -> Arc<Mutex<Self>> {
        let server = Server::http(URL.trim_start_matches("http://")).unwrap();
        let services = Arc::new(Mutex::new(Self::default()));
        let shared = services.clone();
        thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let (status, body) = shared.lock().answer(&mut request);
                let _ = request.respond(Response::from_data(body).with_status_code(status));
            }
        });
        services
    }

    /// Lists an export, whose id is the last byte of its address and whose token is all that byte.
    pub fn export(&mut self, mac: Mac, image: &Arc<Image>, encrypt_chunks: bool) {
        self.images.push(image.clone());
        self.exports.push(json!({
            "id": mac[5].to_string(),
            "mac": hex::encode(mac),
            "token_sha256": hex::encode(Sha256::digest([mac[5]; 32])),
            "root": hex::encode(image.root),
            "grant": format!("grant-{}", hex::encode(image.root)),
            "encrypt_chunks": encrypt_chunks,
        }));
    }

    /// The bodies of the requests whose path holds `part`.
    pub fn requests_for(&self, part: &str) -> Vec<Value> {
        self.requests
            .iter()
            .filter(|(path, _)| path.contains(part))
            .map(|(_, body)| body.clone())
            .collect()
    }

    fn answer(&mut self, request: &mut Request) -> (u16, Vec<u8>) {
        let path = request.url().to_owned();
        self.requests.push((
            path.clone(),
            serde_json::from_reader(request.as_reader()).unwrap_or_default(),
        ));
        let bears = |token: &str| {
            request
                .headers()
                .iter()
                .any(|header| header.value == format!("Bearer {token}"))
        };
        let document = match path.split(['/', '?', '=']).collect::<Vec<_>>()[1..] {
            ["v1", "disks", root, "objects", level, index, "count", count]
                if bears(&format!("grant-{root}")) =>
            {
                return self.objects(
                    root,
                    level.parse().unwrap(),
                    index.parse().unwrap(),
                    count.parse().unwrap(),
                );
            }
            _ if !bears(AGENT_TOKEN) => return (401, Vec::new()),
            _ if self.outage.is_some() => return (self.outage.unwrap(), Vec::new()),
            ["agent", "v1", "exports"] => json!({"version": 1, "exports": self.exports}),
            ["agent", "v1", "exports", _, "orders"] => self.orders.clone(),
            ["agent", "v1", "exports", _, "reports" | "incidents"] => json!({"version": 1}),
            _ => return (404, Vec::new()),
        };
        (200, document.to_string().into())
    }

    fn objects(&self, root: &str, level: u8, index: u64, count: u64) -> (u16, Vec<u8>) {
        let image = self
            .images
            .iter()
            .find(|image| hex::encode(image.root) == root)
            .unwrap();
        let mut body = Vec::new();
        // The real store may stop short too.
        for index in (index..index + count).take(10) {
            let mut object = image.objects[&(level, index)].clone();
            object[9] ^= u8::from(self.store_corrupts && level == 0);
            let (codec, bytes) = tree::encode(&object);
            batch::append(&mut body, codec, &bytes);
        }
        if self.store_is_away {
            (503, Vec::new())
        } else {
            (200, body)
        }
    }
}
