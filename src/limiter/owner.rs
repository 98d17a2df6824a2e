//! The limiter for one owner.

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use core::time::Duration;

use super::engine::{Call, Engine, Parts};
use super::refusals::OwnRefusals;
use crate::algorithm::memory::Budget;
use crate::charge::{Charge, Spending};
use crate::config::Config;
use crate::decision::Decision;
use crate::decisions::Decisions;
use crate::error::Error;
use crate::key::Key;
use crate::policy::Policy;
use crate::request::{Ask, Operation, Request};
use crate::stats::Stats;
use crate::step::stack::{Keeper, Limit};
use crate::table::shard::Shard;
use crate::table::shard_of;
use crate::time::Timestamp;

/// The pure state machine: one owner, and time is an argument.
///
/// Its table starts small and grows with use, up to the ceiling that its [`Config`] sets.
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
    shards: Box<[Shard]>,
    refusals: OwnRefusals,
    budget: Budget,
}

impl Limiter {
    /// An empty limiter.
    #[must_use]
    pub fn new(config: Config) -> Self {
        Self::assemble(Parts::new(config, 0))
    }

    /// A limiter that decides as the one that took this [snapshot](Self::snapshot) would have.
    ///
    /// The snapshot's seed replaces the one in `config`. If its partitions do not all fit, blocks
    /// and lockouts are kept first, and then the keys with the most permits out for the longest.
    /// [`Stats::left_out`] says how many did not fit.
    ///
    /// # Errors
    /// Bytes that are damaged, cut short or from a newer release.
    pub fn restore(config: Config, snapshot: &[u8]) -> Result<Self, Error> {
        Parts::restore(config, snapshot).map(Self::assemble)
    }

    fn assemble(Parts { engine, shards, budget }: Parts) -> Self {
        Self { refusals: OwnRefusals::new(&engine.config), engine, shards: shards.into(), budget }
    }

    /// Takes one permit.
    #[inline]
    pub fn acquire<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        now: Timestamp,
    ) -> Decision {
        self.decide(&key.into(), &Ask::new(policy, Operation::Acquire, 1), now)
    }

    /// Takes `cost` permits, or none. A cost of 0 is allowed unless the key is blocked.
    #[inline]
    pub fn acquire_n<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        cost: u64,
        now: Timestamp,
    ) -> Decision {
        self.decide(&key.into(), &Ask::new(policy, Operation::Acquire, cost), now)
    }

    /// Charges every limit of a stack, or none.
    ///
    /// A count that appears twice is charged once, at the larger cost and under the lower limit.
    /// A stack of more than [`MAX_STACK`](crate::MAX_STACK) limits is refused.
    pub fn acquire_all(&mut self, requests: &[Request<'_>], now: Timestamp) -> Decisions {
        self.decide_stack(requests, false, now)
    }

    /// Answers as [`acquire`](Self::acquire) would, but changes nothing.
    ///
    /// The key must be of the kind that was counted. A request that a partitioner counted by its
    /// subject is under `Key::subject("alice")`, and plain `"alice"` finds an untouched count.
    pub fn peek<'k>(&self, key: impl Into<Key<'k>>, policy: &Policy, now: Timestamp) -> Decision {
        self.peek_n(key, policy, 1, now)
    }

    /// Answers as [`acquire_n`](Self::acquire_n) would, but changes nothing.
    pub fn peek_n<'k>(
        &self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        cost: u64,
        now: Timestamp,
    ) -> Decision {
        let ask = &Ask::new(policy, Operation::Peek, cost);
        if !ask.is_tracked() {
            return Decision::untracked(policy);
        }
        self.look(Call {
            digest: self.engine.digest(&key.into(), ask),
            ask: *ask,
            now: now.as_nanos(),
            may_acquire: false,
        })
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
        self.decide_any(&key.into(), &Ask::new(policy, Operation::Record, cost), now)
    }

    /// Lowers what remains to at most `remaining`, by recording the difference. Use it to follow
    /// another party's count, such as a provider's remaining-quota header. It never raises it.
    pub fn lower_to<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        remaining: u64,
        now: Timestamp,
    ) {
        let _ =
            self.decide_any(&key.into(), &Ask::new(policy, Operation::LowerTo(remaining), 0), now);
    }

    /// Lets nothing pass for a key under one policy until `duration` is over: a ban, or a pause.
    ///
    /// The key's count stays, and records still add to it. A block never shortens one that is in
    /// force, and [`reset`](Self::reset) lifts it.
    ///
    /// The key must be of the kind that is counted. To stop the subject that a partitioner counts,
    /// block `Key::subject("alice")`: blocking plain `"alice"` stops nobody, and gives no sign.
    pub fn block<'k>(
        &mut self,
        key: impl Into<Key<'k>>,
        policy: &Policy,
        duration: Duration,
        now: Timestamp,
    ) {
        let _ = self.decide_any(&key.into(), &Ask::new(policy, Operation::Block(duration), 0), now);
    }

    /// Forgets a key's usage under one policy, and lifts any block or lockout.
    ///
    /// The key must be of the kind that was counted. To clear the subject that a partitioner
    /// counted, reset `Key::subject("alice")`: resetting plain `"alice"` does nothing, and gives no sign.
    pub fn reset<'k>(&mut self, key: impl Into<Key<'k>>, policy: &Policy, now: Timestamp) {
        let _ = self.decide_any(&key.into(), &Ask::new(policy, Operation::Reset, 0), now);
    }

    /// As [`acquire_all`](Self::acquire_all), with a [`Charge`] if anything was spent.
    pub fn charge(
        &mut self,
        requests: &[Request<'_>],
        now: Timestamp,
    ) -> (Decisions, Option<Charge>) {
        let mut decisions = self.decide_stack(requests, true, now);
        let charge = decisions.take_charge();
        (decisions, charge)
    }

    /// Gives back a charge's permits.
    pub fn refund(&mut self, charge: Charge, now: Timestamp) {
        charge.refunds().for_each(|request| _ = self.decide_any(&request.key, &request.ask, now));
    }

    /// Replaces a charge's estimate by the true cost, for each policy in `costs`.
    ///
    /// What stays spent comes back when it would have, and any excess is recorded now. The charge's
    /// other limits stay spent, and a policy that it does not hold is ignored.
    pub fn settle(&mut self, charge: Charge, costs: &[(&Policy, u64)], now: Timestamp) {
        charge
            .settlements(costs)
            .for_each(|request| _ = self.decide_any(&request.key, &request.ask, now));
    }

    /// How full the table is. It takes time in proportion to the partitions.
    #[must_use]
    pub fn stats(&self, now: Timestamp) -> Stats {
        let stats = self.engine.stats(|index| &self.shards[index], self.budget, now.as_nanos());
        Stats { bytes: stats.bytes + size_of_val(&*self.shards) + self.refusals.bytes(), ..stats }
    }

    /// The busy partitions as bytes, for [`restore`](Self::restore) in this release or a later one.
    ///
    /// Keep the bytes secret. They hold no key, but they hold the table's seed, with which a reader
    /// can test whether a guessed key is among them, and can choose keys that collide.
    #[must_use]
    pub fn snapshot(&self, now: Timestamp) -> Vec<u8> {
        self.engine.snapshot(|index| &self.shards[index], |_, _| Vec::new(), now.as_nanos())
    }

    /// `decide`, compiled once for all the operations that are not a plain acquire.
    #[inline(never)]
    fn decide_any(&mut self, key: &Key<'_>, ask: &Ask<'_>, now: Timestamp) -> Decision {
        self.decide(key, ask, now)
    }

    #[inline(always)]
    fn decide(&mut self, key: &Key<'_>, ask: &Ask<'_>, now: Timestamp) -> Decision {
        if !ask.is_tracked() {
            return Decision::untracked(ask.policy);
        }
        let (digest, now) = (self.engine.digest(key, ask), now.as_nanos());
        if let Some(refusal) =
            self.refusals.get(digest).and_then(|note| note.refusal(digest, ask, now))
        {
            return refusal;
        }
        let shard = &mut self.shards[shard_of(digest, self.shards.len())];
        // Made anew for each path, so that the usual one can keep it in registers.
        let call = || Call { digest, ask: *ask, now, may_acquire: true };
        match call().try_decide(shard, &mut self.refusals) {
            Some(decision) => decision,
            None => self.step_unusual(call()),
        }
    }

    fn decide_stack(
        &mut self,
        requests: &[Request<'_>],
        charging: bool,
        now: Timestamp,
    ) -> Decisions {
        let mut decisions = Decisions::BLANK;
        self.engine
            .stack(requests, charging)
            .run(&mut AtTime(self, now.as_nanos()), &mut decisions);
        decisions
    }

    fn look(&self, call: Call<'_>) -> Decision {
        call.look(&self.shards[shard_of(call.digest, self.shards.len())])
    }

    #[inline(never)]
    fn step_unusual(&mut self, call: Call<'_>) -> Decision {
        let shard = &mut self.shards[shard_of(call.digest, self.shards.len())];
        let done = call.step(shard, &mut self.budget, &mut self.refusals);
        if let Some(index) = self.engine.due_for_tidying(shard, &self.budget).filter(|_| done.wrote)
        {
            self.shards[index].tidy(call.now, &mut self.budget);
        }
        done.decision
    }
}

/// A limiter and the time of a stack's call.
struct AtTime<'a>(&'a mut Limiter, u64);

impl Keeper for AtTime<'_> {
    #[inline(always)]
    fn passes(&mut self, _: usize, limit: &Limit<'_>) -> bool {
        let call = Call::of(limit, self.1, false);
        call.passes(&mut self.0.shards[shard_of(call.digest, self.0.shards.len())])
    }

    #[inline(always)]
    fn step(&mut self, _: usize, limit: &Limit<'_>, may_acquire: bool) -> Decision {
        let (limiter, call) = (&mut *self.0, Call::of(limit, self.1, may_acquire));
        let shard = &mut limiter.shards[shard_of(call.digest, limiter.shards.len())];
        match call.try_step(shard, &mut limiter.refusals) {
            Some(done) => done.decision,
            None => limiter.step_unusual(call),
        }
    }

    fn spending(&mut self, _: usize, limit: &Limit<'_>) -> Spending {
        let call = Call::of(limit, self.1, false);
        call.spending(&self.0.shards[shard_of(call.digest, self.0.shards.len())])
    }
}

impl fmt::Debug for Limiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Limiter").finish_non_exhaustive()
    }
}
