//! The rows that one factorization learns from and is judged on.

use std::borrow::Cow;

use super::config::Config;
use super::pattern::{PatternPrior, Patterns, leading_coordinates};
use crate::backend::problem::{Engine, Problem};
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::lazy::Lazy;
use crate::base::runtime::Cancel;
use crate::data::{Catalogues, fold_of};
use crate::matrix::factors::{Sides, Weights};
use crate::matrix::{Cell, Dense, Sparse, sort_and_sum};
use crate::rank::held_out::HeldOut;

/// The most users that a ranking is validated on.
const JUDGED_USERS: usize = 5000;

pub(crate) struct TrainingSet<'a> {
    pub matrix: Cow<'a, Sparse>,
    pub counts: Sides<Vec<u32>>,
    sequence: Option<Cow<'a, [Cell]>>,
    /// Held-out ratings.
    pub valid: Vec<Cell>,
    /// Held-out clicks by user, and the users who are judged.
    held_out: Option<(Sparse, Vec<u32>)>,
    /// What tables say about the users and the items. Only a sampler learns from it.
    pub catalogues: Catalogues,
    /// Made for the first sampler.
    covariates: Lazy<(Patterns, Sides<Dense>)>,
}

impl<'a> TrainingSet<'a> {
    pub fn new(config: &Config, matrix: Cow<'a, Sparse>, sequence: Option<Cow<'a, [Cell]>>, valid: Vec<Cell>) -> Self {
        let mut set = Self {
            counts: Sides::counts(&matrix),
            matrix: config.prepared(matrix),
            sequence,
            valid,
            held_out: None,
            catalogues: Sides::default(),
            covariates: Lazy::default(),
        };
        if config.is_for_clicks() {
            let clicks = std::mem::take(&mut set.valid);
            set.held_out = set.held_out_clicks(&clicks);
        }
        set
    }

    pub fn described_by(self, catalogues: &Catalogues) -> Self {
        Self { catalogues: catalogues.clone(), ..self }
    }

    /// Holds out one of `folds` random parts.
    pub fn fold(config: &Config, matrix: &Sparse, sequence: Option<&[Cell]>, (fold, folds): (usize, usize)) -> Self {
        let key = config.key("folds");
        let is_held = |cell: &Cell| fold_of(*cell, folds, key) == fold;
        let sequence = sequence.map(|cells| cells.iter().copied().filter(|cell| !is_held(cell)).collect());
        let valid = matrix.filtered(|cell| is_held(&cell)).cells().collect();
        Self::new(config, Cow::Owned(matrix.filtered(|cell| !is_held(&cell))), sequence, valid)
    }

    fn held_out_clicks(&self, clicks: &[Cell]) -> Option<(Sparse, Vec<u32>)> {
        let counts = |cell: &Cell| {
            cell.row != UNKNOWN
                && cell.column != UNKNOWN
                && cell.value > 0.0
                && self.counts.users[cell.row as usize] > 0
        };
        let mut relevant =
            Sparse::group(self.matrix.rows(), self.matrix.columns(), || clicks.iter().copied().filter(counts));
        relevant.edit_rows(sort_and_sum);
        let users = HeldOut { relevant: &relevant, n: 10 }.users();
        let stride = users.len().div_ceil(JUDGED_USERS);
        (stride > 0).then(|| (relevant, users.into_iter().step_by(stride).collect()))
    }

    /// How many held-out rows there are to judge by.
    pub fn held_out(&self) -> usize {
        self.held_out.as_ref().map_or(self.valid.len(), |(relevant, _)| relevant.len())
    }

    /// What a sampler's prior means depend on. `None` for the other solvers.
    pub fn covariates(&self, config: &Config, cancel: &Cancel) -> Result<Option<&Sides<Dense>>> {
        if config.facts.passes.is_some() {
            return Ok(None);
        }
        let make = || {
            let patterns = Patterns::new(&self.matrix, &self.counts, config.key("patterns"), cancel)?;
            let covariates = Sides::try_new(|side| {
                let ids = 0..self.counts[side].len() as u32;
                let rows = self.catalogues[side].as_ref().map(|catalogue| catalogue.select(ids));
                let features = rows.map(|rows| leading_coordinates(&rows, config.key("features"), cancel));
                Ok(patterns.covariates(&self.matrix, side, features.transpose()?.as_ref(), config.biased))
            })?;
            Ok((patterns, covariates))
        };
        self.covariates.try_get(make).map(|(_, covariates)| Some(covariates))
    }

    /// For the rows that a sampler's `weights` will meet later.
    pub fn prior(&self, weights: &Weights) -> Option<Sides<PatternPrior>> {
        self.covariates.peek().map(|(patterns, _)| patterns.prior(&self.matrix, weights))
    }

    pub fn problem(&self, config: &Config) -> Problem<'_> {
        Problem {
            matrix: &self.matrix,
            matrix_key: None,
            counts: &self.counts,
            sequence: self.sequence.as_deref(),
            valid: &self.valid,
            gram: None,
            covariates: self.covariates.peek().map(|(_, covariates)| covariates),
            solver: config.facts.solver,
            scale: config.scale,
            biased: config.biased,
            requires_f32: false,
            key: config.key("order"),
        }
    }

    /// `1 - NDCG@10` on the held-out clicks.
    pub fn ranking_loss(&self, engine: &mut dyn Engine, cancel: &Cancel) -> Result<Option<f64>> {
        let Some((relevant, users)) = &self.held_out else { return Ok(None) };
        let item_count = self.matrix.columns();
        let rank_items = |users: &[u32], list_length| Ok(engine.rank_items(users, list_length, cancel)?.to_vectors());
        let sums = HeldOut { relevant, n: 10 }.evaluate(users, item_count, rank_items)?;
        Ok(sums.metrics(item_count).ndcg.map(|ndcg| 1.0 - ndcg))
    }
}
