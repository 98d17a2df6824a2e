//! The token bucket, kept as what it owes: whole tokens, less the progress on the next one.
//!
//! Progress is counted in parts. A token is `period` parts and a nanosecond makes `refill` of
//! them, so every rate is exact.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::counter::{Counter, USED};
use super::{MAX_USED, Meter, Spending};
use crate::divisor::product;
use crate::policy::rate::Rate;

/// Places in `Counter::words`.
const PROGRESS: usize = 1;
/// A wrapping count of every token spent.
const SPENT: usize = 2;
/// When the refill last changed.
const RETUNED: usize = 3;
/// The capacity at the latest booking.
const CAPACITY: usize = 4;
/// Waiters can hold more tokens than are made while they wait: a large booking is partly made
/// already, and refunds and rises in the capacity are not made at all. Each of the two is kept for
/// recent bookings, then for older ones, which have all run by `OLDER_UNTIL`.
const LARGEST: [usize; 2] = [5, 6];
const UNMADE: [usize; 2] = [7, 8];
const OLDER_UNTIL: usize = 9;

#[derive(Clone, Copy)]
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
        self.counter.words[USED].set(self.owed);
        self.counter.words[PROGRESS].set(self.progress);
        self.at.saturating_add(self.time_to_free(self.owed))
    }

    fn add_unmade(&self, tokens: u64) {
        let word = &self.counter.words[UNMADE[0]];
        word.set(word.get().saturating_add(tokens));
    }
}

impl<'a> Meter<'a> for Bucket<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        let owed = counter.words[USED].get();
        // An unused bucket's head is the epoch, and that product would need the wide division.
        let elapsed = select(owed > 0, at.wrapping_sub(counter.head.get()), 0);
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

    fn settle(self) {
        self.store();
        self.counter.words[RETUNED].set(self.at);
    }

    fn refund(self, spending: Spending) -> Option<u64> {
        // Without this spending the bucket might have been full at some point since, and lost
        // tokens. So the credit is at most the lowest debt since then, which has two lower bounds.
        let debt = self.parts(self.owed) - u128::from(self.progress);
        let cost = self.parts(spending.cost);
        let spent_since = self.parts(Self::serial(self.counter).wrapping_sub(spending.serial));
        let made_since = product(self.at.checked_sub(spending.at)?, self.rate.pace.get());
        let same_refill = spending.at >= self.counter.words[RETUNED].get();
        let own_debt = if same_refill { cost.saturating_sub(made_since) } else { 0 };
        let lowest = debt.saturating_sub(spent_since).max(own_debt);
        let credit = lowest.min(cost).min(debt);
        if credit == 0 {
            return None;
        }
        self.add_unmade(spending.cost);
        let owed = self.rate.window.div_ceil_wide(debt - credit);
        let progress = (self.parts(owed) - (debt - credit)) as u64;
        Some(Self { owed, progress, ..self }.store())
    }

    fn export(&self) -> Vec<u64> {
        self.counter.words[..=OLDER_UNTIL].iter().map(|word| word.get()).collect()
    }

    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()> {
        let &[owed, progress, ..] = <&[u64; OLDER_UNTIL + 1]>::try_from(numbers).ok()?;
        counter.words.iter().zip(numbers).for_each(|(word, &number)| word.set(number));
        let sound = owed <= MAX_USED && progress < rate.window.get() && (owed > 0 || progress == 0);
        sound.then_some(())
    }

    fn waiting(counter: &'a Counter, rate: &'a Rate, now: u64) -> u64 {
        let made = product(counter.head.get() - now, rate.pace.get());
        let spent = made.saturating_sub(counter.words[PROGRESS].get().into());
        let behind_first = rate.window.div_ceil_wide(spent).saturating_sub(1);
        let ages = if now < counter.words[OLDER_UNTIL].get() { 2 } else { 1 };
        let words = |places: [usize; 2]| {
            places.into_iter().take(ages).map(|place| counter.words[place].get())
        };
        let first = words(LARGEST).fold(0, u64::max);
        words(UNMADE).fold(behind_first.saturating_add(first), u64::saturating_add)
    }

    fn longest_wait(rate: &Rate, queue: u64) -> u64 {
        // Each booking is rounded up to a nanosecond, which a full bucket does not make up for.
        let making = rate.pace.div_ceil_wide(product(queue, rate.window.get()));
        making.saturating_add(queue)
    }

    fn note_booking(self, cost: u64, now: u64, first: bool) {
        let words = &self.counter.words;
        if first || now >= words[OLDER_UNTIL].get() {
            for [recent, older] in [LARGEST, UNMADE] {
                words[older].set(if first { 0 } else { words[recent].get() });
                words[recent].set(0);
            }
            words[OLDER_UNTIL].set(self.at);
        }
        words[LARGEST[0]].set(words[LARGEST[0]].get().max(cost));
        if !first {
            self.add_unmade(self.rate.limit.saturating_sub(words[CAPACITY].get()));
        }
        words[CAPACITY].set(self.rate.limit);
    }

    fn serial(counter: &Counter) -> u64 {
        counter.words[SPENT].get()
    }
}
