//! One count across many servers, in one round trip.
//!
//! A server appends what it wants to do to the partition's value, and gets the whole value back. It
//! then replays the value through the step, and its own entry's answer is the decision. An append
//! cannot lose a race, so nothing is ever retried.

mod backend;
mod exchange;
mod lanes;
mod notes;
mod replay;

use alloc::{boxed::Box, vec::Vec};
use core::fmt;
use std::sync::Mutex;

pub use self::backend::{Backend, BackendFuture, Edit};
use self::lanes::{Intents, Lanes};
use self::notes::Notes;
use self::replay::{Answer, GIVE_BACK_TIME};
use super::name::Secret;
use super::{Store, StoreFuture};
use crate::clock::Clock;
use crate::codec::value::{Intent, Role};
use crate::config::Config;
use crate::decision::{Decision, Reason};
use crate::decisions::Decisions;
use crate::hash::sip::Sip;
use crate::limiter::locked::LockedTable;
use crate::policy::label::Mode;
use crate::policy::rate::Lockout;
use crate::request::{Ask, Operation, Request};
use crate::step::stack::{Limit, Stack};
use crate::store_error::StoreError;
use crate::sync::{AtomicU64, lock};

/// Room for notes, for each unit of capacity and at the least.
const NOTE_BYTES: usize = 32;
const MIN_NOTE_BYTES: usize = 64 << 10;

/// A [`Store`] that servers share, through any database that can edit one value atomically.
///
/// An admission takes one round trip, however many servers want the same key. A key that is known
/// to be spent is refused with none. While the [`Backend`] is down, each server goes on from the last
/// count that it saw. See [many servers](crate::guide::stores) for backends and what an outage admits.
pub struct Fleet {
    backend: Box<dyn Backend>,
    secret: Secret,
    clock: Box<dyn Clock + Send + Sync>,
    /// The last count that this server saw of each partition.
    seen: LockedTable,
    notes: Mutex<Notes>,
    lanes: Lanes,
    /// With a serial number, this tells one refund or reset from a repeat of it.
    id: u64,
    serials: AtomicU64,
}

impl Fleet {
    /// One server's part of a fleet. All servers need the same `secret`, and clocks that count from
    /// the Unix epoch, such as [`WallClock`](crate::WallClock).
    #[cfg(not(all(target_family = "wasm", target_os = "unknown")))]
    pub fn new(
        backend: impl Backend + 'static,
        secret: Secret,
        clock: impl Clock + Send + Sync + 'static,
    ) -> Self {
        Self::with_config(Config::default(), backend, secret, clock)
    }

    /// As [`new`](Self::new), with a ceiling of your own for the counts that this server remembers:
    /// that of a limiter, and 32 bytes more for each unit of capacity. Servers are told apart by
    /// their seeds, so give each a different one.
    pub fn with_config(
        config: Config,
        backend: impl Backend + 'static,
        secret: Secret,
        clock: impl Clock + Send + Sync + 'static,
    ) -> Self {
        Self {
            id: Sip::new(config.seed).word(clock.now().as_nanos()).finish(b"server") as u64,
            backend: Box::new(backend),
            secret: secret.for_fleet(),
            clock: Box::new(clock),
            seen: LockedTable::new(config),
            notes: Mutex::new(Notes::new((config.capacity * NOTE_BYTES).max(MIN_NOTE_BYTES))),
            lanes: Lanes::default(),
            serials: AtomicU64::default(),
        }
    }

    async fn decide_stack(&self, stack: &Stack<'_>) -> Result<Decisions, StoreError> {
        // An empty or invalid stack needs no backend either, and passes this test.
        if stack.limits().all(|limit| limit.ask.receipt.is_some_and(|receipt| receipt.local)) {
            return Ok(self.decide_locally(stack));
        }
        let only_asks = stack.limits().all(|limit| limit.ask.operation.can_be_refused());
        if only_asks && let Some(refusal) = self.known_refusal(stack) {
            return Ok(refusal);
        }
        let role = if stack.partitions().len() > 1 { Role::Stacked } else { Role::Alone };
        let mut upkeep_error = None;
        let mut answers = match self
            .exchange(stack.limits().map(|limit| intent(&limit, role)).collect(), &mut upkeep_error)
            .await
        {
            Ok(answers) => answers,
            Err(error @ StoreError::Unreachable(_)) if only_asks => {
                return Ok(Decisions {
                    store_error: Some(Box::new(error)),
                    ..self.decide_locally(stack)
                });
            }
            Err(error) => return Err(error),
        };
        check_arrival(&answers)?;
        let refused = stack.limits().zip(&answers).any(|(limit, answer)| refuses(&limit, answer));
        if refused
            && let Err(error) = self.follow_refusal(stack, &mut answers, &mut upkeep_error).await
        {
            upkeep_error = Some(error);
        }
        let mut decisions = Decisions::BLANK;
        for (place, (limit, answer)) in stack.limits().zip(&answers).enumerate() {
            decisions.each[place] = Decision { mode: limit.ask.policy.mode(), ..answer.decision };
            if !refused
                && limit.ask.operation == Operation::Charge
                && !answer.decision.would_refuse()
            {
                stack.add_receipt(place, answer.spending, &mut decisions);
            }
        }
        let mut refusals = answers.iter().filter(|answer| answer.decision.would_refuse());
        decisions.ask_again_in =
            (refused && refusals.all(|answer| answer.provisional)).then(|| self.jittered_retry());
        decisions.store_error = upkeep_error.map(Box::new);
        stack.finish(&mut decisions);
        Ok(decisions)
    }

    /// The second trip of a refused stack. It returns what the other limits took, and if that fails,
    /// the permits are wasted. It also starts the lockouts that were put off, unless another limit
    /// refused too, for then the count may have held only the permits of stacks like this one.
    async fn follow_refusal(
        &self,
        stack: &Stack<'_>,
        answers: &mut [Answer],
        upkeep_error: &mut Option<StoreError>,
    ) -> Result<(), StoreError> {
        let locks_out = (stack.limits().zip(&*answers))
            .all(|(limit, answer)| answer.lockout_put_off || !refuses(&limit, answer));
        let (mut intents, mut outdated) = (Intents::new(), Vec::new());
        for (limit, answer) in stack.limits().zip(answers) {
            let asked = limit.ask.operation.acquires() && limit.ask.cost > 0;
            if asked && !answer.decision.would_refuse() {
                let (name, taken) = intent(&limit, Role::Alone);
                let (operation, spending) = (Operation::Refund, answer.spending);
                intents.push((name, Intent { operation, spending, ..taken }));
            } else if locks_out && answer.lockout_put_off {
                intents.push(intent(&limit, Role::Lockout));
            } else {
                continue;
            }
            outdated.push(answer);
        }
        if intents.is_empty() {
            return Ok(());
        }
        let newer = self.exchange(intents, upkeep_error).await?;
        for (answer, newer) in outdated.into_iter().zip(&newer) {
            // A refusal stands, even if the permits have come back since.
            if newer.decision.would_refuse() == answer.decision.would_refuse() {
                *answer = *newer;
            }
        }
        check_arrival(&newer)
    }

    /// The refusal that the last counts seen give, if they are recent enough to go by.
    fn known_refusal(&self, stack: &Stack<'_>) -> Option<Decisions> {
        let now = self.clock.now().as_nanos();
        let (mut decisions, mut certain, mut provisional) = (Decisions::BLANK, false, false);
        for (place, limit) in stack.limits().enumerate() {
            let decision = Decision { overflow: false, ..self.seen.look_at(&limit, now) };
            decisions.each[place] = decision;
            match decision.reason.filter(|_| !decision.is_allowed()) {
                // Only the backend can start a lockout that every server will see.
                Some(Reason::OverLimit) if limit.ask.policy.lockout.is_set() => return None,
                Some(_) => {
                    let notes = lock(&self.notes);
                    let note = notes.get(limit.partition).filter(|note| note.is_trusted(now));
                    certain |= note.is_some_and(|note| !note.provisional);
                    provisional |= note.is_some_and(|note| note.provisional);
                }
                None => {}
            }
        }
        decisions.ask_again_in = (provisional && !certain).then(|| self.jittered_retry());
        stack.finish(&mut decisions);
        (certain || provisional).then_some(decisions)
    }

    /// Decides by the last counts seen, and counts in them.
    fn decide_locally(&self, stack: &Stack<'_>) -> Decisions {
        let mut decisions = Decisions::BLANK;
        self.seen.decide_stack(stack, || self.clock.now().as_nanos(), &mut decisions);
        decisions.each.iter_mut().for_each(|decision| decision.local = decision.is_tracked());
        decisions
            .charge
            .iter_mut()
            .flat_map(|charge| &mut charge.receipts)
            .for_each(|receipt| receipt.local = true);
        decisions
    }

    /// When to ask again after a provisional refusal. It varies, so that two servers with crossed
    /// stacks do not refuse each other in lockstep.
    fn jittered_retry(&self) -> u32 {
        let random = Sip::new(self.id.into()).word(self.clock.now().as_nanos()).finish(&[]) as u64;
        (GIVE_BACK_TIME + random % GIVE_BACK_TIME) as u32
    }
}

fn refuses(limit: &Limit<'_>, answer: &Answer) -> bool {
    answer.decision.would_refuse() && limit.ask.policy.mode() == Mode::Enforce
}

fn check_arrival(answers: &[Answer]) -> Result<(), StoreError> {
    if answers.iter().any(|answer| answer.lost) {
        return Err(StoreError::unreachable("the edit came too late to be told from a repeat"));
    }
    Ok(())
}

fn intent(limit: &Limit<'_>, role: Role) -> (u128, Intent) {
    let Ask { policy, operation, cost, until, receipt, .. } = limit.ask;
    let lockout = if policy.mode() == Mode::Enforce { policy.lockout } else { Lockout::NONE };
    let spending = receipt.map(|receipt| receipt.spending).unwrap_or_default();
    // Only a charge can be refunded.
    let cost = if operation == Operation::Refund && receipt.is_none() { 0 } else { cost };
    (limit.partition, Intent { rate: policy.rate, lockout, operation, cost, until, spending, role })
}

impl Store for Fleet {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        Box::pin(async move {
            self.decide_stack(&Stack::new(requests, false, |request| self.secret.name(request)))
                .await
        })
    }
}

impl fmt::Debug for Fleet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fleet").finish_non_exhaustive()
    }
}
