//! The answer for a stack of limits.

use alloc::boxed::Box;
use core::iter::Take;
use core::ops::Deref;
use core::time::Duration;
use core::{array, fmt, slice};

use crate::charge::Charge;
use crate::decision::{Decision, Outcome};
use crate::policy::label::Mode;
use crate::request::{MAX_STACK, Request};
use crate::store_error::StoreError;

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
/// would have answered and where they still stand. Only acquiring can be refused, so operations such
/// as records, blocks and resets apply even then.
#[must_use = "a request is only limited if its decision is obeyed"]
pub struct Decisions {
    pub(crate) each: [Decision; MAX_STACK],
    pub(crate) length: usize,
    pub(crate) error: Option<StackError>,
    pub(crate) charge: Option<Charge>,
    pub(crate) store_error: Option<Box<StoreError>>,
    /// If a refusal counted permits that another server may be about to give back, the nanoseconds
    /// after which it is worth asking again.
    #[cfg(feature = "std")]
    pub(crate) ask_again_in: Option<u32>,
}

impl Decisions {
    /// Allowances that counted nothing, for an adapter to use when its store is down.
    pub fn untracked(requests: &[Request<'_>]) -> Self {
        requests.iter().map(|request| Decision::untracked(request.policy())).collect()
    }

    pub(crate) const BLANK: Self = Self {
        each: [Decision::unspent(0, Mode::Enforce); MAX_STACK],
        length: 0,
        error: None,
        charge: None,
        store_error: None,
        #[cfg(feature = "std")]
        ask_again_in: None,
    };

    /// Built where it is returned, which is quicker than copying `BLANK` and then moving it.
    #[cfg(feature = "std")]
    #[inline(always)]
    pub(crate) fn one(decision: Decision) -> Self {
        Self { each: [decision; MAX_STACK], length: 1, ..Self::BLANK }
    }

    /// What to do with the request: refuse it if any limit does.
    #[inline]
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        if self.is_allowed() { Outcome::Allow } else { Outcome::Refuse }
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
        (0..self.length).filter(|&index| !self[index].is_allowed())
    }

    /// When every limit would allow the same stack. `None` unless it was refused and waiting can
    /// help.
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        let mut latest = None;
        for index in self.refused() {
            latest = latest.max(Some(self[index].retry_after()?));
        }
        latest
    }

    /// Why the stack itself was invalid, if it was. It is then refused and holds no decisions.
    #[must_use]
    pub fn error(&self) -> Option<StackError> {
        self.error
    }

    /// Takes what requests with [`Operation::Charge`](crate::Operation::Charge) spent.
    pub fn take_charge(&mut self) -> Option<Charge> {
        self.charge.take()
    }

    /// A failure of the backend that a [`Fleet`](crate::store::Fleet) worked around to give this
    /// answer. Log it, since it may be the only sign of an outage.
    #[must_use]
    pub fn store_error(&self) -> Option<&StoreError> {
        self.store_error.as_deref()
    }
}

impl Deref for Decisions {
    type Target = [Decision];

    #[inline]
    fn deref(&self) -> &[Decision] {
        &self.each[..self.length]
    }
}

impl IntoIterator for Decisions {
    type Item = Decision;
    type IntoIter = Take<array::IntoIter<Decision, MAX_STACK>>;

    fn into_iter(self) -> Self::IntoIter {
        self.each.into_iter().take(self.length)
    }
}

impl<'a> IntoIterator for &'a Decisions {
    type Item = &'a Decision;
    type IntoIter = slice::Iter<'a, Decision>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// For a store that computes its decisions elsewhere.
impl FromIterator<Decision> for Decisions {
    fn from_iter<I: IntoIterator<Item = Decision>>(decisions: I) -> Self {
        let mut all = Self::BLANK;
        for decision in decisions {
            let Some(place) = all.each.get_mut(all.length) else {
                return Self { error: Some(StackError::TooManyLimits), ..Self::BLANK };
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
