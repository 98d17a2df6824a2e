//! The manual, one topic a page.
//!
//! - Start: [choosing a limit](choosing), [recipes], [limits from text](text).
//! - In a server: [writing an adapter](adapters), [running behind proxies](proxies), [responses].
//! - Across servers: [many servers](stores), [the stored format](mod@format).
//! - Before you rely on it: [guarantees and sizing](guarantees), [comparison], [measurements].

#[doc = include_str!("choosing.md")]
pub mod choosing {}

#[doc = include_str!("recipes.md")]
pub mod recipes {}

#[doc = include_str!("text.md")]
pub mod text {}

#[doc = include_str!("adapters.md")]
pub mod adapters {}

#[doc = include_str!("proxies.md")]
pub mod proxies {}

#[doc = include_str!("responses.md")]
pub mod responses {}

#[doc = include_str!("stores.md")]
pub mod stores {}

#[doc = include_str!("format.md")]
pub mod format {}

#[doc = include_str!("guarantees.md")]
pub mod guarantees {}

#[doc = include_str!("comparison.md")]
pub mod comparison {}

#[doc = include_str!("measurements.md")]
pub mod measurements {}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
mod readme {}
