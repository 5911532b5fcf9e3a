//! One deployment while its guest runs.

use alloc::{collections::BTreeMap, vec::Vec};
use core::{mem, time::Duration};

use falsework_aoe_wire::{Client, Link, Priority};
use falsework_orders::{Failure, Phase, Progress, Recorder, Report};

use crate::{
    Controller, DiskError, Event, IoId, Request, Tag, Verdict,
    carrier::{Carrier, Direction},
    command::{self, Command},
    commit::Ledger,
    errand::{self, Owner},
    filler::{Filler, Turn},
    finish::{Finish, Stage},
    grid::Grid,
    header::Header,
    layout::Layout,
    pace::{Effort, Pace},
    reporter::{self, Reporter},
    tally::Origin,
    trouble::{ATTEMPTS, OwedFailures, Trouble},
};

/// A held command is worth spinning for until nothing has moved for this long.
const STALL: Duration = Duration::from_millis(500);

/// What the CPU that polls would be doing otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Guest {
    /// Running the guest.
    Busy,
    /// Nothing: it is halted, so its time is free.
    Idle,
}

/// How soon the disk logic wants its next poll.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// At once: a command of the guest's is held, and progress is expected soon.
    Urgent,
    /// Whenever the CPU is idle.
    Background,
    /// At the next exit. The CPU may halt.
    Nothing,
}

/// Fills a disk beneath a running guest.
pub struct Stream {
    layout: Layout,
    grid: Grid,
    ledger: Ledger,
    filler: Filler,
    carrier: Carrier,
    finish: Finish,
    pace: Pace,
    reporter: Reporter<Phase>,
    /// Until the boot's profile has been sent.
    recorder: Option<Recorder>,
    /// In the order in which they were issued.
    held: Vec<Command>,
    /// With the times at which they were issued.
    passed: BTreeMap<Tag, (Request, Duration)>,
    owed_failures: OwedFailures,
    /// A flush that ran beside the last commit may yet tell that the map is lost.
    is_in_doubt: bool,
    /// Something has happened since the held commands were last looked at.
    stirred: bool,
    last_stirred: Duration,
}

impl Stream {
    pub(crate) fn new(
        layout: Layout,
        grid: Grid,
        header: Header,
        ledger: Ledger,
        filler: Filler,
        pace: Pace,
        recorder: Option<Recorder>,
    ) -> Self {
        Self {
            layout,
            grid,
            ledger,
            filler,
            carrier: Carrier::new(Owner::Carrier, grid.batch_bytes()),
            finish: Finish::new(header),
            pace,
            reporter: Reporter::new(),
            recorder,
            held: Vec::new(),
            passed: BTreeMap::new(),
            owed_failures: OwedFailures::default(),
            is_in_doubt: false,
            stirred: false,
            last_stirred: Duration::ZERO,
        }
    }

    /// Takes in what has happened at the controller and on the link, and does a slice of work that
    /// hashes at most one chunk. A command that need not wait is passed before this returns.
    pub fn poll(
        &mut self,
        controller: &mut impl Controller,
        client: &mut Client,
        link: &mut impl Link,
        now: Duration,
        guest: Guest,
    ) -> Need {
        client.poll(link, now);
        while let Some((ticket, reply)) = client.next_reply() {
            if !self.reporter.receive(ticket) {
                self.filler.image.receive(ticket, reply);
            } else if let Some(moderation) = reporter::moderation_in(&reply) {
                self.pace.moderate(moderation, now);
            }
        }
        while let Some(event) = controller.next_event() {
            self.stirred = true;
            self.handle(event, controller, now);
        }
        self.is_in_doubt = self.is_in_doubt && self.is_guest_flushing();
        if self.finish.stage() == Stage::Filling {
            self.fill(controller, client, now, guest);
        }
        self.stirred |= self
            .carrier
            .advance(controller, |rest| self.layout.locate(rest));
        self.advance_finish(controller, client, now);
        if mem::take(&mut self.stirred) {
            self.last_stirred = now;
            self.admit(controller, client, now);
        }
        self.ledger.advance(controller, now);
        self.send_profile(client, now);
        self.report(client, now);
        self.need(client, now)
    }

    /// Whether the background copy has had its share of a busy guest's time. A poll in some tens of
    /// milliseconds is then enough, unless the need is urgent.
    pub fn is_resting(&self, now: Duration) -> bool {
        self.pace.is_resting(now)
    }

    /// Whether the VMM may leave: the disk is whole and boots by itself, the control plane knows,
    /// and nothing is held or of the VMM's in flight. From now on every request passes.
    pub fn is_complete(&self) -> bool {
        self.finish.stage() == Stage::Done && !self.is_holding()
    }

    /// Starts the `bare-metal` report, which later polls send. Does nothing to an unfinished disk.
    pub fn say_farewell(&mut self) {
        if self.finish.stage() == Stage::Done {
            self.ledger.tally.counters.phase = Phase::BareMetal;
        }
    }

    /// Whether the `bare-metal` report has been answered.
    pub fn is_dismissed(&self) -> bool {
        self.reporter.answered() == Some(Phase::BareMetal)
    }

    /// Starts a report of a failure, which later polls send. The stream goes on.
    pub fn report_failure(&mut self, failure: Failure) {
        self.reporter.fail(failure);
    }

    /// The counters as of the last poll. The rate and the latencies are those of the last report.
    pub fn progress(&self) -> Progress {
        self.ledger.tally.progress(self.ledger.map())
    }

    pub(crate) fn owed_failures(&self) -> OwedFailures {
        self.owed_failures
    }

    fn is_holding(&self) -> bool {
        !self.held.is_empty() || !self.carrier.is_idle()
    }

    /// Whether the disk has a flush that is the guest's or for it, or a write that may end in one.
    fn is_guest_flushing(&self) -> bool {
        self.carrier.is_flushing() || (self.passed.values()).any(|(it, _)| command::is_durable(it))
    }

    fn handle(&mut self, event: Event, controller: &mut impl Controller, now: Duration) {
        match event {
            Event::Issued(tag, request) => {
                let layout = &self.layout;
                let is_fenced = |extent| layout.is_withheld(extent) || layout.is_state(extent);
                let owed = self.ledger.owed();
                let command = Command::new(tag, request, &self.grid, is_fenced, owed, now);
                if let Some(recorder) = &mut self.recorder {
                    command.needs.iter().for_each(|run| recorder.note(run, now));
                }
                self.held.push(command);
                self.pace.guest_used_disk(now);
            }
            Event::Withdrawn(tag) => {
                self.held.retain(|command| command.tag != tag);
                self.carrier.withdraw(tag);
                // The reset may have crossed with a verdict, which then did nothing.
                self.finished(tag, Err(DiskError), now);
            }
            Event::Finished(tag, result) => {
                let passed = self.passed.get(&tag);
                if result.is_err() && passed.is_some_and(|(it, _)| command::is_durable(it)) {
                    self.flush_failed(now);
                }
                self.finished(tag, result, now);
            }
            Event::Completed(id, result) => {
                let lost = (result.is_err() && errand::is_flush(id)).then_some(Trouble::Flush);
                self.owed_failures.incur_if(lost.is_some());
                if lost.is_some() {
                    self.flush_failed(now);
                }
                if let Some(trouble) = self.completed(id, result, controller, now).err().or(lost) {
                    self.report_failure(trouble.into());
                }
            }
        }
    }

    /// A drive tells of a lost write once, to whoever flushes first.
    pub(crate) fn flush_failed(&mut self, now: Duration) {
        // Later the map is not needed, and its place is to be the guest's.
        if self.finish.stage() <= Stage::PublishingTable {
            self.ledger.write_again(now);
        }
    }

    fn finished(&mut self, tag: Tag, result: Result<(), DiskError>, now: Duration) {
        self.pace.guest_used_disk(now);
        let Some((request, issued_at)) = self.passed.remove(&tag) else {
            return;
        };
        if matches!(request, Request::Read(_) | Request::Write { .. }) {
            self.ledger.tally.count_latency(now - issued_at);
            self.pace.bound.record(now - issued_at, now);
        }
        if matches!(request, Request::Read(_) | Request::Flush) {
            return;
        }
        let replaced = self.filler.release(tag, result);
        for chunks in replaced.iter().filter(|_| result.is_ok()) {
            match request {
                Request::Trim(_) => self.ledger.trim(chunks, now),
                _ => self.ledger.fill(chunks, Origin::Guest),
            }
        }
        if let (Request::Write { extent, .. }, Ok(())) = (&request, result) {
            self.ledger.tally.guest_wrote(*extent);
        }
        for &extent in command::extents(&request) {
            self.ledger.guest_changed(&self.grid.touched(extent), now);
        }
    }

    /// Hands a completion to its owner. If the disk keeps failing, so do the commands that wait on it.
    fn completed(
        &mut self,
        id: IoId,
        result: Result<Vec<u8>, DiskError>,
        controller: &mut impl Controller,
        now: Duration,
    ) -> Result<(), Trouble> {
        let (held, layout, ledger) = (&mut self.held, &mut self.layout, &mut self.ledger);
        match Owner::of(id) {
            Owner::Carrier => {
                if let Some(piece) = self.carrier.writing() {
                    ledger.tally.guest_wrote(piece);
                    ledger.guest_changed(&self.grid.touched(piece), now);
                }
                self.carrier.completed(controller, result)
            }
            Owner::Porter | Owner::Converter => {
                unreachable!("these work beneath a stream or without one")
            }
            Owner::Committer => {
                let outcome = ledger.completed(controller, result.map(drop), now);
                self.is_in_doubt |= !ledger.is_committing();
                let holds_table = self.finish.holds_table();
                let waits = |command: &mut Command| {
                    command::is_durable(&command.request)
                        || (holds_table && command.touches(|at| layout.is_withheld(at)))
                };
                outcome.inspect_err(|_| _ = fail(held, controller, waits))
            }
            Owner::Finish => {
                let outcome = self.finish.completed(result, layout, now);
                let waits = |command: &mut Command| command.touches(|at| layout.is_withheld(at));
                outcome.inspect_err(|_| _ = fail(held, controller, waits))
            }
            Owner::Filler if self.filler.is_read(id) => {
                self.filler.read_ended(id, result);
                Ok(())
            }
            Owner::Filler if result.is_ok() => {
                self.filler.written_well(id, ledger);
                Ok(())
            }
            Owner::Filler => {
                let (chunks, outcome) = self.filler.write_failed(id, now);
                let is_exhausted = |command: &mut Command| {
                    command.failures += u8::from(command.needs.intersects(&chunks));
                    command.failures == ATTEMPTS
                };
                match fail(held, controller, is_exhausted) {
                    0 => outcome,
                    _ => Err(Trouble::Fill(self.grid.extent(&chunks).offset)),
                }
            }
        }
    }

    /// Checks one object, for the guest if it waits for any, and keeps the background copy going.
    fn fill(
        &mut self,
        controller: &mut impl Controller,
        client: &mut Client,
        now: Duration,
        guest: Guest,
    ) {
        if !self.passed.is_empty() || self.is_holding() {
            self.pace.guest_used_disk(now);
        }
        let effort = self.pace.effort(guest, now);
        let turn = &mut Turn {
            controller,
            client,
            ledger: &mut self.ledger,
            now,
        };
        if self.pace.may_join(guest, effort, now) {
            self.filler.join(effort == Effort::FlatOut, turn);
        }
        let filled = turn.ledger.map().filled_count();
        if self.filler.check_one(Priority::Demand, turn) {
            self.stirred = true;
        } else if effort != Effort::Rest && !self.stirred {
            self.stirred = self.filler.check_one(Priority::Background, turn);
            self.filler.prefetch(&mut self.pace, turn);
            self.filler.overhear(turn);
            self.filler.copy(effort, &mut self.pace, turn);
        }
        self.filler.prefetch(&mut self.pace, turn);
        self.stirred |= turn.ledger.map().filled_count() != filled;
        self.filler.advance(turn);
    }

    fn advance_finish(
        &mut self,
        controller: &mut impl Controller,
        client: &mut Client,
        now: Duration,
    ) {
        match self.finish.stage() {
            Stage::Filling
                if self.ledger.is_settled()
                    && self.carrier.is_idle()
                    && !self.filler.is_using_disk() =>
            {
                self.filler.image.discard_all(client);
                self.finish.begin(&self.layout);
            }
            Stage::AwaitingAnswer => {
                self.ledger.tally.counters.phase = Phase::Devirtualizing;
                if self.reporter.answered() == Some(Phase::Devirtualizing) {
                    self.finish.wipe(&self.layout);
                }
            }
            _ => {}
        }
        if !self.finish.holds_table() || (self.ledger.is_settled() && !self.is_guest_flushing()) {
            self.finish.advance(controller, now);
        }
    }

    /// Ends the hold on every command that need wait no longer, and sees to what the others need.
    fn admit(&mut self, controller: &mut impl Controller, client: &mut Client, now: Duration) {
        let mut at = 0;
        while at < self.held.len() {
            if self.is_ready(at, controller, client, now) {
                let command = self.held.remove(at);
                self.dispatch(command, controller, client, now);
            } else {
                at += 1;
            }
        }
    }

    fn is_ready(
        &mut self,
        at: usize,
        controller: &mut impl Controller,
        client: &mut Client,
        now: Duration,
    ) -> bool {
        let (command, layout) = (&mut self.held[at], &self.layout);
        let in_table = command.touches(|extent| layout.is_withheld(extent));
        let in_state = command.touches(|extent| layout.is_state(extent));
        if in_state && matches!(command.request, Request::Write { .. }) {
            return true;
        }
        let turn = &mut Turn {
            controller,
            client,
            ledger: &mut self.ledger,
            now,
        };
        for chunks in command.needs.iter() {
            command.needed_server |= self.filler.demand(chunks, turn);
        }
        let map = self.ledger.map();
        let first_unfilled = command.needs.iter().find_map(|run| map.first_unfilled(run));
        command
            .needs
            .remove_below(first_unfilled.unwrap_or(u64::MAX));

        let stray = self.carrier.stray_write();
        let must_wait = first_unfilled.is_some()
            || (command.replaces.iter()).any(|chunks| self.filler.is_writing_in(&chunks))
            || command.touches(|extent| stray.and_then(|at| at.intersection(extent)).is_some())
            || (in_table && self.finish.holds_table())
            || (command::is_durable(&command.request)
                && (self.is_in_doubt || self.finish.flushes_alone(now)))
            || ((in_table || in_state) && !self.carrier.is_idle());
        match command.request {
            _ if must_wait => false,
            Request::Flush => self.ledger.wait_for(command.owed),
            Request::Write { extent, durable } if durable => {
                let commit = self.ledger.covering(&self.grid.touched(extent));
                self.ledger.wait_for(commit)
            }
            _ => true,
        }
    }

    fn dispatch(
        &mut self,
        command: Command,
        controller: &mut impl Controller,
        client: &mut Client,
        now: Duration,
    ) {
        let in_state = command.touches(|extent| self.layout.is_state(extent));
        let is_fenced = in_state || command.touches(|extent| self.layout.is_withheld(extent));
        if command.needed_server && matches!(command.request, Request::Read(_)) {
            self.ledger.tally.count_demand_read(now - command.issued_at);
        }
        if command.needed_server {
            self.pace.guest_needed_server(now);
        }
        let tag = command.tag;
        match command.request {
            Request::Write { .. } if in_state => controller.answer(tag, Verdict::Fail),
            Request::Flush if self.owed_failures.pay() => {
                controller.answer(tag, Verdict::Fail);
            }
            Request::Write { extent, durable } if is_fenced => {
                self.carrier.take(tag, extent, Direction::Write { durable });
            }
            Request::Read(extent) if is_fenced => self.carrier.take(tag, extent, Direction::Read),
            // A trim is advice, and cannot be passed in part. It still spares the fetches.
            Request::Trim(_) if is_fenced => {
                for chunks in command.replaces.iter() {
                    self.filler.image.discard(&chunks, client);
                    self.ledger.trim(chunks, now);
                }
                self.stirred = true;
                controller.answer(tag, Verdict::Done);
            }
            request => {
                if !command.replaces.is_empty() {
                    self.filler.claim(tag, command.replaces, client);
                    // The fetches that it discards leave room in the window.
                    self.stirred = true;
                }
                self.passed.insert(tag, (request, command.issued_at));
                controller.answer(tag, Verdict::Pass);
            }
        }
    }

    /// Its answer is not waited for: a profile that is lost costs only time.
    fn send_profile(&mut self, client: &mut Client, now: Duration) {
        if let (Some(recorder), false) = (&mut self.recorder, self.held.is_empty()) {
            recorder.prolong(now);
        }
        let is_full = self.ledger.map().is_full();
        let ended = (self.recorder).take_if(|recorder| is_full || recorder.is_over(now));
        if let Some(runs) = ended.and_then(Recorder::finish) {
            reporter::send(client, &Report::Profile { runs });
        }
    }

    fn report(&mut self, client: &mut Client, now: Duration) {
        let counters = &mut self.ledger.tally.counters;
        counters.mtu = client.mtu() as u32;
        counters.retransmissions = client.retransmissions();
        counters.refused_frames = client.refused_frames();
        counters.latency_bound_us = self.pace.bound.micros;
        let phase = counters.phase;
        let interval = (phase == Phase::Streaming).then_some(reporter::INTERVAL);
        if self.reporter.is_due(phase, interval, now) {
            self.ledger.close_interval(now);
            let report = Report::Progress(self.progress());
            self.reporter.send_progress(phase, &report, client, now);
        }
        self.reporter.send_failure(client, now);
    }

    fn need(&self, client: &Client, now: Duration) -> Need {
        let server_is_there = !client.is_server_silent(now);
        let is_moving = self.stirred
            || self.filler.is_using_disk()
            || self.ledger.is_committing()
            || !self.carrier.is_idle()
            || self.finish.is_working(now)
            || self.filler.image.has_unchecked()
            || (server_is_there && self.filler.image.is_expecting());
        if self.is_holding()
            && (is_moving || !self.passed.is_empty())
            && now < self.last_stirred + STALL
        {
            return Need::Urgent;
        }
        let may_fetch = server_is_there && self.pace.may_fetch(now);
        let has_work = is_moving
            || self.ledger.is_in_debt()
            || (server_is_there && self.reporter.expects_answer(now))
            || (!self.ledger.map().is_full() && self.filler.has_work(may_fetch, now));
        match has_work {
            true => Need::Background,
            false => Need::Nothing,
        }
    }
}

/// Fails the held commands that `is_lost` picks, and counts them.
fn fail(
    held: &mut Vec<Command>,
    controller: &mut impl Controller,
    is_lost: impl FnMut(&mut Command) -> bool,
) -> usize {
    let lost = held.extract_if(.., is_lost);
    lost.map(|command| controller.answer(command.tag, Verdict::Fail))
        .count()
}
