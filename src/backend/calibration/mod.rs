//! Measures an adapter beside the CPU, once, and decides from that where each job runs.

pub mod cache;
pub mod choice;
mod jobs;
pub mod measure;
pub mod samples;
pub mod settings;
