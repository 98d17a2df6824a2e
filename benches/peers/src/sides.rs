//! Each limiter behind one interface, and all on the same injected clock.

use std::hint::black_box;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use clock_lib::Monotonic;
use governor::middleware::StateInformationMiddleware;
use governor::nanos::Nanos;
use pacegate::{Config, Decision, Limiter, Policy, SharedLimiter, Timestamp};

use crate::traffic::Kind;

/// On a cache line of its own.
#[derive(Default)]
#[repr(align(128))]
struct Count(AtomicU64);

#[derive(Clone)]
pub struct Time {
    nanos: Arc<Count>,
    origin: Monotonic,
}

impl Time {
    pub fn new() -> Self {
        Self { nanos: Arc::default(), origin: Monotonic::now() }
    }

    pub fn get(&self) -> u64 {
        self.nanos.0.load(Relaxed)
    }

    pub fn set(&self, nanos: u64) {
        self.nanos.0.store(nanos, Relaxed);
    }

    pub fn advance(&self, nanos: u64) {
        self.nanos.0.fetch_add(nanos, Relaxed);
    }
}

impl pacegate::Clock for Time {
    fn now(&self) -> Timestamp {
        Timestamp::from_nanos(self.get())
    }
}

impl governor::clock::Clock for Time {
    type Instant = Nanos;

    fn now(&self) -> Nanos {
        Nanos::new(self.get())
    }
}

impl clock_lib::Clock for Time {
    fn now(&self) -> Monotonic {
        self.origin.saturating_add(Duration::from_nanos(self.get()))
    }

    fn wall(&self) -> clock_lib::Wall {
        clock_lib::Wall::now()
    }
}

/// The default table, unless there are more keys than it holds.
fn config(keys: usize) -> Config {
    Config::default().capacity(keys.max(10_000))
}

#[inline(always)]
fn consume(decision: Decision) -> bool {
    black_box(decision.remaining());
    decision.is_allowed()
}

/// With no `time`, each side runs on its default real clock.
pub fn shared<K: Kind>(
    limit: u32,
    keys: usize,
    time: Option<&Time>,
) -> impl Fn(&K) -> bool + Sync + use<K> {
    let policy = black_box(Policy::per_minute(limit.into()));
    let limiter = match time {
        Some(time) => SharedLimiter::with_clock(config(keys), time.clone()),
        None => SharedLimiter::new(config(keys)),
    };
    move |key| consume(limiter.acquire(key.pacegate(), &policy))
}

pub fn owner<K: Kind>(limit: u32, keys: usize, time: &Time) -> impl FnMut(&K) -> bool + use<K> {
    let policy = black_box(Policy::per_minute(limit.into()));
    let (mut limiter, time) = (Limiter::new(config(keys)), time.clone());
    move |key| consume(limiter.acquire(key.pacegate(), &policy, Timestamp::from_nanos(time.get())))
}

pub fn governor<K: Kind, C>(limit: u32, clock: C) -> impl Fn(&K) -> bool + Sync
where
    C: governor::clock::Clock + Sync,
{
    let quota = governor::Quota::per_minute(NonZeroU32::new(black_box(limit)).unwrap());
    let limiter = governor::RateLimiter::dashmap_with_clock(quota, clock)
        .with_middleware::<StateInformationMiddleware>();
    move |key| {
        limiter.check_key(key).map(|state| black_box(state.remaining_burst_capacity())).is_ok()
    }
}

/// It reports remaining permits only through a second call, which it is spared here.
pub fn rate_net<K: Kind, C>(
    limit: u32,
    eviction: rate_net::Eviction,
    clock: C,
) -> impl Fn(&K) -> bool + Sync
where
    C: clock_lib::Clock + Clone,
{
    let limiter = rate_net::RateLimiter::per_minute(black_box(limit))
        .with_eviction(eviction)
        .with_clock(clock);
    move |key| key.rate_net(&limiter)
}
