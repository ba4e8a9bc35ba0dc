//! Runs a head's program on one thread, for a block of rows whose activations stay in its cache.

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;

use super::pairs::{Pulls, View};
use crate::backend::batch::Slot;
use crate::backend::heads::Head;
use crate::backend::heads::program::{Array, Dropout, Matrix, Op, Program, Statement};
use crate::matrix::CHUNK;

/// About the size of a core's own cache.
const CACHE: usize = 1 << 20;

/// For as many rows at once as suit the cache, and no more than `rows`.
pub fn program(head: &Head, rows: usize) -> Program {
    let fitting = (CACHE / (4 * head.program(1).activations)).clamp(32, 128);
    head.program((1 << fitting.ilog2()).min(rows.next_multiple_of(CHUNK)))
}

/// One thread's activations and gradients.
#[derive(Default)]
pub struct Workspace {
    activations: Vec<f32>,
    pub gradients: Vec<f32>,
}

/// One block of rows on its way through a head.
#[derive(Clone, Copy)]
pub struct Block<'a> {
    pub level: Level,
    pub program: &'a Program,
    pub weights: &'a [f32],
    pub dropout: Dropout,
    /// Where it starts among the rows, and how many it has.
    pub first: usize,
    pub count: usize,
}

impl Workspace {
    /// Each field's `sum x v` of a row becomes a column of the input. Returns the scores.
    pub fn forward(&mut self, block: Block, view: View) -> &mut [f32] {
        let Program { input, score, ones, forward, activations, .. } = block.program;
        if self.activations.is_empty() {
            self.activations.resize(*activations, 0.0);
            self.activations[ones.span()].fill(1.0);
        }
        let (stride, factors) = (input.values.columns, input.values.rows / view.shape.fields);
        self.activations[input.values.span()].fill(0.0);
        for (column, row) in (block.first..block.first + block.count).enumerate() {
            self.activations[score.values.start + column] = view.linear(view.rows.row(row));
            for entry in view.rows.row(row) {
                let start =
                    input.values.start + view.shape.field_of[entry.index as usize] as usize * factors * stride + column;
                let sums = self.activations[start..].iter_mut().step_by(stride);
                sums.zip(view.weights.vectors.row(entry.index as usize))
                    .take(factors)
                    .for_each(|(sum, v)| *sum += entry.value * v);
            }
        }
        forward.iter().for_each(|statement| self.run(block, statement));
        &mut self.activations[score.values.start..][..block.count]
    }

    /// Once the scores have become errors: adds to the gradients, and to the `pulls` on the features.
    pub fn backward(&mut self, block: Block, view: View, slots: &[Slot], pulls: &mut Pulls) {
        let Program { input, score, backward, .. } = block.program;
        self.activations[score.pull.span()].fill(0.0);
        self.activations.copy_within(score.values.start..score.values.start + block.count, score.pull.start);
        backward.iter().for_each(|statement| self.run(block, statement));
        let (stride, factors, length) =
            (input.pull.columns, input.pull.rows / view.shape.fields, CHUNK * view.tables.masks.width());
        let vectors: &mut [f32] = bytemuck::cast_slice_mut(&mut pulls.vectors);
        for (column, row) in (block.first..block.first + block.count).enumerate() {
            for (entry, &slot) in view.rows.row(row).iter().zip(&slots[view.span(row)]) {
                let (slot, keep) = (slot.index(), slot.keep());
                pulls.scalars[slot][0] =
                    keep * pulls.scalars[slot][0] + entry.value * self.activations[score.pull.start + column];
                let start =
                    input.pull.start + view.shape.field_of[entry.index as usize] as usize * factors * stride + column;
                let sums = vectors[slot * length..][..factors].iter_mut();
                sums.zip(self.activations[start..].iter().step_by(stride))
                    .for_each(|(sum, pull)| *sum = keep * *sum + entry.value * pull);
            }
        }
    }

    fn run(&mut self, block: Block, &Statement { out, op, adds }: &Statement) {
        let (before, target, after) = if out.array == Array::Gradients {
            (&self.activations[..], &mut self.gradients[out.span()], &[][..])
        } else {
            let (before, rest) = self.activations.split_at_mut(out.start);
            let (target, after) = rest.split_at_mut(out.span().len());
            (&*before, target, &*after)
        };
        // No statement reads the matrix that it writes, unless in place.
        let from =
            |start: usize| if start < before.len() { &before[start..] } else { &after[start - out.span().end..] };
        let numbers = |matrix: Matrix| match matrix.array {
            Array::Activations => &from(matrix.start)[..matrix.span().len()],
            _ => &block.weights[matrix.span()],
        };
        match op {
            Op::Product(left, right) => product((left, numbers(left)), (right, numbers(right)), target, adds),
            _ => dispatch!(block.level, simd => elementwise(simd, block, Statement { out, op, adds }, target, from)),
        }
    }
}

/// `target = left * right`, on top of what it holds if it `adds`.
fn product((left, a): (Matrix, &[f32]), (right, b): (Matrix, &[f32]), target: &mut [f32], adds: bool) {
    let (rows, depth, columns) = (left.rows, left.columns, right.columns);
    assert!(
        a.len() == rows * depth && b.len() == depth * columns && target.len() == rows * columns && right.rows == depth
    );
    let [[a_down, a_across], [b_down, b_across]] =
        [left, right].map(|matrix| matrix.strides().map(|stride| stride as isize));
    // SAFETY: each slice holds exactly its matrix, whose strides stay within it, and `target` is borrowed alone.
    unsafe {
        let (a, b, out) = (a.as_ptr(), b.as_ptr(), target.as_mut_ptr());
        matrixmultiply::sgemm(
            rows,
            depth,
            columns,
            1.0,
            a,
            a_down,
            a_across,
            b,
            b_down,
            b_across,
            f32::from(adds),
            out,
            columns as isize,
            1,
        );
    }
}

#[simd]
fn elementwise<'a, S: Simd>(
    _simd: S,
    block: Block,
    statement: Statement,
    target: &mut [f32],
    from: impl Fn(usize) -> &'a [f32],
) {
    let (Statement { out, op, adds }, scale) = (statement, block.dropout.scale());
    for (row, target) in target.chunks_exact_mut(out.columns).enumerate() {
        match op {
            Op::Pairs { left, right, inner, terms, scale } => {
                if !adds {
                    target.fill(0.0);
                }
                let (i, j) = (row / inner, row % inner);
                for t in 0..terms {
                    let (a, b) = (from(left.at(i, j, t)), from(right.at(i, j, t)));
                    target.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (a, b))| *sum += scale * a * b);
                }
            }
            Op::Activate(layer) => {
                let (key, threshold) = (block.dropout.key.with(layer).with(row as u32), block.dropout.threshold());
                for (column, x) in target.iter_mut().enumerate() {
                    let is_kept = (*x > 0.0) & (key.with((block.first + column) as u32).0 >= threshold);
                    *x = if is_kept { scale * *x } else { 0.0 };
                }
            }
            Op::Gate(values) => {
                let values = from(values.start + row * out.columns);
                target.iter_mut().zip(values).for_each(|(pull, &x)| *pull = if x > 0.0 { scale * *pull } else { 0.0 });
            }
            Op::Product(..) => unreachable!("a library does those"),
        }
    }
}
