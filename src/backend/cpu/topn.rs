//! Top-N, fused: scores stay in registers, and only those that reach a query's current threshold touch its heap.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use rayon::prelude::*;

use super::product::{ROWS, is_wide, tile};
use super::simd::load;
use crate::backend::packed::{Hit, PANEL, PackedItems, norm};
use crate::backend::search::{HitLists, Queries};
use crate::base::error::{Error, Result};
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Cancel;
use crate::matrix::{CHUNK, Chunk, Entry, contains};

/// Queries that share each panel while it is in L1.
const BATCH: usize = 16 * ROWS;

/// One query is shared among threads in parts of at least this many numbers.
const LEAST_SHARE: usize = 1 << 19;

pub struct TopN<'a> {
    pub level: Level,
    pub packed: &'a PackedItems,
}

struct Query<'a> {
    vector: &'a [f32],
    norm: f32,
    excluded: &'a [Entry],
    /// The best so far, as a heap with the worst of them on top.
    best: &'a mut [Hit],
}

impl Query<'_> {
    /// Out of line: it is rare, and the loop around it needs every register.
    #[inline(never)]
    fn offer(&mut self, scores: &[f32; CHUNK], mut lanes: u64, indices: &[u32]) {
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            lanes &= lanes - 1;
            let hit = Hit { index: indices[lane], score: scores[lane] };
            if hit.beats(self.best[0]) && hit.index != UNKNOWN && !contains(self.excluded, hit.index) {
                replace_worst(self.best, hit);
            }
        }
    }
}

fn replace_worst(heap: &mut [Hit], hit: Hit) {
    let mut at = 0;
    while let Some(&left) = heap.get(2 * at + 1) {
        let child = 2 * at + 1 + usize::from(heap.get(2 * at + 2).is_some_and(|&right| left.beats(right)));
        if !hit.beats(heap[child]) {
            break;
        }
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = hit;
}

impl TopN<'_> {
    /// Each thread takes every so-manyth panel, so that all of them start with long vectors.
    fn search_one(&self, vector: &[f32], excluded: &[Entry], list: &mut [Hit]) {
        let parts = (self.packed.panels.values().len() / LEAST_SHARE).clamp(1, rayon::current_num_threads());
        let search_part = |part| {
            let mut best = vec![Hit::NONE; list.len()];
            let mut query = [Query { vector, norm: norm(vector), excluded, best: &mut best }];
            dispatch!(self.level, simd => search(simd, self.packed, &mut query, (part, parts)));
            best
        };
        let hits =
            if parts == 1 { search_part(0) } else { (0..parts).into_par_iter().flat_map_iter(search_part).collect() };
        HitLists::fill_list(list, &hits);
    }

    pub fn search(&self, queries: Queries, list_length: usize, cancel: &Cancel) -> Result<HitLists> {
        let mut lists = HitLists::new(queries.excluded.len(), list_length);
        if let [excluded] = queries.excluded {
            self.search_one(queries.vectors.row(0), excluded, &mut lists.hits);
            return Ok(lists);
        }
        let batches = lists.hits.par_chunks_mut(BATCH * list_length).zip(queries.excluded.par_chunks(BATCH));
        batches.enumerate().try_for_each(|(batch, (heaps, excluded))| {
            cancel.check()?;
            heaps.fill(Hit::NONE);
            let vectors = (batch * BATCH..).map(|row| queries.vectors.row(row));
            let create_query = |((best, &excluded), vector)| Query { vector, norm: norm(vector), excluded, best };
            let mut batch: Vec<Query> =
                heaps.chunks_mut(list_length).zip(excluded).zip(vectors).map(create_query).collect();
            dispatch!(self.level, simd => search(simd, self.packed, &mut batch, (0, 1)));
            heaps.chunks_mut(list_length).for_each(Hit::sort);
            Ok::<_, Error>(())
        })?;
        Ok(lists)
    }
}

#[simd]
fn search<S: Simd>(simd: S, packed: &PackedItems, queries: &mut [Query], (part, parts): (usize, usize)) {
    let panels = packed.panels.chunks().chunks_exact((packed.factors + 1) * PANEL / CHUNK);
    let mut open = Vec::with_capacity(queries.len());
    for ((panel, indices), bound) in
        panels.zip(packed.indices.as_chunks::<PANEL>().0).zip(packed.bounds.iter()).skip(part).step_by(parts)
    {
        open.clear();
        open.extend(
            (0..queries.len()).filter(|&at| bound.bias + bound.norm * queries[at].norm >= queries[at].best[0].score),
        );
        for members in open.chunks(ROWS) {
            if members.len() == 1 {
                score::<S, 1, { PANEL / CHUNK }>(simd, queries, members, (panel, indices), 0);
            } else if is_wide::<S>() {
                score::<S, ROWS, { PANEL / CHUNK }>(simd, queries, members, (panel, indices), 0);
            } else {
                for column in 0..PANEL / CHUNK {
                    score::<S, ROWS, 1>(simd, queries, members, (panel, indices), column);
                }
            }
        }
    }
}

/// Scores `C` chunks of a panel for the queries numbered in `members`.
#[inline(always)]
fn score<S: Simd, const R: usize, const C: usize>(
    simd: S,
    queries: &mut [Query],
    members: &[usize],
    (panel, indices): (&[Chunk], &[u32]),
    column: usize,
) {
    let (biases, factors) = panel.split_at(PANEL / CHUNK);
    let mut start = [f32x16::splat(simd, 0.0); C];
    for (start, bias) in start.iter_mut().zip(&biases[column..]) {
        *start = load(simd, bias);
    }
    let left = std::array::from_fn(|row| queries[members[row.min(members.len() - 1)]].vector);
    let scores = tile(simd, left, (factors, PANEL / CHUNK), column, [start; R]);
    for (scores, &member) in scores.into_iter().zip(members) {
        let query = &mut queries[member];
        for (chunk, scores) in scores.into_iter().enumerate() {
            let lanes = scores.simd_ge(query.best[0].score).to_bitmask();
            if lanes != 0 {
                query.offer(scores.as_array(), lanes, &indices[(column + chunk) * CHUNK..]);
            }
        }
    }
}

#[simd]
pub fn at_least<S: Simd>(simd: S, values: &[f32], scales: Option<&[f32]>, threshold: f32) -> Vec<Hit> {
    let (mut hits, (runs, _)) = (Vec::with_capacity(1024), values.as_chunks::<CHUNK>());
    for (at, run) in runs.iter().enumerate() {
        let mut scores = f32x16::load_array_ref(simd, run);
        if let Some(scales) = scales {
            scores *= f32x16::load_array_ref(simd, &scales.as_chunks().0[at]);
        }
        let mut lanes = scores.simd_ge(threshold).to_bitmask();
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            hits.push(Hit { index: (at * CHUNK + lane) as u32, score: scores.as_array()[lane] });
            lanes &= lanes - 1;
        }
    }
    let hit = |at: usize| Hit { index: at as u32, score: scales.map_or(values[at], |scales| values[at] * scales[at]) };
    hits.extend((runs.len() * CHUNK..values.len()).map(hit).filter(|hit| hit.score >= threshold));
    hits
}
