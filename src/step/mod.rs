//! The rules of every operation, written once for every algorithm, limiter and store.
//!
//! `judge` reads a partition and says what would happen, and `commit` makes it so.

pub(crate) mod counter;
pub(crate) mod partition;
pub(crate) mod penalty;
pub(crate) mod stack;
mod timing;

use self::counter::Counter;
use self::partition::{Body, Memory, Partition};
use self::penalty::Penalty;
use self::timing::Timing;
use crate::algorithm::{MAX_USED, Meter, MeterMut, Moment, Spend, Usage};
use crate::decision::{Decision, Reason};
use crate::policy::label::Mode;
use crate::request::{Ask, Operation};
use crate::time::nanos;

/// Far above any limit, and small enough that many records fit under `MAX_USED`.
const MAX_RECORD: u64 = 1 << 56;

/// What a request would do.
#[derive(Clone, Copy)]
struct Judgement {
    refusal: Option<Reason>,
    effect: Effect,
    timing: Timing,
    usage: Usage,
}

#[derive(Clone, Copy)]
enum Effect {
    Nothing,
    /// Store the timing's penalty, and leave the count alone.
    Penalise,
    Spend(Spend),
    Refund,
    Reset,
}

/// What a step did.
#[derive(Clone, Copy)]
pub(crate) struct Stepped {
    pub(crate) decision: Decision,
    pub(crate) wrote: bool,
}

/// Answers a request, and changes nothing.
pub(crate) fn look(partition: &Partition, ask: &Ask<'_>, now: u64) -> Decision {
    let timing = Timing::new(partition, ask.policy.rate.window.get(), now);
    judge(partition.counter(), ask, timing, false).answer(partition.counter(), ask)
}

/// Judges a request and commits it. Without `may_acquire`, it spends nothing even if it passes,
/// because another limit of its stack has refused.
pub(crate) fn step(
    partition: &mut Partition,
    ask: &Ask<'_>,
    now: u64,
    may_acquire: bool,
    memory: &mut Memory<'_>,
) -> Stepped {
    let timing = Timing::new(partition, ask.policy.rate.window.get(), now);
    let mut judgement = judge(partition.counter(), ask, timing, may_acquire);
    let wrote = commit(partition, ask, &mut judgement, memory);
    Stepped { decision: judgement.answer(partition.counter(), ask), wrote }
}

/// `step` for the usual call: it is on time, and needs no penalty and no other memory. Any other
/// call gives `None` and changes nothing.
///
/// This compiles the same `judge` into the caller, once for each algorithm. Knowing the algorithm
/// and that there is no penalty, the compiler makes it about twice as fast.
#[inline(always)]
pub(crate) fn try_step(
    partition: &mut Partition,
    ask: &Ask<'_>,
    now: u64,
    may_acquire: bool,
) -> Option<Stepped> {
    #[inline(always)]
    fn on(
        meter: &mut impl MeterMut,
        latest: &mut u64,
        ask: &Ask<'_>,
        (timing, may_acquire): (Timing, bool),
    ) -> Option<Stepped> {
        let judgement = judge(meter, ask, timing, may_acquire);
        match judgement.effect {
            Effect::Nothing => {
                Some(Stepped { decision: judgement.answer(meter, ask), wrote: false })
            }
            Effect::Spend(spend) => {
                let usage =
                    meter.try_spend(&ask.policy.rate, timing.moment, judgement.usage, spend)?;
                *latest = timing.now;
                let timing = Timing { moment: Moment::of_write(timing.now), ..timing };
                Some(Stepped {
                    decision: Judgement { timing, usage, ..judgement }.answer(meter, ask),
                    wrote: true,
                })
            }
            _ => None,
        }
    }
    let Partition { latest, body: Body::Plain(counter) } = partition else { return None };
    let call = (Timing::usual(*latest, now)?, may_acquire);
    match counter {
        Counter::Sliding(_, log) => log.try_edit(
            #[inline(always)]
            |ring| on(ring, latest, ask, call),
        ),
        Counter::Fixed(_, fixed) => on(fixed, latest, ask, call),
        Counter::Bucket(_, bucket) if bucket.refill() == ask.policy.rate.pace.get() => {
            on(bucket, latest, ask, call)
        }
        _ => None,
    }
}

#[inline(always)]
fn judge(meter: &impl Meter, ask: &Ask<'_>, mut timing: Timing, may_acquire: bool) -> Judgement {
    let Ask { policy, cost, operation, until, .. } = *ask;
    let usage = meter.usage(&policy.rate, timing.moment);
    let spend = |permits| {
        if permits > 0 { Effect::Spend(Spend { permits, until }) } else { Effect::Nothing }
    };
    let mut refusal = None;
    let effect = match operation {
        Operation::Acquire | Operation::Charge | Operation::Peek => {
            refusal = match policy.limit().checked_sub(cost) {
                None => Some(Reason::TooLarge),
                Some(_) if timing.is_blocked() => Some(Reason::Blocked),
                Some(room) => (usage.used > room && cost > 0).then_some(Reason::OverLimit),
            };
            match refusal {
                _ if !operation.acquires() => Effect::Nothing,
                None if may_acquire => spend(cost),
                Some(Reason::OverLimit)
                    if policy.lockout.is_set() && policy.mode() == Mode::Enforce =>
                {
                    timing.penalty = timing.penalty.locked_out(policy.lockout);
                    Effect::Penalise
                }
                _ => Effect::Nothing,
            }
        }
        Operation::Record => spend(cost.min(MAX_RECORD).min(MAX_USED.saturating_sub(usage.used))),
        Operation::LowerTo(most) => {
            spend(policy.limit().saturating_sub(usage.used).saturating_sub(most))
        }
        // While the clock is behind, an older block has less left than it shows.
        Operation::Block(span)
            if nanos(span) > timing.penalty.blocked_for || timing.penalty.behind =>
        {
            timing.penalty.blocked_for = nanos(span).max(timing.penalty.blocked_for);
            Effect::Penalise
        }
        Operation::Block(_) => Effect::Nothing,
        Operation::Reset => Effect::Reset,
        Operation::Refund => Effect::Refund,
    };
    Judgement { refusal, effect, timing, usage }
}

/// Tells whether it wrote anything. If it did, the judgement then describes the partition afterwards.
#[inline(always)]
fn commit(
    partition: &mut Partition,
    ask: &Ask<'_>,
    judgement: &mut Judgement,
    memory: &mut Memory<'_>,
) -> bool {
    let Judgement { effect, timing, usage, .. } = judgement;
    let (rate, moment, generation) =
        (&ask.policy.rate, timing.moment, partition.counter().generation());
    // The times in older charges mean nothing once the partition moves back to another clock.
    let mut voids_charges = moment.at < moment.latest;
    if voids_charges
        && ask.operation != Operation::Peek
        && let Counter::Sliding(_, log) = partition.counter_mut()
    {
        // The other algorithms hold spans, but a log holds times.
        log.move_back(moment.latest - (moment.at - moment.elapsed));
    }
    let spending = ask
        .receipt
        .map(|receipt| &receipt.spending)
        .filter(|own| own.generation == generation && !voids_charges);
    partition.latest = match (*effect, spending) {
        (Effect::Spend(spend), _) => {
            partition.counter_mut().spend(rate, moment, *usage, spend, &mut memory.logs);
            moment.at
        }
        (Effect::Refund, Some(spending)) if !partition.is_unused() => {
            // A charge's policy can be out of date, so its refill must not speed a bucket up.
            partition.counter_mut().advance(moment, *usage, 0);
            partition.counter_mut().refund(rate, moment.at, spending, ask.cost, &mut memory.logs);
            moment.at
        }
        (Effect::Reset, _) if !partition.is_unused() => {
            partition.clear(memory);
            (timing.penalty, voids_charges) = (Penalty::NONE, true);
            timing.now
        }
        _ if matches!(effect, Effect::Penalise)
            || (timing.note_changed && ask.operation != Operation::Peek) =>
        {
            partition.counter_mut().advance(moment, *usage, rate.pace.get());
            moment.at
        }
        _ => return false,
    };
    if timing.penalty.behind && matches!(effect, Effect::Spend(_) | Effect::Penalise) {
        timing.penalty.behind_wrote_at = timing.penalty.behind_wrote_at.max(timing.now);
    }
    partition.counter_mut().set_generation(generation.wrapping_add(voids_charges.into()));
    partition.set_penalty(timing.penalty, memory);
    timing.moment = Moment::of_write(partition.latest);
    *usage = partition.counter().usage(rate, timing.moment);
    true
}

impl Judgement {
    #[inline(always)]
    fn answer(&self, meter: &impl Meter, ask: &Ask<'_>) -> Decision {
        let Self { refusal, timing, usage, .. } = *self;
        let (rate, used, nothing_passes) = (&ask.policy.rate, usage.used, timing.is_blocked());
        // `reset_after` is the time until this many permits are back, and any block is over.
        let permits = match refusal {
            Some(Reason::Blocked) if ask.cost == 0 => Some(0),
            Some(Reason::OverLimit | Reason::Blocked) => {
                Some(used.saturating_sub(rate.limit - ask.cost))
            }
            _ if rate.limit == 0 => None,
            _ if nothing_passes => Some(used.saturating_sub(rate.limit - 1)),
            _ => (used > 0).then(|| used.saturating_sub(rate.limit) + 1),
        };
        let span = match permits {
            None | Some(0) => 0,
            Some(1) => usage.next_back,
            Some(permits) => meter.time_to_free(rate, timing.moment, usage, permits),
        };
        let reset = if permits.is_some() { timing.wait(span, rate.window.get()) } else { 0 };
        Decision {
            used,
            now: timing.now,
            reset,
            reason: refusal,
            nothing_passes,
            ..Decision::unspent(rate.limit, ask.policy.mode())
        }
    }
}
