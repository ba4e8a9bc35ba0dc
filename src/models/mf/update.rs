//! How the weights follow some new rows, without training on all of them.

use std::borrow::Cow;

use super::config::Config;
use super::fit::Factorizer;
use super::solvers::Objective;
use super::training_set::TrainingSet;
use crate::backend::problem::Ridge;
use crate::backend::solve::RowProblems;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::Runtime;
use crate::matrix::factors::{Factors, Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Sparse};
use crate::models::family::due_ids;
use crate::train::epochs::{Learner, run_through};

/// Turns of solving the users and then the items.
const ROUNDS: usize = 3;
const CG_STEPS: usize = 8;
/// An item with more rows than this for each new one barely moves, and is not solved every time.
const ROWS_PER_CHANGE: usize = 1000;

/// Rows that were added to a model. Weights are in standard units, and have rows for the new ids.
pub struct Change<'a> {
    pub config: &'a Config,
    pub old: &'a Sparse,
    pub all: &'a Sparse,
    pub added: &'a [Cell],
    pub counts: &'a Sides<Vec<u32>>,
    pub backend: &'a dyn Backend,
    pub runtime: &'a Runtime,
}

impl Change<'_> {
    pub fn follow(&self, weights: Weights) -> Result<Weights> {
        match self.config.facts.objective {
            Objective::Ratings => self.correct(weights),
            Objective::Cells => self.solve_again(weights),
            Objective::Pairs => self.continue_ranking(weights),
        }
    }

    /// The users and items of the new rows solve their least squares again.
    fn solve_again(&self, mut weights: Weights) -> Result<Weights> {
        let mut touched = Sides::new(|side| self.touched(side));
        for side in Side::BOTH {
            let rows = std::mem::replace(&mut touched[side].1, Sparse::new(0));
            touched[side].1 = self.config.prepared(Cow::Owned(rows)).into_owned();
        }
        for side in [Side::BOTH; ROUNDS].concat() {
            let ((members, rows), (own, fixed)) = (&touched[side], weights.split_mut(side));
            let gram = self.backend.gram(&fixed.vectors, &self.runtime.cancel)?;
            let problems = RowProblems { gram: Some(&gram), ..self.problems(rows, fixed) };
            own.place(members, &problems.solve(own.select(members), self.backend, &self.runtime.cancel)?);
        }
        Ok(weights)
    }

    /// BPR has no closed form, so it runs the last third of its schedule again, on all rows.
    fn continue_ranking(&self, weights: Weights) -> Result<Weights> {
        let (set, done) =
            (TrainingSet::new(self.config, Cow::Borrowed(self.all), None, Vec::new()), 2 * self.config.epochs / 3);
        let mut engine = None;
        let mut learner =
            Factorizer::new(&set, self.config, self.backend, &mut engine, Some(weights), done, &self.runtime.cancel)?
                .again();
        run_through(&mut learner, done, self.config.rules(), self.runtime)?;
        learner.weights()
    }

    /// The least-squares change that fits the new ratings and keeps the predictions of the old ones.
    ///
    /// Solving whole rows again would undo what the solver gained by stopping early or by averaging samples.
    fn correct(&self, mut weights: Weights) -> Result<Weights> {
        let expected = self.backend.scores(&weights, self.added, &self.runtime.cancel)?;
        let targets: Vec<f32> =
            self.added.iter().zip(&expected).map(|(cell, &score)| self.target(cell, score)).collect();
        if self.config.biased {
            self.shift_biases(
                &mut weights,
                targets.iter().zip(expected).map(|(target, score)| target - score).collect(),
            );
        }
        let mut touched = Sides::new(|side| self.touched(side));
        let base = Sides::new(|side| weights[side].select(&touched[side].0));
        for side in [Side::BOTH; ROUNDS].concat() {
            let (members, residuals) = &mut touched[side];
            weights[side].place(members, &base[side]);
            let scores = self.backend.scores(&weights, self.added, &self.runtime.cancel)?;
            residuals.entries_mut().iter_mut().for_each(|entry| entry.value = 0.0);
            for ((&cell, target), score) in self.added.iter().zip(&targets).zip(scores) {
                if let Ok(row) = members.binary_search(&side.of(cell)) {
                    residuals.set(Cell { row: row as u32, column: side.other().of(cell), value: target - score });
                }
            }
            // The residuals have the biases in them already.
            let (own, fixed) = weights.split_mut(side);
            let biases = std::mem::replace(&mut fixed.biases, vec![0.0; self.counts[side.other()].len()]);
            let zeros = Factors::zeros(members.len(), self.config.factors);
            let mut moved = self.problems(residuals, fixed).solve(zeros, self.backend, &self.runtime.cancel)?;
            fixed.biases = biases;
            moved.vectors.values_mut().iter_mut().zip(base[side].vectors.values()).for_each(|(change, x)| *change += x);
            own.place(members, &Factors { biases: base[side].biases.clone(), ..moved });
        }
        Ok(weights)
    }

    /// What a pair with this `score` should now score. A rating that replaces another moves it by their difference.
    fn target(&self, cell: &Cell, score: f32) -> f32 {
        let (scale, replaced) = (self.config.scale, self.old.get(cell.row as usize, cell.column));
        scale.target(cell.value) + replaced.map_or(0.0, |value| score - scale.target(value))
    }

    /// The biases go first, as in training. Otherwise the vectors of an item's new users would take up all of a change
    /// in opinion, and its prediction for everyone else would stay.
    fn shift_biases(&self, weights: &mut Weights, mut errors: Vec<f32>) {
        let (penalty, mut shifts) =
            (self.config.penalties().bias, Sides::new(|side| vec![0.0; self.counts[side].len()]));
        for side in [Side::BOTH; ROUNDS].concat() {
            let (row, mut next) = (|cell: &Cell| side.of(*cell) as usize, vec![0.0; self.counts[side].len()]);
            for (cell, error) in self.added.iter().zip(&mut errors) {
                let count = self.counts[side][row(cell)] as usize;
                *error += shifts[side][row(cell)];
                next[row(cell)] += *error / (count as f32 + penalty.total(count));
            }
            self.added.iter().zip(&mut errors).for_each(|(cell, error)| *error -= next[row(cell)]);
            shifts[side] = next;
        }
        for side in Side::BOTH {
            weights[side].biases.iter_mut().zip(&shifts[side]).for_each(|(bias, shift)| *bias += shift);
        }
    }

    /// The users that have a new cell, or the items that are due, and a row of all cells for each.
    fn touched(&self, side: Side) -> (Vec<u32>, Sparse) {
        let rows_per_change = if side == Side::Items { ROWS_PER_CHANGE } else { self.all.columns() };
        let is_touched = due_ids(self.added.iter().map(|&cell| side.of(cell)), rows_per_change, &self.counts[side]);
        let members: Vec<u32> = (0..is_touched.len() as u32).filter(|&row| is_touched[row as usize]).collect();
        let rows = match side {
            Side::Users => self.all.select(&members),
            Side::Items => self.all.filtered(|cell| is_touched[cell.column as usize]).transposed().select(&members),
        };
        (members, rows)
    }

    fn problems<'p>(&self, rows: &'p Sparse, fixed: &'p Factors) -> RowProblems<'p> {
        let ridge = Ridge { steps: CG_STEPS, ..self.config.ridge() };
        RowProblems { rows, fixed, rescale: 1.0, scale: Scale::RAW, biased: false, ridge, gram: None }
    }
}
