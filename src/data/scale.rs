//! Where some ratings lie.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::range::usual_range;
use crate::matrix::factors::Scale;
use crate::matrix::{Entry, Sparse};

pub(crate) fn scale_of(matrix: &Sparse, biased: bool) -> Scale {
    let (min, max) = usual_range(matrix.entries().iter().map(|entry| entry.value));
    let sums = |entries| Sums::of(entries, (min, max), matrix.entries()[0].value.clamp(min, max));
    let parts: Vec<Sums> = matrix.entries().par_chunks(1 << 16).map(sums).collect();
    parts.into_iter().fold(sums(&[]), Sums::add).scale(biased)
}

/// Of ratings that are clamped to a range, less an origin within it.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Sums {
    range: (f32, f32),
    origin: f32,
    count: f64,
    sum: f64,
    squares: f64,
}

impl Sums {
    pub fn of(entries: &[Entry], (min, max): (f32, f32), origin: f32) -> Self {
        let (mut sum, mut squares) = (0.0, 0.0);
        for entry in entries {
            let offset = f64::from(entry.value.clamp(min, max)) - f64::from(origin);
            (sum, squares) = (sum + offset, squares + offset * offset);
        }
        Self { range: (min, max), origin, count: entries.len() as f64, sum, squares }
    }

    /// With those of other ratings, which have the same range and origin.
    pub fn add(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
            squares: self.squares + other.squares,
            ..self
        }
    }

    pub fn scale(self, biased: bool) -> Scale {
        let Self { range: (min, max), origin, count, sum, squares } = self;
        let (mean, deviation) =
            (f64::from(origin) + sum / count, (squares / count - (sum / count).powi(2)).max(0.0).sqrt());
        // Without biases the vectors carry the mean too, and a step has to be stable at that size.
        let spread = if biased && min < max { deviation } else { deviation.max(mean.abs() / 4.0) };
        Scale {
            mean: if biased { mean as f32 } else { 0.0 },
            spread: if spread > 0.0 { spread.max(1e-30) as f32 } else { 1.0 },
            min,
            max,
        }
    }
}
