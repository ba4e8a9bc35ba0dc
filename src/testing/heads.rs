//! A head's program in double precision, for one row at a time.

use super::reference::numeric_slope;
use crate::backend::heads::Head;
use crate::backend::heads::program::{Array, Dropout, Matrix, Op, Program, Statement};
use crate::base::choices::Kind;
use crate::base::random::Key;

pub struct Pass<'a> {
    program: Program,
    weights: &'a [f64],
    activations: Vec<f64>,
    pub gradients: Vec<f64>,
    dropout: Dropout,
    /// The row's place in its batch.
    row: u32,
}

impl<'a> Pass<'a> {
    /// Runs forward from the fields' vectors.
    pub fn new(head: &Head, weights: &'a [f64], input: &[f64], dropout: Dropout, row: u32) -> Self {
        let program = head.program(1);
        let mut activations = vec![0.0; program.activations];
        activations[program.ones.span()].fill(1.0);
        activations[program.input.values.span()].copy_from_slice(input);
        let mut pass = Self { program, weights, activations, gradients: vec![0.0; weights.len()], dropout, row };
        pass.program.forward.clone().iter().for_each(|statement| pass.run(statement));
        pass
    }

    pub fn score(&self) -> f64 {
        self.activations[self.program.score.values.start]
    }

    /// Fills the gradients, and returns the pull on the input.
    pub fn backward(&mut self, error: f64) -> Vec<f64> {
        self.activations[self.program.score.pull.start] = error;
        self.program.backward.clone().iter().for_each(|statement| self.run(statement));
        self.activations[self.program.input.pull.span()].into()
    }

    fn run(&mut self, &Statement { out, op, adds }: &Statement) {
        for (at, row, column) in (0..out.span().len()).map(|at| (out.start + at, at / out.columns, at % out.columns)) {
            let (x, kept) = (&self.activations, f64::from(self.dropout.scale()));
            let get = |matrix: Matrix, row: usize, column: usize| {
                let at = matrix.start + row * matrix.strides()[0] + column * matrix.strides()[1];
                if matrix.array == Array::Weights { self.weights[at] } else { x[at] }
            };
            let is_kept =
                |layer| self.dropout.key.with(layer).with(row as u32).with(self.row).0 >= self.dropout.threshold();
            let (value, adds) = match op {
                Op::Product(a, b) => ((0..a.columns).map(|t| get(a, row, t) * get(b, t, column)).sum(), adds),
                Op::Pairs { left, right, inner, terms, scale } => {
                    let term = |t| {
                        [left, right]
                            .map(|rows| x[rows.at(row / inner, row % inner, t) + column])
                            .iter()
                            .product::<f64>()
                    };
                    (f64::from(scale) * (0..terms).map(term).sum::<f64>(), adds)
                }
                Op::Activate(layer) => (f64::from(is_kept(layer)) * kept * x[at].max(0.0), false),
                Op::Gate(values) => (f64::from(get(values, row, column) > 0.0) * kept * x[at], false),
            };
            let target =
                if out.array == Array::Gradients { &mut self.gradients[at] } else { &mut self.activations[at] };
            *target = value + if adds { *target } else { 0.0 };
        }
    }
}

fn example(kind: Kind) -> (Head, Vec<Vec<f64>>) {
    let head = Head { kind, fields: 3, factors: 2, layers: vec![7, 5] };
    let random = |count: usize, key| (0..count as u32).map(|at| 0.5 * f64::from(Key(key).with(at).normal())).collect();
    let numbers = vec![random(head.program(1).weights, 1), random(6, 2)];
    (head, numbers)
}

#[test]
fn every_heads_gradients_match_finite_differences() {
    let dropout = Dropout { share: 0.2, key: Key(3) };
    for (head, numbers) in [Kind::WideDeep, Kind::Deepfm, Kind::Dcn, Kind::Xdeepfm].map(example) {
        let mut pass = Pass::new(&head, &numbers[0], &numbers[1], dropout, 0);
        let pull = pass.backward(1.0);
        assert!(pass.gradients[..42].iter().any(|&slope| slope != 0.0), "the first layer is reached");
        for (part, slopes) in [pass.gradients, pull].into_iter().enumerate() {
            for (at, slope) in slopes.into_iter().enumerate() {
                let numeric = numeric_slope(&numbers, (part, at), |numbers| {
                    Pass::new(&head, &numbers[0], &numbers[1], dropout, 0).score()
                });
                assert!((slope - numeric).abs() < 1e-6, "{} at {part}, {at}: {slope} against {numeric}", head.kind);
            }
        }
    }
}

#[test]
fn each_head_adds_its_formula_to_the_perceptron() {
    let dot = super::reference::dot;
    for (head, numbers) in [Kind::Deepfm, Kind::Dcn, Kind::Xdeepfm].map(example) {
        let (plain, x0) = (Head { kind: Kind::WideDeep, ..head.clone() }, &numbers[1]);
        let (shared, mut own) = numbers[0].split_at(plain.program(1).weights);
        let score = |head, weights| Pass::new(head, weights, x0, Dropout::NONE, 0).score();
        let (found, mut take) =
            (score(&head, &numbers[0]) - score(&plain, shared), |count| own.split_off(..count).unwrap());
        let (mut x, mut expected) = (x0.clone(), 0.0);
        match head.kind {
            Kind::Deepfm => expected = dot(&x0[..2], &x0[2..4]) + dot(&x0[..2], &x0[4..]) + dot(&x0[2..4], &x0[4..]),
            Kind::Dcn => {
                for (w, b) in [(); 2].map(|()| (take(36), take(6))) {
                    x = (0..6).map(|i| x0[i] * (dot(&w[6 * i..][..6], &x) + b[i]) + x[i]).collect();
                }
                expected = dot(take(6), &x);
            }
            _ => {
                for count in [3, 16] {
                    let (w, out) = (take(16 * count * 3), take(16));
                    let unit = |h: usize, d: usize| {
                        (0..count * 3).map(|at| w[h * count * 3 + at] * x[at / 3 * 2 + d] * x0[at % 3 * 2 + d]).sum()
                    };
                    x = (0..32).map(|at| unit(at / 2, at % 2)).collect();
                    expected += (0..32).map(|at| out[at / 2] * x[at]).sum::<f64>();
                }
            }
        }
        assert!((found - expected).abs() < 1e-9, "{}: {found} against {expected}", head.kind);
    }
}
