//! Scoring by inner products: the search that factors, cosines and held-out rankings share.

use std::sync::Arc;
use std::time::Instant;

use super::scorer::{Query, Scope, Scorer};
use crate::backend::packed::{Hit, PackedItems, norm};
use crate::backend::resident::CacheOwner;
use crate::backend::search::{Candidates, Queries};
use crate::base::error::Result;
use crate::base::lazy::Lazy;
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Entry};

/// A side's vectors, which the first request packs for the CPU or uploads to a GPU.
#[derive(Debug, Default)]
pub struct Index {
    packed: Lazy<Arc<PackedItems>>,
    pub cache_owner: CacheOwner,
}

impl Index {
    /// The best rows of `side`, which must always be the same, by `bias + vector . query`.
    pub fn top(&self, side: &Factors, queries: Queries, scope: Scope) -> Result<Vec<Vec<Hit>>> {
        let list_length = scope.n.min(scope.selection.len);
        if list_length == 0 {
            return Ok(vec![Vec::new(); queries.excluded.len()]);
        }
        let get_packed = || {
            let all = self.packed.get(|| Arc::new(PackedItems::new(side, 0..side.rows() as u32)));
            scope.selection.among(all, side)
        };
        let candidates = Candidates {
            factors: self.cache_owner.wrap(side),
            allowed: scope.selection.get_flags(),
            get_packed: Some(&get_packed),
        };
        if scope.probe.is_some() {
            // Packing happens once, so it is not part of the time per query.
            get_packed();
        }
        let start = Instant::now();
        let lists = scope.backend.search(candidates, queries, list_length, scope.cancel)?;
        if let Some(probe) = scope.probe {
            probe.record(side.rows(), queries, list_length, start.elapsed().as_secs_f64());
        }
        Ok(lists.to_vectors())
    }
}

pub fn excluded<'a>(queries: &[Query<'a>]) -> Vec<&'a [Entry]> {
    queries.iter().map(|query| query.excluded).collect()
}

/// Ranks the rows of a side by their cosine with one of them.
#[derive(Debug)]
pub struct Cosines {
    directions: Factors,
    index: Index,
}

impl Cosines {
    pub fn new(vectors: &Dense) -> Self {
        let directions = Dense::from_rows(vectors.rows(), vectors.columns(), |row, direction| {
            let length = norm(vectors.row(row)).max(f32::MIN_POSITIVE);
            direction.iter_mut().zip(vectors.row(row)).for_each(|(to, from)| *to = from / length);
        });
        Self { directions: Factors { vectors: directions, biases: vec![0.0; vectors.rows()] }, index: Index::default() }
    }
}

impl Scorer for Cosines {
    fn work(&self) -> f64 {
        PackedItems::work(self.directions.rows(), self.directions.vectors.columns())
    }

    fn top(&self, queries: &[Query], scope: Scope) -> Result<Vec<Vec<Hit>>> {
        let rows: Vec<u32> = queries.iter().filter_map(|query| query.row).collect();
        let vectors = self.directions.vectors.select(&rows);
        self.index.top(
            &self.directions,
            Queries { vectors: &vectors, excluded: &excluded(queries), source: None },
            scope,
        )
    }
}
