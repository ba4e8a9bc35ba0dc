//! The machine without a head, for some rows: their scores, and the pull of their errors on their features.
//!
//! A row's context `U_f = (T_gf for each g)` is what a feature of field `f` meets in that row, so its gradient is
//! `sum e x U_f`, less its own share `e x^2 v_if`.

use std::ops::Range;

use fearless_simd::{f32x4, f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::backend::batch::Slot;
use crate::backend::cpu::simd::{blend, load, prefetch, row, store, width};
use crate::backend::fm::FmShape;
use crate::matrix::factors::Factors;
use crate::matrix::{Chunk, Dense, Entry, Sparse};

/// Rows ahead of the one at hand whose memory is asked for.
const AHEAD: usize = 3;

/// What scoring needs to know of a shape, beyond its sizes.
pub struct Tables {
    /// For each field, ones over a feature's vector for that field. With a head no feature meets itself, so all zero.
    pub masks: Dense,
    /// For each word of field 0's context, where it lies among the sums `T`. Padding is taken from a row of zeros.
    sources: Vec<[usize; 4]>,
}

impl Tables {
    pub fn new(shape: &FmShape) -> Self {
        let masks = Dense::from_rows(shape.fields, shape.columns(), |field, mask| {
            if shape.head.is_none() {
                mask[4 * shape.words * field..][..4 * shape.words].fill(1.0)
            }
        });
        let source = |word: usize| (word / shape.words).min(shape.fields) * 4 * masks.width() + word % shape.words;
        let sources = (0..masks.width()).map(|chunk| [0, 1, 2, 3].map(|word| source(4 * chunk + word))).collect();
        Self { masks, sources }
    }
}

/// Some rows, and the weights that score them.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub shape: &'a FmShape,
    pub tables: &'a Tables,
    pub weights: &'a Factors,
    pub rows: &'a Sparse,
}

impl View<'_> {
    #[inline(always)]
    pub fn linear(&self, entries: &[Entry]) -> f32 {
        let biases = &self.weights.biases;
        entries
            .iter()
            .fold(biases[self.shape.intercept()], |sum, entry| sum + entry.value * biases[entry.index as usize])
    }

    /// The numbers of a row's entries, and none past the last row.
    #[inline(always)]
    pub fn span(&self, row: usize) -> Range<usize> {
        self.rows.starts().get(row..row + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }
}

/// Summed over some rows, for each of their features.
#[derive(Default)]
pub struct Pulls {
    /// On its vectors, a row of chunks each.
    pub vectors: Vec<Chunk>,
    /// `sum e x` and `sum e x^2`.
    pub scalars: Vec<[f32; 2]>,
}

/// Scores the rows from `first` on, and leaves their contexts in `contexts`.
#[simd]
pub fn score<S: Simd, const W: usize>(simd: S, view: View, first: usize, contexts: &mut [Chunk], scores: &mut [f32]) {
    let View { shape: FmShape { fields, words, field_of, .. }, tables: Tables { masks, sources }, weights, rows } =
        view;
    let (fields, width) = (*fields, width::<W>(masks.width()));
    let mut sums = vec![Chunk::default(); if fields > 1 { (fields + 1) * width } else { 0 }];
    for (at, score) in scores.iter_mut().enumerate() {
        for entry in &rows.entries()[view.span(first + at + AHEAD)] {
            prefetch(weights.vectors.chunks(), entry.index as usize * width, width);
            prefetch(&weights.biases, entry.index as usize, 1);
        }
        let entries = rows.row(first + at);
        *score = view.linear(entries);
        if fields == 0 {
            continue;
        }
        let context = &mut contexts[at * fields * width..][..fields * width];
        let mut total = f32x16::splat(simd, 0.0);
        if fields == 1 {
            for (chunk, context) in context[..width].iter_mut().enumerate() {
                let mut sum = f32x16::splat(simd, 0.0);
                for entry in entries {
                    let term = load(simd, &row::<W>(&weights.vectors, entry.index)[chunk]) * entry.value;
                    total += term * sum;
                    sum += term;
                }
                store(sum, context);
            }
            *score += total.reduce_sum();
            continue;
        }
        for entry in entries {
            let field = field_of[entry.index as usize];
            let (v, mask) = (row::<W>(&weights.vectors, entry.index), row::<W>(masks, field));
            let mut own = f32x16::splat(simd, 0.0);
            for ((sum, v), mask) in sums[field as usize * width..][..width].iter_mut().zip(v).zip(mask) {
                let term = load(simd, v) * entry.value;
                own = (term * term).mul_add(load(simd, mask), own);
                store(load(simd, sum) + term, sum);
            }
            total -= own;
        }
        let all: &[[f32; 4]] = bytemuck::cast_slice(&sums);
        for (field, (context, sums)) in context.chunks_exact_mut(width).zip(sums.chunks_exact(width)).enumerate() {
            let (all, mut pairs) = (&all[field * words..], f32x16::splat(simd, 0.0));
            for ((context, sum), [a, b, c, d]) in context.iter_mut().zip(sums).zip(&sources[..width]) {
                let word = |at: &usize| f32x4::load_array_ref(simd, &all[*at]);
                let met = word(a).combine(word(b)).combine(word(c).combine(word(d)));
                pairs = load(simd, sum).mul_add(met, pairs);
                store(met, context);
            }
            total += pairs;
        }
        sums[..fields * width].iter_mut().for_each(|sum| store(f32x16::splat(simd, 0.0), sum));
        *score += total.reduce_sum() / 2.0;
    }
}

/// Adds the pull of the rows from `first` on, which have these `errors` and `contexts`.
#[simd]
pub fn scatter<S: Simd, const W: usize>(
    simd: S,
    view: View,
    first: usize,
    (contexts, errors): (&[Chunk], &[f32]),
    slots: &[Slot],
    pulls: &mut Pulls,
) {
    let (fields, width) = (view.shape.fields, width::<W>(view.tables.masks.width()));
    let (vectors, scalars) = (&mut pulls.vectors[..], &mut pulls.scalars[..]);
    for (at, error) in errors.iter().enumerate() {
        for slot in &slots[view.span(first + at + AHEAD)] {
            prefetch(vectors, slot.index() * width, width);
            prefetch(scalars, slot.index(), 1);
        }
        let context = &contexts[at * fields * width..][..fields * width];
        for (&Entry { index, value }, &slot) in view.rows.row(first + at).iter().zip(&slots[view.span(first + at)]) {
            let (slot, keep, weight) = (slot.index(), slot.keep(), error * value);
            scalars[slot] = [keep * scalars[slot][0] + weight, keep * scalars[slot][1] + weight * value];
            let field = if fields > 1 { view.shape.field_of[index as usize] as usize } else { 0 };
            blend(simd, keep, &mut vectors[slot * width..][..width], weight, &context[field * width..][..width]);
        }
    }
}
