//! A scrub: reading every object, and tracing the bad ones to the disks and files that need them.
//!
//! It takes as long as the store is large, so it runs in a thread of its own. It changes nothing,
//! and its report lasts until the next scrub or the next start.

mod trace;

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread;

use falsework_disk_tree::Hash;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde::Serialize;

use self::trace::{Damage, Tracer};
use crate::collection::Collector;
use crate::error::{Error, Result};
use crate::objects::Objects;

#[derive(Default)]
pub struct Scrubber(Arc<Mutex<Report>>);

#[derive(Clone, Default, Serialize)]
pub struct Report {
    state: State,
    started_at: Option<String>,
    ended_at: Option<String>,
    error: Option<String>,
    checked_bytes: u64,
    total_bytes: u64,
    checked_roots: usize,
    total_roots: usize,
    bad_object_count: u64,
    bad_objects: Vec<BadObject>,
    damaged: Vec<Damage>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    #[default]
    Idle,
    Running,
    Done,
    Failed,
}

#[derive(Clone, Serialize)]
struct BadObject {
    #[serde(with = "hex")]
    name: Hash,
    pack: String,
    has_sound_copy: bool,
}

impl Scrubber {
    pub fn report(&self) -> Report {
        self.0.lock().clone()
    }

    /// Begins a scrub, unless one is running.
    pub fn start(
        &self,
        objects: Arc<Objects>,
        collector: Arc<Collector>,
        roots: BTreeSet<Hash>,
    ) -> Result<Report> {
        let mut report = self.0.lock();
        if report.state != State::Running {
            let (shared, total_roots) = (self.0.clone(), roots.len());
            thread::Builder::new().spawn(move || {
                let work = || collector.hold_off(|| scrub(&objects, &roots, &shared));
                let outcome = catch_unwind(AssertUnwindSafe(work))
                    .unwrap_or_else(|_| Err(Error::Internal("the scrub panicked".into())));
                let mut report = shared.lock();
                report.state = outcome.as_ref().map_or(State::Failed, |()| State::Done);
                report.error = outcome.err().map(|error| error.to_string());
                report.ended_at = Some(Timestamp::now().to_string());
            })?;
            *report = Report {
                state: State::Running,
                started_at: Some(Timestamp::now().to_string()),
                total_roots,
                ..Report::default()
            };
        }
        Ok(report.clone())
    }
}

fn scrub(objects: &Arc<Objects>, roots: &BTreeSet<Hash>, report: &Mutex<Report>) -> Result<()> {
    let survey = objects.survey(&|checked_bytes, total_bytes| {
        let mut report = report.lock();
        (report.checked_bytes, report.total_bytes) = (checked_bytes, total_bytes);
    })?;
    report.lock().bad_object_count = survey.bad_count;
    for entry in &survey.bad {
        let object = BadObject {
            name: entry.hash,
            pack: entry.location.pack.simple().to_string(),
            has_sound_copy: survey.has(&entry.hash)?,
        };
        report.lock().bad_objects.push(object);
    }
    // Even if no object is bad, one may be missing from the index.
    let mut tracer = Tracer::new(objects, &survey);
    for root in roots {
        let damage = tracer.trace(root)?;
        let mut report = report.lock();
        report.damaged.extend(damage);
        report.checked_roots += 1;
    }
    Ok(())
}
