//! A gradient step on one rating, with error `e`, rate `g` and penalty `l`, old values on the right:
//!
//! ```text
//! b_u += g (e - l b_u)      p_u += g (e q_i - l p_u)
//! b_i += g (e - l b_i)      q_i += g (e p_u - l q_i)
//! ```

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::simd::{blend, dot, load, prefetch, row, store, width};
use crate::backend::problem::Step;
use crate::matrix::factors::{Factors, Scale};
use crate::matrix::{Cell, Chunk, Entry};

/// How many steps ahead rows are fetched.
pub const AHEAD: usize = 8;
/// Of each side, about so much is on its way to the cache.
const CHUNKS_AHEAD: usize = 128;

/// What a step needs of a row besides its vector.
#[derive(Clone, Copy, Default)]
#[repr(align(16))]
pub struct Tail {
    pub bias: f32,
    /// `1 - g l` for the bias, and for the vector.
    pub keep_bias: f32,
    pub keep: f32,
}

impl Tail {
    pub fn new(bias: f32, entries: usize, step: &Step) -> Self {
        let keep_bias = 1.0 - step.bias_rate * step.penalties.bias.share(entries);
        Self { bias, keep_bias, keep: 1.0 - step.rate * step.penalties.vector.share(entries) }
    }

    #[inline(always)]
    pub fn nudge(&mut self, by: f32) {
        self.bias = self.keep_bias * self.bias + by;
    }
}

/// Consecutive rows that one thread has to itself.
pub struct Band<'a> {
    pub vectors: &'a mut [Chunk],
    pub tails: &'a mut [Tail],
    pub width: usize,
}

impl Band<'_> {
    #[inline(always)]
    pub fn row<const W: usize>(&mut self, index: u32) -> (&mut [Chunk], &mut Tail) {
        let (index, width) = (index as usize, width::<W>(self.width));
        (&mut self.vectors[index * width..index * width + width], &mut self.tails[index])
    }

    #[inline(always)]
    pub fn prefetch<const W: usize>(&self, index: u32) {
        let width = width::<W>(self.width);
        prefetch(self.vectors, index as usize * width, width);
        prefetch(self.tails, index as usize, 1);
    }
}

/// Steps both sides for each cell in turn, and returns the squared error.
#[simd]
pub fn both<'a, S: Simd, const W: usize>(simd: S, cells: &[Cell], users: Band<'a>, items: Band<'a>, step: Step) -> f64 {
    let (mut rows, mut total) = (Bands::<S, W> { simd, users, items, step }, 0.0);
    let (pairs, last) = cells.as_chunks::<2>();
    // A tile's rows come from memory, so short rows, whose steps are quick, are fetched more steps ahead.
    let ahead = (CHUNKS_AHEAD / width::<W>(rows.users.width)).clamp(AHEAD, 8 * AHEAD) / 2;
    for (at, pair @ [first, second]) in pairs.iter().enumerate() {
        if first.meets(*second) {
            total += rows.in_turn(pair);
            continue;
        }
        // Both errors come first, so that the long chains of their dot products overlap.
        let (later, errors) = (pairs.get(at + ahead).unwrap_or(pair), [rows.error(first), rows.error(second)]);
        rows.step(first, errors[0], &later[0]);
        rows.step(second, errors[1], &later[1]);
        total += f64::from(errors[0] * errors[0] + errors[1] * errors[1]);
    }
    total + rows.in_turn(last)
}

struct Bands<'a, S, const W: usize> {
    simd: S,
    users: Band<'a>,
    items: Band<'a>,
    step: Step,
}

impl<S: Simd, const W: usize> Bands<'_, S, W> {
    #[inline(always)]
    fn error(&mut self, cell: &Cell) -> f32 {
        let ((p, user), (q, item)) = (self.users.row::<W>(cell.row), self.items.row::<W>(cell.column));
        cell.value - user.bias - item.bias - dot(self.simd, p, q)
    }

    #[inline(always)]
    fn in_turn(&mut self, cells: &[Cell]) -> f64 {
        let mut total = 0.0;
        for cell in cells {
            let error = self.error(cell);
            self.step(cell, error, cell);
            total += f64::from(error * error);
        }
        total
    }

    /// Steps the rows of `cell`, while those of `later` are fetched.
    #[inline(always)]
    fn step(&mut self, cell: &Cell, error: f32, later: &Cell) {
        self.users.prefetch::<W>(later.row);
        self.items.prefetch::<W>(later.column);
        let ((p, user), (q, item)) = (self.users.row::<W>(cell.row), self.items.row::<W>(cell.column));
        let (pull, keep_p, keep_q) = (self.step.rate * error, user.keep, item.keep);
        for (p, q) in p.iter_mut().zip(q) {
            let (old_p, old_q) = (load(self.simd, p), load(self.simd, q));
            store(old_q.mul_add(pull, old_p * keep_p), p);
            store(old_p.mul_add(pull, old_q * keep_q), q);
        }
        user.nudge(self.step.bias_rate * error);
        item.nudge(self.step.bias_rate * error);
    }
}

/// Steps one row through its entries with the other side fixed, and returns the squared error.
#[simd]
pub fn one<S: Simd, const W: usize>(
    simd: S,
    entries: &[Entry],
    (p, bias): (&mut [Chunk], &mut f32),
    other: &Factors,
    scale: Scale,
    step: &Step,
) -> f64 {
    let (mut tail, mut total) = (Tail::new(*bias, entries.len(), step), 0.0);
    let width = width::<W>(p.len());
    let p = &mut p[..width];
    for (at, entry) in entries.iter().enumerate() {
        if let Some(next) = entries.get(at + AHEAD) {
            prefetch(other.vectors.chunks(), next.index as usize * width, width);
        }
        let q = row::<W>(&other.vectors, entry.index);
        let error = scale.target(entry.value) - other.biases[entry.index as usize] - tail.bias - dot(simd, p, q);
        blend(simd, tail.keep, p, step.rate * error, q);
        tail.nudge(step.bias_rate * error);
        total += f64::from(error * error);
    }
    *bias = tail.bias;
    total
}
