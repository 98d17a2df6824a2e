//! The requests of a stack, reduced to the distinct counters that they touch.

use super::MAX_STACK;
use super::decisions::{Decisions, StackError};
use super::request::{Ask, Operation, Request};
use super::step::Partition;
use super::walk::{Limit, Walk};
use crate::decision::Decision;
use crate::policy::Policy;
use crate::policy::label::Mode;

pub(crate) struct Stack<'a> {
    requests: &'a [Request<'a>],
    limits: [Limit<'a>; MAX_STACK],
    length: usize,
    /// For each request, its place in `limits`, or `MAX_STACK` if it is untracked.
    places: [u8; MAX_STACK],
}

impl<'a> Stack<'a> {
    /// `name` gives the partition of the request at an index. `operation` replaces the requests'
    /// own, if it is given.
    #[inline(always)]
    pub(crate) fn new(
        requests: &'a [Request<'a>],
        operation: Option<Operation>,
        name: impl Fn(usize) -> u128,
    ) -> Result<Self, StackError> {
        if requests.len() > MAX_STACK {
            return Err(StackError::TooManyLimits);
        }
        let ask = Ask::new(const { &Policy::per_second(0) }, Operation::Peek, 0);
        let limits = [Limit { partition: 0, ask }; MAX_STACK];
        let mut stack = Self { requests, limits, length: 0, places: [MAX_STACK as u8; MAX_STACK] };
        for (index, request) in requests.iter().enumerate() {
            if request.ask.is_tracked() {
                let partition = request.ask.receipt.map_or_else(|| name(index), |r| r.partition);
                let operation = operation.unwrap_or(request.ask.operation);
                let place = stack.add(partition, Ask { operation, ..request.ask.spilled() })?;
                stack.places[index] = place as u8;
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

    /// Steps every limit, on the partition that `open` gives for its place in `limits`. If `open`
    /// fails it gives false, and changes no counter.
    pub(crate) fn run<'p, Guard>(
        &self,
        open: impl Fn(usize) -> Option<(Partition<'p>, Guard)>,
        now: u64,
        decisions: &mut Decisions,
    ) -> bool {
        let open =
            |place| open(place).map(|(partition, guard)| (self.limits[place], partition, guard));
        let opened = Walk::<_, false> { open, length: self.length, now }.run(decisions);
        if self.length < self.requests.len() {
            self.spread(decisions);
        }
        opened
    }

    /// Turns one decision for each limit into one for each request.
    pub(crate) fn spread(&self, decisions: &mut Decisions) {
        // From the last, since no request comes before its limit's place.
        for (index, request) in self.requests.iter().enumerate().rev() {
            let own = decisions.each.get(usize::from(self.places[index])).copied();
            decisions.each[index] = own.unwrap_or(Decision::untracked(request.policy()));
        }
        decisions.length = self.requests.len();
    }
}
