//! The seam between models and devices, and the kernels on each side of it.

pub mod batch;
pub mod calibration;
pub mod cpu;
pub mod device;
pub mod fm;
pub mod gpu;
pub mod heads;
pub mod neighbours;
pub mod packed;
pub mod problem;
pub mod regression;
pub mod resident;
pub mod search;
pub mod solve;
pub mod spectrum;
pub mod traits;
pub mod work;
