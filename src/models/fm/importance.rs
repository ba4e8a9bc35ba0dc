//! How much each field matters: how far the scores move when its values are swapped among some rows.

use std::cmp::Ordering::{Equal, Greater, Less};

use super::model::Design;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::matrix::Sparse;

/// The most rows that are scored, over all fields, and for one.
const SCORED: usize = 20_000;
const ROWS: usize = 2000;

/// The shares add up to 1. `all` are encoded rows.
pub fn importance(design: &Design, all: &Sparse, scores: impl Fn(&Sparse) -> Result<Vec<f32>>) -> Result<Vec<f32>> {
    let field_of = design.encoder.fields();
    let fields = field_of.last().map_or(0, |last| last + 1);
    if !(2..SCORED as u32 / 50).contains(&fields) {
        return Ok(Vec::new());
    }
    let count = all.rows().min(ROWS).min(SCORED / fields as usize);
    let row = |at: usize| {
        all.row(at % count * all.rows() / count).iter().take_while(|entry| (entry.index as usize) < field_of.len())
    };
    // Each row takes that field from a random one.
    let swapped = |field: u32| {
        let (mut rows, field_of) = (Sparse::new(field_of.len()), &field_of);
        let part =
            |at, order| row(at).copied().filter(move |entry| field_of[entry.index as usize].cmp(&field) == order);
        (0..count).for_each(|at| {
            rows.push_row(
                part(at, Less).chain(part(Key(0).with(at as u32).below(count), Equal)).chain(part(at, Greater)),
            )
        });
        scores(&design.with_pairs(rows)?)
    };
    let plain = swapped(fields)?;
    let moved = |field| Ok(swapped(field)?.iter().zip(&plain).map(|(a, b)| f64::from(a - b).powi(2)).sum());
    let moves = (0..fields).map(moved).collect::<Result<Vec<f64>>>()?;
    let total = moves.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    Ok(moves.into_iter().map(|moved| (moved / total) as f32).collect())
}
