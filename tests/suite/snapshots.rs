//! Saving a limiter and restoring it. The scripts in `contract` also restart at random points.

use std::net::IpAddr;

use pacegate::{Config, Key, Limiter, ManualClock, Policy, Request, SharedLimiter, Timestamp};

use crate::common::{at, hex, limiter, policy, secs, unhex};
use crate::frame::sealed;
use crate::heap;

/// Snapshot format 1: `sample_keys` at 1 s, and a lockout at 2 s, under seed 7. Never edit it.
const SAMPLE: &str = "\
    7061636567617465010700000000000000000000000000000080a8d6b90700defa3e05a0d9b51b029ce0e11d8094\
    ebdc030280b09dc2df01000099b64ed29fd4a9030380aed9e4078094ebdc038080cfa2d2f4040006948080808080\
    800212603dda4dfaab6503e4fbd0ab0f8094ebdc0380c0f6b3fbae0700099480808080808002c69433c6103a113e\
    05d6e28c8f0380a8d6b907018094ebdc030180c8afa0258084a0879603010000ff2ec623caef45ce01e3ec83ac06\
    8094ebdc030180b09dc2df0101899a0d75705a95c703d5d3bf8f0a8094ebdc0380c0a791a9ba0200039480808080\
    808002fc9f9fc9e2a03391018ec79d81048094ebdc030180b09dc2df01047a7d9c8e4189cd8a02c7bafbf20d8094\
    ebdc030580b09dc2df01000005dcdbbf2d475faa01b9a1b7d6018094ebdc030180b09dc2df01073db57879a9d914\
    9b02f29495c80b8094ebdc030880b09dc2df010000d6d4181fc4f1f1e1019defae9d098094ebdc030180b09dc2df\
    010a9382e5e4";

const SMALL: Config = Config::with_seed(99).capacity(100);

#[test]
fn a_spent_quota_is_still_refused_after_a_restart_with_the_same_retry_time() {
    let (clock, five) = (ManualClock::new(), Policy::per_day(5));
    let before = SharedLimiter::with_clock(Config::default(), clock.clone());
    assert!(before.acquire_n("alice", &five, 5).is_allowed());
    let bytes = before.snapshot();
    clock.set(at(400.0));
    let after = SharedLimiter::restore_with_clock(Config::default(), &bytes, clock).unwrap();
    assert_eq!(after.acquire("alice", &five).retry_after(), Some(secs(86_000.0)));
    assert!(!bytes.windows(5).any(|window| window == b"alice"));
    assert_eq!(SharedLimiter::restore(SMALL, &bytes).unwrap().stats().left_out, 0);
}

/// Every kind of key, and so every path of the table's hash, each with a policy and a cost.
fn sample_keys(mut each: impl FnMut(Key<'_>, &Policy, u64)) {
    let (long, pair) = ("long".repeat(80), Key::from((-1, b"x")));
    let addresses = ["192.0.2.1", "2001:db8::1"].map(|text| text.parse::<IpAddr>().unwrap());
    let keys = [
        Key::from(7),
        u128::MAX.into(),
        "abc".into(),
        "abcde".into(),
        Key::subject("alice@example.com"),
        long[..50].into(),
        (&long).into(),
        addresses[0].into(),
        addresses[1].into(),
        ("/login", 9, &pair).into(),
    ];
    let policies =
        ["900/min", "20/min algorithm=fixed name=a", "20/hour algorithm=bucket"].map(policy);
    keys.into_iter()
        .zip(policies.iter().cycle())
        .zip(1..)
        .for_each(|((key, policy), cost)| each(key, policy, cost));
}

#[test]
fn the_sample_opens_as_what_it_was_taken_from() {
    let (mut limiter, strict) = (limiter(), Policy::per_second(1).lockout(secs(10.0), secs(99.0)));
    sample_keys(|key, policy, cost| {
        assert!(limiter.acquire_n(key, policy, cost, at(1.0)).is_allowed())
    });
    (0..2).for_each(|_| _ = limiter.acquire(0, &strict, at(2.0)));
    let written = limiter.snapshot(at(2.0));
    assert_eq!(hex(&written[..31]), SAMPLE[..62]);

    for bytes in [unhex(SAMPLE), written] {
        let mut restored = Limiter::restore(SMALL, &bytes).unwrap();
        sample_keys(|key, policy, cost| {
            let decision = restored.peek(key, policy, at(3.0));
            assert_eq!((decision.used(), decision), (cost, limiter.peek(key, policy, at(3.0))));
        });
        let retries =
            [3.0, 12.0, 12.0].map(|time| restored.acquire(0, &strict, at(time)).retry_after());
        assert_eq!(retries, [Some(secs(9.0)), None, Some(secs(20.0))]);
    }
}

#[test]
fn damaged_truncated_and_newer_bytes_are_errors() {
    let bytes = unhex(SAMPLE);
    let cause = |bytes: &[u8]| {
        let (error, used) =
            heap::measure(|| Limiter::restore(Config::default(), bytes).unwrap_err());
        assert!(used.allocations < 30 && error.field() == "snapshot");
        error.to_string().split_once(": ").unwrap().1.to_owned()
    };
    assert!((0..bytes.len()).all(|length| cause(&bytes[..length]) == "it is damaged or cut short"));
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let expected = match bit {
            ..64 => "it does not begin as a snapshot does",
            _ if damaged[8] > 1 => "its format is newer than this release",
            _ => "it is damaged or cut short",
        };
        assert_eq!(cause(&damaged), expected);
    }
    assert_eq!(cause(&sealed(&bytes[..bytes.len() - 5])), "its numbers contradict each other");
    assert_eq!(
        Limiter::restore(SMALL, b"pace").unwrap_err().to_string(),
        "invalid snapshot of 4 bytes: it is damaged or cut short"
    );
}

#[test]
fn a_smaller_table_keeps_bans_and_the_heaviest_counts_and_says_what_it_left_out() {
    let (mut large, daily, brief) =
        (Limiter::new(Config::default()), Policy::per_day(5), Policy::per_minute(500));
    for key in 0..3_000 {
        let _ = large.acquire_n(key, &daily, if key % 100 == 0 { 5 } else { 1 }, at(0.0));
        let _ = large.acquire_n(key, &brief, 500, at(0.0));
    }
    (0..30).for_each(|key| large.block(("ban", key), &brief, secs(9.0), at(0.0)));
    let small = Limiter::restore(SMALL, &large.snapshot(at(1.0))).unwrap();
    assert!((0..30).all(|key| small.peek(("ban", key), &brief, at(1.0)).would_refuse()));
    assert!((0..30).all(|key| small.peek(key * 100, &daily, at(1.0)).would_refuse()));
    assert!((0..3_000).all(|key| small.peek(key, &brief, at(1.0)).used() == 0));
    let stats = small.stats(at(1.0));
    assert_eq!((stats.partitions, stats.left_out, stats.evictions), (144, 6_030 - 144, 0));
}

#[test]
fn a_table_at_its_capacity_comes_back_whole_and_idle_partitions_are_not_saved() {
    let (config, five) = (Config::default().capacity(20_000), Policy::per_minute(5));
    let mut limiter = Limiter::new(config);
    (0..20_000).for_each(|key| _ = limiter.acquire_n(key, &five, key % 5 + 1, at(0.0)));
    let restored = Limiter::restore(config, &limiter.snapshot(at(1.0))).unwrap();
    assert!(
        (0..20_000)
            .all(|key| restored.peek(key, &five, at(2.0)) == limiter.peek(key, &five, at(2.0)))
    );
    assert!(limiter.snapshot(at(60.0)).len() < 50);
}

#[test]
fn a_charge_that_a_reset_voided_stays_void_after_a_restart() {
    let (mut limiter, one) = (limiter(), Policy::per_minute(1));
    let charge = limiter.charge(&[Request::new(0, &one)], at(0.0)).1.unwrap();
    limiter.reset(0, &one, at(0.0));
    let mut restored = Limiter::restore(SMALL, &limiter.snapshot(at(0.0))).unwrap();
    assert!(restored.acquire(0, &one, at(0.0)).is_allowed());
    restored.refund(charge, at(0.0));
    assert!(!restored.acquire(0, &one, at(0.0)).is_allowed());
}

#[test]
fn a_partition_whose_digest_is_zero_is_not_taken_for_a_vacant_slot() {
    let header = Limiter::new(SMALL).snapshot(at(0.0))[..27].to_vec();
    // Each is a digest, and the numbers of a partition whose latest write is still to come.
    let partitions = [0x0121_0100_0000_0000, 0_u64]
        .map(|digest| [&digest.to_le_bytes()[..], &[0, 1, 1]].concat());
    let bytes = sealed(&[header, partitions.concat()].concat());
    assert_eq!(Limiter::restore(SMALL, &bytes).unwrap().stats(at(0.0)).partitions, 2);
}

#[test]
fn a_restored_log_that_outlasts_its_window_stays_in_order() {
    let (mut real, ten) = (Limiter::new(SMALL), policy("10/100ns"));
    let _ = real.record(0, &ten, 1, at(0.0));
    // The header and the digest, then two entries that come back after 110 and 120 ns.
    let bytes = sealed(&[&real.snapshot(at(0.0))[..35], &[1, 0, 0, 2, 110, 1, 10, 1]].concat());
    let mut limiter = Limiter::restore(SMALL, &bytes).unwrap();
    assert!(limiter.acquire(0, &ten, at(0.0)).is_allowed());
    let used =
        [110, 119, 120].map(|time| limiter.peek(0, &ten, Timestamp::from_nanos(time)).used());
    assert_eq!(used, [2, 2, 0]);
}
