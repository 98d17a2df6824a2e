//! The tests, in one binary so that they build quickly.

#[path = "../support/heap.rs"]
mod heap;
#[path = "../support/memory_store.rs"]
mod memory_store;
#[path = "../support/model.rs"]
mod model;
#[path = "../support/random.rs"]
mod random;
#[path = "../support/script.rs"]
mod script;

mod common;
mod contract;
