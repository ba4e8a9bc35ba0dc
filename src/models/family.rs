//! What a family of recommenders adds to the ids, history and popularity that all of them share.

use std::any::Any;
use std::fmt::Debug;
use std::sync::Arc;

use crate::backend::device::Session;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Runtime;
use crate::data::Interactions;
use crate::io::archive::Writer;
use crate::matrix::factors::{Scale, Side};
use crate::matrix::{Cell, Sparse};
use crate::rank::scorer::{ItemScorer, Scorer};

/// Rows that were added to a model's.
#[derive(Clone, Copy)]
pub struct Growth<'a> {
    pub old: &'a Sparse,
    /// The old rows and the new, in which the old ids keep their places.
    pub data: &'a Arc<Interactions>,
    pub added: &'a [Cell],
    /// With the range of all of the ratings.
    pub scale: Scale,
}

/// Which users or items an update works out again. Each of the `changes` to one pays for so many of its `counts` of rows,
/// and it is due with the chance that all are paid for. So the work follows the changes, and not the model.
pub fn due_ids(changes: impl Iterator<Item = u32>, rows_per_change: usize, counts: &[u32]) -> Vec<bool> {
    let mut paid = vec![0; counts.len()];
    changes.for_each(|id| paid[id as usize] += rows_per_change);
    let key = Key(counts.iter().fold(0, |rows, &count| count.wrapping_add(rows)));
    (0..).zip(counts).zip(paid).map(|((id, &count), paid)| key.with(id).below(count.max(1) as usize) < paid).collect()
}

pub trait Family: ItemScorer + Any + Debug + Send + Sync {
    fn scale(&self) -> Scale;

    /// For each pair a rating less the mean, or a score for clicks. Either id may be unknown.
    fn scores(&self, pairs: &[Cell], session: &mut Session) -> Result<Vec<f32>>;

    /// Ranks the items near an item, or the users near a user.
    fn similar(&self, side: Side) -> &dyn Scorer;

    fn updated(&self, growth: Growth, runtime: &Runtime) -> Result<Arc<dyn Family>>;

    fn write<'a>(&'a self, writer: &mut Writer<'a>);

    fn is_finite(&self) -> bool;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_due_as_often_as_its_changes_pay_for_its_rows() {
        let counts: Vec<u32> = (0..3000).map(|id| [10, 10, 100][id % 3]).collect();
        let due = due_ids((0..3000).filter(|id| id % 3 > 0), 10, &counts);
        let [unchanged, small, large] = [0, 1, 2].map(|kind| due[kind..].iter().step_by(3).filter(|&&due| due).count());
        assert!(unchanged == 0 && small == 1000 && (70..130).contains(&large), "{unchanged} {small} {large}");
    }
}
