//! The table behind locks: one mutex for each shard.
//!
//! A stack locks its shards in the order of their indices, and nobody else waits for a lock while
//! holding another, so nothing can deadlock.

use alloc::{boxed::Box, vec::Vec};
use core::sync::atomic::AtomicIsize;
use core::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use super::engine::{Call, Engine, Parts};
use super::shared_refusals::SharedRefusals;
use crate::algorithm::memory::Budget;
use crate::charge::Spending;
use crate::clock::Clock;
use crate::config::Config;
use crate::decision::Decision;
use crate::decisions::Decisions;
use crate::request::{Ask, MAX_STACK};
use crate::stats::Stats;
use crate::step::Stepped;
use crate::step::partition::Partition;
use crate::step::stack::{Keeper, Limit, Stack};
use crate::sync::{AtomicU64, lock, lock_patiently};
use crate::table::shard::Shard;
use crate::table::shard_of;
use crate::table::slot::Slot;

/// Keeps a value off the cache lines of its neighbours.
#[repr(align(64))]
struct Aligned<T>(T);

/// A `Budget` for many threads. Each call works on a copy, and adds what it changed.
#[derive(Default)]
#[repr(align(64))]
struct SharedBudget {
    spare: AtomicIsize,
    coarsened: AtomicU64,
}

pub(crate) struct LockedTable {
    pub(super) engine: Engine,
    shards: Box<[Aligned<Mutex<Shard>>]>,
    refusals: SharedRefusals,
    budget: SharedBudget,
    /// One snapshot at a time can watch the shards for moves.
    snapshotting: Mutex<()>,
}

impl LockedTable {
    pub(crate) fn new(config: Config) -> Self {
        Self::assemble(Parts::new(config, 0))
    }

    pub(super) fn assemble(Parts { engine, shards, budget }: Parts) -> Self {
        let refusals = SharedRefusals::new(&engine.config);
        let shards = shards.into_iter().map(|shard| Aligned(Mutex::new(shard))).collect();
        let shared = SharedBudget::default();
        shared.spare.store(budget.spare, Relaxed);
        shared.coarsened.store(budget.coarsened, Relaxed);
        Self { engine, shards, refusals, budget: shared, snapshotting: Mutex::new(()) }
    }

    #[inline(always)]
    fn lock(&self, index: usize) -> MutexGuard<'_, Shard> {
        lock_patiently(&self.shards[index].0)
    }

    #[inline(always)]
    fn with_budget<T>(&self, work: impl FnOnce(&mut Budget) -> T) -> T {
        let SharedBudget { spare, coarsened } = &self.budget;
        let before = Budget { spare: spare.load(Relaxed), coarsened: 0 };
        let mut after = before;
        let result = work(&mut after);
        if after != before {
            spare.fetch_add(after.spare - before.spare, Relaxed);
            coarsened.fetch_add(after.coarsened, Relaxed);
        }
        result
    }

    /// Decides one limit. `clock` is read again only as `needs_fresh_time` explains.
    #[inline(always)]
    pub(super) fn decide(
        &self,
        digest: u64,
        ask: &Ask<'_>,
        now: u64,
        clock: &dyn Clock,
    ) -> Decision {
        if let Some(refusal) =
            self.refusals.get(digest).and_then(|note| note.refusal(digest, ask, now))
        {
            return refusal;
        }
        let mut shard = self.lock(shard_of(digest, self.shards.len()));
        // Made anew for each path, so that the usual one can keep it in registers.
        let call = || Call { digest, ask: *ask, now, may_acquire: true };
        match call().try_decide(&mut shard, &mut &self.refusals) {
            Some(decision) => decision,
            None => self.decide_unusual(shard, call(), clock),
        }
    }

    #[inline(never)]
    fn decide_unusual(
        &self,
        mut shard: MutexGuard<'_, Shard>,
        mut call: Call<'_>,
        clock: &dyn Clock,
    ) -> Decision {
        if needs_fresh_time(&shard, call.now) {
            call.now = clock.now().as_nanos();
        }
        let (done, to_tidy) = self.step(&mut shard, &call);
        drop(shard);
        if let Some(index) = to_tidy {
            self.tidy(index, call.now);
        }
        done.decision
    }

    /// Steps a partition of a locked shard, and gives the shard to tidy if it is time to.
    #[inline(always)]
    fn step(&self, shard: &mut Shard, call: &Call<'_>) -> (Stepped, Option<usize>) {
        self.with_budget(|budget| {
            let done = call.step(shard, budget, &mut &self.refusals);
            let to_tidy = self.engine.due_for_tidying(shard, budget).filter(|_| done.wrote);
            (done, to_tidy)
        })
    }

    #[inline(never)]
    fn tidy(&self, index: usize, now: u64) {
        if let Ok(mut shard) = self.shards[index].0.try_lock() {
            self.with_budget(|budget| shard.tidy(now, budget));
        }
    }

    /// Decides a stack, whose partitions' low 64 bits are their digests.
    #[inline]
    pub(crate) fn decide_stack(
        &self,
        stack: &Stack<'_>,
        clock: impl Fn() -> u64,
        decisions: &mut Decisions,
    ) {
        let now = clock();
        let mut held = Held {
            table: self,
            shards: const { [const { None }; MAX_STACK] },
            ranks: [0; MAX_STACK],
            now,
            to_tidy: None,
        };
        let indices = || {
            let index = |&partition: &u128| shard_of(partition as u64, self.shards.len());
            stack.partitions().iter().map(index)
        };
        // Counting ranks sorts the shards without a branch that the processor could mispredict.
        let mut in_order = [None; MAX_STACK];
        for (rank, index) in held.ranks.iter_mut().zip(indices()) {
            *rank = indices().map(|other| u8::from(other < index)).sum();
            in_order[usize::from(*rank)] = Some(index);
        }
        for (guard, index) in held.shards.iter_mut().zip(&in_order[..indices().len()]) {
            *guard = index.map(|index| self.lock(index));
            if guard.as_ref().is_some_and(|shard| needs_fresh_time(shard, held.now)) {
                held.now = clock();
            }
        }
        stack.run(&mut held, decisions);
        held.shards[..indices().len()].fill_with(|| None);
        if let Some(index) = held.to_tidy {
            self.tidy(index, held.now);
        }
    }

    /// Answers one limit of a stack, and changes nothing.
    pub(crate) fn look_at(&self, limit: &Limit<'_>, now: u64) -> Decision {
        let call = Call::of(limit, now, false);
        call.look(&self.lock(shard_of(call.digest, self.shards.len())))
    }

    /// The nanoseconds until a partition is idle.
    pub(crate) fn busy_for(&self, digest: u64, now: u64) -> u64 {
        let shard = self.lock(shard_of(digest, self.shards.len()));
        shard.get(digest).map_or(0, |(partition, _)| partition.idle_at().saturating_sub(now))
    }

    /// Replaces a partition by a copy of one that is kept elsewhere, and voids charges on the old one.
    pub(crate) fn overwrite(&self, digest: u64, partition: &Partition, now: u64) {
        let index = shard_of(digest, self.shards.len());
        let mut shard = self.lock(index);
        let to_tidy = self.with_budget(|budget| {
            let (generation, place) = (shard.new_generation(), shard.find(digest));
            if let Some(place) = place {
                let (old, mut memory) = shard.open(place, budget);
                old.clear(&mut memory);
            }
            // A copy that was written by a faster clock is moved to this one.
            let mut copy = partition.copy_at(partition.latest.min(now), &mut shard.memory(budget));
            copy.counter_mut().set_generation(generation);
            match place {
                Some(place) => {
                    *shard.open(place, budget).0 = copy;
                    shard.lower_idle_bound(place);
                }
                None if copy.is_unused() => {}
                None => _ = shard.insert(Slot { digest, partition: copy }, now, budget),
            }
            self.engine.due_for_tidying(&mut shard, budget)
        });
        drop(shard);
        if let Some(index) = to_tidy {
            self.tidy(index, now);
        }
    }

    pub(super) fn stats(&self, now: u64) -> Stats {
        let budget = Budget { spare: 0, coarsened: self.budget.coarsened.load(Relaxed) };
        let stats = self.engine.stats(|index| self.lock(index), budget, now);
        let own = size_of_val(&*self.shards) + self.refusals.bytes();
        Stats { bytes: stats.bytes + own, ..stats }
    }

    pub(super) fn snapshot(&self, now: u64) -> Vec<u8> {
        let _alone = lock(&self.snapshotting);
        let moved = |index, watch: bool| {
            // With room for a few, a limiter that must not allocate on a request seldom has to.
            let next = watch.then(|| Vec::with_capacity(256));
            core::mem::replace(&mut self.lock(index).moved, next).unwrap_or_default()
        };
        self.engine.snapshot(|index| self.lock(index), moved, now)
    }
}

/// Whether a thread's time is older than a partition that the shard has forgotten as idle. At that
/// time its permits were still out, so counting it afresh would let too many pass.
#[inline]
fn needs_fresh_time(shard: &Shard, now: u64) -> bool {
    now < shard.forgot_at
}

/// The locked shards of a stack.
struct Held<'a> {
    table: &'a LockedTable,
    /// By rank. Places that share a shard share a rank, which leaves the next one empty.
    shards: [Option<MutexGuard<'a, Shard>>; MAX_STACK],
    /// For each place, how many others have a shard with a lower index.
    ranks: [u8; MAX_STACK],
    now: u64,
    to_tidy: Option<usize>,
}

impl Held<'_> {
    #[inline(always)]
    fn shard(&mut self, place: usize) -> &mut Shard {
        let guard = &mut self.shards[usize::from(self.ranks[place])];
        guard.as_mut().expect("every shard of the stack is locked")
    }
}

impl Keeper for Held<'_> {
    #[inline(always)]
    fn passes(&mut self, place: usize, limit: &Limit<'_>) -> bool {
        let call = Call::of(limit, self.now, false);
        call.passes(self.shard(place))
    }

    #[inline(always)]
    fn step(&mut self, place: usize, limit: &Limit<'_>, may_acquire: bool) -> Decision {
        let (table, call) = (self.table, Call::of(limit, self.now, may_acquire));
        let (shard, mut to_tidy) = (self.shard(place), None);
        let done = call.try_step(shard, &mut &table.refusals).unwrap_or_else(|| {
            let (done, due) = table.step(shard, &call);
            to_tidy = due;
            done
        });
        self.to_tidy = self.to_tidy.or(to_tidy);
        done.decision
    }

    fn spending(&mut self, place: usize, limit: &Limit<'_>) -> Spending {
        Call::of(limit, self.now, false).spending(self.shard(place))
    }
}

#[cfg(test)]
mod tests {
    use super::{Ask, Call, Config, LockedTable};
    use crate::{ManualClock, Operation, Policy};

    const DIGEST: u64 = 0x5a5a_5a5a_5a5a_5a5a;

    fn table() -> (LockedTable, Policy) {
        (LockedTable::new(Config::with_seed(1).capacity(10)), "2/100ns name=a".parse().unwrap())
    }

    #[test]
    fn a_spent_key_is_refused_without_its_lock_for_as_long_as_it_is_spent() {
        let (table, two) = table();
        let ask = Ask::new(&two, Operation::Acquire, 1);
        let decide = |now| table.decide(DIGEST, &ask, now, &ManualClock::new());
        let recall = |digest, now| table.refusals.get(digest)?.refusal(digest, &ask, now);
        let [_, _, refusal] = [1_000, 1_000, 1_010].map(decide);
        assert_eq!(recall(DIGEST, 1_010), Some(refusal));
        let known = [999, 1_000, 1_099, 1_100].map(|now| recall(DIGEST, now).is_some());
        assert_eq!(known, [false, true, true, false]);
        assert!((0..64).all(|bit| recall(DIGEST ^ 1 << bit, 1_010).is_none()));

        // The call that takes the last permit is enough to make it known.
        let known = [1_200, 1_200].map(|now| (decide(now), recall(DIGEST, now)).1.is_some());
        assert_eq!(known, [false, true]);
    }

    #[test]
    fn an_admission_and_a_refusal_of_a_known_key_are_usual_calls() {
        let (table, two) = table();
        let ask = Ask::new(&two, Operation::Acquire, 1);
        let _ = table.decide(DIGEST, &ask, 0, &ManualClock::new());
        let call = Call { digest: DIGEST, ask, now: 1, may_acquire: true };
        let wrote = [(); 2].map(|()| {
            call.try_step(&mut table.lock(0), &mut &table.refusals).map(|done| done.wrote)
        });
        assert_eq!(wrote, [Some(true), Some(false)]);
    }
}
