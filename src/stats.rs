//! What an operator can see of a table.

/// How full a limiter's table is. If `evictions` or `untracked` grows, the capacity is too small
/// or a flood is under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Stats {
    /// The configured capacity.
    pub capacity: usize,
    /// Partitions that have permits out, those in the overflow area included.
    pub partitions: usize,
    /// How many of them are in the overflow area. A concurrency limiter has none.
    pub overflow: usize,
    /// Busy partitions that the overflow area has forgotten so far.
    pub evictions: u64,
    /// Requests let through uncounted so far because the table was full. Only a concurrency
    /// limiter does that: a rate limiter counts them in its overflow area.
    pub untracked: u64,
}
