//! Counting outside the process, so that many servers share one limit.
//!
//! Adapters call a [`Store`]. [`Fleet`] is one for any database that can edit a single value
//! atomically, and you write only its [`Backend`]. A store that decides inside a transaction of its
//! own loads a [`Batch`]'s states and runs [`State::step`]. See [many servers](crate::guide::stores).

mod batch;
#[cfg(feature = "std")]
mod fleet;
mod name;
mod state;
mod stored;

use alloc::{boxed::Box, vec::Vec};
use core::pin::Pin;

pub use self::batch::Batch;
#[cfg(feature = "std")]
pub use self::fleet::{Backend, BackendFuture, Edit, Fleet};
pub use self::name::{Name, Secret};
pub use self::state::State;
use crate::charge::Charge;
use crate::decisions::Decisions;
use crate::policy::Policy;
use crate::request::Request;
pub use crate::store_error::StoreError;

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

#[cfg(target_has_atomic = "ptr")]
impl<S: Store + ?Sized> Store for alloc::sync::Arc<S> {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        (**self).decide(requests)
    }
}

/// It never fails, and its future is ready at once.
#[cfg(feature = "std")]
impl Store for crate::limiter::shared::SharedLimiter {
    fn decide<'a>(&'a self, requests: &'a [Request<'a>]) -> StoreFuture<'a> {
        Box::pin(async move { Ok(self.acquire_all(requests)) })
    }
}

impl Charge {
    /// Refunds the charge to the store that gave it.
    ///
    /// # Errors
    /// The store's, or an unreachable one if it gave up on a contended key. The charge is used up
    /// all the same, since the refund may have arrived.
    pub async fn refund_to<S: Store + ?Sized>(self, store: &S) -> Result<(), StoreError> {
        send(store, self.refunds().collect()).await
    }

    /// Replaces the charge's estimate by the true cost, for each policy in `costs`, in the store
    /// that gave it: see [`Limiter::settle`](crate::Limiter::settle).
    ///
    /// # Errors
    /// As for [`refund_to`](Self::refund_to).
    pub async fn settle_to<S: Store + ?Sized>(
        self,
        store: &S,
        costs: &[(&Policy, u64)],
    ) -> Result<(), StoreError> {
        send(store, self.settlements(costs).collect()).await
    }
}

async fn send<S: Store + ?Sized>(store: &S, requests: Vec<Request<'_>>) -> Result<(), StoreError> {
    if requests.is_empty() || store.decide(&requests).await?.is_allowed() {
        Ok(())
    } else {
        Err(StoreError::unreachable("the refund lost to contention"))
    }
}
