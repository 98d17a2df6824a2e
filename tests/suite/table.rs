//! The table: bounded, lossless below its capacity, and open under a flood.

use pacegate::{
    Config, Limiter, ManualClock, Operation, Policy, Request, SharedLimiter, Store, Timestamp,
};

use crate::common::{at, policy, secs};
use crate::heap;
use crate::memory_store::{MemoryStore, ready};
use crate::random::Random;

const FIVE: Policy = Policy::per_minute(5);

fn table(capacity: usize) -> Limiter {
    Limiter::new(Config::with_seed(capacity as u64).capacity(capacity))
}

/// Spends one permit for fresh keys until the buckets are full and the overflow area evicts.
fn fill(limiter: &mut Limiter, policy: &Policy, keys: u64) {
    (0..keys)
        .for_each(|key| assert!(limiter.acquire(("filler", key), policy, at(0.0)).is_allowed()));
    assert!(limiter.stats(at(0.0)).evictions > 0);
}

#[test]
fn memory_is_bounded_by_the_capacity_and_decisions_allocate_nothing() {
    for capacity in [1, 100, 1_000, 10_000, 100_000] {
        let (limiter, created) =
            heap::measure(|| SharedLimiter::new(Config::default().capacity(capacity)));
        assert!(created.bytes as usize <= 256 * capacity + 7_000, "{created:?}");
        let (long, big) = ("k".repeat(5_000), Policy::per_minute(1_000_000));
        let ((), used) = heap::measure(|| {
            for key in 0..20_000 {
                assert!(limiter.acquire(key, &big).is_allowed());
                assert!(
                    limiter
                        .acquire_all(&[
                            Request::new(key, &FIVE),
                            Request::new(&long[..key % 5_000], &big)
                        ])
                        .is_allowed()
                );
            }
        });
        assert_eq!(used, heap::Heap::default());
    }
}

#[test]
fn below_its_capacity_the_table_equals_an_unbounded_store() {
    let policies =
        ["3/s", "9/20s", "2/5s algorithm=fixed queue=2", "1/2s algorithm=bucket capacity=3"]
            .map(policy);
    for capacity in [8, 30, 200] {
        let (mut limiter, clock, mut random) = (table(capacity), ManualClock::new(), Random(1));
        let (store, mut now, mut fullest) = (MemoryStore::new(&clock, false), at(0.0), 0);
        for call in 0..15_000 {
            while limiter.stats(now).partitions + 2 > capacity {
                now = now + secs(0.05);
            }
            clock.set(now);
            let operation = [Operation::Record, Operation::Reset, Operation::Peek]
                .get(random.below(20) as usize);
            let mut request = || {
                let key = call / 20 + random.below(capacity as u64);
                Request::new(key, &policies[random.below(4) as usize])
                    .with_operation(operation.copied().unwrap_or_default())
            };
            let requests = &[request(), request()][..1 + call as usize % 2];
            assert_eq!(
                limiter.acquire_all(requests, now)[..],
                ready(store.decide(requests)).unwrap()[..]
            );
            fullest = fullest.max(limiter.stats(now).partitions);
        }
        assert_eq!(fullest, capacity);
    }
}

/// Keeps exactly `capacity` partitions busy, and checks each one just before it falls idle.
fn churn(capacity: u64, insertions: u64) {
    let (mut limiter, mut overflowed) = (table(capacity as usize), 0);
    let policy = Policy::sliding_window(1, std::time::Duration::from_nanos(capacity)).unwrap();
    for key in 0..insertions {
        let now = Timestamp::from_nanos(key);
        assert!(limiter.acquire(key, &policy, now).is_allowed());
        assert!(!limiter.acquire((key + 1).saturating_sub(capacity), &policy, now).is_allowed());
        if key % 10_000 == 0 {
            overflowed += limiter.stats(now).overflow;
        }
    }
    let stats = limiter.stats(Timestamp::from_nanos(insertions - 1));
    assert_eq!(
        (stats.capacity, stats.partitions, stats.evictions),
        (capacity as usize, capacity as usize, 0)
    );
    assert!(overflowed <= insertions as usize / 100_000, "{overflowed}");
}

#[test]
fn no_partition_is_lost_with_exactly_the_capacity_busy() {
    [1, 7, 50, 1_000, 10_000].into_iter().for_each(|capacity| churn(capacity, 200_000));
}

#[test]
#[ignore = "slow"]
fn no_partition_is_lost_in_twenty_million_insertions() {
    [13, 50, 200, 1_000, 10_000].into_iter().for_each(|capacity| churn(capacity, 20_000_000));
}

#[test]
fn a_flood_refuses_no_newcomer_forgives_nobody_and_frees_no_abuser() {
    for cost in [1, 5] {
        let (mut limiter, mut abuser) = (table(10_000), 0);
        (0..10_000).for_each(|key| assert!(limiter.acquire_n(key, &FIVE, 5, at(0.0)).is_allowed()));
        let ((), used) = heap::measure(|| {
            for key in 10_000..2_010_000 {
                let now = Timestamp::from_nanos(key * 10_000);
                assert!(limiter.acquire_n(key, &FIVE, cost, now).is_allowed());
                if key > 50_000 && key % 1_000 == 0 {
                    abuser += u32::from(limiter.acquire("abuser", &FIVE, now).is_allowed());
                }
            }
        });
        assert_eq!((abuser, used), (5, heap::Heap::default()));
        assert!((0..10_000).all(|key| !limiter.acquire(key, &FIVE, at(30.0)).is_allowed()));
        let stats = limiter.stats(at(30.0));
        assert_eq!((stats.overflow, stats.partitions, stats.untracked), (1_250, 13_482, 0));
        assert_eq!(stats.evictions, 2_010_001 - 13_482);
    }
}

#[test]
fn the_overflow_area_forgets_whoever_was_seen_longest_ago() {
    let mut limiter = table(800);
    fill(&mut limiter, &FIVE, 20_000);
    let (_, charge) = limiter.charge(&[Request::new("victim", &FIVE).with_cost(5)], at(0.0));
    let mut keys = 0..;
    for (newcomers, forgotten) in [(99, false), (99, false), (100, true)] {
        keys.by_ref().take(newcomers).for_each(|key| _ = limiter.acquire(key, &FIVE, at(0.0)));
        assert_eq!(limiter.acquire_n("victim", &FIVE, 5, at(0.0)).is_allowed(), forgotten);
    }
    limiter.refund(charge.unwrap(), at(0.0));
    assert_eq!(limiter.peek("victim", &FIVE, at(0.0)).used(), 5, "an eviction voids a charge");
}

#[test]
fn the_overflow_area_reuses_idle_slots_before_it_forgets_anyone() {
    let (mut limiter, daily) = (table(400), Policy::per_day(1));
    // Fills the buckets, and leaves a dozen long-lived partitions in the overflow area.
    for key in 0..5_000 {
        assert!(limiter.acquire(key, &daily, at(0.0)).is_allowed());
        if limiter.stats(at(0.0)).overflow > 12 {
            limiter.reset(key, &daily, at(0.0));
        }
    }
    for second in 0..1_000 {
        assert!(limiter.acquire(second, &Policy::per_second(1), at(second.into())).is_allowed());
    }
    let stats = limiter.stats(at(999.0));
    assert_eq!((stats.overflow, stats.evictions), (13, 0));
}

#[test]
fn what_spends_nothing_evicts_nobody() {
    let (mut limiter, closed) = (table(100), Policy::per_minute(0));
    fill(&mut limiter, &FIVE, 5_000);
    let before = limiter.stats(at(0.0));
    assert!(
        !limiter
            .acquire_all(&[Request::new("new", &FIVE), Request::new("all", &closed)], at(0.0))
            .is_allowed()
    );
    assert_eq!([0, 6].map(|cost| limiter.acquire_n("new", &FIVE, cost, at(0.0)).used()), [0, 0]);
    assert_eq!(limiter.record("new", &FIVE, 0, at(0.0)).used(), 0);
    assert_eq!(limiter.peek("new", &FIVE, at(0.0)).used(), 0);
    assert_eq!(limiter.stats(at(0.0)), before);
}

#[test]
fn a_partition_leaves_the_overflow_area_with_its_count_when_there_is_room() {
    let (mut limiter, hourly) = (table(100), policy("2/hour queue=1"));
    fill(&mut limiter, &FIVE, 5_000);
    assert!(limiter.acquire("late", &hourly, at(0.0)).is_allowed());
    assert_eq!(
        [(); 3].map(|()| limiter.acquire("late", &hourly, at(0.0)).would_refuse()),
        [false, false, true]
    );
    assert_eq!(limiter.stats(at(60.0)).overflow, 1);
    assert_eq!(limiter.acquire("late", &hourly, at(60.0)).retry_after(), Some(secs(3_540.0)));
    let stats = limiter.stats(at(60.0));
    assert_eq!((stats.partitions, stats.overflow), (1, 0));
    (0..5_000).for_each(|key| _ = limiter.acquire(key, &FIVE, at(60.0)));
    assert_eq!(limiter.peek("late", &hourly, at(60.0)).used(), 1);
}

#[test]
fn every_partition_in_the_overflow_area_can_leave_it() {
    let (mut limiter, hourly) = (table(100), Policy::per_hour(5));
    fill(&mut limiter, &FIVE, 5_000);
    for (time, used, overflow) in [(0.0, 1, 10), (60.0, 2, 0)] {
        assert!((0..10).all(|key| limiter.acquire(key, &hourly, at(time)).used() == used));
        assert_eq!(limiter.stats(at(60.0)).overflow, overflow);
    }
}

#[test]
fn resets_and_refunds_free_their_slots_at_once() {
    let mut limiter = table(10);
    for key in 0..4_000 {
        let policy = policy(["5/min", "5/min algorithm=fixed", "5/min algorithm=bucket"][key % 3]);
        match limiter.charge(&[Request::new(key, &policy)], at(1.0)).1.unwrap() {
            charge if key % 2 == 0 => limiter.refund(charge, at(1.0)),
            _ => limiter.reset(key, &policy, at(1.0)),
        }
    }
    let stats = limiter.stats(at(1.0));
    assert_eq!((stats.partitions, stats.evictions), (0, 0));
}

#[test]
fn a_wild_time_forgets_at_most_one_other_partition_and_refuses_nobody() {
    let mut limiter = table(500);
    (0..500).for_each(|key| assert!(limiter.acquire_n(key, &FIVE, 5, at(0.0)).is_allowed()));
    let end = Timestamp::from_nanos(u64::MAX);
    assert!(limiter.acquire("wild", &FIVE, end).is_allowed());
    assert_eq!(limiter.stats(end).partitions, 1);
    assert!((0..500).filter(|&key| limiter.peek(key, &FIVE, at(1.0)).is_allowed()).count() <= 1);
    assert!((0..2_000).all(|key| limiter.acquire_n(key, &FIVE, 5, at(60.0)).is_allowed()));
}
