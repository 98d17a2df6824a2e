//! Fixed, aligned and calendar windows: one count, which is all back when its period ends.

use super::{Meter, MeterMut, Moment, Spend, Usage};
use crate::charge::Spending;
use crate::policy::rate::{MAX_WINDOW, Rate};

/// The open period. With nothing used, no period is open and the other fields mean nothing.
#[derive(Clone, Copy, Default)]
pub(crate) struct Fixed {
    pub(crate) used: u64,
    /// Nanoseconds from the latest write until the period ends.
    pub(crate) ends_in: u64,
    /// Nanoseconds from the period's first admission until the latest write.
    pub(crate) age: u64,
    /// Whether a request said when the period ends. That end then stays.
    pub(crate) end_was_given: bool,
}

impl Meter for Fixed {
    #[inline(always)]
    fn usage(&self, _: &Rate, moment: Moment) -> Usage {
        let next_back = self.ends_in.saturating_sub(moment.elapsed);
        Usage { used: if next_back > 0 { self.used } else { 0 }, next_back, expired: 0 }
    }

    #[inline(always)]
    fn time_to_free(&self, _: &Rate, _: Moment, usage: Usage, _: u64) -> u64 {
        usage.next_back
    }
}

impl MeterMut for Fixed {
    /// The end that a request gives counts only if it is in the future.
    #[inline(always)]
    fn try_spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        usage: Usage,
        spend: Spend,
    ) -> Option<Usage> {
        self.advance(moment, usage);
        if self.used == 0 {
            *self = Self { ends_in: rate.period(moment.at).0, ..Self::default() };
        }
        if spend.until > moment.at && !self.end_was_given {
            (self.ends_in, self.end_was_given) = ((spend.until - moment.at).min(MAX_WINDOW), true);
        }
        self.used += spend.permits;
        Some(Usage { used: self.used, next_back: self.ends_in, expired: 0 })
    }
}

impl Fixed {
    pub(crate) fn busy_for(&self) -> u64 {
        if self.used > 0 { self.ends_in } else { 0 }
    }

    #[inline]
    pub(crate) fn advance(&mut self, moment: Moment, usage: Usage) {
        (self.used, self.ends_in) = (usage.used, usage.next_back);
        self.age = self.age.saturating_add(moment.elapsed);
    }

    /// Gives back `permits` of a charge, if it was made in the period that is open at `at`.
    pub(crate) fn refund(&mut self, at: u64, spending: &Spending, permits: u64) {
        if at.checked_sub(spending.at).is_some_and(|age| age <= self.age) {
            self.used = self.used.saturating_sub(permits);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Fixed;
    use crate::algorithm::Timeline;

    #[test]
    fn everything_is_back_one_window_after_the_first_admission() {
        let mut fixed = Timeline::new(Fixed::default(), "5/100ns algorithm=fixed");
        fixed.spend(30, 2, 0);
        fixed.spend(120, 3, 0);
        assert_eq!((fixed.used([129, 130]), fixed.time_to_free(120, 1)), ([5, 0], 10));
    }

    #[test]
    fn an_aligned_period_ends_on_the_grid_or_at_the_first_end_that_a_request_gives() {
        let mut aligned = Timeline::new(Fixed::default(), "5/100ns algorithm=aligned");
        aligned.spend(30, 1, 0);
        assert_eq!(aligned.used([99, 100]), [1, 0]);
        aligned.spend(40, 1, 250);
        aligned.spend(50, 1, 900);
        assert_eq!(aligned.used([249, 250]), [3, 0]);
    }
}
