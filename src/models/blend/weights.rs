//! Learns the weights of the features from users whose held-out items are known.
//!
//! Newton's method fits a softmax over each user's candidates. The result is then polished on NDCG itself, from
//! whichever is best of it and each signal alone.

use rayon::prelude::*;

use super::ranker::Features;
use crate::rank::metrics::discount;

const N: usize = 10;
/// The pull of the fixed weights, as if from so many users.
const PRIOR: f64 = 10.0;
/// Users in a part of a sum. The parts do not depend on the threads, so neither does the rounding.
const PART: usize = 64;
/// The curvature is taken from about so many users.
const CURVATURE_USERS: usize = 500;
/// A move on NDCG has to gain this many standard errors.
const SIGNIFICANCE: f64 = 2.0;

/// One user's candidates, and which of them were held out.
pub struct Case {
    pub features: Features,
    /// Positions among the candidates.
    pub hits: Vec<usize>,
    /// How many items were held out, candidates or not.
    pub relevant: usize,
}

/// Independent sums, which the compiler can keep in one register.
fn dot(a: &[f32], b: &[f32]) -> f32 {
    let (((a, a_rest), (b, b_rest)), mut lanes) = ((a.as_chunks::<8>(), b.as_chunks::<8>()), [0.0; 8]);
    a.iter().zip(b).for_each(|(a, b)| lanes.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += a * b));
    lanes.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f32>()
}

impl Case {
    /// What one hit is worth to the user's NDCG.
    fn worth(&self) -> f64 {
        1.0 / (0..self.relevant.min(N)).map(discount).sum::<f64>()
    }

    /// A tie counts as its middle place.
    fn ndcg(&self, scores: &[f32]) -> f64 {
        let place = |&hit: &usize| {
            let (above, level) = scores.iter().fold((0u32, 0u32), |sums, &score| {
                (sums.0 + u32::from(score > scores[hit]), sums.1 + u32::from(score == scores[hit]))
            });
            (above + level / 2) as usize
        };
        self.worth() * self.hits.iter().map(place).filter(|&place| place < N).map(discount).sum::<f64>()
    }

    /// Adds to `sums` the loss, its gradient and, if there is room for it, its curvature.
    fn add_loss(&self, weights: &[f32], sums: &mut [f64]) {
        let (count, scores) = (weights.len(), self.features.scores(weights));
        let top = scores.iter().copied().fold(f32::MIN, f32::max);
        let mut chances: Vec<f32> = scores.iter().map(|score| (score - top).max(-40.0).exp()).collect();
        let (total, worth, hits) = (chances.iter().sum::<f32>(), self.worth(), self.hits.len() as f64);
        chances.iter_mut().for_each(|chance| *chance /= total);
        sums[0] += worth * self.hits.iter().map(|&hit| f64::from(total.ln() + top - scores[hit])).sum::<f64>();
        let means: Vec<f32> = (0..count).map(|feature| dot(&chances, self.features.row(feature))).collect();
        for (feature, &mean) in means.iter().enumerate() {
            sums[1 + feature] +=
                worth * self.hits.iter().map(|&hit| f64::from(mean - self.features.row(feature)[hit])).sum::<f64>();
        }
        for (a, row) in sums[1 + count..].chunks_mut(count).enumerate() {
            let weighted: Vec<f32> =
                chances.iter().zip(self.features.row(a)).map(|(chance, value)| chance * (value - means[a])).collect();
            row[..=a]
                .iter_mut()
                .enumerate()
                .for_each(|(b, sum)| *sum += worth * hits * f64::from(dot(&weighted, self.features.row(b))));
        }
    }
}

/// The mean NDCG@10 of these weights.
pub fn ndcg(cases: &[&Case], weights: &[f32]) -> f64 {
    each_ndcg(cases, weights).iter().sum::<f64>() / cases.len().max(1) as f64
}

fn each_ndcg(cases: &[&Case], weights: &[f32]) -> Vec<f64> {
    cases
        .par_iter()
        .map(|case| if case.hits.is_empty() { 0.0 } else { case.ndcg(&case.features.scores(weights)) })
        .collect()
}

fn summed(cases: &[&Case], weights: &[f32], length: usize) -> Vec<f64> {
    let part = |cases: &[&Case]| {
        let mut sums = vec![0.0; length];
        cases.iter().for_each(|case| case.add_loss(weights, &mut sums));
        sums
    };
    let parts: Vec<Vec<f64>> = cases.par_chunks(PART).map(part).collect();
    (0..length).map(|at| parts.iter().map(|part| part[at]).sum()).collect()
}

/// The weights that best predict the hits, from `start`. Only those that are `free` move, pulled towards `fixed`.
pub fn fit_softmax(cases: &[&Case], start: &[f32], fixed: &[f32], free: &[usize]) -> Vec<f32> {
    let cases: Vec<&Case> = cases.iter().copied().filter(|case| !case.hits.is_empty()).collect();
    let sample: Vec<&Case> = cases.iter().copied().step_by((cases.len() / CURVATURE_USERS).max(1)).collect();
    let (count, share) = (start.len(), cases.len() as f64 / sample.len().max(1) as f64);
    let pull = |weights: &[f32], at: usize| f64::from(weights[at] - fixed[at]);
    let loss_at = |weights: &[f32]| {
        let sums = summed(&cases, weights, 1 + count);
        (sums[0] + PRIOR * free.iter().map(|&at| pull(weights, at).powi(2)).sum::<f64>() / 2.0, sums)
    };
    let (mut weights, (mut loss, mut sums)) = (start.to_vec(), loss_at(start));
    for _ in 0..20 {
        let curvature = summed(&sample, &weights, 1 + count + count * count).split_off(1 + count);
        let entry =
            |a: usize, b: usize| share * curvature[a.max(b) * count + a.min(b)] + if a == b { PRIOR } else { 0.0 };
        let rows = free
            .iter()
            .map(|&a| free.iter().map(|&b| entry(a, b)).chain([sums[1 + a] + PRIOR * pull(&weights, a)]).collect());
        let step = solve(rows.collect());
        let moved = |length: f64| {
            let mut moved = weights.clone();
            free.iter().zip(&step).for_each(|(&at, step)| moved[at] -= (length * step) as f32);
            (loss_at(&moved), moved)
        };
        let Some(((lower, gradient), better)) =
            [1.0, 0.3, 0.1, 0.01].into_iter().map(moved).find(|trial| trial.0.0 < loss)
        else {
            break;
        };
        let is_done = loss - lower < 1e-4 * loss;
        (weights, loss, sums) = (better, lower, gradient);
        if is_done {
            break;
        }
    }
    weights
}

/// Solves a small positive definite system, whose rows end with the right side.
fn solve(mut rows: Vec<Vec<f64>>) -> Vec<f64> {
    for at in 0..rows.len() {
        let pivot: Vec<f64> = rows[at].iter().map(|x| x / rows[at][at]).collect();
        for row in &mut rows {
            let factor = row[at];
            row.iter_mut().zip(&pivot).for_each(|(x, pivot)| *x -= factor * pivot);
        }
        rows[at] = pivot;
    }
    rows.iter().map(|row| row[row.len() - 1]).collect()
}

/// Weights with only one feature.
pub fn alone(feature: usize, count: usize) -> Vec<f32> {
    (0..count).map(|at| f32::from(at == feature)).collect()
}

/// Whether the `new` figures are above the `old` by so many standard `errors`.
fn gains(new: &[f64], old: &[f64], errors: f64) -> bool {
    let gains = || new.iter().zip(old).map(|(new, old)| new - old);
    gains().sum::<f64>() > errors * gains().map(|gain| gain * gain).sum::<f64>().sqrt()
}

/// Whether the `new` weights raise the NDCG by more than chance would.
pub fn is_better(cases: &[&Case], new: &[f32], old: &[f32]) -> bool {
    gains(&each_ndcg(cases, new), &each_ndcg(cases, old), SIGNIFICANCE)
}

/// Moves the `free` weights one at a time for as long as the NDCG rises by more than chance would raise it.
pub fn polish(cases: &[&Case], fitted: Vec<f32>, free: &[usize]) -> Vec<f32> {
    let cases: Vec<&Case> = cases.iter().copied().filter(|case| !case.hits.is_empty()).collect();
    let (mut best, mut figures) = (fitted.clone(), each_ndcg(&cases, &fitted));
    let mut consider = |best: &mut Vec<f32>, weights: Vec<f32>, errors: f64| {
        let trial = each_ndcg(&cases, &weights);
        let is_better = gains(&trial, &figures, errors);
        if is_better {
            (*best, figures) = (weights, trial);
        }
        is_better
    };
    for &feature in free.iter().filter(|&feature| feature % 2 == 0) {
        // The rest stays faintly, to break the ties that one signal leaves.
        let mut single: Vec<f32> = fitted.iter().map(|weight| 0.02 * weight).collect();
        single[feature] += 2.0;
        consider(&mut best, single, 1.0);
    }
    for &feature in free {
        for step in [0.25, -0.25] {
            let moved = |best: &[f32]| {
                Vec::from_iter(best.iter().zip(alone(feature, best.len())).map(|(weight, one)| weight + step * one))
            };
            while let weights = moved(&best)
                && consider(&mut best, weights, SIGNIFICANCE)
            {}
        }
    }
    best
}
