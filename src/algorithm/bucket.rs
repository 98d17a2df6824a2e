//! The token bucket, kept as its debt: how far it is from full.
//!
//! The debt is counted in parts. A token is `period` parts and a nanosecond repays `refill` of
//! them, so every rate is exact.

use super::{Meter, MeterMut, Moment, Spend, Usage};
use crate::charge::Spending;
use crate::divisor::{Divisor, product};
use crate::policy::rate::{MAX_LIMIT, Rate};

/// A tuning holds the refill in this many low bits, and above them how often it has changed.
const REFILL_BITS: u32 = MAX_LIMIT.ilog2() + 1;
const ONE_CHANGE: u64 = 1 << REFILL_BITS;

// A `u128` would otherwise be aligned to 16 bytes, and the slot would outgrow its cache line.
#[derive(Clone, Copy, Default)]
#[repr(Rust, packed(8))]
pub(crate) struct Bucket {
    pub(crate) debt: u128,
    /// A wrapping count of every token spent.
    pub(crate) total: u64,
    /// The refill at the latest spending, and how often it has changed.
    pub(crate) tuning: u64,
}

impl Meter for Bucket {
    #[inline(always)]
    fn usage(&self, rate: &Rate, moment: Moment) -> Usage {
        let pace = self.pace(rate);
        let debt = self.debt_after(moment.elapsed, pace.get());
        // A full bucket gets the time that one token takes, which is right once any is spent.
        let (used, rest) = rate.window.div_rem_wide(debt + u128::from(rate.window.get() - 1));
        Usage { used, next_back: pace.div_rem(rest).0 + 1, expired: 0 }
    }

    #[inline]
    fn time_to_free(&self, rate: &Rate, moment: Moment, usage: Usage, permits: u64) -> u64 {
        let pace = self.pace(rate);
        let goal = product(usage.used - permits, rate.window.get());
        pace.div_ceil_wide(self.debt_after(moment.elapsed, pace.get()) - goal)
    }
}

impl MeterMut for Bucket {
    #[inline(always)]
    fn try_spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        mut usage: Usage,
        spend: Spend,
    ) -> Option<Usage> {
        self.advance(moment, rate.pace.get());
        if rate.pace.get() != self.refill() {
            self.retune(rate.pace.get());
            usage = self.usage(rate, Moment::of_write(moment.at));
        }
        self.debt += product(spend.permits, rate.window.get());
        self.total = self.total.wrapping_add(spend.permits);
        Some(Usage { used: usage.used + spend.permits, ..usage })
    }
}

impl Bucket {
    #[inline(always)]
    pub(crate) fn full(rate: &Rate) -> Self {
        Self { debt: 0, total: 0, tuning: ONE_CHANGE + rate.pace.get() }
    }

    #[inline(always)]
    pub(crate) fn refill(&self) -> u64 {
        self.tuning % ONE_CHANGE
    }

    /// A faster refill applies at once, and a slower one from the next spending.
    #[inline(always)]
    fn pace(&self, rate: &Rate) -> Divisor {
        if self.refill() <= rate.pace.get() { rate.pace } else { Divisor::new(self.refill()) }
    }

    #[inline]
    fn debt_after(&self, elapsed: u64, refill: u64) -> u128 {
        { self.debt }.saturating_sub(product(elapsed, refill))
    }

    /// The nanoseconds from the latest write until the bucket is full.
    pub(crate) fn busy_for(&self) -> u64 {
        // Dividing 128 bits is slow, and few debts need them.
        match (u64::try_from(self.debt), self.refill().max(1)) {
            (Ok(debt), refill) => debt.div_ceil(refill),
            (_, refill) => { self.debt }.div_ceil(refill.into()).try_into().unwrap_or(u64::MAX),
        }
    }

    /// Refills the bucket at its own rate, or at `refill` if that is faster.
    #[inline]
    pub(crate) fn advance(&mut self, moment: Moment, refill: u64) {
        if refill > self.refill() {
            self.retune(refill);
        }
        self.debt = self.debt_after(moment.elapsed, self.refill());
    }

    fn retune(&mut self, refill: u64) {
        let changes = self.tuning - self.refill();
        self.tuning = changes.checked_add(ONE_CHANGE).unwrap_or(changes) + refill;
    }

    /// Gives back `permits` of a charge at `at`, to which the bucket has been advanced.
    ///
    /// Without those permits the bucket might have been full at some point since, and lost tokens.
    /// So the credit is at most the lowest debt since the charge, which has two lower bounds.
    pub(crate) fn refund(&mut self, rate: &Rate, at: u64, spending: &Spending, permits: u64) {
        let Some(age) = at.checked_sub(spending.at) else { return };
        let (debt, parts) = (self.debt, |tokens| product(tokens, rate.window.get()));
        let without_later_spending =
            debt.saturating_sub(parts(self.total.wrapping_sub(spending.total)));
        // Once the count of changes has stopped at its top, it can no longer show that none came.
        let same_refill =
            self.tuning == spending.tuning && spending.tuning.checked_add(ONE_CHANGE).is_some();
        let own = parts(spending.cost).saturating_sub(product(age, self.refill()));
        let lowest = without_later_spending.max(if same_refill { own } else { 0 });
        self.debt = debt.saturating_sub(lowest.min(parts(permits)));
    }
}

#[cfg(test)]
mod tests {
    use super::Bucket;
    use crate::algorithm::Timeline;

    #[test]
    fn tokens_come_back_one_at_a_time_without_drift() {
        let mut bucket = Timeline::new(Bucket::default(), "3/100ns algorithm=bucket");
        bucket.spend(0, 3, 0);
        assert_eq!(bucket.used([33, 34, 66, 67, 99, 100]), [3, 2, 2, 1, 1, 0]);
        assert_eq!((bucket.time_to_free(10, 2), bucket.meter.busy_for()), (57, 100));
    }

    #[test]
    fn a_full_bucket_saves_nothing_up() {
        let mut bucket = Timeline::new(Bucket::default(), "2/100ns algorithm=bucket");
        bucket.spend(0, 1, 0);
        bucket.spend(999, 2, 0);
        assert_eq!(bucket.used([1_048, 1_049, 1_099]), [2, 1, 0]);
    }
}
