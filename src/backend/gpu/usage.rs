//! Counts what the host asks of a device.

use std::collections::BTreeMap;

use serde::Serialize;

use super::shader::Kernel;

/// What a GPU was asked to do.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Usage {
    /// How often the host waited for the device.
    pub waits: usize,
    /// Buffers made.
    pub allocations: usize,
    /// Bytes sent to the device.
    pub uploaded: usize,
    /// Bytes fetched from it.
    pub downloaded: usize,
    /// By the kernel's name.
    pub kernels: BTreeMap<&'static str, KernelUsage>,
}

/// What one kernel did.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct KernelUsage {
    /// How often it was launched.
    pub dispatches: usize,
    /// An estimate of the bytes that it read and wrote, through the caches or not.
    pub bytes: usize,
    /// By the device's clock, if it has one.
    pub seconds: Option<f64>,
    /// Its bytes per second over those of a large copy. Caches can take this above 1.
    pub bandwidth_share: Option<f64>,
}

impl Usage {
    /// The launches of all kernels.
    pub fn dispatches(&self) -> usize {
        self.kernels.values().map(|kernel| kernel.dispatches).sum()
    }

    pub(super) fn of(&mut self, kernel: Kernel) -> &mut KernelUsage {
        self.kernels.entry(kernel.name()).or_default()
    }
}
