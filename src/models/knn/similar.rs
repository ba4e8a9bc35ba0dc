//! The items that share an item's users, or the users that share a user's items: `shared / (sqrt(d_i d_j) + 10)`.

use std::sync::Arc;

use rayon::prelude::*;

use crate::backend::neighbours::Sums;
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::base::lazy::Lazy;
use crate::data::Interactions;
use crate::matrix::Sparse;
use crate::matrix::factors::Side;
use crate::models::family::Family;
use crate::rank::scorer::{Query, Scope, Scorer};

/// Keeps one user in common from making two rare items twins.
const SHRINKAGE: f32 = 10.0;
/// An item's users are thinned out evenly to this many, and a user with more items than this says nothing.
const MOST: usize = 5000;

/// The training rows both ways round.
#[derive(Clone, Debug)]
pub struct Graph {
    pub data: Arc<Interactions>,
    by_item: Lazy<Sparse>,
}

impl Graph {
    /// `None` without the training rows.
    pub fn new(data: &Arc<Interactions>) -> Option<Self> {
        data.history.is_some().then(|| Self { data: Arc::clone(data), by_item: Lazy::default() })
    }

    pub fn rows(&self, side: Side) -> &Sparse {
        let history = self.data.history.as_ref().expect("a graph has its rows");
        if side == Side::Users { history } else { self.by_item.get(|| history.transposed()) }
    }
}

#[derive(Debug)]
pub struct Overlap {
    pub graph: Graph,
    pub side: Side,
    /// Its own idea of similar fills up the lists that come out short.
    pub filler: Option<Arc<dyn Family>>,
}

impl Scorer for Overlap {
    fn work(&self) -> f64 {
        0.0
    }

    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>> {
        let (own, others) = (self.graph.rows(self.side), self.graph.rows(self.side.other()));
        let list = |sums: &mut Sums, query: &Query| {
            scope.cancel.check()?;
            let links = query.row.map_or(&[][..], |row| own.row(row as usize));
            let stride = links.len().div_ceil(MOST).max(1);
            let rows = links.iter().step_by(stride).filter(|link| others.row(link.index as usize).len() <= MOST);
            sums.set_to_sum(others, rows.map(|link| (link.index, stride as f32)), |_| 1.0);
            let score = |other: usize, shared: f32| {
                shared / ((links.len() as f32 * own.row(other).len() as f32).sqrt() + SHRINKAGE)
            };
            Ok(Hit::ranked(&sums.top_by(scope.n, score, |other| scope.selection.allows(query.excluded, other))))
        };
        let mut lists = queries.par_iter().map_init(Sums::default, list).collect::<Result<Vec<_>>>()?;
        let (short, asked): (Vec<_>, Vec<Query>) =
            lists.iter_mut().zip(queries).filter(|(list, _)| list.len() < scope.n).unzip();
        if let Some(filler) = self.filler.as_ref().filter(|_| !asked.is_empty()) {
            for (list, more) in short.into_iter().zip(filler.similar(self.side).top(&asked, scope)?) {
                // A cosine is scaled to stay below the scores before it.
                let (floor, found) = (list.last().map_or(1.0 / SHRINKAGE, |last| last.score), list.clone());
                let unlisted = more.into_iter().filter(|hit| found.iter().all(|other| other.index != hit.index));
                list.extend(
                    unlisted
                        .take(scope.n - found.len())
                        .map(|hit| Hit { score: floor * (1.0 + hit.score) / 2.1, ..hit }),
                );
            }
        }
        Ok(lists)
    }
}
