//! Fresh keys on a full table: throughput, and the slowest calls.

use std::time::Instant;

use rate_net::{Eviction, Overflow};

use crate::race::{ROUNDS, Side, race};
use crate::sides::{self, Time};
use crate::traffic::{Kind, WINDOW};

const CAPACITY: usize = 10_000;
const LIMIT: u32 = 5;
const PER_ROUND: usize = 250_000;
/// A million fresh keys a second.
const GAP: u64 = 1_000;

fn evicting() -> Eviction {
    Eviction::capacity(CAPACITY).with_overflow(Overflow::Forget)
}

fn flood<'a, K, F: Fn(&K) -> bool + 'a>(keys: &'a [K], make: impl FnOnce(&Time) -> F) -> Side<'a> {
    let (time, mut rounds) = (Time::new(), keys.chunks(PER_ROUND));
    let check = make(&time);
    Box::new(move || {
        let call = |key| {
            time.set(time.get() + GAP);
            u64::from(check(key))
        };
        rounds.next().unwrap().iter().map(call).sum()
    })
}

/// Nanoseconds per call for `SharedLimiter` and rate-net.
pub fn throughput<K: Kind>() -> [f64; 2] {
    let keys: Vec<K> = (0..(PER_ROUND * (ROUNDS + 1)) as u32).map(K::numbered).collect();
    let scores = race(
        PER_ROUND,
        [
            flood(&keys, |time| sides::shared(LIMIT, CAPACITY, Some(time))),
            flood(&keys, |time| sides::rate_net(LIMIT, evicting(), time.clone())),
        ],
    );
    scores.map(|score| {
        assert_eq!(score.admitted, keys.len() as u64, "every newcomer is admitted");
        score.nanos
    })
}

/// The 99.99th percentile and the maximum, in microseconds, over two million fresh keys.
fn slowest<F: Fn(&u64) -> bool>(expire: bool, make: impl FnOnce(&Time) -> F) -> [f64; 2] {
    let time = Time::new();
    let check = make(&time);
    let mut times = vec![f64::NAN; 2_000_000];
    for (call, micros) in times.iter_mut().enumerate() {
        let all_expire = expire && call % (2 * CAPACITY) == 0;
        time.set(time.get() + if all_expire { 2 * WINDOW } else { GAP });
        let (key, start) = (u64::numbered(call as u32), Instant::now());
        let admitted = check(&key);
        *micros = start.elapsed().as_nanos() as f64 / 1e3;
        assert!(admitted);
    }
    times.sort_by(f64::total_cmp);
    [times[times.len() - times.len() / 10_000], times[times.len() - 1]]
}

/// For `SharedLimiter`, governor and rate-net. With `expire`, a full table keeps expiring at once.
pub fn tails(expire: bool) -> [[f64; 2]; 3] {
    [
        slowest(expire, |time| sides::shared(LIMIT, CAPACITY, Some(time))),
        slowest(expire, |time| sides::governor(LIMIT, time.clone())),
        slowest(expire, |time| sides::rate_net(LIMIT, evicting(), time.clone())),
    ]
}
