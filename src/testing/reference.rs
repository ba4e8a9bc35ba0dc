//! Every factorization kernel straight from its formula, in double precision and on one thread.

use super::fm;
use crate::backend::fm::{FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::packed::Hit;
use crate::backend::problem::{CURVATURE_FLOOR, Engine, Moments, Pass, Penalties, Prior, Problem, Ridge, Step};
use crate::backend::resident::Resident;
use crate::backend::search::{Candidates, HitLists, Queries};
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Cancel;
use crate::matrix::contains;
use crate::matrix::factors::{Factors, Side, Sides, Weights};
use crate::matrix::{Cell, Dense, Entry, Sparse};

pub(crate) struct Reference;

/// Each row's bias, then its factors.
pub type Rows = Vec<Vec<f64>>;

pub fn widen(side: &Factors) -> Rows {
    (0..side.rows())
        .map(|row| [&[side.biases[row]], side.vectors.row(row)].concat().into_iter().map(f64::from).collect())
        .collect()
}

pub fn narrow(rows: &Rows) -> Factors {
    let fill = |row: usize, values: &mut [f32]| {
        values.iter_mut().zip(&rows[row][1..]).for_each(|(to, &from)| *to = from as f32)
    };
    Factors {
        vectors: Dense::from_rows(rows.len(), rows[0].len() - 1, fill),
        biases: rows.iter().map(|row| row[0] as f32).collect(),
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn plus(a: &[f64], times: f64, b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + times * b).collect()
}

fn score(own: &[f64], other: &[f64]) -> f64 {
    own[0] + other[0] + dot(&own[1..], &other[1..])
}

/// The derivative of a score by the own row.
fn slope(other: &[f64]) -> Vec<f64> {
    [&[1.0], &other[1..]].concat()
}

/// A whole row's penalty on one of its coordinates.
fn penalty(penalties: Penalties, coordinate: usize, entries: usize) -> f64 {
    if coordinate == 0 { penalties.bias } else { penalties.vector }.total(entries).into()
}

/// One rating's step on one row.
fn stepped(own: &[f64], pull: &[f64], step: &Step, entries: usize) -> Vec<f64> {
    let rate = |at| f64::from(if at == 0 { step.bias_rate } else { step.rate });
    let shrink = |at| penalty(step.penalties, at, entries.max(1)) / entries.max(1) as f64;
    (0..own.len()).map(|at| own[at] + rate(at) * (pull[at] - shrink(at) * own[at])).collect()
}

fn times(factor: f64, vector: &[f64]) -> Vec<f64> {
    vector.iter().map(|x| factor * x).collect()
}

pub struct Plain<'a> {
    problem: Problem<'a>,
    pub rows: Sides<Rows>,
    mean: Option<Sides<Rows>>,
}

impl<'a> Plain<'a> {
    pub fn new(problem: Problem<'a>, weights: &Weights) -> Self {
        Self { problem, rows: Sides::new(|side| widen(&weights[side])), mean: None }
    }

    /// Each row of a side that has entries, with their indices and standardized values.
    fn lists(&self, side: Side) -> Vec<(usize, Vec<(usize, f64)>)> {
        let matrix = if side == Side::Users { self.problem.matrix.clone() } else { self.problem.matrix.transposed() };
        let entry = |entry: &Entry| (entry.index as usize, self.problem.scale.target(entry.value).into());
        (0..matrix.rows())
            .map(|row| (row, Vec::from_iter(matrix.row(row).iter().map(entry))))
            .filter(|list| !list.1.is_empty())
            .collect()
    }

    /// A step per rating on the given sides.
    fn steps(&mut self, by: Side, step: &Step, own_moves: bool, other_moves: bool) -> f64 {
        let mut loss = 0.0;
        for (row, entries) in self.lists(by) {
            let (own, other) = self.rows.split_mut(by);
            for &(index, value) in &entries {
                let (p, q) = (own[row].clone(), other[index].clone());
                let error = value - score(&p, &q);
                if own_moves {
                    own[row] = stepped(&p, &times(error, &slope(&q)), step, entries.len());
                }
                if other_moves {
                    other[index] =
                        stepped(&q, &times(error, &slope(&p)), step, self.problem.counts[by.other()][index] as usize);
                }
                loss += error * error;
            }
        }
        loss
    }

    /// A side's rows after one step along their summed gradients.
    fn descended(&self, side: Side, step: &Step) -> Rows {
        let (mut own, other) = (self.rows[side].clone(), &self.rows[side.other()]);
        for (row, entries) in self.lists(side) {
            let (p, n) = (own[row].clone(), entries.len());
            let add = |sum: Vec<f64>, &(index, value): &(usize, f64)| {
                plus(&sum, value - score(&p, &other[index]), &slope(&other[index]))
            };
            let pull = entries.iter().fold(vec![0.0; p.len()], add);
            let bend: f64 = entries
                .iter()
                .map(|&(index, _)| dot(&other[index][1..], &other[index][1..]) + f64::from(CURVATURE_FLOOR))
                .sum();
            for at in 0..p.len() {
                let (rate, curvature) = if at == 0 { (step.bias_rate, n as f64) } else { (step.rate, bend) };
                let penalty = penalty(step.penalties, at, n);
                let rate = if step.relative_rate > 0.0 {
                    f64::from(step.relative_rate) / (curvature + penalty)
                } else {
                    rate.into()
                };
                own[row][at] += rate * (pull[at] - penalty * p[at]);
            }
        }
        own
    }

    /// Conjugate gradients. For clicks every cell is an entry, with no Gram matrix to shorten the sum.
    fn solve(&mut self, side: Side, ridge: &Ridge) -> f64 {
        let (mut loss, biased) = (0.0, f64::from(self.problem.biased));
        for (row, entries) in self.lists(side) {
            let (own, other) = self.rows.split_mut(side);
            let term = |index: usize| {
                let value = entries.iter().find(|entry| entry.0 == index).map(|entry| entry.1);
                let (weight, target) = match (ridge.confidence, value) {
                    (None, value) => (1.0, value? - other[index][0]),
                    (Some(confidence), Some(value)) => (1.0 + f64::from(confidence) * value, 1.0),
                    (Some(_), None) => (1.0, 0.0),
                };
                Some((weight, target, [&[biased], &other[index][1..]].concat()))
            };
            let terms: Vec<_> = (0..other.len()).filter_map(term).collect();
            let pull = |x: &[f64], targets: f64| {
                let shrunk = Vec::from_iter(
                    x.iter().enumerate().map(|(at, x)| -penalty(ridge.penalties, at, entries.len()) * x),
                );
                terms
                    .iter()
                    .fold(shrunk, |sum, (weight, target, q)| plus(&sum, weight * (targets * target - dot(x, q)), q))
            };
            loss += terms.iter().map(|(weight, target, q)| weight * (target - dot(&own[row], q)).powi(2)).sum::<f64>();
            let mut residual = pull(&own[row], 1.0);
            let mut direction = residual.clone();
            for _ in 0..ridge.steps {
                let (pulled, norm) = (pull(&direction, 0.0), dot(&residual, &residual));
                if norm > 1e-20 {
                    let length = norm / -dot(&direction, &pulled);
                    own[row] = plus(&own[row], length, &direction);
                    residual = plus(&residual, length, &pulled);
                    direction = plus(&residual, dot(&residual, &residual) / norm, &direction);
                }
            }
        }
        loss
    }

    fn draw(&mut self, side: Side, prior: &Prior) -> f64 {
        let (noise, mut loss) = (f64::from(prior.noise), 0.0);
        for (row, entries) in self.lists(side) {
            let (own, other) = self.rows.split_mut(side);
            let mut errors: Vec<f64> =
                entries.iter().map(|&(index, value)| value - score(&own[row], &other[index])).collect();
            for (at, &prior_precision) in prior.precisions.iter().enumerate() {
                let covariates = self.problem.covariates()[side].row(row).iter().enumerate();
                let centre: f64 =
                    covariates.map(|(column, &x)| f64::from(x * prior.slopes.coordinate(column, at))).sum();
                let q: Vec<f64> = entries.iter().map(|entry| if at == 0 { 1.0 } else { other[entry.0][at] }).collect();
                let (old, precision) = (own[row][at], f64::from(prior_precision) + noise * dot(&q, &q));
                let mean =
                    (noise * (dot(&errors, &q) + old * dot(&q, &q)) + f64::from(prior_precision) * centre) / precision;
                own[row][at] = mean + f64::from(prior.key.with(row as u32).with(at as u32).normal()) / precision.sqrt();
                errors = plus(&errors, old - own[row][at], &q);
            }
            loss += dot(&errors, &errors);
        }
        loss
    }

    /// Takes the first unseen item where the kernels draw one.
    fn rank(&mut self, step: &Step) -> f64 {
        let mut loss = 0.0;
        for Cell { row, column, .. } in self.problem.matrix.cells() {
            let (user, seen) = (row as usize, column as usize);
            let unseen = (0..).find(|&item| !contains(self.problem.matrix.row(user), item)).unwrap() as usize;
            let (p, i, j) =
                (self.rows.users[user].clone(), self.rows.items[seen].clone(), self.rows.items[unseen].clone());
            let error = 1.0 / (1.0 + (score(&p, &i) - score(&p, &j)).exp());
            self.rows.users[user] = stepped(&p, &times(error, &plus(&i, -1.0, &j)), step, 1);
            self.rows.users[user][0] = p[0];
            self.rows.items[seen] = stepped(&i, &times(error, &slope(&p)), step, 1);
            self.rows.items[unseen] = stepped(&j, &times(-error, &slope(&p)), step, 1);
            loss -= (1.0 - error).ln();
        }
        loss
    }
}

impl Engine for Plain<'_> {
    fn run(&mut self, pass: &Pass, _: usize, _: &Cancel) -> Result<f64> {
        Ok(match pass {
            Pass::Hogwild(step) => self.steps(Side::Users, step, true, true),
            Pass::Alternate(side, step) => self.steps(*side, step, true, false),
            Pass::PerUser(step) => {
                let (users, loss) = (self.descended(Side::Users, step), self.steps(Side::Users, step, false, true));
                self.rows.users = users;
                loss
            }
            Pass::Batch(step) => {
                let loss = self.steps(Side::Users, step, false, false);
                self.rows = Sides::new(|side| self.descended(side, step));
                loss
            }
            Pass::Als(side, ridge) => self.solve(*side, ridge),
            Pass::Gibbs(side, prior) => self.draw(*side, prior),
            Pass::Average(share) => {
                let old = self.mean.take().unwrap_or_else(|| self.rows.clone());
                let moved = |(mean, row): (&Vec<f64>, &Vec<f64>)| plus(mean, f64::from(*share), &plus(row, -1.0, mean));
                self.mean = Some(Sides::new(|side| old[side].iter().zip(&self.rows[side]).map(moved).collect()));
                0.0
            }
            Pass::Bpr(step) => self.rank(step),
        })
    }

    fn validation_error(&mut self) -> Result<f64> {
        let Problem { scale, valid, .. } = self.problem;
        Ok(scale.squared_error(&Reference.scores(&self.weights()?, valid, &Cancel::default())?, valid))
    }

    fn rank_items(&mut self, users: &[u32], list_length: usize, cancel: &Cancel) -> Result<HitLists> {
        Reference.rank_items(&self.weights()?, self.problem.matrix, users, list_length, cancel)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(Sides::new(|side| narrow(&self.mean.as_ref().unwrap_or(&self.rows)[side])))
    }

    fn moments(&mut self) -> Result<Sides<Moments>> {
        Ok(Sides::new(|side| {
            let (rows, covariates) = (&self.rows[side], &self.problem.covariates()[side]);
            let product = |column: usize, at: usize| {
                rows.iter().enumerate().map(|(row, x)| f64::from(covariates.row(row)[column]) * x[at]).sum::<f64>()
                    as f32
            };
            let squares = (0..rows[0].len()).map(|at| rows.iter().map(|x| x[at] * x[at]).sum::<f64>() as f32).collect();
            Moments { products: Factors::from_coordinates(covariates.columns(), rows[0].len() - 1, product), squares }
        }))
    }

    fn restart(&mut self, weights: Weights) -> Result<()> {
        *self = Self::new(self.problem, &weights);
        Ok(())
    }
}

impl Backend for Reference {
    fn name(&self) -> String {
        "the reference".into()
    }

    fn engine<'a>(&self, problem: Problem<'a>, weights: Weights) -> Result<Box<dyn Engine + 'a>> {
        Ok(Box::new(Plain::new(problem, &weights)))
    }

    fn score_pairs(&self, weights: Sides<Resident<Factors>>, pairs: &[Cell], _: &Cancel) -> Result<Vec<f32>> {
        let (rows, nothing) =
            (Sides::new(|side| widen(weights[side].data)), vec![0.0; 1 + weights.users.data.vectors.columns()]);
        let row = |side: Side, index: u32| if index == UNKNOWN { &nothing } else { &rows[side][index as usize] };
        Ok(pairs.iter().map(|pair| score(row(Side::Users, pair.row), row(Side::Items, pair.column)) as f32).collect())
    }

    fn gram(&self, vectors: &Dense, _: &Cancel) -> Result<Dense> {
        let product = |a: usize, b: usize| {
            (0..vectors.rows()).map(|row| f64::from(vectors.row(row)[a] * vectors.row(row)[b])).sum::<f64>()
        };
        Ok(Dense::from_rows(vectors.columns(), vectors.columns(), |a, row| {
            row.iter_mut().enumerate().for_each(|(b, sum)| *sum = product(a, b) as f32)
        }))
    }

    /// Brute force.
    fn search(&self, candidates: Candidates, queries: Queries, list_length: usize, _: &Cancel) -> Result<HitLists> {
        let rows = widen(candidates.factors.data);
        let mut lists = HitLists::new(queries.excluded.len(), list_length);
        for (query, list) in lists.hits.chunks_mut(list_length).enumerate() {
            let vector: Vec<f64> = queries.vectors.row(query).iter().map(|&value| value.into()).collect();
            let is_listed = |&index: &u32| candidates.is_allowed(index) && !contains(queries.excluded[query], index);
            let create_hit = |index: u32| {
                let row = &rows[index as usize];
                Hit { index, score: (row[0] + dot(&row[1..], &vector)) as f32 }
            };
            let hits: Vec<Hit> = (0..rows.len() as u32).filter(is_listed).map(create_hit).collect();
            HitLists::fill_list(list, &hits);
        }
        Ok(lists)
    }

    fn fm_engine<'a>(&self, problem: FmProblem<'a>, state: FmState) -> Result<Box<dyn FmEngine + 'a>> {
        Ok(Box::new(fm::Plain {
            problem,
            weights: fm::widen_all(&state.weights),
            squares: fm::widen_all(&state.squares),
        }))
    }

    fn fm_scores(&self, shape: &FmShape, weights: Resident<FmWeights>, rows: &Sparse, _: &Cancel) -> Result<Vec<f32>> {
        Ok(fm::scores(shape, &fm::widen_all(weights.data), rows))
    }
}

/// The slope of `loss` along one coordinate of `rows`, by central differences.
pub fn numeric_slope(rows: &Rows, (row, at): (usize, usize), loss: impl Fn(&Rows) -> f64) -> f64 {
    let [above, below] = [1e-5, -1e-5].map(|nudge| {
        let mut rows = rows.clone();
        rows[row][at] += nudge;
        loss(&rows)
    });
    (above - below) / 2e-5
}

#[test]
fn steps_follow_the_gradient_of_their_objectives() {
    use crate::backend::problem::Penalty;
    use crate::{base::choices::Solver, base::random::Key, matrix::factors::Scale};
    let mut matrix = Sparse::new(2);
    matrix.push_row([Entry { index: 0, value: 1.5 }]);
    let counts = Sides::counts(&matrix);
    let problem = Problem {
        matrix: &matrix,
        matrix_key: None,
        counts: &counts,
        sequence: None,
        valid: &[],
        gram: None,
        covariates: None,
        solver: Solver::Hogwild,
        scale: Scale::RAW,
        biased: true,
        requires_f32: false,
        key: Key(0),
    };
    let penalty = Penalty { per_entry: 0.25, per_row: 0.0 };
    let step =
        Step { rate: 1.0, bias_rate: 1.0, penalties: Penalties { vector: penalty, bias: penalty }, ..Step::default() };
    // The user, the seen item and the unseen one.
    let start = vec![vec![0.0, 0.3, -0.7], vec![-0.2, 0.5, 0.4], vec![0.6, -0.1, 0.9]];
    let size = |rows: &[Vec<f64>]| rows.iter().map(|row| 0.25 * dot(row, row) / 2.0).sum::<f64>();
    let squared = |rows: &Rows| (1.5 - score(&rows[0], &rows[1])).powi(2) / 2.0 + size(&rows[..2]);
    let ranking = |rows: &Rows| (score(&rows[0], &rows[2]) - score(&rows[0], &rows[1])).exp().ln_1p() + size(rows);
    for pass in [Pass::Hogwild(step), Pass::Batch(step), Pass::PerUser(step), Pass::Bpr(step)] {
        let mut plain =
            Plain { problem, mean: None, rows: Sides { users: start[..1].to_vec(), items: start[1..].to_vec() } };
        plain.run(&pass, 0, &Cancel::default()).unwrap();
        let end = [plain.rows.users, plain.rows.items].concat();
        for (row, at) in (0..9).map(|place| (place / 3, place % 3)) {
            let slope = numeric_slope(&start, (row, at), |rows| {
                if matches!(pass, Pass::Bpr(_)) { ranking(rows) } else { squared(rows) }
            });
            assert!((end[row][at] - start[row][at] + slope).abs() < 1e-7, "{pass:?} at {row}, {at}");
        }
    }
}
