//! Feature models by their pairwise definition, in double precision.
//!
//! A batch takes all its gradients at the old weights, so this is also the lock-step model of a GPU running it.

use std::collections::BTreeMap;

use super::Reference;
use super::heads::Pass;
use super::reference::{Rows, dot, narrow, numeric_slope, widen};
use crate::backend::batch::Batch;
use crate::backend::cpu::Cpu;
use crate::backend::fm::{Adagrad, FIRST_SQUARE, FmEngine, FmProblem, FmShape, FmState, FmWeights, batch_size};
use crate::backend::fm::{HEAD_FADE, HEAD_FIRST_SQUARE, HEAD_RATE};
use crate::backend::heads::program::Dropout;
use crate::backend::problem::Penalty;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Sides};
use crate::matrix::{Cell, Entry, Sparse};
use crate::rank::metrics::log_loss;

/// Where a feature's vector for the field of `partner` lies in its row.
fn span(shape: &FmShape, partner: &Entry) -> std::ops::Range<usize> {
    let start = 1 + 4 * shape.words * shape.field_of[partner.index as usize] as usize;
    start..start + 4 * shape.words
}

fn score(shape: &FmShape, weights: &Rows, row: &[Entry]) -> f64 {
    let vector = |of: &Entry, partner: &Entry| &weights[of.index as usize][span(shape, partner)];
    let pairs = |at: usize| {
        row[..at].iter().map(|b| f64::from(b.value) * dot(vector(&row[at], b), vector(b, &row[at]))).sum::<f64>()
    };
    let terms = row.iter().enumerate().map(|(at, a)| f64::from(a.value) * (weights[a.index as usize][0] + pairs(at)));
    weights[shape.intercept()][0] + terms.sum::<f64>()
}

/// The derivative of a row's score by the weights of one of its features.
fn slope(shape: &FmShape, weights: &Rows, row: &[Entry], own: &Entry) -> Vec<f64> {
    let mut slope = vec![0.0; weights[0].len()];
    slope[0] = own.value.into();
    for other in row.iter().filter(|other| other.index != own.index) {
        let terms = slope[span(shape, other)].iter_mut().zip(&weights[other.index as usize][span(shape, own)]);
        terms.for_each(|(sum, v)| *sum += f64::from(own.value * other.value) * v);
    }
    slope
}

/// Those of the features, and those of a head.
pub type Numbers = (Rows, Vec<f64>);

pub fn widen_all(weights: &FmWeights) -> Numbers {
    (widen(&weights.features), weights.head.iter().map(|&x| x.into()).collect())
}

fn narrow_all((features, head): &Numbers) -> FmWeights {
    FmWeights { features: narrow(features), head: head.iter().map(|&x| x as f32).collect() }
}

/// A row's score, and its way through the head if there is one.
fn forward<'a>(
    shape: &FmShape,
    (weights, own): &'a Numbers,
    row: &[Entry],
    dropout: Dropout,
    at: usize,
) -> (f64, Option<Pass<'a>>) {
    let Some(head) = &shape.head else { return (score(shape, weights, row), None) };
    let (mut input, mut linear) = (vec![0.0; head.fields * head.factors], weights[shape.intercept()][0]);
    for &Entry { index, value } in row {
        let (x, weights, field) = (f64::from(value), &weights[index as usize], shape.field_of[index as usize] as usize);
        linear += x * weights[0];
        (0..head.factors).for_each(|k| input[field * head.factors + k] += x * weights[1 + k]);
    }
    let pass = Pass::new(head, own, &input, dropout, at as u32);
    (linear + pass.score(), Some(pass))
}

pub fn scores(shape: &FmShape, weights: &Numbers, rows: &Sparse) -> Vec<f32> {
    (0..rows.rows()).map(|row| forward(shape, weights, rows.row(row), Dropout::NONE, 0).0 as f32).collect()
}

pub struct Plain<'a> {
    pub problem: FmProblem<'a>,
    pub weights: Numbers,
    pub squares: Numbers,
}

impl Plain<'_> {
    /// A batch's loss, the gradients of its features, and those of the head.
    fn gradients(&self, number: usize, step: Adagrad) -> (f64, BTreeMap<usize, Vec<f64>>, Vec<f64>) {
        let (FmProblem { shape, batches, counts, logistic }, mut loss) = (self.problem, 0.0);
        let (mut gradients, mut of_head) = (BTreeMap::<usize, Vec<f64>>::new(), vec![0.0; self.weights.1.len()]);
        for (at, label) in batches[number].labels.iter().enumerate() {
            let row = batches[number].rows.row(at);
            let (score, mut pass) = forward(shape, &self.weights, row, step.dropout_in(number), at);
            let error = f64::from(label.value) - if logistic { 1.0 / (1.0 + (-score).exp()) } else { score };
            loss += f64::from(label.weight) * if logistic { -(1.0 - error.abs()).ln() } else { error * error };
            let (error, pull) = (f64::from(label.weight) * error, pass.as_mut().map(|pass| pass.backward(1.0)));
            of_head
                .iter_mut()
                .zip(pass.iter().flat_map(|pass| &pass.gradients))
                .for_each(|(sum, slope)| *sum += error * slope);
            gradients.entry(shape.intercept()).or_insert(vec![0.0])[0] += error;
            for (own, feature) in row.iter().map(|own| (own, own.index as usize)) {
                let (weights, shrink) =
                    (&self.weights.0[feature], f64::from(step.penalty.share(counts[feature] as usize)));
                let through_head = |pull: &Vec<f64>| {
                    let part = pull.chunks(pull.len() / shape.fields).nth(shape.field_of[feature] as usize).unwrap();
                    [&[1.0], part, &[0.0; 3]].concat().iter().map(|pull| f64::from(own.value) * pull).collect()
                };
                let slopes = pull.as_ref().map_or_else(|| slope(shape, &self.weights.0, row, own), through_head);
                let sums = gradients.entry(feature).or_insert(vec![0.0; weights.len()]).iter_mut().zip(weights);
                sums.zip(slopes).for_each(|((sum, weight), slope)| *sum += error * slope - shrink * weight);
            }
        }
        (loss, gradients, of_head)
    }
}

fn descend(weights: &mut [f64], squares: &mut [f64], gradients: Vec<f64>, [rate, fade, first]: [f32; 3]) {
    for ((weight, square), gradient) in weights.iter_mut().zip(squares).zip(gradients) {
        *square = f64::from(fade) * *square + gradient * gradient;
        *weight += f64::from(rate) * gradient / (f64::from(first) + *square).sqrt();
    }
}

impl FmEngine for Plain<'_> {
    fn run(&mut self, order: &[usize], step: Adagrad, _: &Cancel) -> Result<f64> {
        let batch = |&number: &usize| {
            let (loss, gradients, of_head) = self.gradients(number, step);
            for (feature, gradient) in gradients {
                descend(
                    &mut self.weights.0[feature],
                    &mut self.squares.0[feature],
                    gradient,
                    [step.rate, 1.0, FIRST_SQUARE],
                );
            }
            descend(
                &mut self.weights.1,
                &mut self.squares.1,
                of_head,
                [HEAD_RATE * step.rate, HEAD_FADE, HEAD_FIRST_SQUARE],
            );
            loss
        };
        Ok(order.iter().map(batch).sum())
    }

    fn state(&mut self) -> Result<FmState> {
        Ok(FmState { weights: narrow_all(&self.weights), squares: narrow_all(&self.squares) })
    }

    fn scores(&mut self, rows: &Sparse, _: &Cancel) -> Result<Vec<f32>> {
        Ok(scores(self.problem.shape, &self.weights, rows))
    }
}

fn random(shape: &FmShape, spread: f32) -> Factors {
    Factors::random(&vec![1; shape.field_of.len()], shape.columns(), spread, Key(1))
}

#[test]
fn gradients_match_finite_differences() {
    let row = [(0, 0.5), (1, -1.0), (3, 2.0)].map(|(index, value)| Entry { index, value });
    for (fields, field_of) in [(1, vec![0; 5]), (2, vec![0, 0, 1, 1, 1])] {
        let shape = FmShape { fields, words: 2, field_of, head: None };
        let weights = widen(&random(&shape, 0.5));
        for own in &row {
            for (at, slope) in slope(&shape, &weights, &row, own).into_iter().enumerate() {
                let numeric = numeric_slope(&weights, (own.index as usize, at), |weights| score(&shape, weights, &row));
                assert!((slope - numeric).abs() < 1e-7);
            }
        }
    }
}

#[test]
fn an_fm_on_one_hot_users_and_items_is_biased_mf() {
    let shape = FmShape { fields: 1, words: 5, field_of: vec![0; 8], head: None };
    let features = Factors { biases: vec![0.1, -0.2, 0.3, 0.4, -0.5, 0.6, 0.7, 0.0], ..random(&shape, 0.5) };
    let weights = Sides { users: features.select(&[0, 1, 2]), items: features.select(&[3, 4, 5, 6]) };
    let pairs = Vec::from_iter((0..12).map(|at| Cell { row: at / 4, column: at % 4, value: 0.0 }));
    let mut rows = Sparse::new(7);
    pairs.iter().for_each(|pair| rows.push_row([pair.row, 3 + pair.column].map(|index| Entry { index, value: 1.0 })));
    let (cpu, cancel) = (Cpu::new(), Cancel::default());
    let (fm, mf) = (
        cpu.fm_scores(&shape, (&FmWeights { features, head: Vec::new() }).into(), &rows, &cancel).unwrap(),
        cpu.scores(&weights, &pairs, &cancel).unwrap(),
    );
    assert!(crate::diagnose::cases::difference(&fm, &mf) < 1e-5);
}

#[test]
fn a_batch_in_lock_step_learns_as_well_as_one_row_at_a_time() {
    // A feature in every row, one in half of them, a user and an item.
    let shape = FmShape { fields: 1, words: 2, field_of: vec![0; 204], head: None };
    let mut truth = widen(&random(&shape, 0.4));
    (truth[0][0], truth[1][0]) = (1.0, -1.5);
    let (mut rows, mut labels) = (Sparse::new(203), Vec::new());
    for key in (0..80_000).map(|row| Key(2).with(row)) {
        let features = [0, 1 + key.with(0).below(2), 3 + key.with(1).below(100), 103 + key.with(2).below(100)];
        rows.push_row(features.map(|index| Entry { index: index as u32, value: 1.0 }));
        let chance = 1.0 / (1.0 + (-score(&shape, &truth, rows.row(labels.len()))).exp());
        labels.push(f32::from(f64::from(key.uniform()) < chance));
    }
    let (train, test, cancel) = (Vec::from_iter(0..70_000), Vec::from_iter(70_000..80_000), Cancel::default());
    let loss = |size: usize| {
        let (batches, counts) = (Batch::cut(&rows, &labels, &train, size), [rows.column_counts(), vec![0]].concat());
        let problem = FmProblem { shape: &shape, batches: &batches, counts: &counts, logistic: true };
        let mut engine = Reference.fm_engine(problem, FmState::new(&shape, random(&shape, 0.02), Key(0))).unwrap();
        let step = Adagrad { rate: 0.2, penalty: Penalty { per_entry: 0.0, per_row: 5.0 }, dropout: Dropout::NONE };
        engine.run(&Vec::from_iter(0..batches.len()).repeat(8), step, &cancel).unwrap();
        log_loss(&engine.scores(&rows.select(&test), &cancel).unwrap(), &labels[70_000..])
    };
    let (together, alone) = (loss(batch_size(&shape, train.len())), loss(1));
    assert!(together < 1.005 * alone, "{together} against {alone}");
}
