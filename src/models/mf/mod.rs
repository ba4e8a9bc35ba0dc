//! Matrix factorization.

pub mod config;
pub mod fit;
mod fold_in;
mod gibbs;
pub mod infer;
pub mod model;
mod pattern;
pub mod solvers;
pub mod training_set;
pub mod tune;
mod update;
