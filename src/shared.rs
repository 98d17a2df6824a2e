//! The limiter for many threads.

use alloc::boxed::Box;
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};

use crate::clock::Clock;
use crate::config::Config;
use crate::decision::Decision;
use crate::engine::{Driver, Engine};
use crate::key::Key;
use crate::policy::Policy;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::{Ask, Operation, Request};
use crate::stats::Stats;
use crate::store::{Store, StoreFuture};
use crate::table::access::Threads;

/// A [`Limiter`](crate::Limiter) that threads share, with a clock of its own.
///
/// Keep one in a `static` or an `Arc`. Calls on different keys do not block each other, unless
/// both keys are new or in the overflow area. Refusing a key that has spent its limit usually
/// takes no lock at all.
///
/// ```
/// use pacegate::{Config, Policy, SharedLimiter};
///
/// const LOGIN: Policy = Policy::per_minute(10).named("login");
/// let limiter = SharedLimiter::new(Config::default());
///
/// assert_eq!(limiter.acquire("alice", &LOGIN).remaining(), 9);
/// ```
pub struct SharedLimiter {
    engine: Engine,
    clock: Box<dyn Clock + Send + Sync>,
}

impl Driver for &SharedLimiter {
    type Access = Threads;

    #[inline(always)]
    fn now(self) -> u64 {
        self.clock.now().as_nanos()
    }
}

impl SharedLimiter {
    /// An empty limiter on the [`SystemClock`](crate::SystemClock).
    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    #[must_use]
    pub fn new(config: Config) -> Self {
        Self::with_clock(config, crate::clock::system::SystemClock::new())
    }

    /// An empty limiter on your clock. If the clock panics, the limiter stays usable.
    #[must_use]
    pub fn with_clock(config: Config, clock: impl Clock + Send + Sync + 'static) -> Self {
        Self { engine: Engine::new(config), clock: Box::new(clock) }
    }

    /// Takes one permit.
    #[inline]
    pub fn acquire<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) -> Decision {
        self.engine.acquire(self, &key.into(), policy, 1)
    }

    /// Takes `cost` permits, or none. A cost of 0 is always allowed.
    #[inline]
    pub fn acquire_n<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, cost: u64) -> Decision {
        self.engine.acquire(self, &key.into(), policy, cost)
    }

    /// Charges every limit of a stack, or none: see [`Limiter::acquire_all`](crate::Limiter::acquire_all).
    #[inline]
    pub fn acquire_all(&self, requests: &[Request<'_>]) -> Decisions {
        self.engine.decide_all(self, requests, None)
    }

    /// Answers as [`acquire`](Self::acquire) would, but spends nothing.
    pub fn peek<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) -> Decision {
        self.engine.decide_one(self, &key.into(), Ask::new(policy, Operation::Peek, 1))
    }

    /// Counts work already done: see [`Limiter::record`](crate::Limiter::record).
    pub fn record<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, cost: u64) -> Decision {
        self.engine.decide_one(self, &key.into(), Ask::new(policy, Operation::Record, cost))
    }

    /// Forgets a key's usage and queue under one policy.
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) {
        let _ = self.engine.decide_one(self, &key.into(), Ask::new(policy, Operation::Reset, 0));
    }

    /// As [`acquire_all`](Self::acquire_all), with a [`Charge`] if anything was spent or booked.
    pub fn charge(&self, requests: &[Request<'_>]) -> (Decisions, Option<Charge>) {
        self.engine.charge(self, requests)
    }

    /// Gives back a charge's permits, or cancels its booking.
    pub fn refund(&self, charge: Charge) {
        self.engine.refund(self, charge);
    }

    /// How full the table is. It takes time in proportion to the capacity, and blocks nobody.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.engine.stats(self.now())
    }
}

/// It never fails, and its future is ready at once.
impl Store for SharedLimiter {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        Box::pin(async move { Ok(self.acquire_all(requests)) })
    }
}

// The clock is the only code that can panic, and it never runs with a write half done.
impl UnwindSafe for SharedLimiter {}
impl RefUnwindSafe for SharedLimiter {}

impl fmt::Debug for SharedLimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SharedLimiter").finish_non_exhaustive()
    }
}
