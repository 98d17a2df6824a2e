//! The rate algorithms: how permits go out and come back. None of them knows the operations.

pub(crate) mod bucket;
pub(crate) mod counter;
pub(crate) mod fixed;
pub(crate) mod sliding;

use alloc::vec::Vec;

use self::counter::{Counter, USED};
use crate::policy::rate::Rate;

/// An overdraft stops here, so that no count wraps.
pub(crate) const MAX_USED: u64 = 1 << 63;

/// One admission, as much as a refund needs to know of it.
#[derive(Clone, Copy)]
pub(crate) struct Spending {
    pub(crate) at: u64,
    pub(crate) cost: u64,
    /// The algorithm's `serial` just afterwards.
    pub(crate) serial: u64,
}

/// A counter as it stands at one instant, which is never before its head.
///
/// Reading changes nothing. The methods that write give the time at which the last permit is
/// back, and leave the counter's head, queue and refill to the caller. Those that are not inlined
/// take a copy, since a reference would keep the caller's whole step in memory.
pub(crate) trait Meter<'a>: Copy {
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self;

    /// `read`, if it is quick to tell that the whole limit is still out.
    ///
    /// It runs without the lock, and can see a counter that is half written. Its result is then
    /// dropped, but neither it nor `time_to_free` after it may panic, whatever the words hold.
    #[inline(always)]
    fn read_if_spent(counter: &'a Counter, rate: &'a Rate, at: u64) -> Option<Self> {
        let was_spent = counter.words[USED].get() >= rate.limit;
        was_spent.then(|| Self::read(counter, rate, at)).filter(|meter| meter.used() >= rate.limit)
    }

    /// Permits that are out.
    fn used(&self) -> u64;

    /// The nanoseconds until `permits` more are back: at least one, and at most `used`.
    fn time_to_free(&self, permits: u64) -> u64;

    /// Takes at least one permit.
    fn spend(&mut self, cost: u64) -> u64;

    /// Rewrites the counter as of this instant, so that it can be read at any pace.
    fn settle(self) {}

    /// Gives back what is provably still out of `spending`. `None` if that is nothing.
    fn refund(self, spending: Spending) -> Option<u64>;

    /// The counter's own words for storing, without what is already back.
    fn export(&self) -> Vec<u64>;

    /// The reverse of `export`, into an unused counter whose head and refill are set. `None` for
    /// numbers that contradict each other.
    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()>;

    /// At least as many permits as are booked after `now`, which is before the head.
    fn waiting(counter: &'a Counter, rate: &'a Rate, now: u64) -> u64 {
        // The counter knows the last window before its head. Each earlier one holds at most the limit.
        let window = rate.window.get();
        let (earlier, _) = rate.window.div_rem(counter.head.get() - now - 1);
        let after_last = (now + earlier * window).saturating_add(window);
        earlier
            .saturating_mul(rate.limit)
            .saturating_add(Self::read(counter, rate, after_last).used())
    }

    /// The longest that a queue of this size makes anyone wait. Cancelled bookings leave gaps, so
    /// without this bound booking and cancelling could push the wait out for ever.
    fn longest_wait(rate: &Rate, queue: u64) -> u64 {
        let window = rate.window.get();
        queue.div_ceil(rate.limit).saturating_mul(window + window / 4)
    }

    /// Notes a booking that `spend` has just made. It is the `first` if nobody else waits.
    fn note_booking(self, _cost: u64, _now: u64, _first: bool) {}

    /// A number for `Spending::serial`.
    fn serial(_counter: &Counter) -> u64 {
        0
    }
}
