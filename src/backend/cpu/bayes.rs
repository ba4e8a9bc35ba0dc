//! Gibbs sampling of a row, one coordinate `x` at a time. With residuals `e`, the other side's values `q` for
//! that coordinate, noise precision `a` and the prior `N(m, 1 / l)`:
//!
//! ```text
//! h = l + a sum q^2        x ~ N(x + (a sum e q - l (x - m)) / h, 1 / h)
//! ```

use fearless_simd::{Level, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::product::cross;
use super::sgd::AHEAD;
use super::simd::{blend, dot, load, prefetch, store};
use crate::backend::problem::{Moments, Prior};
use crate::matrix::factors::{Factors, Scale};
use crate::matrix::{CHUNK, Chunk, Dense, Entry};

/// What is fixed while one side is drawn.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub other: &'a Factors,
    pub prior: &'a Prior,
    /// Of each row's prior.
    pub means: &'a Factors,
    pub scale: Scale,
    pub biased: bool,
}

/// A normal distribution.
struct Normal {
    mean: f32,
    precision: f32,
}

pub fn moments(level: Level, covariates: &Dense, side: &Factors) -> Moments {
    let mut squares = vec![0.0; 1 + side.vectors.columns()];
    for (row, bias) in side.biases.iter().enumerate() {
        squares[0] += f64::from(bias * bias);
        squares[1..].iter_mut().zip(side.vectors.row(row)).for_each(|(sum, x)| *sum += f64::from(x * x));
    }
    let products = side.mapped(|weights| cross(level, covariates, weights));
    Moments { products, squares: squares.into_iter().map(|sum| sum as f32).collect() }
}

/// Draws a row, and returns its squared error afterwards.
#[simd]
pub fn draw<S: Simd>(
    simd: S,
    entries: &[Entry],
    (p, bias): (&mut [Chunk], &mut f32),
    given: &Given,
    row: usize,
    scratch: &mut Vec<Chunk>,
) -> f64 {
    if entries.is_empty() {
        return 0.0;
    }
    let (other, prior, key) = (given.other, given.prior, given.prior.key.with(row as u32));
    let normal = |at: usize| Normal { mean: given.means.coordinate(row, at), precision: prior.precisions[at] };
    let length = entries.len().div_ceil(CHUNK);
    if scratch.len() < length * (1 + CHUNK) {
        scratch.resize(length * (1 + CHUNK), Chunk::default());
    }
    let (residuals, columns) = scratch.split_at_mut(length);

    residuals[length - 1] = Chunk::default();
    let errors = &mut bytemuck::cast_slice_mut::<_, f32>(residuals)[..entries.len()];
    let mut sum = 0.0;
    for (at, (error, entry)) in errors.iter_mut().zip(entries).enumerate() {
        if let Some(next) = entries.get(at + AHEAD) {
            prefetch(other.vectors.chunks(), next.index as usize * p.len(), p.len());
        }
        let index = entry.index as usize;
        *error =
            given.scale.target(entry.value) - other.biases[index] - *bias - dot(simd, p, other.vectors.padded(index));
        sum += *error;
    }
    if given.biased {
        let change = change(*bias, (sum, entries.len() as f32), normal(0), prior.noise, key.with(0).normal());
        *bias += change;
        errors.iter_mut().for_each(|error| *error -= change);
    }

    for (chunk, p) in p.iter_mut().enumerate() {
        gather(simd, entries, other, chunk, columns);
        let mut noise = [0.0; CHUNK];
        for (lane, noise) in noise.iter_mut().enumerate() {
            *noise = key.with((1 + chunk * CHUNK + lane) as u32).normal();
        }
        for (lane, (q, at)) in
            columns.chunks_exact(length).take(CHUNK).zip(1 + chunk * CHUNK..prior.precisions.len()).enumerate()
        {
            let change = change(p.0[lane], sums(simd, residuals, q), normal(at), prior.noise, noise[lane]);
            p.0[lane] += change;
            blend(simd, 1.0, residuals, -change, q);
        }
    }
    dot(simd, residuals, residuals).into()
}

#[inline(always)]
fn change(value: f32, (pull, curvature): (f32, f32), prior: Normal, noise: f32, draw: f32) -> f32 {
    let variance = 1.0 / (prior.precision + noise * curvature);
    (noise * pull - prior.precision * (value - prior.mean)) * variance + draw * variance.sqrt()
}

/// `(sum e q, sum q^2)`
#[inline(always)]
fn sums<S: Simd>(simd: S, residuals: &[Chunk], q: &[Chunk]) -> (f32, f32) {
    let (mut pull, mut curvature) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
    for (e, q) in residuals.iter().zip(q) {
        let q = load(simd, q);
        pull += load(simd, e) * q;
        curvature += q * q;
    }
    (pull.reduce_sum(), curvature.reduce_sum())
}

/// Copies one chunk of each entry's row into `columns`, transposed: a run of values per factor.
#[inline(always)]
fn gather<S: Simd>(simd: S, entries: &[Entry], other: &Factors, chunk: usize, columns: &mut [Chunk]) {
    let length = entries.len().div_ceil(CHUNK);
    for (at, entries) in entries.chunks(CHUNK).enumerate() {
        let mut square = [f32x16::splat(simd, 0.0); CHUNK];
        for (lane, row) in square.iter_mut().enumerate() {
            if let Some(entry) = entries.get(lane) {
                *row = load(simd, &other.vectors.chunks()[entry.index as usize * other.vectors.width() + chunk]);
            }
        }
        // Four perfect shuffles transpose a square of sixteen.
        for _ in 0..4 {
            let rows = square;
            for pair in 0..CHUNK / 2 {
                (square[2 * pair], square[2 * pair + 1]) = rows[pair].interleave(rows[pair + CHUNK / 2]);
            }
        }
        for (factor, values) in square.into_iter().enumerate() {
            store(values, &mut columns[factor * length + at]);
        }
    }
}
