//! One partition's place in a table, and the lock on it.

use core::marker::PhantomData;

use super::access::Access;
use crate::algorithm::counter::Counter;
use crate::state::step::Partition;
use crate::word::Word;

/// A partition's 64-bit name in a table.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Digest(pub(crate) u64);

impl Digest {
    #[inline(always)]
    pub(super) fn tag(self) -> u8 {
        self.0 as u8
    }
}

#[derive(Default)]
#[repr(C, align(16))]
pub(super) struct Slot {
    lock: Word,
    /// Written only by someone who holds both the gate and the lock. A vacant slot has zero, and
    /// a key is no likelier to have that digest than to have another key's.
    digest: Word,
    counter: Counter,
}

/// A slot that is being read without its lock. What it shows may be half written, and counts
/// only once `is_whole` or `try_hold` says so.
pub(crate) struct Glance<'t, A: Access> {
    slot: &'t Slot,
    expiry: &'t Word,
    version: u64,
    access: PhantomData<A>,
}

impl<'t, A: Access> Glance<'t, A> {
    #[inline(always)]
    pub(super) fn new(slot: &'t Slot, expiry: &'t Word) -> Self {
        Self { slot, expiry, version: A::version(&slot.lock), access: PhantomData }
    }

    #[inline(always)]
    pub(super) fn digest(&self) -> Digest {
        Digest(self.slot.digest.get())
    }

    #[inline(always)]
    pub(crate) fn partition(&self) -> Partition<'t> {
        Partition { counter: &self.slot.counter, expiry: self.expiry }
    }

    /// Whether nobody has held the slot since this glance began.
    #[inline(always)]
    pub(crate) fn is_whole(&self) -> bool {
        A::is_unchanged(&self.slot.lock, self.version)
    }

    /// Locks the slot if what was read is whole.
    #[inline(always)]
    pub(crate) fn try_hold(&self) -> Option<Held<'t, A>> {
        A::try_hold(&self.slot.lock, self.version).then(|| Held(Self { ..*self }))
    }
}

/// A locked slot. Dropping it unlocks.
pub(crate) struct Held<'t, A: Access>(Glance<'t, A>);

impl<'t, A: Access> Held<'t, A> {
    #[inline(always)]
    pub(crate) fn partition(&self) -> Partition<'t> {
        self.0.partition()
    }

    #[inline]
    pub(super) fn rename(&self, digest: Digest) {
        self.0.slot.digest.set(digest.0);
    }

    pub(crate) fn copy_from(&self, other: Partition<'_>) {
        self.0.slot.counter.copy_from(other.counter);
        self.0.expiry.set(other.expiry.get());
    }

    /// Moves a partition here, and leaves its slot vacant.
    pub(super) fn take_from(&self, other: &Self) {
        self.copy_from(other.partition());
        other.0.expiry.set(0);
        other.0.slot.digest.set(0);
    }
}

impl<A: Access> Drop for Held<'_, A> {
    #[inline(always)]
    fn drop(&mut self) {
        A::release(&self.0.slot.lock, self.0.version);
    }
}

#[cfg(all(test, feature = "std"))]
mod tests {
    use super::{Glance, Slot, Word};
    use crate::table::access::Threads;

    #[test]
    fn a_glance_that_overlaps_a_hold_is_not_whole_and_cannot_lock() {
        let (slot, expiry) = (Slot::default(), Word::default());
        let glance = || Glance::<Threads>::new(&slot, &expiry);
        let counts =
            |glance: &Glance<'_, Threads>| [glance.is_whole(), glance.try_hold().is_some()];
        for _ in 0..2 {
            let before = glance();
            let held = glance().try_hold().unwrap();
            let during = glance();
            assert_eq!([counts(&before), counts(&during)], [[false; 2]; 2]);
            drop(held);
            assert_eq!([counts(&before), counts(&during)], [[false; 2]; 2]);
            assert_eq!(counts(&glance()), [true; 2]);
        }
    }
}
