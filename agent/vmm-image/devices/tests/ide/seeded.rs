//! Seeded runs: a guest and a VMM that never rest, and a guest that writes nonsense to the ports.

use std::time::Duration;

use falsework_vmm_devices::{Mediator, Platform};
use falsework_vmm_disk::{Controller, Event, Extent, Io, IoId, Request, Verdict};

use crate::model::{
    drive::{LEFTOVER, SECTORS},
    for_each_seed,
    machine::{Machine, Outcome, TABLE},
    memory::GUEST,
    operation::{Operation, Style, extent},
};

/// The guest has the sectors below this, and the VMM the rest.
const BORDER: u64 = SECTORS / 2;
const ANSWERED: u8 = 0xa5;

fn bytes(extent: Extent) -> std::ops::Range<usize> {
    extent.offset as usize..extent.end() as usize
}

/// Stands in for the disk logic, and knows what the disk must hold.
struct Logic {
    expected: Vec<u8>,
    /// What the VMM's one outstanding command must bring.
    own: Option<Vec<u8>>,
    completed: u32,
}

impl Logic {
    fn new() -> Self {
        Self {
            expected: vec![LEFTOVER; SECTORS as usize * 512],
            own: None,
            completed: 0,
        }
    }

    fn start_own(&mut self, machine: &mut Machine) {
        let rng = &mut machine.rng;
        let start = rng.u64(BORDER..SECTORS);
        let extent = extent(start..SECTORS.min(start + rng.u64(1..400)));
        let (place, offset) = (&mut self.expected[bytes(extent)], extent.offset);
        let (io, brings) = match rng.u8(..4) {
            0 => (Io::Read(extent), place.to_vec()),
            1 => (Io::Flush, Vec::new()),
            2 => {
                place.fill(0);
                (Io::Zero(extent), Vec::new())
            }
            _ => {
                rng.fill(place);
                let data = place.to_vec();
                (Io::Write { offset, data }, Vec::new())
            }
        };
        self.own = Some(brings);
        machine.ide.start(IoId(0), io);
    }

    /// Checks the VMM's own results, and returns the other events.
    fn take_events(&mut self, machine: &mut Machine) -> Vec<Event> {
        let mut events = machine.events();
        events.retain(|event| {
            let Event::Completed(_, result) = event else {
                return true;
            };
            assert!(result.is_ok(), "a command of the VMM's failed");
            assert!(*result == Ok(self.own.take().unwrap()));
            self.completed += 1;
            false
        });
        events
    }

    /// Gives a verdict, and returns what the guest must then be told.
    fn judge(&mut self, machine: &mut Machine, event: Event, sent: &[u8]) -> Option<Outcome> {
        let Event::Issued(tag, request) = event else {
            assert!(matches!(event, Event::Finished(_, Ok(()))), "{event:?}");
            return None;
        };
        let verdict = [Verdict::Pass, Verdict::Pass, Verdict::Done, Verdict::Fail];
        let verdict = machine.rng.choice(verdict).unwrap();
        let mut data = sent.to_vec();
        match (request, verdict) {
            (Request::Read(extent), Verdict::Pass) => data = self.expected[bytes(extent)].to_vec(),
            (Request::Read(_), _) => {
                data.fill(ANSWERED);
                machine.ide.copy_to_guest(tag, 0, &data);
            }
            (Request::Write { extent, .. }, Verdict::Pass) => {
                let place = &mut self.expected[bytes(extent)];
                assert!(machine.ide.copy_from_guest(tag, 0, place) && place == sent);
            }
            (Request::Trim(extents), Verdict::Pass) => self.expected[bytes(extents[0])].fill(0),
            _ => {}
        }
        machine.ide.answer(tag, verdict);
        Some((verdict != Verdict::Fail).then_some(data))
    }
}

fn any_operation(machine: &mut Machine) -> Operation {
    let rng = &mut machine.rng;
    let (style, start) = (
        rng.choice([Style::Dma, Style::Dma28]).unwrap(),
        rng.u64(..BORDER),
    );
    let lbas = start..BORDER.min(start + rng.u64(1..200));
    match rng.u8(..8) {
        0..3 => Operation::read(style, lbas),
        3..6 => Operation::write(style, start, vec![rng.u8(..); lbas.count() * 512]),
        6 => Operation::trim(style, &[lbas]),
        _ => Operation::flush(),
    }
}

#[test]
fn both_sides_get_their_own_data_until_the_guest_has_the_channel_to_itself() {
    for_each_seed(40, |seed| {
        let (mut machine, mut logic) = (Machine::new(seed), Logic::new());
        let (mut sent, mut awaited, mut asked, mut served) = (Vec::new(), None, Vec::new(), 0);
        for step in 0.. {
            assert!(step < 100_000, "one side starves");
            let is_ending = served >= 30 && logic.completed >= 30;
            if is_ending && logic.own.is_none() && machine.ide.hand_back() {
                break;
            }
            if machine.is_idle() && machine.rng.bool() {
                machine.is_firmware = served < 8;
                if machine.rng.u8(..20) == 0 {
                    machine.reset();
                }
                let operation = any_operation(&mut machine);
                machine.issue(&operation);
                sent = operation.buffer;
            }
            if logic.own.is_none() && !is_ending && machine.rng.bool() {
                logic.start_own(&mut machine);
            }
            machine.step();
            asked.extend(logic.take_events(&mut machine));
            if machine.rng.u8(..4) == 0 {
                for event in asked.drain(..) {
                    awaited = logic.judge(&mut machine, event, &sent).or(awaited);
                }
            }
            if let Some(outcome) = machine.serve() {
                assert!(Some(outcome) == awaited.take());
                served += 1;
            }
        }

        machine.is_bare = true;
        machine.issue(&Operation::read(Style::Dma, 0..9));
        assert!(machine.finish().unwrap() == logic.expected[..9 * 512]);
        assert!(machine.drive(machine.disk).data == logic.expected);
        assert_eq!(machine.drive(machine.disk ^ 1).log, [0u8; 0]);
        assert_eq!(machine.board.channel().offences, [""; 0]);
    });
}

/// The model itself fails a transfer that leaves the guest's memory, or uses a buffer that is freed.
#[test]
fn nothing_that_a_guest_does_to_the_ports_gets_past_the_disk_logic() {
    for_each_seed(100, |seed| {
        let (mut machine, mut logic) = (Machine::new(seed), Logic::new());
        let ports = Vec::from_iter(machine.ide.trapped_ports().into_iter().flatten());
        for _ in 0..40 {
            machine.reset();
            machine.addressed = machine.rng.usize(..2);
            let operation = any_operation(&mut machine);
            machine.prepare(&operation);
            let launch_at = machine.rng.u8(..10);
            for at in 0..20 {
                if logic.own.is_none() {
                    logic.start_own(&mut machine);
                }
                let rng = &mut machine.rng;
                let port = rng.choice(&ports).unwrap() - rng.choice([0, 0, 0, 1]).unwrap();
                let (width, number) = (rng.choice([1, 1, 1, 2, 4]).unwrap(), rng.u32(..));
                let likely = [0, 1, 9, 0x40, 0x50, 0x34, 0x35, 0xca, 0xec, 0xf4, number];
                let value = rng.choice(likely).unwrap();
                let entry = rng.u64(..) & !0xffff_ffff | rng.u64(..2 * GUEST.end);
                match rng.u8(..8) {
                    _ if at == launch_at => machine.launch(),
                    0 => machine.board.write_guest(TABLE, &entry.to_le_bytes()),
                    1 => machine.board.pass(Duration::from_secs(1)),
                    2..4 => _ = machine.read(port, width),
                    4..6 => machine.step(),
                    _ => machine.write(port, width, value),
                }
                for event in logic.take_events(&mut machine) {
                    if let Event::Issued(tag, request) = event {
                        let is_read = matches!(request, Request::Read(_));
                        let verdict = if is_read {
                            Verdict::Pass
                        } else {
                            Verdict::Done
                        };
                        machine.ide.answer(tag, verdict);
                    }
                }
            }
        }
        machine.reset();
        machine.board.pass(Duration::from_secs(3));
        (0..500).for_each(|_| machine.step());
        logic.take_events(&mut machine);
        assert!(logic.own.is_none() && logic.completed > 0);
        assert!(machine.drive(machine.disk).data == logic.expected);
    });
}
