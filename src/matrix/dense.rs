//! A dense matrix whose rows are whole cache lines.

use std::borrow::Cow;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use super::memory;

/// Numbers in a [`Chunk`].
pub(crate) const CHUNK: usize = 16;

/// One cache line, and one vector of the widest SIMD level.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Chunk(pub [f32; CHUNK]);

/// Row-major. Rows are padded with zeros to whole chunks, so kernels need no remainder loop.
#[derive(Debug, PartialEq)]
pub(crate) struct Dense {
    rows: usize,
    columns: usize,
    chunks: Vec<Chunk>,
}

impl Clone for Dense {
    fn clone(&self) -> Self {
        Self { chunks: memory::copied(&self.chunks), ..*self }
    }
}

impl Dense {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        Self { rows, columns, chunks: memory::zeroed(rows * columns.div_ceil(CHUNK)) }
    }

    /// Fills the rows in parallel; `fill` gets a row's index and its zeroed values.
    pub fn from_rows(rows: usize, columns: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Self {
        let mut matrix = Self::zeros(rows, columns);
        let rows = matrix.par_rows_mut().with_min_len(1024).enumerate();
        rows.for_each(|(index, row)| fill(index, &mut bytemuck::cast_slice_mut(row)[..columns]));
        matrix
    }

    pub fn bytes_for(rows: usize, columns: usize) -> u128 {
        rows as u128 * (columns.div_ceil(CHUNK) * size_of::<Chunk>()) as u128
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Chunks in a row.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.columns.div_ceil(CHUNK)
    }

    #[inline(always)]
    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn chunks_mut(&mut self) -> &mut [Chunk] {
        &mut self.chunks
    }

    /// A row with its padding.
    #[inline(always)]
    pub fn padded(&self, row: usize) -> &[Chunk] {
        &self.chunks[row * self.width()..][..self.width()]
    }

    pub fn row(&self, row: usize) -> &[f32] {
        &bytemuck::cast_slice(self.padded(row))[..self.columns]
    }

    pub fn row_mut(&mut self, row: usize) -> &mut [f32] {
        let start = row * self.width();
        &mut bytemuck::cast_slice_mut(&mut self.chunks[start..])[..self.columns]
    }

    pub fn par_rows_mut(&mut self) -> rayon::slice::ChunksExactMut<'_, Chunk> {
        let width = self.width().max(1);
        self.chunks.par_chunks_exact_mut(width)
    }

    /// Every number, padding included.
    pub fn values(&self) -> &[f32] {
        bytemuck::cast_slice(&self.chunks)
    }

    pub fn values_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.chunks)
    }

    /// Row-major numbers without the padding.
    pub fn packed(&self) -> Cow<'_, [f32]> {
        if self.columns.is_multiple_of(CHUNK) {
            return Cow::Borrowed(self.values());
        }
        let mut packed = memory::with_room(self.rows * self.columns);
        (0..self.rows).for_each(|row| packed.extend_from_slice(self.row(row)));
        Cow::Owned(packed)
    }

    pub fn is_finite(&self) -> bool {
        self.values().par_chunks(1 << 16).all(|run| run.iter().fold(true, |all, x| all & x.is_finite()))
    }

    /// The given rows, in the given order.
    pub fn select(&self, rows: &[u32]) -> Self {
        Self::from_rows(rows.len(), self.columns, |at, row| row.copy_from_slice(self.row(rows[at] as usize)))
    }
}
