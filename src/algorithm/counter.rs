//! The memory of one partition.

use crate::word::{Word, Word8, Word32};

/// As many as the sliding window needs. The other algorithms use the first few.
const WORDS: usize = 16;

/// The place in `Counter::words` of the permits that were out at its head, in every algorithm.
pub(crate) const USED: usize = 0;

/// What a partition remembers, in one fixed size. All zeros is an unused partition.
// The order keeps what every decision reads next to its lock.
#[derive(Default, PartialEq)]
#[repr(C)]
pub(crate) struct Counter {
    /// Changes when the partition is reset or created anew, which voids older charges.
    pub(crate) life: Word32,
    /// One of the `Queue` values.
    pub(crate) queue: Word8,
    /// The time of the latest write or booking. No decision is made at an earlier one.
    pub(crate) head: Word,
    /// The `Rate::stamp` under which the permits were taken.
    pub(crate) refill: Word,
    /// The algorithm's own.
    pub(crate) words: [Word; WORDS],
    /// At least as many permits as were waiting at the latest booking.
    pub(crate) waiting: Word,
}

/// What `Counter::head` is.
pub(crate) struct Queue;

impl Queue {
    /// The time of a call.
    pub(crate) const NONE: u8 = 0;
    /// A booking.
    pub(crate) const BOOKED: u8 = 1;
    /// A booking in a queue that has seen more than one limit.
    pub(crate) const MIXED: u8 = 2;
}

impl Counter {
    /// Whether nothing has been spent since it was new or reset.
    pub(crate) fn is_unused(&self) -> bool {
        self.refill.get() == 0
    }

    /// Forgets everything.
    #[inline]
    pub(crate) fn restart(&self, life: u32) {
        self.life.set(life);
        self.queue.set(Queue::NONE);
        self.words.iter().for_each(|word| word.set(0));
        [&self.head, &self.refill, &self.waiting].iter().for_each(|word| word.set(0));
    }

    pub(crate) fn copy_from(&self, other: &Self) {
        self.life.set(other.life.get());
        self.queue.set(other.queue.get());
        self.head.set(other.head.get());
        self.refill.set(other.refill.get());
        self.waiting.set(other.waiting.get());
        self.words.iter().zip(&other.words).for_each(|(to, from)| to.set(from.get()));
    }
}
