//! A call to a store, as the partitions that it touches.

use core::fmt;

use super::name::{Name, Secret};
use crate::decision::{Decision, Verdict};
use crate::state::decisions::{Decisions, StackError};
use crate::state::request::Request;
use crate::state::stack::Stack;
use crate::state::walk::Limit;
use crate::time::{SECOND, Timestamp};

/// Long enough for the writers who won to finish.
const CONTENDED_RETRY: u64 = SECOND / 20;

/// The requests of one call to a store, reduced to the distinct partitions that they touch.
pub struct Batch<'a> {
    pub(super) stack: Result<Stack<'a>, StackError>,
}

impl<'a> Batch<'a> {
    /// Names the requests' partitions.
    #[must_use]
    pub fn new(requests: &'a [Request<'a>], secret: &Secret) -> Self {
        Self { stack: Stack::new(requests, None, |index| secret.name(&requests[index])) }
    }

    pub(super) fn limits(&self) -> &[Limit<'a>] {
        self.stack.as_ref().map_or(&[], Stack::limits)
    }

    /// The partitions to load, each once. There are none if no request counts anything.
    pub fn names(&self) -> impl ExactSizeIterator<Item = Name> {
        self.limits().iter().map(|limit| Name(limit.partition))
    }

    /// The answer for a store that has run out of retries: a refusal, to be tried again in 50 ms.
    /// Failing open instead would let anyone lift a limit by hammering it.
    pub fn contended(&self, now: Timestamp) -> Decisions {
        let refusal = |limit: &Limit<'_>| {
            let policy = limit.ask.policy;
            let (used, now, reset) = (policy.limit(), now.as_nanos(), CONTENDED_RETRY);
            let unspent = Decision::unspent(policy.limit(), policy.mode());
            Decision { used, now, reset, verdict: Verdict::Retry, ..unspent }
        };
        match &self.stack {
            Ok(stack) => {
                let mut decisions = stack.limits().iter().map(refusal).collect();
                stack.spread(&mut decisions);
                decisions
            }
            Err(error) => Decisions::blank(0, Some(*error)),
        }
    }
}

impl fmt::Debug for Batch<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}
