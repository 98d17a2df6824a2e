//! One partition's state, outside a table.

use alloc::vec::Vec;
use core::fmt;

use super::batch::Batch;
use super::encoding::{decode, encode};
use super::error::StoreError;
use crate::algorithm::counter::{Counter, Queue};
use crate::algorithm::{Meter, bucket::Bucket, fixed::Fixed, sliding::Sliding};
use crate::divisor::Divisor;
use crate::policy::rate::{Algorithm, MAX_LIMIT, MAX_WINDOW, Rate};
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
    /// The algorithm and window that give the counter its meaning. `None` until it is written.
    shape: Option<(Algorithm, u64)>,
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
        let shapes = || {
            stack
                .limits()
                .iter()
                .map(|limit| (limit.policy().algorithm(), limit.policy().rate.window.get()))
        };
        if states.len() != stack.limits().len() {
            return Err(StoreError::Unreadable("the step takes one state for each name"));
        }
        if states
            .iter()
            .zip(shapes())
            .any(|(state, shape)| state.shape.is_some_and(|own| own != shape))
        {
            return Err(StoreError::Unreadable("it belongs to another algorithm or window"));
        }
        let now = now.as_nanos();
        let before: Vec<Counter> = states.iter().map(|state| state.prepare(now)).collect();
        let partition = |place| {
            states
                .get(place)
                .map(|state: &Self| Partition { counter: &state.counter, expiry: &state.expiry })
        };
        let decisions = stack.run(partition, now);
        for ((state, before), shape) in states.iter_mut().zip(&before).zip(shapes()) {
            state.changed = state.counter != *before;
            state.shape = state.shape.or(state.changed.then_some(shape));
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

    /// At most 235 bytes, in [the stored format](crate::guide::format).
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        let Some((algorithm, window)) = self.shape else { return encode([].into_iter()) };
        let counter = &self.counter;
        let (head, pace) = (counter.head.get(), counter.pace.get());
        let rate = stored_rate(algorithm, window, pace);
        let own = with_meter!(algorithm, M => M::read(counter, &rate, head).export());
        let kind = algorithm as u64 + 4 * u64::from(counter.queue.get());
        let busy_for = self.expiry.get().saturating_sub(head);
        let common =
            [kind, window, pace, counter.life.get().into(), head, busy_for, counter.waiting.get()];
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
        let (&[kind, window, pace, life, head, busy_for, waiting], own) =
            numbers.split_first_chunk()?;
        let (algorithm, queue) = (ALGORITHMS[(kind % 4) as usize], u8::try_from(kind / 4).ok()?);
        if queue > Queue::MIXED || !(1..=MAX_WINDOW).contains(&window) || waiting > MAX_LIMIT {
            return None;
        }
        let state = Self { shape: Some((algorithm, window)), ..Self::default() };
        let counter = &state.counter;
        counter.life.set(life.try_into().ok()?);
        counter.queue.set(queue);
        counter.head.set(head);
        counter.pace.set(pace);
        counter.waiting.set(waiting);
        let expiry = head.checked_add(busy_for)?;
        state.expiry.set(expiry);
        let rate = stored_rate(algorithm, window, pace);
        with_meter!(algorithm, M => {
            M::import(counter, window, own)?;
            // Permits are taken under some pace, are all back by the expiry, and lie in this window.
            let out_at = |time| M::read(counter, &rate, time).used() > 0;
            let sound = (pace > 0 || !out_at(head)) && (expiry == u64::MAX || !out_at(expiry));
            (sound && M::read(counter, &rate, head).export() == own).then_some(())?;
        });
        Some(state)
    }
}

/// As much of a rate as reading a counter needs.
fn stored_rate(algorithm: Algorithm, window: u64, pace: u64) -> Rate {
    let (window, pace) = (Divisor::new(window), Divisor::new(pace));
    Rate { algorithm, limit: 0, refill: 0, window, pace, run_length: 0 }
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
