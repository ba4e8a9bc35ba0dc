//! Training of a factorization on the device: one engine for each family of solvers, and the trainer around them.

mod als;
pub mod gibbs;
pub mod rules;
pub mod sgd;
pub mod state;
mod trainer;

pub use trainer::create_trainer;
