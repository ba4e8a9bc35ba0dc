//! Times the searches of a few queries on the CPU, to choose the device for the others.
//!
//! The CPU skips the candidates that cannot reach a list, so its speed depends on the model and no calibration knows it.

use std::sync::{Mutex, PoisonError};

use crate::backend::packed::PackedItems;
use crate::backend::search::Queries;
use crate::backend::work::{Family, Work};

/// The cost on a GPU of one place in a list, as a number of candidates: its heap, its rescoring and its download.
const CANDIDATES_PER_HIT: usize = 400;

#[derive(Default)]
struct Totals {
    seconds: f64,
    factors: f64,
    /// The 4-byte words that a GPU would upload for the queries, and once for the candidates.
    query_words: usize,
    candidate_words: usize,
}

#[derive(Default)]
pub struct SearchProbe(Mutex<Totals>);

impl SearchProbe {
    /// Records that a search of `queries` among `candidate_count` rows took `seconds`.
    pub fn record(&self, candidate_count: usize, queries: Queries, list_length: usize, seconds: f64) {
        let factor_count = queries.vectors.columns();
        let query_count = queries.excluded.len();
        let mut totals = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        totals.seconds += seconds;
        totals.factors +=
            query_count as f64 * PackedItems::work(candidate_count + CANDIDATES_PER_HIT * list_length, factor_count);
        totals.query_words +=
            query_count * factor_count + queries.excluded.iter().map(|row| 2 * row.len()).sum::<usize>();
        totals.candidate_words += candidate_count * factor_count;
    }

    /// Returns the work of `multiple` times as many queries as were recorded.
    pub fn extrapolate(self, multiple: f64) -> Work {
        let totals = self.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        let word_count = totals.candidate_words + (multiple * totals.query_words as f64) as usize;
        Work {
            cpu_seconds: Some(multiple * totals.seconds),
            ..Work::of(Family::Search, multiple * totals.factors, word_count)
        }
    }
}
