//! Reading the headers in which proxies name a client.
//!
//! Everything is read from the right, because the text to the left is the caller's own.

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::header::ForwardedHeader;

/// Room for `for`, `by`, `proto` and the longest host name.
const MAX_ENTRY: usize = 512;

impl ForwardedHeader {
    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::XForwardedFor | Self::Forwarded | Self::XVercelForwardedFor)
    }

    /// Splits off a line's last entry. `None` if it is too long or has a quote that never opens.
    #[inline]
    pub(super) fn split_last<'a>(&self, line: &'a [u8]) -> Option<Split<'a>> {
        if self.is_list() {
            split_last(line, b',', matches!(self, Self::Forwarded))
        } else {
            (line.len() <= MAX_ENTRY).then_some((None, line))
        }
    }

    #[inline]
    pub(super) fn address(&self, entry: &[u8]) -> Option<IpAddr> {
        match self {
            Self::Forwarded => match for_parameter(entry)? {
                [b'"', quoted @ .., b'"'] => quoted_address(quoted),
                token => address(token),
            },
            Self::CloudFrontViewerAddress => {
                // IPv6 has no brackets here, so only the last colon tells where the port starts.
                let (host, port) = str::from_utf8(entry.trim_ascii()).ok()?.rsplit_once(':')?;
                port.parse::<u16>().ok().and_then(|_| address(host.as_bytes()))
            }
            _ => address(entry),
        }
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
    found
}

/// Inside quotes, a backslash stands for the byte after it.
fn quoted_address(quoted: &[u8]) -> Option<IpAddr> {
    let (mut plain, mut length) = ([0; MAX_ENTRY], 0);
    let mut bytes = quoted.iter();
    while let Some(&byte) = bytes.next() {
        *plain.get_mut(length)? = if byte == b'\\' { *bytes.next()? } else { byte };
        length += 1;
    }
    address(&plain[..length])
}

/// An address that may have a port, brackets or a zone.
#[inline]
fn address(node: &[u8]) -> Option<IpAddr> {
    let node = str::from_utf8(node.trim_ascii()).ok()?;
    // The usual form comes first, which spares it the search for a port.
    if let Ok(bare) = node.parse::<Ipv4Addr>() {
        return Some(bare.into());
    }
    let ipv6 = |host: &str| host.split('%').next()?.parse::<Ipv6Addr>().ok().map(IpAddr::V6);
    let (address, port) = if let Some(bracketed) = node.strip_prefix('[') {
        let (host, port) = bracketed.split_once(']')?;
        (ipv6(host)?, port)
    } else {
        let (host, port) = node.split_at(node.find(':')?);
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
