//! The denials that the control plane has not stored yet.

use std::time::UNIX_EPOCH;

use falsework_link::wire::control::Refusal;
use uuid::Uuid;

use crate::report::Denial;

const MOST_REPORTED: usize = 500;
/// For one link. More are only counted, in its newest.
const MOST_KEPT: usize = 2000;

pub struct Ledger(Vec<Denial>);

impl Ledger {
    pub fn new(denials: Vec<Denial>) -> Self {
        Self(denials)
    }

    pub fn add(&mut self, refusals: Vec<(Refusal, u64)>) {
        let unix_seconds = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        for (refusal, count) in refusals {
            let mut same = self.0.iter_mut().filter(|it| it.link == refusal.link);
            // It is beyond those that are reported, so it has not been stored with a smaller count.
            if let Some(newest) = same.nth(MOST_KEPT - 1) {
                newest.count += count;
                continue;
            }
            self.0.push(Denial {
                id: Uuid::new_v4(),
                link: refusal.link,
                unix_seconds,
                tag: refusal.tag,
                path: refusal.path,
                label: refusal.label,
                access: refusal.access,
                measurement: refusal.measurement,
                level: refusal.level,
                needed: refusal.needed,
                count,
            });
        }
    }

    pub fn forget(&mut self, audited: &[Uuid]) {
        self.0.retain(|it| !audited.contains(&it.id));
    }

    pub fn due(&self) -> &[Denial] {
        &self.0[..self.0.len().min(MOST_REPORTED)]
    }
}

#[cfg(test)]
mod tests {
    use falsework_link::wire::control::Use;

    use super::*;

    #[test]
    fn a_flood_is_bounded_and_every_denial_is_counted_once() {
        let refusal = Refusal {
            link: Uuid::nil(),
            tag: "desk".into(),
            path: "/plan".into(),
            label: "secret".into(),
            access: Use::Read,
            measurement: None,
            level: 0,
            needed: None,
        };
        let (mut ledger, mut audited) = (Ledger::new(Vec::new()), 0);
        ledger.add(vec![(refusal, 2); 2500]);
        assert_eq!(ledger.0.len(), MOST_KEPT);
        while !ledger.due().is_empty() {
            audited += ledger.due().iter().map(|it| it.count).sum::<u64>();
            ledger.forget(&Vec::from_iter(ledger.due().iter().map(|it| it.id)));
        }
        assert_eq!(audited, 5000);
    }
}
