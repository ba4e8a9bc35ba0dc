//! Launches `combine`, which adds up each row's partial sums in a fixed order.

use wgpu::Buffer;

use super::parameters::NoParams;
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use crate::base::error::Result;

/// Queues the sums of `row_count` rows, at `cost` for each quad. `buffers` are `[first_slots, slots, sums]`.
pub fn launch_combine(queue: &mut Queue, buffers: [&Buffer; 3], row_count: usize, cost: usize) -> Result<()> {
    let units = 0..row_count * (queue.layout.vecs() + 1);
    queue.launch(Launch { kernel: Kernel::Combine, params: NoParams::default(), buffers: &buffers, units, cost })
}
