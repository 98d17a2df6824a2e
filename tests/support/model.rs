//! Naive models of the algorithms: each replays a whole log of admissions.

use pacegate::{Algorithm, Policy};

#[derive(Clone, Copy, Debug)]
pub struct Admission {
    pub at: u128,
    pub cost: u128,
    /// The start of its fixed or aligned window.
    pub window_start: u128,
    pub refunded: bool,
}

/// The permits that are out at `at` if each is held for `hold`.
pub fn held(log: &[Admission], at: u128, hold: u128) -> u128 {
    log.iter().filter(|entry| entry.at + hold > at).map(|entry| entry.cost).sum()
}

/// The start of the fixed or aligned window that a request at `at` falls in.
pub fn window_start(log: &[Admission], policy: &Policy, at: u128) -> u128 {
    let window = policy.window().as_nanos();
    match log.iter().rfind(|entry| !entry.refunded) {
        _ if policy.algorithm() == Algorithm::Aligned => at - at % window,
        Some(last) if at < last.window_start + window => last.window_start,
        _ => at,
    }
}

/// The tokens that a bucket lacks at `at`, rounded up.
pub fn owed(log: &[Admission], policy: &Policy, at: u128) -> u128 {
    let (period, refill) = (policy.window().as_nanos(), u128::from(policy.refill().max(1)));
    let (mut debt, mut time) = (0_u128, 0);
    for entry in log {
        debt = debt.saturating_sub((entry.at - time) * refill) + entry.cost * period;
        time = entry.at;
    }
    debt.saturating_sub((at - time) * refill).div_ceil(period)
}

/// Exactly the permits in use at `at`, as if the refunded ones had never been admitted.
pub fn in_use(log: &[Admission], policy: &Policy, at: u128) -> u128 {
    let kept: Vec<_> = log.iter().copied().filter(|entry| !entry.refunded).collect();
    match policy.algorithm() {
        Algorithm::Sliding => held(&kept, at, policy.window().as_nanos()),
        Algorithm::Bucket => owed(&kept, policy, at),
        _ => {
            let start = window_start(log, policy, at);
            kept.iter().filter(|entry| entry.window_start == start).map(|entry| entry.cost).sum()
        }
    }
}
