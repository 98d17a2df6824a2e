//! The operations on one partition, written once for every algorithm.

use core::convert::identity;

use super::request::{Ask, Operation};
use crate::algorithm::bucket::Bucket;
use crate::algorithm::counter::{Counter, Queue};
use crate::algorithm::fixed::Fixed;
use crate::algorithm::sliding::Sliding;
use crate::algorithm::{MAX_USED, Meter};
use crate::decision::{Decision, Verdict};
use crate::policy::Policy;
use crate::policy::rate::{Algorithm, Rate};
use crate::word::Word;

/// Far above any limit, and small enough that many records fit under `MAX_USED`.
const MAX_RECORD: u64 = 1 << 56;

/// A counter, and the word in which its keeper learns when it falls idle.
#[derive(Clone, Copy)]
pub(crate) struct Partition<'a> {
    pub(crate) counter: &'a Counter,
    pub(crate) expiry: &'a Word,
}

/// Runs `$body` with `$meter` naming the type that implements an algorithm.
macro_rules! with_meter {
    ($algorithm:expr, $meter:ident => $body:expr) => {
        match $algorithm {
            Algorithm::Sliding => {
                type $meter<'a> = Sliding<'a>;
                $body
            }
            Algorithm::Fixed | Algorithm::Aligned => {
                type $meter<'a> = Fixed<'a>;
                $body
            }
            Algorithm::Bucket => {
                type $meter<'a> = Bucket<'a>;
                $body
            }
        }
    };
}
pub(crate) use with_meter;

/// Decides one request.
///
/// `confirm` is called once, before anything is written. It is told whether the request passes,
/// and answers whether to write: that is how a stack charges all of its limits or none.
#[inline(never)]
pub(crate) fn step(
    partition: Partition<'_>,
    ask: Ask<'_>,
    now: u64,
    confirm: impl FnOnce(bool) -> bool,
) -> Decision {
    let former = former_rate(partition.counter, &ask.policy.rate);
    let rate = former.as_ref().unwrap_or(&ask.policy.rate);
    with_meter!(rate.algorithm, M => Step::<M<'_>>::new(partition, ask, rate, now, now).run(confirm))
}

/// Whether time has gone forward, under the same limit, since the counter was last written.
#[inline(always)]
pub(crate) fn is_steady(counter: &Counter, policy: &Policy, now: u64) -> bool {
    now >= counter.head.get() && counter.refill.get() == policy.rate.stamp
}

/// [`step`] on a steady counter. Knowing that, the compiler shortens it.
#[inline(always)]
pub(crate) fn step_steady(
    partition: Partition<'_>,
    ask: Ask<'_>,
    now: u64,
    confirm: impl FnOnce(bool) -> bool,
) -> Decision {
    with_meter!(ask.policy.rate.algorithm, M => {
        let meter = M::read(partition.counter, &ask.policy.rate, now);
        Step::steady(partition, ask, meter, now).run(confirm)
    })
}

/// [`step_steady`] on a counter that is not locked yet. `None` if it is not steady, or if another
/// thread came between.
///
/// A spent counter refuses without the lock, so a caller who hammers writes nothing. That answer
/// stands if what was read `is_whole`. Every other request needs `lock` to succeed.
#[inline(always)]
pub(crate) fn try_step<Guard>(
    partition: Partition<'_>,
    ask: Ask<'_>,
    now: u64,
    is_whole: impl FnOnce() -> bool,
    lock: impl FnOnce() -> Option<Guard>,
) -> Option<Decision> {
    let (counter, rate) = (partition.counter, &ask.policy.rate);
    if !is_steady(counter, ask.policy, now) {
        return None;
    }
    let fails_if_spent = ask.operation.can_be_refused() && ask.cost > ask.policy.queue;
    with_meter!(rate.algorithm, M => {
        if fails_if_spent && let Some(meter) = M::read_if_spent(counter, rate, now) {
            let refusal = Step::steady(partition, ask, meter, now).run(|_| false);
            return is_whole().then_some(refusal);
        }
        let _guard = lock()?;
        Some(Step::steady(partition, ask, M::read(counter, rate, now), now).run(identity))
    })
}

/// The rate at which to read a counter, if that is not the policy's. Until the next spending,
/// permits come back at the pace under which they were taken, except that a bucket takes a faster
/// refill at once.
#[inline(always)]
fn former_rate(counter: &Counter, rate: &Rate) -> Option<Rate> {
    let stored = counter.refill.get();
    let upgrade = rate.algorithm == Algorithm::Bucket && rate.stamp > stored;
    (stored != rate.stamp && !upgrade && !counter.is_unused()).then(|| rate.with_refill(stored))
}

/// Books the slot that is `wait` away, if the queue has room.
#[inline(never)]
fn enqueue(
    partition: Partition<'_>,
    policy: &Policy,
    cost: u64,
    [now, wait]: [u64; 2],
    confirm: impl FnOnce(bool) -> bool,
) -> Decision {
    let former = former_rate(partition.counter, &policy.rate);
    let rate = former.as_ref().unwrap_or(&policy.rate);
    let ask = Ask::new(policy, Operation::Acquire, cost);
    with_meter!(rate.algorithm, M => {
        Step::<M<'_>>::new(partition, ask, rate, now, now).book(rate, wait, confirm)
    })
}

/// Where a partition stands.
#[inline(never)]
fn look(partition: Partition<'_>, policy: &Policy, now: u64) -> Decision {
    step(partition, Ask::new(policy, Operation::Peek, 0), now, identity)
}

struct Step<'a, M> {
    partition: Partition<'a>,
    ask: Ask<'a>,
    meter: M,
    /// The caller's time, from which waits are measured.
    now: u64,
    /// The partition's time, which never goes back.
    at: u64,
    /// Whether someone's booking is still ahead.
    queued: bool,
    /// Whether the counter was last written under another refill, or never.
    retuned: bool,
}

impl<'a, M: Meter<'a>> Step<'a, M> {
    /// Reads the partition as it will stand at `earliest`, or at its head if that is later.
    #[inline(always)]
    fn new(
        partition: Partition<'a>,
        ask: Ask<'a>,
        stored: &'a Rate,
        now: u64,
        earliest: u64,
    ) -> Self {
        let counter = partition.counter;
        let head = counter.head.get();
        let at = earliest.max(head);
        let queued = counter.queue.get() != Queue::NONE && now < head;
        let retuned = counter.refill.get() != ask.policy.rate.stamp;
        Self { partition, ask, meter: M::read(counter, stored, at), now, at, queued, retuned }
    }

    #[inline(always)]
    fn steady(partition: Partition<'a>, ask: Ask<'a>, meter: M, now: u64) -> Self {
        Self { partition, ask, meter, now, at: now, queued: false, retuned: false }
    }

    #[inline(always)]
    fn rate(&self) -> &'a Rate {
        &self.ask.policy.rate
    }

    #[inline(always)]
    fn run(mut self, confirm: impl FnOnce(bool) -> bool) -> Decision {
        let Ask { policy, cost, operation, .. } = self.ask;
        let spends = match operation {
            Operation::Acquire | Operation::Charge => true,
            Operation::Peek => false,
            Operation::Record | Operation::Reset | Operation::Refund => {
                return if confirm(true) { self.adjust() } else { self.standing(Verdict::Allow) };
            }
        };
        let Some(room) = policy.limit().checked_sub(cost) else {
            confirm(false);
            return self.standing(Verdict::Refuse);
        };
        if cost == 0 || (self.meter.used() <= room && !self.queued) {
            if !(confirm(true) && spends && cost > 0) {
                return self.standing(Verdict::Allow);
            }
            self.spend(cost);
            return self.decision(Verdict::Allow, self.time_to_free(1));
        }
        let wait = self.time_to_free(self.meter.used().saturating_sub(room));
        if cost <= policy.queue && self.ask.may_queue {
            let confirm = move |passes| confirm(passes) && spends;
            return enqueue(self.partition, policy, cost, [self.now, wait], confirm);
        }
        confirm(false);
        self.decision(Verdict::Retry, wait)
    }

    /// From the caller's time until every booking has run and this many more permits are back.
    #[inline(always)]
    fn time_to_free(&self, permits: u64) -> u64 {
        let delay = if permits > 0 { self.meter.time_to_free(permits) } else { 0 };
        (self.at - self.now).saturating_add(delay)
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) {
        let counter = self.partition.counter;
        counter.head.set(self.at);
        if self.retuned {
            if !counter.is_unused() {
                self.meter.settle();
                self.meter = M::read(counter, self.rate(), self.at);
            }
            counter.refill.set(self.rate().stamp);
        }
        self.partition.expiry.set(self.meter.spend(cost));
        if !self.queued {
            counter.queue.set(Queue::NONE);
        } else if self.retuned {
            counter.queue.set(Queue::MIXED);
        }
    }

    #[inline(always)]
    fn book(self, stored: &'a Rate, wait: u64, confirm: impl FnOnce(bool) -> bool) -> Decision {
        let Self { partition, ask, now, .. } = self;
        let (counter, queue) = (partition.counter, ask.policy.queue);
        let waiting = self.waiting() + ask.cost;
        let slot = now.saturating_add(wait);
        if waiting > queue || wait > M::longest_wait(self.rate(), queue) || slot == u64::MAX {
            confirm(false);
            return self.decision(Verdict::Retry, wait);
        }
        if !confirm(true) {
            return Decision { wait, ..self.standing(Verdict::Wait) };
        }
        let mut booked = Self::new(partition, ask, stored, now, slot);
        booked.spend(ask.cost);
        booked.meter.note_booking(ask.cost, now, !booked.queued);
        counter.waiting.set(waiting);
        counter.queue.set(counter.queue.get().max(Queue::BOOKED));
        booked.queued = true;
        Decision { wait, ..booked.standing(Verdict::Wait) }
    }

    /// At least as many permits as are waiting.
    fn waiting(&self) -> u64 {
        let counter = self.partition.counter;
        if !self.queued {
            return 0;
        }
        // The algorithm's bound holds only if every booking was made under the present limit.
        let steady = counter.queue.get() == Queue::BOOKED && !self.retuned;
        let bound = if steady { M::waiting(counter, self.rate(), self.now) } else { u64::MAX };
        counter.waiting.get().min(bound)
    }

    /// The operations that are never refused.
    #[inline(always)]
    fn adjust(mut self) -> Decision {
        let Partition { counter, expiry } = self.partition;
        match self.ask.operation {
            Operation::Record => {
                let cost = self.ask.cost.min(MAX_RECORD).min(MAX_USED - self.meter.used());
                if cost > 0 {
                    self.spend(cost);
                }
                return self.standing(Verdict::Allow);
            }
            Operation::Reset if counter.is_unused() => {}
            Operation::Reset => {
                counter.restart(counter.life.get().wrapping_add(1));
                counter.head.set(self.now);
                expiry.set(self.now);
            }
            _ => self.refund(),
        }
        look(self.partition, self.ask.policy, self.now)
    }

    #[inline(always)]
    fn refund(&self) {
        let Partition { counter, expiry } = self.partition;
        let Some(receipt) = self.ask.receipt.filter(|r| r.life == counter.life.get()) else {
            return;
        };
        if self.queued && receipt.spending.at > self.now {
            counter.waiting.set(counter.waiting.get().saturating_sub(receipt.spending.cost));
        }
        // At the counter's own refill, and not at the one under which the charge was made.
        let idle = if self.retuned {
            let rate = self.rate().with_refill(counter.refill.get());
            with_meter!(rate.algorithm, N => N::read(counter, &rate, self.at).refund(receipt.spending))
        } else {
            self.meter.refund(receipt.spending)
        };
        if let Some(idle) = idle {
            // The head never rewinds, or a newcomer could overtake an earlier booking.
            expiry.set(idle.max(self.at));
            counter.head.set(self.at);
            if !self.queued {
                counter.queue.set(Queue::NONE);
            }
        }
    }

    /// A decision whose reset is the time until `remaining` next rises.
    #[inline(always)]
    fn standing(&self, verdict: Verdict) -> Decision {
        let (limit, used) = (self.rate().limit, self.meter.used());
        let permits =
            if used >= limit { (used - limit).saturating_add(1) } else { u64::from(!self.queued) };
        let rises = limit > 0 && (used > 0 || self.queued);
        self.decision(verdict, if rises { self.time_to_free(permits) } else { 0 })
    }

    #[inline(always)]
    fn decision(&self, verdict: Verdict, reset: u64) -> Decision {
        let Self { now, queued, .. } = *self;
        let unspent = Decision::unspent(self.rate().limit, self.ask.policy.mode());
        Decision { used: self.meter.used(), now, reset, verdict, queued, ..unspent }
    }
}

#[cfg(test)]
mod tests {
    use alloc::format;

    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::{Ask, Counter, Operation, Partition, Policy, Word, try_step};

    fn extreme() -> impl Strategy<Value = u64> {
        prop_oneof![0..4_u64, any::<u64>(), (0..4_u64).prop_map(|small| !small), Just(1 << 63)]
    }

    proptest! {
        #![proptest_config(Config {
            cases: 20_000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn a_half_written_counter_gives_no_answer_no_panic_and_no_write(
            algorithm in prop::sample::select(&["sliding", "fixed", "aligned", "bucket"]),
            limit in 0..4_u64,
            words in prop::array::uniform16(extreme()),
            (now, cost) in (extreme(), extreme()),
        ) {
            let policy: Policy = format!("{limit}/s algorithm={algorithm}").parse().unwrap();
            let (counter, expiry) = (Counter::default(), Word::default());
            counter.refill.set(policy.rate.stamp);
            counter.words.iter().zip(words).for_each(|(word, value)| word.set(value));
            let partition = Partition { counter: &counter, expiry: &expiry };
            let ask = Ask::new(&policy, Operation::Acquire, cost);
            prop_assert_eq!(try_step(partition, ask, now, || false, || None::<()>), None);
            prop_assert_eq!(counter.words.each_ref().map(Word::get), words);
        }
    }
}
