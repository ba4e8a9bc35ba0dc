//! The simplest model of ratings: their mean, and a bias for each user and item.

use crate::matrix::factors::{Scale, Sides};
use crate::matrix::{Entry, Sparse};

/// Outliers count as the nearer end of the scale.
pub(crate) fn mean_of(ratings: &Sparse, scale: Scale) -> f32 {
    (ratings.entries().iter().map(|entry| f64::from(entry.value.clamp(scale.min, scale.max))).sum::<f64>()
        / ratings.len().max(1) as f64) as f32
}

/// The mean and the biases that best fit the ratings, each bias shrunk as if it had a few more ratings at zero.
pub(crate) fn fit_biases(ratings: &Sparse, item_counts: &[u32], scale: Scale) -> (f32, Sides<Vec<f32>>) {
    const SHRINKAGE: f32 = 3.0;
    let mean = mean_of(ratings, scale);
    let bounded = |entry: &Entry| entry.value.clamp(scale.min, scale.max);
    let mut biases = Sides { users: vec![0.0; ratings.rows()], items: vec![0.0; ratings.columns()] };
    for _ in 0..6 {
        let mut sums = vec![0.0; ratings.columns()];
        for (user, bias) in biases.users.iter_mut().enumerate() {
            let row = ratings.row(user);
            let residuals = row.iter().map(|entry| bounded(entry) - mean - biases.items[entry.index as usize]);
            *bias = residuals.sum::<f32>() / (row.len() as f32 + SHRINKAGE);
            row.iter().for_each(|entry| sums[entry.index as usize] += bounded(entry) - mean - *bias);
        }
        biases.items = sums.iter().zip(item_counts).map(|(sum, &count)| sum / (count as f32 + SHRINKAGE)).collect();
    }
    (mean, biases)
}
