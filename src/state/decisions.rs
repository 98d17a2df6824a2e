//! The answer for a stack of limits.

use core::fmt;
use core::ops::Deref;
use core::time::Duration;

use super::MAX_STACK;
use super::charge::Charge;
use super::request::Request;
use crate::decision::{Decision, Outcome};
use crate::policy::label::Mode;

/// Why a stack was refused without being looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum StackError {
    /// It has more than [`MAX_STACK`] limits.
    TooManyLimits,
    /// It asks for two different operations on one counter.
    MixedOperations,
}

impl fmt::Display for StackError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TooManyLimits => write!(f, "a stack holds at most {MAX_STACK} limits"),
            Self::MixedOperations => f.write_str("a stack takes one operation per counter"),
        }
    }
}

impl core::error::Error for StackError {}

/// The answer for a stack. It dereferences to each limit's [`Decision`], in the order asked.
///
/// If the stack is refused, nothing was spent, and the limits that did not refuse say what they
/// would have answered and where they still stand. Records, resets and refunds are never refused,
/// so they apply even then.
#[must_use = "a request is only limited if its decision is obeyed"]
pub struct Decisions {
    pub(crate) each: [Decision; MAX_STACK],
    pub(crate) length: usize,
    pub(crate) error: Option<StackError>,
    pub(crate) charge: Option<Charge>,
}

impl Decisions {
    /// Allowances that counted nothing, for an adapter to use when its store is down.
    pub fn untracked(requests: &[Request<'_>]) -> Self {
        requests.iter().map(|request| Decision::untracked(request.policy())).collect()
    }

    #[inline]
    pub(crate) const fn blank(length: usize, error: Option<StackError>) -> Self {
        Self { each: [Decision::unspent(0, Mode::Enforce); MAX_STACK], length, error, charge: None }
    }

    /// What to do with the request: refuse it if any limit does, or else wait if one says so.
    #[inline]
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        if self.error.is_some() || self.refused().next().is_some() {
            return Outcome::Refuse;
        }
        self.longest_wait().map_or(Outcome::Allow, Outcome::Wait)
    }

    /// Whether the request may run now.
    #[inline]
    #[must_use]
    pub fn is_allowed(&self) -> bool {
        self.error.is_none() && self.iter().all(Decision::is_allowed)
    }

    /// The positions of the limits that refused.
    #[inline]
    pub fn refused(&self) -> impl Iterator<Item = usize> {
        (0..self.length).filter(|&index| self[index].outcome() == Outcome::Refuse)
    }

    /// When every limit would allow the same stack without queueing. `None` unless it was refused
    /// and waiting can help.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        let mut latest = None;
        for index in self.refused() {
            latest = latest.max(Some(self[index].retry_after()?));
        }
        latest.map(|latest| latest.max(self.longest_wait().unwrap_or_default()))
    }

    /// Why the stack itself was invalid, if it was. It is then refused and holds no decisions.
    #[must_use]
    pub fn error(&self) -> Option<StackError> {
        self.error
    }

    /// Takes what requests with [`Operation::Charge`](crate::Operation::Charge) spent or booked.
    pub fn take_charge(&mut self) -> Option<Charge> {
        self.charge.take()
    }

    fn longest_wait(&self) -> Option<Duration> {
        let wait = |decision: &Decision| match decision.outcome() {
            Outcome::Wait(wait) => Some(wait),
            Outcome::Allow | Outcome::Refuse => None,
        };
        self.iter().filter_map(wait).max()
    }
}

impl Deref for Decisions {
    type Target = [Decision];

    #[inline]
    fn deref(&self) -> &[Decision] {
        &self.each[..self.length]
    }
}

/// For a store that computes its decisions elsewhere.
impl FromIterator<Decision> for Decisions {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        let mut all = Self::blank(0, None);
        for decision in decisions {
            let Some(place) = all.each.get_mut(all.length) else {
                return Self::blank(0, Some(StackError::TooManyLimits));
            };
            *place = decision;
            all.length += 1;
        }
        all
    }
}

impl fmt::Debug for Decisions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decisions").field("each", &&self[..]).field("error", &self.error).finish()
    }
}
