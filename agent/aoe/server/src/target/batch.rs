//! Carrying out a batch of ATA requests as if one by one, in few system calls.

use std::io::{self, IoSlice, IoSliceMut};

use super::{
    ata::{Command, DATA_OFFSET, Failure, Request},
    disk::{Access, Disk},
    identity,
    lender::Lender,
    reply::Reply,
};
use crate::{port::Outgoing, rate::complain};

/// Replies are sent once so much was copied, while the processor's cache still holds it.
const SEND_BYTES: usize = 64 << 10;

pub struct Batch<'a, 'disk, S> {
    disk: &'disk Disk,
    lender: &'a mut Lender<'disk>,
    outgoing: &'a mut Outgoing,
    send: S,
    /// What is put off to share a system call: reads that are lent, or else reads or writes of
    /// neighbouring sectors. Nothing else is done to the disk before it.
    run: Vec<(Reply, Request<'a>)>,
    is_lent: bool,
}

impl<'a, 'disk, S: FnMut(&mut Outgoing) -> Vec<usize>> Batch<'a, 'disk, S> {
    pub fn new(
        disk: &'disk Disk,
        lender: &'a mut Lender<'disk>,
        outgoing: &'a mut Outgoing,
        send: S,
    ) -> Self {
        Self {
            disk,
            lender,
            outgoing,
            send,
            run: Vec::new(),
            is_lent: false,
        }
    }

    pub fn add(&mut self, reply: Reply, request: Request<'a>) {
        let outcome = match request.command {
            Command::Read | Command::Write if request.end() > self.disk.sectors() => {
                Err(Failure::NoSuchSector)
            }
            Command::Write if self.disk.access() == Access::ReadOnly => Err(Failure::Aborted),
            Command::Read | Command::Write => return self.put_off(reply, request),
            Command::Identify => {
                let page = identity::page(self.disk, reply.address());
                return reply
                    .start(
                        &request.registers_after(Ok(())),
                        page.len(),
                        self.outgoing(),
                    )
                    .copy_from_slice(&page);
            }
            Command::Flush => {
                self.finish_run();
                self.disk.sync().map_err(|error| {
                    complain!("the disk cannot be flushed: {error}");
                    Failure::Aborted
                })
            }
            Command::CheckPowerMode => Ok(()),
            Command::Unknown => Err(Failure::Aborted),
        };
        reply.send(&request.registers_after(outcome), self.outgoing());
    }

    /// Where the next reply goes, now that every request so far has had its own.
    pub fn outgoing(&mut self) -> &mut Outgoing {
        self.finish_run();
        self.outgoing
    }

    /// Answers every request so far.
    pub fn flush(&mut self) {
        self.finish_run();
        (self.send)(self.outgoing);
    }

    fn put_off(&mut self, reply: Reply, request: Request<'a>) {
        let is_lent = request.command == Command::Read && self.lender.lends(request.span());
        let is_next = (self.run.last())
            .is_some_and(|(_, last)| (last.command, last.end()) == (request.command, request.lba));
        if is_lent != self.is_lent || !(is_lent || is_next) {
            self.finish_run();
        }
        let end = request.span().end;
        self.is_lent = is_lent;
        self.run.push((reply, request));
        if !is_lent
            && self.outgoing.bytes() + (end - self.run[0].1.span().start) as usize >= SEND_BYTES
        {
            self.flush();
        }
    }

    fn finish_run(&mut self) {
        if self.run.is_empty() {
            return;
        }
        if self.is_lent {
            self.send_lent();
        } else if transfer(self.disk, &self.run, self.outgoing).is_ok() {
            self.run.clear();
        }
        // What failed is tried again alone: one bad sector must not fail its neighbours.
        for alone @ (reply, request) in &self.run {
            if let Err(error) = transfer(self.disk, std::slice::from_ref(alone), self.outgoing) {
                let (verb, failure) = match request.command {
                    Command::Read => ("read", Failure::Unreadable),
                    _ => ("written", Failure::Aborted),
                };
                complain!("sector {} cannot be {verb}: {error}", request.lba);
                reply.send(&request.registers_after(Err(failure)), self.outgoing);
            }
        }
        self.run.clear();
    }

    /// The data is read as it is sent, so that cannot wait: a write may follow. The reads that
    /// failed stay in the run.
    fn send_lent(&mut self) {
        let Some(mapping) = self.lender.mapping() else {
            return;
        };
        let mut numbers = self.outgoing.count()..;
        for (reply, request) in &self.run {
            let registers = request.registers_after(Ok(()));
            reply.gather(&registers, mapping, request.span(), self.outgoing);
        }
        let unreadable = (self.send)(self.outgoing);
        (self.run).retain(|_| {
            numbers
                .next()
                .is_some_and(|number| unreadable.contains(&number))
        });
    }
}

/// Answers all of a run of neighbours, or none of it. Reads land straight in their replies.
fn transfer(disk: &Disk, run: &[(Reply, Request)], outgoing: &mut Outgoing) -> io::Result<()> {
    let (first_frame, (_, first)) = (outgoing.count(), &run[0]);
    let is_read = first.command == Command::Read;
    for (reply, request) in run {
        let data_bytes = if is_read { request.bytes() } else { 0 };
        reply.start(&request.registers_after(Ok(())), data_bytes, outgoing);
    }
    let result = if is_read {
        let parts = outgoing
            .since(first_frame)
            .map(|frame| IoSliceMut::new(&mut frame[DATA_OFFSET..]));
        disk.read(first.lba, &mut parts.collect::<Vec<_>>())
    } else {
        let parts = run.iter().map(|(_, request)| IoSlice::new(request.data));
        disk.write(first.lba, &mut parts.collect::<Vec<_>>())
    };
    result.inspect_err(|_| outgoing.retract(first_frame))
}
