//! Keys, and the order in which they call.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::random::Random;

pub const WINDOW: u64 = 60_000_000_000;

/// A type of key, as each library's documentation passes it.
pub trait Kind: Clone + Eq + std::hash::Hash + Send + Sync + 'static {
    fn numbered(number: u32) -> Self;
    fn pacegate(&self) -> impl Into<pacegate::Key<'_>>;
    fn rate_net<C: clock_lib::Clock + Clone>(&self, limiter: &rate_net::RateLimiter<C>) -> bool;
}

impl Kind for u64 {
    fn numbered(number: u32) -> Self {
        Random(number.into()).bits()
    }

    fn pacegate(&self) -> impl Into<pacegate::Key<'_>> {
        *self
    }

    fn rate_net<C: clock_lib::Clock + Clone>(&self, limiter: &rate_net::RateLimiter<C>) -> bool {
        limiter.check(*self).is_allow()
    }
}

impl Kind for IpAddr {
    /// One in four is IPv6, each in a /64 of its own.
    fn numbered(number: u32) -> Self {
        let bits = number.wrapping_mul(0x9e37_79b9);
        match number % 4 {
            3 => Ipv6Addr::from_bits(0x2001_0db8 << 96 | u128::from(bits) << 64 | 1).into(),
            _ => Ipv4Addr::from_bits(bits).into(),
        }
    }

    fn pacegate(&self) -> impl Into<pacegate::Key<'_>> {
        *self
    }

    fn rate_net<C: clock_lib::Clock + Clone>(&self, limiter: &rate_net::RateLimiter<C>) -> bool {
        limiter.check(*self).is_allow()
    }
}

impl Kind for String {
    /// 10 to 28 bytes.
    fn numbered(number: u32) -> Self {
        let domain = ["@a.io", "@example.com", "@mail.example.org"][number as usize % 3];
        format!("user{number}{domain}")
    }

    fn pacegate(&self) -> impl Into<pacegate::Key<'_>> {
        self.as_str()
    }

    fn rate_net<C: clock_lib::Clock + Clone>(&self, limiter: &rate_net::RateLimiter<C>) -> bool {
        limiter.check_bytes(self).is_allow()
    }
}

/// One round of calls, which is repeated as time goes on.
pub struct Traffic {
    pub keys: usize,
    pub limit: u32,
    /// Which key makes each call.
    pub calls: Vec<u32>,
    /// Nanoseconds between calls.
    pub gap: u64,
}

/// Each key's share of the calls: equal, or by Zipf's law.
fn shares(keys: usize, skewed: bool) -> Vec<f64> {
    let weight = |rank: usize| if skewed { 1.0 / rank as f64 } else { 1.0 };
    let total: f64 = (1..=keys).map(weight).sum();
    (1..=keys).map(|rank| weight(rank) / total).collect()
}

impl Traffic {
    /// At the rate at which the limit leaves room for `allowed` of the calls.
    pub fn allowing(allowed: f64, keys: usize, skewed: bool, limit: u32) -> Self {
        let (shares, mut per_window) = (shares(keys, skewed), f64::from(limit));
        let room = |calls: f64| {
            shares.iter().map(|share| share.min(f64::from(limit) / calls)).sum::<f64>()
        };
        while room(per_window) > allowed {
            per_window *= 1.02;
        }
        Self::new(per_window as usize, keys, skewed, limit)
    }

    /// A round is a whole number of windows, and too long for a branch predictor to learn.
    pub fn new(per_window: usize, keys: usize, skewed: bool, limit: u32) -> Self {
        let (mut random, mut sum) = (Random(keys as u64), 0.0);
        let add = |share: f64| {
            sum += share;
            sum
        };
        let bounds: Vec<f64> = shares(keys, skewed).into_iter().map(add).collect();
        let mut draw = || {
            let fraction = random.fraction();
            bounds.partition_point(|&bound| bound < fraction).min(keys - 1) as u32
        };
        let calls = (0..200_000_usize.next_multiple_of(per_window)).map(|_| draw()).collect();
        Self { keys, limit, calls, gap: WINDOW / per_window as u64 }
    }

    pub fn keys<K: Kind>(&self) -> Vec<K> {
        (0..self.keys as u32).map(K::numbered).collect()
    }

    /// What an exact log and an exact token bucket admit in this many rounds.
    pub fn admitted(&self, rounds: usize) -> (u64, u64) {
        let (mut logs, mut full_at) = (vec![VecDeque::new(); self.keys], vec![0; self.keys]);
        let (mut by_log, mut by_bucket, pace) = (0, 0, WINDOW / u64::from(self.limit));
        for (call, &key) in self.calls.iter().cycle().take(rounds * self.calls.len()).enumerate() {
            let now = (call as u64 + 1) * self.gap;
            let (log, full_at) = (&mut logs[key as usize], &mut full_at[key as usize]);
            while log.front().is_some_and(|&time| time + WINDOW <= now) {
                log.pop_front();
            }
            if log.len() < self.limit as usize {
                log.push_back(now);
                by_log += 1;
            }
            if *full_at + pace <= now + WINDOW {
                *full_at = now.max(*full_at) + pace;
                by_bucket += 1;
            }
        }
        (by_log, by_bucket)
    }
}
