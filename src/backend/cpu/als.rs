//! Conjugate gradients on each row's ridge regression, from its current value:
//!
//! ```text
//! (G + sum weight q q^T + l I) p = sum target q
//! ```
//!
//! For ratings `G` is zero and the bias is one more unknown. For clicks `G` is the other side's Gram matrix.

use fearless_simd::{Level, Simd};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::gradient::{Fit, Sums, pull};
use super::product::{ROWS, add_product};
use super::simd::{blend, dot, specialize};
use crate::backend::problem::{CONVERGED, FLAT, Ridge};
use crate::matrix::{Chunk, Dense, Entry, Sparse};

/// Longer rows are cut into pieces of this length, which threads share.
const PIECE: usize = 16_384;

/// Up to [`ROWS`] consecutive rows, with their entries.
pub struct Group<'a> {
    pub vectors: &'a mut [Chunk],
    pub biases: &'a mut [f32],
    pub matrix: &'a Sparse,
    pub first: usize,
}

impl Group<'_> {
    #[inline(always)]
    pub fn rows(&mut self) -> impl Iterator<Item = (&[Entry], (&mut [Chunk], &mut f32))> {
        let (width, matrix) = (self.vectors.len() / self.biases.len(), self.matrix);
        let weights = self.vectors.chunks_exact_mut(width).zip(self.biases.iter_mut());
        (self.first..).map(move |row| matrix.row(row)).zip(weights).take(matrix.rows() - self.first)
    }
}

/// The least-squares problems of one side.
#[derive(Clone, Copy)]
pub struct System<'a> {
    pub level: Level,
    pub fit: Fit<'a>,
    pub ridge: Ridge,
    /// `-G`, for clicks.
    pub negated_gram: Option<&'a Dense>,
    pub biased: bool,
}

/// The state of one row's iteration, apart from its vectors.
#[derive(Clone, Copy, Default)]
struct Scalars {
    residual: f32,
    direction: f32,
    /// The squared norm of the residual; zero once the row is done.
    norm: f32,
}

/// Improves a group of rows together, so that they share each load of `G`. Returns their loss beforehand.
#[simd]
pub fn solve<S: Simd>(simd: S, system: &System, group: Group, scratch: &mut Vec<Chunk>) -> f64 {
    let (mut group, width) = (group, system.fit.other.vectors.width());
    scratch.resize(3 * ROWS * width, Chunk::default());
    let (residuals, rest) = scratch.split_at_mut(ROWS * width);
    let (directions, pulls) = rest.split_at_mut(ROWS * width);
    let (mut scalars, mut loss) = ([Scalars::default(); ROWS], 0.0);

    directions[..group.vectors.len()].copy_from_slice(group.vectors);
    for pass in 0..=system.ridge.steps {
        pulls.fill(Chunk::default());
        if let Some(gram) = system.negated_gram {
            let left = std::array::from_fn(|row| bytemuck::cast_slice(&directions[row * width..][..width]));
            add_product(simd, left, gram.chunks(), width, pulls);
        }
        for (row, (entries, (p, bias))) in group.rows().enumerate() {
            let (span, state) = (row * width..(row + 1) * width, &mut scalars[row]);
            let (r, d, pulled) = (&mut residuals[span.clone()], &mut directions[span.clone()], &mut pulls[span]);
            if pass == 0 {
                loss -= f64::from(dot(simd, p, pulled));
                state.direction = *bias;
            }
            if entries.is_empty() || pass > 0 && state.norm <= CONVERGED {
                continue;
            }
            let sums =
                pull_row(system.level, entries, (d, state.direction), Fit { targets: pass == 0, ..system.fit }, pulled);
            loss += sums.loss;
            let penalties = system.ridge.penalties;
            blend(simd, 1.0, pulled, -penalties.vector.total(entries.len()), d);
            let bias_pull = sums.bias - penalties.bias.total(entries.len()) * state.direction;
            let bias_pull = if system.biased { bias_pull } else { 0.0 };

            if pass == 0 {
                r.copy_from_slice(pulled);
                d.copy_from_slice(pulled);
                *state = Scalars {
                    residual: bias_pull,
                    direction: bias_pull,
                    norm: dot(simd, r, r) + bias_pull * bias_pull,
                };
                continue;
            }
            let curvature = -(dot(simd, d, pulled) + state.direction * bias_pull);
            if curvature <= FLAT * entries.len() as f32 * (dot(simd, d, d) + state.direction * state.direction) {
                state.norm = 0.0;
                continue;
            }
            let length = state.norm / curvature;
            blend(simd, 1.0, p, length, d);
            *bias += length * state.direction;
            blend(simd, 1.0, r, length, pulled);
            state.residual += length * bias_pull;
            let norm = dot(simd, r, r) + state.residual * state.residual;
            blend(simd, norm / state.norm, d, 1.0, r);
            state.direction = norm / state.norm * state.direction + state.residual;
            state.norm = norm;
        }
    }
    loss
}

/// [`pull`] for a row of any length.
pub fn pull_row(level: Level, entries: &[Entry], row: (&[Chunk], f32), fit: Fit, sum: &mut [Chunk]) -> Sums {
    if entries.len() <= PIECE {
        return specialize!(level, row.0.len(), pull(entries, row, fit, sum));
    }
    let piece = |entries| {
        let mut part = vec![Chunk::default(); row.0.len()];
        (pull_row(level, entries, row, fit, &mut part), part)
    };
    let mut total = Sums::default();
    for (sums, part) in entries.par_chunks(PIECE).map(piece).collect::<Vec<_>>() {
        let values = bytemuck::cast_slice_mut::<_, f32>(sum).iter_mut();
        values.zip(bytemuck::cast_slice::<_, f32>(&part)).for_each(|(sum, part)| *sum += part);
        total.bias += sums.bias;
        total.loss += sums.loss;
    }
    total
}
