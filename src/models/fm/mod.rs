//! Feature models: linear, `poly2` and factorization machines.

pub mod config;
mod file;
pub mod fit;
mod importance;
pub mod model;
pub mod tune;
