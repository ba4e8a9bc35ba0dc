//! What a machine has, whether its kernels compute correctly, and how fast they run.

mod bench;
pub(crate) mod cases;
pub(crate) mod check;

pub use crate::backend::calibration::choice::{Calibration, Machine, Measured, Speed};
pub use crate::backend::gpu::{AdapterInfo, Bandwidth, KernelUsage, Usage};
pub use crate::backend::work::Family;
pub use bench::{Benchmark, Report, Timing};
pub use check::{Check, check};

use crate::backend::cpu::Cpu;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::Runtime;

/// The machine's GPUs, the best first.
pub fn adapters() -> Vec<AdapterInfo> {
    crate::backend::gpu::adapters().into_iter().map(|adapter| adapter.info).collect()
}

/// Returns a notice, with the likely fix, if the machine has no hardware adapter.
pub fn describe_missing_gpu() -> Option<String> {
    crate::backend::gpu::describe_missing_gpu(&crate::backend::gpu::adapters())
}

/// Times the GPU that `runtime` names, or the best one, beside the CPU, and keeps the result for later jobs.
///
/// The first large job on an adapter does the same by itself.
pub fn tune(runtime: &Runtime) -> Result<Calibration> {
    crate::backend::device::calibrate(runtime)
}

/// The CPU's instruction set and the number of threads that `runtime` uses.
pub fn cpu(runtime: &Runtime) -> Result<String> {
    runtime.install(|| Ok(Cpu::new().name()))
}
