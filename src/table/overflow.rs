//! The index of the overflow area: which entry has a digest, and which was seen longest ago.
//!
//! Only the gate's holder touches it.

use alloc::boxed::Box;

use super::defaults;
use super::slot::Digest;
use crate::divisor::scale;
use crate::word::{Word, Word32};

/// Chains per entry. Most are then empty, which keeps their branches predictable.
const CHAINS: usize = 4;

#[derive(Default)]
struct Entry {
    digest: Word,
    /// The next entry in the chain, plus one.
    chained: Word32,
    older: Word32,
    newer: Word32,
}

pub(super) struct Overflow {
    /// A ring in order of use, with a last entry that stands between the newest and the oldest.
    entries: Box<[Entry]>,
    /// The first entry of each chain, plus one.
    chains: Box<[Word32]>,
}

impl Overflow {
    pub(super) fn new(length: usize) -> Self {
        let entries: Box<[Entry]> = defaults(length + 1);
        for (index, entry) in entries.iter().enumerate() {
            entry.newer.set(((index + 1) % (length + 1)) as u32);
            entry.older.set(((index + length) % (length + 1)) as u32);
        }
        Self { entries, chains: defaults(length * CHAINS) }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.entries.len() - 1
    }

    /// The link that leads to this digest's entry, or else the empty one that ends its chain.
    #[inline]
    fn link(&self, digest: u64) -> &Word32 {
        let mut link = &self.chains[scale(digest, self.chains.len() as u64) as usize];
        while let Some(entry) = self.entries.get((link.get() as usize).wrapping_sub(1))
            && entry.digest.get() != digest
        {
            link = &entry.chained;
        }
        link
    }

    #[inline]
    pub(super) fn find(&self, digest: Digest) -> Option<usize> {
        (self.link(digest.0).get() as usize).checked_sub(1)
    }

    #[inline]
    pub(super) fn oldest(&self) -> usize {
        self.entries[self.len()].newer.get() as usize
    }

    /// Makes an entry the most recently seen.
    #[inline]
    pub(super) fn touch(&self, index: usize) {
        let (entry, end) = (&self.entries[index], &self.entries[self.len()]);
        self.entries[entry.older.get() as usize].newer.set(entry.newer.get());
        self.entries[entry.newer.get() as usize].older.set(entry.older.get());
        self.entries[end.older.get() as usize].newer.set(index as u32);
        entry.older.set(end.older.get());
        entry.newer.set(self.len() as u32);
        end.older.set(index as u32);
    }

    #[inline]
    pub(super) fn remove(&self, index: usize) {
        let entry = &self.entries[index];
        let link = self.link(entry.digest.get());
        // An unused entry is in no chain.
        if link.get() == index as u32 + 1 {
            link.set(entry.chained.get());
        }
    }

    /// Gives an entry to a digest that has none.
    #[inline]
    pub(super) fn assign(&self, index: usize, digest: Digest) {
        self.remove(index);
        let chain = &self.chains[scale(digest.0, self.chains.len() as u64) as usize];
        self.entries[index].digest.set(digest.0);
        self.entries[index].chained.set(chain.get());
        chain.set(index as u32 + 1);
        self.touch(index);
    }
}
