//! Everything that a device computes. The CPU, a GPU and the tests' plain reference each provide it.

use crate::backend::fm::{FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::problem::{Engine, Problem};
use crate::backend::resident::Resident;
use crate::backend::search::{Candidates, HitLists, Queries};
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Sides, Weights};
use crate::matrix::{Cell, Dense, Sparse};

pub(crate) trait Backend: Send + Sync {
    fn name(&self) -> String;

    fn engine<'a>(&self, problem: Problem<'a>, weights: Weights) -> Result<Box<dyn Engine + 'a>>;

    /// `b_u + b_i + p_u . q_i` for each pair.
    fn score_pairs(&self, weights: Sides<Resident<Factors>>, pairs: &[Cell], cancel: &Cancel) -> Result<Vec<f32>>;

    /// [`Self::score_pairs`] for `weights` that the device should not keep.
    fn scores(&self, weights: &Weights, pairs: &[Cell], cancel: &Cancel) -> Result<Vec<f32>> {
        self.score_pairs(Sides::new(|side| Resident::from(&weights[side])), pairs, cancel)
    }

    /// `vectors^T vectors`.
    fn gram(&self, vectors: &Dense, cancel: &Cancel) -> Result<Dense>;

    /// Returns the `list_length` best candidates for each query. `list_length` must be at least 1.
    fn search(&self, candidates: Candidates, queries: Queries, list_length: usize, cancel: &Cancel)
    -> Result<HitLists>;

    /// Searches the items of `weights` for `users`, without those in their rows of `history`.
    fn rank_items(
        &self,
        weights: &Weights,
        history: &Sparse,
        users: &[u32],
        list_length: usize,
        cancel: &Cancel,
    ) -> Result<HitLists> {
        let excluded: Vec<_> = users.iter().map(|&user| history.row(user as usize)).collect();
        let queries = Queries { vectors: &weights.users.vectors.select(users), excluded: &excluded, source: None };
        self.search(Candidates::from_factors(&weights.items), queries, list_length, cancel)
    }

    fn fm_engine<'a>(&self, problem: FmProblem<'a>, state: FmState) -> Result<Box<dyn FmEngine + 'a>>;

    /// A feature model's score for each row, before any link function.
    fn fm_scores(
        &self,
        shape: &FmShape,
        weights: Resident<FmWeights>,
        rows: &Sparse,
        cancel: &Cancel,
    ) -> Result<Vec<f32>>;
}
