//! pacegate

#![no_std]
#![forbid(unsafe_code)]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

pub mod caller;
pub mod http;
pub mod store;

mod algorithm;
mod clock;
#[cfg(feature = "std")]
mod concurrency;
mod config;
mod decision;
mod divisor;
mod engine;
mod error;
mod hash;
mod key;
mod keyword;
mod limiter;
mod policy;
#[cfg(feature = "std")]
mod shared;
mod state;
mod stats;
mod table;
mod time;
mod word;

pub use crate::clock::Clock;
#[cfg(all(feature = "std", not(all(target_family = "wasm", target_os = "unknown"))))]
pub use crate::clock::system::SystemClock;
#[cfg(feature = "std")]
pub use crate::concurrency::{Acquire, ConcurrencyLimiter, Permit};
pub use crate::config::Config;
pub use crate::decision::{Decision, Outcome};
pub use crate::error::Error;
pub use crate::key::{Key, KeyPart};
pub use crate::limiter::Limiter;
pub use crate::policy::Policy;
pub use crate::policy::label::{Mode, Scope};
pub use crate::policy::rate::Algorithm;
pub use crate::state::MAX_STACK;
pub use crate::state::charge::Charge;
pub use crate::state::decisions::{Decisions, StackError};
pub use crate::state::request::{Operation, Request};
pub use crate::stats::Stats;
pub use crate::store::Store;
pub use crate::time::Timestamp;
#[cfg(feature = "std")]
pub use crate::{
    clock::manual::ManualClock, policy::concurrency::ConcurrencyPolicy, shared::SharedLimiter,
};
