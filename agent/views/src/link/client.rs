//! One VM on a link: its session, its open files, and the request that it waits for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use falsework_files::Number;
use falsework_link::board::Board;
use falsework_link::wire::Greeting;
use falsework_link::wire::control::{Refusal, Seat, Trust};
use falsework_link::wire::files::{self as wire, Call, Handle, MAX_MOUNTS, Reply, Request, key};
use falsework_link::{Link, Mapping, State, nonce};

use super::Core;
use super::calls::{Outcome, Work};
use super::leases::Grant;
use crate::error::{Errno, Error, Result, ensure};
use crate::host::{Host, without_fetching};
use crate::view::{Caller, Identity, Node, Session, View};

/// While a server is away.
const RETRY_AFTER: Duration = Duration::from_millis(250);
/// Between two statuses. Those beyond it are counted without their paths.
const MAX_REFUSALS: usize = 128;

pub struct Client {
    pub seat: Seat,
    pub link: Link,
    pub board: Board<Mapping>,
    pub grants: Vec<Grant>,
    /// The tag of each mount of this session.
    pub mounts: Vec<String>,
    pub refusals: BTreeMap<Refusal, u64>,
    pub requests: u64,
    host: Arc<Host>,
    trust: Arc<Trust>,
    /// `None` for a file that lost trust has closed.
    handles: HashMap<Handle, Option<Open>>,
    /// The request that could not be answered yet, its payload, and when to try again.
    waiting: Option<(Request, Vec<u8>, Instant)>,
    /// It outlasts a session, so that no client has more than one.
    errand: Option<Receiver<Result<()>>>,
}

pub struct Open {
    pub mount: u8,
    pub node: Node,
    pub number: Number,
    pub wanted: u16,
}

/// A reply that is sent once the boards are right.
pub struct Answer {
    mount: u8,
    outcome: Result<Outcome, Errno>,
    /// What other mounts may show, and is no longer so.
    pub changed: Vec<Identity>,
}

/// Each mount of a session that has a view.
pub fn views<'c>(
    mounts: &'c [String],
    grants: &'c [Grant],
) -> impl Iterator<Item = (u8, &'c View)> {
    (0..)
        .zip(mounts)
        .filter_map(|(mount, tag)| Some((mount, &*grant(grants, tag)?.view)))
}

fn grant<'g>(grants: &'g [Grant], tag: &str) -> Option<&'g Grant> {
    grants.iter().find(|it| it.tag == tag)
}

impl Client {
    pub fn new(core: &Core, link: Link) -> Self {
        Self {
            seat: Seat::default(),
            board: Board::new(link.region().clone(), nonce()),
            link,
            grants: Vec::new(),
            mounts: Vec::new(),
            refusals: BTreeMap::new(),
            requests: 0,
            host: core.host.clone(),
            trust: Arc::default(),
            handles: HashMap::new(),
            waiting: None,
            errand: None,
        }
    }

    /// Closes each file that the new trust would not open.
    pub fn follow(&mut self, core: &Core, seat: Seat) {
        self.seat = seat;
        if *self.trust == self.seat.trust {
            return;
        }
        self.trust = self.seat.trust.clone().into();
        let open = self.handles.iter();
        let open = open.filter_map(|(handle, it)| {
            it.as_ref()
                .map(|it| (*handle, it.mount, it.node, it.wanted))
        });
        for (handle, mount, node, wanted) in Vec::from_iter(open) {
            let Ok(session) = self.session(&core.host, mount, (0, 0)) else {
                continue;
            };
            match without_fetching(|| session.open(node, wanted)) {
                Ok((_, number)) => core.host.close(number),
                Err(denial @ Error::Denied { .. }) => {
                    self.audit(&session, mount, &denial);
                    self.close(handle);
                    self.handles.insert(handle, None);
                }
                // Each use is checked anyway.
                Err(_) => {}
            }
        }
    }

    pub fn reset_board(&mut self) {
        let has_lease = |tag| grant(&self.grants, tag).is_some_and(|it| it.has_lease);
        let flags = (0..)
            .zip(&self.mounts)
            .map(|(bit, tag)| u64::from(has_lease(tag)) << bit);
        self.board.set_flags(flags.sum());
        self.board.clear();
    }

    /// How long until there may be something to do that no bell and no errand tells of.
    pub fn patience(&self) -> Duration {
        match (&self.waiting, &self.errand) {
            (Some((.., at)), None) => at.saturating_duration_since(Instant::now()),
            _ => Duration::MAX,
        }
    }

    /// Does its next request, unless that must wait.
    pub fn serve(&mut self, core: &Core, buffer: &mut Vec<u8>) -> Option<Answer> {
        let state = self.link.look();
        if state != State::Up {
            self.end_session();
        }
        if state == State::Fresh {
            let era = core.tail.era();
            self.link.send(&Greeting::Files { era }, &[]);
        }
        if !self.link.has_room(Link::MAX_MESSAGE_BYTES) {
            return None;
        }
        if let Some(errand) = &self.errand {
            let outcome = errand.try_recv().ok()?;
            self.errand = None;
            if let Some((request, _, retry_at)) = &mut self.waiting {
                match outcome.map_err(|it| it.errno()) {
                    Ok(()) if matches!(request.call, Call::Sync(_)) => {
                        return self.give_up_waiting(Ok(Reply::Done.into()));
                    }
                    Ok(()) => {}
                    Err(Some(errno)) => return self.give_up_waiting(Err(errno)),
                    Err(None) => *retry_at = Instant::now() + RETRY_AFTER,
                }
            }
        }
        if self.waiting.is_some() {
            let (request, payload, _) = self.waiting.take_if(|it| it.2 <= Instant::now())?;
            return self.attempt(core, request, &payload);
        }
        let (request, payload) = self.link.receive(buffer)?;
        self.requests += 1;
        self.attempt(core, request, payload)
    }

    pub fn reply(&mut self, Answer { mount, outcome, .. }: Answer) {
        let (reply, payload): (wire::Answer, _) = match outcome {
            Ok(Outcome { reply: None, .. }) => return,
            Ok(Outcome {
                reply: Some(reply),
                payload,
                seen,
            }) => {
                seen.iter()
                    .for_each(|it| self.board.post(key(mount, it.node), it.to_board()));
                (Ok(reply), payload)
            }
            Err(errno) => (Err(errno.raw_os_error()), Vec::new()),
        };
        self.link.send(&reply, &payload);
        self.link.flush();
    }

    fn give_up_waiting(&mut self, outcome: Result<Outcome, Errno>) -> Option<Answer> {
        let (mount, changed) = (self.waiting.take()?.0.mount, Vec::new());
        Some(Answer {
            mount,
            outcome,
            changed,
        })
    }

    fn attempt(&mut self, core: &Core, request: Request, payload: &[u8]) -> Option<Answer> {
        let (mount, mut changed) = (request.mount, Vec::new());
        let outcome = without_fetching(|| self.call(core, &request, payload, &mut changed));
        let (host, mut retry_at) = (core.host.clone(), Instant::now());
        match outcome {
            Ok(_) if matches!(request.call, Call::Sync(_)) => {
                self.send_on_errand(core, move || {
                    host.log.sync();
                    Ok(())
                })
            }
            Err(Error::Missing(names)) => self.send_on_errand(core, move || host.far.fetch(&names)),
            Err(Error::Away(_)) => retry_at += RETRY_AFTER,
            outcome => {
                let outcome = outcome.map_err(|it| it.errno().unwrap_or(Errno::IO));
                return Some(Answer {
                    mount,
                    outcome,
                    changed,
                });
            }
        }
        self.waiting = Some((request, payload.into(), retry_at));
        None
    }

    fn send_on_errand(&mut self, core: &Core, work: impl FnOnce() -> Result<()> + Send + 'static) {
        let ((sender, outcome), waker) = (mpsc::channel(), core.waker.clone());
        self.errand = Some(outcome);
        thread::spawn(move || {
            let _ = sender.send(work());
            waker.wake();
        });
    }

    fn call(
        &mut self,
        core: &Core,
        request: &Request,
        payload: &[u8],
        changed: &mut Vec<Identity>,
    ) -> Result<Outcome> {
        let Request { mount, call, .. } = request;
        match call {
            Call::Tags => {
                let tags = self.seat.views.iter().map(|it| it.tag.clone());
                return Ok(Reply::Tags(tags.collect()).into());
            }
            Call::Mount { tag, is_new } => return self.mount(tag, *is_new),
            Call::Close(handle) => {
                self.close(*handle);
                return Ok(Outcome::default());
            }
            _ => {}
        }
        let session = self.session(&core.host, *mount, (request.uid, request.gid))?;
        // Another client cannot spend this one's stamps.
        let stamp = request.stamp ^ self.seat.link.as_u64_pair().1;
        let mut work = Work {
            session: &session,
            mount: *mount,
            handles: &mut self.handles,
            is_done: call.is_change() && core.tail.has_receipt(stamp),
        };
        if call.is_change() {
            let grant = grant(&self.grants, &self.mounts[usize::from(*mount)]);
            let grant = grant.ok_or(Errno::STALE)?;
            if Instant::now() < grant.may_change_at {
                return Err(Error::Away("a lease is running out".into()));
            }
            for node in work.touched_by(call)? {
                self.board.void(key(*mount, node));
                if grant.is_watched {
                    changed.extend(session.identity(node)?);
                }
            }
        }
        let outcome = core
            .tail
            .stamping(self.seat.slot, stamp, || work.run(call, payload));
        outcome.inspect_err(|error| self.audit(&session, *mount, error))
    }

    fn mount(&mut self, tag: &str, is_new: bool) -> Result<Outcome> {
        ensure(self.seat.views.iter().any(|it| it.tag == tag), Errno::NOENT)?;
        if is_new {
            let grant = grant(&self.grants, tag).ok_or(Errno::AGAIN)?;
            self.host.begin_anew(&grant.view.mount)?;
        }
        let known = self.mounts.iter().position(|it| it == tag);
        let mount = known.unwrap_or(self.mounts.len());
        ensure(mount < MAX_MOUNTS, Errno::MFILE)?;
        self.mounts.extend(known.is_none().then(|| tag.into()));
        self.reset_board();
        Ok(Reply::Mounted(mount as u8).into())
    }

    fn session<'h>(
        &self,
        host: &'h Host,
        mount: u8,
        (uid, gid): (u32, u32),
    ) -> Result<Session<'h>> {
        let tag = self.mounts.get(usize::from(mount));
        let grant = tag.and_then(|tag| grant(&self.grants, tag));
        Ok(Session {
            host,
            view: grant.ok_or(Errno::STALE)?.view.clone(),
            caller: Caller {
                uid,
                gid,
                groups: Vec::new(),
                is_checked: true,
                trust: Some(self.trust.clone()),
            },
        })
    }

    fn audit(&mut self, session: &Session, mount: u8, error: &Error) {
        if let Error::Denied {
            node,
            label,
            access,
        } = error
        {
            let mut refusal = Refusal {
                link: self.seat.link,
                tag: self.mounts[usize::from(mount)].clone(),
                path: session.path(*node).ok().flatten().unwrap_or_default(),
                label: label.clone(),
                access: *access,
                measurement: self.trust.measurement.clone(),
                level: self.trust.level,
                needed: self.trust.needed(label, *access),
            };
            if self.refusals.len() >= MAX_REFUSALS && !self.refusals.contains_key(&refusal) {
                refusal.path.clear();
            }
            *self.refusals.entry(refusal).or_default() += 1;
        }
    }

    fn close(&mut self, handle: Handle) {
        if let Some(Some(open)) = self.handles.remove(&handle) {
            self.host.close(open.number);
        }
    }

    fn end_session(&mut self) {
        self.waiting = None;
        for open in self.handles.drain().filter_map(|it| it.1) {
            self.host.close(open.number);
        }
        self.mounts.clear();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_session();
    }
}
