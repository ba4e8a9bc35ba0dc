//! Times kernels by the device's own clock.

use wgpu::{Buffer, BufferUsages};

use super::context::Gpu;
use super::shader::Kernel;
use crate::base::error::Result;

/// A timestamp before and after each dispatch of one submission.
pub struct Stopwatch {
    kernels: Vec<Kernel>,
    queries: wgpu::QuerySet,
    ticks: Buffer,
}

impl Stopwatch {
    pub fn new(gpu: &Gpu, kernels: Vec<Kernel>) -> Result<Self> {
        let count = 2 * kernels.len();
        let descriptor = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: count as u32 };
        let queries = gpu.scoped(|| gpu.device.create_query_set(&descriptor))?;
        let ticks = gpu.buffer("timestamps", 8 * count, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?;
        Ok(Self { kernels, queries, ticks })
    }

    pub fn around(&self, dispatch: usize) -> wgpu::ComputePassTimestampWrites<'_> {
        wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(2 * dispatch as u32),
            end_of_pass_write_index: Some(2 * dispatch as u32 + 1),
        }
    }

    /// Adds the times to the device's usage. The dispatches must have been submitted.
    pub fn record(self, gpu: &Gpu) -> Result<()> {
        gpu.submit(|encoder| encoder.resolve_query_set(&self.queries, 0..self.queries.count(), &self.ticks, 0))?;
        let mut spans = vec![[0u64; 2]; self.kernels.len()];
        gpu.read(&self.ticks, &mut spans)?;
        let period = 1e-9 * f64::from(gpu.queue.get_timestamp_period());
        for (kernel, [start, end]) in self.kernels.into_iter().zip(spans) {
            *gpu.usage().of(kernel).seconds.get_or_insert(0.0) += period * end.saturating_sub(start) as f64;
        }
        Ok(())
    }
}
