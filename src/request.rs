//! One limit's part of a call.

use core::fmt;
use core::time::Duration;

use crate::charge::{Charge, Receipt};
use crate::key::Key;
use crate::policy::Policy;
use crate::policy::label::Mode;
use crate::time::Timestamp;

/// The most limits in one stack.
pub const MAX_STACK: usize = 8;

/// What a [`Request`] does. Limiters have a method for each; on a store it travels with the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Spend the cost if it fits.
    #[default]
    Acquire,
    /// Acquire, and give a [`Charge`] that can be refunded or settled.
    Charge,
    /// Answer as acquiring would, and change nothing.
    Peek,
    /// Count work already done. It is never refused, and may overdraw.
    Record,
    /// Forget the key's usage, and lift any block or lockout.
    Reset,
    /// Give back a charge. Only a [`Charge`] makes one that credits anything.
    Refund,
    /// Let nothing pass for this long: see [`Limiter::block`](crate::Limiter::block).
    Block(Duration),
    /// Leave at most this many permits: see [`Limiter::lower_to`](crate::Limiter::lower_to).
    LowerTo(u64),
}

impl Operation {
    #[inline]
    pub(crate) fn acquires(self) -> bool {
        matches!(self, Self::Acquire | Self::Charge)
    }

    #[inline]
    pub(crate) fn can_be_refused(self) -> bool {
        self.acquires() || matches!(self, Self::Peek)
    }
}

/// A key, a policy and a cost: one limit of a stack, or of a call to a store.
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(crate) key: Key<'a>,
    pub(crate) ask: Ask<'a>,
}

/// A request without its key, which is all that the step needs to know.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) cost: u64,
    pub(crate) operation: Operation,
    /// When the current period ends, or zero if the caller did not say.
    pub(crate) until: u64,
    /// The charge that is being refunded or settled. It names the partition in place of a key.
    pub(crate) receipt: Option<&'a Receipt>,
    pub(crate) exempt: bool,
}

impl<'a> Ask<'a> {
    #[inline]
    pub(crate) const fn new(policy: &'a Policy, operation: Operation, cost: u64) -> Self {
        Self { policy, cost, operation, until: 0, receipt: None, exempt: false }
    }

    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.policy.mode() != Mode::Off && !self.exempt
    }
}

impl Charge {
    /// The requests that give the whole charge back.
    pub(crate) fn refunds(&self) -> impl Iterator<Item = Request<'_>> {
        self.receipts.iter().filter_map(|receipt| Request::settling(receipt, 0))
    }

    /// The requests that bring the named limits to their true costs.
    pub(crate) fn settlements<'a>(
        &'a self,
        costs: &'a [(&Policy, u64)],
    ) -> impl Iterator<Item = Request<'a>> {
        self.receipts.iter().filter_map(|receipt| {
            let named =
                costs.iter().filter(|(policy, _)| policy.shares_count_with(&receipt.policy));
            Request::settling(receipt, named.map(|&(_, cost)| cost).max()?)
        })
    }
}

impl<'a> Request<'a> {
    /// A request to acquire one permit.
    #[inline]
    pub fn new(key: impl Into<Key<'a>>, policy: &'a Policy) -> Self {
        Self { key: key.into(), ask: Ask::new(policy, Operation::Acquire, 1) }
    }

    /// The refund or record that makes up the difference between a receipt and the true cost.
    fn settling(receipt: &'a Receipt, true_cost: u64) -> Option<Self> {
        let charged = receipt.spending.cost;
        let operation = if true_cost > charged { Operation::Record } else { Operation::Refund };
        let ask = Ask::new(&receipt.policy, operation, charged.abs_diff(true_cost));
        let ask = Ask { receipt: Some(receipt), ..ask };
        (ask.cost > 0).then_some(Self { key: Key::ANONYMOUS, ask })
    }

    /// Sets how many permits it takes.
    #[inline]
    pub const fn with_cost(mut self, cost: u64) -> Self {
        self.ask.cost = cost;
        self
    }

    /// Sets what it does.
    #[inline]
    pub const fn with_operation(mut self, operation: Operation) -> Self {
        self.ask.operation = operation;
        self
    }

    /// Says when the current period of a fixed, aligned or calendar window ends, for periods that
    /// only you can work out: billing months, weeks, and days with daylight saving.
    ///
    /// The first request of a period to spend with an `end` fixes it, and everything is back then.
    /// An `end` that is not in the future is ignored, so the policy's own period applies until a
    /// request brings a valid one. An `end` beyond [`Policy::MAX_WINDOW`] is cut to that. Sliding
    /// windows and buckets have no periods, and ignore it.
    #[inline]
    pub const fn until(mut self, end: Timestamp) -> Self {
        self.ask.until = end.as_nanos();
        self
    }

    /// Its policy.
    pub const fn policy(&self) -> &'a Policy {
        self.ask.policy
    }

    /// How many permits it takes.
    #[must_use]
    pub const fn cost(&self) -> u64 {
        self.ask.cost
    }

    /// What it does.
    #[must_use]
    pub const fn operation(&self) -> Operation {
        self.ask.operation
    }
}

impl fmt::Debug for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("policy", self.policy())
            .field("cost", &self.cost())
            .field("operation", &self.operation())
            .finish_non_exhaustive()
    }
}
