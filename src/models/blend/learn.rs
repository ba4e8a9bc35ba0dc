//! One set of weights, from the candidates of users whose held-out items are known.

use rayon::prelude::*;

use super::hold_out::Goal;
use super::ranker::Batch;
use super::signal::{Signal, Wanted, Weights};
use super::signals::{newcomers, popularity, rating, taste};
use super::weights::{Case, alone, fit_softmax, is_better, ndcg, polish};
use crate::backend::device::Session;
use crate::base::choices::Rank;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::data::Interactions;
use crate::matrix::contains;
use crate::rank::filter::Selection;
use crate::rank::metrics::ListQuality;
use crate::rank::scorer::{Query, Scope};

/// With fewer users to learn from, the weights stay fixed.
pub const FEWEST_USERS: usize = 30;
/// Random items join each user's candidates, so that the weights hold for any that a filter may leave.
const RANDOM_ITEMS: u32 = 10;

/// Lists that are to be made without the held-out rows.
#[derive(Clone, Copy)]
pub struct Trial<'a> {
    pub data: &'a Interactions,
    pub selection: &'a Selection,
    pub includes_seen: bool,
    /// Whether the users' own vectors have seen the held-out rows, so that they are folded in instead.
    pub folds_in: bool,
    pub key: Key,
}

impl Trial<'_> {
    /// None if the goal has too few users.
    pub fn cases(&self, signals: &[&dyn Signal], goal: &Goal, session: &mut Session) -> Result<Vec<Case>> {
        if goal.users.len() < FEWEST_USERS {
            return Ok(Vec::new());
        }
        let query = |&user: &u32| Query {
            row: (!self.folds_in).then_some(user),
            ..Query::of_user(self.data, user, self.includes_seen)
        };
        let (queries, items): (Vec<Query>, _) = (
            goal.users.iter().map(query).collect(),
            1 + (0..self.data.popularity.len()).rfind(|&item| self.selection.has(item as u32)).unwrap_or(0),
        );
        let (selection, cancel) = (self.selection, &session.runtime.cancel);
        let batch = session.run(|backend| {
            Batch::new(
                signals,
                &queries,
                Some(Scope { selection, n: 0, history: None, probe: None, backend, cancel }),
                cancel,
            )
        })?;
        let wanted = Wanted { selection, n: 0 };
        let case = |sums: &mut Vec<_>, (at, &user): (usize, &u32)| {
            cancel.check()?;
            let random = (0..RANDOM_ITEMS).map(|draw| self.key.with(user).with(draw).below(items) as u32);
            let features = batch.features(
                at,
                random.filter(|&item| wanted.allows(&queries[at], item)).collect(),
                Some(wanted),
                sums,
            );
            let relevant = goal.relevant.row(user as usize);
            let hits = (0..features.items.len()).filter(|&at| contains(relevant, features.items[at])).collect();
            Ok(Case { features, hits, relevant: relevant.len() })
        };
        goal.users.par_iter().with_max_len(16).enumerate().map_init(Vec::new, case).collect()
    }
}

/// The users that one set of weights is learned from.
pub struct Examples<'a> {
    pub signals: &'a [&'a dyn Signal],
    pub cases: Vec<&'a Case>,
}

impl Examples<'_> {
    fn fixed(&self) -> Vec<f32> {
        self.signals.iter().flat_map(|signal| signal.fixed_weights()).collect()
    }

    fn all_features(&self) -> Vec<usize> {
        (0..2 * self.signals.len()).collect()
    }

    fn feature_of(&self, name: &str) -> usize {
        2 * self.signals.iter().position(|signal| signal.name() == name).unwrap_or_default()
    }

    pub fn fit(&self) -> Vec<f32> {
        self.fit_around(&self.fixed())
    }

    pub fn fit_around(&self, fixed: &[f32]) -> Vec<f32> {
        fit_softmax(&self.cases, fixed, fixed, &self.all_features())
    }

    pub fn polished(&self, weights: Vec<f32>) -> Vec<f32> {
        polish(&self.cases, weights, &self.all_features())
    }

    /// The weights of the `rows`' signals as they are, and those of the features on top. The features count for items
    /// that have rows only if they clearly help, so a useless table changes nothing there.
    pub fn with_features(&self, rows: &Weights) -> Weights {
        let fixed = |signal: &&dyn Signal| rows.get(signal.name()).copied().unwrap_or_else(|| signal.fixed_weights());
        let fixed: Vec<f32> = self.signals.iter().flat_map(fixed).collect();
        // The order among new items has been learned on far more of them than these cases have.
        let (order, mut without) = (self.feature_of(newcomers::NAME), fixed.clone());
        let free = Vec::from_iter((0..fixed.len()).filter(|&at| self.signals[at / 2].is_of_features() && at != order));
        free.iter().filter(|&&at| at != order + 1).for_each(|&at| without[at] = 0.0);
        // The likeliest offset can still put new items where they cost hits, so lower ones are tried too.
        let lowered = |fitted: Vec<f32>| {
            let by = |drop: f32| {
                Vec::from_iter(
                    fitted.iter().zip(alone(order + 1, fitted.len())).map(|(weight, one)| weight - drop * one),
                )
            };
            let judged = [4.0, 2.0, 1.0, 0.0].map(by).map(|weights| (ndcg(&self.cases, &weights), weights));
            judged.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).map_or(fitted.clone(), |best| best.1)
        };
        let plain = lowered(fit_softmax(&self.cases, &without, &without, &[order + 1]));
        let full = lowered(fit_softmax(&self.cases, &plain, &fixed, &free));
        self.named(if self.cases.is_empty() {
            &fixed
        } else if is_better(&self.cases, &full, &plain) {
            &full
        } else {
            &plain
        })
    }

    /// Weights for only what vectors can hold. None is negative, since a vector database searches all items.
    pub fn fit_linear(&self) -> Vec<f32> {
        let is_linear = |at: &usize| {
            at.is_multiple_of(2)
                && (self.signals[at / 2].chart().is_some()
                    || [taste::NAME, rating::NAME].contains(&self.signals[at / 2].name()))
        };
        let (mut free, start): (Vec<usize>, _) = (
            self.all_features().into_iter().filter(is_linear).collect(),
            alone(self.feature_of(taste::NAME), 2 * self.signals.len()),
        );
        let sample: Vec<&Case> = self.cases.iter().copied().step_by(self.cases.len() / 1000 + 1).collect();
        loop {
            let weights = fit_softmax(&sample, &start, &start, &free);
            if free.extract_if(.., |&mut at| weights[at] < 0.0).count() == 0 {
                return weights;
            }
        }
    }

    /// Each half of the users is judged by weights from the other, so that the figure is not flattered.
    pub fn quality(&self, weights: &[f32], rank: Rank) -> ListQuality {
        let halves = [0, 1].map(|half| Vec::from_iter(self.cases.iter().copied().skip(half).step_by(2)));
        let judged = |half: usize| {
            ndcg(&halves[half], &fit_softmax(&halves[1 - half], weights, &self.fixed(), &self.all_features()))
                * halves[half].len() as f64
        };
        let single = |name| ndcg(&self.cases, &alone(self.feature_of(name), weights.len()));
        let users = self.cases.len();
        ListQuality {
            rank,
            users,
            ndcg: (judged(0) + judged(1)) / users as f64,
            factors: single(taste::NAME),
            popularity: single(popularity::NAME),
        }
    }

    pub fn named(&self, weights: &[f32]) -> Weights {
        self.signals
            .iter()
            .zip(weights.as_chunks().0)
            .map(|(signal, &weights)| (signal.name().to_owned(), weights))
            .collect()
    }
}
