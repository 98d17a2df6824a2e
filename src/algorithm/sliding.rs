//! The strict sliding window, as up to five paced runs.
//!
//! A run is the permits admitted within a quarter of a window. It keeps its latest arrival `last`
//! and the smallest `anchor` for which its j-th permit arrived by `anchor + j * pace`. That permit
//! comes back one window after the earlier of the two. This is never early, and is exact both for
//! evenly paced traffic and for a burst at one instant.
//!
//! Only the oldest run, the front, can be partly back. A counter keeps the front's times, the total
//! that is out, and four places for runs, newest first. A run there that ends after the front is
//! out whole, and the front holds the rest of the total. Any other is a copy of the front or is
//! back, and needs no removing. For this, each run must end later than the one before it.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::counter::{Counter, USED};
use super::{MAX_USED, Meter, Spending};
use crate::policy::rate::{RUNS, Rate, longest_run};
use crate::word::Word;

/// Places in `Counter::words`, in the order in which a decision needs them.
const FRONT_ANCHOR: usize = 1;
const FRONT_LAST: usize = 2;
/// When the newest run stops taking permits.
const CLOSES: usize = 3;
/// The four places for runs.
const LATEST: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Sliding<'a> {
    counter: &'a Counter,
    rate: &'a Rate,
    at: u64,
    used: u64,
    /// Without the permits that are back.
    front: Times,
}

#[derive(Clone, Copy, Default)]
struct Times {
    anchor: u64,
    last: u64,
}

impl Times {
    /// The latest time at which a run's `nth` permit, from 0, can have arrived.
    fn arrival(self, nth: u64, rate: &Rate) -> u64 {
        self.anchor.saturating_add(nth.saturating_mul(rate.pace.get())).min(self.last)
    }
}

#[derive(Clone, Copy, Default)]
struct Run {
    times: Times,
    count: u64,
}

/// A run's anchor, last arrival and count.
type Place = [Word; 3];
const LAST: usize = 1;

impl Run {
    #[inline(always)]
    fn load([anchor, last, count]: &Place) -> Self {
        Self { times: Times { anchor: anchor.get(), last: last.get() }, count: count.get() }
    }

    #[inline(always)]
    fn save(self, [anchor, last, count]: &Place) {
        anchor.set(self.times.anchor);
        last.set(self.times.last);
        count.set(self.count);
    }
}

#[inline(always)]
fn latest(counter: &Counter) -> &[Place] {
    counter.words[LATEST..].as_chunks().0
}

/// The runs after the front, newest first.
fn behind(counter: &Counter, front: Times) -> impl Iterator<Item = Run> {
    latest(counter).iter().map(Run::load).take_while(move |run| run.times.last > front.last)
}

#[inline(always)]
fn save_front(counter: &Counter, used: u64, front: Times) {
    counter.words[USED].set(used);
    counter.words[FRONT_ANCHOR].set(front.anchor);
    counter.words[FRONT_LAST].set(front.last);
}

/// Replaces the runs with those that hold permits, and gives the last arrival among them.
fn store(counter: &Counter, runs: &[Run; RUNS]) -> Option<u64> {
    let kept = || runs.iter().copied().filter(|run| run.count > 0);
    let front = kept().next_back().unwrap_or_default();
    save_front(counter, kept().map(|run| run.count).sum(), front.times);
    let mut rest = kept();
    latest(counter).iter().for_each(|place| rest.next().unwrap_or_default().save(place));
    kept().next().map(|newest| newest.times.last)
}

/// When the `nth` of the `used` permits, from 1, arrived at the latest.
#[inline(never)]
fn arrival(counter: &Counter, rate: &Rate, used: u64, front: Times, nth: u64) -> u64 {
    let mut later = used.wrapping_sub(nth);
    for run in behind(counter, front) {
        if later < run.count {
            return run.times.arrival(run.count - 1 - later, rate);
        }
        later -= run.count;
    }
    front.arrival(nth - 1, rate)
}

impl Sliding<'_> {
    /// Frees the newest run's place, or gives false if there are five runs. A sixth needs an
    /// overdraft or a change of limit, and joins the fifth, which returns permits late.
    #[inline(always)]
    fn make_room(&self) -> bool {
        let places = latest(self.counter);
        let is_behind = |nth: usize| places[nth][LAST].get() > self.front.last;
        let shift = |nth: usize| Run::load(&places[nth]).save(&places[nth + 1]);
        // With few runs, the far end of the counter stays out of the cache.
        if is_behind(1) {
            if is_behind(3) {
                return false;
            }
            shift(2);
            shift(1);
        }
        shift(0);
        true
    }

    /// The runs without what is back, newest first, then empty ones.
    fn runs(&self) -> [Run; RUNS] {
        let mut runs = [Run::default(); RUNS];
        let (mut count, mut nth) = (self.used, 0);
        for run in behind(self.counter, self.front) {
            (runs[nth], count, nth) = (run, count - run.count, nth + 1);
        }
        runs[nth] = Run { times: self.front, count };
        runs
    }
}

impl<'a> Meter<'a> for Sliding<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        // Permits that arrived before this are back.
        let horizon = at.saturating_sub(rate.window.get() - 1);
        let word = |place: usize| counter.words[place].get();
        let mut used = word(USED);
        let mut front = Times { anchor: word(FRONT_ANCHOR), last: word(FRONT_LAST) };
        if front.last < horizon {
            (used, front) = (0, Times { anchor: at, last: at });
            // In pairs: a branch for each run would mispredict, and most callers have few runs.
            for pair in latest(counter).chunks_exact(2) {
                let mut out = false;
                for run in pair.iter().map(Run::load) {
                    out = run.times.last >= horizon;
                    used += select(out, run.count, 0);
                    front.anchor = select(out, run.times.anchor, front.anchor);
                    front.last = select(out, run.times.last, front.last);
                }
                if !out {
                    break;
                }
            }
        }
        let pace = rate.pace.get();
        let (back, _) = rate.pace.div_rem(horizon.saturating_sub(front.anchor) + (pace - 1));
        front.anchor = (front.anchor + back * pace).min(front.last);
        Self { counter, rate, at, used: used - back, front }
    }

    #[inline(always)]
    fn read_if_spent(counter: &'a Counter, rate: &'a Rate, at: u64) -> Option<Self> {
        let word = |place: usize| counter.words[place].get();
        let (used, anchor) = (word(USED), word(FRONT_ANCHOR));
        // Huge unless the count is the limit. One branch then tests both that and whether a permit
        // is back, where two would each mispredict.
        let mismatch = (used ^ rate.limit).wrapping_neg();
        (at.wrapping_sub(anchor) | mismatch < rate.window.get()).then(|| {
            let front = Times { anchor, last: word(FRONT_LAST) };
            Self { counter, rate, at, used: rate.limit, front }
        })
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.used
    }

    #[inline(always)]
    fn time_to_free(&self, permits: u64) -> u64 {
        let arrived = match permits {
            1 => self.front.anchor,
            _ => arrival(self.counter, self.rate, self.used, self.front, permits),
        };
        arrived.wrapping_add(self.rate.window.get()).wrapping_sub(self.at)
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) -> u64 {
        let Self { counter, rate, at, .. } = *self;
        let places = latest(counter);
        let Run { times: Times { anchor, last }, mut count } = Run::load(&places[0]);
        let ends_later = at > last || count == 0;
        if at >= counter.words[CLOSES].get() && ends_later && self.make_room() {
            counter.words[CLOSES].set(at.saturating_add(rate.run_length));
            count = 0;
        }
        let anchor = anchor.max(at.saturating_sub(count.saturating_mul(rate.pace.get())));
        Run { times: Times { anchor, last: at }, count: count + cost }.save(&places[0]);
        let alone = self.used == count;
        self.front.anchor = select(alone, anchor, self.front.anchor);
        self.front.last = select(alone, at, self.front.last);
        self.used += cost;
        save_front(counter, self.used, self.front);
        at.saturating_add(rate.window.get())
    }

    fn settle(self) {
        // Under another pace, the anchors would return permits early.
        let settled =
            |run: Run| Run { times: Times { anchor: run.times.last, ..run.times }, ..run };
        store(self.counter, &self.runs().map(settled));
    }

    fn refund(self, spending: Spending) -> Option<u64> {
        let window = self.rate.window.get();
        if self.at.checked_sub(spending.at)? >= window {
            return None;
        }
        let mut runs = self.runs();
        let holder = runs.iter().rposition(|run| run.count > 0 && run.times.last >= spending.at)?;
        let (run, permits) = (runs[holder], spending.cost.min(runs[holder].count));
        // From its front. Taking them from the back would return a later permit early.
        runs[holder].times.anchor = run.times.arrival(permits, self.rate);
        runs[holder].count -= permits;
        if runs[0].count == 0 {
            self.counter.words[CLOSES].set(0);
        }
        Some(store(self.counter, &runs).map_or(0, |last| last.saturating_add(window)))
    }

    fn export(&self) -> Vec<u64> {
        let open_for = self.counter.words[CLOSES].get().saturating_sub(self.at);
        let numbers =
            |Run { times, count }| [count, self.at - times.last, times.last - times.anchor];
        let runs = self.runs().into_iter().rev().filter(|run| run.count > 0);
        let mut all = Vec::with_capacity(1 + 3 * RUNS);
        all.push(open_for);
        runs.for_each(|run| all.extend(numbers(run)));
        all
    }

    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()> {
        let (head, window, pace) = (counter.head.get(), rate.window.get(), rate.pace.get());
        let (&open_for, numbers) = numbers.split_first()?;
        let (triples, []) = numbers.as_chunks() else { return None };
        // A run that is still open is too young to have permits back.
        let stays_open = |anchor| longest_run(window).saturating_sub(head - anchor);
        let mut runs = [Run::default(); RUNS];
        let (mut used, mut longest_open) = (0_u64, 0);
        for &[count, age, lead] in (triples.len() <= RUNS).then_some(triples)? {
            let last = head.checked_sub(age)?;
            let anchor = last.checked_sub(lead)?;
            let paced = lead <= count.checked_sub(1)?.saturating_mul(pace);
            if !paced || anchor < runs[0].times.last || head - anchor >= window {
                return None;
            }
            used = used.checked_add(count)?;
            // The format allows runs that end together. As one run, they return the same permits.
            if last == runs[0].times.last {
                runs[0].count += count;
            } else {
                runs.rotate_right(1);
                runs[0] = Run { times: Times { anchor, last }, count };
            }
            longest_open = stays_open(anchor);
        }
        (used <= MAX_USED && open_for <= longest_open).then_some(())?;
        let open_for = open_for.min(stays_open(runs[0].times.anchor));
        counter.words[CLOSES].set(head.checked_add(open_for)?);
        store(counter, &runs);
        Some(())
    }
}
