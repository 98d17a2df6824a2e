//! The bounded table of keys with work in flight.

use alloc::boxed::Box;
use core::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use core::task::Waker;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::shard::{Entry, LOAD, Shard, Waiter};
use crate::decision::{Decision, Verdict};
use crate::divisor::scale;
use crate::policy::concurrency::ConcurrencyPolicy;
use crate::policy::label::Mode;
use crate::stats::Stats;

pub(super) struct Table {
    shards: Box<[Mutex<Shard>]>,
    capacity: usize,
    // Relaxed: these are tallies, and the entries that they count are behind the shards' locks.
    // Read-modify-writes of one atomic have a single order, so `keys` never passes the capacity.
    keys: AtomicUsize,
    untracked: AtomicU64,
}

/// Permits that a key holds, or a place in its queue.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    digest: u64,
    cost: u64,
    /// Set until the holder has learned that its wait is over.
    pub(super) ticket: Option<u64>,
}

impl Table {
    pub(super) fn new(capacity: usize) -> Self {
        let shards = (0..capacity.div_ceil(LOAD)).map(|_| Mutex::new(Shard::new())).collect();
        Self { shards, capacity, keys: AtomicUsize::new(0), untracked: AtomicU64::new(0) }
    }

    // Wakers are a user's code, so none is cloned, called or dropped under this lock.
    fn lock(&self, digest: u64) -> MutexGuard<'_, Shard> {
        let shard = &self.shards[scale(digest, self.shards.len() as u64) as usize];
        shard.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn enter(
        &self,
        digest: u64,
        policy: &ConcurrencyPolicy,
        cost: u64,
        queue: u64,
    ) -> (Decision, Option<Claim>) {
        let (limit, mode) = (policy.limit, policy.label.mode);
        let untracked = (Decision::unspent(limit, Mode::Off), None);
        if mode == Mode::Off {
            return untracked;
        }
        let mut shard = self.lock(digest);
        let position = shard.position(digest);
        let (held, waiting) =
            position.map_or((0, 0), |at| (shard.entries[at].held, shard.entries[at].waiting()));
        let mut decision =
            Decision { used: held, queued: waiting > 0, ..Decision::unspent(limit, mode) };
        // An observed request never waits, so it holds its permits where it would have queued.
        let (room, queue) = if mode == Mode::Observe { (limit + queue, 0) } else { (limit, queue) };
        let fits = waiting == 0 && cost <= room.saturating_sub(held);
        if cost == 0 {
            return (decision, None);
        }
        if cost > limit || !(fits || waiting + cost <= queue) {
            decision.verdict = Verdict::Refuse;
            return (decision, None);
        }
        if position.is_none() {
            let one_more = |keys| (keys < self.capacity).then_some(keys + 1);
            if self.keys.fetch_update(Relaxed, Relaxed, one_more).is_err() {
                self.untracked.fetch_add(1, Relaxed);
                return untracked;
            }
            shard.entries.push(Entry::new(digest));
        }
        shard.tickets += 1;
        let (ticket, at) = (shard.tickets, position.unwrap_or(shard.entries.len() - 1));
        if fits {
            shard.entries[at].held += cost;
            decision.used += cost;
        } else {
            shard.entries[at].enqueue(ticket, Waiter { cost, limit, waker: None });
        }
        (decision, Some(Claim { digest, cost, ticket: (!fits).then_some(ticket) }))
    }

    /// Whether the claim holds its permits. If it has just got them, updates the decision.
    pub(super) fn poll(&self, claim: &mut Claim, decision: &mut Decision, waker: &Waker) -> bool {
        let Some(ticket) = claim.ticket else { return true };
        let mut waker = Some(waker.clone());
        let mut shard = self.lock(claim.digest);
        let at = shard.position(claim.digest).expect("a key with a claim stays in the table");
        let entry = &mut shard.entries[at];
        if let Some(waiter) = entry.waiter(ticket) {
            core::mem::swap(&mut waiter.waker, &mut waker);
            return false;
        }
        (decision.used, decision.queued) = (entry.held, entry.waiting() > 0);
        claim.ticket = None;
        true
    }

    /// Gives up a claim, whether it still waits or holds its permits.
    pub(super) fn leave(&self, claim: Claim) {
        let mut shard = self.lock(claim.digest);
        let at = shard.position(claim.digest).expect("a key with a claim stays in the table");
        let entry = &mut shard.entries[at];
        let cancelled = claim.ticket.and_then(|ticket| entry.cancel(ticket));
        if cancelled.is_none() {
            entry.held -= claim.cost;
        }
        let wakers = entry.grant();
        // With nothing held, the oldest waiter would have fitted, so nobody waits.
        if entry.held == 0 {
            shard.entries.swap_remove(at);
            shard.entries.shrink_to(2 * LOAD);
            self.keys.fetch_sub(1, Relaxed);
        }
        drop(shard);
        wakers.into_iter().for_each(Waker::wake);
    }

    pub(super) fn stats(&self) -> Stats {
        let (partitions, untracked) = (self.keys.load(Relaxed), self.untracked.load(Relaxed));
        Stats { capacity: self.capacity, partitions, untracked, ..Stats::default() }
    }
}
