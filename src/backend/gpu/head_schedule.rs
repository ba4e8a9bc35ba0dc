//! Compiles a head's statements for `shaders/head.wgsl`.
//!
//! A batch is too small to fill a card, so its time is the number of dispatches. Biases, activations and their gradients
//! are therefore fused into the statement before them, and independent statements share a dispatch.

use std::ops::Range;

use super::parameters::{Factor, HeadParams, Statement as FusedStatement};
use super::product::{count_tiles, estimate_tile_cost};
use super::tile::Tile;
use crate::backend::heads::program::{Array, Matrix, Op, Picked, Program, Statement};

/// An offset or a layer that a statement does not have.
const NONE: u32 = u32::MAX;
const STATEMENTS_PER_DISPATCH: usize = 4;
/// A product with fewer terms than this runs as an elementwise statement.
const MIN_TILED_TERMS: usize = 16;
/// The fewest terms of a gradient that go into one of its copies.
pub const MIN_PART_DEPTH: usize = 64;

/// The statements of one dispatch.
pub struct HeadDispatch {
    pub params: HeadParams,
    pub unit_count: usize,
    /// The mean cost of a unit.
    pub cost: usize,
}

/// Compiles statements of `program`, whose gradients have `gradient_copies` copies.
pub struct HeadCompiler<'a> {
    pub program: &'a Program,
    pub tile: Tile,
    pub gradient_copies: usize,
}

impl FusedStatement {
    fn has_epilogue(&self) -> bool {
        self.layer != NONE || self.gate != NONE
    }

    fn get_output_range(&self) -> Range<u32> {
        self.output..self.output + self.row_count * self.column_count
    }

    /// Returns the ranges of activations that the statement may read. Weights do not change during a pass.
    fn get_input_ranges(&self) -> Vec<Range<u32>> {
        let get_range = |factor: Factor| {
            let last = (self.row_count - 1) / self.inner_count * factor.outer_stride
                + (self.inner_count - 1) * factor.inner_stride
                + (self.column_count - 1) * factor.column_stride
                + (self.term_count - 1) * factor.term_stride;
            factor.start..factor.start + last + 1
        };
        let mut ranges = Vec::new();
        if self.term_count > 0 {
            ranges.extend([self.left, self.right].map(get_range));
        }
        if self.gate != NONE {
            ranges.push(self.gate..self.gate + self.row_count * self.column_count);
        }
        ranges
    }

    /// Whether the statement writes anything that `other` reads or writes.
    fn conflicts_with(&self, other: &Self) -> bool {
        let output = self.get_output_range();
        let mut ranges = other.get_input_ranges().into_iter().chain([other.get_output_range()]);
        ranges.any(|range| range.start < output.end && output.start < range.end)
    }
}

impl HeadCompiler<'_> {
    /// Appends the fused form of `statements` to `table`, and returns the dispatches that run them.
    pub fn compile(&self, statements: &[Statement], table: &mut Vec<FusedStatement>) -> Vec<HeadDispatch> {
        let mut dispatches = Vec::new();
        for level in group_independent(self.fuse(statements)) {
            let first_statement = table.len() as u32;
            let mut first_units = [NONE; STATEMENTS_PER_DISPATCH];
            let mut unit_count = 0;
            let mut total_cost = 0;
            for (statement, first_unit) in level.into_iter().zip(&mut first_units) {
                *first_unit = unit_count as u32;
                let (statement_units, cost) = self.measure_work(&statement);
                unit_count += statement_units;
                total_cost += statement_units * cost;
                table.push(FusedStatement { first_unit: *first_unit, ..statement });
            }
            let [_, second_unit, third_unit, fourth_unit] = first_units;
            let weight_count = self.program.weights as u32;
            let params = HeadParams {
                first_statement,
                second_unit,
                third_unit,
                fourth_unit,
                weight_count,
                ..Default::default()
            };
            dispatches.push(HeadDispatch { params, unit_count, cost: total_cost / unit_count });
        }
        dispatches
    }

    /// Returns the statement's number of workgroups, and the cost of each.
    fn measure_work(&self, statement: &FusedStatement) -> (usize, usize) {
        let row_count = statement.row_count as usize;
        let column_count = statement.column_count as usize;
        if statement.part_depth == 0 {
            let group_size = self.tile.group_size;
            return (
                (row_count * column_count).div_ceil(4 * group_size),
                group_size * (2 + statement.term_count as usize),
            );
        }
        let part_count = statement.term_count.div_ceil(statement.part_depth) as usize;
        let cost = estimate_tile_cost(self.tile, statement.part_depth as usize);
        (part_count * count_tiles(self.tile, row_count, column_count), cost)
    }

    fn get_offset(&self, matrix: Matrix) -> u32 {
        let array_offset = match matrix.array {
            Array::Activations => 0,
            Array::Weights => self.program.activations,
            Array::Gradients => self.program.activations + 2 * self.program.weights,
        };
        (array_offset + matrix.start) as u32
    }

    fn fuse(&self, statements: &[Statement]) -> Vec<FusedStatement> {
        let mut fused: Vec<FusedStatement> = Vec::new();
        for statement in statements {
            let next = self.translate(statement);
            let has_same_output =
                |last: &&mut FusedStatement| (last.output, last.row_count) == (next.output, next.row_count);
            match fused.last_mut().filter(has_same_output) {
                Some(last)
                    if next.term_count == 0 && !last.has_epilogue() && (last.bias == NONE || next.bias == NONE) =>
                {
                    last.bias = last.bias.min(next.bias);
                    last.layer = next.layer;
                    last.gate = next.gate;
                }
                _ => fused.push(next),
            }
        }
        fused
    }

    /// A bias, an activation or its gradient becomes a statement with no terms.
    fn translate(&self, &Statement { out, op, adds }: &Statement) -> FusedStatement {
        let is_gradient = out.array == Array::Gradients;
        let empty = FusedStatement {
            output: self.get_offset(out),
            row_count: out.rows as u32,
            column_count: out.columns as u32,
            inner_count: 1,
            scale: 1.0,
            accumulates: u32::from(adds && !is_gradient),
            bias: NONE,
            layer: NONE,
            gate: NONE,
            ..Default::default()
        };
        let is_ones = |matrix: Matrix| matrix.array == Array::Activations && matrix.start == self.program.ones.start;
        match op {
            Op::Activate(layer) => FusedStatement { layer, accumulates: 1, ..empty },
            Op::Gate(values) => FusedStatement { gate: self.get_offset(values), accumulates: 1, ..empty },
            Op::Product(bias, ones) if adds && bias.array == Array::Weights && bias.columns == 1 && is_ones(ones) => {
                FusedStatement { bias: self.get_offset(bias), ..empty }
            }
            Op::Product(left, right) => {
                let [outer_stride, left_term_stride] = left.strides().map(|stride| stride as u32);
                let [term_stride, column_stride] = right.strides().map(|stride| stride as u32);
                let part_depth = match left.columns {
                    ..MIN_TILED_TERMS => 0,
                    term_count if is_gradient => term_count.div_ceil(self.gradient_copies).max(MIN_PART_DEPTH),
                    term_count => term_count,
                };
                FusedStatement {
                    left: Factor {
                        start: self.get_offset(left),
                        outer_stride,
                        term_stride: left_term_stride,
                        ..Default::default()
                    },
                    right: Factor { start: self.get_offset(right), column_stride, term_stride, ..Default::default() },
                    term_count: left.columns as u32,
                    part_depth: part_depth as u32,
                    ..empty
                }
            }
            Op::Pairs { left, right, inner, terms, scale } => FusedStatement {
                left: translate_rows(left),
                right: translate_rows(right),
                inner_count: inner as u32,
                term_count: terms as u32,
                scale,
                ..empty
            },
        }
    }
}

fn translate_rows(rows: Picked) -> Factor {
    let [outer_stride, inner_stride, term_stride] = rows.steps.map(|step| step as u32);
    Factor { start: rows.start as u32, outer_stride, inner_stride, column_stride: 1, term_stride }
}

/// Puts each statement into the first dispatch that has capacity and follows every statement that it depends on.
fn group_independent(statements: Vec<FusedStatement>) -> Vec<Vec<FusedStatement>> {
    let mut levels: Vec<Vec<FusedStatement>> = Vec::new();
    for statement in statements {
        let is_dependency =
            |earlier: &FusedStatement| earlier.conflicts_with(&statement) || statement.conflicts_with(earlier);
        let earliest = levels.iter().rposition(|level| level.iter().any(is_dependency)).map_or(0, |level| level + 1);
        match levels[earliest..].iter_mut().find(|level| level.len() < STATEMENTS_PER_DISPATCH) {
            Some(level) => level.push(statement),
            None => levels.push(vec![statement]),
        }
    }
    levels
}
