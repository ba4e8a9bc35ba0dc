//! The pull of a row's entries on the row, `sum (target - weight * score) q`, and the step along it.
//!
//! For a rating the weight is 1. For a click it is `confidence * value`, and the target is one more than that.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::sgd::{AHEAD, Band};
use super::simd::{blend, dot, load, prefetch, row, store, width};
use crate::backend::problem::Step;
use crate::matrix::factors::{Factors, Scale};
use crate::matrix::{Cell, Chunk, Entry};

/// What the entries of a row are fitted to.
#[derive(Clone, Copy)]
pub struct Fit<'a> {
    pub other: &'a Factors,
    pub scale: Scale,
    pub confidence: Option<f32>,
    /// Without the targets, the pull is minus the product of the row's normal matrix with the row.
    pub targets: bool,
}

/// The scalars that go with a summed vector.
#[derive(Clone, Copy, Default)]
pub struct Sums {
    pub bias: f32,
    /// `sum |q|^2`, which bounds how sharply the loss bends.
    pub curvature: f32,
    pub loss: f64,
}

impl Fit<'_> {
    /// The pull of one entry, and its loss.
    #[inline(always)]
    fn pull(&self, entry: Entry, score: f32) -> (f32, f32) {
        match (self.confidence, self.targets) {
            (None, false) => (-score, 0.0),
            (Some(confidence), false) => (-confidence * entry.value * score, 0.0),
            (None, true) => {
                let error = self.scale.target(entry.value) - self.other.biases[entry.index as usize] - score;
                (error, error * error)
            }
            (Some(confidence), true) => {
                let weight = confidence * entry.value;
                (1.0 + weight - weight * score, (1.0 + weight) * (1.0 - score) * (1.0 - score) - score * score)
            }
        }
    }
}

/// Adds the pull of `entries` on the row `(p, bias)` to `sum`.
#[simd]
pub fn pull<S: Simd, const W: usize>(
    simd: S,
    entries: &[Entry],
    (p, bias): (&[Chunk], f32),
    fit: Fit,
    sum: &mut [Chunk],
) -> Sums {
    let (width, vectors) = (width::<W>(p.len()), &fit.other.vectors);
    let (p, sum) = (&p[..width], &mut sum[..width]);
    let (mut bias_sum, mut loss) = (0.0, 0.0);
    // Four entries at a time, so that their dot products overlap and `sum` is written once.
    let (fours, rest) = entries.as_chunks::<4>();
    for (at, four) in fours.iter().enumerate() {
        for next in fours.get(at + AHEAD / 4).into_iter().flatten() {
            prefetch(vectors.chunks(), next.index as usize * width, width);
        }
        let (mut rows, mut pulls) = ([p; 4], [0.0; 4]);
        for lane in 0..4 {
            rows[lane] = row::<W>(vectors, four[lane].index);
            let (pull, entry_loss) = fit.pull(four[lane], bias + dot(simd, p, rows[lane]));
            pulls[lane] = pull;
            loss += entry_loss;
        }
        bias_sum += (pulls[0] + pulls[1]) + (pulls[2] + pulls[3]);
        for (chunk, sum) in sum.iter_mut().enumerate() {
            let mut added = load(simd, &rows[0][chunk]) * pulls[0];
            for lane in 1..4 {
                added = load(simd, &rows[lane][chunk]).mul_add(pulls[lane], added);
            }
            store(load(simd, sum) + added, sum);
        }
    }
    for &entry in rest {
        let q = row::<W>(vectors, entry.index);
        let (pull, entry_loss) = fit.pull(entry, bias + dot(simd, p, q));
        blend(simd, 1.0, sum, pull, q);
        bias_sum += pull;
        loss += entry_loss;
    }
    Sums { bias: bias_sum, curvature: 0.0, loss: loss.into() }
}

/// `sum |q|^2` over the rows that `entries` point to.
#[simd]
pub fn curvature<S: Simd>(simd: S, entries: &[Entry], other: &Factors) -> f32 {
    let mut total = 0.0;
    for entry in entries {
        let q = other.vectors.padded(entry.index as usize);
        total += dot(simd, q, q);
    }
    total
}

/// For `per-user`: steps each cell's item at once, and adds its pull on the user to `pending`.
#[simd]
pub fn defer<S: Simd>(
    simd: S,
    cells: &[Cell],
    users: Band,
    items: Band,
    (pending, sums): (&mut [Chunk], &mut [Sums]),
    step: Step,
) -> f64 {
    let (mut users, mut items, mut total) = (users, items, 0.0);
    for cell in cells {
        let ((p, user), (q, item)) = (users.row::<0>(cell.row), items.row::<0>(cell.column));
        let error = cell.value - user.bias - item.bias - dot(simd, p, q);
        let sums = &mut sums[cell.row as usize];
        sums.bias += error;
        sums.curvature += dot(simd, q, q);
        blend(simd, 1.0, &mut pending[cell.row as usize * p.len()..][..p.len()], error, q);
        blend(simd, item.keep, q, step.rate * error, p);
        item.nudge(step.bias_rate * error);
        total += f64::from(error * error);
    }
    total
}

/// One step of a row with `entries` entries along its summed gradient.
#[simd]
pub fn descend<S: Simd>(
    simd: S,
    (p, bias): (&mut [Chunk], &mut f32),
    (pull, sums): (&[Chunk], Sums),
    entries: usize,
    step: &Step,
    biased: bool,
) {
    if entries == 0 {
        return;
    }
    let (penalty, bias_penalty) = (step.penalties.vector.total(entries), step.penalties.bias.total(entries));
    let (rate, bias_rate) = if step.relative_rate > 0.0 {
        let curvature = sums.curvature + penalty + crate::backend::problem::CURVATURE_FLOOR * entries as f32;
        (step.relative_rate / curvature, step.relative_rate / (entries as f32 + bias_penalty))
    } else {
        (step.rate, step.bias_rate)
    };
    blend(simd, 1.0 - rate * penalty, p, rate, pull);
    if biased {
        *bias += bias_rate * (sums.bias - bias_penalty * *bias);
    }
}
