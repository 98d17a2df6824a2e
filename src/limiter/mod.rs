//! The limiters that users call: the step over the table, for one owner or for many threads.

mod engine;
#[cfg(feature = "std")]
pub(crate) mod locked;
pub(crate) mod owner;
mod refusals;
#[cfg(feature = "std")]
pub(crate) mod shared;
#[cfg(feature = "std")]
mod shared_refusals;
mod survey;
