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
    /// A stack that `fill` has yet to read. It is filled in place, because moving it is slow.
    #[inline(always)]
    pub(crate) fn new(requests: &'a [Request<'a>]) -> Self {
        let filler = Ask::new(const { &Policy::per_second(0) }, Operation::Peek, 0);
        Self {
            requests,
            limits: [Limit { partition: 0, ask: filler }; N],
            length: 0,
            places: [0; N],
        }
    }

    /// `name` gives a request's partition. `operation` replaces the requests' own, if it is given.
    #[inline(always)]
    pub(crate) fn fill(
        &mut self,
        operation: Option<Operation>,
        name: impl Fn(&Request<'_>) -> u128,
    ) -> Result<(), StackError> {
        if self.requests.len() > N {
            return Err(StackError::TooManyLimits);
        }
        for (index, request) in self.requests.iter().enumerate() {
            let mut place = N;
            if request.ask.is_tracked() {
                let partition = request.ask.receipt.map_or_else(|| name(request), |r| r.partition);
                let operation = operation.unwrap_or(request.ask.operation);
                place = self.add(partition, Ask { operation, ..request.ask.spilled() })?;
            }
            self.places[index] = place as u8;
        }
        // A request runs at one time, so only one limit can choose it.
        let mut queue_taken = false;
        for Limit { ask, .. } in &mut self.limits[..self.length] {
            if ask.policy.queue > 0 && ask.policy.mode() == Mode::Enforce {
                ask.may_queue = !queue_taken;
                queue_taken = true;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add(&mut self, partition: u128, ask: Ask<'a>) -> Result<usize, StackError> {
        let Some(place) = self.limits().iter().position(|old| old.partition == partition) else {
            self.limits[self.length] = Limit { partition, ask };
            self.length += 1;
            return Ok(self.length - 1);
        };
        let old = &mut self.limits[place].ask;
        if old.operation != ask.operation {
            return Err(StackError::MixedOperations);
        }
        let size = |policy: &Policy| (policy.limit(), policy.refill(), policy.queue);
        if size(ask.policy) < size(old.policy) {
            old.policy = ask.policy;
        }
        old.cost = old.cost.max(ask.cost);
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
        let mut decisions = Decisions::blank(self.requests.len(), None);
        let passed =
            Walk { limits: self.limits(), partitions, now }.visit(0, &mut decisions.each, true);
        if passed && self.limits().iter().any(|limit| limit.ask.operation == Operation::Charge) {
            decisions.charge = self.charge(partitions, &decisions.each);
        }
        if self.length < self.requests.len() {
            self.spread(&mut decisions);
        }
        decisions
    }

    /// Turns one decision for each limit into one for each request.
    pub(crate) fn spread(&self, decisions: &mut Decisions) {
        // From the last, since no request comes before its limit's place.
        for (index, request) in self.requests.iter().enumerate().rev() {
            let own = decisions.each[..N].get(usize::from(self.places[index])).copied();
            decisions.each[index] = own.unwrap_or(Decision::untracked(request.policy()));
        }
        decisions.length = self.requests.len();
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

struct Walk<'a> {
    limits: &'a [Limit<'a>],
    partitions: &'a [Option<Partition<'a>>],
    now: u64,
}

impl Walk<'_> {
    /// Judges each limit on the way down, and spends on the way back up if all of them passed.
    fn visit(&self, place: usize, decisions: &mut [Decision], mut passed: bool) -> bool {
        let (Some(limit), Some(&Some(partition)), [decision, rest @ ..]) =
            (self.limits.get(place), self.partitions.get(place), decisions)
        else {
            return passed;
        };
        let observed = limit.ask.policy.mode() == Mode::Observe;
        *decision = step(partition, limit.ask.spilled(), self.now, |passes| {
            passed &= passes || observed;
            if place + 1 < self.limits.len() {
                passed = self.visit(place + 1, rest, passed);
            }
            passed
        });
        passed
    }
}
