//! The step over the table: what both rate limiters run.

use core::array::from_fn;
use core::convert::identity;

use crate::algorithm::counter::Counter;
use crate::config::Config;
use crate::decision::Decision;
use crate::hash::universal::Hasher;
use crate::key::Key;
use crate::policy::Policy;
use crate::state::MAX_STACK;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::{Ask, Operation, Request};
use crate::state::stack::{Limit, Stack};
use crate::state::step::{Partition, step, step_any};
use crate::stats::Stats;
use crate::table::Table;
use crate::table::access::Access;
use crate::table::gate::Gate;
use crate::table::slot::{Digest, Held};
use crate::word::Word;

/// A limiter's way to its table and its time.
pub(crate) trait Driver: Copy {
    type Access: Access;

    /// Never called while a slot is locked, since it may run a user's code.
    fn now(self) -> u64;
}

pub(crate) struct Engine {
    table: Table,
    hasher: Hasher,
}

/// A partition that is not in the table.
#[derive(Default)]
struct Scratch {
    counter: Counter,
    expiry: Word,
}

impl Scratch {
    fn partition(&self) -> Partition<'_> {
        Partition { counter: &self.counter, expiry: &self.expiry }
    }
}

impl Engine {
    pub(crate) fn new(config: Config) -> Self {
        let hasher = Hasher::new(config.seed);
        Self { table: Table::new(config.capacity, hasher.finish(1) as u32), hasher }
    }

    #[inline(always)]
    pub(crate) fn hash(&self, key: &Key<'_>, policy: &Policy) -> u64 {
        key.digest(&self.hasher, policy.identity)
    }

    pub(crate) fn stats(&self, now: u64) -> Stats {
        self.table.stats(now)
    }

    /// One limit. Inlined, so that a caller with a constant operation or cost gets only its code.
    #[inline(always)]
    pub(crate) fn decide<D: Driver>(&self, driver: D, hash: u64, ask: Ask<'_>) -> Decision {
        let digest = Digest::new(hash);
        if !ask.is_tracked() {
            return Decision::untracked(ask.policy);
        }
        let Some(index) = self.table.find(digest) else {
            return self.decide_unplaced(driver, digest, ask.spilled());
        };
        let now = driver.now();
        match self.table.try_hold::<D::Access>(index, digest) {
            Some(held) => step(held.partition(), ask, now, identity),
            None => self.decide_contended(driver, digest, ask.spilled()),
        }
    }

    #[cold]
    fn decide_contended<D: Driver>(&self, driver: D, digest: Digest, ask: Ask<'_>) -> Decision {
        let mut tries = 0;
        loop {
            D::Access::pause(&mut tries);
            let now = driver.now();
            let Some(index) = self.table.find(digest) else {
                return self.decide_unplaced(driver, digest, ask);
            };
            if let Some(held) = self.table.try_hold::<D::Access>(index, digest) {
                return step_any(held.partition(), ask, now, identity);
            }
        }
    }

    /// A partition that is in no bucket.
    #[inline(never)]
    fn decide_unplaced<D: Driver>(&self, driver: D, digest: Digest, ask: Ask<'_>) -> Decision {
        let gate = Gate::<D::Access>::enter(&self.table);
        let (now, mut tries) = (driver.now(), 0);
        let held = loop {
            match gate.find(digest, now).map(|index| self.table.try_hold(index, digest)) {
                Some(Some(held)) => break held,
                Some(None) => D::Access::pause(&mut tries),
                None if ask.creates() => break gate.claim(digest, now),
                None => return step_any(Scratch::default().partition(), ask, now, identity),
            }
        };
        drop(gate);
        step_any(held.partition(), ask, now, identity)
    }

    /// A stack. `operation` replaces the requests' own, if it is given.
    #[inline(always)]
    pub(crate) fn decide_all<D: Driver>(
        &self,
        driver: D,
        requests: &[Request<'_>],
        operation: Option<Operation>,
    ) -> Decisions {
        // Most stacks are short, and need not set up room for eight.
        match requests {
            [only] if operation.is_none() && only.operation() == Operation::Acquire => {
                let mut decisions = Decisions::blank(1, None);
                decisions.each[0] = self.decide_one(driver, &only.key, only.ask);
                decisions
            }
            [] | [_] | [_, _] => self.decide_up_to::<D, 2>(driver, requests, operation),
            _ => self.decide_up_to::<D, MAX_STACK>(driver, requests, operation),
        }
    }

    /// Any operation on one limit.
    #[inline(never)]
    pub(crate) fn decide_one<D: Driver>(&self, driver: D, key: &Key<'_>, ask: Ask<'_>) -> Decision {
        let hash = ask.receipt.map_or_else(|| self.hash(key, ask.policy), |r| r.partition as u64);
        self.decide(driver, hash, ask)
    }

    pub(crate) fn charge<D: Driver>(
        &self,
        driver: D,
        requests: &[Request<'_>],
    ) -> (Decisions, Option<Charge>) {
        let mut decisions = self.decide_all(driver, requests, Some(Operation::Charge));
        let charge = decisions.take_charge();
        (decisions, charge)
    }

    pub(crate) fn refund<D: Driver>(&self, driver: D, charge: Charge) {
        for receipt in &charge.receipts {
            let request = Request::refund(receipt);
            let _ = self.decide_one(driver, &request.key, request.ask);
        }
    }

    #[inline(never)]
    fn decide_up_to<D: Driver, const N: usize>(
        &self,
        driver: D,
        requests: &[Request<'_>],
        operation: Option<Operation>,
    ) -> Decisions {
        let name = |request: &Request<'_>| self.hash(&request.key, request.policy()).into();
        let mut stack = Stack::<N>::new(requests);
        if let Err(error) = stack.fill(operation, name) {
            return Decisions::blank(0, Some(error));
        }
        let mut tries = 0;
        loop {
            let mut slots = [None; N];
            for (slot, limit) in slots.iter_mut().zip(stack.limits()) {
                *slot = self.table.find(digest_of(limit));
                if slot.is_none() {
                    return self.decide_at_gate(driver, &stack);
                }
            }
            let now = driver.now();
            let mut held = [const { None }; N];
            if self.try_hold_all::<D::Access, N>(&stack, &slots, &mut held) {
                return stack.run(|place| held[place].as_ref().map(Held::partition), now);
            }
            D::Access::pause(&mut tries);
        }
    }

    /// All or none, so that nobody waits while holding a slot and no order of limits can deadlock.
    #[inline(always)]
    fn try_hold_all<'t, A: Access, const N: usize>(
        &'t self,
        stack: &Stack<'_, N>,
        slots: &[Option<usize>; N],
        held: &mut [Option<Held<'t, A>>; N],
    ) -> bool {
        for (place, limit) in stack.limits().iter().enumerate() {
            let Some(index) = slots[place] else { continue };
            held[place] = self.table.try_hold(index, digest_of(limit));
            if held[place].is_none() {
                held.fill_with(|| None);
                return false;
            }
        }
        true
    }

    /// A stack with a partition that is in no bucket. New ones get a slot only if they are
    /// charged, so a refused stack evicts nobody.
    #[inline(never)]
    fn decide_at_gate<D: Driver, const N: usize>(
        &self,
        driver: D,
        stack: &Stack<'_, N>,
    ) -> Decisions {
        let gate = Gate::<D::Access>::enter(&self.table);
        let (now, limits, mut tries) = (driver.now(), stack.limits(), 0);
        let mut held = [const { None }; N];
        let find = |place| gate.find(digest_of(limits.get(place)?), now);
        while !self.try_hold_all::<D::Access, N>(stack, &from_fn(find), &mut held) {
            D::Access::pause(&mut tries);
        }
        let new: [Option<Scratch>; N] = from_fn(|place| {
            (place < limits.len() && held[place].is_none()).then(|| {
                let scratch = Scratch::default();
                scratch.counter.life.set(gate.new_life());
                scratch
            })
        });
        let partition = |place: usize| {
            held[place]
                .as_ref()
                .map(Held::partition)
                .or(new[place].as_ref().map(Scratch::partition))
        };
        let decisions = stack.run(partition, now);
        for (scratch, limit) in new.iter().zip(limits) {
            if let Some(scratch) = scratch.as_ref().filter(|scratch| !scratch.counter.is_unused()) {
                gate.claim(digest_of(limit), now).copy_from(scratch.partition());
            }
        }
        decisions
    }
}

#[inline(always)]
fn digest_of(limit: &Limit<'_>) -> Digest {
    Digest::new(limit.partition as u64)
}
