//! The settings of one factorization: the user's options, completed from the data.

use std::borrow::Cow;

use rayon::prelude::*;

use super::solvers::{Facts, Objective};
use crate::backend::problem::{Penalties, Penalty, Ridge, Step};
use crate::backend::work::{Family, Work};
use crate::base::choices::{Order, Solver};
use crate::base::error::{Result, counted};
use crate::base::ids::Ids;
use crate::base::limits::{MAX_FACTORS, ensure_memory};
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::runtime::Measure;
use crate::base::setting::{Setting, message};
use crate::data::scale_of;
use crate::matrix::factors::{Factors, Scale, Sides, Weights};
use crate::matrix::{CHUNK, Dense, Sparse};
use crate::train::epochs::{Rules, Stop};
use crate::train::search::{Tunable, scale_count, scale_number};

/// The default penalty on standardized ratings. No constant per rating suits both sparse and dense data.
const PENALTY: Penalty = Penalty { per_entry: 0.04, per_row: 3.0 };
const CONFIDENCE: f32 = 10.0;
/// Conjugate-gradient steps per sweep. Each sweep goes on from the last, so a few are enough.
const CG_STEPS: usize = 3;

/// Rates and penalties are in the units of the ratings, as the user gives them.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    pub facts: &'static Facts,
    pub factors: usize,
    pub epochs: usize,
    pub biased: bool,
    pub order: Order,
    pub scale: Scale,
    pub stop: Stop,
    rates: Rates,
    /// `None` for a solver that learns its own.
    penalties: Option<Penalties>,
    confidence: Option<f32>,
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Rates {
    vector: Option<f32>,
    bias: Option<f32>,
    relative: Option<f32>,
    /// Without it the rates fall linearly to 0.
    decay: Option<f32>,
    fade: Option<f32>,
}

impl Rates {
    fn resolve(given: &Options, facts: &Facts, scale: Scale) -> Self {
        let (order, is_rate_given) = (given.order.unwrap_or(Order::Shuffle), given.learning_rate.is_some());
        // The end of a heavy tail would throw its rows further than they can come back from.
        let farthest = scale.standardize(scale.max).abs().max(scale.standardize(scale.min).abs());
        let caution = if facts.is_for_clicks() { 1.0 } else { (8.0 / farthest).min(1.0) };
        let rate = facts.rate.map(|rate| if order == Order::File { 0.02 } else { rate } * caution);
        let is_relative = facts.takes(Setting::RelativeRate) && !is_rate_given && given.bias_learning_rate.is_none();
        let is_steady = order != Order::Shuffle || facts.rate.is_none() && facts.takes(Setting::Decay);
        Self {
            vector: given.learning_rate.or(rate.map(|rate| rate / scale.spread)),
            bias: given
                .bias_learning_rate
                .or(given.learning_rate)
                .or(rate)
                .filter(|_| facts.takes(Setting::BiasLearningRate) && !given.no_bias),
            relative: given.relative_rate.or(is_relative.then_some(1.0)),
            decay: given.decay.or(is_steady.then_some(1.0)),
            // At one rate for all times, a taste and its later opposite cancel before the vectors have grown to follow them.
            fade: given.fade.or((order == Order::Time && !is_rate_given).then_some(0.9)),
        }
    }
}

/// A penalty that the user gives is the whole of it, for biases and vectors alike.
fn resolve_penalties(given: &Options, facts: &Facts, scale: Scale) -> Penalties {
    let per_row = if given.regularization.is_some() { 0.0 } else { PENALTY.per_row };
    let usual = if facts.is_for_clicks() { facts.regularization } else { PENALTY.per_entry * scale.spread };
    Penalties {
        vector: Penalty {
            per_entry: given.regularization.unwrap_or(usual),
            per_row: given.row_regularization.unwrap_or(per_row * scale.spread),
        },
        bias: Penalty {
            per_entry: given.bias_regularization.or(given.regularization).unwrap_or(PENALTY.per_entry),
            per_row: given.bias_row_regularization.or(given.row_regularization).unwrap_or(per_row),
        },
    }
}

impl Config {
    pub fn check(options: &Options) -> Result<()> {
        let facts = Facts::of(options)?;
        options.check_each(|setting| facts.obstacle(setting, options))
    }

    pub fn new(given: &Options, matrix: &Sparse) -> Result<Self> {
        let scale = if given.implicit { Scale::RAW } else { scale_of(matrix, !given.no_bias) };
        let mut config = Self::resolve(given, scale, matrix.len())?;
        // An item with one click links no users, so such clicks give more factors nothing to learn.
        let lone_clicks = || matrix.column_counts().into_iter().filter(|&count| count == 1).count();
        if given.implicit && given.factors.is_none() && 10 * lone_clicks() > 9 * matrix.len() {
            config.factors = CHUNK;
        }
        Ok(config)
    }

    /// For so many `rows` on this `scale`. The options that a config reports resolve to it again.
    pub fn resolve(given: &Options, scale: Scale, rows: usize) -> Result<Self> {
        let facts = Facts::of(given)?;
        Ok(Self {
            facts,
            factors: given.factors.unwrap_or(facts.factors),
            epochs: given.epochs.unwrap_or((facts.epochs)(rows)),
            biased: facts.takes(Setting::NoBias) && !given.no_bias,
            order: given.order.unwrap_or(Order::Shuffle),
            scale,
            stop: Stop { patience: given.patience, tolerance: given.tolerance },
            rates: Rates::resolve(given, facts, scale),
            penalties: facts.takes(Setting::Regularization).then(|| resolve_penalties(given, facts, scale)),
            confidence: facts.takes(Setting::Confidence).then(|| given.confidence.unwrap_or(CONFIDENCE)),
            seed: given.seed.unwrap_or(0),
        })
    }

    /// The same for other rows. Rates and penalties follow the scale, so that they act as they did.
    pub fn rescaled(&self, matrix: &Sparse) -> Self {
        let mut config = self.clone();
        if !self.is_for_clicks() {
            config.scale = scale_of(matrix, self.biased);
            let ratio = config.scale.spread / self.scale.spread;
            config.rates.vector = self.rates.vector.map(|rate| rate / ratio);
            if let Some(Penalties { vector, .. }) = &mut config.penalties {
                *vector = Penalty { per_entry: vector.per_entry * ratio, per_row: vector.per_row * ratio };
            }
        }
        config
    }

    /// For a trial, or a run that only has to come close.
    pub fn shortened(&self) -> Self {
        Self { epochs: self.epochs.div_ceil(2), ..self.clone() }
    }

    /// A quick model of other ratings, whose predictions are much like this one's.
    pub fn stand_in(&self, ratings: &Sparse) -> Result<Self> {
        let given = Options {
            factors: Some(self.factors.min(32)),
            no_bias: !self.biased,
            seed: Some(self.seed),
            ..Options::default()
        };
        Self::resolve(&given, self.scale, ratings.len())
    }

    pub fn is_for_clicks(&self) -> bool {
        self.facts.is_for_clicks()
    }

    pub fn key(&self, purpose: &str) -> Key {
        Key::new(self.seed, purpose)
    }

    /// That of one run.
    pub fn work(&self, matrix: &Sparse) -> Work {
        let factors = self.factors as f64;
        let grams = self.confidence.map_or(0.0, |_| factors * (matrix.rows() + matrix.columns()) as f64 / 2.0);
        let family = match self.facts.solver {
            Solver::Hogwild | Solver::Alternating | Solver::PerUser | Solver::Batch => Family::Steps,
            Solver::Bpr => Family::Pairs,
            Solver::Als | Solver::Bayes => Family::Rows,
        };
        Work::of(family, (self.facts.cost * matrix.len() as f64 + grams) * factors * self.epochs as f64, matrix.len())
    }

    /// Training holds the ratings once more, and up to three copies of the weights.
    pub fn ensure_room(&self, matrix: &Sparse) -> Result<()> {
        self.ensure_room_for(matrix.rows() + matrix.columns(), matrix.len())
    }

    pub fn ensure_room_for(&self, rows: usize, entries: usize) -> Result<()> {
        let what = format!("training {} for {}", counted(self.factors, "factor"), counted(rows, "id"));
        ensure_memory(3 * Dense::bytes_for(rows, self.factors) + 12 * entries as u128, &what)
    }

    /// The values as the solver takes them: a count enters the confidence by its logarithm.
    pub fn prepared<'a>(&self, mut matrix: Cow<'a, Sparse>) -> Cow<'a, Sparse> {
        if self.confidence.is_some() {
            let entries = matrix.to_mut().entries_mut().par_iter_mut().with_min_len(1 << 14);
            entries.for_each(|entry| entry.value = entry.value.ln_1p());
        }
        matrix
    }

    /// In standard units. A solver that learns its own has the default ones for fold-in and updates.
    pub fn penalties(&self) -> Penalties {
        let Some(Penalties { vector, bias }) = self.penalties else {
            return Penalties { vector: PENALTY, bias: PENALTY };
        };
        let (both, spread) = (|penalty| Penalties { vector: penalty, bias: penalty }, self.scale.spread);
        match self.facts.objective {
            Objective::Ratings => Penalties {
                vector: Penalty { per_entry: vector.per_entry / spread, per_row: vector.per_row / spread },
                bias,
            },
            Objective::Cells => both(Penalty { per_entry: 0.0, per_row: vector.per_entry }),
            Objective::Pairs => both(Penalty { per_entry: vector.per_entry, per_row: 0.0 }),
        }
    }

    /// The step in an epoch, counted from 0.
    pub fn step(&self, epoch: usize) -> Step {
        let Rates { vector, bias, relative, decay, fade } = self.rates;
        let share = decay.map_or(1.0 - epoch as f32 / self.epochs as f32, |decay| decay.powf(epoch as f32));
        Step {
            rate: share * vector.unwrap_or(0.0) * self.scale.spread,
            bias_rate: if self.biased { share * bias.or(vector).unwrap_or(0.0) } else { 0.0 },
            relative_rate: share * relative.unwrap_or(0.0),
            fade: fade.unwrap_or(0.0),
            penalties: self.penalties(),
        }
    }

    pub fn ridge(&self) -> Ridge {
        Ridge { penalties: self.penalties(), confidence: self.confidence, steps: CG_STEPS }
    }

    pub fn initial(&self, counts: &Sides<Vec<u32>>) -> Weights {
        Sides::new(|side| Factors::random(&counts[side], self.factors, self.facts.spread, self.key(side.noun())))
    }

    /// First weights that go by each id and not by its index, so that one machine and a cluster start alike.
    pub fn initial_by_id(&self, ids: &Sides<Ids>) -> Weights {
        Sides::new(|side| {
            let (ids, key) = (&ids[side], self.key(side.noun()));
            Factors::drawn(ids.len(), self.factors, |row| {
                (key.with(Ids::key_of(ids.name(row as u32)).0), self.facts.spread)
            })
        })
    }

    /// A loss that is summed over so many entries, as an epoch reports it.
    pub fn mean_loss(&self, sum: f64, entries: usize) -> f64 {
        let mean = sum / entries as f64;
        if self.is_for_clicks() { mean } else { mean.sqrt() * f64::from(self.scale.spread) }
    }

    pub fn rules(&self) -> Rules {
        let (measure, baseline) = match self.facts.objective {
            Objective::Pairs => (Measure::Loss, std::f64::consts::LN_2),
            Objective::Cells => (Measure::Loss, 1e30),
            Objective::Ratings => (Measure::Rmse, f64::from(self.scale.spread) * if self.biased { 1.0 } else { 4.0 }),
        };
        let advice = match (self.rates.vector, self.rates.relative) {
            (Some(_), None) => message!("lower {LearningRate}"),
            (Some(_), Some(_)) => message!("lower {LearningRate} or {RelativeRate}"),
            (None, Some(_)) => message!("lower {RelativeRate}"),
            (None, None) => message!("raise {Regularization}"),
        };
        Rules { epochs: self.epochs, stop: self.stop, measure, baseline, advice }
    }
}

impl Tunable for Config {
    fn scale(&mut self, setting: Setting, factor: f64) -> bool {
        let number = match (setting, &mut self.penalties) {
            (Setting::Factors, _) => return scale_count(&mut self.factors, factor, MAX_FACTORS),
            (Setting::Epochs, _) => return scale_count(&mut self.epochs, factor, usize::MAX),
            (Setting::LearningRate, _) => self.rates.vector.as_mut(),
            (Setting::BiasLearningRate, _) => self.rates.bias.as_mut(),
            (Setting::Confidence, _) => self.confidence.as_mut(),
            (Setting::Regularization, Some(penalties)) => Some(&mut penalties.vector.per_entry),
            (Setting::RowRegularization, Some(penalties)) => Some(&mut penalties.vector.per_row),
            (Setting::BiasRowRegularization, Some(penalties)) if self.biased => Some(&mut penalties.bias.per_row),
            _ => None,
        };
        number.is_none_or(|number| scale_number(number, factor))
    }

    fn report(&self, given: &Options) -> Options {
        let all = self.penalties.filter(|_| self.facts.takes(Setting::RowRegularization));
        let of_biases = all.filter(|_| self.biased).map(|penalties| penalties.bias);
        Options {
            implicit: self.is_for_clicks(),
            solver: Some(self.facts.solver),
            factors: Some(self.factors),
            epochs: Some(self.epochs),
            learning_rate: self.rates.vector,
            bias_learning_rate: self.rates.bias,
            relative_rate: self.rates.relative,
            decay: self.rates.decay,
            fade: self.rates.fade,
            regularization: self.penalties.map(|penalties| penalties.vector.per_entry),
            row_regularization: all.map(|penalties| penalties.vector.per_row),
            bias_regularization: of_biases.map(|penalty| penalty.per_entry),
            bias_row_regularization: of_biases.map(|penalty| penalty.per_row),
            confidence: self.confidence,
            ..given.clone()
        }
    }
}
