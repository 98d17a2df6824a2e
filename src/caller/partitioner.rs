//! Choosing a request's key.

use alloc::string::String;
use core::net::IpAddr;

use super::forwarded::ForwardedHeader;
use super::identity::{Caller, Source, Warning};
use super::incoming::Incoming;
use super::network::{Network, Networks, is_private};
use super::proxies::{Origin, Proxies};
use crate::error::Error;
use crate::key::{DEFAULT_IPV6_PREFIX, Key};
use crate::keyword::trim;
use crate::policy::label::Scope;

/// Decides who a request is counted as.
///
/// Your own wraps the default one, which resolves addresses and exemptions, and swaps the key:
///
/// ```
/// use pacegate::Scope;
/// use pacegate::caller::{Caller, DefaultPartitioner, Incoming, Partitioner};
///
/// /// Counts `acme/alice` and `acme/bob` together.
/// struct ByTenant(DefaultPartitioner);
///
/// impl Partitioner for ByTenant {
///     fn caller<'a>(&'a self, incoming: &Incoming<'a, '_>, scope: Scope) -> Caller<'a> {
///         let caller = self.0.caller(incoming, scope);
///         match incoming.subject().and_then(|subject| subject.split_once('/')) {
///             Some((tenant, _)) if scope == Scope::Principal => caller.with_key(("tenant", tenant)),
///             _ => caller,
///         }
///     }
/// }
/// ```
pub trait Partitioner: Send + Sync {
    /// The caller, for the limits of one scope.
    fn caller<'a>(&'a self, incoming: &Incoming<'a, '_>, scope: Scope) -> Caller<'a>;
}

/// Keys by the subject, or else the trusted header, or else the client's address, or else one
/// shared anonymous bucket. Until told otherwise it believes no header and exempts nobody.
#[derive(Clone, Debug)]
#[must_use]
pub struct DefaultPartitioner {
    header: Option<String>,
    by_address: bool,
    ipv6_prefix: u8,
    proxies: Option<Proxies>,
    exempt: Networks,
    exempt_private: bool,
    exempt_without_address: bool,
}

impl Default for DefaultPartitioner {
    fn default() -> Self {
        Self {
            header: None,
            by_address: true,
            ipv6_prefix: DEFAULT_IPV6_PREFIX,
            proxies: None,
            exempt: Networks::default(),
            exempt_private: false,
            exempt_without_address: false,
        }
    }
}

impl DefaultPartitioner {
    /// The default.
    pub fn new() -> Self {
        Self::default()
    }

    /// Keys by this header where there is no subject. Whoever can set it chooses their own bucket,
    /// so it must come from your gateway. An API key that you verify goes in as the subject.
    ///
    /// # Errors
    /// A name that no header can have, or one of more than 256 bytes.
    pub fn trusted_header(self, name: &str) -> Result<Self, Error> {
        let name = trim(name);
        let in_token =
            |byte: u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte);
        if !(1..=256).contains(&name.len()) || !name.bytes().all(in_token) {
            let cause = "a header's name is 1 to 256 letters, digits and signs such as `-`";
            return Err(Error::text("trusted header", name, cause));
        }
        Ok(Self { header: Some(name.to_ascii_lowercase()), ..self })
    }

    /// Skips the address step, so that all who have neither subject nor header share one bucket.
    pub fn skip_address(self) -> Self {
        Self { by_address: false, ..self }
    }

    /// Keys IPv6 addresses by a prefix other than /64, such as /56 or /48.
    ///
    /// # Errors
    /// A prefix that is not from 1 to 128.
    pub fn ipv6_prefix(self, bits: u8) -> Result<Self, Error> {
        if !(1..=128).contains(&bits) {
            return Err(Error::number("IPv6 prefix", bits.into(), "a prefix is from 1 to 128"));
        }
        Ok(Self { ipv6_prefix: bits, ..self })
    }

    /// Believes these proxies about the client's address.
    pub fn behind(self, proxies: Proxies) -> Self {
        Self { proxies: Some(proxies), ..self }
    }

    /// Adds addresses and networks that no limit applies to.
    pub fn exempt(mut self, networks: impl IntoIterator<Item = Network>) -> Self {
        self.exempt.extend(networks);
        self
    }

    /// Exempts loopback, link-local, private-use and carrier-grade NAT addresses.
    pub fn exempt_private(self) -> Self {
        Self { exempt_private: true, ..self }
    }

    /// Exempts connections without an address, such as a Unix socket's.
    pub fn exempt_without_address(self) -> Self {
        Self { exempt_without_address: true, ..self }
    }

    /// The key that the address step gives this address, for a peek or a reset.
    #[inline]
    #[must_use]
    pub fn address_key(&self, address: IpAddr) -> Key<'static> {
        Key::address(address, self.ipv6_prefix)
    }

    fn exempts(&self, address: Option<IpAddr>) -> bool {
        address.map_or(self.exempt_without_address, |address| {
            (self.exempt_private && is_private(address)) || self.exempt.contains(address)
        })
    }
}

impl Partitioner for DefaultPartitioner {
    fn caller<'a>(&'a self, incoming: &Incoming<'a, '_>, scope: Scope) -> Caller<'a> {
        let origin =
            self.proxies.as_ref().map_or(Origin::Direct, |proxies| proxies.origin(incoming));
        let forwards = |header: &ForwardedHeader| incoming.line(header.keyword(), 0).is_some();
        let unconfigured = matches!(origin, Origin::Direct)
            && incoming.peer.is_none_or(is_private)
            && ForwardedHeader::ALL.iter().any(forwards);
        // A proxy's address earns no exemption, or everyone behind it would go unlimited.
        let (address, own) = match origin {
            Origin::Direct => (incoming.peer, !unconfigured),
            Origin::Client(address) => (Some(address), true),
            Origin::Proxy(address) => (address, false),
        };
        let (subject, misplaced) = match (scope, incoming.subject) {
            (Scope::Transport, subject) => (None, subject.map(|_| Warning::IgnoredSubject)),
            (Scope::Principal, None) => (None, Some(Warning::MissingSubject)),
            (Scope::Principal, subject) => (subject, None),
        };
        let (key, source) = if let Some(subject) = subject {
            (Key::subject(subject), Source::Subject)
        } else if let Some(value) = self.header.as_ref().and_then(|name| incoming.header(name)) {
            (Key::header(value), Source::Header)
        } else if let Some(address) = address.filter(|_| self.by_address) {
            (self.address_key(address), Source::Address)
        } else {
            (Key::ANONYMOUS, Source::Anonymous)
        };
        let exempt = own && self.exempts(address);
        let warnings = [misplaced, unconfigured.then_some(Warning::UnconfiguredProxy)];
        Caller { key, address: address.map(|a| a.to_canonical()), source, scope, exempt, warnings }
    }
}
