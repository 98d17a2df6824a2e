//! The limiter for one owner.

use core::fmt;

use crate::config::Config;
use crate::decision::Decision;
use crate::engine::{Driver, Engine};
use crate::key::Key;
use crate::policy::Policy;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::{Ask, Operation, Request};
use crate::stats::Stats;
use crate::table::access::Owner;
use crate::time::Timestamp;

/// The pure state machine: one owner, and time is an argument.
///
/// It allocates its whole table when it is created. After that only [`charge`](Self::charge)
/// allocates, for the [`Charge`].
///
/// ```
/// use core::time::Duration;
/// use pacegate::{Config, Limiter, Policy, Timestamp};
///
/// const POLICY: Policy = Policy::per_minute(5);
/// let mut limiter = Limiter::new(Config::default());
/// let start = Timestamp::from_nanos(0);
///
/// assert_eq!(limiter.acquire_n("alice", &POLICY, 5, start).remaining(), 0);
/// assert!(!limiter.acquire("alice", &POLICY, start + Duration::from_secs(59)).is_allowed());
/// assert!(limiter.acquire("alice", &POLICY, start + Duration::from_secs(60)).is_allowed());
/// ```
pub struct Limiter {
    engine: Engine,
}

impl Driver for Timestamp {
    type Access = Owner;

    #[inline(always)]
    fn now(self) -> u64 {
        self.as_nanos()
    }
}

impl Limiter {
    /// An empty limiter.
    #[must_use]
    pub fn new(config: Config) -> Self {
        Self { engine: Engine::new(config) }
    }

    /// Takes one permit.
    #[inline]
    pub fn acquire<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        now: Timestamp,
    ) -> Decision {
        self.engine.acquire(now, &key.into(), policy, 1)
    }

    /// Takes `cost` permits, or none. A cost of 0 is always allowed.
    #[inline]
    pub fn acquire_n<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        cost: u64,
        now: Timestamp,
    ) -> Decision {
        self.engine.acquire(now, &key.into(), policy, cost)
    }

    /// Charges every limit of a stack, or none.
    ///
    /// A counter that appears twice is charged once, at the larger cost and under the lower limit.
    /// Only the first limit that has a queue may wait; the others decide and count at the time of
    /// the call. A stack of more than [`MAX_STACK`](crate::MAX_STACK) limits is refused.
    #[inline]
    pub fn acquire_all(&mut self, requests: &[Request<'_>], now: Timestamp) -> Decisions {
        self.engine.decide_all(now, requests, None)
    }

    /// Answers as [`acquire`](Self::acquire) would, but spends nothing.
    pub fn peek<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        now: Timestamp,
    ) -> Decision {
        self.engine.decide_one(now, &key.into(), Ask::new(policy, Operation::Peek, 1))
    }

    /// Counts work already done. It is never refused and may overdraw: later requests then wait
    /// until enough is back. The result says where the count stands.
    pub fn record<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        cost: u64,
        now: Timestamp,
    ) -> Decision {
        self.engine.decide_one(now, &key.into(), Ask::new(policy, Operation::Record, cost))
    }

    /// Forgets a key's usage and queue under one policy.
    pub fn reset<'k>(&mut self, key: impl Into<Key<'k>>, policy: &Policy, now: Timestamp) {
        let _ = self.engine.decide_one(now, &key.into(), Ask::new(policy, Operation::Reset, 0));
    }

    /// As [`acquire_all`](Self::acquire_all), with a [`Charge`] if anything was spent or booked.
    pub fn charge(
        &mut self,
        requests: &[Request<'_>],
        now: Timestamp,
    ) -> (Decisions, Option<Charge>) {
        self.engine.charge(now, requests)
    }

    /// Gives back a charge's permits, or cancels its booking.
    pub fn refund(&mut self, charge: Charge, now: Timestamp) {
        self.engine.refund(now, charge);
    }

    /// How full the table is. It takes time in proportion to the capacity.
    #[must_use]
    pub fn stats(&self, now: Timestamp) -> Stats {
        self.engine.stats(now.as_nanos())
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}
