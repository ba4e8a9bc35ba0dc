//! The candidates of a top-N search, packed for the CPU.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use crate::base::ids::UNKNOWN;
use crate::matrix::Dense;
use crate::matrix::factors::Factors;

/// Candidates in a panel.
pub(crate) const PANEL: usize = 64;

/// A candidate and its score. Of two with equal scores, the lower index ranks first.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Hit {
    pub index: u32,
    pub score: f32,
}

impl Hit {
    /// An empty place in a list. It is finite because Metal assumes that numbers are.
    pub const NONE: Self = Self { index: UNKNOWN, score: -1e38 };

    #[inline(always)]
    pub fn beats(self, other: Self) -> bool {
        self.score > other.score || self.score == other.score && self.index < other.index
    }

    /// Sorts `hits` best first and drops the empty places.
    pub fn ranked(hits: &[Self]) -> Vec<Self> {
        let mut hits: Vec<Self> = hits.iter().copied().filter(|hit| hit.index != UNKNOWN).collect();
        Self::sort(&mut hits);
        hits
    }

    /// Sorts `hits` best first.
    pub fn sort(hits: &mut [Self]) {
        hits.sort_unstable_by(|a, b| (b.score + 0.0).total_cmp(&(a.score + 0.0)).then(a.index.cmp(&b.index)));
    }
}

/// Candidates in panels, the longest vectors first: those raise the threshold early, and whole panels then fall short.
#[derive(Clone, Debug)]
pub(crate) struct PackedItems {
    /// For each panel, a row of biases and then a row per factor, with a column per candidate.
    pub panels: Arc<Dense>,
    /// The candidate in each column, or [`UNKNOWN`] in one that is spare or filtered out.
    pub indices: Vec<u32>,
    pub bounds: Arc<[Bound]>,
    pub factors: usize,
}

/// No candidate of a panel scores above `bias + norm * |query|`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bound {
    pub bias: f32,
    pub norm: f32,
}

pub(crate) fn norm(vector: &[f32]) -> f32 {
    vector.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt() as f32
}

impl PackedItems {
    /// The work of one query among so many candidates. A dense product runs several times as fast per factor as a step.
    pub fn work(candidates: usize, factors: usize) -> f64 {
        candidates as f64 * factors as f64 / 8.0
    }

    /// The candidates that are `allowed`. The panels are shared.
    pub fn filtered(&self, allowed: &[bool]) -> Self {
        let keep = |&index: &u32| if allowed.get(index as usize) == Some(&true) { index } else { UNKNOWN };
        let indices: Vec<u32> = self.indices.iter().map(keep).collect();
        Self { panels: Arc::clone(&self.panels), indices, bounds: Arc::clone(&self.bounds), factors: self.factors }
    }

    /// Packs the given `rows` of `side`.
    pub fn new(side: &Factors, rows: impl Iterator<Item = u32>) -> Self {
        let rows: Vec<u32> = rows.collect();
        let mut rows: Vec<(f32, u32)> =
            rows.par_iter().map(|&row| (norm(side.vectors.row(row as usize)), row)).collect();
        rows.par_sort_by(|a, b| b.0.total_cmp(&a.0));
        let (factors, count) = (side.vectors.columns(), rows.len().div_ceil(PANEL));
        let panels = Dense::from_rows(count * (factors + 1), PANEL, |at, values| {
            let (members, factor) = (&rows[at / (factors + 1) * PANEL..], (at % (factors + 1)).checked_sub(1));
            if factor.is_none() {
                values.fill(3.0 * Hit::NONE.score);
            }
            for (value, &(_, row)) in values.iter_mut().zip(members) {
                *value = factor.map_or(side.biases[row as usize], |factor| side.vectors.row(row as usize)[factor]);
            }
        });
        let bound = |members: &[(f32, u32)]| {
            let bias = members.iter().map(|&(_, row)| side.biases[row as usize]).fold(f32::MIN, f32::max);
            // The margin covers the rounding of a sum of up to 1,024 products.
            Bound { bias: bias + 2e-4 * bias.abs(), norm: members[0].0 * (1.0 + 2e-4) }
        };
        let mut indices: Vec<u32> = rows.iter().map(|&(_, row)| row).collect();
        indices.resize(count * PANEL, UNKNOWN);
        Self { panels: Arc::new(panels), indices, bounds: rows.chunks(PANEL).map(bound).collect(), factors }
    }
}
