//! The real AoE server's half of a session, at the end of a perfect wire.

use std::{
    cell::Cell,
    collections::{HashMap, VecDeque},
    rc::Rc,
    time::Duration,
};

use falsework_aoe_wire::{
    Call, Client, Link, Mac, Priority,
    server::{self, Export, Object, ServerKey, Source, Terms},
};
use falsework_disk_tree::{Builder, Hash, Shape};

const NODE: Mac = [2, 0, 0, 0, 0, 1];

struct Store(HashMap<(u8, u64), Object>);

impl Source for Store {
    fn object(&mut self, level: u8, index: u64, _: Priority) -> Option<Object> {
        self.0.get(&(level, index)).cloned()
    }

    fn call(&mut self, _: u64, _: Call, _: &[u8]) -> Option<Vec<u8>> {
        Some(br#"{"version":1}"#.to_vec())
    }
}

pub struct Server {
    pub root: Hash,
    store: Store,
    key: ServerKey,
    export: Export,
    clock: Rc<Cell<Duration>>,
    to_node: VecDeque<Vec<u8>>,
    lent: Vec<u8>,
}

impl Server {
    pub fn new(image: &[u8], shape: Shape, clock: Rc<Cell<Duration>>) -> Self {
        let mut objects = HashMap::new();
        let mut builder = Builder::new(shape, |object| {
            let bytes = object.bytes.into();
            objects.insert((object.level, object.index), Object { codec: 0, bytes });
            Ok::<(), ()>(())
        });
        builder.write(image).unwrap();
        let (root, _) = builder.finish().unwrap();
        let terms = Terms {
            node: NODE,
            root: Some(root),
            encrypt_chunks: false,
            server: [2, 0, 0, 0, 0, 2],
            mtu: 9000,
        };
        Self {
            root,
            store: Store(objects),
            key: ServerKey::new([1; 32]),
            export: Export::new(terms),
            clock,
            to_node: VecDeque::new(),
            lent: Vec::new(),
        }
    }

    pub fn client(&self) -> Client {
        Client::new(self.key.public(), [2; 32], [3; 32])
    }
}

impl Link for Server {
    fn mac(&self) -> Mac {
        NODE
    }

    fn mtu(&self) -> usize {
        9000
    }

    fn receive_slots(&self) -> usize {
        128
    }

    fn send(&mut self, frame: &[u8]) -> bool {
        let (now, mut outbox) = (self.clock.get(), Vec::new());
        if server::is_hello(frame) {
            let hello = self.key.open_hello(frame, [4; 32]).unwrap();
            self.export.welcome(hello, now, &mut outbox);
        } else {
            self.export.receive(&mut frame.to_vec(), now);
        }
        (self.export).poll(&mut self.store, &mut outbox, usize::MAX, now);
        self.to_node.extend(outbox);
        true
    }

    fn receive(&mut self) -> Option<&mut [u8]> {
        self.lent = self.to_node.pop_front()?;
        Some(&mut self.lent)
    }
}
