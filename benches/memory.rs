//! Bytes for each unit of capacity, empty and after a flood.

#[path = "../tests/support/heap.rs"]
mod heap;

use pacegate::{ConcurrencyLimiter, ConcurrencyPolicy, Config, Policy, SharedLimiter};

fn main() {
    println!(
        "| Capacity | Rate limiter | After a flood | Concurrency limiter, full |\n|---|---|---|---|"
    );
    for capacity in [100, 1_000, 10_000, 1_000_000] {
        let config = Config::default().capacity(capacity);
        let (limiter, empty) = heap::measure(|| Box::new(SharedLimiter::new(config)));
        let policy = Policy::per_hour(1_000_000);
        let ((), flood) = heap::measure(|| {
            (0..3 * capacity).for_each(|key| assert!(limiter.acquire(key, &policy).is_allowed()));
        });
        let mut permits = Vec::with_capacity(capacity);
        let (_limiter, full) = heap::measure(|| {
            let (limiter, policy) =
                (Box::new(ConcurrencyLimiter::new(config)), ConcurrencyPolicy::new(1));
            permits.extend((0..capacity).map(|key| limiter.try_acquire(key, &policy).unwrap()));
            limiter
        });
        let [empty, flooded, full] = [empty.bytes, empty.bytes + flood.bytes, full.bytes]
            .map(|bytes| bytes as f64 / capacity as f64);
        println!("| {capacity} | {empty:.1} | {flooded:.1} | {full:.1} |");
    }
}
