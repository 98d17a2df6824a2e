//! The answer for one limit.

use core::fmt;
use core::time::Duration;

use crate::error::Error;
use crate::policy::Policy;
use crate::policy::label::Mode;
use crate::time::{Timestamp, nanos};

/// What to do with a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Run it now.
    Allow,
    /// It has a place in the queue: sleep this long, then run it without asking again.
    Wait(Duration),
    /// Do not run it.
    Refuse,
}

/// The outcome before the mode is applied.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Verdict {
    Allow,
    Wait,
    /// Refused until the reset.
    Retry,
    /// Refused, and no retry time is known.
    Refuse,
}

/// The answer for one limit, and where its count stands afterwards.
///
/// ```
/// use core::time::Duration;
/// use pacegate::{Config, Limiter, Outcome, Policy, Timestamp};
///
/// let mut limiter = Limiter::new(Config::default());
/// let (policy, start) = (Policy::per_minute(1), Timestamp::from_nanos(0));
/// assert!(limiter.acquire("alice", &policy, start).is_allowed());
///
/// let decision = limiter.acquire("alice", &policy, start + Duration::from_secs(45));
/// assert_eq!(decision.outcome(), Outcome::Refuse);
/// assert_eq!(decision.retry_after(), Some(Duration::from_secs(15)));
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use = "a request is only limited if its decision is obeyed"]
pub struct Decision {
    pub(crate) limit: u64,
    pub(crate) used: u64,
    /// When it was made. The two spans count from here.
    pub(crate) now: u64,
    pub(crate) reset: u64,
    pub(crate) wait: u64,
    pub(crate) verdict: Verdict,
    /// Others are waiting, so nothing passes at once.
    pub(crate) queued: bool,
    /// `Off` stands for every decision that counted nothing.
    pub(crate) mode: Mode,
}

impl Decision {
    /// An allowance that counted nothing, for an adapter to use when its store is down.
    pub const fn untracked(policy: &Policy) -> Self {
        Self::unspent(policy.limit(), Mode::Off)
    }

    pub(crate) const fn unspent(limit: u64, mode: Mode) -> Self {
        Self {
            limit,
            used: 0,
            now: 0,
            reset: 0,
            wait: 0,
            verdict: Verdict::Allow,
            queued: false,
            mode,
        }
    }

    /// A decision that a store computed elsewhere, at `now`.
    ///
    /// Give the outcome as if the policy were enforced: its mode is applied here. On a refusal,
    /// `reset_after` is the retry time, or zero if waiting cannot help.
    ///
    /// # Errors
    /// A wait of zero, or a wait that ends after the reset.
    pub fn new(
        policy: &Policy,
        outcome: Outcome,
        used: u64,
        reset_after: Duration,
        now: Timestamp,
    ) -> Result<Self, Error> {
        if policy.mode() == Mode::Off {
            return Ok(Self::untracked(policy));
        }
        let (verdict, wait) = match outcome {
            Outcome::Allow => (Verdict::Allow, 0),
            Outcome::Wait(wait) if wait.is_zero() || wait > reset_after => {
                return Err(Error::span(
                    "wait",
                    wait,
                    "it must be above zero and end by the reset",
                ));
            }
            Outcome::Wait(wait) => (Verdict::Wait, nanos(wait)),
            Outcome::Refuse if reset_after.is_zero() => (Verdict::Refuse, 0),
            Outcome::Refuse => (Verdict::Retry, 0),
        };
        let (now, reset, queued) = (now.as_nanos(), nanos(reset_after), wait > 0);
        Ok(Self {
            used,
            now,
            reset,
            wait,
            verdict,
            queued,
            ..Self::unspent(policy.limit(), policy.mode())
        })
    }

    #[inline]
    fn enforced(&self) -> Verdict {
        if self.mode == Mode::Enforce { self.verdict } else { Verdict::Allow }
    }

    /// What to do with the request.
    #[inline]
    #[must_use]
    pub fn outcome(&self) -> Outcome {
        match self.enforced() {
            Verdict::Allow => Outcome::Allow,
            Verdict::Wait => Outcome::Wait(Duration::from_nanos(self.wait)),
            Verdict::Retry | Verdict::Refuse => Outcome::Refuse,
        }
    }

    /// Whether the request may run now. A request that must wait may not.
    #[inline]
    #[must_use]
    pub fn is_allowed(&self) -> bool {
        self.enforced() == Verdict::Allow
    }

    /// Whether the request was refused, or would have been if the policy were not only observed.
    #[inline]
    #[must_use]
    pub fn would_refuse(&self) -> bool {
        matches!(self.verdict, Verdict::Retry | Verdict::Refuse)
    }

    /// False when nothing was counted: the mode is off, the caller is exempt, the store is down
    /// or a concurrency limiter's table is full.
    #[inline]
    #[must_use]
    pub fn is_tracked(&self) -> bool {
        self.mode != Mode::Off
    }

    /// The limit, or a bucket's capacity.
    #[inline]
    #[must_use]
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// Exactly how many more requests of cost 1 would be allowed at this instant.
    #[inline]
    #[must_use]
    pub fn remaining(&self) -> u64 {
        if self.queued { 0 } else { self.limit.saturating_sub(self.used) }
    }

    /// Permits in use. It passes the limit after an overdraft or a cut in the limit. While
    /// requests wait for a rate limit, it is the count at the time when the last of them runs.
    #[inline]
    #[must_use]
    pub fn used(&self) -> u64 {
        self.used
    }

    /// The time until [`remaining`](Self::remaining) next rises, or zero if it never will. On a
    /// refusal that has a retry time, it is that time.
    #[inline]
    #[must_use]
    pub fn reset_after(&self) -> Duration {
        Duration::from_nanos(self.reset)
    }

    /// When the same request would be allowed without queueing, to the nanosecond, if no other
    /// arrives. `None` unless it was refused and waiting can help.
    #[inline]
    #[must_use]
    pub fn retry_after(&self) -> Option<Duration> {
        (self.enforced() == Verdict::Retry).then(|| self.reset_after())
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("outcome", &self.outcome())
            .field("limit", &self.limit)
            .field("remaining", &self.remaining())
            .field("used", &self.used)
            .field("reset_after", &self.reset_after())
            .field("retry_after", &self.retry_after())
            .field("would_refuse", &self.would_refuse())
            .field("is_tracked", &self.is_tracked())
            .finish()
    }
}
