//! One AdaGrad step for each feature of a batch, and for each weight of a head, along the sum over the slices.

use std::ops::Range;

use fearless_simd::{Level, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::slice::Worker;
use crate::backend::batch::Slices;
use crate::backend::cpu::simd::{load, prefetch, row, specialize, store, width};
use crate::backend::fm::{Adagrad, FIRST_SQUARE, FmProblem, FmState, HEAD_FADE, HEAD_FIRST_SQUARE, HEAD_RATE};
use crate::matrix::{Chunk, Dense};

/// Features, and weights of a head, that are worth handing to another thread.
const FEATURES: usize = 256;
const WEIGHTS: usize = 4096;

/// A batch whose slices have been run.
#[derive(Clone, Copy)]
pub struct Pulled<'a> {
    pub level: Level,
    pub problem: FmProblem<'a>,
    pub slices: &'a Slices,
    pub workers: &'a [Worker],
    pub masks: &'a Dense,
    pub step: Adagrad,
}

/// The features from `first` on, with their weights and their sums of squared gradients.
struct Share<'a> {
    first: usize,
    vectors: [&'a mut [Chunk]; 2],
    biases: [&'a mut [f32]; 2],
}

#[inline(always)]
fn step_bias(weight: &mut f32, square: &mut f32, gradient: f32, rate: f32) {
    *square += gradient * gradient;
    *weight += rate * gradient / (FIRST_SQUARE + *square).sqrt();
}

impl Pulled<'_> {
    /// `errors` is the sum of all of them, which is the pull on the intercept.
    pub fn step(&self, FmState { weights, squares }: &mut FmState, errors: f32) {
        let (features, sums, last) = (&mut weights.features, &mut squares.features, self.problem.shape.intercept());
        step_bias(&mut features.biases[last], &mut sums.biases[last], errors, self.step.rate);
        let vectors = [features.vectors.chunks_mut(), sums.vectors.chunks_mut()];
        self.step_features(
            0..self.slices.features.len(),
            Share { first: 0, vectors, biases: [&mut features.biases, &mut sums.biases] },
        );
        let parts = weights.head.par_chunks_mut(WEIGHTS).zip(squares.head.par_chunks_mut(WEIGHTS)).enumerate();
        parts.for_each(|(part, (weights, squares))| {
            fearless_simd::dispatch!(self.level, simd => step_head(simd, self, part * WEIGHTS, weights, squares))
        });
    }

    /// Steps the batch's features numbered in `numbers`, halving the range while it is worth another thread.
    fn step_features(&self, numbers: Range<usize>, share: Share) {
        let width = self.masks.width();
        if numbers.len() < 2 * FEATURES.max(self.slices.features.len() / 32) {
            return specialize!(self.level, width, step_share(self, numbers, share));
        }
        let middle = numbers.start.midpoint(numbers.end);
        let first = self.slices.features[middle][0] as usize;
        let [(v0, v1), (s0, s1)] = share.vectors.map(|rows| rows.split_at_mut((first - share.first) * width));
        let [(b0, b1), (t0, t1)] = share.biases.map(|rows| rows.split_at_mut(first - share.first));
        rayon::join(
            || {
                self.step_features(
                    numbers.start..middle,
                    Share { first: share.first, vectors: [v0, s0], biases: [b0, t0] },
                )
            },
            || self.step_features(middle..numbers.end, Share { first, vectors: [v1, s1], biases: [b1, t1] }),
        );
    }
}

#[simd]
fn step_share<S: Simd, const W: usize>(simd: S, pulled: &Pulled, numbers: Range<usize>, share: Share) {
    let Pulled {
        problem: FmProblem { shape, counts, .. },
        slices: Slices { features, starts, places, .. },
        workers,
        masks,
        step,
        ..
    } = *pulled;
    let Share { first, vectors: [vectors, squares], biases: [biases, bias_squares] } = share;
    let width = width::<W>(masks.width());
    for number in numbers {
        if let Some(&[next, _]) = features.get(number + 4) {
            prefetch(vectors, (next as usize - first) * width, width);
            prefetch(squares, (next as usize - first) * width, width);
        }
        let ([feature, rows], places) =
            (features[number], &places[starts[number] as usize..starts[number + 1] as usize]);
        let (local, mut pull, mut own) = (feature as usize - first, 0.0, 0.0);
        for &[slice, index] in places {
            // Another core may have written them.
            let pulls = &workers[slice as usize].pulls;
            prefetch(&pulls.vectors, index as usize * width + 8 + width, width);
            (pull, own) = (pull + pulls.scalars[index as usize][0], own + pulls.scalars[index as usize][1]);
        }
        let penalty = rows as f32 * step.penalty.share(counts[feature as usize] as usize);
        let gradient = pull - penalty * biases[local];
        step_bias(&mut biases[local], &mut bias_squares[local], gradient, step.rate);

        let rows = vectors[local * width..][..width].iter_mut().zip(&mut squares[local * width..][..width]);
        for (chunk, ((v, square), mask)) in rows.zip(row::<W>(masks, shape.field_of[feature as usize])).enumerate() {
            let mut gradient: f32x16<S> = -load(simd, mask).mul_add(own, penalty) * load(simd, v);
            for &[slice, index] in places {
                gradient += load(simd, &workers[slice as usize].pulls.vectors[index as usize * width + chunk]);
            }
            let sum = gradient.mul_add(gradient, load(simd, square));
            store(sum, square);
            store(load(simd, v) + gradient * step.rate / (sum + FIRST_SQUARE).sqrt(), v);
        }
    }
}

#[simd]
fn step_head<S: Simd>(_simd: S, pulled: &Pulled, first: usize, weights: &mut [f32], squares: &mut [f32]) {
    let (mut gradients, rate) = ([0.0; WEIGHTS], HEAD_RATE * pulled.step.rate);
    for worker in pulled.workers {
        gradients.iter_mut().zip(&worker.head.gradients[first..]).for_each(|(sum, part)| *sum += part);
    }
    for ((weight, square), gradient) in weights.iter_mut().zip(squares).zip(gradients) {
        *square = HEAD_FADE * *square + gradient * gradient;
        *weight += rate * gradient / (HEAD_FIRST_SQUARE + *square).sqrt();
    }
}
