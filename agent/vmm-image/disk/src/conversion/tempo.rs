//! Moderation: when the next unit may be converted (Omote, 5.3.2).
//!
//! The paper stops altogether while the guest is active. A server may never rest, so here the
//! conversion keeps a share of the time.

use core::time::Duration;

use falsework_orders::{Moderation, Pause};

use crate::{Guest, limit::Limit};

/// Rates are taken over this long, and the disk counts as in use for this long after a command.
const WINDOW: Duration = Duration::from_millis(200);
/// A mouse that moves, or fast typing.
const MOST_INPUTS_A_SECOND: u64 = 50;
/// For each CPU. The fastest timer tick in common use makes 1,000.
const MOST_INTERRUPTS_A_SECOND: u64 = 1500;
const DEFAULT_CPU_PERCENT: u8 = 30;
/// An active guest leaves the conversion this part of its cap.
const ACTIVE_DIVISOR: u32 = 3;
/// A unit that took longer was waiting for a port that the guest had stopped.
const LONGEST_UNIT: Duration = Duration::from_secs(1);

/// What the guest has done since it started.
#[derive(Clone, Copy, Debug, Default)]
pub struct Activity {
    /// The interrupts that the VMM has seen, over the number of CPUs.
    pub interrupts: u64,
    /// Reads of the keyboard controller's data.
    pub inputs: u64,
}

pub struct Tempo {
    limit: Limit,
    cpu_percent: u32,
    disk_busy_until: Duration,
    /// When the present window began, and the counts then.
    window: (Duration, Activity),
    /// What was too frequent in the window before.
    bustle: Option<Pause>,
    /// When the last unit ended, and how long it took.
    last_unit: (Duration, Duration),
    /// The last answer, and when it was given.
    last_answer: (Duration, Option<Pause>),
    /// Since the last report: the time spent resting, and the last reason for it.
    rested: (Duration, Option<Pause>),
}

impl Tempo {
    pub fn new(moderation: Moderation) -> Self {
        Self {
            limit: Limit::new(moderation),
            cpu_percent: cpu_percent(moderation),
            disk_busy_until: Duration::ZERO,
            window: Default::default(),
            bustle: None,
            last_unit: Default::default(),
            last_answer: Default::default(),
            rested: Default::default(),
        }
    }

    pub fn moderate(&mut self, moderation: Moderation, now: Duration) {
        self.limit.change(moderation, now);
        self.cpu_percent = cpu_percent(moderation);
    }

    pub fn guest_used_disk(&mut self, now: Duration) {
        self.disk_busy_until = now + WINDOW;
    }

    pub fn observe(&mut self, activity: Activity, now: Duration) {
        let (began, before) = self.window;
        if now >= began + WINDOW {
            let millis = (now - began).as_millis() as u64;
            let exceeds = |count: u64, most| count * 1000 > most * millis;
            self.bustle = if exceeds(activity.inputs - before.inputs, MOST_INPUTS_A_SECOND) {
                Some(Pause::Input)
            } else {
                let interrupts = activity.interrupts - before.interrupts;
                exceeds(interrupts, MOST_INTERRUPTS_A_SECOND).then_some(Pause::Interrupts)
            };
            self.window = (now, activity);
        }
    }

    /// Why no unit may begin just now.
    pub fn pause(&mut self, guest: Guest, now: Duration) -> Option<Pause> {
        let (ended, took) = self.last_unit;
        let exceeds = |divisor: u32| now < ended + took * 100 * divisor / self.cpu_percent - took;
        let activity = (now < self.disk_busy_until)
            .then_some(Pause::Disk)
            .or(self.bustle);
        let pause = match activity {
            _ if self.limit.is_zero() => Some(Pause::Requested),
            _ if !self.limit.allows(now) => Some(Pause::SpeedLimit),
            Some(cause) => exceeds(ACTIVE_DIVISOR).then_some(cause),
            // A halted CPU's time is nobody's.
            None => (guest == Guest::Busy && exceeds(1)).then_some(Pause::CpuCap),
        };
        if let (then, Some(cause)) = self.last_answer {
            self.rested = (self.rested.0 + (now - then), Some(cause));
        }
        self.last_answer = (now, pause);
        pause
    }

    pub fn converted(&mut self, bytes: u64, began: Duration, now: Duration) {
        self.last_unit = (now, (now - began).min(LONGEST_UNIT));
        self.limit.spend(bytes, Duration::ZERO, now);
    }

    /// What held the conversion back for most of the `interval` since this was last asked.
    pub fn take_main_pause(&mut self, interval: Duration) -> Option<Pause> {
        let (rested, cause) = core::mem::take(&mut self.rested);
        cause.filter(|_| rested * 2 > interval)
    }
}

fn cpu_percent(moderation: Moderation) -> u32 {
    moderation
        .cpu_percent
        .unwrap_or(DEFAULT_CPU_PERCENT)
        .clamp(1, 100)
        .into()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIT: Duration = Duration::from_millis(10);
    const MILLISECOND: Duration = Duration::from_millis(1);

    /// The percentage of ten seconds that units of 1 MiB get, and the reason that is reported. `live`
    /// is the guest's doing in each millisecond.
    fn run(
        moderation: Moderation,
        guest: Guest,
        live: fn(&mut Tempo, u64),
    ) -> (u32, Option<Pause>) {
        let (mut tempo, mut now, mut units) = (Tempo::new(moderation), Duration::ZERO, 0);
        while now < 1000 * UNIT {
            live(&mut tempo, now.as_millis() as u64);
            if tempo.pause(guest, now).is_none() {
                tempo.converted(1 << 20, now, now + UNIT);
                (now, units) = (now + UNIT, units + 1);
            } else {
                now += MILLISECOND;
            }
        }
        (units / 10, tempo.take_main_pause(now))
    }

    fn limited(max_bytes_per_second: Option<u64>, cpu_percent: u8) -> Moderation {
        let cpu_percent = Some(cpu_percent);
        Moderation {
            max_bytes_per_second,
            cpu_percent,
            latency_bound_us: None,
        }
    }

    fn observe(tempo: &mut Tempo, millis: u64, interrupts_a_second: u64, inputs_a_second: u64) {
        let [interrupts, inputs] =
            [interrupts_a_second, inputs_a_second].map(|rate| rate * millis / 1000);
        tempo.observe(
            Activity { interrupts, inputs },
            Duration::from_millis(millis),
        );
    }

    #[test]
    fn the_operators_limits_hold() {
        assert_eq!(
            run(limited(Some(0), 30), Guest::Idle, |_, _| {}),
            (0, Some(Pause::Requested))
        );
        assert_eq!(
            run(limited(Some(20 << 20), 30), Guest::Idle, |_, _| {}),
            (20, Some(Pause::SpeedLimit))
        );
        assert_eq!(
            run(limited(None, 25), Guest::Busy, |_, _| {}),
            (25, Some(Pause::CpuCap))
        );
    }

    #[test]
    fn an_idle_guest_with_a_timer_tick_leaves_it_all_the_time() {
        let ticking = |tempo: &mut Tempo, at| observe(tempo, at, 1000, 10);
        assert_eq!(run(limited(None, 30), Guest::Idle, ticking), (100, None));
    }

    #[test]
    fn each_kind_of_activity_slows_it_to_a_third_of_its_cap_and_never_stops_it() {
        type Life = fn(&mut Tempo, u64);
        let lives: [(Life, _); 3] = [
            (
                |tempo, at| tempo.guest_used_disk(Duration::from_millis(at)),
                Pause::Disk,
            ),
            (|tempo, at| observe(tempo, at, 0, 100), Pause::Input),
            (|tempo, at| observe(tempo, at, 5000, 0), Pause::Interrupts),
        ];
        for (live, cause) in lives {
            let (percent, pause) = run(limited(None, 30), Guest::Idle, live);
            assert!((10..=12).contains(&percent), "{percent}% under {cause:?}");
            assert_eq!(pause, Some(cause));
        }
    }
}
