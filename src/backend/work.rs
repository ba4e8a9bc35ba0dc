//! How much a job asks of each family of kernels, which decides where it runs.

use std::ops::{Add, Mul};

use serde::{Deserialize, Serialize};

/// Kernels whose speeds go together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Family {
    /// A gradient step per entry.
    Steps,
    /// Sums over whole rows, as in ALS and `bayes`.
    Rows,
    /// Top-N, and other dense products.
    Search,
    /// Feature models without a neural head.
    Features,
    /// A gradient step per pair of items, as in BPR.
    Pairs,
    /// Feature models with a neural head.
    Networks,
}

impl Family {
    pub(crate) const ALL: [Self; 6] =
        [Self::Steps, Self::Rows, Self::Search, Self::Features, Self::Pairs, Self::Networks];
}

type PerFamily = [f64; Family::ALL.len()];

/// By family: about how many factors are stepped, and how many entries are first put in order and uploaded for that.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Work {
    pub factors: PerFamily,
    pub entries: PerFamily,
    /// The time of all of it on the CPU, where a sample has been timed.
    pub cpu_seconds: Option<f64>,
}

impl Work {
    pub fn of(family: Family, factors: f64, entries: usize) -> Self {
        let mut work = Self::default();
        work.factors[family as usize] = factors;
        work.entries[family as usize] = entries as f64;
        work
    }

    pub fn search(factors: f64) -> Self {
        Self::of(Family::Search, factors, 0)
    }
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let sum = |a: PerFamily, b: PerFamily| std::array::from_fn(|family| a[family] + b[family]);
        let cpu_seconds = self.cpu_seconds.zip(other.cpu_seconds).map(|(a, b)| a + b);
        Self { factors: sum(self.factors, other.factors), entries: sum(self.entries, other.entries), cpu_seconds }
    }
}

/// So many runs over the same entries.
impl Mul<f64> for Work {
    type Output = Self;

    fn mul(self, runs: f64) -> Self {
        let cpu_seconds = self.cpu_seconds.map(|seconds| runs * seconds);
        Self { factors: self.factors.map(|factors| runs * factors), cpu_seconds, ..self }
    }
}
