//! Reading the headers in which proxies name a client.
//!
//! Everything is read from the right, because the text to the left is the caller's own.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::keyword::keywords;

/// Room for `for`, `by`, `proto` and the longest host name.
const MAX_ENTRY: usize = 512;

/// The header in which your proxies name the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ForwardedHeader {
    /// `X-Forwarded-For`: a list of addresses.
    XForwardedFor,
    /// `Forwarded` (RFC 7239): a list of elements, each with a `for`.
    Forwarded,
    /// `X-Real-IP`: one address.
    XRealIp,
    /// `CF-Connecting-IP`: one address.
    CfConnectingIp,
}

keywords!(
    ForwardedHeader,
    "forwarded header",
    "expected x-forwarded-for, forwarded, x-real-ip or cf-connecting-ip",
    XForwardedFor = "x-forwarded-for",
    Forwarded = "forwarded",
    XRealIp = "x-real-ip",
    CfConnectingIp = "cf-connecting-ip"
);

impl ForwardedHeader {
    pub(super) const ALL: [Self; 4] =
        [Self::XForwardedFor, Self::Forwarded, Self::XRealIp, Self::CfConnectingIp];

    pub(super) fn is_list(self) -> bool {
        matches!(self, Self::XForwardedFor | Self::Forwarded)
    }

    /// Splits off a line's last entry. `None` if it is too long or has a quote that never opens.
    #[inline]
    pub(super) fn split_last(self, line: &[u8]) -> Option<Split<'_>> {
        if self.is_list() {
            split_last(line, b',', self == Self::Forwarded)
        } else {
            (line.len() <= MAX_ENTRY).then_some((None, line))
        }
    }

    #[inline]
    pub(super) fn address(self, entry: &[u8]) -> Option<IpAddr> {
        let node = if self == Self::Forwarded { for_parameter(entry)? } else { entry };
        address(str::from_utf8(node.trim_ascii()).ok()?)
    }
}

/// The text before a separator, if there is one, and the text after it.
pub(super) type Split<'a> = (Option<&'a [u8]>, &'a [u8]);

#[inline]
fn split_last(text: &[u8], separator: u8, quotes: bool) -> Option<Split<'_>> {
    let mut quoted = false;
    for at in (0..text.len()).rev().take(MAX_ENTRY + 1) {
        if text[at] == separator && !quoted {
            return Some((Some(&text[..at]), &text[at + 1..]));
        }
        // Inside a string every quote follows a backslash, and the opening one does not.
        if quotes && text[at] == b'"' {
            quoted = !quoted || text[..at].ends_with(b"\\");
        }
    }
    (text.len() <= MAX_ENTRY && !quoted).then_some((None, text))
}

/// The value of an element's `for`. Two of them mean that someone has injected one.
fn for_parameter(element: &[u8]) -> Option<&[u8]> {
    let (mut rest, mut found) = (Some(element), None);
    while let Some(text) = rest {
        let pair;
        (rest, pair) = split_last(text, b';', true)?;
        if let Some((name, value)) = pair.trim_ascii().split_at_checked(3)
            && name.eq_ignore_ascii_case(b"for")
            && let Some(value) = value.trim_ascii_start().strip_prefix(b"=")
            && found.replace(value.trim_ascii_start()).is_some()
        {
            return None;
        }
    }
    match found? {
        [b'"', value @ .., b'"'] => Some(value),
        value => Some(value),
    }
}

/// An address that may have a port, brackets or a zone.
#[inline]
fn address(node: &str) -> Option<IpAddr> {
    let ipv6 = |host: &str| host.split('%').next()?.parse::<Ipv6Addr>().ok().map(IpAddr::V6);
    let (address, port) = if let Some(bracketed) = node.strip_prefix('[') {
        let (host, port) = bracketed.split_once(']')?;
        (ipv6(host)?, port)
    } else {
        let (host, port) =
            node.split_at(node.bytes().position(|b| b == b':').unwrap_or(node.len()));
        match host.parse::<Ipv4Addr>() {
            Ok(ipv4) => (ipv4.into(), port),
            Err(_) => (ipv6(node).filter(|_| !node.contains([',', ' ']))?, ""),
        }
    };
    // RFC 7239 lets a proxy hide the port behind a token that starts with `_`.
    let in_port = |byte: &u8| byte.is_ascii_alphanumeric() || b"._-".contains(byte);
    match port.as_bytes() {
        [] => Some(address),
        [b':', b'_', token @ ..] if token.iter().all(in_port) => Some(address),
        [b':', ..] if port[1..].parse::<u16>().is_ok() => Some(address),
        _ => None,
    }
}
