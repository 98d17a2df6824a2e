//! A clock for tests.

use super::Clock;
use crate::time::Timestamp;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

/// A clock that moves only when told to. Clones share one time, which starts at zero.
///
/// ```
/// use std::time::Duration;
/// use pacegate::{Clock, ManualClock};
///
/// let clock = ManualClock::new();
/// clock.clone().advance(Duration::from_nanos(7));
/// assert_eq!(clock.now().as_nanos(), 7);
/// ```
// Relaxed throughout: the count publishes no other data, and reads of one atomic that are
// ordered by a lock never go back.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

impl ManualClock {
    /// A clock at time zero.
    #[must_use]
    pub fn new() -> Self {
        Self::default()
    }

    /// Moves the time forward.
    pub fn advance(&self, span: Duration) {
        let later = |nanos| Some((Timestamp::from_nanos(nanos) + span).as_nanos());
        let _ = self.0.fetch_update(Relaxed, Relaxed, later);
    }

    /// Sets the time, to an earlier one if you like.
    #[inline]
    pub fn set(&self, now: Timestamp) {
        self.0.store(now.as_nanos(), Relaxed);
    }
}

impl Clock for ManualClock {
    #[inline]
    fn now(&self) -> Timestamp {
        Timestamp::from_nanos(self.0.load(Relaxed))
    }
}
