//! Trains a matrix factorization: an epoch of any solver, and what its losses mean.

use super::config::Config;
use super::gibbs::Chain;
use super::training_set::TrainingSet;
use crate::backend::cpu::Cpu;
use crate::backend::device::Session;
use crate::backend::problem::{Aside, Engine};
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::{Cancel, Runtime};
use crate::matrix::factors::{Side, Weights};
use crate::matrix::{Cell, Sparse};
use crate::train::epochs::{Keeper, Learner, Log, Progress, run_through};

/// Trains to the end, from wherever `progress` stands. The weights are in standard units.
pub fn fit(
    set: &TrainingSet,
    config: &Config,
    mut progress: Progress<Weights>,
    keeper: Option<&Keeper<Weights>>,
    session: &mut Session,
) -> Result<(Weights, Log)> {
    let runtime = session.runtime;
    let (weights, log) = session.run(|backend| {
        let (mut engine, start) = (None, progress.rewind());
        let mut learner =
            Factorizer::new(set, config, backend, &mut engine, start, progress.epochs_done(), &runtime.cancel)?;
        progress.run(&mut learner, &config.rules(), keeper, runtime)
    })?;
    if is_sound(&weights, config, &set.matrix)? { Ok((weights, log)) } else { Err(config.rules().diverged(log.kept)) }
}

/// Runs every epoch with nobody listening, from `start` or from the beginning.
pub fn run_unseen(
    set: &TrainingSet,
    config: &Config,
    start: Option<Weights>,
    backend: &dyn Backend,
    runtime: &Runtime,
) -> Result<Weights> {
    let mut engine = None;
    let mut learner = Factorizer::new(set, config, backend, &mut engine, start, 0, &runtime.cancel)?;
    if set.matrix.len() > 0 {
        run_through(&mut learner, 0, config.rules(), runtime)?;
    }
    learner.weights()
}

/// An epoch's running loss cannot see what its last steps did, so look at a sample of the result.
pub fn is_sound(weights: &Weights, config: &Config, matrix: &Sparse) -> Result<bool> {
    let sample: Vec<Cell> = matrix.sample(4096).collect();
    let scores = Cpu::new().scores(weights, &sample, &Cancel::default())?;
    let (mut errors, mut squares) = (0.0, 0.0);
    for (score, cell) in scores.iter().zip(&sample) {
        let value = f64::from(config.scale.target(cell.value));
        (errors, squares) = (errors + (value - f64::from(*score)).powi(2), squares + (value * value).max(1.0));
    }
    let fits = if config.is_for_clicks() { errors.is_finite() } else { errors < 4.0 * squares };
    Ok(fits && weights.users.is_finite() && weights.items.is_finite())
}

/// An engine and its number of factors, kept between runs so that the data is uploaded once.
pub type Resident<'a> = Option<(usize, Box<dyn Engine + 'a>)>;

pub struct Factorizer<'a> {
    set: &'a TrainingSet<'a>,
    config: &'a Config,
    engine: &'a mut dyn Engine,
    chain: Option<Chain>,
    /// Added to the epoch where it seeds the order of visits.
    offset: usize,
}

impl<'a> Factorizer<'a> {
    /// `start` has the weights after some epochs, if any.
    pub fn new<'l: 'a>(
        set: &'l TrainingSet,
        config: &'a Config,
        backend: &dyn Backend,
        resident: &'a mut Resident<'l>,
        start: Option<Weights>,
        epochs: usize,
        cancel: &Cancel,
    ) -> Result<Self> {
        let mut weights = start.unwrap_or_else(|| config.initial(&set.counts));
        // No pass visits a row with no entries, and it must not stand in a Gram matrix.
        for side in Side::BOTH {
            let idle: Vec<u32> = (0..).zip(&set.counts[side]).filter(|row| *row.1 == 0).map(|row| row.0).collect();
            weights[side].clear(&idle);
        }
        let covariates = set.covariates(config, cancel)?;
        let engine = match resident.take().filter(|(factors, _)| *factors == config.factors) {
            Some((_, mut engine)) => engine.restart(weights).map(|()| engine)?,
            None => backend.engine(set.problem(config), weights)?,
        };
        let engine = &mut *resident.insert((config.factors, engine)).1;
        let chain =
            covariates.map(|covariates| Chain::new(config, covariates, &set.counts, engine, epochs)).transpose()?;
        Ok(Self { set, config, engine, chain, offset: 0 })
    }

    /// For epochs that have been run before, which should not make the same draws.
    pub fn again(self) -> Self {
        Self { offset: self.config.epochs, ..self }
    }
}

impl Learner for Factorizer<'_> {
    type Weights = Weights;

    fn epoch(&mut self, epoch: usize, cancel: &Cancel) -> Result<f64> {
        let (step, ridge, count) = (self.config.step(epoch), self.config.ridge(), self.set.matrix.len());
        let passes = self.config.facts.passes.map_or(Vec::new(), |passes| passes(step, ridge));
        let loss = match &mut self.chain {
            Some(chain) => chain.sweep(self.engine, cancel)?,
            None => passes.iter().try_fold(0.0, |_, pass| self.engine.run(pass, self.offset + epoch, cancel))?,
        };
        Ok(self.config.mean_loss(loss, count))
    }

    fn validate(&mut self, cancel: &Cancel) -> Result<Option<f64>> {
        // Samples from the burn-in are not part of the model.
        if self.set.held_out() == 0 || self.chain.as_ref().is_some_and(|chain| !chain.has_mean()) {
            return Ok(None);
        }
        if self.config.is_for_clicks() {
            return self.set.ranking_loss(self.engine, cancel);
        }
        let squares = self.engine.validation_error()?;
        Ok(Some(self.config.mean_loss(squares, self.set.valid.len())))
    }

    fn weights(&mut self) -> Result<Weights> {
        self.engine.weights()
    }

    fn set_aside(&mut self) -> Result<Aside<Weights>> {
        self.engine.set_aside()
    }
}
