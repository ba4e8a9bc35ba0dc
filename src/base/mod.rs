//! What everything else shares.

pub mod access;
pub mod choices;
pub mod error;
pub mod ids;
pub mod lazy;
pub mod limits;
pub mod numbers;
pub mod options;
pub mod random;
pub mod runtime;
pub mod setting;
