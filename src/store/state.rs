//! One partition's state, outside a table.

use alloc::vec::Vec;
use core::fmt;
use core::time::Duration;

use super::batch::Batch;
use super::encoding::{decode, encode};
use super::error::StoreError;
use crate::algorithm::counter::{Counter, Queue};
use crate::algorithm::{Meter, bucket::Bucket, fixed::Fixed, sliding::Sliding};
use crate::policy::rate::{Algorithm, MAX_LIMIT, Rate};
use crate::state::decisions::Decisions;
use crate::state::step::{Partition, with_meter};
use crate::time::Timestamp;
use crate::word::Word;

const ALGORITHMS: [Algorithm; 4] =
    [Algorithm::Sliding, Algorithm::Fixed, Algorithm::Aligned, Algorithm::Bucket];

/// What one partition remembers. The default is a partition that has never been used.
///
/// ```
/// use pacegate::store::{Batch, Secret, State};
/// use pacegate::{Policy, Request, Timestamp};
///
/// let policy = Policy::per_minute(5);
/// let requests = [Request::new("alice", &policy)];
/// let batch = Batch::new(&requests, &Secret::new("not a real secret")?);
/// let now = Timestamp::from_nanos(0);
///
/// let mut states = [State::default()];
/// assert_eq!(State::step(&mut states, &batch, now)?[0].remaining(), 4);
///
/// let mut states = [State::from_bytes(&states[0].to_bytes())?];
/// assert_eq!(State::step(&mut states, &batch, now)?[0].remaining(), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Default)]
pub struct State {
    counter: Counter,
    expiry: Word,
    /// Its algorithm and window give the counter its meaning. `None` until it is written.
    shape: Option<Rate>,
    changed: bool,
}

impl State {
    /// The step that the limiters run: decides the batch, all or nothing.
    ///
    /// `states` holds one state for each of [`Batch::names`], in that order.
    ///
    /// # Errors
    /// The states are not those of the batch's partitions. None is then changed.
    pub fn step(
        states: &mut [Self],
        batch: &Batch<'_>,
        now: Timestamp,
    ) -> Result<Decisions, StoreError> {
        let stack = match &batch.stack {
            Ok(stack) => stack,
            Err(error) => return Ok(Decisions::blank(0, Some(*error))),
        };
        let rates = || stack.limits().iter().map(|limit| &limit.ask.policy.rate);
        let differs = |(state, rate): (&Self, &Rate)| {
            state
                .shape
                .is_some_and(|own| (own.algorithm, own.window) != (rate.algorithm, rate.window))
        };
        if states.len() != stack.limits().len() {
            return Err(StoreError::Unreadable("the step takes one state for each name"));
        }
        if states.iter().zip(rates()).any(differs) {
            return Err(StoreError::Unreadable("it belongs to another algorithm or window"));
        }
        let now = now.as_nanos();
        let before: Vec<Counter> = states.iter().map(|state| state.prepare(now)).collect();
        let open = |place: usize| {
            let Self { counter, expiry, .. } = &states[place];
            Some((Partition { counter, expiry }, ()))
        };
        let mut decisions = Decisions::blank(stack.limits().len(), None);
        stack.run(open, now, &mut decisions);
        for ((state, before), rate) in states.iter_mut().zip(&before).zip(rates()) {
            state.changed = state.counter != *before;
            state.shape = state.shape.or(state.changed.then_some(*rate));
        }
        Ok(decisions)
    }

    /// Gives a new partition its life, and returns a copy of the counter to compare with.
    fn prepare(&self, now: u64) -> Counter {
        if self.shape.is_none() {
            // Different from the life of any state that the store has lost or let expire.
            self.counter.life.set((now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32);
        }
        let copy = Counter::default();
        copy.copy_from(&self.counter);
        copy
    }

    /// Whether the last step changed it. If none of a batch's states did, there is nothing to swap.
    #[must_use]
    pub fn is_changed(&self) -> bool {
        self.changed
    }

    /// The time from which deleting it changes no decision. Where clocks differ, keep it longer by
    /// the most that they may.
    #[must_use]
    pub fn expires_at(&self) -> Timestamp {
        // One that was just reset must outlast the instant, or its old charges would work again.
        let written = self.shape.map_or(0, |_| self.counter.head.get().saturating_add(1));
        Timestamp::from_nanos(self.expiry.get().max(written))
    }

    /// At most 235 bytes, in [the stored format](mod@crate::guide::format).
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let Some(shape) = self.shape else { return encode([].into_iter()) };
        let counter = &self.counter;
        let (head, refill) = (counter.head.get(), counter.refill.get());
        let rate = shape.with_refill(refill);
        let own = with_meter!(shape.algorithm, M => M::read(counter, &rate, head).export());
        let kind = shape.algorithm as u64 + 4 * u64::from(counter.queue.get());
        let (life, busy_for) = (counter.life.get().into(), self.expiry.get().saturating_sub(head));
        let common =
            [kind, shape.window.get(), refill, life, head, busy_for, counter.waiting.get()];
        encode(common.into_iter().chain(own))
    }

    /// Reads what [`State::to_bytes`] wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// Bytes that are damaged, cut short or from a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        let numbers = decode(bytes)?;
        if numbers.is_empty() {
            return Ok(Self::default());
        }
        Self::import(&numbers).ok_or(StoreError::Unreadable("its numbers contradict each other"))
    }

    fn import(numbers: &[u64]) -> Option<Self> {
        let (&[kind, window, refill, life, head, busy_for, waiting], own) =
            numbers.split_first_chunk()?;
        let (algorithm, queue) = (ALGORITHMS[(kind % 4) as usize], u8::try_from(kind / 4).ok()?);
        if queue > Queue::MIXED || waiting > MAX_LIMIT {
            return None;
        }
        let rate = Rate::new(algorithm, refill, refill, Duration::from_nanos(window)).ok()?;
        let state = Self { shape: Some(rate), ..Self::default() };
        let counter = &state.counter;
        counter.life.set(life.try_into().ok()?);
        counter.queue.set(queue);
        counter.head.set(head);
        counter.refill.set(refill);
        counter.waiting.set(waiting);
        let expiry = head.checked_add(busy_for)?;
        state.expiry.set(expiry);
        with_meter!(algorithm, M => {
            M::import(counter, &rate, own)?;
            let read = |time| M::read(counter, &rate, time);
            let unused_is_empty = !counter.is_unused() || (read(head).used() == 0 && queue == Queue::NONE);
            let back_by_expiry = expiry == u64::MAX || read(expiry).used() == 0;
            (unused_is_empty && back_by_expiry).then_some(())?;
        });
        Some(state)
    }
}

impl Clone for State {
    fn clone(&self) -> Self {
        let copy = Self { shape: self.shape, changed: self.changed, ..Self::default() };
        copy.counter.copy_from(&self.counter);
        copy.expiry.set(self.expiry.get());
        copy
    }
}

impl PartialEq for State {
    fn eq(&self, other: &Self) -> bool {
        self.to_bytes() == other.to_bytes()
    }
}

impl Eq for State {}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("State").field("expires_at", &self.expires_at()).finish_non_exhaustive()
    }
}
