//! An honest pair at work, while something overwrites their region.

use std::collections::VecDeque;

use falsework_link::layout::{REGION_BYTES, Word};
use falsework_link::wire::{Greeting, files, sockets};
use falsework_link::{End, Mapping, Memory, Side, State};
use fastrand::Rng;

const RING: usize = 256;
const SIDES: [Side; 2] = [Side::Client, Side::Service];
type Small = End<Mapping, RING>;

fn scribble(region: &Mapping, random: &mut Rng) {
    use Word::*;
    let side = SIDES[random.usize(..2)];
    if random.bool() {
        return region.write(side.ring() + random.usize(..RING), &[random.u8(..)]);
    }
    let at = side.word([Format, Nonce, Echo, Written, Taken, Sleep][random.usize(..6)]);
    // Values that are nearly right get furthest.
    let near = (region.load(at)).wrapping_add_signed(random.i64(-2 * RING as i64..2 * RING as i64));
    region.store(
        at,
        [near, near, 0, u64::MAX, random.u64(..)][random.usize(..5)],
    );
}

/// Returns how many messages arrived. Unless the region is overwritten, each must be the next that was sent.
fn work(ends: &mut [Small; 2], region: Option<&Mapping>, random: &mut Rng) -> usize {
    let (mut sent, mut buffer, mut count) = ([const { VecDeque::new() }; 2], Vec::new(), 0);
    for _ in 0..400 {
        let side = random.usize(..2);
        let end = &mut ends[side];
        match (random.u8(..16), region) {
            (0, Some(region)) => scribble(region, random),
            (1, Some(_)) if random.u8(..8) == 0 => end.renew(),
            (..5, _) => assert!(end.look() == State::Up || region.is_some()),
            (5, _) => drop((end.doze(), end.must_ring())),
            (..11, _) => {
                let mut message = vec![0; random.usize(..=Small::MAX_MESSAGE_BYTES)];
                random.fill(&mut message);
                let (first, second) = message.split_at(random.usize(..=message.len()));
                if end.send(&[first, second]) {
                    sent[side].push_back(message);
                }
            }
            _ => {
                if let Some(message) = end.receive(&mut buffer) {
                    count += 1;
                    assert!(message.len() <= Small::MAX_MESSAGE_BYTES);
                    assert!(region.is_some() || sent[1 - side].pop_front().unwrap() == message);
                    let _ = postcard::take_from_bytes::<files::Request>(message);
                    let _ = postcard::take_from_bytes::<files::Answer>(message);
                    let _ = postcard::take_from_bytes::<sockets::Message>(message);
                    let _ = postcard::take_from_bytes::<Greeting>(message);
                }
            }
        }
    }
    count
}

fn run(seeds: u64) {
    let region = Mapping::private(REGION_BYTES).unwrap();
    for seed in 0..seeds {
        let random = &mut Rng::with_seed(seed);
        let mut ends = SIDES.map(|side| Small::new(region.clone(), side, random.u64(..)));
        work(&mut ends, Some(&region), random);

        // Either side alone can mend all that was done.
        let mender = random.usize(..2);
        ends[mender].renew();
        for turn in 1..=8 {
            ends[(mender + turn) % 2].look();
        }
        assert!(ends.iter().all(Small::is_up), "seed {seed}");
        assert!(work(&mut ends, None, random) > 0, "seed {seed}");
    }
}

#[test]
fn no_scribble_breaks_a_side_and_a_new_session_is_sound() {
    run(3_000);
}

#[test]
#[ignore = "long"]
fn nor_do_many_more() {
    run(1_000_000);
}
