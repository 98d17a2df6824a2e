//! The limiter for many threads.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::panic::{RefUnwindSafe, UnwindSafe};
use core::time::Duration;

use super::engine::Parts;
use super::locked::LockedTable;
use crate::charge::Charge;
use crate::clock::Clock;
use crate::config::Config;
use crate::decision::{Decision, Origin};
use crate::decisions::Decisions;
use crate::error::Error;
use crate::key::Key;
use crate::policy::Policy;
use crate::request::{Ask, Operation, Request};
use crate::stats::Stats;

/// A [`Limiter`](crate::Limiter) that threads share, with a clock of its own.
///
/// Keep one in a `static` or an `Arc`. A default table has 245 locks, so calls on different keys
/// seldom meet, and refusing a key that has spent its limit usually takes no lock at all.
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
    table: LockedTable,
    clock: Box<dyn Clock + Send + Sync>,
}

impl SharedLimiter {
    /// An empty limiter on the [`WallClock`](crate::WallClock).
    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    #[must_use]
    pub fn new(config: Config) -> Self {
        Self::with_clock(config, crate::clock::wall::WallClock::new())
    }

    /// An empty limiter on your clock. If the clock panics, the limiter stays usable.
    #[must_use]
    pub fn with_clock(config: Config, clock: impl Clock + Send + Sync + 'static) -> Self {
        Self { table: LockedTable::new(config), clock: Box::new(clock) }
    }

    /// A limiter on the [`WallClock`](crate::WallClock) that goes on from a snapshot: see
    /// [`Limiter::restore`](crate::Limiter::restore).
    ///
    /// # Errors
    /// Bytes that are damaged, cut short or from a newer release.
    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    pub fn restore(config: Config, snapshot: &[u8]) -> Result<Self, Error> {
        Self::restore_with_clock(config, snapshot, crate::clock::wall::WallClock::new())
    }

    /// As [`restore`](Self::restore), on your clock, which must count from the same origin as the
    /// clock of the limiter that took the snapshot.
    ///
    /// # Errors
    /// Bytes that are damaged, cut short or from a newer release.
    pub fn restore_with_clock(
        config: Config,
        snapshot: &[u8],
        clock: impl Clock + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let table = LockedTable::assemble(Parts::restore(config, snapshot)?);
        Ok(Self { table, clock: Box::new(clock) })
    }

    /// Takes one permit.
    #[inline]
    pub fn acquire<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) -> Decision {
        self.decide(&key.into(), &Ask::new(policy, Operation::Acquire, 1))
    }

    /// Takes `cost` permits, or none. A cost of 0 is allowed unless the key is blocked.
    #[inline]
    pub fn acquire_n<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, cost: u64) -> Decision {
        self.decide(&key.into(), &Ask::new(policy, Operation::Acquire, cost))
    }

    /// Charges every limit of a stack, or none: see [`Limiter::acquire_all`](crate::Limiter::acquire_all).
    #[inline(always)]
    pub fn acquire_all(&self, requests: &[Request<'_>]) -> Decisions {
        if let [only] = requests
            && only.operation() != Operation::Charge
        {
            let decision = self.decide_any(&only.key, &only.ask);
            return Decisions::one(Decision { origin: Origin::of(only.policy()), ..decision });
        }
        // Filled in place, because moving it is slow.
        let mut decisions = Decisions::BLANK;
        self.decide_stack(requests, false, &mut decisions);
        decisions
    }

    /// Answers as [`acquire`](Self::acquire) would, but changes nothing.
    ///
    /// The key must be of the kind that was counted. A request that a partitioner counted by its
    /// subject is under `Key::subject("alice")`, and plain `"alice"` finds an untouched count.
    pub fn peek<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) -> Decision {
        self.peek_n(key, policy, 1)
    }

    /// Answers as [`acquire_n`](Self::acquire_n) would, but changes nothing.
    pub fn peek_n<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, cost: u64) -> Decision {
        self.decide_any(&key.into(), &Ask::new(policy, Operation::Peek, cost))
    }

    /// Counts work already done: see [`Limiter::record`](crate::Limiter::record).
    pub fn record<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, cost: u64) -> Decision {
        self.decide_any(&key.into(), &Ask::new(policy, Operation::Record, cost))
    }

    /// Lowers what remains to at most `remaining`: see [`Limiter::lower_to`](crate::Limiter::lower_to).
    pub fn lower_to<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, remaining: u64) {
        let _ = self.decide_any(&key.into(), &Ask::new(policy, Operation::LowerTo(remaining), 0));
    }

    /// Lets nothing pass until `duration` is over: see [`Limiter::block`](crate::Limiter::block).
    ///
    /// The key must be of the kind that is counted. To stop the subject that a partitioner counts,
    /// block `Key::subject("alice")`: blocking plain `"alice"` stops nobody, and gives no sign.
    pub fn block<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, duration: Duration) {
        let _ = self.decide_any(&key.into(), &Ask::new(policy, Operation::Block(duration), 0));
    }

    /// Forgets a key's usage under one policy, and lifts any block or lockout.
    ///
    /// The key must be of the kind that was counted. To clear the subject that a partitioner
    /// counted, reset `Key::subject("alice")`: resetting plain `"alice"` does nothing, and gives no sign.
    pub fn reset<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy) {
        let _ = self.decide_any(&key.into(), &Ask::new(policy, Operation::Reset, 0));
    }

    /// As [`acquire_all`](Self::acquire_all), with a [`Charge`] if anything was spent.
    pub fn charge(&self, requests: &[Request<'_>]) -> (Decisions, Option<Charge>) {
        let mut decisions = Decisions::BLANK;
        self.decide_stack(requests, true, &mut decisions);
        let charge = decisions.take_charge();
        (decisions, charge)
    }

    /// Gives back a charge's permits.
    pub fn refund(&self, charge: Charge) {
        charge.refunds().for_each(|request| _ = self.decide_any(&request.key, &request.ask));
    }

    /// Replaces estimates by true costs: see [`Limiter::settle`](crate::Limiter::settle).
    pub fn settle(&self, charge: Charge, costs: &[(&Policy, u64)]) {
        charge
            .settlements(costs)
            .for_each(|request| _ = self.decide_any(&request.key, &request.ask));
    }

    /// How full the table is. It takes time in proportion to the partitions, and other calls go on
    /// meanwhile, so its counts can be slightly out while new keys arrive.
    #[must_use]
    pub fn stats(&self) -> Stats {
        self.table.stats(self.now())
    }

    /// The busy partitions as bytes, which must be kept secret: see
    /// [`Limiter::snapshot`](crate::Limiter::snapshot).
    ///
    /// It locks a shard for the copy of one partition at a time, so other calls go on. It holds
    /// everything that was counted before it began, and may miss what is counted meanwhile.
    #[must_use]
    pub fn snapshot(&self) -> Vec<u8> {
        self.table.snapshot(self.now())
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.clock.now().as_nanos()
    }

    /// `decide`, compiled once for all the operations that are not a plain acquire.
    #[inline(never)]
    fn decide_any(&self, key: &Key<'_>, ask: &Ask<'_>) -> Decision {
        self.decide(key, ask)
    }

    #[inline(always)]
    fn decide(&self, key: &Key<'_>, ask: &Ask<'_>) -> Decision {
        if !ask.is_tracked() {
            return Decision::untracked(ask.policy);
        }
        let now = self.now();
        self.table.decide(self.table.engine.digest(key, ask), ask, now, &*self.clock)
    }

    fn decide_stack(&self, requests: &[Request<'_>], charging: bool, decisions: &mut Decisions) {
        self.table.decide_stack(
            &self.table.engine.stack(requests, charging),
            || self.now(),
            decisions,
        );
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
