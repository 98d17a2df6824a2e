//! Giving partitions their slots, one thread at a time.

use core::marker::PhantomData;

use super::access::Access;
use super::slot::{Digest, Held};
use super::tags::WAYS;
use super::{Table, is_idle};
use crate::divisor::scale;
use crate::word::{Word, Word32};

const OPEN: u64 = 1;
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
        ledger.lock.set(OPEN);
        ledger.life.set(first_life);
        ledger
    }
}

/// The right to add and move partitions, and to reach the overflow area. Dropping it unlocks.
///
/// Its user reads the clock after entering. With an earlier reading, a slow thread could bring
/// back a partition that was just reclaimed, at a time when its permits were still out.
pub(crate) struct Gate<'t, A: Access> {
    table: &'t Table,
    access: PhantomData<A>,
}

impl<'t, A: Access> Gate<'t, A> {
    #[inline]
    pub(crate) fn enter(table: &'t Table) -> Self {
        let (lock, mut tries) = (&table.ledger.lock, 0);
        while lock.get() != OPEN || !A::try_hold(lock, OPEN) {
            A::pause(&mut tries);
        }
        Self { table, access: PhantomData }
    }

    /// As [`Table::find`], but `None` is certain. A partition in the overflow area counts as seen,
    /// and moves to a bucket if one has room by now.
    #[inline]
    pub(crate) fn find(&self, digest: Digest, now: u64) -> Option<usize> {
        let table = self.table;
        table.find(digest).or_else(|| {
            let entry = table.overflow.find(digest)?;
            table.overflow.touch(entry);
            Some(self.promote(entry, digest, now).unwrap_or(table.main_slots() + entry))
        })
    }

    fn promote(&self, entry: usize, digest: Digest, now: u64) -> Option<usize> {
        let table = self.table;
        let (index, mut to) = self.room(digest, now)?;
        let mut from = table.try_hold::<A>(table.main_slots() + entry, digest)?;
        self.rename(index, &mut to, digest);
        to.take_from(&mut from);
        table.overflow.remove(entry);
        Some(index)
    }

    /// An unused slot for a partition that `find` did not find.
    #[inline]
    pub(crate) fn claim(&self, digest: Digest, now: u64) -> Held<'t, A> {
        let moving =
            || self.unless_futile(&self.table.ledger.move_skips, || self.make_room(digest, now));
        let held = match self.room(digest, now).or_else(moving) {
            Some((index, mut held)) => {
                self.rename(index, &mut held, digest);
                held
            }
            None => self.overflow_slot(digest, now),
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
    fn room(&self, digest: Digest, now: u64) -> Option<(usize, Held<'t, A>)> {
        let [home, other] = self.table.homes(digest);
        if is_idle(&self.table.expiries[home], now)
            && let Some(held) = self.try_idle(home, now)
        {
            return Some((home, held));
        }
        self.idle_slot(home / WAYS, now).or_else(|| self.idle_slot(other / WAYS, now))
    }

    #[inline]
    fn try_any(&self, index: usize) -> Option<Held<'t, A>> {
        Held::try_any(&self.table.slots[index], &self.table.expiries[index])
    }

    /// Locks a slot if it is idle. Its owner may spend between our look and our lock.
    #[inline]
    fn try_idle(&self, index: usize, now: u64) -> Option<Held<'t, A>> {
        self.try_any(index).filter(|held| is_idle(held.partition().expiry, now))
    }

    /// The first slot of a run of `WAYS` that is idle and can be locked.
    #[inline(always)]
    fn first_idle(&self, start: usize, now: u64) -> Option<(usize, Held<'t, A>)> {
        let expiries = self.table.expiries[start..][..WAYS].iter().rev();
        let mut idle =
            expiries.fold(0_u32, |idle, expiry| idle * 2 + u32::from(is_idle(expiry, now)));
        while idle != 0 {
            let index = start + idle.trailing_zeros() as usize;
            if let Some(held) = self.try_idle(index, now) {
                return Some((index, held));
            }
            idle &= idle - 1;
        }
        None
    }

    #[inline]
    fn idle_slot(&self, bucket: usize, now: u64) -> Option<(usize, Held<'t, A>)> {
        self.first_idle(bucket * WAYS, now)
    }

    /// Frees a slot in one of two full buckets, by moving one partition or, failing that, two.
    fn make_room(&self, digest: Digest, now: u64) -> Option<(usize, Held<'t, A>)> {
        let [first, second] = self.table.buckets(digest);
        let tries = [(first, 1), (second, 1), (first, 2), (second, 2)];
        tries.into_iter().find_map(|(bucket, moves)| self.vacate(bucket, moves, now))
    }

    /// Moves one of a bucket's partitions to its other bucket, and gives the slot that it left.
    fn vacate(&self, bucket: usize, moves: u32, now: u64) -> Option<(usize, Held<'t, A>)> {
        let table = self.table;
        (bucket * WAYS..(bucket + 1) * WAYS).find_map(|index| {
            let tenant = Digest::new(table.slots[index].lock.get());
            let [first, second] = table.buckets(tenant);
            let other = if first == bucket { second } else { first };
            let (target, mut to) = match moves {
                1 => self.idle_slot(other, now)?,
                _ => self.vacate(other, moves - 1, now)?,
            };
            let mut from = table.try_hold::<A>(index, tenant)?;
            self.rename(target, &mut to, tenant);
            to.take_from(&mut from);
            Some((index, from))
        })
    }

    #[inline]
    fn rename(&self, index: usize, held: &mut Held<'t, A>, digest: Digest) {
        self.table.tags[index / WAYS].set(index % WAYS, digest.tag());
        held.name = digest.0;
    }

    /// An idle overflow slot if one turns up, or else the one seen longest ago.
    #[inline]
    fn overflow_slot(&self, digest: Digest, now: u64) -> Held<'t, A> {
        let (table, mut tries) = (self.table, 0);
        let (base, overflow) = (table.main_slots(), &table.overflow);
        let start = base + scale(digest.0, (overflow.len() - WAYS) as u64) as usize;
        let idle = self.unless_futile(&table.ledger.probe_skips, || self.first_idle(start, now));
        let (index, mut held) = idle.unwrap_or_else(|| {
            let index = base + overflow.oldest();
            // Never one of our own: those were just seen, and the area is larger than a stack.
            loop {
                match self.try_any(index) {
                    Some(held) => break (index, held),
                    None => A::pause(&mut tries),
                }
            }
        });
        let evictions = &table.ledger.evictions;
        evictions.set(evictions.get() + u64::from(!is_idle(held.partition().expiry, now)));
        overflow.assign(index - base, digest);
        held.name = digest.0;
        held
    }
}

impl<A: Access> Drop for Gate<'_, A> {
    #[inline]
    fn drop(&mut self) {
        A::release(&self.table.ledger.lock, OPEN);
    }
}
