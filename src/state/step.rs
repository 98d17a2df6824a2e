//! The operations on one partition, written once for every algorithm.

use super::request::{Ask, Operation};
use crate::algorithm::bucket::Bucket;
use crate::algorithm::counter::{Counter, Queue};
use crate::algorithm::fixed::Fixed;
use crate::algorithm::sliding::Sliding;
use crate::algorithm::{MAX_USED, Meter};
use crate::decision::{Decision, Verdict};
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
/// and answers whether to spend: that is how a stack charges all of its limits or none.
#[inline(always)]
pub(crate) fn step(
    partition: Partition<'_>,
    ask: &Ask<'_>,
    now: u64,
    confirm: impl FnOnce(bool) -> bool,
) -> Decision {
    with_meter!(ask.policy.rate.algorithm, M => {
        Step::<M<'_>>::new(partition, ask, now, now).run(confirm)
    })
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
}

impl<'a, M: Meter<'a>> Step<'a, M> {
    /// Reads the partition as it will stand at `earliest`, or at its head if that is later.
    #[inline(always)]
    fn new(partition: Partition<'a>, ask: &Ask<'a>, now: u64, earliest: u64) -> Self {
        let counter = partition.counter;
        let head = counter.head.get();
        let at = earliest.max(head);
        let queued = counter.queue.get() != Queue::NONE && now < head;
        let meter = M::read(counter, &ask.policy.rate, at);
        Self { partition, ask: *ask, meter, now, at, queued }
    }

    #[inline(always)]
    fn rate(&self) -> &'a Rate {
        &self.ask.policy.rate
    }

    #[inline(always)]
    fn run(mut self, confirm: impl FnOnce(bool) -> bool) -> Decision {
        let Ask { cost, operation, .. } = self.ask;
        let spends = match operation {
            Operation::Acquire | Operation::Charge => true,
            Operation::Peek => false,
            Operation::Record | Operation::Reset | Operation::Refund => {
                confirm(true);
                return self.adjust();
            }
        };
        let limit = self.rate().limit;
        let free = limit.saturating_sub(self.meter.used());
        if cost == 0 || (cost <= free && !self.queued) {
            if confirm(true) && spends && cost > 0 {
                self.spend(cost);
            }
            return self.decision(Verdict::Allow);
        }
        if cost > limit {
            confirm(false);
            return self.decision(Verdict::Refuse);
        }
        let wait = self.time_until_free(cost);
        if cost <= self.ask.policy.queue && self.ask.may_queue {
            return Self::enqueue(self.partition, &self.ask, self.now, wait, |passes| {
                confirm(passes) && spends
            });
        }
        confirm(false);
        self.retry(wait)
    }

    /// From the caller's time until `cost`, which is within the limit, fits behind every booking.
    #[inline(always)]
    fn time_until_free(&self, cost: u64) -> u64 {
        let excess = self.meter.used().saturating_sub(self.rate().limit - cost);
        let delay = if excess > 0 { self.meter.time_to_free(excess) } else { 0 };
        (self.at - self.now).saturating_add(delay)
    }

    #[inline(always)]
    fn spend(&mut self, cost: u64) {
        let (counter, pace) = (self.partition.counter, self.rate().pace.get());
        self.partition.expiry.set(self.meter.spend(cost));
        if !self.queued {
            counter.queue.set(Queue::NONE);
        } else if counter.pace.get() != pace {
            counter.queue.set(Queue::MIXED);
        }
        counter.pace.set(pace);
        counter.head.set(self.at);
    }

    /// Books the slot that is `wait` away, if the queue has room.
    #[inline(never)]
    fn enqueue(
        partition: Partition<'a>,
        ask: &Ask<'a>,
        now: u64,
        wait: u64,
        confirm: impl FnOnce(bool) -> bool,
    ) -> Decision {
        let present = Self::new(partition, ask, now, now);
        let (counter, queue) = (partition.counter, ask.policy.queue);
        let waiting = present.waiting() + ask.cost;
        let slot = now.saturating_add(wait);
        if waiting > queue || wait > M::longest_wait(present.rate(), queue) || slot == u64::MAX {
            confirm(false);
            return present.retry(wait);
        }
        if !confirm(true) {
            return Decision { wait, ..present.decision(Verdict::Wait) };
        }
        let mut booked = Self::new(partition, ask, now, slot);
        booked.spend(ask.cost);
        booked.meter.note_booking(ask.cost, !booked.queued);
        counter.waiting.set(waiting);
        counter.queue.set(counter.queue.get().max(Queue::BOOKED));
        booked.queued = true;
        Decision { wait, ..booked.decision(Verdict::Wait) }
    }

    /// At least as many permits as are waiting.
    fn waiting(&self) -> u64 {
        let counter = self.partition.counter;
        if !self.queued {
            return 0;
        }
        // The algorithm's bound holds only if every booking was made under the present limit.
        let steady =
            counter.queue.get() == Queue::BOOKED && counter.pace.get() == self.rate().pace.get();
        let bound = if steady { M::waiting(counter, self.rate(), self.now) } else { u64::MAX };
        counter.waiting.get().min(bound)
    }

    /// The operations that are never refused.
    fn adjust(mut self) -> Decision {
        let Partition { counter, expiry } = self.partition;
        match self.ask.operation {
            Operation::Record => {
                let cost = self.ask.cost.min(MAX_RECORD).min(MAX_USED - self.meter.used());
                if cost > 0 {
                    self.spend(cost);
                }
            }
            Operation::Reset if counter.is_unused() => {}
            Operation::Reset => {
                counter.restart(counter.life.get().wrapping_add(1));
                counter.head.set(self.now);
                expiry.set(self.now);
            }
            _ => self.refund(),
        }
        Self::new(self.partition, &self.ask, self.now, self.now).decision(Verdict::Allow)
    }

    fn refund(&self) {
        let Partition { counter, expiry } = self.partition;
        let Some(receipt) = self.ask.receipt.filter(|r| r.life == counter.life.get()) else {
            return;
        };
        if self.queued && receipt.spending.at > self.now {
            counter.waiting.set(counter.waiting.get().saturating_sub(receipt.spending.cost));
        }
        if let Some(idle) = self.meter.refund(receipt.spending) {
            // The head never rewinds, or a newcomer could overtake an earlier booking.
            expiry.set(idle.max(self.at));
            counter.head.set(self.at);
            if !self.queued {
                counter.queue.set(Queue::NONE);
            }
        }
    }

    #[inline(always)]
    fn retry(&self, wait: u64) -> Decision {
        Decision { reset: wait, ..self.standing(Verdict::Retry) }
    }

    #[inline(always)]
    fn decision(&self, verdict: Verdict) -> Decision {
        let (limit, used) = (self.rate().limit, self.meter.used());
        let standing = self.standing(verdict);
        let rises = limit > 0 && (used > 0 || self.queued);
        let reset = if rises { self.time_until_free(standing.remaining() + 1) } else { 0 };
        Decision { reset, ..standing }
    }

    #[inline(always)]
    fn standing(&self, verdict: Verdict) -> Decision {
        let unspent = Decision::unspent(self.rate().limit, self.ask.policy.mode());
        Decision { used: self.meter.used(), now: self.now, verdict, queued: self.queued, ..unspent }
    }
}
