//! One partition's place in a table, and the lock on it.

use core::marker::PhantomData;

use super::access::{Access, HELD};
use crate::algorithm::counter::Counter;
use crate::state::step::Partition;
use crate::word::Word;

/// The lock word of a slot that holds no partition.
const VACANT: u64 = 1 << 8;

/// A partition's 64-bit name in a table. Its low byte is its tag, and is never zero, which keeps
/// `HELD`, `VACANT` and the empty tag apart from every digest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest(pub(super) u64);

impl Digest {
    #[inline(always)]
    pub(crate) fn new(hash: u64) -> Self {
        Self(hash | u64::from(hash as u8 == 0))
    }

    #[inline(always)]
    pub(super) fn tag(self) -> u8 {
        self.0 as u8
    }
}

#[repr(C, align(16))]
pub(super) struct Slot {
    /// The digest while the slot is free, so that one compare-and-swap both checks and locks it.
    pub(super) lock: Word,
    pub(super) counter: Counter,
}

impl Default for Slot {
    fn default() -> Self {
        let slot = Self { lock: Word::default(), counter: Counter::default() };
        slot.lock.set(VACANT);
        slot
    }
}

/// A locked slot. Dropping it unlocks.
pub(crate) struct Held<'t, A: Access> {
    slot: &'t Slot,
    expiry: &'t Word,
    /// What the slot will be known by afterwards.
    pub(super) name: u64,
    access: PhantomData<A>,
}

impl<'t, A: Access> Held<'t, A> {
    #[inline(always)]
    pub(super) fn try_new(slot: &'t Slot, expiry: &'t Word, name: u64) -> Option<Self> {
        A::try_hold(&slot.lock, name).then(|| Self { slot, expiry, name, access: PhantomData })
    }

    /// Locks the slot whatever it holds.
    #[inline]
    pub(super) fn try_any(slot: &'t Slot, expiry: &'t Word) -> Option<Self> {
        Some(slot.lock.get())
            .filter(|&name| name != HELD)
            .and_then(|name| Self::try_new(slot, expiry, name))
    }

    #[inline(always)]
    pub(crate) fn partition(&self) -> Partition<'t> {
        Partition { counter: &self.slot.counter, expiry: self.expiry }
    }

    pub(crate) fn copy_from(&self, other: Partition<'_>) {
        self.slot.counter.copy_from(other.counter);
        self.expiry.set(other.expiry.get());
    }

    /// Moves a partition here, and leaves its slot vacant.
    pub(super) fn take_from(&self, other: &mut Self) {
        self.copy_from(other.partition());
        other.expiry.set(0);
        other.name = VACANT;
    }
}

impl<A: Access> Drop for Held<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        A::release(&self.slot.lock, self.name);
    }
}
