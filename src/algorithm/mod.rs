//! The rate algorithms: how permits go out and come back. None of them knows the operations.
//!
//! Each keeps its times relative to the partition's latest write, which a [`Moment`] supplies.

pub(crate) mod bucket;
pub(crate) mod fixed;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod ring;
pub(crate) mod sliding;

use crate::policy::rate::Rate;

/// An overdraft stops here, so that no count wraps.
pub(crate) const MAX_USED: u64 = 1 << 63;

/// When a call happens, as one partition sees it.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The time of the partition's latest write.
    pub(crate) latest: u64,
    /// How long has passed since then.
    pub(crate) elapsed: u64,
    /// The time at which the call counts.
    pub(crate) at: u64,
}

impl Moment {
    /// The instant of a write at `time`.
    #[inline]
    pub(crate) fn of_write(time: u64) -> Self {
        Self { latest: time, elapsed: 0, at: time }
    }
}

/// What is out at one moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct Usage {
    pub(crate) used: u64,
    /// The nanoseconds until the next permit is back. It means nothing if none is out.
    pub(crate) next_back: u64,
    /// How many entries of a sliding window's log have come back since the latest write.
    pub(crate) expired: usize,
}

/// Permits to take, and the end of the period if the request gives one.
#[derive(Clone, Copy)]
pub(crate) struct Spend {
    pub(crate) permits: u64,
    pub(crate) until: u64,
}

/// What deciding a request needs of any algorithm's state.
pub(crate) trait Meter {
    fn usage(&self, rate: &Rate, moment: Moment) -> Usage;

    /// The nanoseconds until `permits` of those that are out have come back.
    fn time_to_free(&self, rate: &Rate, moment: Moment, usage: Usage, permits: u64) -> u64;
}

/// What admitting a request needs as well.
pub(crate) trait MeterMut: Meter {
    /// Brings the state forward to the moment, takes at least one permit, and gives the new usage.
    /// If the state would need other memory for that, it changes nothing and gives `None`.
    fn try_spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        usage: Usage,
        spend: Spend,
    ) -> Option<Usage>;
}

/// Drives one algorithm's state in its tests. Times are in nanoseconds.
#[cfg(test)]
struct Timeline<M> {
    meter: M,
    rate: Rate,
    latest: u64,
}

#[cfg(test)]
impl<M: MeterMut> Timeline<M> {
    fn new(meter: M, policy: &str) -> Self {
        Self { meter, rate: policy.parse::<crate::Policy>().unwrap().rate, latest: 0 }
    }

    fn usage(&self, at: u64) -> (Moment, Usage) {
        let moment = Moment { latest: self.latest, elapsed: at - self.latest, at };
        (moment, self.meter.usage(&self.rate, moment))
    }

    /// The permits that are out at each time.
    fn used<const N: usize>(&self, times: [u64; N]) -> [u64; N] {
        times.map(|at| self.usage(at).1.used)
    }

    fn time_to_free(&self, at: u64, permits: u64) -> u64 {
        let (moment, usage) = self.usage(at);
        self.meter.time_to_free(&self.rate, moment, usage, permits)
    }

    fn spend(&mut self, at: u64, permits: u64, until: u64) {
        let (moment, usage) = self.usage(at);
        self.meter.try_spend(&self.rate, moment, usage, Spend { permits, until }).unwrap();
        self.latest = at;
    }
}
