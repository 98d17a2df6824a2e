//! What an adapter knows of a request.

use core::fmt;
use core::net::IpAddr;

/// The socket peer, a way to look up headers, and the authenticated subject if there is one.
///
/// ```
/// use pacegate::caller::Incoming;
///
/// let lines = [("accept", "*/*"), ("x-forwarded-for", "192.0.2.1")];
/// let lookup = |name| lines.iter().filter(move |line| line.0 == name).map(|line| line.1);
/// let incoming = Incoming::new(None, &lookup).with_subject(Some("alice"));
/// assert_eq!(incoming.header("accept"), Some(&b"*/*"[..]));
/// ```
#[derive(Clone, Copy)]
pub struct Incoming<'a, 'h> {
    pub(super) peer: Option<IpAddr>,
    pub(super) subject: Option<&'a str>,
    headers: &'h dyn Lookup<'a>,
}

trait Lookup<'a> {
    fn line(&self, name: &'a str, from_last: usize) -> Option<&'a [u8]>;
}

impl<'a, F, L, V> Lookup<'a> for F
where
    F: Fn(&'a str) -> L,
    L: IntoIterator<Item = &'a V, IntoIter: DoubleEndedIterator>,
    V: AsRef<[u8]> + ?Sized + 'a,
{
    #[inline]
    fn line(&self, name: &'a str, from_last: usize) -> Option<&'a [u8]> {
        self(name).into_iter().nth_back(from_last).map(AsRef::as_ref)
    }
}

impl<'a, 'h> Incoming<'a, 'h> {
    /// `peer` is `None` on a connection without an address, such as a Unix socket.
    ///
    /// `headers` is given a name in lower case, and returns that header's lines in the order they
    /// came. With the `http` crate it is `&|name| headers.get_all(name)`.
    #[inline]
    pub fn new<F, L, V>(peer: Option<IpAddr>, headers: &'h F) -> Self
    where
        F: Fn(&'a str) -> L,
        L: IntoIterator<Item = &'a V, IntoIter: DoubleEndedIterator>,
        V: AsRef<[u8]> + ?Sized + 'a,
    {
        Self { peer, subject: None, headers }
    }

    /// Sets who the request is authenticated as: a user, or an API key that you have verified.
    /// An empty or blank subject counts as none.
    #[inline]
    #[must_use]
    pub fn with_subject(self, subject: Option<&'a str>) -> Self {
        Self { subject: subject.filter(|subject| !subject.trim_ascii().is_empty()), ..self }
    }

    /// The authenticated subject.
    #[must_use]
    pub fn subject(&self) -> Option<&'a str> {
        self.subject
    }

    /// A header's last line, which is the one a proxy adds, trimmed. `None` if it is empty.
    #[inline]
    #[must_use]
    pub fn header(&self, lower_case_name: &'a str) -> Option<&'a [u8]> {
        self.line(lower_case_name, 0).map(<[u8]>::trim_ascii).filter(|value| !value.is_empty())
    }

    #[inline]
    pub(super) fn line(&self, name: &'a str, from_last: usize) -> Option<&'a [u8]> {
        self.headers.line(name, from_last)
    }
}

impl fmt::Debug for Incoming<'_, '_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Incoming(..)")
    }
}
