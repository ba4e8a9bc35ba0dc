//! Vectors for users that the model has never seen, from their history, with the items held fixed.
//!
//! This always runs on the CPU: the job is small, and a history then gives the same vector on every device.

use std::borrow::Cow;

use rayon::prelude::*;

use super::config::Config;
use super::solvers::Objective;
use crate::backend::cpu::{Cpu, fold_in_bpr};
use crate::backend::problem::Ridge;
use crate::backend::solve::RowProblems;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Scale};
use crate::matrix::{Cell, Dense, Sparse};

const CG_STEPS: usize = 32;

/// Both `items` and the result are in the units of the ratings. Clicks need the items' `gram` matrix.
/// The penalty pulls each user towards their row of `means`, or else towards zero.
pub fn fold_in(
    mut histories: Sparse,
    items: &Factors,
    gram: Option<&Dense>,
    means: Option<Factors>,
    config: &Config,
    cancel: &Cancel,
) -> Result<Factors> {
    let (mut users, cpu) = (Factors::zeros(histories.rows(), config.factors), Cpu::new());
    if config.facts.objective == Objective::Pairs {
        let (step, key) = (config.step(0), config.key("fold-in"));
        let rows = users.vectors.par_rows_mut().enumerate();
        rows.for_each(|(user, row)| row.copy_from_slice(&fold_in_bpr(cpu, items, histories.row(user), step, key)));
        return Ok(users);
    }
    // A history may go somewhat past the training ratings without being a slip.
    let Scale { min, max, spread, .. } = config.scale;
    let mut scale =
        Scale { min: min - (max - min).max(min.abs()), max: max + (max - min).max(max.abs()), ..config.scale };
    if let Some(means) = &means {
        let score = |cell: Cell| {
            let (mut product, user) = ([0.0], cell.row as usize);
            cpu.products(means.vectors.padded(user), &items.vectors, &[cell.column], &mut product);
            means.biases[user] + product[0]
        };
        histories = histories.mapped(|cell| cell.value.clamp(scale.min, scale.max) - score(cell));
        (scale.min, scale.max) = (Scale::RAW.min, Scale::RAW.max);
    }
    let (rows, ridge) = (&config.prepared(Cow::Owned(histories)), Ridge { steps: CG_STEPS, ..config.ridge() });
    let problems = RowProblems { rows, fixed: items, rescale: 1.0 / spread, scale, biased: config.biased, ridge, gram };
    users = problems.solve(users, &cpu, cancel)?;
    users.rescale(spread);
    means.iter().for_each(|means| users.blend(1.0, 1.0, means));
    Ok(users)
}
