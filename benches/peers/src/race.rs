//! Running the sides in turn over the same traffic.

use std::time::Instant;

use pacegate::{Config, SharedLimiter, SystemClock, Timestamp};
use rate_net::{Algorithm, Eviction};

use crate::sides::{self, Time};
use crate::traffic::{Kind, Traffic};

/// After one to warm up.
pub const ROUNDS: usize = 7;
/// With threads, the clock moves once in this many calls, so that it is not what they contend for.
const BATCH: usize = 512;

/// Runs one round and says how many calls were admitted.
pub type Side<'a> = Box<dyn FnMut() -> u64 + 'a>;

pub struct Score {
    /// The median time per call.
    pub nanos: f64,
    pub admitted: u64,
}

pub fn race<const N: usize>(calls: usize, mut sides: [Side<'_>; N]) -> [Score; N] {
    let mut admitted = sides.each_mut().map(|side| side());
    let mut times = [[0.0; ROUNDS]; N];
    for (round, turn) in (0..ROUNDS).flat_map(|round| (0..N).map(move |turn| (round, turn))) {
        let side = (round + turn) % N;
        let start = Instant::now();
        admitted[side] += sides[side]();
        times[side][round] = start.elapsed().as_nanos() as f64 / calls as f64;
    }
    std::array::from_fn(|side| {
        times[side].sort_by(f64::total_cmp);
        Score { nanos: times[side][ROUNDS / 2], admitted: admitted[side] }
    })
}

pub fn alone<'a, K, F>(
    traffic: &'a Traffic,
    keys: &'a [K],
    make: impl FnOnce(&Time) -> F,
) -> Side<'a>
where
    F: FnMut(&K) -> bool + 'a,
{
    let time = Time::new();
    let mut check = make(&time);
    Box::new(move || {
        let (mut now, mut admitted) = (time.get(), 0);
        for &key in &traffic.calls {
            now += traffic.gap;
            time.set(now);
            admitted += u64::from(check(&keys[key as usize]));
        }
        admitted
    })
}

fn together<'a, K: Sync, F>(
    threads: usize,
    traffic: &'a Traffic,
    keys: &'a [K],
    make: impl FnOnce(&Time) -> F,
) -> Side<'a>
where
    F: Fn(&K) -> bool + Sync + 'a,
{
    let time = Time::new();
    let check = make(&time);
    Box::new(move || {
        let batch = |calls: &[u32]| {
            time.advance(traffic.gap * calls.len() as u64);
            calls.iter().map(|&key| u64::from(check(&keys[key as usize]))).sum::<u64>()
        };
        std::thread::scope(|scope| {
            let shares = traffic.calls.chunks(traffic.calls.len().div_ceil(threads));
            let spawn =
                |share: &'a [u32]| scope.spawn(move || share.chunks(BATCH).map(batch).sum::<u64>());
            let workers: Vec<_> = shares.map(spawn).collect();
            workers.into_iter().map(|worker| worker.join().unwrap()).sum()
        })
    })
}

#[track_caller]
pub fn check(score: &Score, expected: u64, lowest: f64) -> f64 {
    let share = score.admitted as f64 / expected as f64;
    assert!((lowest..=1.02).contains(&share), "admitted {} of {expected}", score.admitted);
    score.nanos
}

/// Nanoseconds per call for `SharedLimiter`, `Limiter`, governor and rate-net's sliding log.
pub fn one_thread<K: Kind>(traffic: &Traffic, (by_log, by_bucket): (u64, u64)) -> [f64; 4] {
    let (keys, limit) = (&traffic.keys::<K>(), traffic.limit);
    let [shared, owner, governor, log] = race(
        traffic.calls.len(),
        [
            alone(traffic, keys, |time| sides::shared(limit, time.limiter())),
            alone(traffic, keys, |time| sides::owner(limit, time)),
            alone(traffic, keys, |time| sides::governor(limit, time.clone())),
            alone(traffic, keys, |time| {
                sides::rate_net(
                    limit,
                    (Algorithm::SlidingWindowLog, Eviction::default()),
                    time.clone(),
                )
            }),
        ],
    );
    [
        check(&shared, by_log, 0.99),
        check(&owner, by_log, 0.99),
        check(&governor, by_bucket, 0.98),
        check(&log, by_log, 0.99),
    ]
}

/// Nanoseconds per call for our token bucket and governor, each with its whole answer used.
pub fn buckets<K: Kind>(traffic: &Traffic, (_, by_bucket): (u64, u64)) -> [f64; 2] {
    let (keys, limit) = (&traffic.keys::<K>(), traffic.limit);
    let sides = [
        alone(traffic, keys, |time| sides::whole_bucket(limit, time.limiter())),
        alone(traffic, keys, |time| sides::whole_governor(limit, time)),
    ];
    race(traffic.calls.len(), sides).map(|score| check(&score, by_bucket, 0.98))
}

/// Nanoseconds per call, over all threads, for `SharedLimiter` and governor.
pub fn threads<K: Kind>(
    threads: usize,
    traffic: &Traffic,
    (by_log, by_bucket): (u64, u64),
) -> [f64; 2] {
    let (keys, limit) = (&traffic.keys::<K>(), traffic.limit);
    let [shared, governor] = race(
        traffic.calls.len(),
        [
            together(threads, traffic, keys, |time| sides::shared(limit, time.limiter())),
            together(threads, traffic, keys, |time| sides::governor(limit, time.clone())),
        ],
    );
    [check(&shared, by_log, 0.9), check(&governor, by_bucket, 0.95)]
}

/// Under a limit that either all calls fit or hardly any: `SharedLimiter` on its default clock, on
/// std's and on quanta's, and then governor on std's and on quanta's, which is its default.
pub fn real_clock<K: Kind>(traffic: &Traffic) -> [f64; 5] {
    let (keys, limit, config) = (&traffic.keys::<K>(), traffic.limit, Config::default());
    let counter = quanta::Clock::new();
    let origin = counter.raw();
    let quanta = move || Timestamp::from_nanos(counter.delta_as_nanos(origin, counter.raw()));
    let scores = race(
        traffic.calls.len(),
        [
            alone(traffic, keys, |_| sides::shared(limit, SharedLimiter::new(config))),
            alone(traffic, keys, |_| {
                sides::shared(limit, SharedLimiter::with_clock(config, SystemClock::new()))
            }),
            alone(traffic, keys, |_| {
                sides::shared(limit, SharedLimiter::with_clock(config, quanta))
            }),
            alone(traffic, keys, |_| sides::governor(limit, governor::clock::MonotonicClock)),
            alone(traffic, keys, |_| {
                sides::governor(limit, governor::clock::DefaultClock::default())
            }),
        ],
    );
    let calls = (traffic.calls.len() * (ROUNDS + 1)) as u64;
    scores.map(|score| check(&score, calls.min(u64::from(limit) * keys.len() as u64), 1.0))
}
