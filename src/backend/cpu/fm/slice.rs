//! One slice of a batch: scores its rows, and sums the pull of their errors.

use fearless_simd::Level;

use super::head::{Block, Workspace};
use super::pairs::{Pulls, Tables, View, scatter, score};
use crate::backend::batch::{Batch, Label, Slice, Slot};
use crate::backend::cpu::simd::{exp, specialize};
use crate::backend::fm::{FmProblem, FmWeights};
use crate::backend::heads::program::{Dropout, Program};
use crate::base::random::ln;
use crate::matrix::{Chunk, memory};

/// The most rows whose contexts are held at once.
const RUN: usize = 64;

/// What all slices of a batch share.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub level: Level,
    pub problem: FmProblem<'a>,
    pub tables: &'a Tables,
    pub program: Option<&'a Program>,
    pub weights: &'a FmWeights,
    pub batch: &'a Batch,
    pub slots: &'a [Slot],
    pub dropout: Dropout,
}

/// How many rows' contexts suit the nearest cache. A context grows with the square of the fields.
pub fn run_length(tables: &Tables) -> usize {
    (512 / tables.masks.chunks().len().max(1)).clamp(1, RUN)
}

/// Turns scores into weighted errors, and returns their loss and their sum.
#[inline(always)]
fn judge(scores: &mut [f32], labels: &[Label], logistic: bool) -> [f64; 2] {
    let (mut loss, mut sum) = (0.0, 0.0);
    for (scores, labels) in scores.chunks_mut(RUN).zip(labels.chunks(RUN)) {
        let mut losses = [0.0; RUN];
        for ((score, label), loss) in scores.iter_mut().zip(labels).zip(&mut losses) {
            let error = label.value - if logistic { 1.0 / (1.0 + exp(-*score)) } else { *score };
            *loss = label.weight * if logistic { -ln((1.0 - error.abs()).max(1e-9)) } else { error * error };
            *score = label.weight * error;
        }
        loss += losses[..scores.len()].iter().map(|&loss| f64::from(loss)).sum::<f64>();
        sum += scores.iter().map(|&error| f64::from(error)).sum::<f64>();
    }
    [loss, sum]
}

/// The memory of one slice after another.
#[derive(Default)]
pub struct Worker {
    contexts: Vec<Chunk>,
    pub pulls: Pulls,
    pub head: Workspace,
}

impl Worker {
    /// Returns the slice's loss, and the sum of its errors.
    pub fn run(&mut self, given: Given, slice: &Slice) -> [f64; 2] {
        let Given {
            level,
            problem: FmProblem { shape, logistic, .. },
            tables,
            program,
            weights,
            batch,
            slots,
            dropout,
        } = given;
        let (view, width) =
            (View { shape, tables, weights: &weights.features, rows: &batch.rows }, tables.masks.width());
        self.contexts.resize(run_length(tables) * tables.masks.chunks().len(), Chunk::default());
        if self.pulls.scalars.len() < slice.features {
            let room = slice.features + slice.features / 8;
            self.pulls = Pulls { vectors: memory::zeroed(room * width), scalars: memory::zeroed(room) };
        }
        self.head.gradients.clear();
        self.head.gradients.resize(weights.head.len(), 0.0);
        let (length, mut sums) = (program.map_or(run_length(tables), |program| program.score.values.columns), [0.0; 2]);
        for first in slice.rows.clone().step_by(length) {
            let (count, labels) = (length.min(slice.rows.end - first), &batch.labels[first..]);
            let [loss, errors] = if let Some(program) = program {
                let block = Block { level, program, weights: &weights.head, dropout, first, count };
                let judged = judge(self.head.forward(block, view), labels, logistic);
                self.head.backward(block, view, slots, &mut self.pulls);
                judged
            } else {
                let errors = &mut [0.0; RUN][..count];
                specialize!(level, width, score(view, first, &mut self.contexts, errors));
                let judged = fearless_simd::dispatch!(level, _ => judge(errors, labels, logistic));
                specialize!(level, width, scatter(view, first, (&self.contexts, errors), slots, &mut self.pulls));
                judged
            };
            sums = [sums[0] + loss, sums[1] + errors];
        }
        sums
    }
}
