//! The shared limiter under threads.

use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;

use pacegate::{Config, Limiter, ManualClock, Operation, Policy, Request, SharedLimiter};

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

#[test]
fn a_panic_in_the_clock_leaves_the_limiter_usable() {
    let policy = Policy::per_second(1);
    let stack = [Request::new("a", &policy), Request::new("b", &policy)];
    for (length, failing) in [(1, 1), (2, 1), (1, 2), (2, 2)] {
        let (clock, countdown) = (ManualClock::new(), Arc::new(AtomicU64::new(0)));
        let (time, reads) = (clock.clone(), countdown.clone());
        let limiter = SharedLimiter::with_clock(Config::default().capacity(1), move || {
            assert_ne!(reads.fetch_sub(1, Relaxed), 1, "this read fails");
            pacegate::Clock::now(&time)
        });
        // A time from before a forgotten partition fell idle is read again, under the lock.
        for second in [0.0, 5.0] {
            clock.set(at(second));
            (0..100).for_each(|key| _ = limiter.acquire((second as u64, key), &policy));
        }
        clock.set(at(0.5));
        countdown.store(failing, Relaxed);
        assert!(catch_unwind(|| limiter.acquire_all(&stack[..length])).is_err());
        assert_eq!([(); 2].map(|()| limiter.acquire_all(&stack).is_allowed()), [true, false]);
    }
}

#[test]
fn threads_that_race_while_the_table_grows_lose_no_partition_and_pass_no_limit() {
    const KEYS: u64 = 60_000;
    let (limiter, six) = (frozen(KEYS as usize), Policy::per_minute(6));
    let admitted = race(4, |thread| {
        let call = |key: u64| match (key + thread) % 3 {
            0 => limiter
                .acquire_all(&[Request::new(key, &six), Request::new(key, &six)])
                .is_allowed(),
            _ => limiter.acquire(key, &six).is_allowed(),
        };
        (0..2 * KEYS).filter(|index| call(index / 2)).count() as u64
    });
    let stats = limiter.stats();
    assert_eq!((admitted, stats.partitions, stats.overflow), (6 * KEYS, KEYS as usize, 0));
}

#[test]
fn a_snapshot_taken_while_the_table_grows_and_churns_holds_every_earlier_count() {
    let (clock, daily, brief) = (ManualClock::new(), Policy::per_day(1), Policy::per_second(1));
    for capacity in [600, 1_500] {
        let limiter =
            SharedLimiter::with_clock(Config::default().capacity(capacity), clock.clone());
        (0..300).for_each(|key| assert!(limiter.acquire(key, &daily).is_allowed()));
        let done = AtomicU64::new(0);
        race(2, |thread| {
            if thread == 0 {
                // About as many are busy as the table holds, so newcomers keep moving others.
                for key in (0_u64..20_000_000).take_while(|_| done.load(Relaxed) == 0) {
                    clock.advance(secs(1.0 / (capacity as f64 * 1.1 - 300.0)));
                    let _ = limiter.acquire(key, &brief);
                }
                return 0;
            }
            let is_whole = |_| {
                let roomy = Config::default().capacity(4_000);
                let restored =
                    SharedLimiter::restore_with_clock(roomy, &limiter.snapshot(), clock.clone())
                        .unwrap();
                (0..300).all(|key| restored.peek(key, &daily).used() == 1)
            };
            let whole = (0..150).all(is_whole);
            done.store(1, Relaxed);
            assert!(whole);
            0
        });
    }
}

#[test]
fn a_refusal_without_the_lock_heeds_a_higher_limit_a_refund_and_a_lockout() {
    let (limiter, two) = (frozen(10), policy("2/min name=plan"));
    let refuses = || (0..3).all(|_| limiter.acquire(0, &two).retry_after() == Some(secs(60.0)));
    let charge = limiter.charge(&[Request::new(0, &two).with_cost(2)]).1.unwrap();
    assert!(refuses() && limiter.acquire_n(0, &two, 0).is_allowed());
    assert!(limiter.peek(0, &policy("3/min name=plan")).is_allowed());
    limiter.refund(charge);
    assert!(limiter.acquire_n(0, &two, 2).is_allowed() && refuses());
    assert_eq!(
        limiter.acquire(0, &two.lockout(secs(90.0), secs(90.0))).retry_after(),
        Some(secs(90.0))
    );
    assert_eq!(limiter.acquire(0, &two).retry_after(), Some(secs(90.0)));
}

#[test]
fn a_reset_is_heeded_at_once_while_the_notes_of_spent_keys_grow_with_the_table() {
    let (config, one) = (Config::with_seed(1).capacity(400_000), policy("1/min"));
    let (shared, mut owner) =
        (SharedLimiter::with_clock(config, ManualClock::new()), Limiter::new(config));
    for newest in 0..40_000_u32 {
        for (key, resets) in [(newest, false), (newest / 2, true)] {
            if resets {
                shared.reset(key, &one);
                owner.reset(key, &one, at(0.0));
            }
            for retry in [None, Some(secs(60.0)), Some(secs(60.0))] {
                let both = [shared.acquire(key, &one), owner.acquire(key, &one, at(0.0))];
                assert_eq!(both.map(|decision| decision.retry_after()), [retry; 2], "key {key}");
            }
        }
    }
}

#[test]
fn every_operation_works_through_the_shared_limiter() {
    let (limiter, policy) = (frozen(10), Policy::per_minute(10));
    assert_eq!(limiter.acquire_n(0, &policy, 3).remaining(), 7);
    assert_eq!(limiter.record(0, &policy, 9).used(), 12);
    limiter.reset(0, &policy);
    assert_eq!(limiter.peek(0, &policy).remaining(), 10);
    let charge = limiter.charge(&[Request::new(0, &policy).with_cost(8)]).1.unwrap();
    limiter.settle(charge, &[(&policy, 2)]);
    assert_eq!([8, 9].map(|cost| limiter.peek_n(0, &policy, cost).is_allowed()), [true, false]);
    limiter.lower_to(0, &policy, 5);
    assert_eq!(limiter.peek(0, &policy).remaining(), 5);
    limiter.block(0, &policy, secs(7.0));
    assert_eq!(limiter.acquire(0, &policy).retry_after(), Some(secs(7.0)));
}
