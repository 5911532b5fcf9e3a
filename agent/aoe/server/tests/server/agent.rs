//! `falsework-aoe agent`, between the VMM's client and scripted services.

use std::sync::Arc;

use falsework_aoe_wire::{Call, Link, Mac, Priority, Ticket};
use fastrand::Rng;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    ata::{mangled, noise},
    node::Node,
    segment::*,
    services::*,
};

const NEIGHBOUR: Mac = [2, 0, 0, 0, 0, 2];

/// An agent with one export, for [`CLIENT`].
struct Rig {
    services: Arc<Mutex<Services>>,
    image: Arc<Image>,
    public_key: [u8; 32],
    folder: TempDir,
    agent: Option<Running>,
}

impl Rig {
    fn start() -> Self {
        let (folder, services, image) = (
            tempfile::tempdir().unwrap(),
            Services::start(),
            Arc::new(Image::new(1)),
        );
        let public_key = falsework_aoe::key::load_or_create(&folder.path().join("key"))
            .unwrap()
            .public();
        services.lock().export(CLIENT, &image, true);
        let mut rig = Self {
            services,
            image,
            public_key,
            folder,
            agent: None,
        };
        rig.restart();
        rig
    }

    fn restart(&mut self) {
        self.agent = None;
        let mut command = falsework_aoe("agent --interface server --threads 3 --key key");
        command.envs([
            ("FALSEWORK_URL", URL),
            ("FALSEWORK_STORE_URL", URL),
            ("FALSEWORK_AGENT_TOKEN", AGENT_TOKEN),
        ]);
        self.agent = Some(Running(command.current_dir(&self.folder).spawn().unwrap()));
    }

    fn boot(&self, mac: Mac) -> Node {
        Node::boot(self.public_key, mac, mac[5])
    }

    /// Polls until the services have had `count` more requests whose path holds `part`.
    fn await_requests(&self, node: &mut Node, part: &str, count: usize) {
        let seen = || self.services.lock().requests_for(part).len();
        let goal = seen() + count;
        node.poll_until(part, |_| seen() >= goal);
    }

    /// The orders that the node gets while the control plane answers `status`, if it gets any.
    fn orders_in_outage(&self, node: &mut Node, status: u16) -> Option<Value> {
        let tries = || self.services.lock().requests_for("/orders").len();
        self.services.lock().outage = Some(status);
        let (before, ticket) = (tries(), node.put(Call::Orders, &json!({})));
        node.poll_until("orders or a retry", |node| {
            node.replies.contains_key(&ticket) || tries() >= before + 2
        });
        self.services.lock().outage = None;
        let orders = node.replies.contains_key(&ticket);
        let reply = node.reply(ticket);
        orders.then(|| serde_json::from_slice(&reply.body).unwrap())
    }
}

fn fetch_first(node: &mut Node, image: &Image) -> Ticket {
    node.client.fetch(image.root, 0, 0, Priority::Demand)
}

#[test]
fn a_node_gets_its_orders_and_its_image_and_is_heard() {
    isolated(|| {
        let rig = Rig::start();
        let orders = json!({"verb": "stream", "fresh": true, "overlay": "x".repeat(5 << 20)});
        rig.services.lock().orders = orders.clone();
        let (mut node, inventory) = (rig.boot(CLIENT), json!({"disks": "y".repeat(100_000)}));
        assert!(node.call(Call::Orders, &inventory) == orders);
        node.copy(&rig.image);
        assert_eq!(
            node.call(Call::Report, &json!({"phase": "streaming"})),
            json!({"version": 1})
        );
        assert_eq!(node.client.mtu(), 9000);

        let services = rig.services.lock();
        assert!(services.requests_for("/exports/1/orders") == [inventory]);
        assert_eq!(
            services.requests_for("/exports/1/reports"),
            [json!({"phase": "streaming"})]
        );
    });
}

#[test]
fn a_node_that_stands_by_is_not_heard_again_until_its_export_has_an_image() {
    isolated(|| {
        let rig = Rig::start();
        rig.services.lock().export(NEIGHBOUR, &rig.image, true);
        let claimed = rig.services.lock().exports[1].clone();
        rig.services.lock().exports[1]["root"] = Value::Null;
        rig.services.lock().orders = json!({"verb": "stand-by"});
        let mut node = rig.boot(NEIGHBOUR);
        assert_eq!(node.call(Call::Orders, &json!({}))["verb"], "stand-by");

        let held = node.put(Call::Orders, &json!({}));
        rig.await_requests(&mut node, "/exports", 3);
        assert_eq!(rig.services.lock().requests_for("/orders").len(), 1);

        rig.services.lock().orders = json!({"verb": "stream"});
        rig.services.lock().exports[1] = claimed;
        let lists = rig.services.lock().requests_for("/exports").len();
        assert_eq!(node.reply(held).body, br#"{"verb":"stream"}"#);
        // Far fewer than the lists of a minute, after which the hold would have ended anyway.
        assert!(rig.services.lock().requests_for("/exports").len() < lists + 30);
    });
}

#[test]
fn nodes_share_the_cache_and_only_private_chunks_are_encrypted() {
    isolated(|| {
        let rig = Rig::start();
        let mut private = rig.boot(CLIENT);
        private.copy(&rig.image);

        rig.services.lock().store_is_away = true;
        rig.services.lock().export(NEIGHBOUR, &rig.image, false);
        let mut public = rig.boot(NEIGHBOUR);
        public.copy(&rig.image);

        // The client decrypts in place, so the wire is watched from a port of its own.
        for (mut node, readable) in [(private, false), (public, true)] {
            let mut wire = Port::open(node.port.mac());
            let ticket = fetch_first(&mut node, &rig.image);
            let chunk = node.reply(ticket).body;
            while wire.receive().is_some() {}
            assert!(wire.tape.len() >= 8);
            assert_eq!(
                wire.tape
                    .concat()
                    .windows(16)
                    .any(|bytes| bytes == &chunk[..16]),
                readable
            );
        }
    });
}

#[test]
fn an_export_serves_only_its_own_node_token_and_image() {
    isolated(|| {
        let (rig, foreign) = (Rig::start(), Arc::new(Image::new(2)));
        rig.services.lock().export(NEIGHBOUR, &foreign, true);
        let mut node = rig.boot(CLIENT);
        node.copy(&rig.image);

        let mut others = [
            Node::boot(rig.public_key, NEIGHBOUR, CLIENT[5]),
            Node::boot(rig.public_key, NEIGHBOUR, 99),
            Node::boot([9; 32], NEIGHBOUR, NEIGHBOUR[5]),
        ];
        let mut neighbour = rig.boot(NEIGHBOUR);
        let stolen = fetch_first(&mut neighbour, &rig.image);
        for other in &mut others {
            fetch_first(other, &rig.image);
        }
        let lists = || rig.services.lock().requests_for("/exports").len();
        let before = lists();
        neighbour.poll_until("three more lists", |_| {
            others.iter_mut().for_each(Node::poll);
            lists() >= before + 3
        });
        neighbour.copy(&foreign);
        assert!(
            !neighbour.replies.contains_key(&stolen),
            "though it is in the cache"
        );
        assert!(others.iter().all(|other| !other.client.is_connected()));
    });
}

#[test]
fn a_second_claim_is_refused_and_reported() {
    isolated(|| {
        let rig = Rig::start();
        let mut node = rig.boot(CLIENT);
        node.poll_until("a session", |node| node.client.is_connected());
        let mut impostor = rig.boot(CLIENT);
        impostor.put(Call::Orders, &json!({}));
        node.poll_until("an incident", |_| {
            impostor.poll();
            !rig.services
                .lock()
                .requests_for("/exports/1/incidents")
                .is_empty()
        });
        let incident = json!({"version": 1, "kind": "second-claim", "mac": "02:00:00:00:00:01"});
        assert_eq!(rig.services.lock().requests_for("/incidents"), [incident]);
        assert!(
            !impostor.client.is_connected()
                && rig.services.lock().requests_for("/orders").is_empty()
        );
        node.copy(&rig.image);
    });
}

#[test]
fn only_orders_that_resume_a_stream_outlive_the_control_plane() {
    isolated(|| {
        let rig = Rig::start();
        let mut node = rig.boot(CLIENT);
        let resume = json!({"verb": "stream", "fresh": false});
        let give = |node: &mut Node, orders: &Value| {
            rig.services.lock().orders = orders.clone();
            assert_eq!(node.call(Call::Orders, &json!({})), *orders);
        };
        for orders in [
            json!({"verb": "stream", "fresh": true}),
            json!({"verb": "stream"}),
            json!({"verb": "erase", "fresh": false}),
        ] {
            give(&mut node, &resume);
            give(&mut node, &orders);
            assert_eq!(rig.orders_in_outage(&mut node, 503), None, "{orders}");
        }
        give(&mut node, &resume);
        node.call(Call::Report, &json!({"phase": "streaming"}));
        assert_eq!(rig.orders_in_outage(&mut node, 503), Some(resume));
        assert_eq!(
            rig.orders_in_outage(&mut node, 404),
            None,
            "a refusal is not an absence"
        );
        node.call(Call::Report, &json!({"phase": "devirtualizing"}));
        assert_eq!(
            rig.orders_in_outage(&mut node, 503),
            None,
            "that report changed the orders"
        );
    });
}

#[test]
fn without_the_control_plane_chunks_flow_and_reports_wait() {
    isolated(|| {
        let rig = Rig::start();
        let mut node = rig.boot(CLIENT);
        node.poll_until("a session", |node| node.client.is_connected());
        rig.services.lock().outage = Some(502);
        let report = node.put(Call::Report, &json!({}));
        rig.await_requests(&mut node, "/reports", 3);
        node.copy(&rig.image);
        assert!(!node.replies.contains_key(&report));

        rig.services.lock().outage = None;
        node.reply(report);
    });
}

#[test]
fn a_read_waits_out_a_bad_store_an_absent_one_and_a_restart() {
    isolated(|| {
        let mut rig = Rig::start();
        rig.services.lock().store_corrupts = true;
        let mut node = rig.boot(CLIENT);
        let ticket = fetch_first(&mut node, &rig.image);
        rig.await_requests(&mut node, "/objects/0/0?", 3);
        rig.services.lock().store_is_away = true;
        rig.await_requests(&mut node, "/objects/0/0?", 2);
        assert!(node.replies.is_empty());

        rig.services.lock().store_corrupts = false;
        rig.services.lock().store_is_away = false;
        node.check(vec![(ticket, rig.image.objects[&(0, 0)].clone())]);

        let fetches = node.fetch_all(&rig.image);
        node.poll_until("some chunks", |node| node.replies.len() > 10);
        rig.restart();
        node.check(fetches);
    });
}

#[test]
fn an_ended_export_serves_nothing() {
    isolated(|| {
        let rig = Rig::start();
        let mut node = rig.boot(CLIENT);
        node.copy(&rig.image);
        rig.services.lock().exports.clear();
        rig.await_requests(&mut node, "/exports", 2);
        fetch_first(&mut node, &rig.image);
        node.put(Call::Orders, &json!({}));
        rig.await_requests(&mut node, "/exports", 2);
        assert!(node.replies.is_empty() && rig.services.lock().requests_for("/orders").is_empty());
    });
}

#[test]
fn noise_on_the_wire_and_in_the_list_stops_no_copy() {
    isolated(|| {
        let (rig, mut random) = (Rig::start(), Rng::with_seed(1));
        let sound = rig.services.lock().exports[0].clone();
        for field in ["id", "mac", "token_sha256", "root"] {
            for value in [json!(7), json!("../é"), json!([])] {
                let mut export = sound.clone();
                export[field] = value;
                rig.services.lock().exports.push(export);
            }
        }
        let (mut node, mut forger) = (rig.boot(CLIENT), Port::open(CLIENT));
        rig.await_requests(&mut node, "/exports", 2);
        let fetches = node.fetch_all(&rig.image);
        for (level, index) in [
            (0, CHUNKS),
            (0, u64::MAX),
            (1, u64::MAX - 1),
            (9, 0),
            (255, 1),
        ] {
            node.client
                .fetch(rig.image.root, level, index, Priority::Demand);
            node.client
                .fetch(rig.image.root, level, index, Priority::Background);
        }
        node.poll_until("a session", |node| node.client.is_connected());
        let session = node.port.tape.last().unwrap()[12..25].to_vec();
        for _ in 0..2000 {
            let length = random.choice([0, 15, 16, 96, 1400]).unwrap();
            let envelope = [
                &SERVER[..],
                &CLIENT,
                &session,
                &[random.u8(..7)],
                &(length as u16).to_be_bytes(),
            ];
            let mut frame = [envelope.concat(), noise(&mut random, 8 + length)].concat();
            frame[14] = 0x10;
            forger.send(&frame);
            forger.send(&mangled(&mut random));
            node.poll();
        }
        node.check(fetches);
        assert!(node.replies.is_empty(), "there are no such objects");
    });
}
