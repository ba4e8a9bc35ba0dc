//! The engine of the solvers that own one side's rows and only read the other side.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;

use super::Cpu;
use super::als::Group;
use super::gradient::{self, Fit};
use super::product::{self, ROWS};
use super::sgd::one;
use super::simd::specialize;
use super::{als, bayes, predict};
use crate::backend::problem::{Engine, Moments, Pass, Prior, Problem, Ridge, Step};
use crate::backend::search::HitLists;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Side, Sides, Weights};
use crate::matrix::{Chunk, Dense, Entry, Sparse};

pub struct Rows<'a> {
    cpu: Cpu,
    problem: Problem<'a>,
    /// Made by the first pass over the items.
    by_item: Option<Sparse>,
    weights: Weights,
    mean: Option<Weights>,
}

/// One side's rows, about to be swept.
struct Sweep<'a> {
    level: Level,
    matrix: &'a Sparse,
    own: &'a mut Factors,
    fit: Fit<'a>,
    biased: bool,
    cancel: &'a Cancel,
}

impl Sweep<'_> {
    /// Visits the groups in parallel, each with some scratch space, and adds up their losses in order.
    fn run(self, visit: impl Fn(Group, &mut Vec<Chunk>) -> f64 + Sync) -> Result<f64> {
        let width = self.own.vectors.width();
        let groups =
            self.own.vectors.chunks_mut().par_chunks_mut(ROWS * width).zip(self.own.biases.par_chunks_mut(ROWS));
        let losses = groups.with_max_len(32).enumerate().map_init(Vec::new, |scratch, (group, (vectors, biases))| {
            self.cancel.check()?;
            Ok(visit(Group { vectors, biases, matrix: self.matrix, first: group * ROWS }, scratch))
        });
        losses.collect::<Vec<_>>().into_iter().sum()
    }

    fn alternate(self, step: &Step) -> Result<f64> {
        let (level, Fit { other, scale, .. }) = (self.level, self.fit);
        let width = other.vectors.width();
        self.run(|mut group, _| {
            group.rows().map(|(entries, row)| specialize!(level, width, one(entries, row, other, scale, step))).sum()
        })
    }

    fn descend(self, step: &Step) -> Result<f64> {
        let (level, fit, biased) = (self.level, self.fit, self.biased);
        self.run(|mut group, pull| {
            let descend = |(entries, row): (&[Entry], (&mut [Chunk], &mut f32))| {
                pull.clear();
                pull.resize(row.0.len(), Chunk::default());
                let mut sums = als::pull_row(level, entries, (row.0, *row.1), fit, pull);
                dispatch!(level, simd => {
                    sums.curvature = gradient::curvature(simd, entries, fit.other);
                    gradient::descend(simd, row, (pull, sums), entries.len(), step, biased);
                });
                sums.loss
            };
            group.rows().map(descend).sum()
        })
    }

    fn solve(self, ridge: Ridge, gram: Option<&Dense>) -> Result<f64> {
        let (level, fit) = (self.level, Fit { confidence: ridge.confidence, ..self.fit });
        let mut gram = ridge
            .confidence
            .map(|_| gram.cloned().unwrap_or_else(|| product::cross(level, &fit.other.vectors, &fit.other.vectors)));
        gram.iter_mut().flat_map(|gram| gram.values_mut()).for_each(|value| *value = -*value);
        let system = als::System { level, fit, ridge, negated_gram: gram.as_ref(), biased: self.biased };
        self.run(|group, scratch| dispatch!(level, simd => als::solve(simd, &system, group, scratch)))
    }

    fn draw(self, prior: &Prior, covariates: &Dense) -> Result<f64> {
        let (level, Fit { other, scale, .. }) = (self.level, self.fit);
        let means = &prior.slopes.mapped(|slopes| product::product(level, covariates, slopes));
        let given = bayes::Given { other, prior, means, scale, biased: self.biased };
        self.run(|mut group, scratch| {
            let numbers = group.first..;
            let draw = |((entries, row), number)| dispatch!(level, simd => bayes::draw(simd, entries, row, &given, number, scratch));
            group.rows().zip(numbers).map(draw).sum()
        })
    }
}

impl<'a> Rows<'a> {
    pub fn new(cpu: Cpu, problem: Problem<'a>, weights: Weights) -> Self {
        Self { cpu, problem, by_item: None, weights, mean: None }
    }

    fn sweep<'s>(&'s mut self, side: Side, cancel: &'s Cancel) -> Sweep<'s> {
        let Problem { matrix, scale, biased, .. } = self.problem;
        let matrix = match side {
            Side::Users => matrix,
            Side::Items => self.by_item.get_or_insert_with(|| matrix.transposed()),
        };
        let (own, other) = self.weights.split_mut(side);
        Sweep {
            level: self.cpu.level,
            matrix,
            own,
            fit: Fit { other, scale, confidence: None, targets: true },
            biased,
            cancel,
        }
    }
}

impl Engine for Rows<'_> {
    fn run(&mut self, pass: &Pass, _epoch: usize, cancel: &Cancel) -> Result<f64> {
        match pass {
            Pass::Alternate(side, step) => self.sweep(*side, cancel).alternate(step),
            Pass::Als(side, ridge) => {
                let gram = self.problem.gram;
                self.sweep(*side, cancel).solve(*ridge, gram)
            }
            Pass::Gibbs(side, prior) => {
                let covariates = &self.problem.covariates()[*side];
                self.sweep(*side, cancel).draw(prior, covariates)
            }
            Pass::Average(share) => {
                let mean = self.mean.get_or_insert_with(|| self.weights.clone());
                Side::BOTH.into_iter().for_each(|side| mean[side].blend(1.0 - share, *share, &self.weights[side]));
                Ok(0.0)
            }
            Pass::Batch(step) => {
                // Both gradients are taken at the old weights.
                let mut users = self.weights.users.clone();
                Sweep { own: &mut users, ..self.sweep(Side::Users, cancel) }.descend(step)?;
                let loss = self.sweep(Side::Items, cancel).descend(step)?;
                self.weights.users = users;
                Ok(loss)
            }
            Pass::Hogwild(_) | Pass::PerUser(_) | Pass::Bpr(..) => unreachable!("these run on tiles"),
        }
    }

    fn validation_error(&mut self) -> Result<f64> {
        let Problem { scale, valid, .. } = self.problem;
        Ok(scale.squared_error(
            &predict::scores(self.cpu.level, self.mean.as_ref().unwrap_or(&self.weights).as_ref(), valid),
            valid,
        ))
    }

    fn rank_items(&mut self, users: &[u32], list_length: usize, cancel: &Cancel) -> Result<HitLists> {
        let weights = self.mean.as_ref().unwrap_or(&self.weights);
        self.cpu.rank_items(weights, self.problem.matrix, users, list_length, cancel)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(self.mean.as_ref().unwrap_or(&self.weights).clone())
    }

    fn moments(&mut self) -> Result<Sides<Moments>> {
        Ok(Sides::new(|side| bayes::moments(self.cpu.level, &self.problem.covariates()[side], &self.weights[side])))
    }

    fn restart(&mut self, weights: Weights) -> Result<()> {
        (self.weights, self.mean) = (weights, None);
        Ok(())
    }
}
