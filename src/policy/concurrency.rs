//! The limit on work in flight.

use core::fmt;

use super::label::{Label, Mode, Scope};
use super::rate::{MAX_LIMIT, too_large};
use crate::error::{Error, literal};

/// At most so many permits in flight per key, for a
/// [`ConcurrencyLimiter`](crate::ConcurrencyLimiter).
///
/// Names, scopes and modes work as they do on a [`Policy`](crate::Policy).
///
/// ```
/// use pacegate::ConcurrencyPolicy;
///
/// // Ten run, twenty wait, and the 31st is refused.
/// const DATABASE: ConcurrencyPolicy = ConcurrencyPolicy::new(10).queue(20).named("db");
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[must_use]
pub struct ConcurrencyPolicy {
    pub(crate) identity: u64,
    pub(crate) limit: u64,
    pub(crate) queue: u64,
    pub(crate) label: Label,
}

impl ConcurrencyPolicy {
    /// Allows `limit` permits in flight. Panics where [`ConcurrencyPolicy::try_new`] fails.
    #[track_caller]
    pub const fn new(limit: u64) -> Self {
        literal(Self::try_new(limit))
    }

    /// Allows `limit` permits in flight.
    ///
    /// # Errors
    /// A limit above [`Policy::MAX_LIMIT`](crate::Policy::MAX_LIMIT).
    pub const fn try_new(limit: u64) -> Result<Self, Error> {
        if limit > MAX_LIMIT {
            return Err(too_large("limit", limit));
        }
        Ok(Self { identity: 0, limit, queue: 0, label: Label::NONE }.labelled(Label::NONE))
    }

    const fn labelled(self, label: Label) -> Self {
        Self { identity: label.identity(0, 0, [self.limit, 0]), label, ..self }
    }

    /// Names the policy. Panics where [`ConcurrencyPolicy::try_named`] fails.
    #[track_caller]
    pub const fn named(self, name: &str) -> Self {
        literal(self.try_named(name))
    }

    /// Names the policy.
    ///
    /// # Errors
    /// A name that is not 1 to 64 bytes of printable ASCII.
    pub const fn try_named(self, name: &str) -> Result<Self, Error> {
        match self.label.named(name) {
            Ok(label) => Ok(self.labelled(label)),
            Err(error) => Err(error),
        }
    }

    /// Lets up to `permits` wait. Panics where [`ConcurrencyPolicy::try_queue`] fails.
    #[track_caller]
    pub const fn queue(self, permits: u64) -> Self {
        literal(self.try_queue(permits))
    }

    /// Lets up to `permits` wait. 0 is no queue.
    ///
    /// # Errors
    /// A queue above [`Policy::MAX_LIMIT`](crate::Policy::MAX_LIMIT).
    pub const fn try_queue(self, permits: u64) -> Result<Self, Error> {
        if permits > MAX_LIMIT {
            return Err(too_large("queue", permits));
        }
        Ok(Self { queue: permits, ..self })
    }

    /// Sets where in a request's life the limit is checked.
    pub const fn with_scope(mut self, scope: Scope) -> Self {
        self.label.scope = scope;
        self.labelled(self.label)
    }

    /// Sets whether the limit is enforced, observed or off.
    pub const fn with_mode(mut self, mode: Mode) -> Self {
        self.label.mode = mode;
        self.labelled(self.label)
    }

    /// Where it is checked.
    #[must_use]
    pub const fn scope(&self) -> Scope {
        self.label.scope
    }
}

impl fmt::Debug for ConcurrencyPolicy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConcurrencyPolicy")
            .field("limit", &self.limit)
            .field("queue", &self.queue)
            .field("name", &self.label.name())
            .field("scope", &self.label.scope)
            .field("mode", &self.label.mode)
            .finish()
    }
}
