//! Networks in CIDR notation, and sets of them.

use alloc::vec::Vec;
use core::fmt;
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use core::str::FromStr;

use crate::error::Error;
use crate::keyword::trim;

/// An address, or a network such as `10.0.0.0/8`. An IPv4-mapped one is its IPv4 form.
///
/// ```
/// use pacegate::caller::Network;
///
/// let network: Network = "10.0.0.0/8".parse()?;
/// assert!(network.contains("::ffff:10.1.2.3".parse()?));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Network {
    first: IpAddr,
    /// How many low bits vary.
    host_bits: u8,
}

impl Network {
    /// Whether the address is in the network.
    #[inline]
    #[must_use]
    pub fn contains(&self, address: IpAddr) -> bool {
        self.masked(address.to_canonical()) == self.first
    }

    #[inline]
    fn masked(&self, address: IpAddr) -> IpAddr {
        let mask = u128::MAX.checked_shl(self.host_bits.into()).unwrap_or(0);
        match address {
            IpAddr::V4(v4) => Ipv4Addr::from_bits(v4.to_bits() & mask as u32).into(),
            IpAddr::V6(v6) => Ipv6Addr::from_bits(v6.to_bits() & mask).into(),
        }
    }
}

fn width(address: IpAddr) -> u8 {
    if address.is_ipv4() { 32 } else { 128 }
}

/// The network of that one address.
impl From<IpAddr> for Network {
    fn from(address: IpAddr) -> Self {
        Self { first: address.to_canonical(), host_bits: 0 }
    }
}

impl FromStr for Network {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let error = |cause| Error::text("network", text, cause);
        if text.len() > 256 {
            return Err(error("network text is at most 256 bytes"));
        }
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address = trim(address);
        let bare = address.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let address: IpAddr = (bare.unwrap_or(address).parse())
            .map_err(|_| error("expected one address or network, such as 10.0.0.0/8"))?;
        let host_bits = match prefix {
            None => Some(0),
            Some(prefix) => trim(prefix).parse().ok().and_then(|p| width(address).checked_sub(p)),
        };
        let host_bits =
            host_bits.ok_or_else(|| error("a prefix is 0 to 32, or 0 to 128 for IPv6"))?;
        let network = Self { first: address, host_bits };
        if network.masked(address) != address {
            return Err(error(
                "it has bits set after the prefix, so it could mean the host or its network",
            ));
        }
        Ok(Self { first: address.to_canonical(), host_bits })
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host_bits {
            0 => write!(f, "{}", self.first),
            bits => write!(f, "{}/{}", self.first, width(self.first) - bits),
        }
    }
}

impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Network({self})")
    }
}

/// Sorted and without overlap, so that a cloud's thousands of ranges cost a binary search.
#[derive(Clone, Debug, Default)]
pub(super) struct Networks(Vec<Network>);

impl Networks {
    pub(super) fn extend(&mut self, networks: impl IntoIterator<Item = Network>) {
        self.0.extend(networks);
        self.0.sort_by_key(|network| (network.first, u8::MAX - network.host_bits));
        self.0.dedup_by(|inner, outer| outer.contains(inner.first));
    }

    #[inline]
    pub(super) fn contains(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        let after = self.0.partition_point(|network| network.first <= address);
        self.0[..after].last().is_some_and(|network| network.contains(address))
    }
}

/// Loopback, link-local, private-use and carrier-grade NAT addresses.
#[inline]
pub(super) fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => {
            let carrier = matches!(v4.octets(), [100, 64..128, ..]);
            v4.is_loopback() || v4.is_link_local() || v4.is_private() || carrier
        }
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unique_local(),
    }
}
