//! The result of partitioning: a key, and how it was chosen.

use core::fmt;
use core::net::IpAddr;
use core::ops::{Deref, DerefMut};

use crate::key::Key;
use crate::policy::Policy;
use crate::policy::label::Scope;
use crate::request::{Ask, MAX_STACK, Operation, Request};

/// The step that chose a caller's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The authenticated subject.
    Subject,
    /// The trusted header.
    Header,
    /// The client's address.
    Address,
    /// None did, so the caller shares one bucket with all such callers.
    Anonymous,
    /// Your own partitioner.
    Custom,
}

/// A sign that a server is set up wrongly, for an adapter to log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Warning {
    /// A subject was given in the `Transport` scope, which never uses it.
    IgnoredSubject,
    /// No subject was given in the `Principal` scope.
    MissingSubject,
    /// A private or addressless peer that is not trusted sent a forwarding header.
    UnconfiguredProxy,
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::IgnoredSubject => {
                "a transport limit ignored the subject: check it before authentication"
            }
            Self::MissingSubject => {
                "a principal limit found no subject: check it after authentication"
            }
            Self::UnconfiguredProxy => {
                "the peer looks like a proxy that is not trusted, so its clients share one limit"
            }
        })
    }
}

/// Who a request is counted as, in one [`Scope`]. `Debug` shows neither key nor address.
#[derive(Clone, Copy)]
#[must_use]
pub struct Caller<'a> {
    pub(super) key: Key<'a>,
    pub(super) address: Option<IpAddr>,
    pub(super) source: Source,
    pub(super) scope: Scope,
    pub(super) exempt: bool,
    pub(super) warnings: [Option<Warning>; 2],
}

impl<'a> Caller<'a> {
    /// Counts the caller under a key of your own, and keeps the address, exemption and warnings.
    pub fn with_key(self, key: impl Into<Key<'a>>) -> Self {
        Self { key: key.into(), source: Source::Custom, ..self }
    }

    /// The key. It is lent, so that it can join a tuple: `(route, caller.key())`.
    #[must_use]
    pub fn key(&self) -> &Key<'a> {
        &self.key
    }

    /// The step that chose the key.
    #[must_use]
    pub fn source(&self) -> Source {
        self.source
    }

    /// The client's full address, whichever step chose the key.
    #[must_use]
    pub fn address(&self) -> Option<IpAddr> {
        self.address
    }

    /// Whether limits do not apply. [`Caller::requests`] heeds this; [`Caller::key`] cannot.
    #[must_use]
    pub fn is_exempt(&self) -> bool {
        self.exempt
    }

    /// What looks wrong with the server's setup.
    pub fn warnings(&self) -> impl Iterator<Item = Warning> + use<> {
        self.warnings.into_iter().flatten()
    }

    /// The stack for those of `policies` that have this caller's scope. For an exempt caller, it
    /// counts nothing, and no limit refuses it.
    #[inline]
    pub fn requests(&self, policies: impl IntoIterator<Item = &'a Policy>) -> Requests<'a> {
        let mut requests = Requests::NONE;
        requests.exempt = self.exempt;
        let in_scope = policies.into_iter().filter(|policy| policy.scope() == self.scope);
        for (request, policy) in requests.each.iter_mut().zip(in_scope) {
            (request.key, request.ask.policy, request.ask.exempt) = (self.key, policy, self.exempt);
            requests.length += 1;
        }
        requests
    }
}

impl fmt::Debug for Caller<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Caller")
            .field("source", &self.source)
            .field("scope", &self.scope)
            .field("is_exempt", &self.exempt)
            .field("warnings", &self.warnings)
            .finish_non_exhaustive()
    }
}

/// A stack held without allocation. It dereferences to a slice of [`Request`].
#[derive(Clone)]
#[must_use]
pub struct Requests<'a> {
    /// One more than a stack takes, so that too many limits are refused and not cut short.
    each: [Request<'a>; MAX_STACK + 1],
    length: usize,
    exempt: bool,
}

impl<'a> Requests<'a> {
    /// A constant is copied in one piece, which is quicker than filling the array on each request.
    const NONE: Self = {
        let ask = Ask::new(const { &Policy::per_second(0) }, Operation::Acquire, 1);
        Self {
            each: [Request { key: Key::ANONYMOUS, ask }; MAX_STACK + 1],
            length: 0,
            exempt: false,
        }
    };

    /// Adds a request with a key of its own, such as a global limit, whatever its policy's scope.
    ///
    /// An exempt caller is exempt from it too: the limit neither counts nor refuses them. A stack
    /// that grows past [`MAX_STACK`] is refused whole, with
    /// [`TooManyLimits`](crate::StackError::TooManyLimits).
    ///
    /// ```
    /// use pacegate::caller::{DefaultPartitioner, Incoming, Partitioner};
    /// use pacegate::{Key, Policy, Request, Scope};
    ///
    /// const EACH: Policy = Policy::per_minute(100);
    /// const NETWORK: Policy = Policy::per_minute(1_000).named("network");
    /// const ALL: Policy = Policy::per_minute(50_000).named("global");
    ///
    /// let (partitioner, lookup) = (DefaultPartitioner::new(), |_| None::<&str>);
    /// let incoming = Incoming::new(Some([192, 0, 2, 1].into()), &lookup);
    /// let caller = partitioner.caller(&incoming, Scope::Transport);
    ///
    /// let mut requests = caller.requests([&EACH]);
    /// if let Some(address) = caller.address() {
    ///     requests.push(Request::new(Key::network(address, 24, 48)?, &NETWORK));
    /// }
    /// requests.push(Request::new("everyone", &ALL));
    /// assert_eq!(requests.len(), 3);
    /// # Ok::<(), pacegate::Error>(())
    /// ```
    #[inline]
    pub fn push(&mut self, mut request: Request<'a>) {
        request.ask.exempt = self.exempt;
        if let Some(free) = self.each.get_mut(self.length) {
            *free = request;
            self.length += 1;
        }
    }
}

impl<'a> Deref for Requests<'a> {
    type Target = [Request<'a>];

    #[inline]
    fn deref(&self) -> &Self::Target {
        &self.each[..self.length]
    }
}

impl DerefMut for Requests<'_> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.each[..self.length]
    }
}

impl fmt::Debug for Requests<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
