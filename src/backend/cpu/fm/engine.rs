//! A feature model's epochs and scores.

use fearless_simd::Level;
use rayon::prelude::*;

use super::head::{self, Block, Workspace};
use super::pairs::{Tables, View, score};
use super::slice::{Given, Worker, run_length};
use super::step::Pulled;
use crate::backend::cpu::simd::specialize;
use crate::backend::fm::{Adagrad, FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::heads::program::{Dropout, Program};
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::{Chunk, Sparse};

/// A slice of fewer rows than this would spend its time on its features, or waiting for a thread.
const FEWEST_ROWS: usize = 256;

pub fn scores(level: Level, shape: &FmShape, FmWeights { features, head }: &FmWeights, rows: &Sparse) -> Vec<f32> {
    let (tables, mut scores) = (&Tables::new(shape), vec![0.0; rows.rows()]);
    let view = View { shape, tables, weights: features, rows };
    if let Some(program) = &shape.head.as_ref().map(|head| head::program(head, rows.rows().max(1))) {
        let length = program.score.values.columns;
        let parts = scores.par_chunks_mut(length).with_min_len(4).enumerate();
        parts.for_each_init(Workspace::default, |workspace, (part, scores)| {
            let (first, count) = (part * length, scores.len());
            let block = Block { level, program, weights: head, dropout: Dropout::NONE, first, count };
            scores.copy_from_slice(workspace.forward(block, view));
        });
        return scores;
    }
    let length = run_length(tables);
    let scratch = || vec![Chunk::default(); length * tables.masks.chunks().len()];
    scores.par_chunks_mut(length).enumerate().for_each_init(scratch, |contexts, (part, scores)| {
        specialize!(level, tables.masks.width(), score(view, part * length, contexts, scores));
    });
    scores
}

pub struct Trainer<'a> {
    level: Level,
    problem: FmProblem<'a>,
    tables: Tables,
    program: Option<Program>,
    /// The fewest rows in a slice, and a worker for each slice of a batch.
    fewest: usize,
    workers: Vec<Worker>,
    state: FmState,
}

impl<'a> Trainer<'a> {
    pub fn new(level: Level, problem: FmProblem<'a>, state: FmState) -> Self {
        let rows = problem.batches.first().map_or(1, |batch| batch.labels.len());
        let program = problem.shape.head.as_ref().map(|head| head::program(head, rows.div_ceil(2)));
        let fewest = program.as_ref().map_or(FEWEST_ROWS, |program| program.score.values.columns);
        let slices = problem.batches.par_iter().map(|batch| batch.slices(fewest).slices.len()).max().unwrap_or(0);
        let workers = (0..slices).map(|_| Worker::default()).collect();
        Self { level, problem, tables: Tables::new(problem.shape), program, fewest, workers, state }
    }
}

impl FmEngine for Trainer<'_> {
    fn run(&mut self, order: &[usize], step: Adagrad, cancel: &Cancel) -> Result<f64> {
        let (level, problem, tables, program, mut loss) =
            (self.level, self.problem, &self.tables, self.program.as_ref(), 0.0);
        for &number in order {
            cancel.check()?;
            let (batch, weights, dropout) = (&problem.batches[number], &self.state.weights, step.dropout_in(number));
            let slices = batch.slices(self.fewest);
            let given = Given { level, problem, tables, program, weights, batch, slots: &slices.slots, dropout };
            let workers = &mut self.workers[..slices.slices.len()];
            let sums: Vec<[f64; 2]> =
                workers.par_iter_mut().zip(&slices.slices).map(|(worker, slice)| worker.run(given, slice)).collect();
            let [losses, errors] = [0, 1].map(|part| sums.iter().map(|sums| sums[part]).sum::<f64>());
            loss += losses;
            Pulled { level, problem, slices, workers, masks: &tables.masks, step }.step(&mut self.state, errors as f32);
        }
        Ok(loss)
    }

    fn state(&mut self) -> Result<FmState> {
        Ok(self.state.clone())
    }

    fn scores(&mut self, rows: &Sparse, _: &Cancel) -> Result<Vec<f32>> {
        Ok(scores(self.level, self.problem.shape, &self.state.weights, rows))
    }
}
