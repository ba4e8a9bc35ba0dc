//! Bayesian personalized ranking: a step on a seen item `i` against a sampled unseen item `j`.
//!
//! ```text
//! e = 1 / (1 + exp(b_i - b_j + p . (q_i - q_j)))
//! p += g (e (q_i - q_j) - l p)      q_i += g (e p - l q_i)      q_j += g (-e p - l q_j)
//! ```

use fearless_simd::{dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use super::Cpu;
use super::sgd::{AHEAD, Band, Tail};
use super::simd::{exp, load, log_loss, store, width};
use super::tiles::TILE;
use crate::backend::problem::{BPR_DRAWS, Step};
use crate::base::random::Key;
use crate::matrix::factors::Factors;
use crate::matrix::{Cell, Chunk, Entry};

/// A user, a seen item and an unseen one.
#[derive(Clone, Copy)]
struct Triple {
    user: u32,
    seen: u32,
    unseen: u32,
}

/// Steps through a block, drawing the unseen items from the same band, and returns the logistic loss.
#[simd]
pub fn block<S: Simd, const W: usize>(simd: S, cells: &[Cell], users: Band, items: Band, step: Step, key: Key) -> f64 {
    let (mut users, mut items, mut draws, mut loss) = (users, items, 0, 0.0);
    // For each item, which users of the current tile have it.
    let mut seen_by = vec![0u64; items.tails.len()];
    let (mut triples, mut chances) = (Vec::new(), Vec::new());
    let bit = |cell: &Cell| 1 << (cell.row as usize % TILE);
    for tile in cells.chunk_by(|a, b| a.row as usize / TILE == b.row as usize / TILE) {
        tile.iter().for_each(|cell| seen_by[cell.column as usize] |= bit(cell));
        triples.clear();
        for cell in tile {
            let mut drawn = (0..BPR_DRAWS).map(|_| {
                draws += 1;
                key.with(draws).below(seen_by.len())
            });
            if let Some(unseen) = drawn.find(|&item| seen_by[item] & bit(cell) == 0) {
                triples.push(Triple { user: cell.row, seen: cell.column, unseen: unseen as u32 });
            }
        }
        tile.iter().for_each(|cell| seen_by[cell.column as usize] = 0);
        chances.resize(triples.len(), 0.0);
        steps::<S, W>(simd, &triples, &mut users, &mut items, step, &mut chances);
        loss += log_loss(&chances);
    }
    loss
}

/// Leaves in `chances` how likely the model found each triple's order before its step.
#[inline(always)]
fn steps<S: Simd, const W: usize>(
    simd: S,
    triples: &[Triple],
    users: &mut Band,
    items: &mut Band,
    step: Step,
    chances: &mut [f32],
) {
    let width = width::<W>(users.width);
    for (at, (triple, chance)) in triples.iter().zip(chances).enumerate() {
        if let Some(next) = triples.get(at + AHEAD) {
            users.prefetch::<W>(next.user);
            items.prefetch::<W>(next.seen);
            items.prefetch::<W>(next.unseen);
        }
        let (i, j) = (triple.seen as usize, triple.unseen as usize);
        let (p, user) = users.row::<W>(triple.user);
        let Ok([q_i, q_j]) =
            items.vectors.get_disjoint_mut([i * width..i * width + width, j * width..j * width + width])
        else {
            unreachable!("an item is not both seen and unseen")
        };
        let mut sum = f32x16::splat(simd, 0.0);
        for chunk in 0..width {
            sum = (load(simd, &q_i[chunk]) - load(simd, &q_j[chunk])).mul_add(load(simd, &p[chunk]), sum);
        }
        let error = 1.0 / (1.0 + exp(items.tails[i].bias - items.tails[j].bias + sum.reduce_sum()));
        let (pull, keep_p, keep_q) = (step.rate * error, user.keep, items.tails[i].keep);
        for chunk in 0..width {
            let (old_p, old_i, old_j) = (load(simd, &p[chunk]), load(simd, &q_i[chunk]), load(simd, &q_j[chunk]));
            store((old_i - old_j).mul_add(pull, old_p * keep_p), &mut p[chunk]);
            store(old_p.mul_add(pull, old_i * keep_q), &mut q_i[chunk]);
            store(old_p.mul_add(-pull, old_j * keep_q), &mut q_j[chunk]);
        }
        items.tails[i].nudge(step.bias_rate * error);
        items.tails[j].nudge(-step.bias_rate * error);
        *chance = 1.0 - error;
    }
}

/// The vector of a new user with the sorted history `seen`: the same steps, on copies of the items.
pub(crate) fn fold_in(cpu: Cpu, items: &Factors, seen: &[Entry], step: Step, key: Key) -> Vec<Chunk> {
    const SWEEPS: u32 = 100;
    let width = items.vectors.width();
    let (mut p, mut pair) = (vec![Chunk::default(); width], Vec::new());
    for sweep in 0..SWEEPS {
        let step = Step { rate: step.rate * (1.0 - sweep as f32 / SWEEPS as f32), ..step };
        for entry in seen {
            let unseen = key.with(sweep).with(entry.index).below(items.rows());
            if seen.binary_search_by_key(&(unseen as u32), |entry| entry.index).is_ok() {
                continue;
            }
            let rows = [entry.index as usize, unseen];
            pair.clear();
            pair.extend(rows.iter().flat_map(|&row| items.vectors.padded(row)));
            let mut user = Band { vectors: &mut p, tails: &mut [Tail::new(0.0, 1, &step)], width };
            let mut pair =
                Band { vectors: &mut pair, tails: &mut rows.map(|row| Tail::new(items.biases[row], 1, &step)), width };
            let triple = [Triple { user: 0, seen: 0, unseen: 1 }];
            dispatch!(cpu.level, simd => steps::<_, 0>(simd, &triple, &mut user, &mut pair, step, &mut [0.0]));
        }
    }
    p
}
