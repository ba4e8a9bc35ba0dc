//! `score = b_u + b_i + p_u . q_i`. An unknown user or item adds nothing.

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::simd::{dot, prefetch, row, specialize, width};
use crate::matrix::factors::{Factors, Sides};
use crate::matrix::{Cell, Chunk, Dense};

const BATCH: usize = 4096;

pub fn scores(level: Level, weights: Sides<&Factors>, pairs: &[Cell]) -> Vec<f32> {
    let mut scores = vec![0.0; pairs.len()];
    let batches = pairs.par_chunks(BATCH).zip(scores.par_chunks_mut(BATCH));
    batches.for_each(|(pairs, scores)| dispatch!(level, simd => score(simd, &weights, pairs, scores)));
    scores
}

#[simd]
fn score<S: Simd>(simd: S, weights: &Sides<&Factors>, pairs: &[Cell], scores: &mut [f32]) {
    let (users, items) = (weights.users, weights.items);
    for (pair, score) in pairs.iter().zip(scores) {
        let (user, item) = (pair.row as usize, pair.column as usize);
        *score = match (users.biases.get(user), items.biases.get(item)) {
            (Some(a), Some(b)) => a + b + dot(simd, users.vectors.padded(user), items.vectors.padded(item)),
            (a, b) => a.or(b).copied().unwrap_or(0.0),
        };
    }
}

pub fn products(level: Level, vector: &[Chunk], matrix: &Dense, rows: &[u32], out: &mut [f32]) {
    specialize!(level, vector.len(), products_of(vector, matrix, rows, out));
}

#[simd]
fn products_of<S: Simd, const W: usize>(simd: S, vector: &[Chunk], matrix: &Dense, rows: &[u32], out: &mut [f32]) {
    let width = width::<W>(vector.len());
    for (at, (&index, out)) in rows.iter().zip(out).enumerate() {
        if let Some(&later) = rows.get(at + 6) {
            prefetch(matrix.chunks(), later as usize * width, width);
        }
        *out = dot(simd, &vector[..width], row::<W>(matrix, index));
    }
}
