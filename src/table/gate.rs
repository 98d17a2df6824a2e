//! Giving partitions their slots, one thread at a time.

use core::marker::PhantomData;

use super::access::Access;
use super::slot::{Digest, Glance, Held};
use super::tags::WAYS;
use super::{Table, is_idle};
use crate::divisor::scale;
use crate::word::{Word, Word32};

/// A search for room that fails is likely to fail again, so up to this many newcomers skip it.
const MAX_SKIPS: usize = 1024;
/// Odd, so that lives repeat only after 2^32 insertions, and far from what resets add.
const LIFE_STEP: u32 = 0x9e37_79b9;

/// The gate's lock and tallies, on a cache line that lookups do not read.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Ledger {
    lock: Word,
    pub(super) evictions: Word,
    life: Word32,
    /// How many more newcomers skip moving partitions, and skip looking for an idle overflow slot.
    move_skips: Word32,
    probe_skips: Word32,
}

impl Ledger {
    pub(super) fn new(first_life: u32) -> Self {
        let ledger = Self::default();
        ledger.life.set(first_life);
        ledger
    }
}

/// The right to add and move partitions, and to reach the overflow area. Dropping it unlocks.
pub(crate) struct Gate<'t, A: Access> {
    table: &'t Table,
    version: u64,
    /// The time for all that is done at the gate.
    pub(crate) now: u64,
    access: PhantomData<A>,
}

impl<'t, A: Access> Gate<'t, A> {
    /// Reads the `clock` once inside. With an earlier time, a slow thread could bring back a
    /// partition that was just reclaimed while its permits were still out, or take idle slots for
    /// busy ones and evict somebody.
    #[inline]
    pub(crate) fn enter(table: &'t Table, clock: impl FnOnce() -> u64) -> Self {
        let (lock, mut tries) = (&table.ledger.lock, 0);
        let mut version = A::version(lock);
        while !(A::is_unchanged(lock, version) && A::try_hold(lock, version)) {
            A::pause(&mut tries);
            version = A::version(lock);
        }
        // Built first, so that it unlocks if the clock panics.
        let mut gate = Self { table, version, now: 0, access: PhantomData };
        gate.now = clock();
        gate
    }

    /// Waits for a partition's lock. `None` if the table does not have it.
    #[inline]
    pub(crate) fn hold(&self, digest: Digest) -> Option<Held<'t, A>> {
        let mut tries = 0;
        loop {
            match self.find(digest)?.try_hold() {
                None => A::pause(&mut tries),
                held => return held,
            }
        }
    }

    /// As [`Table::find`], but `None` is certain. A partition in the overflow area counts as seen,
    /// and moves to a bucket if one has room by now.
    #[inline(always)]
    fn find(&self, digest: Digest) -> Option<Glance<'t, A>> {
        let table = self.table;
        table.find(digest).or_else(|| {
            let entry = table.overflow.find(digest)?;
            table.overflow.touch(entry);
            Some(table.glance(self.promote(entry, digest).unwrap_or(table.main_slots() + entry)))
        })
    }

    fn promote(&self, entry: usize, digest: Digest) -> Option<usize> {
        let table = self.table;
        let (index, to) = self.room(digest)?;
        let from = table.glance(table.main_slots() + entry).try_hold()?;
        self.rename(index, &to, digest);
        to.take_from(&from);
        table.overflow.remove(entry);
        Some(index)
    }

    /// An unused slot for a partition that `find` did not find.
    #[inline]
    pub(crate) fn claim(&self, digest: Digest) -> Held<'t, A> {
        let moving =
            || self.unless_futile(&self.table.ledger.move_skips, || self.make_room(digest));
        let held = match self.room(digest).or_else(moving) {
            Some((index, held)) => {
                self.rename(index, &held, digest);
                held
            }
            None => self.overflow_slot(digest),
        };
        held.partition().counter.restart(self.new_life());
        held
    }

    #[inline]
    pub(crate) fn new_life(&self) -> u32 {
        let life = self.table.ledger.life.get().wrapping_add(LIFE_STEP);
        self.table.ledger.life.set(life);
        life
    }

    #[inline(always)]
    fn unless_futile<T>(&self, skips: &Word32, search: impl FnOnce() -> Option<T>) -> Option<T> {
        if let Some(fewer) = skips.get().checked_sub(1) {
            skips.set(fewer);
            return None;
        }
        search().or_else(|| {
            skips.set(self.table.overflow.len().min(MAX_SKIPS) as u32);
            None
        })
    }

    /// An idle slot for a digest, where lookups find it soonest: at home, or in its first bucket.
    #[inline]
    fn room(&self, digest: Digest) -> Option<(usize, Held<'t, A>)> {
        let (home, [first, second]) = (self.table.home(digest), self.table.buckets(digest));
        if is_idle(&self.table.expiries[home], self.now)
            && let Some(held) = self.try_idle(home)
        {
            return Some((home, held));
        }
        self.idle_slot(first).or_else(|| self.idle_slot(second))
    }

    /// Locks a slot if it is idle. Its owner may spend between our look and our lock.
    #[inline]
    fn try_idle(&self, index: usize) -> Option<Held<'t, A>> {
        self.table
            .glance(index)
            .try_hold()
            .filter(|held| is_idle(held.partition().expiry, self.now))
    }

    /// The first slot of a run of `WAYS` that is idle and can be locked.
    #[inline(always)]
    fn first_idle(&self, start: usize) -> Option<(usize, Held<'t, A>)> {
        let (expiries, mut idle) = (&self.table.expiries[start..][..WAYS], 0_u32);
        for expiry in expiries.iter().rev() {
            idle = idle * 2 + u32::from(is_idle(expiry, self.now));
        }
        while idle != 0 {
            let index = start + idle.trailing_zeros() as usize;
            if let Some(held) = self.try_idle(index) {
                return Some((index, held));
            }
            idle &= idle - 1;
        }
        None
    }

    #[inline]
    fn idle_slot(&self, bucket: usize) -> Option<(usize, Held<'t, A>)> {
        self.first_idle(bucket * WAYS)
    }

    /// Frees a slot in one of two full buckets, by moving one partition or, failing that, two.
    fn make_room(&self, digest: Digest) -> Option<(usize, Held<'t, A>)> {
        let [first, second] = self.table.buckets(digest);
        let tries = [(first, 1), (second, 1), (first, 2), (second, 2)];
        tries.into_iter().find_map(|(bucket, moves)| self.vacate(bucket, moves))
    }

    /// Moves one of a bucket's partitions to its other bucket, and gives the slot that it left.
    fn vacate(&self, bucket: usize, moves: u32) -> Option<(usize, Held<'t, A>)> {
        let table = self.table;
        (bucket * WAYS..(bucket + 1) * WAYS).find_map(|index| {
            let tenant = table.glance::<A>(index).digest();
            let [first, second] = table.buckets(tenant);
            let other = if first == bucket { second } else { first };
            let (target, to) = match moves {
                1 => self.idle_slot(other)?,
                _ => self.vacate(other, moves - 1)?,
            };
            // The first of two moves can have replaced it.
            let from =
                Some(table.glance(index)).filter(|slot| slot.digest() == tenant)?.try_hold()?;
            self.rename(target, &to, tenant);
            to.take_from(&from);
            Some((index, from))
        })
    }

    #[inline]
    fn rename(&self, index: usize, held: &Held<'t, A>, digest: Digest) {
        self.table.tags[index / WAYS].set(index % WAYS, digest.tag());
        held.rename(digest);
    }

    /// An idle overflow slot if one turns up, or else the one seen longest ago.
    #[inline]
    fn overflow_slot(&self, digest: Digest) -> Held<'t, A> {
        let (table, mut tries) = (self.table, 0);
        let (base, overflow) = (table.main_slots(), &table.overflow);
        let start = base + scale(digest.0, (overflow.len() - WAYS) as u64) as usize;
        let idle = self.unless_futile(&table.ledger.probe_skips, || self.first_idle(start));
        let (index, held) = idle.unwrap_or_else(|| {
            let index = base + overflow.oldest();
            // Never one of our own: those were just seen, and the area is larger than a stack.
            loop {
                match self.table.glance(index).try_hold() {
                    Some(held) => break (index, held),
                    None => A::pause(&mut tries),
                }
            }
        });
        let evictions = &table.ledger.evictions;
        evictions.set(evictions.get() + u64::from(!is_idle(held.partition().expiry, self.now)));
        overflow.assign(index - base, digest);
        held.rename(digest);
        held
    }
}

impl<A: Access> Drop for Gate<'_, A> {
    #[inline]
    fn drop(&mut self) {
        A::release(&self.table.ledger.lock, self.version);
    }
}
