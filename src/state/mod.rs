//! The one step: `(state, policy, cost, now) -> (state, decision)`, for one limit and for a stack.

pub(crate) mod charge;
pub(crate) mod decisions;
pub(crate) mod request;
pub(crate) mod stack;
pub(crate) mod step;
pub(crate) mod walk;

/// The most limits in one stack.
pub const MAX_STACK: usize = 8;
