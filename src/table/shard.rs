//! One shard: finding a partition, giving a newcomer a slot, and growing.

use alloc::{boxed::Box, vec::Vec};
use core::mem;

use super::groups::{Groups, Search};
use super::overflow::Overflow;
use super::shard_count;
use super::slot::{Slot, is_idle};
use super::tags::WAYS;
use crate::algorithm::memory::{Budget, Stock};
use crate::config::Config;
use crate::stats::Stats;
use crate::step::partition::{Memory, Partition, Stocks};

/// Main slots for each hundred of capacity. The extra ones absorb the chance differences between
/// shards, and keep a free slot within two moves of every newcomer.
const SLOTS_PER_HUNDRED: usize = 116;
/// More than a stack holds.
const MIN_OVERFLOW: usize = 16;
/// Moving partitions to make room is likely to fail again, so this many newcomers then skip it.
const MOVE_SKIPS: u16 = 256;
/// Odd, so that generations repeat only after 2^32 newcomers, and far from what resets add.
const GENERATION_STEP: u32 = 0x9e37_79b9;

/// Where a partition is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Main(usize),
    Overflow(usize),
}

// The order keeps what every call reads in the same cache line as the shard's lock.
#[repr(C)]
pub(crate) struct Shard {
    main: Groups,
    stocks: Option<Box<Stocks>>,
    /// Counts calls down, so that the limiter can tidy now and then.
    pub(crate) until_tidying: u32,
    generation: u32,
    most_groups: usize,
    overflow: Box<Overflow>,
    move_skips: u16,
    /// The group that `tidy` looks at next.
    hand: usize,
    /// Every idle partition that has been forgotten was idle by this time.
    pub(crate) forgot_at: u64,
    evictions: u64,
    /// While a snapshot walks the shard, the digests of partitions that moved.
    pub(crate) moved: Option<Vec<u64>>,
}

impl Shard {
    /// The shard at `index` of a table. Unless memory is to be preallocated, it has no slots yet.
    pub(crate) fn new(config: &Config, index: usize, first_generation: u32) -> Self {
        let shards = shard_count(config.capacity);
        let share = config.capacity.div_ceil(shards);
        let most_groups = (share * SLOTS_PER_HUNDRED).div_ceil(100 * WAYS) + 1;
        let spare = ((config.capacity / 8 + index) / shards).max(MIN_OVERFLOW);
        let (mut main, mut overflow, mut stocks) =
            (Groups::default(), Box::new(Overflow::new(spare)), None);
        if let Some(entries) = config.preallocated {
            // One more than the slots, because a newcomer is stepped before it has a slot.
            let count = most_groups * WAYS + spare + 1;
            let reserved = Groups::with_count(most_groups).filter(|_| overflow.reserve());
            main = reserved.expect("there is not enough memory to preallocate this capacity");
            stocks = Some(Box::new(Stocks {
                logs: Stock::new(count, 2 * entries),
                penalties: Stock::new(count, 1),
            }));
        }
        let (generation, moved) = (first_generation, None);
        Self {
            main,
            stocks,
            until_tidying: 0,
            generation,
            most_groups,
            overflow,
            move_skips: 0,
            hand: 0,
            forgot_at: 0,
            evictions: 0,
            moved,
        }
    }

    #[inline(always)]
    pub(crate) fn find(&self, digest: u64) -> Option<Place> {
        self.main
            .find(digest)
            .map(Place::Main)
            .or_else(|| self.overflow.find(digest).map(Place::Overflow))
    }

    /// A partition in the main slots.
    #[inline(always)]
    pub(crate) fn in_main(&mut self, digest: u64) -> Option<&mut Partition> {
        self.main.find(digest).map(|index| &mut self.main.slot(index).partition)
    }

    /// A partition, without counting it as seen.
    #[inline]
    pub(crate) fn get(&self, digest: u64) -> Option<(&Partition, Place)> {
        let place = self.find(digest)?;
        let slot = match place {
            Place::Main(index) => self.main.get(index)?,
            Place::Overflow(index) => &self.overflow.slots()[index],
        };
        Some((&slot.partition, place))
    }

    /// A partition to change, which counts as seeing it, and the memory that it may use.
    #[inline(always)]
    pub(crate) fn open<'a>(
        &'a mut self,
        place: Place,
        budget: &'a mut Budget,
    ) -> (&'a mut Partition, Memory<'a>) {
        let slot = match place {
            Place::Main(index) => self.main.slot(index),
            Place::Overflow(index) => self.overflow.touch(index),
        };
        (&mut slot.partition, Memory::new(budget, self.stocks.as_deref_mut()))
    }

    pub(crate) fn memory<'a>(&'a mut self, budget: &'a mut Budget) -> Memory<'a> {
        Memory::new(budget, self.stocks.as_deref_mut())
    }

    /// Takes note that a partition may fall idle sooner than it would have.
    pub(crate) fn lower_idle_bound(&mut self, place: Place) {
        if let Place::Main(index) = place {
            self.main.lower_idle_bound(index);
        }
    }

    /// A generation that no partition here has had lately.
    pub(crate) fn new_generation(&mut self) -> u32 {
        self.generation = self.generation.wrapping_add(GENERATION_STEP);
        self.generation
    }

    /// The next of a sequence of numbers that spreads evenly over all 64 bits.
    pub(crate) fn next_random(&mut self) -> u64 {
        u64::from(self.new_generation()) << 32
    }

    /// Gives a newcomer a slot, and tells whether that is in the overflow area. No busy partition
    /// leaves the main slots for it.
    #[inline(always)]
    pub(crate) fn insert(&mut self, slot: Slot, now: u64, budget: &mut Budget) -> bool {
        let room = self.room(slot.digest, Some(now), budget);
        self.put(room, slot, now, budget);
        room.is_none()
    }

    /// Fills a main slot that `room` gave, or else one in the overflow area, and forgets what it held.
    #[inline(always)]
    fn put(&mut self, room: Option<usize>, slot: Slot, now: u64, budget: &mut Budget) {
        if let Some(index) = room {
            let old = self.main.put(index, slot);
            self.forget(old, now, budget);
        } else if let Some(old) = self.overflow.insert(slot, now) {
            self.forget(old, now, budget);
        }
    }

    /// Gives a restored partition a slot if that costs no other its own, and tells whether it did.
    pub(crate) fn adopt(
        &mut self,
        digest: u64,
        partition: &Partition,
        budget: &mut Budget,
    ) -> bool {
        let room = self.room(digest, None, budget);
        let fits = room.is_some() || !self.overflow.is_full();
        if fits {
            let slot = Slot {
                digest,
                partition: partition.copy_at(partition.latest, &mut self.memory(budget)),
            };
            self.put(room, slot, 0, budget);
        }
        fits
    }

    /// Moves a partition out of the overflow area if the main slots have room by now.
    pub(crate) fn promote(&mut self, place: Place, now: u64, budget: &mut Budget) -> Place {
        let Place::Overflow(index) = place else { return place };
        let digest = self.overflow.slots()[index].digest;
        let Some(room) = self.search(digest, Some(now), 0) else { return place };
        let slot = self.take_from_overflow(index);
        note_move(&mut self.moved, digest);
        self.put(Some(room), slot, now, budget);
        Place::Main(room)
    }

    fn take_from_overflow(&mut self, index: usize) -> Slot {
        let slot = self.overflow.remove(index);
        if let Some(last) = self.overflow.slots().get(index) {
            note_move(&mut self.moved, last.digest);
        }
        slot
    }

    #[inline]
    fn search(&mut self, digest: u64, now: Option<u64>, moves: u32) -> Option<usize> {
        self.main.room(
            digest,
            moves,
            &mut Search { now, moved: &mut |digest| note_move(&mut self.moved, digest) },
        )
    }

    /// A free main slot, for which the shard grows if it must and can.
    #[inline(always)]
    fn room(&mut self, digest: u64, now: Option<u64>, budget: &mut Budget) -> Option<usize> {
        loop {
            let can_grow = self.main.count() < self.most_groups;
            let moves = if can_grow {
                1
            } else if self.move_skips == 0 {
                2
            } else {
                0
            };
            let room = self.search(digest, now, moves);
            if room.is_some() || !can_grow {
                if room.is_none() {
                    self.move_skips = self
                        .move_skips
                        .checked_sub(1)
                        .unwrap_or(MOVE_SKIPS.min(self.most_groups as u16 / 2));
                }
                return room;
            }
            self.grow(budget)?;
        }
    }

    /// Moves every partition to about twice as many slots. `None` if the allocator has no room.
    #[cold]
    fn grow(&mut self, budget: &mut Budget) -> Option<()> {
        // Halving from the largest size makes the last step land on it.
        let sizes = (0..usize::BITS).map(|halvings| self.most_groups.div_ceil(1 << halvings));
        let larger =
            Groups::with_count(sizes.take_while(|&size| size > self.main.count()).last()?)?;
        let mut old = mem::replace(&mut self.main, larger);
        for index in 0..old.count() * WAYS {
            if old.get(index).is_some() {
                let slot = old.take(index);
                let room =
                    self.main.room(slot.digest, 2, &mut Search { now: None, moved: &mut |_| {} });
                self.put(room, slot, 0, budget);
            }
        }
        Some(())
    }

    #[inline(always)]
    fn forget(&mut self, mut slot: Slot, now: u64, budget: &mut Budget) {
        let idle_at = slot.partition.idle_at();
        if is_idle(idle_at, now) {
            self.forgot_at = self.forgot_at.max(idle_at);
        } else {
            self.evictions += 1;
        }
        slot.partition.clear(&mut self.memory(budget));
    }

    /// Forgets the idle partitions of one group that hold heap memory, and one of the overflow area.
    pub(crate) fn tidy(&mut self, now: u64, budget: &mut Budget) {
        // The call that tidies may have just left its own partition idle, and it must keep its time.
        let Some(now) = now.checked_sub(1) else { return };
        self.hand = self.hand.wrapping_add(1);
        if let Some(group) = self.hand.checked_rem(self.main.count()) {
            while let Some(index) =
                self.main.idle_slot(group, now, |slot| slot.partition.heap_bytes() > 0)
            {
                let slot = self.main.take(index);
                self.forget(slot, now, budget);
            }
        }
        if let Some(index) = self.hand.checked_rem(self.overflow.slots().len())
            && is_idle(self.overflow.slots()[index].partition.idle_at(), now)
        {
            let slot = self.take_from_overflow(index);
            self.forget(slot, now, budget);
        }
    }

    /// How many main slots there are. It changes when the shard grows.
    pub(crate) fn main_slots(&self) -> usize {
        self.main.count() * WAYS
    }

    /// The next partition from `position` on, main slots first, and the position after it.
    pub(crate) fn next_slot(&self, position: usize) -> Option<(&Slot, usize)> {
        let main = (position..self.main_slots())
            .find_map(|index| Some((self.main.get(index)?, index + 1)));
        let position = position.max(self.main_slots());
        main.or_else(|| {
            Some((self.overflow.slots().get(position - self.main_slots())?, position + 1))
        })
    }

    /// Adds what the shard takes and has lost, leaving out its partitions.
    pub(crate) fn tally(&self, stats: &mut Stats) {
        let stocks = self.stocks.as_ref().map_or(0, |stocks| {
            size_of::<Stocks>() + stocks.logs.bytes() + stocks.penalties.bytes()
        });
        stats.bytes += self.main.bytes() + self.overflow.bytes() + stocks;
        stats.evictions += self.evictions;
    }
}

fn note_move(moved: &mut Option<Vec<u64>>, digest: u64) {
    if let Some(moved) = moved
        && moved.try_reserve(1).is_ok()
    {
        moved.push(digest);
    }
}
