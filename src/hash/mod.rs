//! Keyed hashes: a fast one for the tables, and SipHash for whatever others can see.

pub(crate) mod sip;
pub(crate) mod universal;
