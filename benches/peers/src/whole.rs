//! What a stack and a whole request cost, counted in single decisions.

use std::hint::black_box;
use std::net::IpAddr;

use pacegate::caller::{DefaultPartitioner, ForwardedHeader, Incoming, Partitioner, Proxies};
use pacegate::http::{Dialect, Report};
use pacegate::{Config, Policy, Request, Scope, SharedLimiter};

use crate::race::{alone, race};
use crate::sides;
use crate::traffic::{Kind, Traffic};

/// Nanoseconds per call for a stack of two like limits, and for one of them alone.
pub fn stack<K: Kind>(traffic: &Traffic) -> [f64; 2] {
    let (keys, limit) = (&traffic.keys::<K>(), traffic.limit);
    let policies = black_box(["a", "b"].map(|name| Policy::per_minute(limit.into()).named(name)));
    let [both, one] = race(
        traffic.calls.len(),
        [
            alone(traffic, keys, |time| {
                let limiter = time.limiter();
                move |key: &K| {
                    let key = key.pacegate().into();
                    let decisions =
                        limiter.acquire_all(&policies.each_ref().map(|own| Request::new(key, own)));
                    decisions.iter().for_each(|decision| _ = black_box(decision.remaining()));
                    decisions.is_allowed()
                }
            }),
            alone(traffic, keys, |time| sides::shared(limit, time.limiter())),
        ],
    );
    assert_eq!(both.admitted, one.admitted);
    [both.nanos, one.nanos]
}

/// Nanoseconds per call on the default clock for a whole request, and for its decision alone. The
/// request finds its client behind a proxy, decides, and writes the headers.
pub fn request(traffic: &Traffic, dialect: Dialect) -> [f64; 2] {
    let (addresses, limit) = (traffic.keys::<IpAddr>(), traffic.limit);
    let lines: Vec<String> = addresses.iter().map(IpAddr::to_string).collect();
    let (proxy, policy) =
        (IpAddr::from([10, 0, 0, 1]), black_box(Policy::per_minute(limit.into())));
    let proxies = Proxies::networks(ForwardedHeader::XForwardedFor, ["10.0.0.1".parse().unwrap()]);
    let partitioner = DefaultPartitioner::new().behind(proxies);
    let limiter = SharedLimiter::new(Config::default());
    let respond = |line: &String| {
        let caller = partitioner.caller(&Incoming::new(Some(proxy), &|_| [line]), Scope::Transport);
        let requests = caller.requests([&policy]);
        let decisions = limiter.acquire_all(&requests);
        let headers = Report::stack(&requests, &decisions).headers(dialect);
        headers.iter().for_each(|field| _ = black_box(field));
        decisions.is_allowed()
    };
    let [whole, bare] = race(
        traffic.calls.len(),
        [
            alone(traffic, &lines, |_| respond),
            alone(traffic, &addresses, |_| {
                sides::shared(limit, SharedLimiter::new(Config::default()))
            }),
        ],
    );
    assert_eq!(whole.admitted, bare.admitted);
    [whole.nanos, bare.nanos]
}
