//! The product `left^T right` of two tables with the same rows. With one table on both sides it is the Gram matrix.

use wgpu::Buffer;

use super::combine::launch_combine;
use super::context::Gpu;
use super::factor_table::FactorTable;
use super::layout::Layout;
use super::parameters::{Operand, ProductParams};
use super::product::launch_product;
use super::queue::Queue;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::Dense;
use crate::matrix::factors::Factors;

/// The most rows that a workgroup sums in one dispatch.
const MAX_PART_DEPTH: usize = 4096;

/// The buffers of a product. The rows are cut into parts, whose partial products are added in a fixed order.
pub struct CrossProduct {
    /// A row for each column of the left table, laid out as the right table's rows are.
    pub result: Buffer,
    partial_products: Buffer,
    /// Where each result row's partial products start.
    first_slots: Buffer,
    /// The leading columns of each table that take part. Column `4 * Layout::vecs` is the bias.
    left_columns: usize,
    right_columns: usize,
    part_count: usize,
}

impl CrossProduct {
    /// For tables of `row_count` rows, of which the right one has `layout`.
    pub fn new(gpu: &Gpu, layout: Layout, row_count: usize, left_columns: usize, right_columns: usize) -> Result<Self> {
        let result_bytes = left_columns * layout.row_bytes();
        let part_count = (row_count / 128).min(gpu.binding().min(32 << 20) / result_bytes).clamp(1, 256);
        let first_slots: Vec<u32> = (0..=left_columns).map(|row| (row * part_count) as u32).collect();
        Ok(Self {
            result: gpu.storage("cross product", result_bytes)?,
            partial_products: gpu.storage("partial cross products", part_count * result_bytes)?,
            first_slots: gpu.upload("first slots", &first_slots)?,
            left_columns,
            right_columns,
            part_count,
        })
    }

    /// For the Gram matrix of a table's vectors.
    pub fn for_gram(gpu: &Gpu, layout: Layout, row_count: usize) -> Result<Self> {
        Self::new(gpu, layout, row_count, layout.factors, layout.factors)
    }

    /// Sets the result to a `product` that the host has.
    pub fn write(&self, queue: &Queue, product: &Dense) -> Result<()> {
        FactorTable::of(self.result.clone(), queue.layout, product.rows()).write_rows(&queue.gpu, product, &[], &[])
    }

    pub fn launch(&self, queue: &mut Queue, left: &FactorTable, right: &FactorTable) -> Result<()> {
        let row_stride = 4 * queue.layout.stride();
        queue.clear(&self.partial_products)?;
        for (shard, (left_shard, right_shard)) in left.shards.iter().zip(&right.shards).enumerate() {
            let row_count = right.sharding.rows_in(shard);
            for first_row in (0..row_count).step_by(self.part_count * MAX_PART_DEPTH) {
                let depth = (row_count - first_row).min(self.part_count * MAX_PART_DEPTH);
                let params = ProductParams {
                    left: Operand::from_columns(left.layout, first_row, self.left_columns),
                    right: Operand::from_columns(right.layout, first_row, self.right_columns),
                    depth: depth as u32,
                    part_depth: depth.div_ceil(self.part_count) as u32,
                    output_row_stride: (self.part_count * row_stride) as u32,
                    output_part_stride: row_stride as u32,
                    accumulates: 1,
                };
                launch_product(queue, params, [left_shard, right_shard, &self.partial_products])?;
            }
        }
        let buffers = [&self.first_slots, &self.partial_products, &self.result];
        launch_combine(queue, buffers, self.left_columns, self.part_count)
    }

    /// Downloads the result. The queue must have finished.
    pub fn read(&self, queue: &Queue) -> Result<Factors> {
        FactorTable::of(self.result.clone(), queue.layout, self.left_columns).read(&queue.gpu)
    }
}

/// Returns `vectors^T vectors`.
pub fn compute_gram(gpu: &Gpu, vectors: &Dense, cancel: &Cancel) -> Result<Dense> {
    let layout = gpu.layout(vectors.columns());
    let mut queue = Queue::new(gpu, layout)?;
    queue.cancel = cancel.clone();
    let table = FactorTable::plain(gpu, "vectors", layout, vectors.rows())?;
    table.write_rows(gpu, vectors, &[], &[])?;
    let product = CrossProduct::for_gram(gpu, layout, vectors.rows())?;
    product.launch(&mut queue, &table, &table)?;
    queue.finish()?;
    Ok(product.read(&queue)?.vectors)
}
