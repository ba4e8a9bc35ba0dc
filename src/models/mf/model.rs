//! A trained factorization: `prediction = mean + b_u + b_i + p_u . q_i`.

use std::sync::Arc;

use super::config::Config;
use super::fit::is_sound;
use super::fold_in::fold_in;
use super::infer::infer;
use super::pattern::PatternPrior;
use super::solvers::Objective;
use super::training_set::TrainingSet;
use super::update::Change;
use crate::backend::cpu::Cpu;
use crate::backend::device::Session;
use crate::backend::packed::{Hit, PackedItems};
use crate::backend::resident::{CacheOwner, Resident};
use crate::backend::search::{Queries, UserRows};
use crate::base::error::{Result, fail};
use crate::base::lazy::Lazy;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::Interactions;
use crate::io::archive::{Reader, Writer};
use crate::matrix::factors::{Factors, Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Chunk, Dense, Entry, Sparse};
use crate::models::family::{Family, Growth};
use crate::rank::scorer::{ItemScorer, Query, Reason, Scope, Scorer, strongest};
use crate::rank::vectors::{Cosines, Index, excluded};

#[derive(Debug)]
pub struct Factorization {
    pub config: Config,
    /// In the units of the ratings.
    pub weights: Weights,
    /// For `bayes`: what to expect of a new row.
    prior: Option<Arc<Sides<PatternPrior>>>,
    /// The items whose vectors come from their features, rising. They have no part in the Gram matrix.
    inferred: Vec<u32>,
    /// Its cache key is also that of the items in predictions.
    index: Index,
    users_owner: CacheOwner,
    cosines: Sides<Lazy<Cosines>>,
    gram: Lazy<Dense>,
}

impl Factorization {
    /// From weights in standard units.
    pub fn new(config: Config, weights: Weights) -> Self {
        Self::in_own_units(weights.rescaled(config.scale.spread), config)
    }

    pub fn in_own_units(weights: Weights, config: Config) -> Self {
        Self {
            config,
            weights,
            prior: None,
            inferred: Vec::new(),
            index: Index::default(),
            users_owner: CacheOwner::default(),
            cosines: Sides::default(),
            gram: Lazy::default(),
        }
    }

    /// With no users, of whose `items` some are `inferred`.
    pub fn of_items(items: Factors, config: Config, inferred: &[u32]) -> Self {
        let weights = Sides { users: Factors::zeros(0, config.factors), items };
        Self { inferred: inferred.to_vec(), ..Self::in_own_units(weights, config) }
    }

    /// The same, with whatever prior was learned on `set`.
    pub fn with_prior(self, set: &TrainingSet) -> Self {
        Self { prior: set.prior(&self.weights).map(Arc::new), ..self }
    }

    /// The same, with vectors for the users and items of `data` that have features and no rows.
    pub fn with_newcomers(self, data: &Interactions, cancel: &Cancel) -> Result<Self> {
        let Self { config, mut weights, prior, .. } = self;
        for side in Side::BOTH {
            let inferred = infer(&weights[side], data, side, &data.newcomers[side], cancel)?;
            inferred.iter().for_each(|inferred| weights[side].place(&data.newcomers[side], inferred));
        }
        Ok(Self { prior, inferred: data.newcomers.items.clone(), ..Self::in_own_units(weights, config) })
    }

    /// The tensors' names start with `prefix`.
    pub fn parse(reader: &Reader, prefix: &str, config: Config, data: &Interactions) -> Result<Self> {
        let weights = Sides::try_new(|side| {
            reader.factors(&format!("{prefix}{}", side.noun()), data.ids[side].len(), config.factors)
        })?;
        let prior = if config.facts.passes.is_none() { PatternPrior::parse(reader, config.factors)? } else { None };
        Ok(Self {
            prior: prior.map(Arc::new),
            inferred: data.newcomers.items.clone(),
            ..Self::in_own_units(weights, config)
        })
    }

    pub fn write_as<'a>(&'a self, prefix: &str, writer: &mut Writer<'a>) {
        Side::BOTH
            .into_iter()
            .for_each(|side| writer.add_factors(&format!("{prefix}{}", side.noun()), &self.weights[side]));
    }

    pub fn standard_weights(&self) -> Weights {
        self.weights.clone().rescaled(1.0 / self.config.scale.spread)
    }

    /// Each query's vector and bias: the user's own, or else from the history.
    pub fn users_of(&self, queries: &[Query], cancel: &Cancel) -> Result<Factors> {
        if let Some(rows) = queries.iter().map(|query| query.row).collect::<Option<Vec<u32>>>() {
            return Ok(self.weights.users.select(&rows));
        }
        let items = &self.weights.items;
        let mut histories = Sparse::new(items.rows());
        queries.iter().for_each(|query| histories.push_row(query.history.iter().copied()));
        let gram = (self.config.facts.objective == Objective::Cells).then(|| self.gram());
        let means = self.prior.as_ref().map(|prior| prior.users.means(&histories));
        fold_in(histories, items, gram, means, &self.config, cancel)
    }

    /// The Gram matrix of the items.
    pub fn gram(&self) -> &Dense {
        self.gram.get(|| {
            let (all, is_trained) =
                (&self.weights.items.vectors, |item: &u32| self.inferred.binary_search(item).is_err());
            let trained = (!self.inferred.is_empty())
                .then(|| all.select(&Vec::from_iter((0..all.rows() as u32).filter(is_trained))));
            Cpu::new().cross(trained.as_ref().unwrap_or(all), trained.as_ref().unwrap_or(all))
        })
    }

    /// `b_i + p . q_i` for each of `items`.
    pub fn products(&self, user: &[Chunk], items: &[u32], out: &mut [f32]) {
        Cpu::new().products(user, &self.weights.items.vectors, items, out);
        if self.config.biased {
            out.iter_mut().zip(items).for_each(|(score, &item)| *score += self.weights.items.biases[item as usize]);
        }
    }

    /// The best items for `users`, which `user_model.users_of` gave for `queries`, by their predictions.
    pub fn top_for(
        &self,
        user_model: &Self,
        users: &Factors,
        queries: &[Query],
        scope: Scope,
    ) -> Result<Vec<Vec<Hit>>> {
        let excludes_history = |history: Resident<Sparse>, query: &Query| {
            query.row.filter(|&row| std::ptr::eq(query.excluded, history.data.row(row as usize)))
        };
        let rows: Option<Vec<u32>> =
            scope.history.and_then(|history| queries.iter().map(|query| excludes_history(history, query)).collect());
        let factors = user_model.users_owner.wrap(&user_model.weights.users);
        let source = scope.history.zip(rows.as_deref()).map(|(history, rows)| UserRows { factors, history, rows });
        let queries = Queries { vectors: &users.vectors, excluded: &excluded(queries), source };
        let mut lists = self.index.top(&self.weights.items, queries, scope)?;
        for (list, bias) in lists.iter_mut().zip(&users.biases) {
            list.iter_mut().for_each(|hit| hit.score += self.config.scale.mean + bias);
        }
        Ok(lists)
    }

    /// Of the user's `own` items, the one whose vector is most in line with that of `item`.
    pub fn nearest<'a>(&self, own: impl Iterator<Item = &'a Entry>, item: u32) -> Option<Reason> {
        let own: Vec<u32> = own.map(|entry| entry.index).collect();
        let (vectors, mut products) = (&self.weights.items.vectors, vec![0.0; own.len()]);
        Cpu::new().products(vectors.padded(item as usize), vectors, &own, &mut products);
        strongest(own.into_iter().zip(products))
    }

    pub fn grown(&self, Growth { old, data, added, scale }: Growth, runtime: &Runtime) -> Result<Self> {
        let (all, mut config) = (data.history("update")?, self.config.clone());
        config.scale = scale;
        config.ensure_room(all)?;
        let counts = Sides::counts(all);
        let work = config.work(all) * (added.len() as f64 / all.len() as f64);
        let weights = Session::open(runtime, work)?.run(|backend| {
            let (known, fresh) = (self.standard_weights(), config.initial(&counts));
            let mut start =
                Sides { users: known.users.extended(fresh.users), items: known.items.extended(fresh.items) };
            Side::BOTH.into_iter().for_each(|side| start[side].clear(&data.newcomers[side]));
            if added.is_empty() {
                return Ok(start);
            }
            if let Some(prior) = &self.prior {
                for (side, rows) in [(Side::Users, all), (Side::Items, &all.transposed())] {
                    let new = Vec::from_iter(known[side].rows() as u32..rows.rows() as u32);
                    let mut means = prior[side].means(&rows.select(&new));
                    means.rescale(1.0 / config.scale.spread);
                    start[side].place(&new, &means);
                }
            }
            Change { config: &config, old, all, added, counts: &counts, backend, runtime }.follow(start)
        })?;
        if !is_sound(&weights, &config, all)? {
            fail!(
                Data,
                "the new values are too far from the model's own to be added; check them, or train on all rows"
            );
        }
        Self { prior: self.prior.clone(), ..Self::new(config, weights) }.with_newcomers(data, &runtime.cancel)
    }
}

impl Scorer for Factorization {
    fn work(&self) -> f64 {
        PackedItems::work(self.weights.items.rows(), self.config.factors)
    }

    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>> {
        self.top_for(self, &self.users_of(queries, scope.cancel)?, queries, scope)
    }
}

impl ItemScorer for Factorization {
    fn score_items(&self, query: Query, items: &[u32], cancel: &Cancel) -> Result<Vec<f32>> {
        let (user, mut scores) = (self.users_of(&[query], cancel)?, vec![0.0; items.len()]);
        self.products(user.vectors.padded(0), items, &mut scores);
        Ok(scores.into_iter().map(|score| score + (self.config.scale.mean + user.biases[0])).collect())
    }

    fn explain(&self, query: Query, items: &[u32], _: &Cancel) -> Result<Vec<Reason>> {
        let liked = query.history.iter().filter(|entry| entry.value >= self.config.scale.mean);
        Ok(items.iter().map(|&item| self.nearest(liked.clone(), item).unwrap_or(Reason::Popular)).collect())
    }
}

impl Family for Factorization {
    fn scale(&self) -> Scale {
        self.config.scale
    }

    fn scores(&self, pairs: &[Cell], session: &mut Session) -> Result<Vec<f32>> {
        let cancel = &session.runtime.cancel;
        let owners = Sides { users: &self.users_owner, items: &self.index.cache_owner };
        session.run(|backend| {
            backend.score_pairs(Sides::new(|side| owners[side].wrap(&self.weights[side])), pairs, cancel)
        })
    }

    fn similar(&self, side: Side) -> &dyn Scorer {
        self.cosines[side].get(|| Cosines::new(&self.weights[side].vectors))
    }

    fn updated(&self, growth: Growth, runtime: &Runtime) -> Result<Arc<dyn Family>> {
        Ok(Arc::new(self.grown(growth, runtime)?))
    }

    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        self.write_as("", writer);
        self.prior.iter().for_each(|prior| Side::BOTH.into_iter().for_each(|side| prior[side].write(side, writer)));
    }

    fn is_finite(&self) -> bool {
        Side::BOTH
            .into_iter()
            .all(|side| self.weights[side].is_finite() && self.prior.iter().all(|prior| prior[side].is_finite()))
    }
}
