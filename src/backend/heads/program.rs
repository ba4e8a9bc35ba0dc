//! A head as a fixed list of four operations, which each device runs: forward to the scores, and back from the errors.
//!
//! A matrix of activations has a column per row of the data.

use std::ops::Range;

use crate::base::random::Key;

/// The array that a matrix lies in. A weight's gradient lies where the weight does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Array {
    Activations,
    Weights,
    Gradients,
}

/// A view of consecutive numbers, row by row unless it is transposed.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    pub array: Array,
    pub start: usize,
    pub rows: usize,
    pub columns: usize,
    transposed: bool,
}

impl Matrix {
    pub fn span(self) -> Range<usize> {
        self.start..self.start + self.rows * self.columns
    }

    /// From one row to the next, and from one column to the next.
    pub fn strides(self) -> [usize; 2] {
        if self.transposed { [1, self.rows] } else { [self.columns, 1] }
    }

    pub fn t(self) -> Self {
        Self { rows: self.columns, columns: self.rows, transposed: !self.transposed, ..self }
    }

    /// The same numbers in so many `rows`.
    pub fn in_rows(self, rows: usize) -> Self {
        Self { rows, columns: self.span().len() / rows, ..self }
    }

    /// For [`Op::Pairs`]: the row `i * steps[0] + j * steps[1] + t * steps[2]`.
    pub fn by(self, steps: [usize; 3]) -> Picked {
        Picked { start: self.start, steps: steps.map(|step| step * self.columns) }
    }
}

/// Where the rows that [`Op::Pairs`] multiplies start among the activations.
#[derive(Clone, Copy, Debug)]
pub struct Picked {
    pub start: usize,
    pub steps: [usize; 3],
}

impl Picked {
    pub fn at(self, i: usize, j: usize, t: usize) -> usize {
        self.start + i * self.steps[0] + j * self.steps[1] + t * self.steps[2]
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Op {
    /// The matrix product.
    Product(Matrix, Matrix),
    /// Row `i * inner + j` is `scale` times the sum, over `t` below `terms`, of the elementwise product of two rows.
    Pairs { left: Picked, right: Picked, inner: usize, terms: usize, scale: f32 },
    /// In place: `max(x, 0)`, and then dropout with this layer's random numbers.
    Activate(u32),
    /// In place: takes a gradient back through [`Op::Activate`], which gave these values.
    Gate(Matrix),
}

impl Op {
    /// The elementwise product of two matrices, or with [`Matrix::by`] of any of their rows.
    pub fn times(left: Picked, right: Picked) -> Self {
        Self::Pairs { left, right, inner: 1, terms: 1, scale: 1.0 }
    }
}

/// An operation, and where its result goes.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    pub out: Matrix,
    pub op: Op,
    /// Whether it is added to what an earlier statement left there.
    pub adds: bool,
}

/// Which activations a step leaves out. They are the same on every device.
#[derive(Clone, Copy, Debug)]
pub struct Dropout {
    pub share: f32,
    pub key: Key,
}

impl Dropout {
    pub const NONE: Self = Self { share: 0.0, key: Key(0) };

    /// An activation is kept if `key.with(layer).with(unit).with(row)` is at least this.
    pub fn threshold(self) -> u32 {
        (f64::from(self.share) * 2f64.powi(32)) as u32
    }

    /// What those that are kept are multiplied by.
    pub fn scale(self) -> f32 {
        1.0 / (1.0 - self.share)
    }
}

/// Some activations, and the errors' pull on them.
#[derive(Clone, Copy, Debug)]
pub struct Node {
    pub values: Matrix,
    pub pull: Matrix,
}

impl Node {
    pub fn in_rows(self, rows: usize) -> Self {
        Self { values: self.values.in_rows(rows), pull: self.pull.in_rows(rows) }
    }
}

#[derive(Clone, Debug)]
pub struct Program {
    /// The fields' vectors, laid end to end.
    pub input: Node,
    /// It starts as the linear score, and its pull is the error.
    pub score: Node,
    /// The device fills these with 1.
    pub ones: Matrix,
    pub forward: Vec<Statement>,
    pub backward: Vec<Statement>,
    /// The lengths of the arrays.
    pub activations: usize,
    pub weights: usize,
    /// The weights that do not start at zero, each with its standard deviation.
    spreads: Vec<(Range<usize>, f32)>,
}

impl Program {
    pub fn first_weights(&self, key: Key) -> Vec<f32> {
        let mut weights = vec![0.0; self.weights];
        for (span, spread) in &self.spreads {
            span.clone().for_each(|at| weights[at] = spread * key.with(at as u32).normal());
        }
        weights
    }

    /// The multiplications of one pass forward and back.
    pub fn work(&self) -> usize {
        let terms = |statement: &Statement| match statement.op {
            Op::Product(left, _) => left.columns,
            Op::Pairs { terms, .. } => terms,
            Op::Activate(_) | Op::Gate(_) => 1,
        };
        self.forward.iter().chain(&self.backward).map(|statement| statement.out.span().len() * terms(statement)).sum()
    }
}

/// Collects a [`Program`] a formula at a time, each with its derivatives.
pub struct Builder {
    program: Program,
    forward: Vec<(Matrix, Op)>,
    /// In the order of the formulas, and so to be run from the last.
    backward: Vec<Vec<(Matrix, Op)>>,
    pub input: Node,
    pub score: Node,
}

impl Builder {
    pub fn new(inputs: usize, rows: usize) -> Self {
        let part = |first, count| Matrix {
            array: Array::Activations,
            start: first * rows,
            rows: count,
            columns: rows,
            transposed: false,
        };
        let score = Node { values: part(0, 1), pull: part(1, 1) };
        let (input, ones) =
            (Node { values: part(2, inputs), pull: part(2 + inputs, inputs) }, part(2 + 2 * inputs, inputs));
        let (forward, backward, activations) = (Vec::new(), Vec::new(), ones.span().end);
        let program = Program { input, score, ones, forward, backward, activations, weights: 0, spreads: Vec::new() };
        Self { program, forward: Vec::new(), backward: Vec::new(), input, score }
    }

    /// One row of ones, of at most the input's size.
    pub fn ones(&self, columns: usize) -> Matrix {
        Matrix { rows: 1, columns, ..self.program.ones }
    }

    pub fn matrix(&mut self, rows: usize, columns: usize) -> Matrix {
        let matrix = Matrix { start: self.program.activations, rows, columns, ..self.program.ones };
        self.program.activations = matrix.span().end;
        matrix
    }

    pub fn node(&mut self, rows: usize, columns: usize) -> Node {
        Node { values: self.matrix(rows, columns), pull: self.matrix(rows, columns) }
    }

    /// Statements that write the same matrix add up.
    pub fn formula(&mut self, forward: &[(Matrix, Op)], backward: &[(Matrix, Op)]) {
        self.forward.extend(forward);
        self.backward.push(backward.into());
    }

    /// Weights, and their gradient.
    fn weights(&mut self, rows: usize, columns: usize, spread: f32) -> (Matrix, Matrix) {
        let weights = Matrix { array: Array::Weights, start: self.program.weights, rows, columns, transposed: false };
        self.program.weights = weights.span().end;
        self.program.spreads.push((weights.span(), spread));
        (weights, Matrix { array: Array::Gradients, ..weights })
    }

    /// `out += W x`, where the new weights keep the variance of `x` times `gain`.
    pub fn add_linear(&mut self, out: Node, x: Node, gain: f32) {
        let (w, gradient) = self.weights(out.values.rows, x.values.rows, (gain / x.values.rows as f32).sqrt());
        let backward = [(gradient, Op::Product(out.pull, x.values.t())), (x.pull, Op::Product(w.t(), out.pull))];
        self.formula(&[(out.values, Op::Product(w, x.values))], &backward);
    }

    /// `W x + b`, in so many `rows`.
    pub fn affine(&mut self, x: Node, rows: usize, gain: f32) -> Node {
        let (out, ones) = (self.node(rows, x.values.columns), self.ones(x.values.columns));
        self.add_linear(out, x, gain);
        let (b, gradient) = self.weights(rows, 1, 0.0);
        self.formula(&[(out.values, Op::Product(b, ones))], &[(gradient, Op::Product(out.pull, ones.t()))]);
        out
    }

    /// Adds the sum of the rows of `x` to the score.
    pub fn add_sum_to_score(&mut self, x: Node) {
        let (ones, score) = (self.ones(x.values.rows), self.score);
        self.formula(&[(score.values, Op::Product(ones, x.values))], &[(x.pull, Op::Product(ones.t(), score.pull))]);
    }

    pub fn finish(self) -> Program {
        let mut written = vec![self.score.values.start];
        let mut statement = |(out, op): (Matrix, Op)| {
            let adds = out.array == Array::Gradients || written.contains(&out.start);
            written.extend((!adds).then_some(out.start));
            Statement { out, op, adds }
        };
        let forward = self.forward.into_iter().map(&mut statement).collect();
        Program {
            forward,
            backward: self.backward.into_iter().rev().flatten().map(statement).collect(),
            ..self.program
        }
    }
}
