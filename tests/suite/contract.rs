//! The contract for one partition, against the models.

use std::collections::VecDeque;
use std::time::Duration;

use pacegate::{Algorithm, Policy, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::common::{limiter, seeded};
use crate::random::Random;
use crate::script::{Op, Script};

const MAX: u64 = Policy::MAX_LIMIT;
const YEAR: u64 = 366 * 86_400_000_000_000;

fn limits() -> impl Strategy<Value = u64> {
    prop_oneof![4 => 0..=6_u64, 4 => 6..=40_u64, 1 => 0..=1_000_000_u64, 1 => MAX - 2..=MAX]
}

fn windows() -> impl Strategy<Value = u64> {
    prop_oneof![1..=12_u64, 13..=2_000_u64, Just(60_000_000_000), 1..=2 * YEAR, Just(2 * YEAR)]
}

fn ops(limit: u64, window: u64, extras: [bool; 5]) -> impl Strategy<Value = Op> {
    let cost = move || prop_oneof![5 => Just(1), 2 => 0..=limit / 3 + 1, 1 => 0..=limit + 1];
    let [costs, refunds, records, changes, backward] = extras.map(u32::from);
    let span = prop_oneof![
        6 => 0..=window / 8 + 1,
        3 => 0..=window / limit.max(1) + 1,
        3 => window / 4..=window / 4 + 1,
        1 => window - 1..=window,
    ];
    let weighted = [
        (8, Just(Op::Acquire(1)).boxed()),
        (8 * costs, cost().prop_map(Op::Acquire).boxed()),
        (costs, Just(Op::Acquire(u64::MAX)).boxed()),
        (8, span.prop_map(Op::Forward).boxed()),
        (2, (0..=1_u64).prop_map(Op::ToReset).boxed()),
        (8 * refunds, cost().prop_map(Op::Charge).boxed()),
        (5 * refunds, (0..8_usize).prop_map(Op::Refund).boxed()),
        (refunds * records, Just(Op::Reset).boxed()),
        (2 * records, cost().prop_map(Op::Record).boxed()),
        (2 * changes, (limit / 2..=(limit * 2 + 1).min(MAX)).prop_map(Op::Limit).boxed()),
        (2 * backward, (0..=window / 2 + 1).prop_map(Op::Back).boxed()),
    ];
    prop::strategy::Union::new_weighted(weighted.into_iter().filter(|op| op.0 > 0).collect())
}

fn scripts(algorithm: Algorithm) -> impl Strategy<Value = Script> {
    (limits(), limits(), windows(), any::<[bool; 5]>()).prop_flat_map(
        move |(limit, refill, window, extras)| {
            let queue = prop_oneof![Just(0), 0..=(3 * limit + 2).min(MAX)];
            let start = prop_oneof![Just(0), 0..=u64::MAX / 2, u64::MAX - 4 * window..=u64::MAX];
            (queue, start, vec(ops(limit, window, extras), 1..120)).prop_map(
                move |(queue, start, ops)| Script {
                    algorithm,
                    limit,
                    refill: refill.max(1),
                    window,
                    queue,
                    start,
                    ops,
                },
            )
        },
    )
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn sliding_keeps_the_contract(script in scripts(Algorithm::Sliding)) {
        script.check();
    }

    #[test]
    fn fixed_keeps_the_contract(script in scripts(Algorithm::Fixed)) {
        script.check();
    }

    #[test]
    fn aligned_keeps_the_contract(script in scripts(Algorithm::Aligned)) {
        script.check();
    }

    #[test]
    fn bucket_keeps_the_contract(script in scripts(Algorithm::Bucket)) {
        script.check();
    }

    #[test]
    fn a_paced_caller_is_never_refused(
        limit in limits(), window in windows(), slack in vec(prop_oneof![9 => Just(0), 1 => 0..100_u64], 150),
    ) {
        let (limit, mut limiter, mut now) = (limit.max(1), limiter(), 0);
        let policy = Policy::sliding_window(limit, Duration::from_nanos(window)).unwrap();
        for percent in slack {
            prop_assert!(limiter.acquire(0, &policy, Timestamp::from_nanos(now)).is_allowed());
            let pace = window.div_ceil(limit);
            now += pace + pace / 100 * percent;
        }
    }

    #[test]
    fn a_full_burst_once_a_window_is_never_refused(limit in 1..60_u64, window in windows()) {
        let policy = Policy::sliding_window(limit, Duration::from_nanos(window)).unwrap();
        let mut limiter = limiter();
        for request in 0..7 * limit {
            let now = Timestamp::from_nanos(request / limit * window);
            prop_assert!(limiter.acquire(0, &policy, now).is_allowed());
        }
    }
}

/// Found by fuzzing, when the model could not see a credit made under a limit of zero.
#[test]
fn a_refund_credits_a_bucket_whose_capacity_is_now_zero() {
    use Op::{Acquire, Charge, Limit, Refund};
    let ops = vec![Charge(1), Charge(1), Limit(0), Refund(0), Refund(0), Limit(1), Acquire(1)];
    Script {
        algorithm: Algorithm::Bucket,
        limit: 2,
        refill: 122,
        window: 8_355_839,
        queue: 9,
        start: 0,
        ops,
    }
    .check();
}

#[test]
fn steady_and_poisson_traffic_get_nearly_what_an_exact_log_admits() {
    const WINDOW: u64 = 60_000_000_000;
    for limit in [5, 6, 8, 13, 32, 100] {
        for (load, poisson) in
            [0.9, 1.0, 1.12, 1.5, 4.0].into_iter().flat_map(|l| [(l, false), (l, true)])
        {
            let (mut limiter, mut random) = (limiter(), Random(limit));
            let (mut log, mut now, mut ours, mut exact) = (VecDeque::new(), 0, 0, 0);
            while now < 200 * WINDOW {
                let gap = if poisson { -random.fraction().ln() } else { 1.0 };
                now += (gap * WINDOW as f64 / limit as f64 / load) as u64;
                let decision =
                    limiter.acquire(0, &Policy::per_minute(limit), Timestamp::from_nanos(now));
                ours += u64::from(decision.is_allowed());
                log.retain(|&time| time + WINDOW > now);
                if (log.len() as u64) < limit {
                    log.push_back(now);
                    exact += 1;
                }
            }
            let floor = match limit {
                ..=5 => 100,
                6..32 => 90,
                _ => 97,
            };
            assert!(ours * 100 >= exact * floor, "{limit} at {load}: {ours} of {exact}");
        }
    }
}

#[test]
fn part_of_a_token_is_refunded_on_a_debt_that_outlasts_all_time() {
    use Op::{Acquire, Charge, Forward, Refund, ToReset};
    const MINUTE: u64 = 60_000_000_000;
    let ops = [
        &[Charge(307_445_734), Charge(1), Charge(1), Refund(1), Acquire(1), Acquire(1)][..],
        &[ToReset(1), Refund(5), Charge(1), Charge(307_445_736), Refund(2)],
        &[Forward(MINUTE / 4), Acquire(1), Refund(1), Forward(1)],
    ]
    .concat();
    let (algorithm, limit) = (Algorithm::Bucket, Policy::MAX_LIMIT - 2);
    Script { algorithm, limit, refill: 1, window: MINUTE, queue: 0, start: 0, ops }.check();
}
