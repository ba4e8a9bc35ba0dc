//! The settings of a feature model: the user's options, completed from the data.

use crate::backend::fm::Adagrad;
use crate::backend::heads::program::Dropout;
use crate::backend::problem::Penalty;
use crate::base::choices::{Kind, Task};
use crate::base::error::Result;
use crate::base::limits::MAX_FACTORS;
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::setting::{Setting as S, message};
use crate::matrix::Sparse;
use crate::train::epochs::Stop;
use crate::train::search::{BY_THREE, BY_TWO, Knob, Tunable, scale_count, scale_number};

/// The most epochs, when validation decides.
pub const MOST_EPOCHS: usize = 100;
/// With fewer rows than this, none are held out.
const FEWEST_ROWS: usize = 100;

const DROPOUT: f32 = 0.1;

pub const KNOBS: &[Knob] =
    &[Knob(&[S::RowRegularization], BY_THREE), Knob(&[S::LearningRate], BY_TWO), Knob(&[S::Factors], BY_TWO)];

#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub kind: Kind,
    pub task: Task,
    /// 0 for the models without vectors.
    pub factors: usize,
    /// `None` while validation is to decide.
    pub epochs: Option<usize>,
    pub stop: Stop,
    pub seed: u64,
    /// Empty for the models without a head.
    pub layers: Vec<usize>,
    dropout: f32,
    rate: f32,
    decay: f32,
    penalty: Penalty,
}

/// The length of a model's vectors by default, if it has any.
fn usual_factors(kind: Kind) -> Option<usize> {
    match kind {
        Kind::Fm => Some(16),
        Kind::Ffm => Some(4),
        _ => kind.is_neural().then_some(16),
    }
}

/// A perceptron that so many rows can fill.
fn usual_layers(rows: usize) -> Vec<usize> {
    let first = match rows {
        ..20_000 => 64,
        20_000..2_000_000 => 128,
        _ => 256,
    };
    vec![first, first / 2]
}

impl Config {
    pub fn check(kind: Kind, options: &Options) -> Result<()> {
        const TAKES: &[S] = &[
            S::Model,
            S::Task,
            S::Epochs,
            S::LearningRate,
            S::Decay,
            S::Regularization,
            S::RowRegularization,
            S::Patience,
            S::Tolerance,
            S::NoHistory,
            S::Seed,
        ];
        let applies = |setting| match setting {
            S::Factors => usual_factors(kind).is_some(),
            S::Layers | S::Dropout => kind.is_neural(),
            _ => TAKES.contains(&setting),
        };
        options.check_each(|setting| (!applies(setting)).then(|| message!("{Model} {kind}")))
    }

    pub fn resolve(given: &Options, task: Task, rows: &Sparse, has_valid: bool) -> Self {
        let kind = given.model.unwrap_or(Kind::Fm);
        // A few rows could not outweigh the full penalty.
        let penalty = if given.regularization.is_some() { 0.0 } else { ((rows.rows() as f32).sqrt() / 10.0).min(5.0) };
        // The noise of a step reaches the score through every pair of a row's features.
        let features =
            rows.entries().iter().map(|entry| f64::from(entry.value.abs())).sum::<f64>() / rows.rows() as f64;
        let rate = usual_factors(kind).map_or(0.2, |_| 2.0 / features.round().max(10.0) as f32);
        Self {
            kind,
            task,
            factors: given.factors.or(usual_factors(kind)).unwrap_or(0),
            epochs: given.epochs.or((!has_valid && rows.rows() < FEWEST_ROWS).then_some(MOST_EPOCHS)),
            stop: Stop { patience: given.patience, tolerance: given.tolerance },
            seed: given.seed.unwrap_or(0),
            layers: given
                .layers
                .clone()
                .unwrap_or_else(|| if kind.is_neural() { usual_layers(rows.rows()) } else { Vec::new() }),
            dropout: given.dropout.unwrap_or(if kind.is_neural() { DROPOUT } else { 0.0 }),
            rate: given.learning_rate.unwrap_or(rate),
            decay: given.decay.unwrap_or(1.0),
            penalty: Penalty {
                per_entry: given.regularization.unwrap_or(0.0),
                per_row: given.row_regularization.unwrap_or(penalty),
            },
        }
    }

    /// For a run of so many epochs, which validation found.
    pub fn settled(&self, epochs: Option<usize>) -> Self {
        Self { epochs, stop: Stop { patience: None, ..self.stop }, ..self.clone() }
    }

    /// The step in an epoch, counted from 0.
    pub fn step(&self, epoch: usize) -> Adagrad {
        let dropout = Dropout { share: self.dropout, key: Key::new(self.seed, "dropout").with(epoch as u32) };
        Adagrad { rate: self.rate * self.decay.powf(epoch as f32), penalty: self.penalty, dropout }
    }
}

impl Tunable for Config {
    fn scale(&mut self, setting: S, factor: f64) -> bool {
        match setting {
            S::Factors => scale_count(&mut self.factors, factor, MAX_FACTORS),
            S::LearningRate => scale_number(&mut self.rate, factor),
            S::RowRegularization => scale_number(&mut self.penalty.per_row, factor),
            _ => true,
        }
    }

    fn report(&self, given: &Options) -> Options {
        Options {
            model: Some(self.kind),
            task: Some(self.task),
            factors: (self.factors > 0).then_some(self.factors),
            layers: self.kind.is_neural().then(|| self.layers.clone()),
            dropout: self.kind.is_neural().then_some(self.dropout),
            epochs: self.epochs,
            patience: self.stop.patience,
            learning_rate: Some(self.rate),
            regularization: Some(self.penalty.per_entry),
            row_regularization: Some(self.penalty.per_row),
            ..given.clone()
        }
    }
}
