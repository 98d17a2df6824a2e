//! 100 million decisions over four simulated weeks, with churn and a flood each day.

#[path = "../tests/support/heap.rs"]
mod heap;
#[path = "../tests/support/random.rs"]
#[allow(dead_code)] // Shared with the tests, which use more of it.
mod random;

use std::time::Instant;

use pacegate::{Config, ManualClock, Policy, SharedLimiter, Timestamp};

use self::random::Random;

const DAYS: u64 = 28;
const PER_DAY: u64 = 100_000_000_u64.div_ceil(DAYS);
const GAP: u64 = 86_400_000_000_000 / PER_DAY;
const ABUSER: Policy = Policy::per_hour(5);

fn main() {
    let policies =
        ["20/10min", "20/10min algorithm=bucket", "50/hour algorithm=fixed", "5/min queue=5"]
            .map(|text| text.parse::<Policy>().unwrap());
    let (clock, mut random) = (ManualClock::new(), Random(1));
    let limiter = SharedLimiter::with_clock(Config::default(), clock.clone());
    println!(
        "| Day | ns per call | Allocations | Abuser admitted | Evictions so far |\n|---|---|---|---|---|"
    );
    for day in 0..DAYS {
        let (start, mut abuser) = (Instant::now(), 0);
        let ((), heap) = heap::measure(|| {
            for call in day * PER_DAY..(day + 1) * PER_DAY {
                clock.set(Timestamp::from_nanos(call * GAP));
                if call % 100 == 0 {
                    abuser += u64::from(limiter.acquire("abuser", &ABUSER).is_allowed());
                } else if call % PER_DAY < PER_DAY / 8 && call % 4 > 0 {
                    assert!(limiter.acquire(("flood", call), &policies[2]).is_allowed());
                } else {
                    // 4,000 regulars, of whom one leaves and one arrives every 500 calls.
                    let key = call / 500 + random.below(4_000);
                    let _ = std::hint::black_box(limiter.acquire(key, &policies[key as usize % 4]));
                }
            }
        });
        let nanos = start.elapsed().as_nanos() as f64 / PER_DAY as f64;
        println!(
            "| {} | {nanos:.1} | {} | {abuser} | {} |",
            day + 1,
            heap.allocations,
            limiter.stats().evictions
        );
        assert_eq!((heap.allocations, heap.bytes), (0, 0));
        assert!(abuser <= 5 * 24);
    }
}
