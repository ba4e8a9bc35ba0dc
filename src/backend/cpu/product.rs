//! Matrix products. The dense ones are all on one register tile: six rows on the left times a few chunks on the right.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::simd::{blend, load, prefetch, store};
use crate::matrix::{CHUNK, Chunk, Dense, Entry, Sparse};

pub const ROWS: usize = 6;

/// Whether there are registers for tiles wider than one chunk.
#[inline(always)]
pub fn is_wide<S: Simd>() -> bool {
    S::f32s::LEN == CHUNK
}

/// `sums + left * right[.., column..column + C]`, where `right` has rows of `width` chunks.
#[inline(always)]
pub fn tile<S: Simd, const R: usize, const C: usize>(
    simd: S,
    mut left: [&[f32]; R],
    (right, width): (&[Chunk], usize),
    column: usize,
    mut sums: [[f32x16<S>; C]; R],
) -> [[f32x16<S>; C]; R] {
    let depth = right.len() / width;
    for row in &mut left {
        *row = &row[..depth];
    }
    for (k, right) in (0..depth).zip(right.chunks_exact(width)) {
        let right = &right[column..column + C];
        for (sums, left) in sums.iter_mut().zip(left) {
            for (sum, right) in sums.iter_mut().zip(right) {
                *sum = load(simd, right).mul_add(left[k], *sum);
            }
        }
    }
    sums
}

/// `out += left * right`, where `out` has [`ROWS`] rows and both have rows of `width` chunks.
#[simd]
pub fn add_product<S: Simd>(simd: S, left: [&[f32]; ROWS], right: &[Chunk], width: usize, out: &mut [Chunk]) {
    let mut column = 0;
    while column < width {
        column += match width - column {
            4.. if is_wide::<S>() => add_tile::<S, 4>(simd, left, (right, width), column, out),
            2.. if is_wide::<S>() => add_tile::<S, 2>(simd, left, (right, width), column, out),
            _ => add_tile::<S, 1>(simd, left, (right, width), column, out),
        };
    }
}

#[inline(always)]
fn add_tile<S: Simd, const C: usize>(
    simd: S,
    left: [&[f32]; ROWS],
    right: (&[Chunk], usize),
    column: usize,
    out: &mut [Chunk],
) -> usize {
    let sums = tile(simd, left, right, column, [[f32x16::splat(simd, 0.0); C]; ROWS]);
    for (row, sums) in sums.into_iter().enumerate() {
        for (out, sum) in out[row * right.1 + column..][..C].iter_mut().zip(sums) {
            store(load(simd, out) + sum, out);
        }
    }
    C
}

/// `left * right`
pub fn product(level: Level, left: &Dense, right: &Dense) -> Dense {
    let (mut result, width) = (Dense::zeros(left.rows(), right.columns()), right.width());
    let groups = result.chunks_mut().par_chunks_mut(ROWS * width.max(1)).with_min_len(64).enumerate();
    groups.for_each_init(Vec::new, |sums, (group, out)| {
        let rows = std::array::from_fn(|at| left.row((group * ROWS + at).min(left.rows() - 1)));
        sums.clear();
        sums.resize(ROWS * width, Chunk::default());
        dispatch!(level, simd => add_product(simd, rows, right.chunks(), width, sums));
        out.copy_from_slice(&sums[..out.len()]);
    });
    result
}

/// `left^T right`. The slices do not depend on the thread count, so neither does the rounding.
pub fn cross(level: Level, left: &Dense, right: &Dense) -> Dense {
    const DEPTH: usize = 64;
    let (width, slice_rows) = (right.width().max(1), right.rows().div_ceil(32).max(1024));
    let partial = |(slice, blocks): (usize, &[Chunk])| {
        let mut sums = Dense::zeros(left.columns().next_multiple_of(ROWS), right.columns());
        let mut columns = [[0.0; DEPTH]; ROWS];
        for (block, first) in blocks.chunks(DEPTH * width).zip((slice * slice_rows..).step_by(DEPTH)) {
            for (group, out) in sums.chunks_mut().chunks_mut(ROWS * width).enumerate() {
                for k in 0..block.len() / width {
                    let row: &[f32] = &bytemuck::cast_slice(left.padded(first + k))[group * ROWS..];
                    columns.iter_mut().zip(row).for_each(|(column, &value)| column[k] = value);
                }
                let rows = columns.each_ref().map(|column| &column[..]);
                dispatch!(level, simd => add_product(simd, rows, block, width, out));
            }
        }
        sums
    };
    let mut result = Dense::zeros(left.columns(), right.columns());
    for part in right.chunks().par_chunks(slice_rows * width).enumerate().map(partial).collect::<Vec<_>>() {
        result.values_mut().iter_mut().zip(part.values()).for_each(|(sum, part)| *sum += part);
    }
    result
}

/// `left * right`
pub fn sparse_product(level: Level, left: &Sparse, right: &Dense) -> Dense {
    let mut result = Dense::zeros(left.rows(), right.columns());
    let rows = result.par_rows_mut().with_min_len(16).with_max_len(1024).enumerate();
    rows.for_each(|(row, sum)| dispatch!(level, simd => add_rows(simd, left.row(row), right, sum)));
    result
}

/// `sum += value * matrix[index]` for each of the `entries`.
#[simd]
pub fn add_rows<S: Simd>(simd: S, entries: &[Entry], matrix: &Dense, sum: &mut [Chunk]) {
    for (at, entry) in entries.iter().enumerate() {
        if let Some(later) = entries.get(at + 4) {
            prefetch(matrix.chunks(), later.index as usize * sum.len(), sum.len());
        }
        blend(simd, 1.0, sum, entry.value, matrix.padded(entry.index as usize));
    }
}
