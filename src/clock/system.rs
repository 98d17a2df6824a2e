//! The only place that reads the operating system's clock.

use super::Clock;
use crate::time::Timestamp;
use std::time::{Instant, SystemTime};

/// The system's monotonic clock, anchored to the Unix epoch when it is created.
///
/// Setting the wall clock afterwards does not move it.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    started: Instant,
    anchor: Timestamp,
}

impl SystemClock {
    /// Reads the wall clock once, for the anchor.
    #[must_use]
    pub fn new() -> Self {
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Self { started: Instant::now(), anchor: Timestamp::default() + since_epoch }
    }
}

impl Default for SystemClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for SystemClock {
    #[inline]
    fn now(&self) -> Timestamp {
        self.anchor + self.started.elapsed()
    }
}
