//! One limit's part of a call.

use core::fmt;

use super::charge::Receipt;
use crate::key::Key;
use crate::policy::Policy;
use crate::policy::label::Mode;

/// What a [`Request`] does. Limiters have a method for each; on a store it travels with the request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Operation {
    /// Spend the cost if it fits, or book a place in the queue.
    #[default]
    Acquire,
    /// Acquire, and give a [`Charge`](crate::Charge) that can be refunded.
    Charge,
    /// Answer as acquiring would, and spend nothing.
    Peek,
    /// Count work already done. It is never refused, and may overdraw.
    Record,
    /// Forget the partition.
    Reset,
    /// Give back a charge. Only a [`Charge`](crate::Charge) makes one that credits anything.
    Refund,
}

impl Operation {
    #[inline(always)]
    pub(crate) fn can_be_refused(self) -> bool {
        matches!(self, Self::Acquire | Self::Charge | Self::Peek)
    }
}

/// A key, a policy and a cost: one limit of a stack, or of a call to a store.
#[derive(Clone, Copy)]
#[must_use]
pub struct Request<'a> {
    pub(crate) key: Key<'a>,
    pub(crate) ask: Ask<'a>,
}

/// What the step needs to know of a request.
#[derive(Clone, Copy)]
pub(crate) struct Ask<'a> {
    pub(crate) policy: &'a Policy,
    pub(crate) cost: u64,
    pub(crate) receipt: Option<&'a Receipt>,
    pub(crate) operation: Operation,
    pub(crate) may_queue: bool,
    pub(crate) exempt: bool,
}

impl<'a> Ask<'a> {
    #[inline]
    pub(crate) const fn new(policy: &'a Policy, operation: Operation, cost: u64) -> Self {
        Self { policy, cost, receipt: None, operation, may_queue: true, exempt: false }
    }

    /// A tracked request, rebuilt for a call that is out of line. Passing the original would keep
    /// it in memory, and hide its constants from the inlined step.
    #[inline(always)]
    pub(crate) fn spilled(&self) -> Self {
        Self { exempt: false, ..*self }
    }

    #[inline]
    pub(crate) fn is_tracked(&self) -> bool {
        self.policy.mode() != Mode::Off && !self.exempt
    }

    /// Whether it would write to an unused partition.
    #[inline]
    pub(crate) fn creates(&self) -> bool {
        match self.operation {
            Operation::Acquire | Operation::Charge => {
                (1..=self.policy.limit()).contains(&self.cost)
            }
            Operation::Record => self.cost > 0,
            Operation::Peek | Operation::Reset | Operation::Refund => false,
        }
    }
}

impl<'a> Request<'a> {
    /// A request to acquire one permit.
    #[inline]
    pub fn new(key: impl Into<Key<'a>>, policy: &'a Policy) -> Self {
        Self { key: key.into(), ask: Ask::new(policy, Operation::Acquire, 1) }
    }

    /// The request that refunds one limit of a charge. The receipt names the partition.
    pub(crate) fn refund(receipt: &'a Receipt) -> Self {
        let ask = Ask::new(&receipt.policy, Operation::Refund, receipt.spending.cost);
        Self { key: Key::ANONYMOUS, ask: Ask { receipt: Some(receipt), ..ask } }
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
