//! Whatever decodes steps safely: no panic, exact retry times, and bytes that decode again.

#![no_main]

#[path = "../../tests/support/frame.rs"]
mod frame;

use std::time::Duration;

use pacegate::store::{Batch, Secret, State};
use pacegate::{Decision, Operation, Policy, Request, Timestamp};

fn step(state: &mut State, request: Request<'_>, now: Timestamp) -> Decision {
    let (requests, secret) = ([request], Secret::new([0; 16]).unwrap());
    State::step(std::slice::from_mut(state), &Batch::new(&requests, &secret), now).unwrap()[0]
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // The checksum stops nearly all raw bytes, so the rest of the work is on forged ones.
    let _ = (State::from_bytes(data), State::from_bytes(&frame::seal(data)));
    let number = |&[digits, form]: &[u8; 2]| {
        let number = u64::from(digits) << (form % 64);
        if form < 192 { number } else { !number }
    };
    let list: Vec<u64> = data.as_chunks().0.iter().map(number).collect();
    let [limit, queue, cost, gap, stored @ ..] = &list[..] else { return };
    let Ok(mut state) = State::from_bytes(&frame::seal(&frame::numbers(stored))) else { return };
    let &[kind, window, refill, _, head, ..] = stored else { return };

    let (limit, window) = (*limit.min(&Policy::MAX_LIMIT), Duration::from_nanos(window));
    let policy = match kind % 4 {
        0 => Policy::sliding_window(limit, window),
        1 => Policy::fixed_window(limit, window),
        2 => Policy::aligned_window(limit, window),
        _ => Policy::token_bucket(limit, refill.max(1), window),
    };
    let policy = policy.unwrap().queue(*queue.min(&Policy::MAX_LIMIT));
    let request = Request::new(0, &policy).with_cost(*cost);
    let peek = request.with_operation(Operation::Peek);
    let mut now = Timestamp::from_nanos(head.wrapping_add(*gap));
    for operation in [Operation::Acquire, Operation::Acquire, Operation::Record, Operation::Acquire]
    {
        let decision = step(&mut state, request.with_operation(operation), now);
        if operation == Operation::Acquire && decision.is_allowed() && *cost > 0 {
            assert!((*cost..=limit).contains(&decision.used()));
        }
        if let Some(retry) =
            decision.retry_after().filter(|&retry| (now + retry).as_nanos() < u64::MAX)
        {
            assert!(!step(&mut state, peek, now + (retry - Duration::from_nanos(1))).is_allowed());
            now = now + retry;
            assert!(step(&mut state, peek, now).is_allowed());
        }
        let mut reopened = State::from_bytes(&state.to_bytes()).unwrap();
        assert_eq!(step(&mut reopened, peek, now), step(&mut state, peek, now));
    }
});
