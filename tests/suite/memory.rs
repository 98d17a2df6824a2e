//! Memory follows use, stops at its ceiling, and running out of it is never fatal.

use pacegate::{
    ConcurrencyLimiter, ConcurrencyPolicy, Config, Limiter, ManualClock, Policy, Request,
    SharedLimiter, Timestamp,
};

use crate::common::{at, policy, secs};
use crate::heap;

const HUNDRED: Policy = Policy::per_minute(100);

/// Each key calls once a round, and a round takes a millisecond.
fn traffic(limiter: &mut Limiter, keys: std::ops::Range<u64>, rounds: u64, start: f64, cost: u64) {
    let policy = Policy::per_minute(100 * cost);
    for round in 0..rounds {
        let now = at(start + round as f64 / 1e3);
        keys.clone().for_each(|key| _ = limiter.acquire_n(key, &policy, cost, now));
    }
}

#[test]
fn a_default_limiter_with_fifty_busy_keys_takes_under_256_kb() {
    // The more shards a seed spreads the keys over, the more they take.
    for seed in 0..200 {
        let clock = ManualClock::new();
        let (limiter, used) = heap::measure(|| {
            let limiter = SharedLimiter::with_clock(Config::with_seed(seed), clock.clone());
            for call in 0..50 * 110 {
                clock.advance(secs(0.001));
                let _ = limiter.acquire(call % 50, &HUNDRED);
            }
            limiter
        });
        assert!(used.bytes < 256_000, "seed {seed}: {used:?}");
        assert!(limiter.stats().bytes.abs_diff(used.bytes as usize) < 100, "{:?}", limiter.stats());
    }
}

#[test]
fn a_light_partition_takes_at_most_110_bytes_at_capacity_and_twice_that_on_the_way() {
    for capacity in [3_000, 100_000] {
        let (mut limiter, mut total) =
            heap::measure(|| Limiter::new(Config::default().capacity(capacity)));
        for tenth in 1..=10 {
            let keys = (tenth - 1) * capacity as u64 / 10..tenth * capacity as u64 / 10;
            total.bytes += heap::measure(|| traffic(&mut limiter, keys.clone(), 3, 0.0, 1)).1.bytes;
            assert!(
                total.bytes as u64 <= keys.end * if tenth < 10 { 220 } else { 110 },
                "{tenth}: {total:?}"
            );
        }
        assert_eq!(limiter.stats(at(1.0)).bytes, total.bytes as usize);
    }
}

#[test]
fn heavy_traffic_from_too_many_keys_stops_at_the_ceiling() {
    for (capacity, budget, cost) in
        [(100, 0, 1), (3_000, 0, 1_000), (3_000, 200_000, 1), (3_000, 200_000, 1_000)]
    {
        let (limiter, used) = heap::measure(|| {
            let mut limiter = Limiter::new(Config::default().capacity(capacity).log_budget(budget));
            traffic(&mut limiter, 0..capacity as u64 * 5 / 4, 40, 0.0, cost);
            traffic(&mut limiter, 1 << 32..(1 << 32) + capacity as u64 / 10, 40, 1.0, cost);
            limiter
        });
        assert!(
            used.bytes as usize <= 256 * capacity + budget + 8_000,
            "{capacity} {budget} {cost}: {used:?}"
        );
        assert!(limiter.stats(at(2.0)).coarsened > 0);
    }
}

#[test]
fn idle_partitions_give_their_logs_back_to_the_budget() {
    let mut limiter = Limiter::new(Config::with_seed(1).capacity(5_000).log_budget(400_000));
    traffic(&mut limiter, 0..2_000, 100, 0.0, 1);
    let full = limiter.stats(at(1.0));
    traffic(&mut limiter, 2_000..2_100, 100, 100.0, 1);
    assert!(full.coarsened > 0);
    assert_eq!(
        limiter.stats(at(101.0)).coarsened,
        full.coarsened,
        "the newcomers' logs stay exact"
    );
    (0..100_000)
        .for_each(|call| _ = limiter.acquire("busy", &HUNDRED, at(200.0 + f64::from(call))));
    assert!(limiter.stats(at(1e6)).bytes < full.bytes - 390_000);
}

#[test]
fn a_log_shrinks_back_into_its_slot() {
    let mut limiter = Limiter::new(Config::with_seed(1).capacity(10));
    traffic(&mut limiter, 0..1, 3, 0.0, 1);
    let light = limiter.stats(at(0.0)).bytes;
    traffic(&mut limiter, 0..1, 97, 1.0, 1);
    assert_eq!(limiter.stats(at(2.0)).bytes, light + 800);
    traffic(&mut limiter, 0..1, 1, 100.0, 1);
    assert_eq!(limiter.stats(at(100.0)).bytes, light);
}

#[test]
fn a_preallocated_limiter_allocates_nothing_on_a_request() {
    let (clock, config) = (ManualClock::new(), Config::default().capacity(2_500).preallocate(8));
    let (limiter, created) = heap::measure(|| SharedLimiter::with_clock(config, clock.clone()));
    let (strict, large) =
        (Policy::per_minute(20).lockout(secs(1.0), secs(9.0)), Policy::per_hour(1 << 40));
    let ((), used) = heap::measure(|| {
        for call in 0..400_000_u64 {
            clock.advance(secs(0.001));
            let key = call / 100 + call % 90;
            let _ = limiter.acquire_all(&[
                Request::new(key, &strict),
                Request::new(key, &large).with_cost(1 << 34),
            ]);
            limiter.block(call, &HUNDRED, secs(2.0));
        }
    });
    let stats = limiter.stats();
    assert_eq!(used, heap::Heap::default());
    assert!(
        stats.evictions > 0
            && stats.coarsened > 0
            && stats.bytes.abs_diff(created.bytes as usize) < 100,
        "{stats:?}"
    );
    assert!(stats.bytes <= 2_500 * (245 + 21 * 8), "{stats:?}");
    assert_eq!(
        [7, 8, 304, 305].map(|entries| config.try_preallocate(entries).is_ok()),
        [false, true, true, false]
    );
}

#[test]
fn when_the_allocator_fails_logs_coarsen_and_newcomers_go_to_overflow() {
    let (mut limiter, large) = (Limiter::new(Config::default()), Policy::per_minute(100_000));
    assert!(limiter.acquire("known", &HUNDRED, at(0.0)).is_allowed());
    let answers = heap::exhausted(|| {
        let mut admitted = |key, policy, cost| {
            (1..=300)
                .filter(|&tick| {
                    limiter.acquire_n(key, policy, cost, at(f64::from(tick) / 10.0)).is_allowed()
                })
                .count()
        };
        let counts = [
            admitted("known", &HUNDRED, 1),
            admitted("new", &HUNDRED, 1),
            admitted("heavy", &large, 1_000),
        ];
        let (decisions, charge) = limiter.charge(&[Request::new("charged", &HUNDRED)], at(30.0));
        limiter.block("banned", &HUNDRED, secs(1.0), at(30.0));
        let overflowed = (0..1_000)
            .filter(|&key| limiter.acquire(key, &HUNDRED, at(30.0)).is_overflow())
            .count();
        (counts, decisions.is_allowed(), charge.is_some(), overflowed > 900)
    });
    assert_eq!(answers, ([99, 100, 100], true, false, true));
    assert!(limiter.stats(at(30.0)).coarsened > 0);

    let (slots, one) = (ConcurrencyLimiter::new(Config::default()), ConcurrencyPolicy::new(1));
    assert!(!heap::exhausted(|| slots.try_acquire(0, &one).unwrap().decision().is_tracked()));
}

#[test]
fn the_largest_capacity_takes_little_until_it_is_used() {
    let config = Config::default().capacity(Config::MAX_CAPACITY);
    let ((mut limiter, slots), used) =
        heap::measure(|| (Limiter::new(config), ConcurrencyLimiter::new(config)));
    assert!(used.bytes < 12_000_000, "{used:?}");
    assert!((0..1_000).all(|key| limiter.acquire(key, &HUNDRED, Timestamp::default()).used() == 1));
    assert!(slots.try_acquire(0, &ConcurrencyPolicy::new(1)).unwrap().decision().is_tracked());
}

#[test]
fn a_preallocated_log_stops_at_the_most_entries_that_a_snapshot_can_hold() {
    let (config, hundred) = (Config::with_seed(1).capacity(10).preallocate(304), policy("100/min"));
    let mut limiter = Limiter::new(config);
    for call in 0..700 {
        let _ = limiter.record(0, &hundred, 1, at(f64::from(call) / 100.0));
    }
    let restored = Limiter::restore(config, &limiter.snapshot(at(7.0))).unwrap();
    assert_eq!(restored.peek(0, &hundred, at(7.0)).used(), 700);
}

#[test]
fn a_log_moves_back_into_its_slot_once_three_requests_are_out() {
    let (mut limiter, ten) = (Limiter::new(Config::with_seed(1).capacity(5_000)), policy("10/min"));
    let mut bytes_after = |time| {
        (0..5_000).for_each(|key| assert!(limiter.acquire(key, &ten, at(time)).is_allowed()));
        limiter.stats(at(time)).bytes
    };
    let [.., four, five, four_again, three] =
        [0.0, 1.0, 2.0, 3.0, 4.0, 61.5, 63.5].map(&mut bytes_after);
    assert_eq!((five - four, four_again, three), (5_000 * 64, five, four));
}

#[test]
fn a_preallocated_log_is_exact_up_to_its_size_and_its_block_is_used_again() {
    let mut limiter = Limiter::new(Config::with_seed(1).capacity(10).preallocate(20));
    for round in 0..50 {
        traffic(&mut limiter, round * 10..round * 10 + 10, 20, round as f64 * 100.0, 1_000);
    }
    assert_eq!(limiter.stats(at(5e3)).coarsened, 0);
}

#[test]
fn the_budget_pays_only_for_logs_of_more_than_eight_entries() {
    let coarsened = |budget, work: &dyn Fn(&mut Limiter)| {
        let mut limiter = Limiter::new(Config::with_seed(1).capacity(100).log_budget(budget));
        work(&mut limiter);
        limiter.stats(at(0.0)).coarsened > 0
    };
    let beside_short_logs = |limiter: &mut Limiter| {
        traffic(limiter, 1..50, 8, 0.0, 1);
        traffic(limiter, 0..1, 32, 1.0, 1);
    };
    assert_eq!([255, 256].map(|budget| coarsened(budget, &beside_short_logs)), [true, false]);

    // A large cost turns sixteen narrow places into eight wide ones, which are free.
    let after_widening = |limiter: &mut Limiter| {
        traffic(limiter, 0..1, 9, 0.0, 1);
        let _ = limiter.record(0, &HUNDRED, 1_000, at(60.0045));
        traffic(limiter, 1..2, 16, 61.0, 1);
    };
    assert!(!coarsened(128, &after_widening));
}

#[test]
fn a_long_log_moves_to_smaller_storage_once_it_is_nearly_empty() {
    let mut limiter = Limiter::new(Config::with_seed(1).capacity(10));
    traffic(&mut limiter, 0..1, 1, 0.0, 1);
    let light = limiter.stats(at(0.0)).bytes;
    traffic(&mut limiter, 0..1, 100, 100.0, 1);
    let mut heap_at = |time| {
        traffic(&mut limiter, 0..1, 1, time, 1);
        limiter.stats(at(time)).bytes - light
    };
    // Seven entries are left at the first time, and six at the second.
    assert_eq!([heap_at(160.0925), heap_at(160.0945)], [800, 64]);

    // The largest count that fits beside its time needs no second word.
    traffic(&mut limiter, 1..2, 8, 170.0, 255);
    assert_eq!(limiter.stats(at(171.0)).bytes - light, 128);
}

#[test]
fn a_block_draws_on_the_budget_until_it_is_lifted() {
    let coarsened = |budget, lifted| {
        let mut limiter = Limiter::new(Config::with_seed(1).capacity(10).log_budget(budget));
        limiter.block(1, &HUNDRED, secs(9.0), at(0.0));
        if lifted {
            limiter.reset(1, &HUNDRED, at(0.0));
        }
        traffic(&mut limiter, 0..1, 16, 0.0, 1);
        limiter.stats(at(0.0)).coarsened > 0
    };
    assert_eq!(
        [coarsened(215, false), coarsened(216, false), coarsened(128, true)],
        [true, false, false]
    );
}

#[test]
fn a_shared_limiter_spends_its_budget_and_gets_it_back_from_idle_partitions() {
    let (clock, config) =
        (ManualClock::new(), Config::with_seed(1).capacity(500).log_budget(8_000));
    let limiter = SharedLimiter::with_clock(config, clock.clone());
    let coarsened_after = |keys: std::ops::Range<u64>| {
        clock.advance(secs(100.0));
        for _ in 0..100 {
            clock.advance(secs(0.001));
            keys.clone().for_each(|key| _ = limiter.acquire(key, &HUNDRED));
        }
        limiter.stats().coarsened
    };
    assert_eq!(coarsened_after(0..10), 0);
    for _ in 0..10_000 {
        clock.advance(secs(60.0));
        let _ = limiter.acquire("light", &HUNDRED);
    }
    assert_eq!(coarsened_after(10..20), 0);
    assert!(coarsened_after(20..40) > 0);
}
