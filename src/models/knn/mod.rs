//! Neighbourhood models, whose tables also serve the blend.

pub mod config;
pub mod model;
mod ratings;
pub mod similar;
pub mod tables;
