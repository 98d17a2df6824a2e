//! The settings of a limiter's table.

use core::fmt;

use crate::error::{Error, literal};

const DEFAULT_CAPACITY: usize = 10_000;

/// The size and secret seed of a limiter's table.
///
/// ```
/// use pacegate::{Config, Limiter};
///
/// let limiter = Limiter::new(Config::default().capacity(50_000));
/// ```
#[derive(Clone, Copy)]
#[must_use]
pub struct Config {
    pub(crate) capacity: usize,
    pub(crate) seed: u128,
}

impl Config {
    /// The largest capacity: 100 million, or 8 million where addresses have 32 bits.
    pub const MAX_CAPACITY: usize = if usize::BITS > 32 { 100_000_000 } else { 8_000_000 };

    /// The default capacity with a seed of your own: for replays, and for targets that have no
    /// random seed. Whoever knows the seed can make keys collide, so in production it must be
    /// random and secret.
    pub const fn with_seed(seed: u64) -> Self {
        Self { capacity: DEFAULT_CAPACITY, seed: seed as u128 }
    }

    /// Sets the capacity. Panics where [`Config::try_capacity`] fails.
    #[track_caller]
    pub const fn capacity(self, partitions: usize) -> Self {
        literal(self.try_capacity(partitions))
    }

    /// Sets how many partitions can be busy at once without loss. A limiter takes up to 256 bytes
    /// for each when it is created. The default is 10,000.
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
}

/// 10,000 partitions and a random seed.
#[cfg(all(feature = "std", not(all(target_family = "wasm", target_os = "unknown"))))]
impl Default for Config {
    fn default() -> Self {
        use std::hash::{BuildHasher, RandomState};

        let random = RandomState::new();
        let seed = u128::from(random.hash_one(0)) << 64 | u128::from(random.hash_one(1));
        Self { capacity: DEFAULT_CAPACITY, seed }
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("capacity", &self.capacity).finish_non_exhaustive()
    }
}
