//! One training run of a feature model.

use std::sync::Arc;

use rand::seq::SliceRandom;

use super::config::{Config, MOST_EPOCHS};
use super::importance::importance;
use super::model::{Design, FeatureModel};
use crate::backend::batch::{Batch, Label};
use crate::backend::cpu::Cpu;
use crate::backend::device::Session;
use crate::backend::fm::{FmEngine, FmProblem, FmShape, FmState, batch_size};
use crate::backend::problem::Aside;
use crate::backend::traits::Backend;
use crate::backend::work::Work;
use crate::base::choices::{Kind, Task};
use crate::base::error::{Result, counted, fail};
use crate::base::limits::ensure_memory;
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::runtime::{Cancel, Measure, Runtime};
use crate::base::setting::message;
use crate::data::{Encoder, Examples, Features, Labels};
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Sparse};
use crate::rank::metrics::log_loss;
use crate::train::Checkpoints;
use crate::train::epochs::{Keeper, Learner, Log, Progress, Rules};
use crate::train::search::Tunable;

/// Encoded rows, with labels as training sees them.
#[derive(Clone)]
pub struct Labelled {
    rows: Sparse,
    labels: Vec<Label>,
}

/// Encoded data.
pub struct Job {
    pub given: Options,
    design: Arc<Design>,
    train: Labelled,
    pub valid: Option<Labelled>,
}

/// The batches of one run, and the rows that judge it.
pub struct Fold {
    batches: Vec<Batch>,
    counts: Vec<u32>,
    valid: Option<Labelled>,
}

impl Fold {
    pub fn can_judge(&self) -> bool {
        !self.batches.is_empty() && self.valid.as_ref().is_some_and(|valid| !valid.labels.is_empty())
    }
}

impl Job {
    pub fn new(examples: &Examples, valid: Option<&Examples>, given: &Options, runtime: &Runtime) -> Result<Self> {
        let kind = given.model.unwrap_or(Kind::Fm);
        let Some(column) = examples.labels.as_ref().filter(|_| !examples.is_empty()) else {
            fail!(Data, "the data has no rows with a label");
        };
        if (kind == Kind::Ffm || kind.is_neural())
            && matches!(examples.features, Features::Indexed { fielded: false, .. })
        {
            fail!(
                Usage,
                "{Model} {kind} needs fields, and libsvm and sparse matrices have none; use libffm, a table or {Model} fm"
            );
        }
        let labels = Labels::fit(column, &examples.weights()?, given.task, runtime)?;
        let (mean, spread) = labels.moments();
        let standard: Vec<f32> =
            labels.values(column)?.iter().map(|&label| (labels.bounded(label) - mean) / spread).collect();
        let encoder = Encoder::fit(examples, &standard)?;
        encoder.describe().iter().for_each(|line| runtime.notice(line));
        runtime.notice(labels.describe());
        let design = Arc::new(Design::new(kind, encoder, labels, examples.len()));

        let labelled = |examples: &Examples| {
            let label = |(label, weight)| Label { value: design.labels.standardize(label), weight };
            let labels = design.labels(examples)?.into_iter().zip(examples.weights()?).map(label).collect();
            Ok(Labelled { rows: design.encode(examples)?.rows, labels })
        };
        let (train, valid) = (labelled(examples)?, valid.map(labelled).transpose()?);
        ensure_memory(24 * train.rows.len() as u128, "cutting the rows into batches")?;
        Ok(Self { given: given.clone(), design, train, valid })
    }

    pub fn rows(&self) -> usize {
        self.train.labels.len()
    }

    /// The config that `options` give on this data.
    pub fn config(&self, options: &Options) -> Config {
        let task = if self.design.is_classifier() { Task::Classification } else { Task::Regression };
        Config::resolve(options, task, &self.train.rows, self.valid.is_some())
    }

    /// The state in a checkpoint, if that is from this data.
    pub fn unpack(&self, FeatureModel { design, weights, squares, .. }: FeatureModel) -> Option<FmState> {
        let is_alike = design.encoder == self.design.encoder && design.labels.moments() == self.design.labels.moments();
        Some(FmState { weights, squares: squares.filter(|_| is_alike)? })
    }

    fn shape(&self, config: &Config) -> FmShape {
        self.design.shape(&config.report(&self.given))
    }

    pub fn measure(&self) -> Measure {
        if self.design.is_classifier() { Measure::Logloss } else { Measure::Rmse }
    }

    pub fn work(&self, config: &Config) -> Work {
        let entries = self.train.rows.len();
        Work::of(
            self.shape(config).get_family(),
            self.shape(config).work(self.rows(), entries) * config.epochs.unwrap_or(10) as f64,
            entries,
        )
    }

    /// Trains on all rows and judges by the validation data, or holds out one of so many random parts.
    pub fn fold(&self, config: &Config, part: Option<(usize, usize)>) -> Fold {
        let Labelled { rows, labels } = &self.train;
        let mut order: Vec<u32> = (0..labels.len() as u32).collect();
        order.shuffle(&mut Key::new(config.seed, "rows").rng());
        let valid = part.map(|(part, parts)| {
            let held: Vec<u32> = order.drain(labels.len() * part / parts..labels.len() * (part + 1) / parts).collect();
            Labelled { rows: rows.select(&held), labels: held.iter().map(|&row| labels[row as usize]).collect() }
        });
        let mut counts = vec![0; rows.columns() + 1];
        order.iter().flat_map(|&row| rows.row(row as usize)).for_each(|entry| counts[entry.index as usize] += 1);
        let size = batch_size(&self.shape(config), order.len());
        Fold { batches: Batch::cut(rows, labels, &order, size), counts, valid: valid.or_else(|| self.valid.clone()) }
    }

    fn assemble(&self, config: &Config, FmState { weights, squares }: FmState, log: Log) -> FeatureModel {
        let squares = (!log.finished).then_some(squares);
        FeatureModel {
            cache_owner: Arc::default(),
            design: Arc::clone(&self.design),
            options: config.report(&self.given),
            weights,
            squares,
            importance: Vec::new(),
            log,
        }
    }

    /// The model at the end of training.
    pub fn finish(&self, config: &Config, state: FmState, log: Log, cancel: &Cancel) -> Result<FeatureModel> {
        let (model, shape) = (self.assemble(config, state, log), self.shape(config));
        let scores = |rows: &Sparse| Cpu::new().fm_scores(&shape, (&model.weights).into(), rows, cancel);
        Ok(FeatureModel { importance: importance(&self.design, &self.train.rows, scores)?, ..model })
    }

    /// Trains to the end, from wherever `progress` stands.
    pub fn run(
        &self,
        fold: &Fold,
        config: &Config,
        mut progress: Progress<FmState>,
        checkpoints: Option<&Checkpoints>,
        session: &mut Session,
    ) -> Result<(FmState, Log)> {
        let keeper = checkpoints.map(|checkpoints| checkpoints.keeper(|state, log| self.assemble(config, state, log)));
        let runtime = session.runtime;
        session.run(|backend| self.run_on(fold, config, &mut progress, keeper.as_ref(), backend, runtime))
    }

    pub fn run_on(
        &self,
        fold: &Fold,
        config: &Config,
        progress: &mut Progress<FmState>,
        keeper: Option<&Keeper<FmState>>,
        backend: &dyn Backend,
        runtime: &Runtime,
    ) -> Result<(FmState, Log)> {
        let shape = self.shape(config);
        let what = format!("training {}", counted(fold.counts.len(), "feature"));
        let contexts = fold.batches.first().map_or(0, |batch| batch.labels.len());
        // Each thread has a copy of its slice's weights, and gradients for them and for a head.
        let head = shape.head.as_ref().map_or(0, |head| 4 * head.program(1).weights as u128);
        let bytes = 4 * Dense::bytes_for(fold.counts.len(), shape.columns())
            + 14 * head
            + 2 * contexts as u128 * shape.row_bytes();
        ensure_memory(bytes, &what)?;
        let state = progress.rewind().unwrap_or_else(|| self.initial(&shape, config, &fold.counts));
        let problem = FmProblem {
            shape: &shape,
            batches: &fold.batches,
            counts: &fold.counts,
            logistic: self.design.is_classifier(),
        };
        let mut learner = FmLearner { job: self, config, fold, engine: backend.fm_engine(problem, state)? };
        let (epochs, advice) = (config.epochs.unwrap_or(MOST_EPOCHS), message!("lower {LearningRate}"));
        let rules = Rules { epochs, stop: config.stop, measure: self.measure(), baseline: self.loss(1.0, 1), advice };
        let (state, log) = progress.run(&mut learner, &rules, keeper, runtime)?;
        if state.weights.is_finite() { Ok((state, log)) } else { Err(rules.diverged(log.kept)) }
    }

    fn initial(&self, shape: &FmShape, config: &Config, counts: &[u32]) -> FmState {
        let (factors, padded) = (config.factors, 4 * shape.words);
        let mut weights = Factors::random(counts, shape.columns(), 0.02, Key::new(config.seed, "features"));
        if factors < padded {
            // A factor that is zero in every vector has no gradient, and so stays zero.
            (0..weights.rows()).for_each(|row| {
                weights.vectors.row_mut(row).chunks_mut(padded).for_each(|vector| vector[factors..].fill(0.0))
            });
        }
        weights.biases[shape.intercept()] = self.design.labels.intercept();
        FmState::new(shape, weights, Key::new(config.seed, "head"))
    }

    /// A summed loss as a mean, in the units of the labels.
    fn loss(&self, sum: f64, rows: usize) -> f64 {
        let mean = sum / rows as f64;
        if self.design.is_classifier() { mean } else { mean.sqrt() * f64::from(self.design.labels.moments().1) }
    }
}

struct FmLearner<'a> {
    job: &'a Job,
    config: &'a Config,
    fold: &'a Fold,
    engine: Box<dyn FmEngine + 'a>,
}

impl Learner for FmLearner<'_> {
    type Weights = FmState;

    fn epoch(&mut self, epoch: usize, cancel: &Cancel) -> Result<f64> {
        let step = self.config.step(epoch);
        let mut order: Vec<usize> = (0..self.fold.batches.len()).collect();
        order.shuffle(&mut Key::new(self.config.seed, "batches").with(epoch as u32).rng());
        let rows = self.fold.batches.iter().map(|batch| batch.labels.len()).sum();
        Ok(self.job.loss(self.engine.run(&order, step, cancel)?, rows))
    }

    fn validate(&mut self, cancel: &Cancel) -> Result<Option<f64>> {
        let Some(Labelled { rows, labels }) = self.fold.valid.as_ref().filter(|_| self.fold.can_judge()) else {
            return Ok(None);
        };
        let scores = self.engine.scores(rows, cancel)?;
        let loss = |(&score, label): (&f32, &Label)| match self.job.design.is_classifier() {
            true => f64::from(label.weight) * log_loss(&[score], &[label.value]),
            false => f64::from(label.weight) * f64::from(score - label.value).powi(2),
        };
        Ok(Some(self.job.loss(scores.iter().zip(labels).map(loss).sum(), labels.len())))
    }

    fn weights(&mut self) -> Result<FmState> {
        self.engine.state()
    }

    fn set_aside(&mut self) -> Result<Aside<FmState>> {
        self.engine.set_aside()
    }
}
