//! A working copy of a factor table, in aligned rows and optionally in f16. See `shaders/rows/layout.wgsl`.

use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::{FactorTable, Sharding};
use super::layout::Layout;
use super::parameters::{PackParams, SgdParams, SweepParams};
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use crate::base::error::Result;

/// What the copy is for, which decides its scalars.
#[derive(Clone, Copy, PartialEq)]
pub enum Packing {
    /// Racing workers step its rows.
    Shared,
    /// It is only read, and each row is scaled into the range of f16.
    Scaled,
}

/// It is sharded as its factor table is. Every launch must come from a queue with the layout that it was made for.
pub struct PackedTable {
    pub shards: Vec<Buffer>,
    packing: Packing,
}

impl PackedTable {
    pub fn new(gpu: &Gpu, label: &str, layout: Layout, sharding: Sharding, packing: Packing) -> Result<Self> {
        let allocate = |shard| gpu.storage(label, sharding.rows_in(shard) * layout.get_packed_row_bytes());
        Ok(Self { shards: (0..sharding.shards()).map(allocate).collect::<Result<_>>()?, packing })
    }

    /// Queues a copy of all rows of `source`.
    pub fn pack(&self, queue: &mut Queue, source: &FactorTable) -> Result<()> {
        for (shard, (packed, rows)) in self.shards.iter().zip(&source.shards).enumerate() {
            launch_pack(queue, self.packing, [packed, rows, rows], source.sharding.rows_in(shard), 0)?;
        }
        Ok(())
    }

    /// Queues the copy of shared rows back into `target`, which also sets their boosts within the limits of `params`.
    pub fn unpack(&self, queue: &mut Queue, target: &FactorTable, params: SgdParams) -> Result<()> {
        for (shard, (packed, rows)) in self.shards.iter().zip(&target.shards).enumerate() {
            let row_count = target.sharding.rows_in(shard);
            let sweep = SweepParams { other_row_count: row_count as u32, ..Default::default() };
            let params = SgdParams { sweep, ..params };
            let cost = 2 * queue.layout.stride();
            queue.launch(Launch {
                kernel: Kernel::Unpack,
                params,
                buffers: &[packed, rows],
                units: 0..row_count,
                cost,
            })?;
        }
        Ok(())
    }
}

fn launch_pack(
    queue: &mut Queue,
    packing: Packing,
    buffers: [&Buffer; 3],
    row_count: usize,
    source_stride: usize,
) -> Result<()> {
    let is_scaled = (packing == Packing::Scaled).into();
    let params = PackParams { row_count: row_count as u32, source_stride: source_stride as u32, is_scaled };
    let cost = 2 * queue.layout.stride();
    queue.launch(Launch { kernel: Kernel::Pack, params, buffers: &buffers, units: 0..row_count, cost })
}

/// Queues a scaled copy of some rows. `buffers` are the target, a shard of a factor table, and the `row_count` indices of
/// the rows, which are `index_stride` words apart.
pub fn launch_scaled_gather(
    queue: &mut Queue,
    buffers: [&Buffer; 3],
    row_count: usize,
    index_stride: usize,
) -> Result<()> {
    launch_pack(queue, Packing::Scaled, buffers, row_count, index_stride)
}
