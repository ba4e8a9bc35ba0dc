//! Lists from some signals and their weights: each signal proposes candidates, and then all of them score those.

use rayon::prelude::*;

use super::signal::{Prepared, Signal, User, Wanted, Weights};
use crate::backend::neighbours::Sums;
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::rank::scorer::{ItemScorer, Query, Reason, Scope, Scorer};

/// Users whose vectors and proposals are held at once.
const BATCH: usize = 1 << 14;

/// One user's candidates, with a row of values for each feature. A signal gives two features.
#[derive(Default)]
pub struct Features {
    pub items: Vec<u32>,
    pub values: Vec<f32>,
}

impl Features {
    pub fn row(&self, feature: usize) -> &[f32] {
        &self.values[feature * self.items.len()..][..self.items.len()]
    }

    pub fn scores(&self, weights: &[f32]) -> Vec<f32> {
        let mut scores = vec![0.0; self.items.len()];
        for (feature, &weight) in weights.iter().enumerate().filter(|(_, weight)| **weight != 0.0) {
            scores.iter_mut().zip(self.row(feature)).for_each(|(score, value)| *score += weight * value);
        }
        scores
    }
}

/// Two weights for each of `signals`, which are 0 for one that has none.
pub fn in_order(weights: &Weights, signals: &[&dyn Signal]) -> Vec<f32> {
    signals.iter().flat_map(|signal| weights.get(signal.name()).copied().unwrap_or_default()).collect()
}

/// Some signals, ready for a batch of users.
pub struct Batch<'a> {
    signals: &'a [&'a dyn Signal],
    queries: &'a [Query<'a>],
    prepared: Vec<Prepared>,
}

impl<'a> Batch<'a> {
    pub fn new(
        signals: &'a [&'a dyn Signal],
        queries: &'a [Query<'a>],
        scope: Option<Scope>,
        cancel: &Cancel,
    ) -> Result<Self> {
        signals.iter().for_each(|signal| _ = signal.chart());
        Ok(Self {
            signals,
            queries,
            prepared: signals.iter().map(|signal| signal.prepare(queries, scope, cancel)).collect::<Result<_>>()?,
        })
    }

    /// The features of `items`, or if candidates are `wanted`, of those and of what the signals propose.
    pub fn features(&self, at: usize, mut items: Vec<u32>, wanted: Option<Wanted>, sums: &mut Vec<Sums>) -> Features {
        sums.resize_with(self.signals.len(), Sums::default);
        let user = |(prepared, sums)| User { query: &self.queries[at], at, prepared, sums };
        let mut users: Vec<User> = self.prepared.iter().zip(sums).map(user).collect();
        self.signals.iter().zip(&mut users).for_each(|(signal, user)| signal.open(user));
        if let Some(wanted) = wanted {
            self.signals.iter().zip(&users).for_each(|(signal, user)| signal.propose(user, wanted, &mut items));
            items.sort_unstable();
            items.dedup();
        }
        let mut values = vec![0.0; 2 * self.signals.len() * items.len()];
        for ((signal, user), values) in self.signals.iter().zip(&users).zip(values.chunks_mut(2 * items.len().max(1))) {
            let (first, second) = values.split_at_mut(items.len());
            signal.features(user, &items, first, second);
        }
        let mut features = Features { items, values };
        self.hand_over(&mut features);
        features
    }

    /// Gives the last signal the items that it alone scores: their sum by its weights, and a 1. All else becomes 0.
    fn hand_over(&self, Features { items, values }: &mut Features) {
        let (Some(last), mut by_feature) = (self.signals.last(), None) else { return };
        for (at, weights) in items.iter().enumerate().filter_map(|(at, &item)| Some((at, last.takes_over(item)?))) {
            let weights = by_feature.get_or_insert_with(|| in_order(weights, self.signals));
            let own = values[at..].iter_mut().step_by(items.len());
            let score: f32 = own.zip(&*weights).map(|(value, weight)| weight * std::mem::take(value)).sum();
            let first = (weights.len() - 2) * items.len() + at;
            (values[first], values[first + items.len()]) = (score, 1.0);
        }
    }
}

pub struct Ranker<'a> {
    pub signals: Vec<&'a dyn Signal>,
    /// Two for each signal.
    pub weights: Vec<f32>,
    /// The users who have features and no rows, rising, and the weights for them.
    pub new_users: (&'a [u32], Vec<f32>),
    pub work: f64,
}

impl Ranker<'_> {
    fn weights(&self, query: &Query) -> &[f32] {
        let is_new = query.row.is_some_and(|user| self.new_users.0.binary_search(&user).is_ok());
        if is_new { &self.new_users.1 } else { &self.weights }
    }
}

impl Scorer for Ranker<'_> {
    fn work(&self) -> f64 {
        self.work
    }

    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>> {
        let (mut lists, wanted) =
            (Vec::with_capacity(queries.len()), Wanted { selection: scope.selection, n: scope.n });
        for queries in queries.chunks(BATCH) {
            let batch = Batch::new(&self.signals, queries, Some(scope), scope.cancel)?;
            let list = |sums: &mut Vec<Sums>, at: usize| {
                let features = batch.features(at, Vec::new(), Some(wanted), sums);
                let mut hits: Vec<Hit> = features
                    .items
                    .iter()
                    .zip(features.scores(self.weights(&queries[at])))
                    .map(|(&index, score)| Hit { index, score })
                    .collect();
                if hits.len() > scope.n {
                    hits.select_nth_unstable_by(scope.n, |a, b| {
                        b.score.total_cmp(&a.score).then(a.index.cmp(&b.index))
                    });
                }
                Hit::ranked(&hits[..hits.len().min(scope.n)])
            };
            lists.par_extend((0..queries.len()).into_par_iter().map_init(Vec::new, list));
            scope.cancel.check()?;
        }
        Ok(lists)
    }
}

impl ItemScorer for Ranker<'_> {
    fn score_items(&self, query: Query, items: &[u32], cancel: &Cancel) -> Result<Vec<f32>> {
        Ok(Batch::new(&self.signals, &[query], None, cancel)?
            .features(0, items.to_vec(), None, &mut Vec::new())
            .scores(self.weights(&query)))
    }

    /// Each signal gives its gain over a score of 0 to its reason, and the reason with the most wins.
    fn explain(&self, query: Query, items: &[u32], cancel: &Cancel) -> Result<Vec<Reason>> {
        let features =
            Batch::new(&self.signals, &[query], None, cancel)?.features(0, items.to_vec(), None, &mut Vec::new());
        let reason = |(at, &item): (usize, &u32)| {
            if let Some(weights) = self.signals.last().and_then(|last| last.takes_over(item)) {
                let mut heard = self.signals.iter().rev().filter(|signal| weights.contains_key(signal.name()));
                return heard.find_map(|signal| signal.explain(&query, item)).unwrap_or(Reason::Popular);
            }
            let mut gains: Vec<(Reason, f32)> = Vec::new();
            for (number, signal) in self.signals.iter().enumerate() {
                let Some(reason) = signal.explain(&query, item) else { continue };
                let floor = signal.floor();
                let gain = |view: usize| {
                    self.weights(&query)[2 * number + view] * (features.row(2 * number + view)[at] - floor[view])
                };
                let gain = gain(0) + gain(1);
                match gains.iter_mut().find(|known| known.0 == reason) {
                    Some(known) => known.1 += gain,
                    None if signal.chart().is_none() || features.row(2 * number)[at] >= floor[0] => {
                        gains.push((reason, gain))
                    }
                    None => {}
                }
            }
            gains.into_iter().max_by(|a, b| a.1.total_cmp(&b.1)).map_or(Reason::Popular, |best| best.0)
        };
        Ok(items.iter().enumerate().map(reason).collect())
    }
}
