//! The strict sliding window, as up to five paced runs.
//!
//! A run is the permits admitted within a quarter of a window. It keeps its latest arrival `last`
//! and the smallest `anchor` for which its j-th permit arrived by `anchor + j * pace`. That permit
//! comes back one window after the earlier of the two. This is never early, and is exact both for
//! evenly paced traffic and for a burst at one instant. Only the oldest run can be partly back.

use alloc::vec::Vec;
use core::hint::select_unpredictable as select;

use super::counter::Counter;
use super::{MAX_USED, Meter, Spending};
use crate::policy::rate::{RUNS, Rate, longest_run};
use crate::word::Word;

/// Places in `Counter::words`: the sum of the runs' counts, when the newest run stops taking
/// permits, and the runs. The newest comes first, then the sealed ones from the oldest on, so
/// that the two which most decisions need are at fixed places near the lock. While no run is
/// sealed, the oldest's place holds the newest's times.
const TOTAL: usize = 0;
const CLOSES: usize = 1;
const NEWEST: usize = 2;

#[derive(Clone, Copy)]
pub(crate) struct Sliding<'a> {
    counter: &'a Counter,
    rate: &'a Rate,
    at: u64,
    used: u64,
    /// How many runs are all back, and how many permits of the next.
    gone: usize,
    back: u64,
    /// The latest time at which the oldest permit that is out can have arrived.
    oldest: u64,
}

#[derive(Clone, Copy, Default)]
struct Run {
    anchor: u64,
    last: u64,
    count: u64,
}

type Place = [Word; 3];
const ANCHOR: usize = 0;
const LAST: usize = 1;
const COUNT: usize = 2;

#[inline(always)]
fn places(counter: &Counter) -> &[Place] {
    counter.words[NEWEST..].as_chunks().0
}

#[inline(always)]
fn sealed(counter: &Counter) -> usize {
    usize::from(counter.sealed.get()).min(RUNS - 1)
}

impl Run {
    #[inline(always)]
    fn load([anchor, last, count]: &Place) -> Self {
        Self { anchor: anchor.get(), last: last.get(), count: count.get() }
    }

    #[inline(always)]
    fn save(self, [anchor, last, count]: &Place) {
        anchor.set(self.anchor);
        last.set(self.last);
        count.set(self.count);
    }

    /// Takes permits from the front. Taking them from the back would return a later one early.
    fn shorten(&mut self, permits: u64, rate: &Rate) {
        self.count -= permits;
        self.anchor =
            self.anchor.saturating_add(permits.saturating_mul(rate.pace.get())).min(self.last);
    }
}

/// The place of the `nth` run from the oldest, or else of the newest.
#[inline(always)]
fn place(counter: &Counter, nth: usize) -> &Place {
    let places = places(counter);
    select(nth < counter.sealed.get().into(), &places[1 + nth.min(RUNS - 2)], &places[0])
}

/// Replaces the runs with those that hold permits, and gives the last arrival among them.
fn store(counter: &Counter, runs: &[Run; RUNS]) -> Option<u64> {
    let mut kept = runs.iter().copied().filter(|run| run.count > 0);
    counter.words[TOTAL].set(kept.clone().map(|run| run.count).sum());
    let newest = kept.next_back();
    places(counter)[..2].iter().for_each(|place| newest.unwrap_or_default().save(place));
    counter.sealed.set(kept.clone().count() as u8);
    kept.zip(&places(counter)[1..]).for_each(|(run, place)| run.save(place));
    newest.map(|run| run.last)
}

/// When a permit arrived at the latest, counting from the first of the `nth` run.
#[inline(never)]
fn arrival(counter: &Counter, rate: &Rate, mut nth: usize, mut permit: u64) -> u64 {
    let mut run = Run::load(place(counter, nth));
    while permit >= run.count {
        (nth, permit) = (nth + 1, permit - run.count);
        run = Run::load(place(counter, nth));
    }
    run.shorten(permit, rate);
    run.anchor
}

/// Removes the oldest runs.
#[inline(always)]
fn drop_runs(counter: &Counter, gone: usize) {
    let places = places(counter);
    let Some(left) = sealed(counter).checked_sub(gone) else {
        counter.sealed.set(0);
        return Run::default().save(&places[0]);
    };
    // Copying a fixed number, needed or not, is faster than a loop whose end mispredicts.
    for to in 1..RUNS - 1 {
        Run::load(&places[(to + gone).min(RUNS - 1)]).save(&places[to]);
    }
    counter.sealed.set(left as u8);
}

impl Sliding<'_> {
    /// The runs without what is back, oldest first, then empty ones.
    fn runs(&self) -> [Run; RUNS] {
        let mut runs = [Run::default(); RUNS];
        for (run, nth) in runs.iter_mut().zip(self.gone..=sealed(self.counter)) {
            *run = Run::load(place(self.counter, nth));
        }
        runs[0].shorten(self.back, self.rate);
        runs
    }
}

impl<'a> Meter<'a> for Sliding<'a> {
    #[inline(always)]
    fn read(counter: &'a Counter, rate: &'a Rate, at: u64) -> Self {
        // Permits that arrived before this are back.
        let horizon = at.saturating_sub(rate.window.get() - 1);
        let (mut used, mut gone) = (counter.words[TOTAL].get(), 0);
        let mut front = &places(counter)[1];
        let oldest = front[ANCHOR].get();
        if oldest >= horizon {
            return Self { counter, rate, at, used, gone, back: 0, oldest };
        }
        if places(counter)[0][LAST].get() < horizon {
            return Self { counter, rate, at, used: 0, gone: RUNS, back: 0, oldest: at };
        }
        while front[LAST].get() < horizon {
            (used, gone) = (used - front[COUNT].get(), gone + 1);
            front = place(counter, gone);
        }
        let Run { anchor, last, .. } = Run::load(front);
        let (from, spare) = (anchor.max(horizon), rate.pace.get() - 1);
        let (back, rest) = rate.pace.div_rem(from - anchor + spare);
        let oldest = from + (spare - rest).min(last - from);
        Self { counter, rate, at, used: used - back, gone, back, oldest }
    }

    #[inline(always)]
    fn used(&self) -> u64 {
        self.used
    }

    #[inline(always)]
    fn time_to_free(&self, permits: u64) -> u64 {
        let arrived = match permits {
            1 => self.oldest,
            _ => arrival(self.counter, self.rate, self.gone, self.back + permits - 1),
        };
        self.rate.window.get() - (self.at - arrived)
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) -> u64 {
        let Self { counter, rate, at, .. } = *self;
        if self.gone > 0 {
            drop_runs(counter, core::mem::take(&mut self.gone));
        }
        let newest = &places(counter)[0];
        let mut run = Run::load(newest);
        // A sixth run needs an overdraft or a change of limit. Joining the fifth returns permits late.
        if at >= counter.words[CLOSES].get() && sealed(counter) < RUNS - 1 {
            run.save(&places(counter)[1 + sealed(counter)]);
            counter.sealed.set(counter.sealed.get() + u8::from(run.count > 0));
            counter.words[CLOSES].set(at.saturating_add(rate.run_length));
            run.count = 0;
        }
        let anchor = run.anchor.max(at.saturating_sub(run.count.saturating_mul(rate.pace.get())));
        Run { anchor, last: at, count: run.count + cost }.save(newest);
        let (front, alone) = (&places(counter)[1], counter.sealed.get() == 0);
        let Run { last, count, .. } = Run::load(front);
        self.oldest = select(alone, anchor, self.oldest);
        let count = count - core::mem::take(&mut self.back);
        Run { anchor: self.oldest, last: select(alone, at, last), count }.save(front);
        self.used += cost;
        counter.words[TOTAL].set(self.used);
        at.saturating_add(rate.window.get())
    }

    fn settle(&self) {
        // Under another pace, the anchors would return permits early.
        store(self.counter, &self.runs().map(|run| Run { anchor: run.last, ..run }));
    }

    fn refund(&self, spending: Spending) -> Option<u64> {
        let window = self.rate.window.get();
        if self.at.checked_sub(spending.at)? >= window {
            return None;
        }
        let mut runs = self.runs();
        let live = runs.iter().filter(|run| run.count > 0).count();
        let holder = runs[..live].iter().position(|run| run.last >= spending.at)?;
        // Once there were five runs, the permits of one instant can lie in two runs.
        let mut owed = spending.cost;
        for run in &mut runs[holder..] {
            let permits = owed.min(run.count);
            run.shorten(permits, self.rate);
            owed -= permits;
            if run.last != spending.at {
                break;
            }
        }
        if runs[live - 1].count == 0 {
            self.counter.words[CLOSES].set(0);
        }
        Some(store(self.counter, &runs).map_or(0, |last| last.saturating_add(window)))
    }

    fn export(&self) -> Vec<u64> {
        let runs = self.runs();
        let open_for = self.counter.words[CLOSES].get().saturating_sub(self.at);
        let numbers = |run: &Run| [run.count, self.at - run.last, run.last - run.anchor];
        [open_for]
            .into_iter()
            .chain(runs.iter().filter(|run| run.count > 0).flat_map(numbers))
            .collect()
    }

    fn import(counter: &Counter, rate: &Rate, numbers: &[u64]) -> Option<()> {
        let (head, window, pace) = (counter.head.get(), rate.window.get(), rate.pace.get());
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
            .map_or(0, |run| longest_run(window).saturating_sub(head - run.anchor));
        (used <= MAX_USED && open_for <= longest_open).then_some(())?;
        counter.words[CLOSES].set(head.checked_add(open_for)?);
        store(counter, &runs);
        Some(())
    }
}
