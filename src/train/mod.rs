//! What the training of every model shares: the epoch loop, checkpoints and the search for settings.

pub mod checkpoint;
pub mod epochs;
pub mod search;

pub use checkpoint::Checkpoints;
