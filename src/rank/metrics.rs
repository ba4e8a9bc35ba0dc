//! Measures of quality, by their textbook definitions.

use std::collections::HashSet;
use std::fmt;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::backend::packed::Hit;
use crate::base::choices::Rank;

/// The measures that apply to a model; the others are `None`.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// Root mean squared error.
    pub rmse: Option<f64>,
    /// Mean absolute error.
    pub mae: Option<f64>,
    /// Relevant items in a list, over `n`.
    pub precision: Option<f64>,
    /// Relevant items in a list, over all of the user's relevant items.
    pub recall: Option<f64>,
    /// Normalized discounted cumulative gain, with binary relevance.
    pub ndcg: Option<f64>,
    /// Mean average precision, each user's over the lesser of `n` and their relevant items.
    pub map: Option<f64>,
    /// The share of the catalog that is in some list.
    pub coverage: Option<f64>,
    /// The area under the ROC curve; `None` if the test rows are all of one class.
    pub auc: Option<f64>,
    /// Mean logistic loss.
    pub logloss: Option<f64>,
    /// For feature models. A calibrated one has about the mean label.
    pub mean_prediction: Option<f64>,
    /// For feature models: the mean value, or the share of the positive class.
    pub mean_label: Option<f64>,
}

/// A model's quality on a test set, beside a baseline's.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Evaluation {
    /// The model's measures.
    #[serde(flatten)]
    pub metrics: Metrics,
    /// The same for biases alone (ratings), popularity (rankings) or the mean label (feature models).
    pub baseline: Metrics,
    /// With times: lists of what is trending.
    pub trend: Option<Metrics>,
    /// With times and repeats: lists of the user's own items.
    pub buy_again: Option<Metrics>,
    /// Another tool's lists.
    pub against: Option<Metrics>,
    /// What the model's lists were ordered by.
    pub rank: Option<Rank>,
    /// The test pairs that their users already had. They count only if lists may hold them.
    pub repeats: Option<usize>,
    /// The length of the lists, if there are any.
    pub n: Option<usize>,
    /// The test rows. All of them count.
    pub rows: usize,
    /// Those with a user, item or category that the model does not know.
    pub unknown_rows: usize,
}

/// NDCG@10 on rows that training held out.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ListQuality {
    /// What the lists were ordered by: `next` is judged on the newest rows, and `anytime` on random ones.
    pub rank: Rank,
    /// How many users were judged.
    pub users: usize,
    /// Of the model's lists.
    pub ndcg: f64,
    /// Of the factors alone.
    pub factors: f64,
    /// Of popularity.
    pub popularity: f64,
}

impl fmt::Display for ListQuality {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rank, users, ndcg, factors, popularity } = self;
        write!(
            f,
            "held-out NDCG@10 of {rank}, on {users} users: {ndcg:.4} (factors alone {factors:.4}, popularity {popularity:.4})"
        )
    }
}

impl Metrics {
    pub(crate) fn with_errors(self, predictions: &[f32], truths: impl Iterator<Item = f32>) -> Self {
        let errors =
            predictions.iter().zip(truths).map(|(&prediction, truth)| f64::from(prediction) - f64::from(truth));
        let (squares, sizes) = errors.fold((0.0, 0.0), |sums, error| (sums.0 + error * error, sums.1 + error.abs()));
        let count = predictions.len() as f64;
        Self { rmse: Some((squares / count).sqrt()), mae: Some(sizes / count), ..self }
    }

    /// From log-odds, and labels of 1 and 0.
    pub(crate) fn of_classes(scores: &[f32], labels: &[f32]) -> Self {
        let mut ranked: Vec<(f32, f32)> = scores.iter().copied().zip(labels.iter().copied()).collect();
        ranked.par_sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let (mut positives, mut negatives, mut ordered) = (0.0, 0.0, 0.0);
        for tied in ranked.chunk_by(|a, b| a.0 == b.0) {
            let ones: f64 = tied.iter().map(|row| f64::from(row.1)).sum();
            let zeros = tied.len() as f64 - ones;
            ordered += ones * (negatives + zeros / 2.0);
            (positives, negatives) = (positives + ones, negatives + zeros);
        }
        let auc = (positives * negatives > 0.0).then(|| ordered / (positives * negatives));
        Self { auc, logloss: Some(log_loss(scores, labels)), ..Self::default() }
    }
}

pub(crate) fn log_loss(scores: &[f32], labels: &[f32]) -> f64 {
    let loss =
        |(&score, &label): (&f32, &f32)| f64::from(score.max(0.0) - score * label + (-score.abs()).exp().ln_1p());
    scores.iter().zip(labels).map(loss).sum::<f64>() / scores.len() as f64
}

/// Ranking measures at `n`, summed over users.
#[derive(Default)]
pub(crate) struct RankingSums {
    users: usize,
    /// Precision, recall, NDCG and average precision.
    sums: [f64; 4],
    listed: HashSet<u32, foldhash::fast::RandomState>,
}

/// What a hit adds to the DCG at a position, counted from 0.
pub(crate) fn discount(position: usize) -> f64 {
    1.0 / (position as f64 + 2.0).log2()
}

impl RankingSums {
    /// Adds a user who has `total` relevant items. `list` must run past `n` to the end of any tie there:
    /// tied items get the mean over all their orders, so the order of ids earns nothing.
    pub fn add(&mut self, list: &[Hit], is_relevant: impl Fn(u32) -> bool, total: usize, n: usize) {
        let (mut position, mut hits, mut gain, mut precisions) = (0, 0.0, 0.0, 0.0);
        for tied in list.chunk_by(|a, b| a.score == b.score) {
            let (size, relevant) = (tied.len() as f64, tied.iter().filter(|hit| is_relevant(hit.index)).count() as f64);
            let (before, chance) = (hits, relevant / size);
            for offset in 0..tied.len().min(n - position) {
                let others = offset as f64 * (relevant - 1.0) / (size - 1.0).max(1.0);
                precisions += chance * (before + others + 1.0) / (position + 1) as f64;
                gain += chance * discount(position);
                hits += chance;
                position += 1;
            }
        }
        let best = total.min(n);
        let values = [
            hits / n as f64,
            hits / total as f64,
            gain / (0..best).map(discount).sum::<f64>(),
            precisions / best as f64,
        ];
        self.sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += value);
        self.listed.extend(list.iter().take(n).map(|hit| hit.index));
        self.users += 1;
    }

    pub fn metrics(&self, items: usize) -> Metrics {
        let [precision, recall, ndcg, map] = self.sums.map(|sum| Some(sum / self.users.max(1) as f64));
        Metrics {
            precision,
            recall,
            ndcg,
            map,
            coverage: Some(self.listed.len() as f64 / items as f64),
            ..Metrics::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(scores: &[f32], relevant: &[u32], n: usize) -> [f64; 4] {
        let list: Vec<Hit> = scores.iter().zip(0..).map(|(&score, index)| Hit { index, score }).collect();
        let mut sums = RankingSums::default();
        sums.add(&list, |index| relevant.contains(&index), relevant.len(), n);
        sums.sums
    }

    #[test]
    fn one_relevant_item_ranked_first() {
        assert_eq!(judged(&[5.0, 4.0, 3.0, 2.0, 1.0], &[0], 5), [0.2, 1.0, 1.0, 1.0]);
    }

    #[test]
    fn a_tie_scores_the_mean_of_its_orders() {
        let places = [[1, 2], [1, 3], [1, 4], [2, 3], [2, 4], [3, 4]];
        let strict = places.map(|[a, b]| judged(&[9.0, 4.0, 3.0, 2.0, 1.0], &[0, a, b], 3));
        for [a, b] in places {
            let tied = judged(&[9.0, 1.0, 1.0, 1.0, 1.0], &[0, a, b], 3);
            for measure in 0..4 {
                assert!((tied[measure] - strict.iter().map(|values| values[measure]).sum::<f64>() / 6.0).abs() < 1e-12);
            }
        }
    }

    #[test]
    fn auc_counts_a_tie_as_half() {
        assert_eq!(Metrics::of_classes(&[0.1, 0.5, 0.5, 0.9], &[0.0, 0.0, 1.0, 1.0]).auc, Some(0.875));
        assert_eq!(Metrics::of_classes(&[0.1, 0.5], &[1.0, 1.0]).auc, None);
    }
}
