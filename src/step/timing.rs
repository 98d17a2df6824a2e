//! Placing a call on a partition's own timeline, which never runs backwards.

use super::partition::Partition;
use super::penalty::Penalty;
use crate::algorithm::Moment;

/// When a call counts, and the penalty as it stands then.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    pub(super) now: u64,
    pub(super) moment: Moment,
    pub(super) penalty: Penalty,
    /// Whether the note that time is behind has changed. Even a refusal must then write.
    pub(super) note_changed: bool,
}

impl Timing {
    /// For the usual call: it is on time, and the partition has no penalty.
    #[inline(always)]
    pub(super) fn usual(latest: u64, now: u64) -> Option<Self> {
        let moment = Moment { latest, elapsed: now.checked_sub(latest)?, at: now };
        Some(Self { now, moment, penalty: Penalty::NONE, note_changed: false })
    }

    /// For any call. One that is earlier than the latest write counts as made then. Once only such
    /// calls have come for a whole `window`, the partition moves back to their clock.
    #[inline(always)]
    pub(super) fn new(partition: &Partition, window: u64, now: u64) -> Self {
        let (latest, stored) = (partition.latest, partition.penalty().copied().unwrap_or_default());
        let behind_for = stored.behind.then(|| now.checked_sub(stored.behind_since)).flatten();
        // Counting from the last write on that clock keeps what it wrote from coming back early.
        let moved_back = (behind_for.filter(|&span| span >= window))
            .map(|_| now.saturating_sub(stored.behind_wrote_at));
        let elapsed = now.checked_sub(latest).or(moved_back);
        let (moment, penalty) = match elapsed {
            Some(elapsed) => (Moment { latest, elapsed, at: now }, stored.after(elapsed)),
            // A clock at most one window behind catches up before the partition would move back.
            None if latest - now > window && behind_for.is_none() && !stored.booked => {
                let noted =
                    Penalty { behind: true, behind_since: now, behind_wrote_at: now, ..stored };
                (Moment::of_write(latest), noted)
            }
            None => (Moment::of_write(latest), stored),
        };
        let note_changed =
            (penalty.behind, penalty.behind_since) != (stored.behind, stored.behind_since);
        Self { now, moment, penalty, note_changed }
    }

    #[inline(always)]
    pub(super) fn is_blocked(&self) -> bool {
        self.penalty.blocked_for > 0 || self.penalty.booked
    }

    /// The nanoseconds on the caller's clock until any block is over and `span` has passed for the
    /// partition.
    #[inline(always)]
    pub(super) fn wait(&self, span: u64, window: u64) -> u64 {
        let span = span.max(self.penalty.blocked_for);
        let once_moved_back = (self.penalty.behind_since.saturating_add(window))
            .max(self.penalty.behind_wrote_at.saturating_add(span));
        if self.penalty.behind && once_moved_back < self.moment.latest {
            once_moved_back - self.now
        } else {
            (self.moment.at - self.now).saturating_add(span)
        }
    }
}
