//! Runs and times one sample job of each family of kernels.

use std::time::Instant;

use super::samples::{FeatureSample, RatingSample};
use crate::backend::packed::PackedItems;
use crate::backend::problem::Engine;
use crate::backend::resident::CacheOwner;
use crate::backend::search::{Candidates, Queries};
use crate::backend::traits::Backend;
use crate::backend::work::Family;
use crate::base::choices::{Kind, Solver};
use crate::base::error::Result;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::Shape;
use crate::matrix::Entry;

const FACTORS: usize = 128;
const LIST_LENGTH: usize = 10;
/// The most queries and candidates of the search.
const MAX_QUERIES: usize = 8192;
const MAX_CANDIDATES: usize = 16_384;

/// The times and the result of one run.
#[derive(Clone, Default)]
pub struct Run {
    /// Up to the end of the first pass, and the best of the later passes.
    pub first_seconds: f64,
    pub pass_seconds: f64,
    /// The work of one pass, as [`Work`](crate::backend::work::Work) counts it.
    pub factors: f64,
    pub entries: usize,
    /// A held-out error, a training loss or the inverse of a hit rate. Lower is better.
    error: f64,
    /// For a search: the listed items.
    items: Vec<u32>,
}

impl Run {
    /// Returns this run's error over that of `reference`, plus the fraction of listed items that differ.
    pub fn get_error_ratio(&self, reference: &Self) -> f64 {
        let mismatch_count =
            self.items.iter().zip(&reference.items).filter(|(item, expected)| item != expected).count();
        // JSON has no NaN, and a run that diverged is as far from accurate as any.
        (self.error / reference.error + mismatch_count as f64 / self.items.len().max(1) as f64).min(1e3)
    }
}

fn time_passes(start: Instant, pass_count: usize, mut run_pass: impl FnMut(usize) -> Result<()>) -> Result<Run> {
    run_pass(0)?;
    let mut run = Run { first_seconds: start.elapsed().as_secs_f64(), pass_seconds: f64::MAX, ..Run::default() };
    for pass in 1..pass_count {
        let start = Instant::now();
        run_pass(pass)?;
        run.pass_seconds = run.pass_seconds.min(start.elapsed().as_secs_f64());
    }
    Ok(run)
}

/// Data of one size for every family.
pub struct Jobs<'a> {
    ratings: RatingSample,
    /// The high ratings, as implicit feedback.
    clicks: RatingSample,
    features: FeatureSample,
    networks: FeatureSample,
    cancel: &'a Cancel,
}

impl<'a> Jobs<'a> {
    pub fn new(shape: Shape, runtime: &'a Runtime) -> Result<Self> {
        let ratings = RatingSample::new(shape, runtime)?;
        Ok(Self {
            clicks: ratings.select_high_ratings(),
            ratings,
            features: FeatureSample::new(Kind::Fm, shape.ratings / 32),
            networks: FeatureSample::new(Kind::Deepfm, shape.ratings / 256),
            cancel: &runtime.cancel,
        })
    }

    pub fn run(&self, family: Family, pass_count: usize, backend: &dyn Backend) -> Result<Run> {
        match family {
            Family::Steps => self.train(Solver::Hogwild, pass_count, backend),
            Family::Rows => self.train(Solver::Als, pass_count, backend),
            Family::Pairs => self.train(Solver::Bpr, pass_count, backend),
            Family::Search => self.search(pass_count, backend),
            Family::Features => self.train_features(&self.features, pass_count, backend),
            Family::Networks => self.train_features(&self.networks, pass_count, backend),
        }
    }

    pub fn train(&self, solver: Solver, epoch_count: usize, backend: &dyn Backend) -> Result<Run> {
        let sample = if solver == Solver::Bpr { &self.clicks } else { &self.ratings };
        let weights = sample.weights(FACTORS);
        let start = Instant::now();
        let mut engine = sample.engine(backend, solver, weights)?;
        let run = time_passes(start, epoch_count, |epoch| {
            let passes = RatingSample::passes(solver, epoch, epoch_count);
            passes.iter().try_for_each(|pass| engine.run(pass, epoch, self.cancel).map(drop))
        })?;
        let error = match solver {
            Solver::Bpr => 1.0 / self.count_hits(&mut *engine)?.max(1) as f64,
            _ => engine.validation_error()?.sqrt(),
        };
        let entries = sample.matrix.len();
        let steps_per_entry = if solver == Solver::Als { 4 } else { 1 };
        Ok(Run { factors: (steps_per_entry * entries * FACTORS) as f64, entries, error, ..run })
    }

    /// Counts the held-out clicks that are in their users' lists.
    fn count_hits(&self, engine: &mut dyn Engine) -> Result<usize> {
        let users: Vec<u32> = (0..self.clicks.matrix.rows() as u32).collect();
        let lists = engine.rank_items(&users, LIST_LENGTH, self.cancel)?;
        let get_list = |user: u32| &lists.hits[user as usize * LIST_LENGTH..][..LIST_LENGTH];
        Ok(self
            .clicks
            .valid
            .iter()
            .filter(|cell| get_list(cell.row).iter().any(|hit| hit.index == cell.column))
            .count())
    }

    /// Users stand for both the candidates and the queries, since a search among the few items would be all transfers.
    fn search(&self, pass_count: usize, backend: &dyn Backend) -> Result<Run> {
        let users = self.ratings.weights(FACTORS).users;
        let factors = users.span(0..users.rows().min(MAX_CANDIDATES));
        let vectors = users.span(users.rows().saturating_sub(MAX_QUERIES)..users.rows()).vectors;
        let excluded: Vec<&[Entry]> = vec![&[]; vectors.rows()];
        let owner = CacheOwner::default();
        let candidates = Candidates::from_factors(owner.wrap(&factors));
        let queries = Queries { vectors: &vectors, excluded: &excluded, source: None };
        let mut hits = Vec::new();
        let run = time_passes(Instant::now(), pass_count, |_| {
            hits = backend.search(candidates, queries, LIST_LENGTH, self.cancel)?.hits;
            Ok(())
        })?;
        Ok(Run {
            factors: vectors.rows() as f64 * PackedItems::work(factors.rows(), FACTORS),
            entries: factors.rows() * FACTORS,
            error: 1.0,
            items: hits.iter().map(|hit| hit.index).collect(),
            ..run
        })
    }

    fn train_features(&self, sample: &FeatureSample, epoch_count: usize, backend: &dyn Backend) -> Result<Run> {
        let start = Instant::now();
        let mut engine = sample.engine(backend)?;
        let mut error = 0.0;
        let run =
            time_passes(start, epoch_count, |_| sample.epoch(&mut *engine, self.cancel).map(|loss| error = loss))?;
        let entries = sample.row_count * FeatureSample::FIELDS as usize;
        Ok(Run { factors: sample.shape.work(sample.row_count, entries), entries, error, ..run })
    }
}
