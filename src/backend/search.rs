//! A top-N search by inner products, as a device gets it.

use std::sync::Arc;

use rayon::prelude::*;

use crate::backend::packed::{Hit, PackedItems};
use crate::backend::resident::Resident;
use crate::base::ids::UNKNOWN;
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Entry, Sparse};

/// The rows that a search ranks, by `bias + vector . query`.
#[derive(Clone, Copy)]
pub(crate) struct Candidates<'a> {
    pub factors: Resident<'a, Factors>,
    /// Whether each row may be listed. `None` if all may.
    pub allowed: Option<&'a [bool]>,
    /// Returns the allowed rows in the CPU's layout, if the caller keeps those between searches.
    pub get_packed: Option<&'a (dyn Fn() -> Arc<PackedItems> + Sync)>,
}

impl<'a> Candidates<'a> {
    /// All rows of `factors`.
    pub fn from_factors(factors: impl Into<Resident<'a, Factors>>) -> Self {
        Self { factors: factors.into(), allowed: None, get_packed: None }
    }

    pub fn is_allowed(&self, row: u32) -> bool {
        self.allowed.is_none_or(|allowed| allowed[row as usize])
    }

    pub fn pack(&self) -> Arc<PackedItems> {
        match self.get_packed {
            Some(get_packed) => get_packed(),
            None => {
                let rows = (0..self.factors.data.rows() as u32).filter(|&row| self.is_allowed(row));
                Arc::new(PackedItems::new(self.factors.data, rows))
            }
        }
    }
}

/// Says that each query's vector is a row of `factors`, and that it excludes the same row of `history`.
#[derive(Clone, Copy)]
pub(crate) struct UserRows<'a> {
    pub factors: Resident<'a, Factors>,
    pub history: Resident<'a, Sparse>,
    pub rows: &'a [u32],
}

#[derive(Clone, Copy)]
pub(crate) struct Queries<'a> {
    pub vectors: &'a Dense,
    /// For each query, the candidates that it must not get, sorted.
    pub excluded: &'a [&'a [Entry]],
    /// Lets a device read the same queries from its own copies.
    pub source: Option<UserRows<'a>>,
}

/// A list for each query, best first.
pub(crate) struct HitLists {
    /// `list_length` for each query. A shorter list is padded with [`Hit::NONE`].
    pub hits: Vec<Hit>,
    pub list_length: usize,
}

impl HitLists {
    /// Allocates lists that a search will overwrite.
    pub fn new(query_count: usize, list_length: usize) -> Self {
        Self { hits: bytemuck::zeroed_vec(query_count * list_length), list_length }
    }

    /// Fills `list` with the best of `hits`, which may be in any order and hold empty ones.
    pub fn fill_list(list: &mut [Hit], hits: &[Hit]) {
        let ranked = Hit::ranked(hits);
        let count = ranked.len().min(list.len());
        list[..count].copy_from_slice(&ranked[..count]);
        list[count..].fill(Hit::NONE);
    }

    /// Returns the lists without their padding.
    pub fn to_vectors(&self) -> Vec<Vec<Hit>> {
        let trim = |list: &[Hit]| list[..list.partition_point(|hit| hit.index != UNKNOWN)].to_vec();
        self.hits.par_chunks(self.list_length).with_min_len(256).map(trim).collect()
    }
}
