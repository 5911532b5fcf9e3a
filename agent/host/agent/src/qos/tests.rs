use fastrand::Rng;

use super::*;

const CAPACITY: u64 = 10_000_000;
const SECONDS: u64 = 20;

fn share(number: u128, guarantee: u64, limit: Option<u64>, weight: u32) -> Share {
    Share {
        interface: Uuid::from_u128(number),
        guarantee,
        limit,
        weight,
    }
}

/// The rate that each of `greedy` gets, in simulated time, with pieces of a size of its own.
fn rates(arbiter: &mut Arbiter, greedy: &[(Share, u64)], now: &mut Instant) -> Vec<f64> {
    let (end, mut bytes) = (*now + Duration::from_secs(SECONDS), vec![0; greedy.len()]);
    while *now < end {
        match arbiter.turn(greedy.iter().map(|it| it.0.interface), *now) {
            Turn::Of(id) => {
                let index = greedy.iter().position(|it| it.0.interface == id).unwrap();
                arbiter.charge(id, greedy[index].1, *now);
                bytes[index] += greedy[index].1;
            }
            Turn::Wait(delay) => *now += delay,
            Turn::Idle => unreachable!(),
        }
    }
    bytes.iter().map(|it| (it / SECONDS) as f64).collect()
}

fn configure(arbiter: &mut Arbiter, shares: &[Share], now: Instant) {
    let capacity = Capacity {
        bytes_per_second: Some(CAPACITY),
        is_enforced: true,
    };
    arbiter.configure(capacity, shares, now);
}

#[test]
fn guarantees_are_kept_limits_hold_and_nothing_is_wasted() {
    for seed in 0..100 {
        let (mut random, mut unpromised) = (Rng::with_seed(seed), CAPACITY);
        let all = Vec::from_iter((0..random.u128(1..7)).map(|number| {
            let guarantee = random.u64(0..=unpromised) * random.u64(0..2);
            unpromised -= guarantee;
            let limit = (random.bool()).then(|| guarantee + random.u64(100_000..CAPACITY / 2));
            let piece = random.u64(4096..65536);
            (share(number, guarantee, limit, random.u32(1..1000)), piece)
        }));
        let (mut arbiter, mut now) = (Arbiter::default(), Instant::now());
        configure(
            &mut arbiter,
            &Vec::from_iter(all.iter().map(|it| it.0)),
            now,
        );
        let greedy = &all[..random.usize(1..=all.len())];
        let rates = rates(&mut arbiter, greedy, &mut now);

        let most = |share: &Share| share.limit.unwrap_or(CAPACITY) as f64;
        for ((share, _), rate) in greedy.iter().zip(&rates) {
            assert!(*rate >= 0.99 * share.guarantee as f64, "seed {seed}");
            assert!(*rate <= 1.01 * most(share) + 4000.0, "seed {seed}");
        }
        let wanted = (greedy.iter().map(|it| most(&it.0)).sum::<f64>()).min(CAPACITY as f64);
        let used = rates.iter().sum::<f64>() / wanted;
        assert!((0.97..1.03).contains(&used), "seed {seed} used {used}");
    }
}

#[test]
fn the_rest_goes_by_weight_and_idleness_earns_nothing() {
    let (light, heavy) = (share(1, 2_000_000, None, 100), share(2, 0, None, 300));
    let (mut arbiter, mut now) = (Arbiter::default(), Instant::now());
    configure(&mut arbiter, &[light, heavy], now);
    assert!(rates(&mut arbiter, &[(heavy, 1500)], &mut now)[0] > 9_900_000.0);

    let both = rates(&mut arbiter, &[(light, 65536), (heavy, 1500)], &mut now);
    assert_eq!(
        Vec::from_iter(both.iter().map(|it| (it / 1e5).round())),
        [40.0, 60.0]
    );
}

#[test]
fn new_terms_hold_at_once() {
    let (mut arbiter, mut now) = (Arbiter::default(), Instant::now());
    for limit in [1_000_000, 4_000_000, 500_000] {
        let limited = share(1, 0, Some(limit), 1);
        configure(&mut arbiter, &[limited], now);
        let rate = rates(&mut arbiter, &[(limited, 4096)], &mut now)[0];
        assert!((0.99..1.01).contains(&(rate / limit as f64)), "{rate}");
    }
}

#[test]
fn a_meter_counts_only_the_time_with_work() {
    let (mut arbiter, start, one) = (Arbiter::default(), Instant::now(), share(1, 0, None, 1));
    let at = |ms| start + Duration::from_millis(ms);
    configure(&mut arbiter, &[one], start);
    arbiter.set_busy(one.interface, true, at(100));
    arbiter.charge(one.interface, 700, at(200));
    arbiter.set_busy(one.interface, false, at(400));
    arbiter.set_busy(one.interface, true, at(900));
    let meter = arbiter.meters(at(1000))[0];
    assert_eq!(
        (meter.bytes, meter.busy_ms, meter.elapsed_ms),
        (700, 400, 1000)
    );
}
