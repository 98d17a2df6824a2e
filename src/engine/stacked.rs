//! A call on a stack of limits.

use super::{Driver, Engine, Scratch};
use crate::state::MAX_STACK;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::{Ask, Operation, Request};
use crate::state::stack::Stack;
use crate::state::step::is_steady;
use crate::state::walk::{Limit, Walk};
use crate::table::access::Access;
use crate::table::gate::Gate;
use crate::table::slot::{Digest, Held};

impl Engine {
    /// `operation` replaces the requests' own, if it is given.
    #[inline(always)]
    pub(crate) fn decide_all<D: Driver>(
        &self,
        driver: D,
        requests: &[Request<'_>],
        operation: Option<Operation>,
    ) -> Decisions {
        // Filled in place, because moving it is slow.
        let mut decisions = Decisions::blank(requests.len(), None);
        match requests {
            [only] if operation.is_none() && only.operation() != Operation::Charge => {
                decisions.each[0] = self.decide_one(driver, &only.key, only.ask);
            }
            _ => self.decide_stack(driver, requests, operation, &mut decisions),
        }
        decisions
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

    /// Most stacks need no plan: each limit is found and locked as its turn comes. If one cannot
    /// be, all are let go, so no order of limits can deadlock.
    #[inline(never)]
    fn decide_stack<D: Driver>(
        &self,
        driver: D,
        requests: &[Request<'_>],
        operation: Option<Operation>,
        decisions: &mut Decisions,
    ) {
        // Before any lock, or a long key would keep others waiting.
        let mut hashes = [0; MAX_STACK];
        for (hash, request) in hashes.iter_mut().zip(requests) {
            if request.ask.is_tracked() {
                *hash = self.hash(&request.key, request.policy());
            }
        }
        let (length, now) = (requests.len(), driver.now());
        let open = |place: usize| {
            let (own @ Ask { policy, cost, .. }, hash) = (&requests[place].ask, hashes[place]);
            let operation = operation.unwrap_or(own.operation);
            if !(operation.can_be_refused() && own.is_tracked() && policy.queue == 0) {
                return None;
            }
            // A counter that appears twice fails here, since it is already held.
            let held = self.table.find::<D::Access>(Digest(hash))?.try_hold()?;
            let ask = Ask { may_queue: false, ..Ask::new(policy, operation, *cost) };
            is_steady(held.partition().counter, policy, now)
                .then(|| (Limit { partition: hash.into(), ask }, held.partition(), held))
        };
        if length > MAX_STACK || !(Walk::<_, true> { open, length, now }).run(decisions) {
            match &Stack::new(requests, operation, |index| hashes[index].into()) {
                Ok(stack) => self.decide_planned(driver, stack, now, decisions),
                Err(error) => *decisions = Decisions::blank(0, Some(*error)),
            }
        }
    }

    #[inline(never)]
    fn decide_planned<D: Driver>(
        &self,
        driver: D,
        stack: &Stack<'_>,
        mut now: u64,
        decisions: &mut Decisions,
    ) {
        let find = |place: usize| self.table.find::<D::Access>(digest_of(&stack.limits()[place]));
        let open = |place| find(place)?.try_hold().map(|held| (held.partition(), held));
        let mut tries = 0;
        while (0..stack.limits().len()).all(|place| find(place).is_some()) {
            if stack.run(open, now, decisions) {
                return;
            }
            D::Access::pause(&mut tries);
            now = driver.now();
        }
        decide_at_gate(&self.gate(driver), stack, decisions);
    }
}

/// A stack with a partition that is in no bucket. New ones get a slot only if they are charged,
/// so a refused stack evicts nobody.
fn decide_at_gate<A: Access>(gate: &Gate<'_, A>, stack: &Stack<'_>, decisions: &mut Decisions) {
    let (limits, new) = (stack.limits(), <[Scratch; MAX_STACK]>::default());
    let open = |place: usize| {
        let held = gate.hold(digest_of(&limits[place]));
        if held.is_none() {
            new[place].counter.life.set(gate.new_life());
        }
        Some((held.as_ref().map_or(new[place].partition(), Held::partition), held))
    };
    stack.run(open, gate.now, decisions);
    for (scratch, limit) in new.iter().zip(limits) {
        if !scratch.counter.is_unused() {
            gate.claim(digest_of(limit)).copy_from(scratch.partition());
        }
    }
}

#[inline(always)]
fn digest_of(limit: &Limit<'_>) -> Digest {
    Digest(limit.partition as u64)
}
