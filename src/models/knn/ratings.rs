//! Ratings from neighbours. With `e` what the biases leave of a rating, and `n` the raters that two items share:
//!
//! ```text
//! s_ij = (n - 1) / (n - 1 + 100) * sum e_ui e_uj / sqrt(sum e_ui^2 sum e_uj^2)
//! prediction = mean + b_u + b_i + sum s_ij^2 e_uj / (sum s_ij^2 + damping), over the user's nearest items j
//! ```
//!
//! For users the two sides swap. Each item's similarities are found when it is asked about, so none are held.

use rayon::prelude::*;

use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Cancel;
use crate::data::fit_biases;
use crate::matrix::factors::{Scale, Side, Sides};
use crate::matrix::{Cell, Sparse};

const SHRINKAGE: f32 = 100.0;
/// Keeps a few faint neighbours from moving a prediction far.
const DAMPING: f32 = 0.03;

#[derive(Debug)]
pub struct Residuals {
    /// From the mean.
    biases: Sides<Vec<f32>>,
    /// In standard units, by user and by item.
    rows: Sides<Sparse>,
    spread: f32,
}

impl Residuals {
    pub fn new(ratings: &Sparse, popularity: &[u32], scale: Scale) -> Self {
        let (mean, mut biases) = fit_biases(ratings, popularity, scale);
        biases.items.iter_mut().for_each(|bias| *bias += mean - scale.mean);
        let mut users = ratings.clone();
        for (entry, cell) in users.entries_mut().iter_mut().zip(ratings.cells()) {
            entry.value = scale.target(cell.value)
                - (biases.users[cell.row as usize] + biases.items[cell.column as usize]) / scale.spread;
        }
        Self { biases, rows: Sides { items: users.transposed(), users }, spread: scale.spread }
    }

    /// Each pair's prediction less the mean, from the `n` nearest on `side`.
    pub fn scores(&self, pairs: &[Cell], side: Side, n: usize, cancel: &Cancel) -> Result<Vec<f32>> {
        let bias = |cell: Cell, side: Side| self.biases[side].get(side.of(cell) as usize).copied().unwrap_or(0.0);
        let mut scores: Vec<f32> = pairs.iter().map(|&cell| bias(cell, side) + bias(cell, side.other())).collect();
        let mut known: Vec<usize> =
            (0..pairs.len()).filter(|&at| pairs[at].row != UNKNOWN && pairs[at].column != UNKNOWN).collect();
        known.par_sort_unstable_by_key(|&at| side.of(pairs[at]));
        let group = |sums: &mut Vec<[f32; 4]>, group: &[usize]| {
            cancel.check()?;
            let others = group.iter().map(|&at| side.other().of(pairs[at]));
            Ok(self.corrections(side, side.of(pairs[group[0]]), others, n, sums))
        };
        let groups = known.par_chunk_by(|&a, &b| side.of(pairs[a]) == side.of(pairs[b]));
        let corrections =
            groups.map_init(|| vec![[0.0; 4]; self.rows[side].rows()], group).collect::<Result<Vec<_>>>()?;
        known.iter().zip(corrections.concat()).for_each(|(&at, correction)| scores[at] += self.spread * correction);
        Ok(scores)
    }

    /// For one item and some users, or the reverse. `sums` is all zeros before and after.
    fn corrections(
        &self,
        side: Side,
        row: u32,
        asked: impl Iterator<Item = u32>,
        n: usize,
        sums: &mut [[f32; 4]],
    ) -> Vec<f32> {
        let (links, others) = (self.rows[side].row(row as usize), &self.rows[side.other()]);
        for link in links {
            for entry in others.row(link.index as usize) {
                let terms = [link.value * entry.value, link.value * link.value, entry.value * entry.value, 1.0];
                sums[entry.index as usize].iter_mut().zip(terms).for_each(|(sum, term)| *sum += term);
            }
        }
        let similarity = |[product, own, theirs, shared]: [f32; 4]| {
            (shared - 1.0) / (shared - 1.0 + SHRINKAGE) * product / (own * theirs).sqrt().max(1e-12)
        };
        let correction = |other: u32| {
            let rated = others.row(other as usize).iter().filter(|entry| entry.index != row);
            let mut nearest: Vec<(f32, f32)> = rated
                .map(|entry| (similarity(sums[entry.index as usize]), entry.value))
                .filter(|pair| pair.0 > 0.0)
                .map(|(similarity, residual)| (similarity * similarity, residual))
                .collect();
            if nearest.len() > n {
                nearest.select_nth_unstable_by(n, |a, b| b.0.total_cmp(&a.0));
                nearest.truncate(n);
            }
            nearest.iter().map(|(s, e)| s * e).sum::<f32>() / (nearest.iter().map(|pair| pair.0).sum::<f32>() + DAMPING)
        };
        let corrections = asked.map(correction).collect();
        let touched = links.iter().map(|link| others.row(link.index as usize));
        match touched.clone().map(<[_]>::len).sum::<usize>() > sums.len() {
            true => sums.fill([0.0; 4]),
            false => touched.flatten().for_each(|entry| sums[entry.index as usize] = [0.0; 4]),
        }
        corrections
    }
}
