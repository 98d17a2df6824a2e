//! The proof of an admission, which a refund consumes.

use alloc::vec::Vec;
use core::fmt;

use crate::algorithm::Spending;
use crate::policy::Policy;

/// What one stack spent or booked, for refunding it to the limiter or store that gave it.
///
/// It cannot be cloned, because a second refund would return someone else's permits. Dropping it
/// leaves the permits spent. It credits nothing once they have come back on their own, or once
/// the partition was reset or evicted.
pub struct Charge {
    pub(crate) receipts: Vec<Receipt>,
}

/// One limit's part of a charge.
pub(crate) struct Receipt {
    pub(crate) policy: Policy,
    /// The partition's digest in a table, or its name in a store.
    pub(crate) partition: u128,
    pub(crate) life: u32,
    pub(crate) spending: Spending,
}

impl fmt::Debug for Charge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Charge").field("limits", &self.receipts.len()).finish_non_exhaustive()
    }
}
