//! Limits, as values.

#[cfg(feature = "std")]
pub(crate) mod concurrency;
pub(crate) mod label;
mod quantity;
pub(crate) mod rate;
mod text;

use core::time::Duration;

use self::label::{Label, Mode, Scope};
use self::rate::{Algorithm, MAX_LIMIT, MAX_WINDOW, Rate, too_large};
use crate::error::{Error, literal};
use crate::time::{DAY, HOUR, MINUTE, SECOND};

/// A rate limit. It is passed with each request, so one limiter serves any number of them.
///
/// Requests share a count when they have the same key, algorithm, window and scope, and either
/// the same name or, unnamed, the same numbers. So a named policy keeps its usage when its limit
/// changes, and two routes with equal unnamed policies share a count unless the route is part of
/// the key. The queue plays no part, and an observed policy counts apart from an enforced one.
///
/// The forms meant for literals panic on a bad value, which in a `const` stops the build. Values
/// that arrive at run time go through the constructors that return a `Result`, or through
/// [text](crate::guide::text).
///
/// ```
/// use pacegate::Policy;
///
/// const LOGIN: Policy = Policy::per_minute(10).named("login");
/// assert_eq!(r#"10/min name="login""#.parse(), Ok(LOGIN));
/// assert_eq!(Policy::default().to_string(), "100/min");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct Policy {
    pub(crate) identity: u64,
    pub(crate) rate: Rate,
    pub(crate) queue: u64,
    pub(crate) label: Label,
}

impl Policy {
    /// The largest limit, capacity, refill or queue.
    pub const MAX_LIMIT: u64 = MAX_LIMIT;
    /// The longest window or period: 732 days.
    pub const MAX_WINDOW: Duration = Duration::from_nanos(MAX_WINDOW);

    /// A sliding window of one second. Panics above [`Policy::MAX_LIMIT`].
    #[track_caller]
    pub const fn per_second(limit: u64) -> Self {
        literal(Self::sliding_window(limit, Duration::from_nanos(SECOND)))
    }

    /// A sliding window of one minute. Panics above [`Policy::MAX_LIMIT`].
    #[track_caller]
    pub const fn per_minute(limit: u64) -> Self {
        literal(Self::sliding_window(limit, Duration::from_nanos(MINUTE)))
    }

    /// A sliding window of one hour. Panics above [`Policy::MAX_LIMIT`].
    #[track_caller]
    pub const fn per_hour(limit: u64) -> Self {
        literal(Self::sliding_window(limit, Duration::from_nanos(HOUR)))
    }

    /// A sliding window of 24 hours. Panics above [`Policy::MAX_LIMIT`].
    #[track_caller]
    pub const fn per_day(limit: u64) -> Self {
        literal(Self::sliding_window(limit, Duration::from_nanos(DAY)))
    }

    /// At most `limit` permits in any span of `window`. A limit of 0 refuses everything.
    ///
    /// # Errors
    /// A zero window, or a number past its maximum.
    pub const fn sliding_window(limit: u64, window: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::Sliding, limit, limit, window)
    }

    /// `limit` permits in a window that starts at the caller's first request.
    ///
    /// # Errors
    /// A zero window, or a number past its maximum.
    pub const fn fixed_window(limit: u64, window: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::Fixed, limit, limit, window)
    }

    /// `limit` permits in windows that start at multiples of `window` since the Unix epoch.
    ///
    /// # Errors
    /// A zero window, or a number past its maximum.
    pub const fn aligned_window(limit: u64, window: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::Aligned, limit, limit, window)
    }

    /// A bucket of `capacity` tokens that starts full and gains `refill` evenly over each `period`.
    ///
    /// # Errors
    /// A zero period, a zero refill with a capacity above zero, or a number past its maximum.
    pub const fn token_bucket(capacity: u64, refill: u64, period: Duration) -> Result<Self, Error> {
        Self::new(Algorithm::Bucket, capacity, refill, period)
    }

    const fn new(
        algorithm: Algorithm,
        limit: u64,
        refill: u64,
        span: Duration,
    ) -> Result<Self, Error> {
        match Rate::new(algorithm, limit, refill, span) {
            Ok(rate) => Ok(Self { identity: 0, rate, queue: 0, label: Label::NONE }.identified()),
            Err(error) => Err(error),
        }
    }

    const fn identified(mut self) -> Self {
        let Rate { algorithm, limit, refill, window, .. } = self.rate;
        self.identity = self.label.identity(algorithm as u8, window.get(), [limit, refill]);
        self
    }

    /// Names the policy. Panics where [`Policy::try_named`] fails.
    #[track_caller]
    pub const fn named(self, name: &str) -> Self {
        literal(self.try_named(name))
    }

    /// Names the policy, for headers and for keeping its usage when its numbers change.
    ///
    /// # Errors
    /// A name that is not 1 to 64 bytes of printable ASCII.
    pub const fn try_named(self, name: &str) -> Result<Self, Error> {
        match self.label.named(name) {
            Ok(label) => Ok(Self { label, ..self }.identified()),
            Err(error) => Err(error),
        }
    }

    /// Lets up to `permits` wait. Panics where [`Policy::try_queue`] fails.
    #[track_caller]
    pub const fn queue(self, permits: u64) -> Self {
        literal(self.try_queue(permits))
    }

    /// Lets up to `permits` wait, with [`Outcome::Wait`](crate::Outcome::Wait). 0 is no queue.
    ///
    /// # Errors
    /// A queue above [`Policy::MAX_LIMIT`].
    pub const fn try_queue(self, permits: u64) -> Result<Self, Error> {
        if permits > MAX_LIMIT {
            return Err(too_large("queue", permits));
        }
        Ok(Self { queue: permits, ..self })
    }

    /// Sets where in a request's life the limit is checked.
    pub const fn with_scope(mut self, scope: Scope) -> Self {
        self.label.scope = scope;
        self.identified()
    }

    /// Sets whether the limit is enforced, observed or off.
    pub const fn with_mode(mut self, mode: Mode) -> Self {
        self.label.mode = mode;
        self.identified()
    }

    /// How it counts.
    #[must_use]
    pub const fn algorithm(&self) -> Algorithm {
        self.rate.algorithm
    }

    /// The limit, or a bucket's capacity.
    #[must_use]
    pub const fn limit(&self) -> u64 {
        self.rate.limit
    }

    /// Permits per window: a bucket's refill, and otherwise the limit.
    #[must_use]
    pub const fn refill(&self) -> u64 {
        self.rate.refill
    }

    /// The window, or a bucket's period.
    #[must_use]
    pub const fn window(&self) -> Duration {
        Duration::from_nanos(self.rate.window.get())
    }

    /// How many permits may wait.
    #[must_use]
    pub const fn queue_limit(&self) -> u64 {
        self.queue
    }

    /// The given name. A policy without one appears in headers as `default`.
    #[must_use]
    pub fn name(&self) -> Option<&str> {
        self.label.name()
    }

    /// Where it is checked.
    #[must_use]
    pub const fn scope(&self) -> Scope {
        self.label.scope
    }

    /// Whether it is enforced, observed or off.
    #[must_use]
    pub const fn mode(&self) -> Mode {
        self.label.mode
    }
}

/// 100 per minute, sliding.
impl Default for Policy {
    fn default() -> Self {
        const { Self::per_minute(100) }
    }
}
