//! The strict sliding window, as a ring of five paced runs.
//!
//! A run is the permits admitted within a quarter of a window. It keeps its latest arrival `last`
//! and the smallest `anchor` for which its j-th permit arrived by `anchor + j * pace`. That permit
//! comes back one window after the earlier of the two. This is never early, and is exact both for
//! evenly paced traffic and for a burst at one instant.
//!
//! Permits are numbered by a wrapping count, so nothing needs dropping as time passes: a run is
//! just overwritten. Reading and spending therefore take no branch that depends on the traffic.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::counter::Counter;
use super::{MAX_USED, Meter, Spending};
use crate::divisor::Divisor;
use crate::policy::rate::{RUNS, Rate};
use crate::word::Word;

/// Places in `Counter::words`: the number of the next permit, and when the newest run stops
/// taking more. Then for each run its last arrival, its anchor and its first permit's number.
const TOTAL: usize = 0;
const CLOSES: usize = 1;
const LAST: usize = 2;
const ANCHOR: usize = LAST + RUNS;
const FIRST: usize = ANCHOR + RUNS;
/// Places in `Counter::bytes`: where the next run goes, and how many before it are real.
const NEXT: usize = 0;
const LENGTH: usize = 1;

/// `position` modulo `RUNS`, for a position below twice that.
#[inline(always)]
fn wrap(position: usize) -> usize {
    // The mask shows the compiler that the index is in range.
    const RING: [u8; 16] = [0, 1, 2, 3, 4, 0, 1, 2, 3, 4, 0, 0, 0, 0, 0, 0];
    usize::from(RING[position & 15]).min(RUNS - 1)
}

#[derive(Clone, Copy)]
pub(crate) struct Sliding<'a> {
    counter: &'a Counter,
    rate: &'a Rate,
    at: u64,
    used: u64,
    /// The pace of the stored runs, which outlives a change of limit until the next write.
    pace: u64,
    /// How many runs have permits out, and the place of the first. Only it can be partly back.
    live: usize,
    oldest: usize,
    back: u64,
}

/// A run taken out of the ring, with nothing back yet.
#[derive(Clone, Copy, Default)]
struct Run {
    count: u64,
    anchor: u64,
    last: u64,
}

impl Run {
    /// Takes permits from the front. Taking them from the back would return a later one early.
    fn shorten(&mut self, permits: u64, pace: u64) {
        self.count -= permits;
        self.anchor = arrival(self.anchor, self.last, permits, pace);
    }
}

/// The latest time at which a run's permit can have arrived.
#[inline(always)]
fn arrival(anchor: u64, last: u64, permit: u64, pace: u64) -> u64 {
    anchor + permit.saturating_mul(pace).min(last - anchor)
}

/// Replaces the ring with the runs that hold permits, and gives the last arrival among them.
fn store(counter: &Counter, runs: &[Run]) -> Option<u64> {
    let (mut total, mut length, mut last) = (0, 0, None);
    counter.words[LAST..ANCHOR].iter().chain(&counter.words[ANCHOR..FIRST]).for_each(|w| w.set(0));
    for run in runs.iter().filter(|run| run.count > 0) {
        counter.words[FIRST + length].set(total);
        counter.words[ANCHOR + length].set(run.anchor);
        counter.words[LAST + length].set(run.last);
        (total, length, last) = (total + run.count, length + 1, Some(run.last));
    }
    counter.words[TOTAL].set(total);
    counter.bytes[NEXT].set(wrap(length) as u8);
    counter.bytes[LENGTH].set(length as u8);
    last
}

impl Sliding<'_> {
    #[inline(always)]
    fn word(&self, index: usize) -> &Word {
        &self.counter.words[index]
    }

    /// The size of the `nth` live run, what is back included.
    fn count(&self, nth: usize) -> u64 {
        let end = if nth + 1 == self.live { TOTAL } else { FIRST + wrap(self.oldest + nth + 1) };
        self.word(end).get().wrapping_sub(self.word(FIRST + wrap(self.oldest + nth)).get())
    }

    /// The live runs, oldest first, then empty ones.
    fn runs(&self) -> [Run; RUNS] {
        let mut runs = [Run::default(); RUNS];
        for (nth, run) in runs.iter_mut().enumerate().take(self.live) {
            let place = wrap(self.oldest + nth);
            let (anchor, last) = (self.word(ANCHOR + place).get(), self.word(LAST + place).get());
            *run = Run { count: self.count(nth), anchor, last };
        }
        runs[0].shorten(self.back, self.pace);
        runs
    }

    /// Readies the runs for another pace, under which their anchors would return permits early.
    #[cold]
    fn flatten(self) {
        store(self.counter, &self.runs().map(|run| Run { anchor: run.last, ..run }));
    }

    /// The place of the run that holds a permit, counted from the oldest run's first, and the
    /// permit's number in that run.
    fn locate(self, mut permit: u64) -> (usize, u64) {
        let mut nth = 0;
        while permit >= self.count(nth) {
            permit -= self.count(nth);
            nth += 1;
        }
        (wrap(self.oldest + nth), permit)
    }
}

impl<'a> Meter<'a> for Sliding<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        let words = &counter.words;
        // Permits that arrived before this are back.
        let horizon = at.saturating_sub(rate.window.get() - 1);
        let recent = words[LAST..ANCHOR].iter().filter(|last| last.get() >= horizon).count();
        let length = usize::from(counter.bytes[LENGTH].get());
        let live = recent.min(length);
        let oldest = wrap(usize::from(counter.bytes[NEXT].get()) + RUNS - live);

        let mut pace = rate.pace;
        if counter.pace.get() != pace.get() && length > 0 {
            pace = Divisor::rare(counter.pace.get());
        }
        let since_anchor = horizon.saturating_sub(words[ANCHOR + oldest].get());
        let back = pace.div_ceil(select(live > 0, since_anchor, 0));
        let out = words[TOTAL].get().wrapping_sub(words[FIRST + oldest].get());
        let used = select(live > 0, out, 0) - back;
        Self { counter, rate, at, used, pace: pace.get(), live, oldest, back }
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.used
    }

    #[inline(always)]
    fn time_to_free(&self, permits: u64) -> u64 {
        let (place, permit) = match permits {
            1 => (self.oldest, self.back),
            _ => self.locate(self.back + permits - 1),
        };
        let (anchor, last) = (self.word(ANCHOR + place).get(), self.word(LAST + place).get());
        self.rate.window.get() - (self.at - arrival(anchor, last, permit, self.pace))
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) -> u64 {
        let (counter, at, pace) = (self.counter, self.at, self.rate.pace.get());
        if self.pace != pace {
            self.flatten();
            (self.pace, self.oldest, self.back) = (pace, 0, 0);
        }
        let words = &counter.words;
        let (total, closes) = (words[TOTAL].get(), words[CLOSES].get());
        // A full ring needs an overdraft or a change of limit. Joining then returns permits late.
        let opens = (at >= closes) & (self.live < RUNS);
        self.live += usize::from(opens);
        let place = wrap(self.oldest + self.live - 1);

        let first = select(opens, total, words[FIRST + place].get());
        let earliest = at.saturating_sub(total.wrapping_sub(first).saturating_mul(pace));
        words[ANCHOR + place].set(words[ANCHOR + place].get().max(earliest));
        words[FIRST + place].set(first);
        words[LAST + place].set(at);
        words[TOTAL].set(total.wrapping_add(cost));
        words[CLOSES].set(select(opens, at.saturating_add(self.rate.run_length), closes));
        counter.bytes[NEXT].set(wrap(place + 1) as u8);
        counter.bytes[LENGTH].set(self.live as u8);
        self.used += cost;
        at.saturating_add(self.rate.window.get())
    }

    fn refund(&self, spending: Spending) -> Option<u64> {
        let window = self.rate.window.get();
        if self.at.checked_sub(spending.at)? >= window {
            return None;
        }
        let mut runs = self.runs();
        let holder = runs[..self.live].iter().position(|run| run.last >= spending.at)?;
        // After a full ring, the permits of one instant can lie in two runs.
        let mut owed = spending.cost;
        for run in &mut runs[holder..] {
            let permits = owed.min(run.count);
            run.shorten(permits, self.pace);
            owed -= permits;
            if run.last != spending.at {
                break;
            }
        }
        if runs[self.live - 1].count == 0 {
            self.word(CLOSES).set(0);
        }
        Some(store(self.counter, &runs).map_or(0, |last| last.saturating_add(window)))
    }

    fn export(&self) -> Vec<u64> {
        let runs = self.runs();
        let open_for = self.word(CLOSES).get().saturating_sub(self.at);
        let numbers = |run: &Run| [run.count, self.at - run.last, run.last - run.anchor];
        [open_for].into_iter().chain(runs[..self.live].iter().flat_map(numbers)).collect()
    }

    fn import(counter: &Counter, window: u64, numbers: &[u64]) -> Option<()> {
        let (head, pace) = (counter.head.get(), counter.pace.get());
        let (&open_for, numbers) = numbers.split_first()?;
        let (triples, []) = numbers.as_chunks() else { return None };
        let mut runs = [Run::default(); RUNS];
        let (mut used, mut previous) = (0_u64, 0);
        for (nth, &[count, age, lead]) in triples.iter().enumerate() {
            let last = head.checked_sub(age)?;
            let anchor = last.checked_sub(lead)?;
            let paced = lead <= count.checked_sub(1)?.saturating_mul(pace);
            if !paced || anchor < previous || head - anchor >= window {
                return None;
            }
            *runs.get_mut(nth)? = Run { count, anchor, last };
            (used, previous) = (used.checked_add(count)?, last);
        }
        // A run that is still open is too young to have permits back.
        let longest_open = runs[..triples.len()]
            .last()
            .map_or(0, |run| (window / (RUNS as u64 - 1) + 1).saturating_sub(head - run.anchor));
        (used <= MAX_USED && open_for <= longest_open && pace <= window).then_some(())?;
        counter.words[CLOSES].set(if open_for > 0 { head.checked_add(open_for)? } else { 0 });
        store(counter, &runs);
        Some(())
    }
}
