//! A shard's main slots, in groups of eight.
//!
//! A digest chooses a home slot, and a second group in case the home's group is full. So a search
//! reads at most two words of tags, and usually one slot.

use alloc::boxed::Box;
use core::mem;

use super::slot::{Slot, is_idle};
use super::tags::{Tags, VACANT, WAYS, tag_of};
use crate::algorithm::memory::try_boxed;
use crate::divisor::scale;

#[derive(Clone, Copy)]
struct Group {
    tags: Tags,
    /// No partition here is idle before this time, so until then nobody needs to look at them.
    all_busy_until: u64,
}

#[derive(Default)]
pub(super) struct Groups {
    groups: Box<[Group]>,
    slots: Box<[Slot]>,
}

/// A search for a slot: the time by which partitions must be idle to give theirs up, if any may,
/// and who is to hear the digest of each partition that moves.
pub(super) struct Search<'a> {
    pub(super) now: Option<u64>,
    pub(super) moved: &'a mut dyn FnMut(u64),
}

impl Groups {
    /// This many vacant groups, or `None` if the allocator has no room.
    pub(super) fn with_count(count: usize) -> Option<Self> {
        let groups =
            try_boxed(count, || Group { tags: Tags::default(), all_busy_until: u64::MAX })?;
        Some(Self { groups, slots: try_boxed(count * WAYS, || Slot::VACANT)? })
    }

    pub(super) fn count(&self) -> usize {
        self.groups.len()
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.groups) + size_of_val(&*self.slots)
    }

    /// It goes by the low half of the digest, since the high half chose the shard.
    #[inline(always)]
    fn home(&self, digest: u64) -> usize {
        ((u64::from(digest as u32) * self.slots.len() as u64) >> 32) as usize
    }

    #[inline(always)]
    fn choices(&self, digest: u64) -> [usize; 2] {
        let (count, first) = (self.groups.len(), self.home(digest) / WAYS);
        // Mixed again, so that regular keys which crowd one choice do not crowd the other.
        let mixed = digest.swap_bytes().wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let second = first + 1 + scale(mixed, count.saturating_sub(1) as u64) as usize;
        [first, second.min(second.wrapping_sub(count))]
    }

    /// The slot that has this digest. Vacant slots have the digest zero, and are never found.
    #[inline(always)]
    pub(super) fn find(&self, digest: u64) -> Option<usize> {
        let home = self.home(digest);
        // Most are at home, and then the processor need not wait for the tags.
        if self.slots.get(home)?.digest == digest && digest != 0 {
            return Some(home);
        }
        self.find_in(home / WAYS, digest).or_else(
            #[inline(always)]
            || self.find_in(self.choices(digest)[1], digest),
        )
    }

    #[inline(always)]
    fn find_in(&self, group: usize, digest: u64) -> Option<usize> {
        for way in self.groups[group].tags.candidates(tag_of(digest)) {
            let index = group * WAYS + way;
            if self.slots[index].digest == digest && self.get(index).is_some() {
                return Some(index);
            }
        }
        None
    }

    /// The slot at any index below `count() * WAYS`, unless it is vacant.
    #[inline(always)]
    pub(super) fn get(&self, index: usize) -> Option<&Slot> {
        (self.groups[index / WAYS].tags.get(index % WAYS) != VACANT).then(|| &self.slots[index])
    }

    #[inline(always)]
    pub(super) fn slot(&mut self, index: usize) -> &mut Slot {
        &mut self.slots[index]
    }

    /// Takes note that a partition may fall idle sooner than it would have.
    #[inline(always)]
    pub(super) fn lower_idle_bound(&mut self, index: usize) {
        let bound = &mut self.groups[index / WAYS].all_busy_until;
        *bound = self.slots[index].partition.idle_at().min(*bound);
    }

    /// Fills a slot that `room` gave, and returns what it held.
    #[inline(always)]
    pub(super) fn put(&mut self, index: usize, slot: Slot) -> Slot {
        self.groups[index / WAYS].tags.set(index % WAYS, tag_of(slot.digest));
        let old = mem::replace(&mut self.slots[index], slot);
        self.lower_idle_bound(index);
        old
    }

    #[inline]
    pub(super) fn take(&mut self, index: usize) -> Slot {
        self.groups[index / WAYS].tags.set(index % WAYS, VACANT);
        mem::replace(&mut self.slots[index], Slot::VACANT)
    }

    /// A vacant or idle slot for a digest. If both of its groups are busy, a chain of up to `moves`
    /// others each move to their other group.
    #[inline(always)]
    pub(super) fn room(
        &mut self,
        digest: u64,
        moves: u32,
        search: &mut Search<'_>,
    ) -> Option<usize> {
        let home = self.home(digest);
        let is_full = self.groups.get(home / WAYS)?.tags.candidates(VACANT).next().is_none();
        // An idle partition may be asked for again, so it stays for as long as there are vacancies.
        let gives_way = |now| is_full && is_idle(self.slots[home].partition.idle_at(), now);
        if self.get(home).is_none() || search.now.is_some_and(gives_way) {
            return Some(home);
        }
        self.room_elsewhere(digest, moves, search)
    }

    fn room_elsewhere(
        &mut self,
        digest: u64,
        moves: u32,
        search: &mut Search<'_>,
    ) -> Option<usize> {
        let (choices, home) = (self.choices(digest), self.home(digest));
        let Some(free) = self.free_slot(choices[0], search.now) else {
            let mut tries = (1..=moves).flat_map(|moves| choices.map(|group| (group, moves)));
            let second = self.free_slot(choices[1], search.now);
            return second
                .or_else(|| tries.find_map(|(group, moves)| self.vacate(group, moves, search)));
        };
        // A partition that is not at home loses nothing by making way for one that would be.
        let is_guest = self.home(self.slots[home].digest) != home;
        Some(if is_guest { self.swap_into(home, free, search) } else { free })
    }

    /// A vacant slot of a group, or else an idle one.
    #[inline]
    fn free_slot(&mut self, group: usize, now: Option<u64>) -> Option<usize> {
        let vacant = self.groups[group].tags.candidates(VACANT).next();
        vacant.map(|way| group * WAYS + way).or_else(|| self.idle_slot(group, now?, |_| true))
    }

    /// An idle partition of a group that is `wanted`. If there is none, the group learns when the
    /// first can be.
    #[inline]
    pub(super) fn idle_slot(
        &mut self,
        group: usize,
        now: u64,
        wanted: impl Fn(&Slot) -> bool,
    ) -> Option<usize> {
        if !is_idle(self.groups[group].all_busy_until, now) {
            return None;
        }
        let mut earliest = u64::MAX;
        for index in group * WAYS..(group + 1) * WAYS {
            let Some(slot) = self.get(index) else { continue };
            let idle_at = slot.partition.idle_at();
            if is_idle(idle_at, now) && wanted(slot) {
                return Some(index);
            }
            earliest = earliest.min(idle_at);
        }
        self.groups[group].all_busy_until = earliest;
        None
    }

    /// Frees a slot of a full group, by moving one of its partitions to that partition's other group.
    fn vacate(&mut self, group: usize, moves: u32, search: &mut Search<'_>) -> Option<usize> {
        (group * WAYS..(group + 1) * WAYS).find_map(|index| {
            let [first, second] = self.choices(self.slots[index].digest);
            let other = if first == group { second } else { first };
            let free = match moves {
                1 => self.free_slot(other, search.now)?,
                _ => self.vacate(other, moves - 1, search)?,
            };
            Some(self.swap_into(index, free, search))
        })
    }

    /// Swaps a partition with a free slot, and gives the index at which that slot now is.
    fn swap_into(&mut self, index: usize, free: usize, search: &mut Search<'_>) -> usize {
        (search.moved)(self.slots[index].digest);
        let slot = self.take(index);
        self.slots[index] = self.put(free, slot);
        index
    }
}
