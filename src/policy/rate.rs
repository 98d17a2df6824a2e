//! The numbers of a rate limit, checked, with what the algorithms derive from them.

use core::time::Duration;

use crate::divisor::Divisor;
use crate::error::Error;
use crate::keyword::keywords;
use crate::time::{DAY, nanos};

/// The largest integer that a structured header field can hold.
pub(crate) const MAX_LIMIT: u64 = 999_999_999_999_999;
pub(crate) const MAX_WINDOW: u64 = 732 * DAY;
/// How many runs of permits a sliding window remembers.
pub(crate) const RUNS: usize = 5;

/// How a [`Policy`](crate::Policy) counts. See [choosing a limit](crate::guide::choosing).
// These numbers go into stored state, so they never change.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Algorithm {
    /// No span of one window holds more than the limit.
    #[default]
    Sliding = 0,
    /// A window that starts at the caller's first request.
    Fixed = 1,
    /// Windows that start at multiples of their length.
    Aligned = 2,
    /// A token bucket.
    Bucket = 3,
}

keywords!(
    Algorithm,
    "algorithm",
    "expected sliding, fixed, aligned or bucket",
    Sliding = "sliding" | "sliding-window",
    Fixed = "fixed" | "fixed-window",
    Aligned = "aligned" | "aligned-window",
    Bucket = "bucket" | "token-bucket"
);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Rate {
    pub(crate) algorithm: Algorithm,
    /// The most permits that can be out at once.
    pub(crate) limit: u64,
    /// Permits per window. Only a bucket's differs from its limit.
    pub(crate) refill: u64,
    /// The refill as a counter remembers it: never zero, which marks an unused counter.
    pub(crate) stamp: u64,
    pub(crate) window: Divisor,
    /// A window's nanoseconds per permit, rounded up, or a bucket's refill.
    pub(crate) pace: Divisor,
    /// Sliding: for how many nanoseconds a run takes new permits.
    pub(crate) run_length: u64,
}

impl Rate {
    pub(crate) const fn new(
        algorithm: Algorithm,
        limit: u64,
        refill: u64,
        span: Duration,
    ) -> Result<Self, Error> {
        let bucket = matches!(algorithm, Algorithm::Bucket);
        let window = nanos(span);
        if limit > MAX_LIMIT {
            return Err(too_large(if bucket { "capacity" } else { "limit" }, limit));
        }
        if refill > MAX_LIMIT {
            return Err(too_large("refill", refill));
        }
        if refill == 0 && limit > 0 {
            return Err(Error::number("refill", 0, "a bucket that holds tokens must refill"));
        }
        if window == 0 || window > MAX_WINDOW {
            let field = if bucket { "period" } else { "window" };
            return Err(Error::span(field, span, "it must be from 1 ns to 732 days"));
        }
        // Up to five permits get a run each.
        let run_length = if limit <= RUNS as u64 { 1 } else { longest_run(window) };
        let window = Divisor::new(window);
        Ok(Self { algorithm, limit, refill, stamp: 0, window, pace: window, run_length }
            .with_refill(refill))
    }

    /// The same limit and window, with permits coming back at another rate.
    pub(crate) const fn with_refill(self, refill: u64) -> Self {
        let stamp = if refill == 0 { 1 } else { refill };
        let pace = match self.algorithm {
            Algorithm::Bucket => stamp,
            _ => self.window.get().div_ceil(stamp),
        };
        Self { refill, stamp, pace: Divisor::new(pace), ..self }
    }
}

/// For how many nanoseconds a run can take permits: four such runs cover a window.
pub(crate) const fn longest_run(window: u64) -> u64 {
    window / (RUNS as u64 - 1) + 1
}

pub(crate) const TOO_LARGE: &str = "a limit or queue is at most 999,999,999,999,999";

pub(crate) const fn too_large(field: &'static str, value: u64) -> Error {
    Error::number(field, value, TOO_LARGE)
}
