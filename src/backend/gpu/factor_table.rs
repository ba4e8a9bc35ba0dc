//! One side's rows on the device, in as many shards as the binding limit asks for.

use rayon::prelude::*;
use wgpu::Buffer;

use super::context::Gpu;
use super::layout::Layout;
use super::queue::Queue;
use crate::base::error::Result;
use crate::matrix::Dense;
use crate::matrix::factors::Factors;

/// Which shard holds each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sharding {
    pub rows: usize,
    /// The most rows in a shard.
    pub capacity: usize,
    /// Rows are dealt out in turn, which makes each shard a fair sample. Otherwise a shard is a range.
    pub dealt: bool,
}

impl Sharding {
    /// Ranges of rows of so many bytes each, as long as a buffer may be.
    pub fn fitting(gpu: &Gpu, rows: usize, bytes: usize) -> Self {
        Self { rows, capacity: (gpu.binding() / bytes).max(1), dealt: false }
    }

    pub fn shards(self) -> usize {
        self.rows.div_ceil(self.capacity).max(1)
    }

    pub fn rows_in(self, shard: usize) -> usize {
        if self.dealt {
            (self.rows - shard).div_ceil(self.shards())
        } else {
            self.capacity.min(self.rows - shard * self.capacity)
        }
    }

    /// A row's shard, and its index there.
    pub fn locate(self, row: u32) -> (usize, u32) {
        let (shards, capacity) = (self.shards() as u32, self.capacity as u32);
        if self.dealt { ((row % shards) as usize, row / shards) } else { ((row / capacity) as usize, row % capacity) }
    }

    fn row(self, shard: usize, index: usize) -> usize {
        if self.dealt { index * self.shards() + shard } else { shard * self.capacity + index }
    }
}

/// Vectors and biases in f32, as `shaders/rows/layout.wgsl` describes them.
#[derive(Clone)]
pub struct FactorTable {
    pub sharding: Sharding,
    pub shards: Vec<Buffer>,
    pub layout: Layout,
}

impl FactorTable {
    /// Allocates a table of zeros.
    pub fn new(gpu: &Gpu, label: &str, layout: Layout, sharding: Sharding) -> Result<Self> {
        let allocate = |shard| gpu.storage(label, sharding.rows_in(shard) * layout.row_bytes());
        Ok(Self { sharding, shards: (0..sharding.shards()).map(allocate).collect::<Result<_>>()?, layout })
    }

    /// Allocates `rows` of zeros, in shards that are as large as can be.
    pub fn plain(gpu: &Gpu, label: &str, layout: Layout, rows: usize) -> Result<Self> {
        Self::new(gpu, label, layout, Sharding::fitting(gpu, rows, layout.row_bytes()))
    }

    /// Uploads `factors` into a new table.
    pub fn upload(gpu: &Gpu, label: &str, factors: &Factors) -> Result<Self> {
        let table = Self::plain(gpu, label, gpu.layout(factors.vectors.columns()), factors.rows())?;
        table.write(gpu, factors, &[])?;
        Ok(table)
    }

    /// The first `rows` of one buffer.
    pub fn of(buffer: Buffer, layout: Layout, rows: usize) -> Self {
        Self { sharding: Sharding { rows, capacity: rows.max(1), dealt: false }, shards: vec![buffer], layout }
    }

    /// Allocates zeros in the same shape.
    pub fn alike(&self, gpu: &Gpu, label: &str) -> Result<Self> {
        Self::new(gpu, label, self.layout, self.sharding)
    }

    pub fn copy_to(&self, target: &Self, queue: &mut Queue) -> Result<()> {
        self.shards.iter().zip(&target.shards).try_for_each(|(source, target)| queue.copy(source, target))
    }

    /// `counts` has each row's number of entries; it may be empty where no kernel steps the rows.
    pub fn write(&self, gpu: &Gpu, side: &Factors, counts: &[u32]) -> Result<()> {
        self.write_rows(gpu, &side.vectors, &side.biases, counts)
    }

    /// The same, where the `biases` may be empty too.
    pub fn write_rows(&self, gpu: &Gpu, vectors: &Dense, biases: &[f32], counts: &[u32]) -> Result<()> {
        let row_length = 4 * self.layout.stride();
        let bias_offset = 4 * self.layout.vecs();
        for (shard, buffer) in self.shards.iter().enumerate() {
            gpu.write_rows(buffer, self.sharding.rows_in(shard), row_length, |first, block: &mut [f32]| {
                for (stored, index) in block.chunks_mut(row_length).zip(first..) {
                    let row = self.sharding.row(shard, index);
                    stored[..vectors.columns()].copy_from_slice(vectors.row(row));
                    stored[bias_offset] = biases.get(row).copied().unwrap_or(0.0);
                    stored[bias_offset + 4] = counts.get(row).map_or(0.0, |&count| count as f32);
                }
            })?;
        }
        Ok(())
    }

    pub fn read(&self, gpu: &Gpu) -> Result<Factors> {
        let row_length = 4 * self.layout.stride();
        let bias_offset = 4 * self.layout.vecs();
        let factors = self.layout.factors;
        let mut side = Factors::zeros(self.sharding.rows, factors);
        let step = if self.sharding.dealt { self.shards.len() } else { 1 };
        for (shard, buffer) in self.shards.iter().enumerate() {
            gpu.read_rows(buffer, self.sharding.rows_in(shard), row_length, |first, piece: &[f32]| {
                let first = self.sharding.row(shard, first);
                for (bias, stored) in side.biases[first..].iter_mut().step_by(step).zip(piece.chunks(row_length)) {
                    *bias = stored[bias_offset];
                }
                let width = side.vectors.width();
                let rows = side.vectors.chunks_mut()[first * width..].par_chunks_mut(width.max(1)).step_by(step);
                rows.zip(piece.par_chunks(row_length)).with_min_len(256).for_each(|(row, stored)| {
                    bytemuck::cast_slice_mut(row)[..factors].copy_from_slice(&stored[..factors]);
                });
            })?;
        }
        Ok(side)
    }
}
