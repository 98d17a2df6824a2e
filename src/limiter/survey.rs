//! Walking every partition of a limiter, for its statistics and its snapshots, and restoring one.

use alloc::vec::Vec;
use core::cmp::Reverse;
use core::ops::Deref;

use super::engine::{Engine, Parts};
use crate::algorithm::memory::Budget;
use crate::codec::snapshot::{self, Header};
use crate::codec::state::MAX_BYTES;
use crate::config::Config;
use crate::error::Error;
use crate::stats::Stats;
use crate::step::partition::Partition;
use crate::table::shard::Shard;
use crate::table::shard_of;
use crate::table::slot::is_idle;

/// How many partitions `stats` counts before it lets other calls at a shard.
const COUNTED_AT_ONCE: usize = 32;

impl Engine {
    /// `open` lends the shard at an index, and is called again for every few partitions.
    pub(super) fn stats<S: Deref<Target = Shard>>(
        &self,
        open: impl Fn(usize) -> S,
        budget: Budget,
        now: u64,
    ) -> Stats {
        let (capacity, left_out) = (self.config.capacity, self.left_out);
        let mut stats =
            Stats { capacity, left_out, coarsened: budget.coarsened, ..Stats::default() };
        for index in 0..self.shards {
            open(index).tally(&mut stats);
            let mut next = Some(0);
            while next.is_some() {
                let shard = open(index);
                for _ in 0..COUNTED_AT_ONCE {
                    let found = next.and_then(|position| shard.next_slot(position));
                    next = found.map(|(_, after)| after);
                    let Some((slot, after)) = found else { break };
                    let busy = !is_idle(slot.partition.idle_at(), now);
                    stats.partitions += usize::from(busy);
                    stats.overflow += usize::from(busy && after > shard.main_slots());
                    stats.bytes += slot.partition.heap_bytes();
                }
            }
        }
        stats
    }

    /// `open` lends the shard at an index, and is called again for each partition. Other calls can
    /// move a partition behind the walk meanwhile. `moved` gives the digests of those that moved
    /// since it was last called, and starts or stops watching for more.
    pub(super) fn snapshot<S: Deref<Target = Shard>>(
        &self,
        open: impl Fn(usize) -> S,
        moved: impl Fn(usize, bool) -> Vec<u64>,
        now: u64,
    ) -> Vec<u8> {
        let mut bytes = snapshot::begin(Header {
            seed: self.config.seed,
            taken_at: now,
            restores: self.restores,
        });
        let copy = |bytes: &mut Vec<u8>, digest, partition: &Partition| {
            if !is_idle(partition.idle_at(), now) {
                snapshot::add(bytes, digest, partition);
            }
        };
        for index in 0..self.shards {
            moved(index, true);
            let (start, mut slots, mut position) = (bytes.len(), 0, 0);
            loop {
                // Before the lock, so that nobody waits while the buffer grows.
                bytes.reserve(MAX_BYTES);
                let shard = open(index);
                if shard.main_slots() != slots {
                    // Growing has moved every partition, so the walk starts again.
                    (slots, position) = (shard.main_slots(), 0);
                    bytes.truncate(start);
                }
                let Some((slot, after)) = shard.next_slot(position) else { break };
                copy(&mut bytes, slot.digest, &slot.partition);
                position = after;
            }
            for digest in moved(index, false) {
                bytes.reserve(MAX_BYTES);
                open(index)
                    .get(digest)
                    .into_iter()
                    .for_each(|(partition, _)| copy(&mut bytes, digest, partition));
            }
        }
        snapshot::finish(bytes)
    }
}

impl Parts {
    pub(super) fn restore(config: Config, bytes: &[u8]) -> Result<Self, Error> {
        let error = |cause| Error::bytes("snapshot", bytes.len(), cause);
        let (header, mut reader) = snapshot::open(bytes).map_err(error)?;
        let mut found = Vec::new();
        while !reader.is_empty() {
            let start = reader;
            let (_, partition) = snapshot::next(&mut reader).map_err(error)?;
            found.push((Reverse(partition.importance(header.taken_at)), start));
        }
        if found.len() > config.capacity {
            found.sort_by_key(|&(importance, _)| importance);
        }
        let mut parts =
            Self::new(Config { seed: header.seed, ..config }, header.restores.wrapping_add(1));
        for (_, mut start) in found {
            let (digest, partition) = snapshot::next(&mut start).map_err(error)?;
            let shard = &mut parts.shards[shard_of(digest, parts.engine.shards)];
            // A partition that moved during the snapshot is in it twice.
            let kept =
                shard.find(digest).is_some() || shard.adopt(digest, &partition, &mut parts.budget);
            parts.engine.left_out += usize::from(!kept);
        }
        Ok(parts)
    }
}

#[cfg(test)]
mod tests {
    use core::cell::{Cell, RefCell};

    use super::{Budget, Config, Parts, Vec};
    use crate::limiter::engine::Call;
    use crate::limiter::refusals::OwnRefusals;
    use crate::request::Ask;
    use crate::{Operation, Policy};

    #[test]
    fn a_snapshot_misses_nothing_when_the_shard_grows_under_it() {
        let (config, policy) = (Config::with_seed(1).capacity(1_000), Policy::per_day(1));
        let Parts { engine, mut shards, .. } = Parts::new(config, 0);
        let (shard, opened) = (RefCell::new(shards.remove(0)), Cell::new(0));
        let digest = |key: u64| key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let insert = |key| {
            let ask = Ask::new(&policy, Operation::Acquire, 1);
            let call = Call { digest: digest(key), ask, now: 0, may_acquire: true };
            call.step(
                &mut shard.borrow_mut(),
                &mut { Budget::UNLIMITED },
                &mut OwnRefusals::new(&config),
            );
        };
        (1..=500).for_each(insert);
        let open = |_| {
            if opened.replace(opened.get() + 1) == 250 {
                (501..=1_000).for_each(insert);
            }
            shard.borrow()
        };
        let restored =
            Parts::restore(config, &engine.snapshot(open, |_, _| Vec::new(), 0)).unwrap();
        assert!((1..=1_000).all(|key| restored.shards[0].find(digest(key)).is_some()));
    }
}
