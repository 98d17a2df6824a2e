//! The shared limiter under threads.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;

use pacegate::{Config, ManualClock, Operation, Policy, Request, SharedLimiter, Timestamp};

use crate::common::{at, policy, secs};
use crate::random::Random;

fn frozen(capacity: usize) -> SharedLimiter {
    SharedLimiter::with_clock(Config::default().capacity(capacity), ManualClock::new())
}

/// Runs `work` on that many threads at once, and adds up what they return.
pub fn race(threads: u64, work: impl Fn(u64) -> u64 + Sync) -> u64 {
    let (barrier, work) = (&Barrier::new(threads as usize), &work);
    thread::scope(|scope| {
        let start = |thread| {
            scope.spawn(move || {
                barrier.wait();
                work(thread)
            })
        };
        let workers: Vec<_> = (0..threads).map(start).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).sum()
    })
}

#[test]
fn many_threads_on_one_key_admit_exactly_the_limit() {
    for algorithm in ["sliding", "fixed", "aligned", "bucket"] {
        let (limiter, policy) = (frozen(10), policy(&format!("150000/min algorithm={algorithm}")));
        let admitted = race(8, |_| {
            (0..25_000).filter(|_| limiter.acquire(0, &policy).is_allowed()).count() as u64
        });
        assert_eq!(admitted, 150_000);
    }
}

#[test]
fn threads_that_race_to_insert_a_key_create_one_partition() {
    let (limiter, policy) = (frozen(30_000), Policy::per_minute(1));
    let admitted = race(4, |_| {
        (0..30_000).filter(|&key| limiter.acquire(key, &policy).is_allowed()).count() as u64
    });
    assert_eq!((admitted, limiter.stats().partitions), (30_000, 30_000));
}

#[test]
fn crossed_stacks_neither_deadlock_nor_leak_a_charge() {
    let (limiter, low, high) = (frozen(10), Policy::per_minute(50_000), Policy::per_minute(70_000));
    let admitted = race(6, |thread| {
        let mut requests = [Request::new("a", &low), Request::new("b", &high)];
        requests.rotate_left(thread as usize % 2);
        (0..15_000).filter(|_| limiter.acquire_all(&requests).is_allowed()).count() as u64
    });
    assert_eq!((admitted, limiter.peek("b", &high).used()), (50_000, 50_000));
}

#[test]
fn a_stack_that_has_to_try_again_records_once() {
    let (limiter, policy) = (frozen(10), Policy::per_minute(1));
    let record = |key| Request::new(key, &policy).with_operation(Operation::Record);
    race(4, |thread| {
        let requests = [record(thread % 2), record(1 - thread % 2)];
        (0..20_000).for_each(|_| assert!(limiter.acquire_all(&requests).is_allowed()));
        0
    });
    assert_eq!([0, 1].map(|key| limiter.peek(key, &policy).used()), [80_000; 2]);
}

#[test]
fn a_refusal_never_shows_a_half_written_counter() {
    let (clock, policy) = (ManualClock::new(), Policy::per_minute(3));
    let limiter = SharedLimiter::with_clock(Config::default(), clock.clone());
    clock.set(at(20.0));
    let refusals = race(4, |thread| {
        let call = |_: &u32| {
            if thread % 2 == 0 {
                limiter.reset(0, &policy);
            }
            let retry = limiter.acquire_n(0, &policy, 3).retry_after();
            retry.inspect(|&retry| assert_eq!(retry, secs(60.0))).is_some()
        };
        (0..200_000).filter(call).count() as u64
    });
    assert!(refusals > 0);
}

#[test]
fn the_limit_holds_while_everything_races_on_a_tiny_table() {
    const ROUNDS: u64 = 60;
    let (clock, tracked, global) =
        (ManualClock::new(), Policy::per_second(40), policy("100000/s algorithm=bucket"));
    let limiter = SharedLimiter::with_clock(Config::default().capacity(8), clock.clone());
    for round in 0..ROUNDS {
        // Each round the whole table has fallen idle, and the tracked keys are new and get in first.
        clock.advance(secs(1.0));
        let kept = [(); 4].map(|()| AtomicU64::new(1));
        (0..4).for_each(|key| assert!(limiter.acquire((round, key), &tracked).is_allowed()));
        race(8, |thread| {
            let mut random = Random(round * 8 + thread);
            for _ in 0..600 {
                let (key, stranger) = (random.below(4), random.below(200));
                let stack = [Request::new(stranger, &global), Request::new((round, key), &tracked)];
                let admitted = match random.below(6) {
                    0 => limiter.acquire((round, key), &tracked).is_allowed(),
                    1 => limiter.acquire_all(&stack).is_allowed(),
                    2 => {
                        limiter
                            .charge(&stack)
                            .1
                            .into_iter()
                            .for_each(|charge| limiter.refund(charge));
                        continue;
                    }
                    3 => {
                        limiter.reset(stranger, &global);
                        continue;
                    }
                    _ => {
                        assert!(limiter.acquire(stranger, &global).is_allowed());
                        continue;
                    }
                };
                kept[key as usize].fetch_add(admitted.into(), Relaxed);
            }
            0
        });
        for (key, kept) in kept.into_iter().map(AtomicU64::into_inner).enumerate() {
            assert!(kept <= 40);
            assert_eq!(limiter.peek((round, key), &tracked).used(), kept);
        }
    }
    assert!(limiter.stats().evictions > ROUNDS);
}

/// The clock stalls one caller just after reading an early time, while its slot is reclaimed.
#[test]
fn a_slow_thread_cannot_bring_back_a_reclaimed_partition_at_an_earlier_time() {
    thread_local!(static SLOW: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let (clock, barrier, one) =
        (ManualClock::new(), Arc::new(Barrier::new(2)), Policy::per_second(1));
    let (time, stall) = (clock.clone(), barrier.clone());
    let limiter = SharedLimiter::with_clock(Config::default().capacity(1), move || {
        let now = pacegate::Clock::now(&time);
        if SLOW.take() {
            stall.wait();
            stall.wait();
        }
        now
    });
    assert!(limiter.acquire("slow", &one).is_allowed());
    thread::scope(|scope| {
        let slow = scope.spawn(|| {
            SLOW.set(true);
            limiter.acquire("slow", &one)
        });
        barrier.wait();
        clock.set(at(1.0));
        (0..1_000).for_each(|key| _ = limiter.acquire(key, &one));
        barrier.wait();
        assert!(slow.join().unwrap().is_allowed());
    });
    assert_eq!(limiter.acquire("slow", &one).retry_after(), Some(secs(1.0)));
}

/// Under an earlier reading, slots that have fallen idle since would seem busy.
#[test]
fn a_newcomer_is_placed_at_the_time_when_its_turn_comes() {
    let (clock, one) = (ManualClock::new(), Policy::per_minute(1));
    let time = clock.clone();
    // A call's first reading is stale by the time it returns.
    let limiter = SharedLimiter::with_clock(Config::default(), move || {
        let now = pacegate::Clock::now(&time);
        time.set(at(10.0));
        now
    });
    assert!(limiter.acquire(0, &one).is_allowed());
    clock.set(at(0.0));
    assert!(limiter.acquire_all(&[Request::new(1, &one), Request::new(2, &one)]).is_allowed());
    assert!((0..3).all(|key| limiter.peek(key, &one).retry_after() == Some(secs(60.0))));
}

#[test]
fn a_panic_in_the_clock_leaves_the_limiter_usable() {
    let policy = Policy::per_minute(100);
    let stack = [Request::new("a", &policy), Request::new("b", &policy)];
    let failing_at = |failing| {
        let reads = AtomicU64::new(0);
        SharedLimiter::with_clock(Config::default(), move || {
            assert_ne!(reads.fetch_add(1, Relaxed), failing, "this read fails");
            Timestamp::from_nanos(0)
        })
    };
    // A new key reads the clock twice, the second time while other new keys must wait.
    for (failing, length) in [(0, 1), (1, 1), (0, 2), (1, 2)] {
        let limiter = failing_at(failing);
        assert!(catch_unwind(|| limiter.acquire_all(&stack[..length])).is_err());
        assert!(limiter.acquire_all(&stack).iter().all(|decision| decision.used() == 1));
    }
    for failing in [0, 1] {
        let limiter = failing_at(failing);
        assert!(catch_unwind(|| limiter.acquire("a", &policy)).is_err());
        assert_eq!(limiter.acquire("a", &policy).used(), 1);
    }
    // A known key reads it once, after the two readings that placed the stack.
    let limiter = failing_at(2);
    assert!(limiter.acquire_all(&stack).is_allowed());
    assert!(catch_unwind(|| limiter.acquire("a", &policy)).is_err());
    assert_eq!(limiter.acquire("a", &policy).used(), 2);
    let limiter = failing_at(2);
    assert!(limiter.acquire_all(&stack).is_allowed());
    assert!(catch_unwind(|| limiter.acquire_all(&stack)).is_err());
    assert_eq!(limiter.acquire_all(&stack)[0].used(), 2);
}

#[test]
fn every_operation_works_through_the_shared_limiter() {
    let (limiter, policy) = (frozen(10), Policy::per_minute(10));
    assert_eq!(limiter.acquire_n(0, &policy, 3).remaining(), 7);
    assert_eq!(limiter.record(0, &policy, 9).used(), 12);
    limiter.reset(0, &policy);
    assert_eq!(limiter.peek(0, &policy).remaining(), 10);
}
