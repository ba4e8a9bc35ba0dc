//! A small job for every kernel, whose result does not depend on the order of parallel work.
//!
//! The kernels that race get data in which no two workers share a row.

use crate::backend::batch::{Batch, Label};
use crate::backend::fm::{Adagrad, FmProblem, FmShape, FmState};
use crate::backend::heads::Head;
use crate::backend::heads::program::Dropout;
use crate::backend::problem::{Pass, Penalties, Penalty, Prior, Problem, Ridge, Step};
use crate::backend::search::{Candidates, HitLists, Queries, UserRows};
use crate::backend::traits::Backend;
use crate::base::choices::{Kind, Solver};
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Dense, Entry, Sparse};

/// Runs a kernel at some number of factors, and returns every number that it produced.
pub type Case = fn(&dyn Backend, usize) -> Result<Vec<f32>>;

pub const CASES: [(&str, Case); 21] = [
    ("hogwild", |on, k| solve(on, k, Solver::Hogwild, &disjoint(), &[Pass::Hogwild(STEP), Pass::Hogwild(STEP)])),
    ("per-user", |on, k| solve(on, k, Solver::PerUser, &disjoint(), &[Pass::PerUser(RELATIVE), Pass::PerUser(STEP)])),
    ("alternating", |on, k| {
        solve(on, k, Solver::Alternating, &uneven(), &Side::BOTH.map(|side| Pass::Alternate(side, STEP)))
    }),
    ("batch", |on, k| solve(on, k, Solver::Batch, &uneven(), &[Pass::Batch(RELATIVE), Pass::Batch(RELATIVE)])),
    ("als", |on, k| solve(on, k, Solver::Als, &uneven(), &Side::BOTH.map(|side| Pass::Als(side, RIDGE)))),
    ("implicit als", |on, k| solve(on, k, Solver::Als, &uneven(), &Side::BOTH.map(|side| Pass::Als(side, CLICKS)))),
    ("bayes", |on, k| {
        let draw = |side| Pass::Gibbs(side, prior(k, side));
        solve(
            on,
            k,
            Solver::Bayes,
            &uneven(),
            &[draw(Side::Users), Pass::Average(1.0), draw(Side::Items), Pass::Average(0.25)],
        )
    }),
    ("bpr", bpr),
    ("gram", |on, k| Ok(on.gram(&side(700, k.min(128), Key(3)).vectors, &Cancel::default())?.packed().into())),
    ("predict", predict),
    ("top-n", top),
    ("top-n in bulk", |on, k| search_in_bulk(on, k, 10)),
    ("long top-n", |on, k| search_in_bulk(on, k, 40)),
    ("linear", |on, _| fm(on, Kind::Linear, 0, true)),
    ("fm", |on, k| fm(on, Kind::Fm, k, true)),
    ("fm regression", |on, k| fm(on, Kind::Fm, k, false)),
    ("ffm", |on, k| fm(on, Kind::Ffm, k.min(64), true)),
    ("wide-deep", |on, k| fm(on, Kind::WideDeep, k.min(9), true)),
    ("deepfm", |on, k| fm(on, Kind::Deepfm, k.min(9), false)),
    ("dcn", |on, k| fm(on, Kind::Dcn, k.min(9), true)),
    ("xdeepfm", |on, k| fm(on, Kind::Xdeepfm, k.min(9), true)),
];

const PENALTIES: Penalties =
    Penalties { vector: Penalty { per_entry: 0.1, per_row: 2.0 }, bias: Penalty { per_entry: 0.05, per_row: 1.0 } };
const STEP: Step = Step { rate: 0.02, bias_rate: 0.01, relative_rate: 0.0, fade: 0.0, penalties: PENALTIES };
const RELATIVE: Step = Step { relative_rate: 0.7, ..STEP };
const RIDGE: Ridge = Ridge { penalties: PENALTIES, confidence: None, steps: 3 };
const CLICKS: Ridge = Ridge { confidence: Some(0.5), ..RIDGE };
const SCALE: Scale = Scale { mean: 3.0, spread: 1.25, min: 2.0, max: 4.5 };

/// The largest difference between two results, relative to the size of the numbers; infinite for a NaN.
pub fn difference(found: &[f32], expected: &[f32]) -> f32 {
    let errors = found.iter().zip(expected).map(|(found, expected)| (found - expected).abs() / (1.0 + expected.abs()));
    let start = if found.len() == expected.len() { 0.0 } else { f32::INFINITY };
    errors.fold(start, |worst, error| if error.is_nan() { f32::INFINITY } else { worst.max(error) })
}

fn matrix(users: u32, items: u32, has: impl Fn(u32, u32) -> bool) -> Sparse {
    let mut matrix = Sparse::new(items as usize);
    for user in 0..users {
        let entry = |index| Entry { index, value: 1.0 + Key(1).with(user).with(index).below(5) as f32 };
        matrix.push_row((0..items).filter(|&item| has(user, item)).map(entry));
    }
    matrix
}

/// Rows from empty to longer than a worker's share.
fn uneven() -> Sparse {
    matrix(150, 37, |user, item| {
        user != 3 && item != 5 && (item == 0 || Key(2).with(user).with(item).below(3 + item as usize) == 0)
    })
}

/// Each item has one user.
fn disjoint() -> Sparse {
    matrix(1100, 1090, |user, item| user == 7 * (item % (1 + item % 41)))
}

const COVARIATES: usize = 6;

fn prior(factors: usize, own: Side) -> Prior {
    let precisions = (0..=factors).map(|at| (4 * factors + at % 5) as f32).collect();
    Prior { precisions, slopes: side(COVARIATES, factors, Key(8)), noise: 1.5, key: Key(own as u32) }
}

/// Vectors of about unit length, and biases.
fn side(rows: usize, factors: usize, key: Key) -> Factors {
    let random = Factors::random(&vec![1; rows], factors, 0.8 / (factors.max(1) as f32).sqrt(), key);
    Factors { biases: (0..rows as u32).map(|row| key.with(!row).uniform() - 0.5).collect(), ..random }
}

fn weights(matrix: &Sparse, factors: usize) -> Weights {
    Sides { users: side(matrix.rows(), factors, Key(3)), items: side(matrix.columns(), factors, Key(4)) }
}

fn numbers(side: &Factors) -> Vec<f32> {
    [&side.vectors.packed()[..], &side.biases].concat()
}

/// Some of the cells, then one with an unknown user, item and both.
fn pairs(matrix: &Sparse) -> Vec<Cell> {
    let unknown =
        [(UNKNOWN, 1), (1, UNKNOWN), (UNKNOWN, UNKNOWN)].map(|(row, column)| Cell { row, column, value: 4.0 });
    matrix.sample(300).chain(unknown).collect()
}

/// The passes' mean losses and the mean validation error, and the weights afterwards.
fn run(
    on: &dyn Backend,
    solver: Solver,
    matrix: &Sparse,
    passes: &[Pass],
    start: Weights,
) -> Result<(Vec<f32>, Weights)> {
    let clicks = matches!(passes[0], Pass::Als(_, Ridge { confidence: Some(_), .. }));
    let (counts, valid, cells) = (Sides::counts(matrix), pairs(matrix), Vec::from_iter(matrix.cells()));
    let sequence = (solver == Solver::Hogwild).then_some(&cells[..]);
    let scale = if clicks { Scale::RAW } else { SCALE };
    let covariates: Sides<Dense> = Sides::new(|own| side(counts[own].len(), COVARIATES, Key(9)).vectors);
    let covariates = (solver == Solver::Bayes).then_some(&covariates);
    let mut engine = on.engine(
        Problem {
            matrix,
            matrix_key: None,
            counts: &counts,
            sequence,
            valid: &valid,
            gram: None,
            covariates,
            solver,
            scale,
            biased: !clicks,
            requires_f32: false,
            key: Key(5),
        },
        start,
    )?;
    let mut losses = Vec::new();
    for (epoch, pass) in passes.iter().enumerate() {
        losses.push(engine.run(pass, epoch, &Cancel::default())? as f32 / matrix.len() as f32);
    }
    losses.push(engine.validation_error()? as f32 / valid.len() as f32);
    if covariates.is_some() {
        let Sides { users, items } = engine.moments()?;
        losses.extend(
            [users, items].into_iter().flat_map(|moments| [numbers(&moments.products), moments.squares].concat()),
        );
    }
    Ok((losses, engine.weights()?))
}

fn solve(on: &dyn Backend, factors: usize, solver: Solver, matrix: &Sparse, passes: &[Pass]) -> Result<Vec<f32>> {
    let mut start = weights(matrix, factors);
    if matches!(passes[0], Pass::Als(_, Ridge { confidence: Some(_), .. })) {
        // As in training: no biases, and zeros for the rows with no clicks.
        let counts = Sides::counts(matrix);
        start =
            Sides::new(|side| Factors::random(&counts[side], factors, 0.8 / (factors as f32).sqrt(), Key(side as u32)));
    }
    let (losses, end) = run(on, solver, matrix, passes, start)?;
    Ok([losses, numbers(&end.users), numbers(&end.items)].concat())
}

/// One click among items that are otherwise all alike, so that it does not matter which of them is drawn.
fn bpr(on: &dyn Backend, factors: usize) -> Result<Vec<f32>> {
    let matrix = matrix(2, 90, |user, item| (user, item) == (0, 0));
    let mut start = weights(&matrix, factors);
    start.items = start.items.select(&Vec::from_iter((0..90).map(|item| item.min(1))));
    // Exact in f16, so that an item that is not stepped stays the same.
    start.items.vectors.values_mut().iter_mut().for_each(|value| *value = (*value * 1024.0).round() / 1024.0);
    let penalty = Penalty { per_entry: 0.1, per_row: 0.0 };
    let step =
        Step { rate: 0.5, bias_rate: 0.25, penalties: Penalties { vector: penalty, bias: penalty }, ..Step::default() };
    let (losses, end) = run(on, Solver::Bpr, &matrix, &[Pass::Bpr(step)], start.clone())?;
    let changed: Vec<u32> = (0..90).filter(|&item| end.items.select(&[item]) != start.items.select(&[item])).collect();
    Ok([&losses[..1], &numbers(&end.users), &numbers(&end.items.select(&changed))].concat())
}

fn predict(on: &dyn Backend, factors: usize) -> Result<Vec<f32>> {
    let matrix = uneven();
    on.scores(&weights(&matrix, factors), &pairs(&matrix), &Cancel::default())
}

/// Small whole numbers, so that the scores are exact and full of ties.
fn top(on: &dyn Backend, factors: usize) -> Result<Vec<f32>> {
    let seen = uneven().transposed();
    let mut weights = weights(&seen, factors);
    for side in Side::BOTH {
        weights[side].vectors.values_mut().iter_mut().for_each(|x| *x = (*x * (factors as f32).sqrt()).round());
        weights[side].biases.iter_mut().for_each(|x| *x = (*x * 3.0).round());
    }
    let users: Vec<u32> = (0..seen.rows() as u32).collect();
    Ok(flatten_lists(&on.rank_items(&weights, &seen, &users, 7, &Cancel::default())?))
}

fn flatten_lists(lists: &HitLists) -> Vec<f32> {
    lists
        .to_vectors()
        .concat()
        .into_iter()
        .flat_map(|hit| [hit.index as f32, (hit.index % 2) as f32, hit.score])
        .collect()
}

/// Several tiles of users among filtered items, from resident tables. Each item differs from five others only by less
/// than the precision of f16, and all scores are exact in f32.
fn search_in_bulk(on: &dyn Backend, factors: usize, list_length: usize) -> Result<Vec<f32>> {
    const ITEM_COUNT: u32 = 1620;
    let history = matrix(140, ITEM_COUNT, |user, item| Key(2).with(user).with(item).below(2 + user as usize) == 0);
    let mut weights = weights(&history, factors.min(128));
    weights.items = weights.items.select(&Vec::from_iter((0..ITEM_COUNT).map(|item| item % (ITEM_COUNT / 6))));
    for side in Side::BOTH {
        weights[side].vectors.values_mut().iter_mut().for_each(|value| *value = (*value * 128.0).round() / 128.0);
    }
    for (bias, item) in weights.items.biases.iter_mut().zip(0..) {
        *bias = Key(3).with(item).below(8) as f32 / 16_384.0;
    }
    let allowed: Vec<bool> = (0..ITEM_COUNT).map(|item| item % 11 != 0).collect();
    let rows: Vec<u32> = (0..history.rows() as u32).rev().collect();
    let excluded: Vec<&[Entry]> = rows.iter().map(|&row| history.row(row as usize)).collect();
    let source = UserRows { factors: (&weights.users).into(), history: (&history).into(), rows: &rows };
    let queries = Queries { vectors: &weights.users.vectors.select(&rows), excluded: &excluded, source: Some(source) };
    let candidates = Candidates { allowed: Some(&allowed), ..Candidates::from_factors(&weights.items) };
    Ok(flatten_lists(&on.search(candidates, queries, list_length, &Cancel::default())?))
}

fn fm(on: &dyn Backend, kind: Kind, factors: usize, logistic: bool) -> Result<Vec<f32>> {
    let fields = match kind {
        Kind::Linear => 0,
        Kind::Fm => 1,
        _ => 3,
    };
    let head = kind.is_neural().then(|| Head { kind, fields, factors, layers: vec![21, 6] });
    let (mut rows, cancel) = (uneven(), Cancel::default());
    rows.entries_mut().iter_mut().for_each(|entry| entry.value /= 5.0);
    let features = rows.columns() + 1;
    let field_of = (0..features).map(|feature| (feature * fields / features) as u32).collect();
    let shape = FmShape { fields, words: factors.div_ceil(4), field_of, head };
    let label = |key: Key| Label { value: key.below(2) as f32, weight: 0.5 + key.with(0).uniform() };
    let labels: Vec<Label> = (0..rows.rows() as u32).map(|row| label(Key(6).with(row))).collect();
    let batches = Batch::cut(&rows, &labels, &Vec::from_iter(0..rows.rows() as u32), 100 / fields.max(1).pow(2));
    let counts = [rows.column_counts(), vec![0]].concat();
    let mut start = side(features, shape.columns(), Key(7));
    // As in training: a head sees only the factors, and what pads them is zero.
    (0..features).filter(|_| kind.is_neural()).for_each(|feature| start.vectors.row_mut(feature)[factors..].fill(0.0));
    start.vectors.row_mut(shape.intercept()).fill(0.0);
    let mut engine = on.fm_engine(
        FmProblem { shape: &shape, batches: &batches, counts: &counts, logistic },
        FmState::new(&shape, start, Key(8)),
    )?;
    let loss = engine.run(
        &[1, 0, 1],
        Adagrad { rate: 0.02, penalty: PENALTIES.vector, dropout: Dropout { share: 0.25, key: Key(9) } },
        &cancel,
    )? as f32;
    let end = engine.state()?.weights;
    Ok([vec![loss / 200.0], on.fm_scores(&shape, (&end).into(), &rows, &cancel)?, numbers(&end.features), end.head]
        .concat())
}
