//! Counting outside the process, so that many servers share one limit.
//!
//! Adapters call a [`Store`]. A store's author loads a [`Batch`]'s states, steps them with
//! [`State::step`], and swaps in the ones that changed. See [many servers](crate::guide::stores).

mod batch;
mod encoding;
mod error;
mod name;
mod state;

use alloc::{boxed::Box, vec::Vec};
use core::pin::Pin;

pub use self::batch::Batch;
pub use self::error::StoreError;
pub use self::name::{Name, Secret};
pub use self::state::State;
use crate::state::charge::Charge;
use crate::state::decisions::Decisions;
use crate::state::request::Request;

/// What a [`Store`] returns. It is `Send`, except on single-threaded wasm.
#[cfg(not(all(target_family = "wasm", not(target_feature = "atomics"))))]
pub type StoreFuture<'a> = Pin<Box<dyn Future<Output = Result<Decisions, StoreError>> + Send + 'a>>;

/// What a [`Store`] returns. It is `Send`, except on single-threaded wasm.
#[cfg(all(target_family = "wasm", not(target_feature = "atomics")))]
pub type StoreFuture<'a> = Pin<Box<dyn Future<Output = Result<Decisions, StoreError>> + 'a>>;

/// Wherever the counts are kept. An adapter that holds an `Arc<dyn Store>` works with any.
pub trait Store: Send + Sync {
    /// Decides a stack, acquiring all or nothing. Each request carries its own operation.
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a>;
}

impl Charge {
    /// Refunds the charge to the store that gave it.
    ///
    /// # Errors
    /// The store's, or an unreachable one if it gave up on a contended key. The charge is used up
    /// all the same, since the refund may have arrived.
    pub async fn refund_to<S: Store + ?Sized>(self, store: &S) -> Result<(), StoreError> {
        let requests: Vec<_> = self.receipts.iter().map(Request::refund).collect();
        if store.decide(&requests).await?.is_allowed() {
            Ok(())
        } else {
            Err(StoreError::unreachable("the refund lost to contention"))
        }
    }
}
