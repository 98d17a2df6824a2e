//! Several limits at once: all or nothing.

use alloc::vec::Vec;

use super::charge::{Charge, Receipt};
use super::decisions::{Decisions, StackError};
use super::request::{Ask, Operation, Request};
use super::step::{Partition, step, with_meter};
use crate::algorithm::{Meter, Spending, bucket::Bucket, fixed::Fixed, sliding::Sliding};
use crate::decision::Decision;
use crate::policy::Policy;
use crate::policy::label::Mode;
use crate::policy::rate::Algorithm;

/// One distinct counter of a stack.
#[derive(Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) partition: u128,
    ask: Ask<'a>,
}

impl<'a> Limit<'a> {
    pub(crate) fn policy(&self) -> &'a Policy {
        self.ask.policy
    }
}

/// Up to `N` requests, reduced to the distinct counters that they touch.
pub(crate) struct Stack<'a, const N: usize> {
    requests: &'a [Request<'a>],
    limits: [Limit<'a>; N],
    length: usize,
    /// For each request, its place in `limits`, or `N` if it is untracked.
    places: [u8; N],
}

impl<'a, const N: usize> Stack<'a, N> {
    /// `name` gives a request's partition. `operation` replaces the requests' own, if it is given.
    #[inline(always)]
    pub(crate) fn new(
        requests: &'a [Request<'a>],
        operation: Option<Operation>,
        name: impl Fn(&Request<'_>) -> u128,
    ) -> Result<Self, StackError> {
        if requests.len() > N {
            return Err(StackError::TooManyLimits);
        }
        let filler = Ask::new(const { &Policy::per_second(0) }, Operation::Peek, 0);
        let limits = [Limit { partition: 0, ask: filler }; N];
        let mut stack = Self { requests, limits, length: 0, places: [N as u8; N] };
        for (index, request) in requests.iter().enumerate() {
            if request.ask.is_tracked() {
                let partition = request.ask.receipt.map_or_else(|| name(request), |r| r.partition);
                let ask =
                    Ask { operation: operation.unwrap_or(request.ask.operation), ..request.ask };
                stack.places[index] = stack.add(Limit { partition, ask })? as u8;
            }
        }
        // A request runs at one time, so only one limit can choose it.
        let mut queue_taken = false;
        for Limit { ask, .. } in &mut stack.limits[..stack.length] {
            if ask.policy.queue > 0 && ask.policy.mode() == Mode::Enforce {
                ask.may_queue = !queue_taken;
                queue_taken = true;
            }
        }
        Ok(stack)
    }

    #[inline(always)]
    fn add(&mut self, new: Limit<'a>) -> Result<usize, StackError> {
        let Some(place) = self.limits().iter().position(|old| old.partition == new.partition)
        else {
            self.limits[self.length] = new;
            self.length += 1;
            return Ok(self.length - 1);
        };
        let old = &mut self.limits[place].ask;
        if old.operation != new.ask.operation {
            return Err(StackError::MixedOperations);
        }
        let size = |policy: &Policy| (policy.limit(), policy.refill());
        if size(new.ask.policy) < size(old.policy) {
            old.policy = new.ask.policy;
        }
        old.cost = old.cost.max(new.ask.cost);
        Ok(place)
    }

    #[inline(always)]
    pub(crate) fn limits(&self) -> &[Limit<'a>] {
        &self.limits[..self.length]
    }

    /// Steps every limit, on the partition that `partition` gives for its place in `limits`.
    #[inline(always)]
    pub(crate) fn run<'p>(
        &self,
        partition: impl Fn(usize) -> Option<Partition<'p>>,
        now: u64,
    ) -> Decisions {
        let partitions: &[_; N] = &core::array::from_fn(partition);
        let mut each = [Decision::unspent(0, Mode::Off); N];
        let passed = visit(self.limits(), partitions, &mut each, now, true);
        let mut decisions = self.answer(|place| each[place]);
        if passed && self.limits().iter().any(|limit| limit.ask.operation == Operation::Charge) {
            decisions.charge = self.charge(partitions, &each);
        }
        decisions
    }

    /// Gives each request the decision of its limit.
    #[inline(always)]
    pub(crate) fn answer(&self, decision: impl Fn(usize) -> Decision) -> Decisions {
        let mut decisions = Decisions::blank(self.requests.len(), None);
        for ((request, &place), each) in
            self.requests.iter().zip(&self.places).zip(&mut decisions.each)
        {
            let place = usize::from(place);
            *each = if place < N { decision(place) } else { Decision::untracked(request.policy()) };
        }
        decisions
    }

    fn charge(&self, partitions: &[Option<Partition<'_>>], each: &[Decision]) -> Option<Charge> {
        let mut receipts = Vec::with_capacity(self.length);
        for ((limit, partition), decision) in
            self.limits().iter().zip(partitions.iter().flatten()).zip(each)
        {
            let (Ask { policy, cost, operation, .. }, counter) = (limit.ask, partition.counter);
            if operation == Operation::Charge && cost > 0 && !decision.would_refuse() {
                let serial = with_meter!(policy.algorithm(), M => M::serial(counter));
                let spending = Spending { at: counter.head.get(), cost, serial };
                let (partition, life) = (limit.partition, counter.life.get());
                receipts.push(Receipt { policy: *policy, partition, life, spending });
            }
        }
        (!receipts.is_empty()).then_some(Charge { receipts })
    }
}

/// Judges each limit on the way down, and spends on the way back up if all of them passed.
fn visit(
    limits: &[Limit<'_>],
    partitions: &[Option<Partition<'_>>],
    decisions: &mut [Decision],
    now: u64,
    mut passed: bool,
) -> bool {
    let ([limit, limits @ ..], [Some(partition), partitions @ ..], [decision, decisions @ ..]) =
        (limits, partitions, decisions)
    else {
        return passed;
    };
    *decision = step(*partition, limit.ask, now, |passes| {
        passed &= passes || limit.ask.policy.mode() == Mode::Observe;
        if !limits.is_empty() {
            passed = visit(limits, partitions, decisions, now, passed);
        }
        passed
    });
    passed
}
