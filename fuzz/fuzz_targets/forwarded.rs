//! Text to the left of the client's entry changes nothing, and a proxy is never exempt.

#![no_main]

use std::net::IpAddr;

use pacegate::Scope;
use pacegate::caller::ForwardedHeader::{Forwarded, XForwardedFor, XRealIp};
use pacegate::caller::{DefaultPartitioner, Incoming, Network, Partitioner, Proxies};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let mut halves = data.splitn(2, |&byte| byte == b'\n');
    let (right, left) = (halves.next().unwrap(), halves.next().unwrap_or_default());
    let (peer, trusted) = (IpAddr::from([10, 0, 0, 1]), "10.0.0.0/8".parse::<Network>().unwrap());
    for (header, entry) in
        [(XForwardedFor, ",192.0.2.1"), (Forwarded, ",for=192.0.2.1"), (XRealIp, "")]
    {
        for hops in [None, Some(1), Some(2)] {
            let proxies = hops.map_or(Proxies::networks(header, [trusted]), |n| {
                Proxies::hops(header, n).unwrap()
            });
            let partitioner = DefaultPartitioner::new().behind(proxies).exempt_private();
            let resolve = |lines: &[&[u8]]| {
                let lookup = |_| lines.iter().copied();
                let caller =
                    partitioner.caller(&Incoming::new(Some(peer), &lookup), Scope::Transport);
                (caller.address().unwrap(), caller.is_exempt())
            };
            let found = resolve(&[right]);
            if trusted.contains(found.0) {
                assert!(hops.is_some() || !found.1);
            } else {
                assert_eq!(resolve(&[left, right]), found);
                assert!(header == XRealIp || resolve(&[&[left, b",", right].concat()]) == found);
            }
            if header != XRealIp && hops != Some(2) {
                let appended = [data, entry.as_bytes()].concat();
                assert_eq!(resolve(&[&appended]), ([192, 0, 2, 1].into(), false));
            }
        }
    }
});
