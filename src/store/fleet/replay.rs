//! Running a value's entries through the step. Every server that does so gets the same answers.

use alloc::vec::Vec;

use crate::charge::{Receipt, Spending};
use crate::codec::state::Shape;
use crate::codec::value::{
    Checkpoint, Intent, MAX_SENDERS, Record, Role, Sender, Stamp, TRACKS, next_record, read_intent,
};
use crate::codec::{CONTRADICTORY, DAMAGED};
use crate::decision::{Decision, Reason};
use crate::policy::Policy;
use crate::policy::rate::Lockout;
use crate::request::{Ask, Operation};
use crate::step::try_step;
use crate::store::stored::{spending, step_stored};
use crate::time::SECOND;

/// A refused stack has nearly always given its permits back within this time.
pub(super) const GIVE_BACK_TIME: u64 = SECOND / 10;
/// A sender that has been quiet for this long is forgotten. No edit is repeated that late.
const SENDER_MEMORY: u64 = 300 * SECOND;

/// What the step said to one intent.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    pub(super) decision: Decision,
    pub(super) spending: Spending,
    /// Whether the count included permits that a stack may be about to give back.
    pub(super) provisional: bool,
    /// Whether it would have started a lockout, had the count not been provisional.
    pub(super) lockout_put_off: bool,
    /// Whether it was a refund or a reset that came too late to be told from a repeat.
    pub(super) lost: bool,
}

pub(super) struct Replayed {
    pub(super) checkpoint: Checkpoint,
    /// One for each of the server's own intents.
    pub(super) answers: Vec<Answer>,
    /// How many of the value's bytes are its checkpoint.
    pub(super) checkpoint_bytes: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum Arrival {
    First,
    Repeat,
    TooLate,
}

/// Replays a value that ends with `own`, the entry for the server's `intents`, of which there is at
/// least one.
pub(super) fn replay(
    value: &[u8],
    own: &[u8],
    stamp: Stamp,
    intents: &[Intent],
) -> Result<Replayed, &'static str> {
    let mut rest =
        value.strip_suffix(own).ok_or("the backend's reply does not end with the edit's suffix")?;
    let (mut checkpoint, mut checkpoint_bytes, mut is_first) = (Checkpoint::default(), 0, true);
    while !rest.is_empty() {
        match next_record(&mut rest)? {
            (Record::Checkpoint(stored), bytes) if is_first => {
                (checkpoint, checkpoint_bytes) = (stored, bytes.len())
            }
            (Record::Checkpoint(_), _) => return Err(DAMAGED),
            (Record::Entry(stamp, mut body), _) => {
                let arrival = checkpoint.arrive(stamp);
                while !body.is_empty() {
                    let intent = read_intent(&mut body, &intents[0].rate).ok_or(CONTRADICTORY)?;
                    checkpoint.apply(&intent, stamp.time, arrival)?;
                }
            }
        }
        is_first = false;
    }
    let arrival = checkpoint.arrive(stamp);
    let answers = intents
        .iter()
        .map(|intent| checkpoint.apply(intent, stamp.time, arrival))
        .collect::<Result<_, _>>()?;
    Ok(Replayed { checkpoint, answers, checkpoint_bytes })
}

impl Intent {
    /// Whether doing it twice would make permits out of nothing.
    pub(super) fn returns_permits(&self) -> bool {
        matches!(self.operation, Operation::Refund | Operation::Reset)
    }
}

impl Checkpoint {
    /// Notes an entry's serial number, and tells whether it has been seen before.
    fn arrive(&mut self, stamp: Stamp) -> Arrival {
        let Some((id, serial)) = stamp.serial else { return Arrival::First };
        if stamp.time < self.forgotten_before {
            return Arrival::TooLate;
        }
        let index = self.senders.iter().position(|sender| sender.id == id).unwrap_or_else(|| {
            self.forget_quiet_senders(stamp.time);
            self.senders.push(Sender { id, newest: [0; TRACKS], time: stamp.time });
            self.senders.len() - 1
        });
        let sender = &mut self.senders[index];
        // A track carries one trip at a time, so nobody is waiting for an older one.
        let newest = &mut sender.newest[(serial % TRACKS as u64) as usize];
        let arrival = if serial > *newest { Arrival::First } else { Arrival::Repeat };
        (*newest, sender.time) = (serial.max(*newest), sender.time.max(stamp.time));
        arrival
    }

    /// Makes room for one more sender.
    fn forget_quiet_senders(&mut self, now: u64) {
        let oldest = self
            .senders
            .iter()
            .map(|sender| sender.time)
            .min()
            .filter(|_| self.senders.len() >= MAX_SENDERS);
        let is_quiet = |sender: &Sender| {
            Some(sender.time) == oldest || now.saturating_sub(sender.time) > SENDER_MEMORY
        };
        for sender in self.senders.extract_if(.., |sender| is_quiet(sender)) {
            self.forgotten_before = self.forgotten_before.max(sender.time.saturating_add(1));
        }
    }

    fn apply(
        &mut self,
        intent: &Intent,
        now: u64,
        arrival: Arrival,
    ) -> Result<Answer, &'static str> {
        let provisional = now < self.provisional_until;
        // Permits that a refused stack is about to give back must not lock anybody out.
        let puts_off = provisional && intent.lockout.is_set() && intent.role != Role::Lockout;
        let lockout = if puts_off { Lockout::NONE } else { intent.lockout };
        let policy = Policy::anonymous(intent.rate, lockout);
        if self.state.as_ref().is_some_and(|(shape, _)| *shape != Shape::of(&intent.rate)) {
            return Err("it belongs to another algorithm or window");
        }
        let receipt = (intent.operation == Operation::Refund && arrival == Arrival::First)
            .then(|| Receipt::new(policy, 0, 0, intent.spending));
        // Without its receipt a refund credits nothing, so it stands in for a reset that must be skipped.
        let operation = if intent.returns_permits() && arrival != Arrival::First {
            Operation::Refund
        } else {
            intent.operation
        };
        let ask = Ask {
            until: intent.until,
            receipt: receipt.as_ref(),
            ..Ask::new(&policy, operation, intent.cost)
        };
        let may_acquire = intent.role != Role::Lockout;
        let decision = (self.state.as_mut())
            .and_then(|(_, partition)| try_step(partition, &ask, now, may_acquire))
            .unwrap_or_else(|| step_stored(&mut self.state, &ask, now, may_acquire))
            .decision;
        if intent.role == Role::Stacked && operation.acquires() && !decision.would_refuse() {
            self.provisional_until = now.saturating_add(GIVE_BACK_TIME);
        }
        Ok(Answer {
            decision,
            spending: spending(&self.state, intent.cost),
            provisional,
            lockout_put_off: puts_off
                && operation.acquires()
                && decision.reason == Some(Reason::OverLimit),
            lost: intent.returns_permits() && arrival == Arrival::TooLate,
        })
    }
}
