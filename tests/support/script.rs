//! Runs a script of operations on one key, and checks every answer against the contract.
//!
//! The same script goes to a `Limiter`, a `SharedLimiter` and a store, which must all agree.

use std::time::Duration;

use pacegate::{
    Algorithm, Charge, Config, Decision, Limiter, ManualClock, Operation, Outcome, Policy, Request,
    SharedLimiter, Store, Timestamp,
};

use super::memory_store::{MemoryStore, ready};
use super::model::{Admission, held, in_use, owed, window_start};

#[derive(Clone, Copy, Debug)]
pub enum Op {
    Acquire(u64),
    Charge(u64),
    Record(u64),
    /// One of the charges that are still held, counted round.
    Refund(usize),
    Reset,
    Limit(u64),
    Forward(u64),
    Back(u64),
    /// To the last decision's reset, less this many nanoseconds.
    ToReset(u64),
}

#[derive(Clone, Debug)]
pub struct Script {
    pub algorithm: Algorithm,
    pub limit: u64,
    pub refill: u64,
    pub window: u64,
    pub queue: u64,
    pub start: u64,
    pub ops: Vec<Op>,
}

pub const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::Sliding, Algorithm::Fixed, Algorithm::Aligned, Algorithm::Bucket];

pub fn policy(algorithm: Algorithm, limit: u64, refill: u64, window: Duration) -> Policy {
    match algorithm {
        Algorithm::Sliding => Policy::sliding_window(limit, window),
        Algorithm::Fixed => Policy::fixed_window(limit, window),
        Algorithm::Aligned => Policy::aligned_window(limit, window),
        _ => Policy::token_bucket(limit, refill, window),
    }
    .unwrap()
}

impl Script {
    fn policy(&self, limit: u64) -> Policy {
        let window = Duration::from_nanos(self.window);
        policy(self.algorithm, limit, self.refill, window).named("script").queue(self.queue)
    }

    pub fn check(&self) {
        let (clock, config) = (ManualClock::new(), Config::with_seed(1).capacity(1));
        clock.set(Timestamp::from_nanos(self.start));
        let goes_back = self.ops.iter().any(|op| matches!(op, Op::Back(_)));
        let mut run = Run {
            policy: self.policy(self.limit),
            owner: Limiter::new(config),
            stores: [
                Box::new(SharedLimiter::with_clock(config, clock.clone())),
                Box::new(MemoryStore::new(&clock, !goes_back)),
            ],
            clock,
            now: self.start,
            head: 0,
            booked: false,
            log: Vec::new(),
            charges: Vec::new(),
            bookings: Vec::new(),
            stretched: false,
            goes_back,
            // Rounding each booking up to a nanosecond makes a bucket count its queue high.
            plain: !goes_back
                && (self.algorithm != Algorithm::Bucket || self.window.is_multiple_of(self.refill)),
            reset: 0,
        };
        for &op in &self.ops {
            match op {
                Op::Acquire(cost) => run.acquire(Operation::Acquire, cost),
                Op::Charge(cost) => run.acquire(Operation::Charge, cost),
                Op::Record(cost) => run.record(cost),
                Op::Refund(index) => run.refund(index),
                Op::Reset => run.reset(),
                Op::Limit(limit) => {
                    (run.policy, run.stretched, run.plain) = (self.policy(limit), true, false)
                }
                Op::Forward(span) => run.now = run.now.saturating_add(span),
                Op::Back(span) => run.now = run.now.saturating_sub(span),
                Op::ToReset(early) => {
                    run.now = run.now.saturating_add(run.reset.saturating_sub(early))
                }
            }
            run.clock.set(Timestamp::from_nanos(run.now));
            let standing = run.peek(1, run.now);
            run.check_standing(standing);
        }
    }
}

struct Run {
    policy: Policy,
    owner: Limiter,
    stores: [Box<dyn Store>; 2],
    clock: ManualClock,
    now: u64,
    /// The latest write or booking, and which of the two it is.
    head: u64,
    booked: bool,
    log: Vec<Admission>,
    /// Each charge's place in the log, unless it was reset, and its copy from each limiter.
    charges: Vec<(Option<usize>, Vec<Charge>)>,
    bookings: Vec<usize>,
    /// Whether an overdraft or a change of limit may hold permits for up to two windows.
    stretched: bool,
    goes_back: bool,
    /// Whether there have only been requests of cost 1, so that the queue's count is exact.
    plain: bool,
    reset: u64,
}

fn nanos(span: Duration) -> u64 {
    span.as_nanos().try_into().unwrap()
}

impl Run {
    fn at(&self) -> u128 {
        self.now.max(self.head).into()
    }

    fn queued(&self) -> bool {
        self.booked && self.now < self.head
    }

    fn peek(&mut self, cost: u64, now: u64) -> Decision {
        let request = Request::new("key", &self.policy).with_cost(cost);
        self.owner
            .acquire_all(&[request.with_operation(Operation::Peek)], Timestamp::from_nanos(now))[0]
    }

    fn apply(&mut self, operation: Operation, cost: u64) -> (Decision, Vec<Charge>) {
        let (policy, now) = (self.policy, Timestamp::from_nanos(self.now));
        let requests = [Request::new("key", &policy).with_cost(cost).with_operation(operation)];
        let (decision, charge) = match operation {
            Operation::Acquire => (self.owner.acquire_n("key", &policy, cost, now), None),
            Operation::Record => (self.owner.record("key", &policy, cost, now), None),
            _ => {
                let mut decisions = self.owner.acquire_all(&requests, now);
                (decisions[0], decisions.take_charge())
            }
        };
        let mut charges = Vec::from_iter(charge);
        for store in &self.stores {
            let mut decisions = ready(store.decide(&requests)).unwrap();
            assert_eq!(decisions[0], decision);
            charges.extend(decisions.take_charge());
        }
        self.reset = nanos(decision.reset_after());
        (decision, charges)
    }

    fn admit(&mut self, at: u64, cost: u64, booked: bool) {
        let window_start = window_start(&self.log, &self.policy, at.into());
        self.log.push(Admission {
            at: at.into(),
            cost: cost.into(),
            window_start,
            refunded: false,
        });
        (self.head, self.booked) = (at, booked);
    }

    fn acquire(&mut self, operation: Operation, cost: u64) {
        let before = self.peek(cost, self.now);
        let (decision, charges) = self.apply(operation, cost);
        assert_eq!(decision.outcome(), before.outcome(), "a peek answers as acquiring would");
        assert_eq!(decision.is_allowed(), cost <= before.remaining(), "D1");
        self.plain &= cost <= 1;
        let waiters = self.bookings.iter().map(|&index| self.log[index]);
        let waiters = waiters.filter(|entry| !entry.refunded && entry.at > self.now.into());
        let waiting = waiters.map(|entry| entry.cost).sum::<u128>() + u128::from(cost);
        let fits_queue = waiting <= self.policy.queue_limit().into();
        let at = match decision.outcome() {
            Outcome::Allow if cost > 0 => self.now.max(self.head),
            Outcome::Wait(wait) => {
                assert!(fits_queue || self.goes_back, "the queue is overfull");
                self.bookings.push(self.log.len());
                self.now + nanos(wait)
            }
            _ => {
                assert_eq!((decision, charges.len()), (before, 0), "D4");
                let slot =
                    decision.retry_after().and_then(|wait| self.now.checked_add(nanos(wait)));
                if slot.is_some_and(|slot| slot < u64::MAX) && self.plain && self.exact() {
                    assert!(!fits_queue, "the queue had room");
                }
                return self.check_earliest(cost, decision);
            }
        };
        assert!(at >= self.head, "a newcomer never overtakes");
        self.admit(at, cost, !decision.is_allowed());
        assert!(in_use(&self.log, &self.policy, at.into()) <= self.policy.limit().into(), "W1");
        self.check_standing(decision);
        if operation == Operation::Charge {
            assert_eq!(charges.len(), 3);
            self.charges.push((Some(self.log.len() - 1), charges));
        }
    }

    fn record(&mut self, cost: u64) {
        let (decision, _) = self.apply(Operation::Record, cost);
        assert!(decision.is_allowed());
        if cost > 0 {
            self.admit(self.now.max(self.head), cost, self.queued());
            (self.stretched, self.plain) = (true, false);
        }
        self.check_standing(decision);
    }

    fn reset(&mut self) {
        let (decision, _) = self.apply(Operation::Reset, 0);
        assert_eq!(decision.used(), 0);
        if !self.log.is_empty() {
            (self.head, self.booked) = (self.now, false);
        }
        (self.log, self.bookings) = (Vec::new(), Vec::new());
        self.charges.iter_mut().for_each(|charge| charge.0 = None);
    }

    fn refund(&mut self, index: usize) {
        let Some(index) = index.checked_rem(self.charges.len()) else { return };
        let (place, mut charges) = self.charges.swap_remove(index);
        for store in self.stores.iter().rev() {
            ready(charges.pop().unwrap().refund_to(&**store)).unwrap();
        }
        // Any credit shortens the time until the whole limit fits, or moves the partition's time.
        // Where that time saturates, it still changes the count or the time to the next permit.
        let (limit, policy) = (Policy::MAX_LIMIT, self.policy);
        let widest = self::policy(policy.algorithm(), limit, policy.refill(), policy.window())
            .named("script");
        let peek = Request::new("key", &widest).with_operation(Operation::Peek);
        let look = |run: &mut Self| {
            [(run.now, limit), (0, limit), (run.now, 0)].map(|(now, cost)| {
                run.owner.acquire_all(&[peek.with_cost(cost)], Timestamp::from_nanos(now))[0]
            })
        };
        let before = look(self);
        self.owner.refund(charges.pop().unwrap(), Timestamp::from_nanos(self.now));
        let Some(place) = place else {
            return assert_eq!(look(self), before, "a reset voids its charges");
        };
        let (entry, at, window) = (self.log[place], self.at(), self.policy.window().as_nanos());
        let credited = match self.policy.algorithm() {
            Algorithm::Sliding => at < entry.at + window,
            Algorithm::Bucket => look(self) != before,
            _ => entry.window_start == window_start(&self.log, &self.policy, at),
        };
        if credited {
            (self.head, self.booked) = (at as u64, self.queued());
        }
        // A late refund is void, and the permits count as they did.
        self.log[place].refunded = credited;
        self.bookings.retain(|&booking| booking != place);
        self.plain = false;
    }

    fn exact(&self) -> bool {
        match self.policy.algorithm() {
            Algorithm::Sliding => self.policy.limit() <= 5 && !self.stretched,
            Algorithm::Bucket => self.log.iter().all(|entry| !entry.refunded),
            _ => true,
        }
    }

    /// The count lies between the exact one and the loosest that W3 allows, and D1 and D3 hold.
    fn check_standing(&mut self, decision: Decision) {
        let (at, window) = (self.at(), self.policy.window().as_nanos());
        let least = in_use(&self.log, &self.policy, at);
        let most = match self.policy.algorithm() {
            _ if self.exact() => least,
            Algorithm::Bucket => owed(&self.log, &self.policy, at),
            _ => {
                let kept: Vec<_> = self.log.iter().copied().filter(|e| !e.refunded).collect();
                held(&kept, at, if self.stretched { 2 * window } else { window + window / 4 })
            }
        };
        assert!((least..=most).contains(&decision.used().into()), "{decision:?} {least} {most}");

        let (limit, remaining) = (self.policy.limit(), decision.remaining());
        assert_eq!(
            remaining,
            if self.queued() { 0 } else { limit.saturating_sub(decision.used()) }
        );
        assert!(self.peek(remaining, self.now).is_allowed(), "D1");
        assert!(!self.peek(remaining + 1, self.now).is_allowed(), "D1");
        if remaining == limit {
            assert_eq!(decision.reset_after(), Duration::ZERO, "D3");
        } else {
            self.check_first_passes(remaining + 1, decision.reset_after());
        }
    }

    fn check_earliest(&mut self, cost: u64, decision: Decision) {
        let curable = cost > 0 && cost <= self.policy.limit();
        assert_eq!(decision.retry_after(), curable.then(|| decision.reset_after()), "D2");
        match decision.retry_after() {
            Some(retry) => self.check_first_passes(cost, retry),
            None => self.check_standing(decision),
        }
    }

    fn check_first_passes(&mut self, cost: u64, after: Duration) {
        assert!(!after.is_zero());
        if let Some(then) = self.now.checked_add(nanos(after)).filter(|&then| then < u64::MAX) {
            assert!(self.peek(cost, then).is_allowed(), "D2: not yet at {then}");
            assert!(!self.peek(cost, then - 1).is_allowed(), "D2: already before {then}");
        }
    }
}
