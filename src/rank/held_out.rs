//! The quality of lists on held-out pairs.

use super::lists::batch_size;
use super::metrics::RankingSums;
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::matrix::{Sparse, contains};

/// The items that lists of length `n` should find.
#[derive(Clone, Copy)]
pub(crate) struct HeldOut<'a> {
    /// Each user's relevant items, sorted. They may include items that the model lacks.
    pub relevant: &'a Sparse,
    pub n: usize,
}

impl HeldOut<'_> {
    /// The users who have something to find.
    pub fn users(&self) -> Vec<u32> {
        (0..self.relevant.rows() as u32).filter(|&user| !self.relevant.row(user as usize).is_empty()).collect()
    }

    /// Judges the lists that `top` gives some users, to some depth, among so many `candidates`.
    pub fn evaluate(
        &self,
        users: &[u32],
        candidates: usize,
        mut top: impl FnMut(&[u32], usize) -> Result<Vec<Vec<Hit>>>,
    ) -> Result<RankingSums> {
        let (mut waiting, mut depth, mut sums) = (users.to_vec(), self.n.saturating_add(1), RankingSums::default());
        while !waiting.is_empty() {
            depth = depth.min(candidates);
            let mut tied = Vec::new();
            for users in waiting.chunks(batch_size(depth)) {
                for (list, &user) in top(users, depth)?.iter().zip(users) {
                    // A tie across the end of the list has to be seen whole.
                    if list.len() == depth && depth < candidates && list[self.n - 1].score == list[depth - 1].score {
                        tied.push(user);
                    } else {
                        self.add(user, list, &mut sums);
                    }
                }
            }
            (waiting, depth) = (tied, depth.saturating_mul(16));
        }
        Ok(sums)
    }

    pub fn add(&self, user: u32, list: &[Hit], sums: &mut RankingSums) {
        let relevant = self.relevant.row(user as usize);
        sums.add(list, |item| contains(relevant, item), relevant.len(), self.n);
    }
}

/// The first `n` of a ranking, and those that tie with the last of them.
pub(crate) fn through_ties(ranking: impl Iterator<Item = Hit>, n: usize) -> Vec<Hit> {
    let mut list: Vec<Hit> = Vec::new();
    for hit in ranking {
        if list.len() >= n && list.last().is_none_or(|last| last.score != hit.score) {
            break;
        }
        list.push(hit);
    }
    list
}
