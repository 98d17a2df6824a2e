//! The bounded partition table. It knows when a partition falls idle, and nothing of algorithms.
//!
//! A partition lives in one of two buckets of eight slots, chosen by its digest. If both are full,
//! others move to make room, and failing that it goes to the overflow area. A call on a partition
//! in a bucket takes that slot's lock at most. Everything else goes through the one `Gate`.
//!
//! Nothing can deadlock, because nobody waits for the gate while holding a slot, and only the
//! gate's holder waits for a slot while holding another. `tests/table.pml` models this.

pub(crate) mod access;
pub(crate) mod gate;
mod overflow;
pub(crate) mod slot;
mod tags;

use alloc::boxed::Box;

use self::access::Access;
use self::gate::Ledger;
use self::overflow::Overflow;
use self::slot::{Digest, Glance, Slot};
use self::tags::{Tags, WAYS};
use crate::divisor::scale;
use crate::stats::Stats;
use crate::word::Word;

/// More than a stack holds at once.
const MIN_OVERFLOW: usize = 16;

pub(crate) struct Table {
    tags: Box<[Tags]>,
    /// The buckets' slots, then the overflow area's.
    slots: Box<[Slot]>,
    /// For each slot, when its last permit is back. Apart from the slots, so that a newcomer
    /// reads one cache line a bucket. Written only under the slot's lock.
    expiries: Box<[Word]>,
    capacity: usize,
    overflow: Overflow,
    ledger: Box<Ledger>,
}

fn defaults<T: Default>(count: usize) -> Box<[T]> {
    core::iter::repeat_with(T::default).take(count).collect()
}

/// An expiry that saturated is later than any time.
#[inline]
fn is_idle(expiry: &Word, now: u64) -> bool {
    expiry.get() <= now.min(u64::MAX - 1)
}

impl Table {
    /// For each unit of capacity, 11/9 slots of 185 bytes and 1/8 overflow slot of 224: 254 bytes.
    pub(crate) fn new(capacity: usize, first_life: u32) -> Self {
        let buckets = (capacity * 11).div_ceil(9 * WAYS) + 1;
        let spare = (capacity / 8).max(MIN_OVERFLOW);
        Self {
            tags: defaults(buckets),
            slots: defaults(buckets * WAYS + spare),
            expiries: defaults(buckets * WAYS + spare),
            capacity,
            overflow: Overflow::new(spare),
            ledger: Box::new(Ledger::new(first_life)),
        }
    }

    #[inline(always)]
    fn main_slots(&self) -> usize {
        self.tags.len() * WAYS
    }

    /// The slot that a partition prefers, by the top bits of its digest.
    #[inline(always)]
    fn home(&self, digest: Digest) -> usize {
        scale(digest.0, self.main_slots() as u64) as usize
    }

    #[inline(always)]
    fn buckets(&self, digest: Digest) -> [usize; 2] {
        // Mixed again, so that regular keys which crowd one choice do not crowd the other.
        let mixed = digest.0.swap_bytes().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        [self.home(digest) / WAYS, scale(mixed, self.tags.len() as u64) as usize]
    }

    #[inline(always)]
    fn glance<A: Access>(&self, index: usize) -> Glance<'_, A> {
        Glance::new(&self.slots[index], &self.expiries[index])
    }

    /// The slot in a bucket that holds this partition. It can miss one that is being moved.
    #[inline(always)]
    pub(crate) fn find<A: Access>(&self, digest: Digest) -> Option<Glance<'_, A>> {
        let home = self.home(digest);
        // Most are at home, and then the processor can fetch the slot without waiting for the tags.
        if self.tags[home / WAYS].has(home % WAYS, digest.tag())
            && let glance = self.glance(home)
            && glance.digest() == digest
        {
            return Some(glance);
        }
        for bucket in self.buckets(digest) {
            for way in self.tags[bucket].candidates(digest.tag()) {
                let glance = self.glance(bucket * WAYS + way);
                if glance.digest() == digest {
                    return Some(glance);
                }
            }
        }
        None
    }

    /// Reads every expiry and takes no lock.
    pub(crate) fn stats(&self, now: u64) -> Stats {
        let busy =
            |expiries: &[Word]| expiries.iter().filter(|expiry| !is_idle(expiry, now)).count();
        let (main, overflow) = self.expiries.split_at(self.main_slots());
        let overflow = busy(overflow);
        Stats {
            capacity: self.capacity,
            partitions: busy(main) + overflow,
            overflow,
            evictions: self.ledger.evictions.get(),
            untracked: 0,
        }
    }
}
