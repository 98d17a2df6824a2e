//! What both limiters do once they have a shard to themselves.

use alloc::vec::Vec;

use super::refusals::{Note, Refusals};
use crate::algorithm::memory::Budget;
use crate::charge::Spending;
use crate::config::Config;
use crate::decision::{Decision, Reason};
use crate::divisor::scale;
use crate::hash::universal::Hasher;
use crate::key::Key;
use crate::policy::Policy;
use crate::request::{Ask, Operation, Request};
use crate::step::counter::Counter;
use crate::step::partition::Partition;
use crate::step::stack::{Limit, Stack};
use crate::step::{Stepped, look, step, try_step};
use crate::table::shard::{Place, Shard};
use crate::table::shard_count;
use crate::table::slot::Slot;

/// One call in this many also tidies, so idle partitions give their logs back in passing.
const TIDY_EVERY: u32 = 256;
/// A call that takes heap memory counts as this many, since it leaves something to tidy one day.
const ALLOCATION_WEIGHT: u32 = 32;

/// The parts of a limiter that never change.
pub(super) struct Engine {
    hasher: Hasher,
    pub(super) config: Config,
    pub(super) shards: usize,
    /// How many restores lie between this limiter and the first of its line.
    pub(super) restores: u64,
    pub(super) left_out: usize,
}

/// A new or restored limiter, before it is given to one owner or to many threads.
pub(super) struct Parts {
    pub(super) engine: Engine,
    pub(super) shards: Vec<Shard>,
    pub(super) budget: Budget,
}

impl Parts {
    pub(super) fn new(config: Config, restores: u64) -> Self {
        let (hasher, count) = (Hasher::new(config.seed), shard_count(config.capacity));
        // A restored limiter must not repeat generations, or void charges would work again.
        let first_generation = hasher.finish(1, restores) as u32;
        let shards = (0..count).map(|index| Shard::new(&config, index, first_generation)).collect();
        let budget = Budget {
            spare: config.log_budget.min(Budget::UNLIMITED.spare as usize) as isize,
            coarsened: 0,
        };
        Self {
            engine: Engine { hasher, config, shards: count, restores, left_out: 0 },
            shards,
            budget,
        }
    }
}

impl Engine {
    #[inline(always)]
    pub(super) fn digest(&self, key: &Key<'_>, ask: &Ask<'_>) -> u64 {
        match ask.receipt {
            Some(receipt) => receipt.partition as u64,
            None => key.digest(&self.hasher, ask.policy.identity),
        }
    }

    #[inline(always)]
    pub(super) fn stack<'a>(&self, requests: &'a [Request<'a>], charging: bool) -> Stack<'a> {
        Stack::new(requests, charging, |request| self.digest(&request.key, &request.ask).into())
    }

    /// After a write to `shard`, the shard to tidy, if it is time to. With the budget nearly spent,
    /// it always is.
    #[inline(always)]
    pub(super) fn due_for_tidying(&self, shard: &mut Shard, budget: &Budget) -> Option<usize> {
        let short = budget.spare < (self.config.log_budget / 8) as isize;
        (shard.until_tidying == 0 || short).then(|| {
            shard.until_tidying = TIDY_EVERY;
            scale(shard.next_random(), self.shards as u64) as usize
        })
    }
}

/// One limit's call on a shard.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub(super) digest: u64,
    pub(super) ask: Ask<'a>,
    pub(super) now: u64,
    pub(super) may_acquire: bool,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(super) fn of(limit: &Limit<'a>, now: u64, may_acquire: bool) -> Self {
        Self { digest: limit.partition as u64, ask: limit.ask, now, may_acquire }
    }

    /// Answers the request, and changes nothing.
    pub(super) fn look(&self, shard: &Shard) -> Decision {
        let Some((partition, place)) = shard.get(self.digest) else {
            return look(&Partition::new(0), &self.ask, self.now);
        };
        Decision {
            overflow: matches!(place, Place::Overflow(_)),
            ..look(partition, &self.ask, self.now)
        }
    }

    /// Whether the limit would let the request pass. It changes nothing.
    #[inline(always)]
    pub(super) fn passes(&self, shard: &mut Shard) -> bool {
        let peek = Ask::new(self.ask.policy, Operation::Peek, self.ask.cost);
        let usual = shard
            .in_main(self.digest)
            .and_then(|partition| try_step(partition, &peek, self.now, false));
        !self.ask.operation.can_be_refused()
            || usual.map_or_else(|| self.look(shard), |own| own.decision).is_allowed()
    }

    /// The usual call on a partition in the main slots, as `try_step` describes it. When it is the
    /// shard's turn to tidy, no call is usual.
    #[inline(always)]
    pub(super) fn try_step(
        &self,
        shard: &mut Shard,
        refusals: &mut impl Refusals,
    ) -> Option<Stepped> {
        shard.until_tidying = shard.until_tidying.checked_sub(1)?;
        let done = try_step(shard.in_main(self.digest)?, &self.ask, self.now, self.may_acquire)?;
        if done.wrote {
            refusals.set(self.digest, Note::after(self.digest, self.ask.policy, &done.decision));
        }
        Some(done)
    }

    /// `try_step` for a call of one limit, which no note has answered. If the key turns out to be
    /// spent, it gets a note for next time.
    #[inline(always)]
    pub(super) fn try_decide(
        &self,
        shard: &mut Shard,
        refusals: &mut impl Refusals,
    ) -> Option<Decision> {
        let decision = self.try_step(shard, refusals)?.decision;
        if decision.reason == Some(Reason::OverLimit) && decision.used == decision.limit {
            note_spent(self.digest, self.ask.policy, shard, refusals);
        }
        Some(decision)
    }

    /// Any call.
    #[inline(always)]
    pub(super) fn step(
        &self,
        shard: &mut Shard,
        budget: &mut Budget,
        refusals: &mut impl Refusals,
    ) -> Stepped {
        let done = match shard.find(self.digest) {
            Some(place) => self.step_known(place, shard, budget),
            None => self.step_newcomer(shard, budget),
        };
        if done.wrote {
            refusals.set(self.digest, Note::default());
        }
        done
    }

    #[inline(always)]
    fn step_known(&self, place: Place, shard: &mut Shard, budget: &mut Budget) -> Stepped {
        let place = shard.promote(place, self.now, budget);
        let (partition, mut memory) = shard.open(place, budget);
        let held = partition.heap_bytes();
        let mut done = step(partition, &self.ask, self.now, self.may_acquire, &mut memory);
        if partition.heap_bytes() > held {
            shard.until_tidying = shard.until_tidying.saturating_sub(ALLOCATION_WEIGHT);
        }
        done.decision.overflow = matches!(place, Place::Overflow(_));
        if !self.ask.operation.acquires() {
            shard.lower_idle_bound(place);
        }
        done
    }

    /// A newcomer gets a slot only if the call leaves it something to remember, so a refused stack
    /// evicts nobody.
    #[inline(always)]
    fn step_newcomer(&self, shard: &mut Shard, budget: &mut Budget) -> Stepped {
        let Self { ref ask, now, may_acquire, .. } = *self;
        let generation = shard.new_generation();
        // With an empty counter in place, most first calls are usual ones.
        let mut partition =
            Partition::with_counter(0, Counter::empty(generation, &ask.policy.rate));
        let mut done = try_step(&mut partition, ask, now, may_acquire).unwrap_or_else(|| {
            partition = Partition::new(generation);
            shard.until_tidying = shard.until_tidying.saturating_sub(ALLOCATION_WEIGHT);
            step(&mut partition, ask, now, may_acquire, &mut shard.memory(budget))
        });
        if done.wrote && !partition.is_unused() {
            done.decision.overflow =
                shard.insert(Slot { digest: self.digest, partition }, self.now, budget);
        }
        done
    }

    /// What a refund will need to know of the admission that this call has just made.
    pub(super) fn spending(&self, shard: &Shard) -> Spending {
        let unused = Partition::new(0);
        shard.get(self.digest).map_or(&unused, |(partition, _)| partition).spending(self.ask.cost)
    }
}

/// The note must also be right for calls with an earlier time, so it goes by the partition's
/// latest write.
#[inline(never)]
fn note_spent(digest: u64, policy: &Policy, shard: &mut Shard, refusals: &mut impl Refusals) {
    let Some(partition) = shard.in_main(digest) else { return };
    let peek = Ask::new(policy, Operation::Peek, 1);
    if let Some(Stepped { decision, .. }) = try_step(partition, &peek, partition.latest, false) {
        refusals.grow(shard.main_slots());
        refusals.set(digest, Note::after(digest, policy, &decision));
    }
}
