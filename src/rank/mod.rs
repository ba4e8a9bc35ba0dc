//! Lists from any scorer: filters, fallbacks, batching and measures.

pub mod filter;
pub mod held_out;
pub mod lists;
pub mod metrics;
pub mod probe;
pub mod scorer;
pub mod vectors;
