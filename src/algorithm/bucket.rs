//! The token bucket, kept as what it owes: whole tokens, less the progress on the next one.
//!
//! Progress is counted in parts. A token is `period` parts and a nanosecond makes `refill` of
//! them, so every rate is exact.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::counter::Counter;
use super::{MAX_USED, Meter, Spending};
use crate::divisor::{Divisor, product};
use crate::policy::rate::{MAX_LIMIT, Rate};

/// Places in `Counter::words`.
const OWED: usize = 0;
const PROGRESS: usize = 1;
/// A wrapping count of every token spent.
const SPENT: usize = 2;
/// Tokens that waiters may hold beyond those made while they wait: the largest booking, which is
/// partly made already, whatever was refunded, and each rise in the capacity.
const SLACK: usize = 3;
/// The capacity at the latest booking.
const CAPACITY: usize = 4;

pub(crate) struct Bucket<'a> {
    counter: &'a Counter,
    rate: &'a Rate,
    at: u64,
    owed: u64,
    progress: u64,
}

impl Bucket<'_> {
    #[inline(always)]
    fn parts(&self, tokens: u64) -> u128 {
        product(tokens, self.rate.window.get())
    }

    /// Gives the time at which the bucket is full.
    #[inline(always)]
    fn store(&self) -> u64 {
        self.counter.words[OWED].set(self.owed);
        self.counter.words[PROGRESS].set(self.progress);
        self.at.saturating_add(self.time_to_free(self.owed))
    }

    fn raise_slack(&self, slack: impl FnOnce(u64) -> u64) {
        let word = &self.counter.words[SLACK];
        word.set(slack(word.get()).min(MAX_LIMIT));
    }
}

impl<'a> Meter<'a> for Bucket<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        let owed = counter.words[OWED].get();
        // An unused bucket's head is the epoch, and that product would need the wide division.
        let elapsed = select(owed > 0, at - counter.head.get(), 0);
        let parts = product(elapsed, rate.pace.get()) + u128::from(counter.words[PROGRESS].get());
        let (made, progress) = rate.window.div_rem_wide(parts);
        let progress = select(made < owed, progress, 0);
        Self { counter, rate, at, owed: owed.saturating_sub(made), progress }
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.owed
    }

    #[inline(always)]
    fn time_to_free(&self, permits: u64) -> u64 {
        self.rate.pace.div_ceil_wide(self.parts(permits) - u128::from(self.progress))
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) -> u64 {
        let spent = &self.counter.words[SPENT];
        spent.set(spent.get().wrapping_add(cost));
        self.owed += cost;
        self.store()
    }

    /// The faster of the two, so that an upgrade works at once and the stored expiry holds.
    fn earlier_pace(rate: &Rate, refill: u64) -> Divisor {
        Divisor::new(rate.pace.get().max(refill))
    }

    fn settle(&self) {
        self.store();
    }

    fn refund(&self, spending: Spending) -> Option<u64> {
        // Without this spending the bucket might have been full at some point since, and lost
        // tokens. So the credit is at most the lowest debt since then, which has two lower bounds.
        let debt = self.parts(self.owed) - u128::from(self.progress);
        let cost = self.parts(spending.cost);
        let spent_since = self.parts(Self::serial(self.counter).wrapping_sub(spending.serial));
        let made_since = product(self.at.checked_sub(spending.at)?, self.rate.pace.get());
        let lowest = debt.saturating_sub(spent_since).max(cost.saturating_sub(made_since));
        let credit = lowest.min(cost).min(debt);
        if credit == 0 {
            return None;
        }
        self.raise_slack(|slack| slack.saturating_add(spending.cost));
        self.counter.refill.set(self.rate.pace.get());
        let owed = self.rate.window.div_ceil_wide(debt - credit);
        let progress = (self.parts(owed) - (debt - credit)) as u64;
        Some(Self { owed, progress, ..*self }.store())
    }

    fn export(&self) -> Vec<u64> {
        self.counter.words[..=CAPACITY].iter().map(|word| word.get()).collect()
    }

    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()> {
        let &[owed, progress, _, slack, capacity] = numbers else { return None };
        counter.words.iter().zip(numbers).for_each(|(word, &number)| word.set(number));
        let sound = owed <= MAX_USED && progress < rate.window.get() && (owed > 0 || progress == 0);
        (sound && slack.max(capacity) <= MAX_LIMIT).then_some(())
    }

    fn waiting(counter: &'a Counter, rate: &'a Rate, now: u64) -> u64 {
        let made = product(counter.head.get() - now, rate.pace.get());
        let spent = made.saturating_sub(counter.words[PROGRESS].get().into());
        let behind_first = rate.window.div_ceil_wide(spent).saturating_sub(1);
        behind_first.saturating_add(counter.words[SLACK].get())
    }

    fn longest_wait(rate: &Rate, queue: u64) -> u64 {
        // Each booking is rounded up to a nanosecond, which a full bucket does not make up for.
        let making = rate.pace.div_ceil_wide(product(queue, rate.window.get()));
        making.saturating_add(queue)
    }

    fn note_booking(&self, cost: u64, first: bool) {
        let capacity = &self.counter.words[CAPACITY];
        let rise = self.rate.limit.saturating_sub(capacity.get());
        self.raise_slack(|slack| if first { cost } else { slack.max(cost) + rise });
        capacity.set(self.rate.limit);
    }

    fn serial(counter: &Counter) -> u64 {
        counter.words[SPENT].get()
    }
}
