//! Puts each brief in force, and tries again whatever of it has failed.

use std::io;
use std::time::{Duration, Instant};

use falsework_link::Link;
use falsework_link::wire::control::Brief;

use crate::system::{PATIENCE, within};
use crate::{Seats, Usher};

const RETRY_AFTER: Duration = Duration::from_secs(5);

pub struct Seating<U> {
    /// What of the last brief is not in force.
    pub trouble: String,
    usher: U,
    /// The last brief, and when it was tried.
    tried: Option<(Brief, Instant)>,
    seated: Vec<u8>,
}

impl<U: Usher> Seating<U> {
    pub fn new(usher: U) -> Self {
        Self {
            trouble: String::new(),
            usher,
            tried: None,
            seated: Vec::new(),
        }
    }

    /// The seats, unless there was nothing to do. `link` opens a slot's link.
    pub fn follow(
        &mut self,
        brief: &Brief,
        now: Instant,
        link: impl Fn(u8) -> io::Result<Link>,
    ) -> Option<Seats<U::Room>> {
        let is_done = |(last, at): &(Brief, Instant)| {
            last == brief && (self.trouble.is_empty() || now < *at + RETRY_AFTER)
        };
        if self.tried.as_ref().is_some_and(is_done) {
            return None;
        }
        let last = self.tried.replace((brief.clone(), now));
        let known = last.map(|(last, _)| last.seats).unwrap_or_default();
        // Rules that cannot be loaded leave the old ones in force.
        let followed = self.usher.follow(brief);
        self.trouble = followed.err().map(|it| it.to_string()).unwrap_or_default();
        let mut seats = Vec::new();
        for seat in &brief.seats {
            // Devices are waited for only once, since all other seats and the keeper wait too.
            let patience = match known.iter().any(|it| it.slot == seat.slot) {
                true => Duration::ZERO,
                false => PATIENCE,
            };
            let admit = || {
                let link = within(patience, || link(seat.slot))?;
                io::Result::Ok((link, self.usher.prepare(seat, patience)?))
            };
            match (!self.seated.contains(&seat.slot)).then(admit).transpose() {
                Ok(new) => seats.push((seat.clone(), new)),
                Err(error) => {
                    self.trouble = format!("link {} cannot be served: {error}", seat.link);
                }
            }
        }
        self.seated = seats.iter().map(|(seat, _)| seat.slot).collect();
        Some(seats)
    }
}

#[cfg(test)]
mod tests {
    use falsework_link::wire::control::{Seat, VERSION};

    use super::*;

    /// Its room is the patience that it was given.
    #[derive(Default)]
    struct Fickle {
        refuses_rules: bool,
        refuses_slot: Option<u8>,
    }

    impl Usher for Fickle {
        type Room = Duration;

        fn follow(&mut self, _: &Brief) -> io::Result<()> {
            match self.refuses_rules {
                true => Err(io::Error::other("no rules")),
                false => Ok(()),
            }
        }

        fn prepare(&mut self, seat: &Seat, patience: Duration) -> io::Result<Duration> {
            match self.refuses_slot == Some(seat.slot) {
                true => Err(io::Error::other("no card")),
                false => Ok(patience),
            }
        }
    }

    /// Each slot that is served, with its room if it is new.
    fn follow(seating: &mut Seating<Fickle>, now: Instant) -> Option<Vec<(u8, Option<Duration>)>> {
        let seat = |slot| Seat {
            slot,
            ..Seat::default()
        };
        let brief = Brief {
            version: VERSION,
            upstream: None,
            firewall: Vec::new(),
            seats: vec![seat(4), seat(5)],
        };
        let seats = seating.follow(&brief, now, |_| Ok(Link::pair()?.1))?;
        let rooms = (seats.into_iter()).map(|(seat, new)| (seat.slot, new.map(|it| it.1)));
        Some(rooms.collect())
    }

    #[test]
    fn a_seat_that_failed_is_tried_again_while_the_brief_stays() {
        let (mut seating, start) = (Seating::new(Fickle::default()), Instant::now());
        let round = |number| start + RETRY_AFTER * number;
        seating.usher.refuses_slot = Some(5);

        assert_eq!(follow(&mut seating, start).unwrap(), [(4, Some(PATIENCE))]);
        assert_eq!(follow(&mut seating, start), None);
        assert_eq!(follow(&mut seating, round(1)).unwrap(), [(4, None)]);
        assert!(seating.trouble.ends_with("no card"));

        seating.usher.refuses_slot = None;
        let seats = follow(&mut seating, round(2)).unwrap();
        assert_eq!(seats, [(4, None), (5, Some(Duration::ZERO))]);
        assert_eq!(seating.trouble, "");
        assert_eq!(follow(&mut seating, round(3)), None);
    }

    #[test]
    fn rules_that_failed_are_tried_again_while_the_brief_stays() {
        let (mut seating, start) = (Seating::new(Fickle::default()), Instant::now());
        seating.usher.refuses_rules = true;
        follow(&mut seating, start);
        assert_eq!(seating.trouble, "no rules");

        seating.usher.refuses_rules = false;
        let seats = follow(&mut seating, start + RETRY_AFTER).unwrap();
        assert_eq!(seats, [(4, None), (5, None)]);
        assert_eq!(seating.trouble, "");
    }
}
