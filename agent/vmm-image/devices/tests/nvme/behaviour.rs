//! What the guest and the disk logic each see, with the test giving the verdicts.

use std::time::Duration;

use falsework_vmm_cipher::Xts;
use falsework_vmm_devices::{Dma, Mediator, nvme};
use falsework_vmm_disk::{Bounce, Controller, DiskError, Event, Io, IoId, Lens, Request, Verdict};
use fastrand::Rng;

use crate::model::{
    controller::{LEFTOVER, MEDIA_ERROR},
    driver::{ADMIN, Driver, Operation, boot},
    extent, for_each_seed,
    machine::Machine,
    memory::Pages,
};

fn write(durable: bool) -> Request {
    let extent = extent(8..10);
    Request::Write { extent, durable }
}

#[test]
fn a_held_command_is_overtaken_and_each_verdict_reaches_the_guest() {
    for_each_seed(20, |seed| {
        let (mut machine, mut driver) = boot(seed);
        let Some(queue) = driver.io_queues().find(|&queue| {
            let slot = driver.issue(&mut machine, queue, &Operation::read(0..1));
            let has_room = driver.has_room(queue);
            if !has_room {
                let (tag, _) = machine.issued();
                machine.nvme.answer(tag, Verdict::Fail);
                assert!(driver.wait_for(&mut machine, slot).unwrap().is_err());
            }
            has_room
        }) else {
            return;
        };
        let (held, _) = machine.issued();
        let later = driver.issue(&mut machine, queue, &Operation::read(4..6));
        let (tag, request) = machine.issued();
        assert_eq!(request, Request::Read(extent(4..6)));

        machine.nvme.answer(tag, Verdict::Pass);
        assert_eq!(
            driver.wait_for(&mut machine, later),
            Some(Ok(vec![LEFTOVER; 1024]))
        );
        machine.nvme.copy_to_guest(held, 0, &[7; 512]);
        machine.nvme.answer(held, Verdict::Done);
        machine.settle();

        assert_eq!(driver.serve(&mut machine), [(0, Ok(vec![7; 512]))]);
        assert_eq!(machine.events(), [Event::Finished(tag, Ok(()))]);
    });
}

#[test]
fn a_disk_error_reaches_the_guest_as_that_error() {
    let (mut machine, mut driver) = boot(0);
    machine.controller().error_rate = 1.0;
    let slot = driver.issue(&mut machine, 1, &Operation::read(4..6));
    let (tag, _) = machine.issued();
    machine.nvme.answer(tag, Verdict::Pass);

    assert_eq!(driver.wait_for(&mut machine, slot), Some(Err(MEDIA_ERROR)));
    assert_eq!(machine.events(), [Event::Finished(tag, Err(DiskError))]);
}

#[test]
fn a_write_is_durable_if_it_is_forced_or_no_flush_will_follow() {
    let plain = Operation::write(8, vec![1; 1024]);
    let request = |machine: &mut Machine, driver: &mut Driver, operation| {
        let slot = driver.issue(machine, 1, operation);
        let (tag, request) = machine.issued();
        machine.nvme.answer(tag, Verdict::Done);
        driver.wait_for(machine, slot).unwrap().unwrap();
        request
    };
    let (forced, zeros) = (plain.clone().forced(), Operation::on_sectors(0x08, 8..10));
    let (mut machine, mut driver) = boot(0);
    assert_eq!(request(&mut machine, &mut driver, &plain), write(false));
    assert_eq!(request(&mut machine, &mut driver, &zeros), write(false));
    assert_eq!(request(&mut machine, &mut driver, &forced), write(true));

    let slot = driver.issue(&mut machine, ADMIN, &Operation::new(0x09, 0, &[6, 0]));
    let (tag, flush) = machine.issued();
    machine.nvme.answer(tag, Verdict::Done);
    driver.wait_for(&mut machine, slot).unwrap().unwrap();
    assert_eq!(
        (flush, machine.controller().write_cache),
        (Request::Flush, false)
    );
    assert_eq!(request(&mut machine, &mut driver, &plain), write(true));

    for (is_firmware, write_cache) in [(true, true), (false, false)] {
        let mut machine = Machine::new(&mut Rng::with_seed(0));
        machine.controller().write_cache = write_cache;
        let mut driver = Driver::new(Rng::with_seed(0), is_firmware);
        driver.start(&mut machine);
        assert_eq!(request(&mut machine, &mut driver, &plain), write(true));
    }
}

#[test]
fn a_shutdown_waits_for_the_disk_logic_to_flush() {
    let (mut machine, _) = boot(0);
    machine.write(0x14, 0x46_4001);
    let (tag, request) = machine.issued();
    machine.nvme.start(IoId(1), Io::Flush);
    machine.settle();
    assert_eq!(request, Request::Flush);
    assert_eq!(machine.events(), [Event::Completed(IoId(1), Ok(vec![]))]);
    assert!(machine.nvme.is_guest_spinning() && !machine.controller().is_shut_down());

    machine.nvme.answer(tag, Verdict::Pass);
    machine.step();

    assert!(!machine.nvme.is_guest_spinning() && machine.controller().is_shut_down());
}

#[test]
fn a_guest_that_loses_patience_stands_still_until_its_command_has_a_verdict() {
    let abort = Operation::new(0x08, 0, &[1]);
    for impatience in [Some(abort), Some(Operation::new(0x00, 0, &[1])), None] {
        let (mut machine, mut driver) = boot(0);
        driver.issue(&mut machine, 1, &Operation::read(4..6));
        let (tag, _) = machine.issued();
        assert!(!machine.nvme.is_guest_spinning());
        match &impatience {
            Some(operation) => _ = driver.issue(&mut machine, ADMIN, operation),
            None => machine.write(0x14, 0),
        }
        machine.board.wait_a_moment(Duration::from_secs(600));
        machine.settle();
        assert!(machine.nvme.is_guest_spinning());
        assert_eq!(driver.serve(&mut machine), []);

        machine.nvme.answer(tag, Verdict::Pass);
        machine.settle();

        assert!(!machine.nvme.is_guest_spinning());
        assert!(matches!(machine.events()[..], [Event::Finished(ended, _)] if ended == tag));
    }
}

#[test]
fn a_controller_that_hangs_keeps_the_vmms_write_until_the_guest_has_reset_it() {
    let (mut machine, mut driver) = boot(0);
    machine.controller().is_hung = true;
    let data = vec![1; 512];
    machine.nvme.start(IoId(1), Io::Write { offset: 0, data });
    driver.issue(&mut machine, 1, &Operation::read(0..1));
    let (tag, _) = machine.issued();
    machine.board.wait_a_moment(Duration::from_secs(60));
    machine.settle();
    assert_eq!(machine.events(), []);

    machine.write(0x14, 0);
    machine.step();

    let lost = Event::Completed(IoId(1), Err(DiskError));
    assert_eq!(machine.events(), [Event::Withdrawn(tag), lost]);
    assert!(!machine.nvme.is_guest_spinning());
}

#[test]
fn a_command_that_the_drive_defers_is_sent_again_but_not_for_ever() {
    let (mut machine, _) = boot(0);
    machine.controller().deferrals = 3;
    let data = vec![1; 512];
    machine.nvme.start(IoId(1), Io::Write { offset: 0, data });
    (0..3).for_each(|_| machine.settle());
    assert_eq!(machine.events(), [Event::Completed(IoId(1), Ok(vec![]))]);
    assert_eq!(machine.controller().sectors(0..1), [1; 512]);

    machine.controller().deferrals = u32::MAX;
    machine.nvme.start(IoId(2), Io::Flush);
    machine.settle();
    assert_eq!(machine.events(), []);
    machine.board.wait_a_moment(Duration::from_secs(30));
    machine.settle();
    assert_eq!(
        machine.events(),
        [Event::Completed(IoId(2), Err(DiskError))]
    );
}

#[test]
fn a_flush_that_a_reset_cuts_off_goes_again() {
    let (mut machine, mut driver) = boot(0);
    machine.controller().is_hung = true;
    machine.nvme.start(IoId(1), Io::Flush);
    machine.settle();
    machine.board.wait_a_moment(Duration::from_secs(60));
    machine.write(0x14, 0);
    machine.step();
    assert_eq!(machine.events(), []);

    driver.start(&mut machine);
    machine.settle();
    assert_eq!(machine.events(), [Event::Completed(IoId(1), Ok(vec![]))]);
}

#[test]
fn a_dead_controller_that_loses_the_bus_loses_its_commands() {
    let (mut machine, mut driver) = boot(0);
    driver.issue(&mut machine, 1, &Operation::read(0..1));
    let (tag, _) = machine.issued();
    machine.controller().vanish();

    machine.nvme.suspend();

    assert_eq!(machine.events(), [Event::Withdrawn(tag)]);
}

#[test]
fn the_drive_gets_ciphertext_and_the_guest_plaintext() {
    let lens = Lens::keyed(Xts::new(&std::array::from_fn(|at| at as u8), 512));
    for_each_seed(20, |seed| {
        let (mut machine, mut driver) = boot(seed);
        let data = Vec::from_iter((0..40 * 512).map(|at| (at % 251) as u8));
        for (operation, plain, is_forced) in [
            (Operation::write(3, data.clone()).forced(), data, true),
            (Operation::on_sectors(0x08, 3..43), vec![0; 40 * 512], false),
        ] {
            let mut outcomes = Vec::new();
            for operation in [operation, Operation::read(3..43)] {
                let slot = driver.issue(&mut machine, 1, &operation);
                let (tag, _) = machine.issued();
                machine.nvme.pass_through(tag, lens.clone());
                outcomes.extend(driver.wait_for(&mut machine, slot));
                assert_eq!(machine.events(), [Event::Finished(tag, Ok(()))]);
            }
            let mut sealed = plain.clone();
            lens.seal(3 * 512, &mut sealed);
            assert_eq!(outcomes, [Ok(vec![]), Ok(plain)]);
            let mut controller = machine.controller();
            assert_eq!(controller.sectors(3..43), sealed);
            assert!(
                controller
                    .changes
                    .drain(..)
                    .all(|(_, forced)| forced == is_forced)
            );
        }
    });
}

#[test]
fn another_namespace_is_the_guests_alone() {
    let (mut machine, mut driver) = boot(0);
    let data = vec![9; 2 * 4096];
    let write = Operation::new(0x01, 2, &[3, 0, 1]).writing(data.clone());

    let slot = driver.issue(&mut machine, 1, &write);

    assert_eq!(driver.wait_for(&mut machine, slot), Some(Ok(vec![])));
    assert_eq!(machine.controller().namespaces[1][3 * 4096..5 * 4096], data);
    assert_eq!(machine.events(), []);
}

#[test]
fn the_vmm_stays_until_the_guest_has_asked_for_its_queues() {
    let (mut machine, mut driver) = boot(0);
    machine.write(0x14, 0);
    driver.enable(&mut machine);
    assert!(!machine.nvme.hand_back());

    machine.write(0x14, 0);
    driver.start(&mut machine);
    assert!(machine.nvme.hand_back());
}

#[test]
fn a_controller_cannot_be_enabled_in_a_way_that_the_vmm_cannot_follow() {
    let vmms = Pages::new(4096).address();
    for (register, value, configuration) in [
        (0x28, vmms as u32, 1),
        (0x30, vmms as u32, 1),
        (0x24, 0x00fe_00ff, 1),
        (0x0c, 0, 1 | 1 << 7),
    ] {
        let (mut machine, mut driver) = boot(0);
        machine.write(0x14, 0);
        machine.write(register, value);
        machine.write(0x14, configuration);
        assert_eq!(machine.read(0x1c), 2);

        machine.write(0x14, 0);
        driver.start(&mut machine);
    }
}

#[test]
fn a_controller_that_leaves_no_room_for_the_vmm_is_refused() {
    let check = |capabilities, pairs| nvme::check((0x1b36, 0x0010), capabilities, pairs);
    assert_eq!(
        nvme::check((0x8086, 0x0a54), 0, 3),
        Err(nvme::Unsupported::TrimsAreWrites)
    );
    assert_eq!(check(4 << 32, 3), Ok(()));
    assert_eq!(check(0, 2), Err(nvme::Unsupported::Queues));
    assert_eq!(check(5 << 32, 3), Err(nvme::Unsupported::Stride));
    assert_eq!(check(1 << 48, 3), Err(nvme::Unsupported::PageSize));
}
