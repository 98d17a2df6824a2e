//! The settings of a limiter's table.

use core::fmt;

use crate::algorithm::log::FREE_ENTRIES;
use crate::algorithm::ring::MAX_ENTRIES;
use crate::error::{Error, literal};

/// Without `std` the target is likely to be small, so its ceiling is 2.6 MB.
const DEFAULT_CAPACITY: usize = if cfg!(feature = "std") { 1_000_000 } else { 10_000 };
const DEFAULT_LOG_BUDGET: usize = if cfg!(feature = "std") { 128 << 20 } else { 0 };

/// The memory ceiling and secret seed of a limiter's table.
///
/// The table starts small and grows with use, so the default suits nearly every program. See
/// [memory](crate::guide::guarantees#memory) for the figures.
///
/// ```
/// use pacegate::{Config, Limiter};
///
/// // At most 12.8 MB for the table, and 4 MiB for long logs.
/// let limiter = Limiter::new(Config::default().capacity(50_000).log_budget(4 << 20));
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Config {
    pub(crate) capacity: usize,
    pub(crate) log_budget: usize,
    /// How many entries each slot's log gets at creation, if any.
    pub(crate) preallocated: Option<usize>,
    pub(crate) seed: u128,
}

impl Config {
    /// The largest capacity: 100 million, or 8 million where addresses have 32 bits.
    pub const MAX_CAPACITY: usize = if usize::BITS > 32 { 100_000_000 } else { 8_000_000 };

    /// The default settings with a seed of your own: for replays, and for targets that have no
    /// random seed. Whoever knows the seed can make keys collide, so in production it must be
    /// random and secret.
    pub const fn with_seed(seed: u64) -> Self {
        let (capacity, log_budget) = (DEFAULT_CAPACITY, DEFAULT_LOG_BUDGET);
        Self { capacity, log_budget, preallocated: None, seed: seed as u128 }
    }

    /// Sets the capacity. Panics where [`Config::try_capacity`] fails.
    #[track_caller]
    pub const fn capacity(self, partitions: usize) -> Self {
        literal(self.try_capacity(partitions))
    }

    /// Sets how many partitions can be busy at once without loss. The table grows to at most 256
    /// bytes for each. The default is a million, or 10,000 without `std`.
    ///
    /// # Errors
    /// Zero, or more than [`Config::MAX_CAPACITY`].
    pub const fn try_capacity(self, partitions: usize) -> Result<Self, Error> {
        if partitions == 0 || partitions > Self::MAX_CAPACITY {
            let cause = "a capacity is from 1 to 100,000,000 (8,000,000 on 32-bit targets)";
            return Err(Error::number("capacity", partitions as u64, cause));
        }
        Ok(Self { capacity: partitions, ..self })
    }

    /// Sets the bytes that sliding windows' logs of more than eight entries may take between them.
    /// Once it is spent, logs get coarser and never looser. The default is 128 MiB, or nothing
    /// without `std`.
    pub const fn log_budget(self, bytes: usize) -> Self {
        Self { log_budget: bytes, ..self }
    }

    /// Takes all memory at creation. Panics where [`Config::try_preallocate`] fails.
    #[track_caller]
    pub const fn preallocate(self, log_entries: usize) -> Self {
        literal(self.try_preallocate(log_entries))
    }

    /// Makes a limiter take all of its memory when it is created, so that no request allocates
    /// except for a [`Charge`](crate::Charge). Every slot gets a log of this many entries, in place
    /// of the budget. Set the capacity too: each unit of it takes 245 bytes, and 21 for each entry.
    ///
    /// # Errors
    /// Fewer than 8 entries, or more than 304.
    pub const fn try_preallocate(self, log_entries: usize) -> Result<Self, Error> {
        if log_entries < FREE_ENTRIES || log_entries > MAX_ENTRIES {
            return Err(Error::number("log entries", log_entries as u64, "a log has 8 to 304"));
        }
        Ok(Self { preallocated: Some(log_entries), ..self })
    }
}

/// A million partitions, 128 MiB for long logs, and a random seed.
#[cfg(all(feature = "std", not(all(target_family = "wasm", target_os = "unknown"))))]
impl Default for Config {
    fn default() -> Self {
        use std::hash::{BuildHasher, RandomState};

        let random = RandomState::new();
        let seed = u128::from(random.hash_one(0)) << 64 | u128::from(random.hash_one(1));
        Self { seed, ..Self::with_seed(0) }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config")
            .field("capacity", &self.capacity)
            .field("log_budget", &self.log_budget)
            .field("preallocated", &self.preallocated)
            .finish_non_exhaustive()
    }
}
