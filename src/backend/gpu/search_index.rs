//! The candidates of a top-N search on the device.

use std::sync::Arc;

use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::FactorTable;
use super::packed_table::PackedTable;
use crate::base::error::Result;

pub struct SearchIndex {
    /// Its shards must be ranges of rows.
    pub table: Arc<FactorTable>,
    /// The same rows in f16, for a search on cooperative matrices.
    pub packed: Option<Arc<PackedTable>>,
    /// For each shard, a bit for each row that may be listed. `None` if all may.
    pub filter: Option<Vec<Buffer>>,
}

/// Uploads `allowed`, which has an element for each row of `table`, as the filter of an index.
pub fn upload_filter(gpu: &Gpu, table: &FactorTable, allowed: &[bool]) -> Result<Vec<Buffer>> {
    let pack_word = |flags: &[bool]| flags.iter().rev().fold(0u32, |word, &flag| word << 1 | u32::from(flag));
    let upload_shard = |flags: &[bool]| gpu.upload("filter", &flags.chunks(32).map(pack_word).collect::<Vec<_>>());
    allowed.chunks(table.sharding.capacity).map(upload_shard).collect()
}
