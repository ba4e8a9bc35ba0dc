//! Vectors for users and items from their features alone, by a regression on those that have rows.

use crate::backend::regression;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::data::Interactions;
use crate::matrix::factors::{Factors, Side};

/// On rows of features that have length 1.
const PENALTY: f32 = 1.0;

/// The weights that the features of `ids` suggest, given the side's `own`. `None` if no id has both features and rows.
pub fn infer(own: &Factors, data: &Interactions, side: Side, ids: &[u32], cancel: &Cancel) -> Result<Option<Factors>> {
    let Some(catalogue) = data.catalogues[side].as_ref().filter(|_| !ids.is_empty()) else { return Ok(None) };
    let teaches = |&id: &u32| data.has_rows(side, id) && !catalogue.row(id).is_empty();
    let known: Vec<u32> = (0..own.rows() as u32).filter(teaches).collect();
    let [features, wanted] = [&known[..], ids].map(|ids| catalogue.select(ids.iter().copied()));
    (!known.is_empty())
        .then(|| regression::predict(&features, &own.select(&known), &wanted, PENALTY, cancel))
        .transpose()
}
