//! Fixed and aligned windows: one count, which is all back when its window ends.

use alloc::{vec, vec::Vec};
use core::hint::select_unpredictable as select;

use super::counter::{Counter, USED};
use super::{MAX_USED, Meter, Spending};
use crate::policy::rate::{Algorithm, Rate};

/// Places in `Counter::words`.
const START: usize = 1;

#[derive(Clone, Copy)]
pub(crate) struct Fixed<'a> {
    counter: &'a Counter,
    window: u64,
    at: u64,
    used: u64,
    /// Of the window that holds `at`.
    start: u64,
}

impl<'a> Meter<'a> for Fixed<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        let (count, start) = (counter.words[USED].get(), counter.words[START].get());
        let window = rate.window.get();
        let current = (count > 0) & (at.wrapping_sub(start) < window);
        let start = match rate.algorithm {
            Algorithm::Aligned => at - rate.window.div_rem(at).1,
            _ => select(current, start, at),
        };
        Self { counter, window, at, used: select(current, count, 0), start }
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.used
    }

    #[inline(always)]
    fn time_to_free(&self, _permits: u64) -> u64 {
        self.window - self.at.wrapping_sub(self.start)
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) -> u64 {
        self.used += cost;
        self.counter.words[USED].set(self.used);
        self.counter.words[START].set(self.start);
        self.start.saturating_add(self.window)
    }

    fn refund(self, spending: Spending) -> Option<u64> {
        if self.used == 0 || spending.at < self.start {
            return None;
        }
        let used = self.used.saturating_sub(spending.cost);
        self.counter.words[USED].set(used);
        Some(if used == 0 { 0 } else { self.start.saturating_add(self.window) })
    }

    fn export(&self) -> Vec<u64> {
        vec![self.used, self.at - self.start]
    }

    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()> {
        let &[used, age] = numbers else { return None };
        counter.words[USED].set(used);
        counter.words[START].set(counter.head.get().checked_sub(age)?);
        let is_current = Fixed::read(counter, rate, counter.head.get()).export() == numbers;
        (used <= MAX_USED && is_current).then_some(())
    }
}
