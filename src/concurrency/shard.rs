//! The keys of one shard: what each has in flight, and who waits.

use alloc::{boxed::Box, collections::BTreeMap, vec::Vec};
use core::task::Waker;

/// Keys per shard when the table is full, on average. Few enough to search in a line.
pub(super) const LOAD: usize = 4;

pub(super) struct Shard {
    /// Only keys that hold permits or have waiters.
    pub(super) entries: Vec<Entry>,
    pub(super) tickets: u64,
}

pub(super) struct Entry {
    pub(super) digest: u64,
    pub(super) held: u64,
    queue: Option<Box<Queue>>,
}

#[derive(Default)]
struct Queue {
    /// By ticket, so the oldest is first and any can leave quickly.
    waiters: BTreeMap<u64, Waiter>,
    permits: u64,
}

pub(super) struct Waiter {
    pub(super) cost: u64,
    pub(super) limit: u64,
    pub(super) waker: Option<Waker>,
}

impl Shard {
    pub(super) fn new() -> Self {
        Self { entries: Vec::with_capacity(2 * LOAD), tickets: 0 }
    }

    pub(super) fn position(&self, digest: u64) -> Option<usize> {
        self.entries.iter().position(|entry| entry.digest == digest)
    }
}

impl Entry {
    pub(super) fn new(digest: u64) -> Self {
        Self { digest, held: 0, queue: None }
    }

    pub(super) fn waiting(&self) -> u64 {
        self.queue.as_ref().map_or(0, |queue| queue.permits)
    }

    pub(super) fn enqueue(&mut self, ticket: u64, waiter: Waiter) {
        let queue = self.queue.get_or_insert_default();
        queue.permits += waiter.cost;
        queue.waiters.insert(ticket, waiter);
    }

    /// `None` once the ticket has been granted.
    pub(super) fn waiter(&mut self, ticket: u64) -> Option<&mut Waiter> {
        self.queue.as_mut()?.waiters.get_mut(&ticket)
    }

    pub(super) fn cancel(&mut self, ticket: u64) -> Option<Waiter> {
        let queue = self.queue.as_mut()?;
        let waiter = queue.waiters.remove(&ticket)?;
        queue.permits -= waiter.cost;
        Some(waiter)
    }

    /// Hands permits to the oldest waiters while they fit, and gives the wakers to call.
    pub(super) fn grant(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        while let Some(queue) = &mut self.queue
            && let Some(oldest) = queue.waiters.first_entry()
            && self.held + oldest.get().cost <= oldest.get().limit
        {
            let waiter = oldest.remove();
            queue.permits -= waiter.cost;
            self.held += waiter.cost;
            wakers.extend(waiter.waker);
        }
        wakers
    }
}
