//! Launches `product`, the f32 matrix product of two buffers.

use wgpu::Buffer;

use super::layout::Layout;
use super::parameters::{Operand, ProductParams};
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use super::tile::Tile;
use crate::base::error::Result;

impl Operand {
    /// The lines are `row_count` rows of a factor table, from `first_row` on.
    pub fn from_rows(layout: Layout, first_row: usize, row_count: usize) -> Self {
        let stride = 4 * layout.stride() as u32;
        Self { start: first_row as u32 * stride, line_count: row_count as u32, line_stride: stride, depth_stride: 1 }
    }

    /// The lines are the first `column_count` columns of a factor table, from `first_row` down.
    pub fn from_columns(layout: Layout, first_row: usize, column_count: usize) -> Self {
        let stride = 4 * layout.stride() as u32;
        Self { start: first_row as u32 * stride, line_count: column_count as u32, line_stride: 1, depth_stride: stride }
    }
}

/// Returns the number of tiles in an output of `row_count` x `column_count`. See `multiply_strided`.
pub fn count_tiles(tile: Tile, row_count: usize, column_count: usize) -> usize {
    row_count.div_ceil(tile.columns) * column_count.div_ceil(tile.rows)
}

/// Returns the cost of one tile of `depth` terms, in the queue's unit of 16 bytes of traffic.
pub fn estimate_tile_cost(tile: Tile, depth: usize) -> usize {
    // A GPU does about 64 multiply-adds in the time that it moves 16 bytes.
    tile.rows * tile.columns * (depth + 16) / 64
}

/// Queues the product of the buffers `[left, right, output]`.
pub fn launch_product(queue: &mut Queue, params: ProductParams, buffers: [&Buffer; 3]) -> Result<()> {
    let tile = queue.layout.get_tile();
    let tile_count = count_tiles(tile, params.left.line_count as usize, params.right.line_count as usize);
    let units = 0..tile_count * params.depth.div_ceil(params.part_depth) as usize;
    let cost = estimate_tile_cost(tile, params.part_depth as usize);
    queue.launch(Launch { kernel: Kernel::Product, params, buffers: &buffers, units, cost })
}
