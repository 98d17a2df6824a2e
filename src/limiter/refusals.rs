//! Remembering which keys are spent, so that they are refused without a lock or a search.
//!
//! A note holds the time until which a key is spent, and that time mixed with the key and the
//! limit. A thread that sees half of one write and half of another finds that the two do not match.

use alloc::boxed::Box;
use core::hint::select_unpredictable;

use crate::algorithm::memory::try_boxed;
use crate::config::Config;
use crate::decision::{Decision, Reason};
use crate::policy::Policy;
use crate::request::Ask;
use crate::table::shard_count;

/// The numbers of notes that a limiter can have. Two spent keys that share a note take turns in it.
pub(super) const SIZES: [usize; 6] = [64, 256, 1_024, 4_096, 16_384, 65_536];
/// A limiter has at most one note for this much capacity, which keeps it under its ceiling.
const CAPACITY_PER_NOTE: usize = 6;

/// The default says nothing about any key.
#[derive(Clone, Copy, Default)]
pub(super) struct Note {
    pub(super) until: u64,
    pub(super) check: u64,
}

impl Note {
    /// The check differs for a caller who brings other numbers under the same name.
    #[inline]
    fn new(digest: u64, policy: &Policy, until: u64) -> Self {
        Self { until, check: until ^ digest ^ policy.numbers }
    }

    /// For a key whose call has just been decided. Whether it took the last permit is hard to
    /// predict, so there is a note either way.
    #[inline]
    pub(super) fn after(digest: u64, policy: &Policy, decision: &Decision) -> Self {
        // A key that can be locked out must reach the step when it is refused.
        let is_spent = (decision.used == decision.limit) & !policy.lockout.is_set();
        let until = decision.now.checked_add(decision.reset).unwrap_or(0);
        Self::new(digest, policy, select_unpredictable(is_spent, until, 0))
    }

    /// The step's own answer, if the request is for one permit of the key that this note is about.
    #[inline]
    pub(super) fn refusal(self, digest: u64, ask: &Ask<'_>, now: u64) -> Option<Decision> {
        let (policy, reset) = (ask.policy, self.until.checked_sub(now)?);
        // A caller who is more than a window away has a clock that is behind, which the step must note.
        let current = reset.wrapping_sub(1) < policy.rate.window.get();
        let plain = ask.cost == 1 && ask.operation.can_be_refused();
        (plain & current & (self.check == Self::new(digest, policy, self.until).check)).then_some(
            Decision {
                used: policy.limit(),
                now,
                reset,
                reason: Some(Reason::OverLimit),
                ..Decision::unspent(policy.limit(), policy.mode())
            },
        )
    }
}

/// Where a limiter keeps its notes. It has none until a key is refused.
pub(super) trait Refusals {
    /// Replaces the note that this digest chooses, if there are any.
    fn set(&mut self, digest: u64, note: Note);

    /// Makes sure that there are enough notes for a table whose shards have this many slots.
    fn grow(&mut self, slots: usize);
}

/// Chooses among the `SIZES`.
#[derive(Clone, Copy)]
pub(super) struct Sizing {
    shards: usize,
    most: usize,
}

impl Sizing {
    pub(super) fn new(config: &Config) -> Self {
        Self { shards: shard_count(config.capacity), most: config.capacity / CAPACITY_PER_NOTE }
    }

    /// The index of the first size that has two notes for each slot, or else of the largest allowed.
    pub(super) fn level(self, slots: usize) -> usize {
        let wanted = slots.saturating_mul(2 * self.shards);
        SIZES.windows(2).take_while(|pair| pair[0] < wanted && pair[1] <= self.most).count()
    }
}

/// The place of a digest's note among `count`, which is one of the `SIZES` or zero.
#[inline]
pub(super) fn place(digest: u64, count: usize) -> usize {
    digest as usize & count.wrapping_sub(1)
}

/// The notes of a limiter with one owner.
pub(super) struct OwnRefusals {
    notes: Box<[Note]>,
    sizing: Sizing,
}

impl OwnRefusals {
    pub(super) fn new(config: &Config) -> Self {
        let mut refusals = Self { notes: Box::default(), sizing: Sizing::new(config) };
        if config.preallocated.is_some() {
            refusals.grow(usize::MAX);
        }
        refusals
    }

    #[inline]
    pub(super) fn get(&self, digest: u64) -> Option<Note> {
        self.notes.get(place(digest, self.notes.len())).copied()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.notes)
    }
}

impl Refusals for OwnRefusals {
    #[inline]
    fn set(&mut self, digest: u64, note: Note) {
        if let Some(own) = self.notes.get_mut(place(digest, self.notes.len())) {
            *own = note;
        }
    }

    fn grow(&mut self, slots: usize) {
        let count = SIZES[self.sizing.level(slots)];
        if count > self.notes.len()
            && let Some(notes) = try_boxed(count, Note::default)
        {
            self.notes = notes;
        }
    }
}
