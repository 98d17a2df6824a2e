//! Stepping several limits at once: all or nothing.

use alloc::vec::Vec;

use crate::charge::{Charge, Receipt, Spending};
use crate::decision::{Decision, Origin};
use crate::decisions::{Decisions, StackError};
use crate::request::{Ask, MAX_STACK, Operation, Request};

/// Whoever keeps a stack's partitions: a table, or a store's decoded states. A limit's `place` is
/// its position among the stack's distinct partitions.
pub(crate) trait Keeper {
    /// Whether the limit would let the request pass. It changes nothing.
    fn passes(&mut self, place: usize, limit: &Limit<'_>) -> bool;

    fn step(&mut self, place: usize, limit: &Limit<'_>, may_acquire: bool) -> Decision;

    /// What a refund will need to know of the admission that `step` has just made.
    fn spending(&mut self, place: usize, limit: &Limit<'_>) -> Spending;
}

/// One distinct partition of a stack, and what is asked of it.
#[derive(Clone, Copy)]
pub(crate) struct Limit<'a> {
    pub(crate) partition: u128,
    pub(crate) ask: Ask<'a>,
}

/// The requests of a stack, reduced to the distinct partitions that they touch.
pub(crate) struct Stack<'a> {
    requests: &'a [Request<'a>],
    /// Whether requests to acquire are to be charges.
    charging: bool,
    /// An invalid stack has no requests and no partitions, and its answer is this error.
    error: Option<StackError>,
    length: usize,
    /// For each place, its partition, and the first request that touches it.
    partitions: [u128; MAX_STACK],
    firsts: [u8; MAX_STACK],
    /// For each request, its place, or `UNTRACKED`.
    places: [u8; MAX_STACK],
}

const UNTRACKED: u8 = u8::MAX;

impl<'a> Stack<'a> {
    /// `name` gives the partition that a request's key and policy lead to.
    #[inline(always)]
    pub(crate) fn new(
        requests: &'a [Request<'a>],
        charging: bool,
        name: impl Fn(&Request<'_>) -> u128,
    ) -> Self {
        let (partitions, firsts, places) = ([0; MAX_STACK], [0; MAX_STACK], [UNTRACKED; MAX_STACK]);
        let mut stack =
            Self { requests, charging, error: None, length: 0, partitions, firsts, places };
        stack.error = stack.place_requests(name).err();
        if stack.error.is_some() {
            (stack.requests, stack.length) = (&[], 0);
        }
        stack
    }

    #[inline(always)]
    fn place_requests(&mut self, name: impl Fn(&Request<'_>) -> u128) -> Result<(), StackError> {
        if self.requests.len() > MAX_STACK {
            return Err(StackError::TooManyLimits);
        }
        for (index, request) in
            self.requests.iter().enumerate().filter(|(_, request)| request.ask.is_tracked())
        {
            let partition =
                request.ask.receipt.map_or_else(|| name(request), |receipt| receipt.partition);
            let place = self
                .partitions()
                .iter()
                .position(|&known| known == partition)
                .unwrap_or(self.length);
            if place == self.length {
                (self.partitions[place], self.firsts[place]) = (partition, index as u8);
                self.length += 1;
            } else if self.operation(index) != self.operation(self.firsts[place].into()) {
                return Err(StackError::MixedOperations);
            }
            self.places[index] = place as u8;
        }
        Ok(())
    }

    #[inline]
    fn operation(&self, index: usize) -> Operation {
        match self.requests[index].operation() {
            Operation::Acquire if self.charging => Operation::Charge,
            operation => operation,
        }
    }

    #[inline]
    pub(crate) fn partitions(&self) -> &[u128] {
        &self.partitions[..self.length]
    }

    /// A partition that appears twice is asked once, for the larger cost and under the lower limit.
    #[inline(always)]
    pub(crate) fn limit(&self, place: usize) -> Limit<'a> {
        let first = usize::from(self.firsts[place]);
        let mut ask = Ask { operation: self.operation(first), ..self.requests[first].ask };
        if self.length < self.requests.len() {
            for (Request { ask: other, .. }, _) in
                self.requests.iter().zip(self.places).filter(|&(_, own)| usize::from(own) == place)
            {
                if other.policy.is_lower_than(ask.policy) {
                    ask.policy = other.policy;
                }
                (ask.cost, ask.until) = (ask.cost.max(other.cost), ask.until.max(other.until));
            }
        }
        Limit { partition: self.partitions[place], ask }
    }

    pub(crate) fn limits(&self) -> impl ExactSizeIterator<Item = Limit<'a>> {
        (0..self.length).map(|place| self.limit(place))
    }

    /// Judges every limit, and then commits all of them or none.
    #[inline(always)]
    pub(crate) fn run(&self, keeper: &mut impl Keeper, decisions: &mut Decisions) {
        // The last limit needs no look ahead: it is stepped first, and its answer completes the verdict.
        let mut passed = (0..self.length.saturating_sub(1))
            .all(|place| keeper.passes(place, &self.limit(place)));
        for place in (0..self.length).rev() {
            let limit = self.limit(place);
            let decision = keeper.step(place, &limit, passed);
            passed &= decision.is_allowed();
            decisions.each[place] = decision;
            if passed && limit.ask.operation == Operation::Charge && !decision.would_refuse() {
                self.add_receipt(place, keeper.spending(place, &limit), decisions);
            }
        }
        self.finish(decisions);
    }

    /// If there is no memory for the receipt, the permits stay spent.
    pub(crate) fn add_receipt(&self, place: usize, spending: Spending, decisions: &mut Decisions) {
        let Limit { partition, ask } = self.limit(place);
        let Charge { receipts } = decisions.charge.get_or_insert(Charge { receipts: Vec::new() });
        if receipts.try_reserve_exact(self.length - receipts.len()).is_ok() {
            receipts.push(Receipt::new(
                *ask.policy,
                partition,
                self.firsts[place].into(),
                spending,
            ));
        }
    }

    /// Turns one decision for each place into one for each request.
    #[inline(always)]
    pub(crate) fn finish(&self, decisions: &mut Decisions) {
        // A receipt for nothing is kept beside others, since settling can still raise it.
        decisions
            .charge
            .take_if(|charge| charge.receipts.iter().all(|receipt| receipt.spending.cost == 0));
        (decisions.length, decisions.error) = (self.requests.len(), self.error);
        if self.length < self.requests.len() {
            // From the last, since no request comes before its own place.
            for (index, request) in self.requests.iter().enumerate().rev() {
                let own = decisions.each.get(usize::from(self.places[index])).copied();
                decisions.each[index] = own.unwrap_or(Decision::untracked(request.policy()));
            }
        }
        for (decision, request) in decisions.each.iter_mut().zip(self.requests) {
            decision.origin = Origin::of(request.policy());
        }
    }
}
