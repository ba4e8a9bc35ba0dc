//! The engine of the solvers that write both sides: it runs the diagonals of [`Tiles`] one after another.

use fearless_simd::dispatch;
use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Cpu;
use super::bpr::block as bpr_block;
use super::gradient::{self, Sums};
use super::predict;
use super::sgd::{Band, Tail, both};
use super::simd::specialize;
use super::tiles::Tiles;
use crate::backend::problem::{Engine, Pass, Problem, Step};
use crate::backend::search::HitLists;
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Side, Sides, Weights};
use crate::matrix::{Cell, Chunk, Dense, memory};

pub struct Tiled<'a> {
    cpu: Cpu,
    problem: Problem<'a>,
    tiles: Tiles,
    /// Weights, counts and held-out ratings, all by place.
    weights: Weights,
    counts: Sides<Vec<u32>>,
    valid: Vec<Cell>,
    /// Filled anew for each step size.
    tails: Sides<Vec<Tail>>,
}

/// A block of cells with the rows it may write.
struct Block<'a, T> {
    cells: &'a [Cell],
    users: Band<'a>,
    items: Band<'a>,
    /// What else belongs to this band of users.
    extra: &'a mut T,
    step: Step,
    /// Unique within a window.
    number: u32,
}

impl<'a> Tiled<'a> {
    pub fn new(cpu: Cpu, problem: Problem<'a>, weights: Weights) -> Self {
        let factors = weights.factors();
        // Placed first, so that the original is gone before the tiles take their memory.
        let placements = Tiles::place(&problem, factors);
        let placed = Sides::new(|side| weights[side].select(&placements[side].rows));
        drop(weights);
        let place = |side: Side, row: u32| placements[side].places.get(row as usize).copied().unwrap_or(UNKNOWN);
        let placed_cell =
            |cell: &Cell| Cell { row: place(Side::Users, cell.row), column: place(Side::Items, cell.column), ..*cell };
        let valid = problem.valid.iter().map(placed_cell).collect();
        let counts =
            Sides::new(|side| placements[side].rows.iter().map(|&row| problem.counts[side][row as usize]).collect());
        let tails = Sides::new(|side| memory::with_room(placed[side].rows()));
        Self { cpu, problem, tiles: Tiles::new(&problem, placements), weights: placed, counts, valid, tails }
    }

    /// Visits every block once, and adds up the losses. `extras` has an element per band of users.
    fn visit<T: Send>(
        &mut self,
        (step, epoch, cancel): (&Step, usize, &Cancel),
        extras: &mut [T],
        kernel: impl Fn(Block<T>) -> f64 + Sync,
    ) -> Result<f64> {
        let windows = self.tiles.grids.len();
        (0..windows)
            .map(|at| self.visit_window(at, (&step.in_window(at, windows), epoch, cancel), extras, &kernel))
            .sum()
    }

    fn visit_window<T: Send>(
        &mut self,
        window: usize,
        (step, epoch, cancel): (&Step, usize, &Cancel),
        extras: &mut [T],
        kernel: impl Fn(Block<T>) -> f64 + Sync,
    ) -> Result<f64> {
        let (count, width) = (self.tiles.placements.users.bands, self.weights.users.vectors.width());
        let tails = &mut self.tails;
        for side in Side::BOTH {
            let rows = self.weights[side].biases.par_iter().zip(&self.counts[side]).with_min_len(1 << 14);
            rows.map(|(&bias, &entries)| Tail::new(bias, entries as usize, step)).collect_into_vec(&mut tails[side]);
        }
        let mut diagonals: Vec<usize> = (0..count).collect();
        diagonals.shuffle(&mut self.problem.key.with(3).with(epoch as u32).rng());
        let mut loss = 0.0;
        for shift in diagonals {
            let rows = Sides::new(|side| self.tiles.placements[side].band_rows);
            let users = bands(self.weights.users.vectors.chunks_mut(), &mut tails.users, rows.users, width, count);
            let mut items = bands(self.weights.items.vectors.chunks_mut(), &mut tails.items, rows.items, width, count);
            items.rotate_left(shift);
            let blocks =
                (users, items, &self.tiles.grids[window], &mut *extras).into_par_iter().with_max_len(1).enumerate();
            let losses = blocks.map(|(band, (users, items, blocks, extra))| {
                cancel.check()?;
                let (cells, number) = (&blocks[(band + shift) % count], (shift * count + band) as u32);
                Ok(kernel(Block { cells, users, items, extra, step: *step, number }))
            });
            loss += losses.collect::<Vec<_>>().into_iter().sum::<Result<f64>>()?;
        }
        for side in Side::BOTH {
            let rows = self.weights[side].biases.par_iter_mut().zip(&tails[side]).with_min_len(1 << 14);
            rows.for_each(|(bias, tail)| *bias = tail.bias);
        }
        Ok(loss)
    }

    /// No other rating reads a user's row, so taking all users' steps at the end changes nothing.
    fn per_user(&mut self, step: &Step, epoch: usize, cancel: &Cancel) -> Result<f64> {
        let (level, biased, users) = (self.cpu.level, self.problem.biased, &self.weights.users.vectors);
        let (width, band_rows) = (users.width(), self.tiles.placements.users.band_rows);
        let (mut pulls, mut sums) = (Dense::zeros(users.rows(), users.columns()), vec![Sums::default(); users.rows()]);
        let mut pending: Vec<_> =
            pulls.chunks_mut().chunks_mut(band_rows * width).zip(sums.chunks_mut(band_rows)).collect();
        let loss = self.visit((step, epoch, cancel), &mut pending, |Block { cells, users, items, extra, step, .. }| {
            dispatch!(level, simd => gradient::defer(simd, cells, users, items, (extra.0, extra.1), step))
        })?;
        let (users, counts) = (&mut self.weights.users, &self.counts.users);
        users.vectors.par_rows_mut().zip(&mut users.biases).enumerate().for_each(|(user, row)| {
            let (pull, entries) = ((pulls.padded(user), sums[user]), counts[user] as usize);
            dispatch!(level, simd => gradient::descend(simd, row, pull, entries, step, biased));
        });
        Ok(loss)
    }
}

/// Cuts a side into exactly `count` bands, of which the last may be short or empty.
fn bands<'a>(
    vectors: &'a mut [Chunk],
    tails: &'a mut [Tail],
    rows: usize,
    width: usize,
    count: usize,
) -> Vec<Band<'a>> {
    let parts =
        vectors.chunks_mut(rows * width).zip(tails.chunks_mut(rows)).chain(std::iter::repeat_with(Default::default));
    parts.take(count).map(|(vectors, tails)| Band { vectors, tails, width }).collect()
}

impl Engine for Tiled<'_> {
    fn run(&mut self, pass: &Pass, epoch: usize, cancel: &Cancel) -> Result<f64> {
        let (level, nothing) = (self.cpu.level, &mut vec![(); self.tiles.placements.users.bands]);
        let key = self.problem.key.with(4).with(epoch as u32);
        match pass {
            Pass::Hogwild(step) => self.visit((step, epoch, cancel), nothing, |block| {
                specialize!(level, block.users.width, both(block.cells, block.users, block.items, block.step))
            }),
            Pass::Bpr(step) => self.visit((step, epoch, cancel), nothing, |block| {
                let key = key.with(block.number);
                specialize!(level, block.users.width, bpr_block(block.cells, block.users, block.items, block.step, key))
            }),
            Pass::PerUser(step) => self.per_user(step, epoch, cancel),
            _ => unreachable!("these run on rows"),
        }
    }

    fn validation_error(&mut self) -> Result<f64> {
        Ok(self
            .problem
            .scale
            .squared_error(&predict::scores(self.cpu.level, self.weights.as_ref(), &self.valid), &self.valid))
    }

    fn rank_items(&mut self, users: &[u32], list_length: usize, cancel: &Cancel) -> Result<HitLists> {
        let weights = self.weights()?;
        self.cpu.rank_items(&weights, self.problem.matrix, users, list_length, cancel)
    }

    fn weights(&mut self) -> Result<Weights> {
        Ok(Sides::new(|side| self.weights[side].select(&self.tiles.placements[side].places)))
    }

    fn restart(&mut self, weights: Weights) -> Result<()> {
        self.weights = Sides::new(|side| weights[side].select(&self.tiles.placements[side].rows));
        Ok(())
    }
}
