//! The step over the table: what both rate limiters run.

mod single;
mod stacked;

use crate::algorithm::counter::Counter;
use crate::config::Config;
use crate::hash::universal::Hasher;
use crate::key::Key;
use crate::policy::Policy;
use crate::state::step::Partition;
use crate::stats::Stats;
use crate::table::Table;
use crate::table::access::Access;
use crate::table::gate::Gate;
use crate::word::Word;

/// A limiter's way to its table and its time.
pub(crate) trait Driver: Copy {
    type Access: Access;

    /// Never called while a slot is locked, since it may run a user's code.
    fn now(self) -> u64;
}

pub(crate) struct Engine {
    table: Table,
    hasher: Hasher,
}

/// A partition that is not in the table.
#[derive(Default)]
struct Scratch {
    counter: Counter,
    expiry: Word,
}

impl Scratch {
    fn partition(&self) -> Partition<'_> {
        Partition { counter: &self.counter, expiry: &self.expiry }
    }
}

impl Engine {
    pub(crate) fn new(config: Config) -> Self {
        let hasher = Hasher::new(config.seed);
        Self { table: Table::new(config.capacity, hasher.finish(1, 0) as u32), hasher }
    }

    pub(crate) fn stats(&self, now: u64) -> Stats {
        self.table.stats(now)
    }

    #[inline(always)]
    fn hash(&self, key: &Key<'_>, policy: &Policy) -> u64 {
        key.digest(&self.hasher, policy.identity)
    }

    #[inline(always)]
    fn gate<D: Driver>(&self, driver: D) -> Gate<'_, D::Access> {
        Gate::enter(&self.table, || driver.now())
    }
}
