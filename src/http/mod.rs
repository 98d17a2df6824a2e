//! What the client is told: headers, and the body of a 429.
//!
//! Make a [`Report`] from the policies and their decisions, and ask it for [`Headers`] in one
//! [`Dialect`] and, on a refusal, for the [`Problem`]. See [responses](crate::guide::responses).

mod dialect;
mod headers;
mod problem;
mod report;
mod text;

pub use self::dialect::Dialect;
pub use self::headers::Headers;
pub use self::problem::{Messages, Problem};
pub use self::report::Report;
