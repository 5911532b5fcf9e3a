//! One export: its session, joined to the cache and the relay.

use std::{
    sync::Arc,
    task::{Wake, Waker},
    time::Duration,
};

use falsework_aoe_wire::{
    Call, Mac, Priority, Role,
    server::{Export, Hello, Object, Source, Terms},
};
use parking_lot::Mutex;

use super::{
    Agent, bell::Bell, cache::Image, calls::Calls, control_plane::Listing, read_ahead::ReadAhead,
};
use crate::{
    port::{Interface, Outgoing},
    rate::RateLimit,
};

pub struct Served {
    pub id: String,
    pub request_id: String,
    pub node: Mac,
    pub hellos: RateLimit,
    pub calls: Mutex<Calls>,
    /// The bell of the thread that gets the node's frames.
    bell: Mutex<Option<Arc<Bell>>>,
    state: Mutex<State>,
}

struct State {
    export: Export,
    image: Option<Arc<Image>>,
    read_ahead: ReadAhead,
    /// It is in its thread's queue of turns.
    has_turn: bool,
}

impl Served {
    /// An export that reads nothing until it is amended.
    pub fn new(listing: &Listing, interface: Interface) -> Arc<Self> {
        let terms = Terms {
            node: listing.mac,
            root: None,
            encrypt_chunks: true,
            server: interface.mac,
            mtu: interface.mtu as u16,
        };
        Arc::new(Self {
            id: listing.id.clone(),
            request_id: listing.request_id.clone(),
            node: listing.mac,
            hellos: RateLimit::new(Duration::from_millis(50), 10),
            calls: Mutex::default(),
            bell: Mutex::default(),
            state: Mutex::new(State {
                export: Export::new(terms),
                image: None,
                read_ahead: ReadAhead::default(),
                has_turn: false,
            }),
        })
    }

    pub fn amend(self: &Arc<Self>, listing: Listing) {
        let mut state = self.state.lock();
        if state.export.terms.root != listing.root {
            self.calls.lock().change_image(listing.root.is_some());
            self.wake_by_ref();
        }
        state.export.terms.root = listing.root;
        state.export.terms.encrypt_chunks = listing.encrypt_chunks;
        state.image = listing
            .root
            .zip(listing.grant)
            .map(|(root, grant)| Arc::new(Image { root, grant }));
    }

    pub fn end(&self) {
        self.state.lock().image = None;
        self.calls.lock().end();
    }

    pub fn welcome(&self, hello: Hello, agent: &Agent, outgoing: &mut Outgoing) {
        let export = &mut self.state.lock().export;
        export.terms.server = agent.interface.get().mac;
        export.welcome(hello, agent.started.elapsed(), outgoing);
    }

    /// False if the frame names no session of this export.
    pub fn receive(&self, frame: &mut [u8], bell: &Arc<Bell>, now: Duration) -> bool {
        self.bell.lock().get_or_insert_with(|| bell.clone());
        self.state.lock().export.receive(frame, now)
    }

    /// True if the caller must give the export a turn for the rest, because it has none coming.
    pub fn answer_demands(
        self: &Arc<Self>,
        agent: &Agent,
        outgoing: &mut Outgoing,
        budget: usize,
    ) -> bool {
        let mut state = self.state.lock();
        let (export, mut source) = state.split(self, agent);
        export.terms.mtu = agent.interface.get().mtu as u16;
        export.poll_demands(&mut source, outgoing, budget);
        if let Some(claimant) = export.take_second_claim() {
            agent.relay.report_second_claim(self, claimant);
        }
        !std::mem::replace(&mut state.has_turn, true)
    }

    /// True if the export needs another turn.
    pub fn take_turn(
        self: &Arc<Self>,
        agent: &Agent,
        outgoing: &mut Outgoing,
        budget: usize,
    ) -> bool {
        let mut state = self.state.lock();
        let (export, mut source) = state.split(self, agent);
        state.has_turn = export.poll(&mut source, outgoing, budget, agent.started.elapsed());
        state.has_turn
    }
}

impl Wake for Served {
    fn wake(self: Arc<Self>) {
        let bell = self.bell.lock().clone();
        if let Some(bell) = bell {
            bell.ring(self);
        }
    }
}

impl State {
    fn split<'a>(
        &'a mut self,
        served: &'a Arc<Served>,
        agent: &'a Agent,
    ) -> (&'a mut Export, Backend<'a>) {
        let waker = served.clone().into();
        (
            &mut self.export,
            Backend {
                agent,
                served,
                waker,
                image: self.image.as_ref(),
                read_ahead: &mut self.read_ahead,
            },
        )
    }
}

struct Backend<'a> {
    agent: &'a Agent,
    served: &'a Arc<Served>,
    waker: Waker,
    image: Option<&'a Arc<Image>>,
    read_ahead: &'a mut ReadAhead,
}

impl Source for Backend<'_> {
    fn object(&mut self, level: u8, index: u64, priority: Priority) -> Option<Object> {
        let (cache, image) = (&self.agent.cache, self.image?);
        let object = cache.get(image, level, index, priority, &self.waker);
        if level == 0
            && let Some(chunks) = self.read_ahead.after(index, priority)
        {
            cache.read_ahead(image, chunks);
        }
        object
    }

    fn call(&mut self, id: u64, call: Call, body: &[u8]) -> Option<Vec<u8>> {
        self.agent.relay.answer(self.served, id, call, body)
    }

    fn join(&mut self, may_lead: bool) -> Role {
        let (Some(groups), Some(image)) = (&self.agent.groups, self.image) else {
            return Role::Alone;
        };
        let now = self.agent.started.elapsed();
        (groups.lock()).join(image.root, self.served.node, may_lead, now)
    }
}
