//! One partition's state, outside a table.

use alloc::vec::Vec;
use core::fmt;

use super::batch::Batch;
use super::stored::{spending, step_stored};
use crate::charge::Spending;
use crate::codec::state::{Shape, decode, encode};
use crate::decision::Decision;
use crate::decisions::Decisions;
use crate::step::look;
use crate::step::partition::Partition;
use crate::step::stack::{Keeper, Limit};
use crate::store_error::StoreError;
use crate::time::Timestamp;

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
#[derive(Clone, Default)]
pub struct State {
    /// `None` until it is first written.
    written: Option<(Shape, Partition)>,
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
        let stack = &batch.stack;
        let differs = |(state, limit): (&Self, Limit<'_>)| {
            state
                .written
                .as_ref()
                .is_some_and(|(shape, _)| *shape != Shape::of(&limit.ask.policy.rate))
        };
        if states.len() != stack.partitions().len() {
            return Err(StoreError::Unreadable("the step takes one state for each name"));
        }
        if states.iter().zip(stack.limits()).any(differs) {
            return Err(StoreError::Unreadable("it belongs to another algorithm or window"));
        }
        let mut decisions = Decisions::BLANK;
        stack.run(&mut Loaded { states, now: now.as_nanos() }, &mut decisions);
        Ok(decisions)
    }

    /// Whether the last step changed it. If none of a batch's states did, there is nothing to write.
    #[must_use]
    pub fn is_changed(&self) -> bool {
        self.changed
    }

    /// The time from which deleting it changes no decision. Where clocks differ, keep it longer by
    /// the most that they may.
    #[must_use]
    pub fn expires_at(&self) -> Timestamp {
        // One that was just reset must outlast the instant, or its old charges would work again.
        let expiry =
            |partition: &Partition| partition.idle_at().max(partition.latest.saturating_add(1));
        Timestamp::from_nanos(self.written.as_ref().map_or(0, |(_, partition)| expiry(partition)))
    }

    /// At most 5,600 bytes, in [the stored format](mod@crate::guide::format). A sliding window takes
    /// about 30, and 6 for each entry of its log.
    #[must_use]
    pub fn to_bytes(&self) -> Vec<u8> {
        encode(self.written.as_ref())
    }

    /// Reads what [`State::to_bytes`] wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// Bytes that are damaged, cut short or from a newer format.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, StoreError> {
        Ok(Self { written: decode(bytes).map_err(StoreError::Unreadable)?, changed: false })
    }
}

/// A batch's states, and the time of its call.
struct Loaded<'a> {
    states: &'a mut [State],
    now: u64,
}

impl Keeper for Loaded<'_> {
    fn passes(&mut self, place: usize, limit: &Limit<'_>) -> bool {
        let unused = Partition::new(0);
        let partition =
            self.states[place].written.as_ref().map_or(&unused, |(_, partition)| partition);
        look(partition, &limit.ask, self.now).is_allowed()
    }

    fn step(&mut self, place: usize, limit: &Limit<'_>, may_acquire: bool) -> Decision {
        let state = &mut self.states[place];
        let stepped = step_stored(&mut state.written, &limit.ask, self.now, may_acquire);
        state.changed = stepped.wrote;
        stepped.decision
    }

    fn spending(&mut self, place: usize, limit: &Limit<'_>) -> Spending {
        spending(&self.states[place].written, limit.ask.cost)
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
