//! The sliding window: a log of when each permit comes back.
//!
//! An admission adds an entry. Above a limit of 100, it joins the newest entry instead if that is
//! small and from the same slice of time. The joined permits come back with the last of them, so
//! they can be late by less than a slice, and are never early.

use super::log::Log;
use super::memory::LogMemory;
use super::ring::{Entry, MAX_ENTRIES, Ring};
use super::{Meter, MeterMut, Moment, Spend, Usage};
use crate::charge::Spending;
use crate::policy::rate::Rate;

/// Most logs are rewritten in one of these buffers, which are quicker to clear than the longest.
const SHORT_BUFFER: usize = 17;
const MEDIUM_BUFFER: usize = 101;

impl<Words: AsRef<[u64]>> Meter for Ring<Words> {
    #[inline(always)]
    fn usage(&self, _: &Rate, moment: Moment) -> Usage {
        let mut used = self.used;
        for index in 0..self.length {
            let entry = self.get(index, moment.latest);
            if entry.back_in > moment.elapsed {
                return Usage { used, next_back: entry.back_in - moment.elapsed, expired: index };
            }
            used -= entry.count;
        }
        Usage { used: 0, next_back: 0, expired: self.length }
    }

    #[inline(always)]
    fn time_to_free(&self, _: &Rate, moment: Moment, usage: Usage, permits: u64) -> u64 {
        let mut freed = 0;
        for index in usage.expired..self.length {
            let entry = self.get(index, moment.latest);
            freed += entry.count;
            if freed >= permits {
                return entry.back_in.saturating_sub(moment.elapsed);
            }
        }
        0
    }
}

impl MeterMut for Ring<&mut [u64]> {
    #[inline(always)]
    fn try_spend(
        &mut self,
        rate: &Rate,
        moment: Moment,
        usage: Usage,
        spend: Spend,
    ) -> Option<Usage> {
        self.drop_oldest(usage.expired, usage.used);
        if self.length < self.shrink_below {
            return None;
        }
        let admitted = Entry { back_in: rate.window.get(), count: spend.permits };
        let entry = match self.joined(rate, moment.at, admitted) {
            Some(joined) => self.try_replace_newest(joined, moment.at).map(|()| joined)?,
            None => self.try_push(admitted, moment.at).map(|()| admitted)?,
        };
        let next_back = if self.length == 1 { entry.back_in } else { usage.next_back };
        Some(Usage { used: self.used, next_back, expired: 0 })
    }
}

impl<Words: AsRef<[u64]>> Ring<Words> {
    /// What the newest entry becomes, if an admission at `at` joins it.
    #[inline(always)]
    fn joined(&self, rate: &Rate, at: u64, admitted: Entry) -> Option<Entry> {
        let newest = self.get(self.length.checked_sub(1)?, at);
        // A restored log can outlast its window, and its entries must stay in order even then.
        let joins = newest.back_in >= admitted.back_in
            || (newest.count < rate.small_entry && in_one_slice(rate, at, newest, admitted));
        joins.then_some(Entry {
            back_in: newest.back_in.max(admitted.back_in),
            count: newest.count + admitted.count,
        })
    }
}

impl Log {
    /// The nanoseconds from the latest write until everything is back.
    #[inline(always)]
    pub(crate) fn busy_for(&self, latest: u64) -> u64 {
        let ring = self.ring();
        if ring.length == 0 { 0 } else { ring.get(ring.length - 1, latest).back_in }
    }

    /// Drops what has come back.
    pub(crate) fn advance(&mut self, usage: Usage) {
        self.try_edit(|ring| {
            ring.drop_oldest(usage.expired, usage.used);
            Some(())
        });
    }

    /// Takes permits at `at`, moving the log to other memory.
    pub(crate) fn move_and_spend(
        &mut self,
        rate: &Rate,
        at: u64,
        usage: Usage,
        permits: u64,
        memory: &mut LogMemory<'_>,
    ) {
        self.advance(usage);
        let admitted = Entry { back_in: rate.window.get(), count: permits };
        let joined = self.ring().joined(rate, at, admitted);
        self.rewrite(rate, at, usize::from(joined.is_none()), memory, |entries| {
            entries[entries.len() - 1] = joined.unwrap_or(admitted);
            entries.len()
        });
    }

    /// Gives back `permits` of a charge at `at`, to which the log has been advanced.
    pub(crate) fn refund(
        &mut self,
        rate: &Rate,
        at: u64,
        spending: &Spending,
        permits: u64,
        memory: &mut LogMemory<'_>,
    ) {
        let age = at.checked_sub(spending.at).filter(|&age| age < rate.window.get());
        let Some(back_in) = age.map(|age| rate.window.get() - age) else { return };
        let needs_rewriting = self.try_edit(|ring| {
            // Joining and merging move permits only into the next entry, so the oldest entry that
            // is not older than the charge holds them.
            let holder = (0..ring.length)
                .rev()
                .take_while(|&index| ring.get(index, at).back_in >= back_in)
                .last()?;
            ring.take_from(holder, permits);
            let neighbours = holder.saturating_sub(1)..(holder + 1).min(ring.length - 1);
            let mut pairs = neighbours.map(|index| (ring.get(index, at), ring.get(index + 1, at)));
            Some(
                ring.get(holder, at).count == 0
                    || pairs.any(|(earlier, later)| can_rejoin(rate, at, earlier, later)),
            )
        });
        if needs_rewriting == Some(true) {
            self.rewrite(rate, at, 0, memory, |entries| join_small_neighbours(rate, at, entries));
        }
    }

    /// A log with the same entries, whose latest write is at `to` where this one's is at `from`.
    pub(crate) fn copy(&self, from: u64, to: u64, memory: &mut LogMemory<'_>) -> Self {
        let mut copy = Self::EMPTY;
        with_buffer(self.ring().length, |entries| {
            self.copy_into(entries, from);
            copy.store(entries, to, entries.len(), memory);
        });
        copy
    }

    #[inline(always)]
    fn copy_into(&self, buffer: &mut [Entry], base: u64) {
        buffer.iter_mut().zip(self.entries(base)).for_each(|(place, entry)| *place = entry);
    }

    /// Copies the entries out, with room for `added` more, lets `change` edit them and give their
    /// new number, and stores them.
    #[inline(never)]
    fn rewrite(
        &mut self,
        rate: &Rate,
        at: u64,
        added: usize,
        memory: &mut LogMemory<'_>,
        change: impl FnOnce(&mut [Entry]) -> usize,
    ) {
        with_buffer(self.ring().length + added, |entries| {
            self.copy_into(entries, at);
            let length = change(entries);
            self.store(
                &mut entries[..length],
                at,
                rate.limit.min(MAX_ENTRIES as u64) as usize,
                memory,
            );
        });
    }
}

/// Lends room for up to one entry more than a log can hold, without allocating.
pub(crate) fn with_buffer<T>(length: usize, work: impl FnOnce(&mut [Entry]) -> T) -> T {
    if length <= SHORT_BUFFER {
        work(&mut [Entry::default(); SHORT_BUFFER][..length])
    } else if length <= MEDIUM_BUFFER {
        work(&mut [Entry::default(); MEDIUM_BUFFER][..length])
    } else {
        work(&mut [Entry::default(); MAX_ENTRIES + 1][..length])
    }
}

/// Whether two entries were admitted in the same slice of time.
#[inline]
fn in_one_slice(rate: &Rate, at: u64, earlier: Entry, later: Entry) -> bool {
    let admitted = at.wrapping_add(later.back_in).wrapping_sub(rate.window.get());
    later.back_in.wrapping_sub(earlier.back_in) <= rate.slice.div_rem(admitted).1
}

/// The later entry may already hold late permits, so the two together must stay small.
fn can_rejoin(rate: &Rate, at: u64, earlier: Entry, later: Entry) -> bool {
    earlier.count + later.count < rate.small_entry && in_one_slice(rate, at, earlier, later)
}

/// Drops empty entries and joins those that a refund has left small, and gives how many remain.
/// Without this, settling large estimates to small costs would make the log grow without end.
fn join_small_neighbours(rate: &Rate, at: u64, entries: &mut [Entry]) -> usize {
    let mut kept: usize = 0;
    for index in 0..entries.len() {
        let mut entry = entries[index];
        if entry.count == 0 {
            continue;
        }
        if let Some(&earlier) = entries[..kept].last()
            && can_rejoin(rate, at, earlier, entry)
        {
            (entry.count, kept) = (entry.count + earlier.count, kept - 1);
        }
        (entries[kept], kept) = (entry, kept + 1);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::Ring;
    use crate::algorithm::Timeline;

    fn timeline<'a>(words: &'a mut [u64], policy: &str) -> Timeline<Ring<&'a mut [u64]>> {
        Timeline::new(Ring::new(words, (0, 0), 0, false, 0), policy)
    }

    #[test]
    fn each_admission_comes_back_one_window_later() {
        let mut words = [0; 3];
        let mut log = timeline(&mut words, "5/100ns");
        log.spend(10, 2, 0);
        log.spend(40, 3, 0);
        assert_eq!(log.used([109, 110, 139, 140]), [5, 3, 3, 0]);
        assert_eq!([2, 3].map(|permits| log.time_to_free(50, permits)), [60, 90]);
    }

    #[test]
    fn above_100_a_small_entry_comes_back_with_the_next_from_its_slice() {
        // A slice is 10 ns, and an entry of fewer than 10 permits is small.
        let mut words = [0; 3];
        let mut log = timeline(&mut words, "1000/1000ns");
        for (at, permits) in [(1, 9), (4, 1), (7, 5), (12, 2)] {
            log.spend(at, permits, 0);
        }
        assert_eq!(log.used([1_003, 1_004, 1_007, 1_012]), [17, 7, 2, 0]);
    }
}
