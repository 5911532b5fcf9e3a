//! What a guest and an operator see: what is fetched, how fast, and what is reported.

use falsework_aoe_wire::Priority;
use falsework_orders::{FailureCode, Moderation, Phase};

use super::{
    deployment::{Plan, served},
    node::{Node, VMM_MEMORY_BYTES},
    script::{SECOND, write},
};
use crate::{Guest, Need, Request, Verdict, errand::Owner, trouble::OwedFailures};

const CHUNK: u64 = 2048;

#[test]
fn a_read_fetches_its_chunks_once_and_then_passes_at_the_first_poll() {
    let mut node = Node::held_back(Plan::PLAIN);
    let read = Request::Read(node.sectors(43..45));
    node.run(read.clone());
    let tag = node.issue(read);
    node.step(Guest::Busy);
    assert_eq!(node.machine.outcomes[&tag], (Verdict::Pass, true));
    let demands = [10, 11].map(|chunk| (chunk, Priority::Demand));
    assert_eq!(node.network.backend.fetched, demands);
}

#[test]
fn writes_and_trims_fetch_only_the_chunks_that_they_cut() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(write(node.chunks(20..30)));
    node.run(Request::Trim(vec![node.chunks(30..40)]));
    node.run(Request::Read(node.chunks(20..40)));
    assert!(node.fetched().is_empty());
    node.run(write(node.sectors(201..219)));
    assert_eq!(node.fetched(), [50, 54]);

    node.finish();
    let spared = |chunk: &u64| (20..40).contains(chunk) || (51..54).contains(chunk);
    let others = (0..200).filter(|chunk| !spared(chunk));
    assert_eq!(node.fetched(), Vec::from_iter(others));
}

#[test]
fn holes_are_written_only_where_the_disk_may_hold_data() {
    for zeroed in [false, true] {
        let holes = 100;
        let mut node = Node::held_back(Plan {
            holes,
            zeroed,
            ..Plan::PLAIN
        });
        let before = node.machine.disk.written;
        node.finish();
        assert!(node.fetched().is_empty());
        assert_eq!(node.machine.disk.written - before < 50, zeroed);
    }
}

#[test]
fn a_restart_goes_on_from_where_the_copy_was() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(Request::Read(node.chunks(0..120)));
    node.run_for(3 * SECOND, Guest::Idle);
    node.stop(true);
    node.resume();
    assert_eq!(node.next_report().filled_bytes, 120 * CHUNK);
    node.finish();
    assert_eq!(node.fetched(), Vec::from_iter(120..200));
}

#[test]
fn a_write_that_is_never_flushed_outlasts_a_restart_a_moment_later() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(write(node.chunks(20..21)));
    node.run_for(SECOND / 5, Guest::Busy);
    node.stop(false);
    node.resume();
    node.finish();
    assert!(!node.fetched().contains(&20));
}

#[test]
fn a_flush_costs_no_commit_unless_the_guest_has_changed_the_map() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(Request::Read(node.chunks(10..20)));
    node.run(Request::Flush);
    let commits = |node: &Node| {
        let mut completed = node.machine.completed.iter();
        completed.any(|(owner, _)| *owner == Owner::Committer)
    };
    assert!(!commits(&node));
    node.run(write(node.chunks(10..11)));
    node.run(Request::Flush);
    assert!(commits(&node));
}

#[test]
fn with_the_server_away_a_read_waits_and_the_rest_goes_on() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(Request::Read(node.chunks(10..11)));
    node.network.restart_server(40 * SECOND);
    let waiting = node.issue(Request::Read(node.chunks(90..91)));
    node.run(Request::Read(node.chunks(10..11)));
    node.run(write(node.chunks(30..31)));
    node.run(Request::Flush);
    node.run_for(30 * SECOND, Guest::Idle);
    assert_eq!(node.machine.held(), [waiting]);
    assert_eq!(node.step(Guest::Idle), Need::Nothing, "the CPU spins");
    assert!(node.succeeds(waiting));
    node.finish();
}

#[test]
fn a_boot_waits_for_the_server() {
    let mut node = Node::powered_off(Plan::PLAIN);
    node.network.away_until = 300 * SECOND;
    node.resume();
    assert!(node.network.now() > 300 * SECOND);
    node.finish();
}

#[test]
fn a_chunk_that_is_bad_in_the_store_is_asked_for_slowly_until_it_is_mended() {
    let mut node = Node::held_back(Plan::PLAIN);
    let objects = &mut node.network.backend.objects;
    let good = objects.insert((0, 10), served(&[7; CHUNK as usize]));
    let tag = node.issue(Request::Read(node.chunks(10..11)));
    node.run_for(10 * SECOND, Guest::Idle);
    assert_eq!(node.machine.held(), [tag]);
    assert!((10..16).contains(&node.next_report().corrupt_objects));
    node.network.backend.objects.insert((0, 10), good.unwrap());
    assert!(node.succeeds(tag));
}

#[test]
fn a_disk_that_takes_no_writes_fails_the_read_and_is_reported() {
    let mut node = Node::held_back(Plan::PLAIN);
    let extent = node.chunks(10..11);
    node.machine.bad_extent = Some(extent);
    let tag = node.issue(Request::Read(extent));
    assert!(!node.succeeds(tag));
    node.limit_copy(None);
    node.run_for(10 * SECOND, Guest::Idle);
    let failure = &node.network.backend.failures[0];
    assert_eq!(failure.code, FailureCode::DiskError);
    assert!(failure.message.contains("20480"), "{}", failure.message);
    assert!(!node.boots_by_itself());

    node.machine.bad_extent = None;
    node.finish();
}

#[test]
fn a_flush_of_the_vmms_that_fails_is_reported_and_fails_the_guests_next() {
    let mut node = Node::held_back(Plan::PLAIN);
    node.run(write(node.chunks(20..21)));
    node.machine.completed.clear();
    node.machine.error_rate = 1.0;
    node.run_until(|node| !node.machine.completed.is_empty());
    node.machine.error_rate = 0.0;

    for _ in 0..OwedFailures::ATTEMPTS {
        let tag = node.issue(Request::Flush);
        assert!(!node.succeeds(tag));
    }
    node.run(Request::Flush);
    node.next_report();
    assert_eq!(
        node.network.backend.failures[0].code,
        FailureCode::DiskError
    );
}

#[test]
fn the_state_area_is_the_guests_only_once_the_control_plane_knows_of_the_finish() {
    let mut node = Node::held_back(Plan::PLAIN);
    let state = node.machine.deployment.orders.state;
    node.network.backend.control_plane_away = true;
    node.run(Request::Read(node.chunks(0..200)));
    node.run_for(5 * SECOND, Guest::Idle);
    assert!(node.boots_by_itself() && !node.stream().is_complete());
    node.run(Request::Trim(vec![state]));
    node.run(Request::Read(state));
    let data = vec![1; state.length as usize];
    let tag = node.machine.issue_unexpected(write(state), data);
    assert!(!node.succeeds(tag));

    node.network.backend.control_plane_away = false;
    node.finish();
    node.run(Request::Read(state));
    node.run(write(state));
    node.stream().say_farewell();
    node.run_until(|node| node.stream().is_dismissed());
    assert_eq!(node.network.backend.phase, Some(Phase::BareMetal));
}

#[test]
fn the_copy_keeps_to_a_limit_that_changes_in_mid_stream() {
    let mut node = Node::held_back(Plan::PLAIN);
    for chunks_per_second in [0, 10, 1, 0, 15] {
        node.limit_copy(Some(chunks_per_second * CHUNK));
        node.run_for(2 * SECOND, Guest::Idle);
        let (chunks, reports) = (node.fetched().len(), node.network.backend.reports.len());
        node.run_for(4 * SECOND, Guest::Idle);
        let fetched = (node.fetched().len() - chunks) as u64;
        assert!(fetched.abs_diff(4 * chunks_per_second) <= 1, "{fetched}");
        assert_eq!(node.network.backend.reports.len() - reports, 4);
    }
    node.finish();
}

#[test]
fn the_copy_yields_to_a_busy_guest_but_ends_all_the_same() {
    let time_to_fill = |guest| {
        let mut node = Node::powered_off(Plan::PLAIN);
        node.boot(node.orders()).unwrap();
        let mut steps = 0..60_000;
        steps.find(|_| {
            node.step(guest);
            node.stream().is_complete()
        })
    };
    let (idle, busy) = (time_to_fill(Guest::Idle), time_to_fill(Guest::Busy));
    assert!(busy.unwrap() > 10 * idle.unwrap());
}

#[test]
fn a_bound_that_is_set_in_mid_stream_slows_the_copy_and_does_not_stop_it() {
    let reads_until_filled = |latency_bound_us| {
        let mut node = Node::held_back(Plan::PLAIN);
        let read = |node: &mut Node| {
            node.run(Request::Read(node.chunks(10..11)));
            node.run_for(SECOND / 10, Guest::Idle);
        };
        node.network.backend.moderation = Some(Moderation {
            latency_bound_us,
            ..Moderation::default()
        });
        let reads = (0..1000).find(|_| {
            read(&mut node);
            node.stream().is_complete()
        });
        let reports = &node.network.backend.reports;
        assert_eq!(reports.last().unwrap().latency_bound_us, latency_bound_us);
        assert!(reports.iter().any(|it| it.guest_latency_us >= Some(1000)));
        reads.unwrap()
    };
    assert!(reads_until_filled(Some(100)) > 2 * reads_until_filled(None));
}

#[test]
fn a_report_tells_who_filled_what() {
    // Four chunks to a cell.
    let mut node = Node::held_back(Plan {
        image_bytes: 4096 * CHUNK,
        ..Plan::PLAIN
    });
    node.next_report();
    node.run(Request::Read(node.chunks(8..13)));
    node.run(write(node.chunks(16..18)));
    node.run(write(node.sectors(81..82)));
    node.run(Request::Trim(vec![node.chunks(24..28)]));
    node.run(Request::Read(node.chunks(24..28)));

    let report = node.next_report();
    assert_eq!((report.map.len(), report.map_fill.len()), (1024, 1024));
    assert_eq!(&report.map[..8], "..ddgg0.");
    assert_eq!(&report.map_fill[..8], "00924290");
    assert_eq!(report.filled_bytes, 12 * CHUNK);
    assert_eq!(report.bytes_per_second, 12 * CHUNK);
    assert_eq!((report.demand_reads, report.demand_bytes), (1, 6 * CHUNK));
    assert_eq!(
        (report.guest_bytes, report.background_bytes),
        (2 * CHUNK, 0)
    );
    assert!((1_000..50_000).contains(&report.demand_latency_us.unwrap()));
    assert_eq!(
        (report.mtu, report.vmm_memory_bytes),
        (1500, VMM_MEMORY_BYTES)
    );
    let quiet = node.next_report();
    assert_eq!((quiet.bytes_per_second, quiet.demand_latency_us), (0, None));

    node.finish();
    let last = node.stream().progress();
    assert_eq!(&last.map[..8], "bbddgg0b");
    assert_eq!(last.background_bytes, (4096 - 12) * CHUNK);
}
