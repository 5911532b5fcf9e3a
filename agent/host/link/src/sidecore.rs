//! One thread that polls many links, and sleeps when all are idle.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};

use crate::link::Link;
use crate::pace::Pace;

/// While it polls, it asks the kernel about files this often.
const GLANCE: Duration = Duration::from_micros(100);
/// A bell can be lost, as when the peer's VM is being started.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
const MAX_EVENTS: usize = 256;

/// With a bell's descriptor in the low bits.
const BELL: u64 = 1 << 63;
const WAKER: u64 = 1 << 62;

/// Where a thread waits for its links and its files.
pub struct Sidecore {
    epoll: OwnedFd,
    waker: Waker,
    pace: Pace,
    glanced_at: Instant,
    sleeps: u64,
}

/// Ends a sidecore's wait from another thread.
#[derive(Clone)]
pub struct Waker(Arc<OwnedFd>);

impl Waker {
    /// If the sidecore is not waiting, this ends a later wait.
    pub fn wake(&self) {
        let _ = rustix::io::write(&*self.0, &1u64.to_ne_bytes());
    }
}

impl Sidecore {
    /// It begins by sleeping at once, and learns to poll.
    pub fn new() -> io::Result<Self> {
        let sidecore = Self {
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            waker: Waker(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?.into()),
            pace: Pace::default(),
            glanced_at: Instant::now(),
            sleeps: 0,
        };
        sidecore.add(&*sidecore.waker.0, WAKER, EventFlags::IN)?;
        Ok(sidecore)
    }

    /// For other threads.
    pub fn waker(&self) -> Waker {
        self.waker.clone()
    }

    /// How often it has gone to sleep.
    pub fn sleeps(&self) -> u64 {
        self.sleeps
    }

    /// Listens for a link's bell, until the link is dropped.
    pub fn attend(&self, link: &Link) -> io::Result<()> {
        self.add(&link.bell.0, bell_token(link), EventFlags::IN)
    }

    /// Gives a token, of at most 62 bits, whenever more can be read from a file.
    pub fn watch_input(&self, file: impl AsFd, token: u64) -> io::Result<()> {
        self.add(file, token, EventFlags::IN)
    }

    /// The same, and whenever more can be written.
    pub fn watch(&self, file: impl AsFd, token: u64) -> io::Result<()> {
        self.add(file, token, EventFlags::IN | EventFlags::OUT)
    }

    /// Waits for news on a link, for a file or for the waker. Returns the files' tokens.
    ///
    /// It may return sooner. With no patience it still finds the files, though not at each call.
    pub fn wait(&mut self, links: &mut [&mut Link], patience: Duration) -> Vec<u64> {
        links.iter_mut().for_each(|link| link.flush());
        let (began, mut tokens) = (Instant::now(), Vec::new());
        let mut now = began;
        loop {
            let has_events =
                now - self.glanced_at >= GLANCE && self.collect(links, Duration::ZERO, &mut tokens);
            let has_news = |link: &&mut Link| link.end.has_news() && !link.is_resting();
            if has_events || links.iter().any(has_news) {
                if now > began {
                    self.pace.hit();
                }
                return tokens;
            } else if now - began >= patience {
                return tokens;
            } else if now - began >= self.pace.window {
                break;
            }
            std::hint::spin_loop();
            now = Instant::now();
        }
        if (links.iter_mut()).all(|link| link.is_resting() || link.end.doze()) {
            self.sleeps += 1;
            if !self.collect(links, patience.min(LONGEST_SLEEP), &mut tokens) {
                links.iter().for_each(|link| link.bell.silence());
            }
        }
        links.iter_mut().for_each(|link| link.end.wake());
        self.pace.miss(began.elapsed());
        tokens
    }

    /// Returns whether anything happened.
    fn collect(&mut self, links: &[&mut Link], patience: Duration, tokens: &mut Vec<u64>) -> bool {
        let patience = Timespec::try_from(patience).expect("it is at most a second");
        let mut room = [MaybeUninit::uninit(); MAX_EVENTS];
        // It fails only for a signal.
        let (events, _) = epoll::wait(&self.epoll, &mut room, Some(&patience)).unwrap_or_default();
        self.glanced_at = Instant::now();
        for token in events.iter().map(|event| event.data.u64()) {
            match token {
                ..WAKER => tokens.push(token),
                WAKER => {}
                _ => (links.iter().filter(|link| bell_token(link) == token))
                    .for_each(|link| link.bell.silence()),
            }
        }
        !events.is_empty()
    }

    fn add(&self, file: impl AsFd, token: u64, flags: EventFlags) -> io::Result<()> {
        let token = EventData::new_u64(token);
        Ok(epoll::add(
            &self.epoll,
            file,
            token,
            flags | EventFlags::ET,
        )?)
    }
}

fn bell_token(link: &Link) -> u64 {
    BELL | link.bell.0.as_raw_fd() as u64
}
