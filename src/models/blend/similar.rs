//! The ids near an id that has features and no rows: those whose features are the most like its own.

use std::sync::Arc;

use rayon::prelude::*;

use super::likeness::{Likeness, holders};
use crate::backend::packed::Hit;
use crate::base::error::Result;
use crate::base::lazy::Lazy;
use crate::data::Interactions;
use crate::matrix::Sparse;
use crate::matrix::factors::Side;
use crate::models::family::Family;
use crate::models::knn::similar::{Graph, Overlap};
use crate::rank::scorer::{Query, Scope, Scorer};

/// Candidates by the inferred vector, and as many by rare features.
const PROPOSED: usize = 100;

#[derive(Debug)]
pub struct Similar {
    data: Arc<Interactions>,
    side: Side,
    taste: Arc<dyn Family>,
    overlap: Option<Overlap>,
    holders: Lazy<Sparse>,
}

impl Similar {
    /// `graph` has the rows of `data`, if those are kept.
    pub fn new(data: &Arc<Interactions>, graph: Option<Graph>, side: Side, taste: Arc<dyn Family>) -> Self {
        let overlap = graph.map(|graph| Overlap { graph, side, filler: Some(Arc::clone(&taste)) });
        Self { data: Arc::clone(data), side, taste, overlap, holders: Lazy::default() }
    }

    fn by_rows(&self) -> &dyn Scorer {
        match &self.overlap {
            Some(overlap) => overlap,
            None => self.taste.similar(self.side),
        }
    }
}

impl Scorer for Similar {
    fn work(&self) -> f64 {
        self.by_rows().work()
    }

    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>> {
        let is_new = |query: &Query| query.row.is_some_and(|id| self.data.is_newcomer(self.side, id));
        let Some(catalogue) = self.data.catalogues[self.side].as_ref().filter(|_| queries.iter().any(is_new)) else {
            return self.by_rows().top(queries, scope);
        };
        let (new, known): (Vec<Query>, Vec<Query>) = queries.iter().partition(|query| is_new(query));
        let (n, holders) = (PROPOSED.max(scope.n), self.holders.get(|| holders(catalogue)));
        let list = |(query, near): (&Query, Vec<Hit>)| {
            let likeness = Likeness::new(catalogue, query.row.as_slice());
            let mut ids: Vec<u32> =
                likeness.search(holders, n, |id| scope.selection.allows(query.excluded, id)).collect();
            ids.extend(near.iter().map(|hit| hit.index));
            ids.sort_unstable();
            ids.dedup();
            let mut hits = Vec::new();
            likeness.cosines(&ids, |at, cosines| hits.push(Hit { index: ids[at], score: cosines[0] }));
            Hit::ranked(&hits).into_iter().take(scope.n).collect()
        };
        let near = self.taste.similar(self.side).top(&new, Scope { n, ..scope })?;
        let mut new = new.par_iter().zip(near).map(list).collect::<Vec<_>>().into_iter();
        let mut known = if known.is_empty() { Vec::new() } else { self.by_rows().top(&known, scope)? }.into_iter();
        Ok(queries.iter().filter_map(|query| if is_new(query) { new.next() } else { known.next() }).collect())
    }
}
