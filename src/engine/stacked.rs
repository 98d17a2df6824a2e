//! A call on a stack of limits.

use core::array::from_fn;

use super::{Driver, Engine, Scratch};
use crate::state::MAX_STACK;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::{Operation, Request};
use crate::state::stack::{Limit, Stack};
use crate::table::access::Access;
use crate::table::slot::{Digest, Glance, Held};

impl Engine {
    /// `operation` replaces the requests' own, if it is given.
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
            let now = driver.now();
            let mut found = [const { None }; N];
            for (glance, limit) in found.iter_mut().zip(stack.limits()) {
                *glance = self.table.find::<D::Access>(digest_of(limit));
                if glance.is_none() {
                    return self.decide_at_gate(driver, &stack, now);
                }
            }
            let mut held = [const { None }; N];
            if try_hold_all(&found, &mut held) {
                return stack.run(|place| held[place].as_ref().map(Held::partition), now);
            }
            D::Access::pause(&mut tries);
        }
    }

    /// A stack with a partition that is in no bucket. New ones get a slot only if they are
    /// charged, so a refused stack evicts nobody.
    #[inline(never)]
    fn decide_at_gate<D: Driver, const N: usize>(
        &self,
        driver: D,
        stack: &Stack<'_, N>,
        now: u64,
    ) -> Decisions {
        let gate = self.gate(driver, now);
        let (limits, mut tries) = (stack.limits(), 0);
        let mut held = [const { None }; N];
        let find = |place| gate.find(digest_of(limits.get(place)?));
        while !try_hold_all(&from_fn(find), &mut held) {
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
        let decisions = stack.run(partition, gate.now);
        for (scratch, limit) in new.iter().zip(limits) {
            if let Some(scratch) = scratch.as_ref().filter(|scratch| !scratch.counter.is_unused()) {
                gate.claim(digest_of(limit)).copy_from(scratch.partition());
            }
        }
        decisions
    }
}

/// All or none, so that nobody waits while holding a slot and no order of limits can deadlock.
#[inline(always)]
fn try_hold_all<'t, A: Access, const N: usize>(
    found: &[Option<Glance<'t, A>>; N],
    held: &mut [Option<Held<'t, A>>; N],
) -> bool {
    for (place, glance) in found.iter().enumerate() {
        let Some(glance) = glance else { continue };
        held[place] = glance.try_hold();
        if held[place].is_none() {
            held.fill_with(|| None);
            return false;
        }
    }
    true
}

#[inline(always)]
fn digest_of(limit: &Limit<'_>) -> Digest {
    Digest::new(limit.partition as u64)
}
