//! The default ranking: a weighted sum of cheap signals, with weights that are learned on held-out rows.

mod cold_start;
pub mod fit;
mod hold_out;
mod learn;
mod likeness;
pub mod model;
mod ranker;
mod signal;
mod signals;
mod similar;
mod weights;

pub use signals::repeats::count as count_repeats;
