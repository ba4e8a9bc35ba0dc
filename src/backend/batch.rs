//! A mini-batch of examples, and the two ways in which the devices find each feature's rows in it.

use std::mem::replace;
use std::ops::Range;

use rayon::prelude::*;

use crate::base::lazy::Lazy;
use crate::matrix::{Entry, Sparse};

/// The most slices in a batch.
const SLICES: usize = 8;

/// What a row should score, and how much its loss counts.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(crate) struct Label {
    pub value: f32,
    pub weight: f32,
}

impl From<f32> for Label {
    fn from(value: f32) -> Self {
        Self { value, weight: 1.0 }
    }
}

pub(crate) struct Batch {
    pub rows: Sparse,
    pub labels: Vec<Label>,
    columns: Lazy<Columns>,
    slices: Lazy<Slices>,
}

/// For a GPU: the batch by feature.
pub(crate) struct Columns {
    /// The features that occur, rising, and last the intercept.
    pub features: Vec<u32>,
    /// For each of those, the rows that have it.
    pub rows: Sparse,
}

/// For the CPU: some consecutive rows, which one thread takes from their weights to their summed gradients.
pub(crate) struct Slice {
    pub rows: Range<usize>,
    /// How many different features they have.
    pub features: usize,
}

/// The index of an entry's feature among those of its slice, and whether an earlier entry there has it too.
#[derive(Clone, Copy)]
pub(crate) struct Slot(u32);

impl Slot {
    #[inline(always)]
    pub fn index(self) -> usize {
        (self.0 >> 1) as usize
    }

    /// 0 for the first entry, which so replaces what the last batch left, and 1 for the others.
    #[inline(always)]
    pub fn keep(self) -> f32 {
        (self.0 & 1) as f32
    }
}

pub(crate) struct Slices {
    pub slices: Vec<Slice>,
    /// One for each entry of the batch.
    pub slots: Vec<Slot>,
    /// The features that occur, rising, each with how many rows have it.
    pub features: Vec<[u32; 2]>,
    /// For each of those, where its slices start in `places`, and where the last ends.
    pub starts: Vec<u32>,
    /// A slice, and the feature's index there.
    pub places: Vec<[u32; 2]>,
}

impl Batch {
    /// Cuts the examples numbered in `order` into batches of `size`.
    pub fn cut(examples: &Sparse, labels: &[impl Into<Label> + Copy + Sync], order: &[u32], size: usize) -> Vec<Self> {
        let batch = |members: &[u32]| Self {
            rows: examples.select(members),
            labels: members.iter().map(|&member| labels[member as usize].into()).collect(),
            columns: Lazy::default(),
            slices: Lazy::default(),
        };
        order.par_chunks(size).map(batch).collect()
    }

    pub fn columns(&self) -> &Columns {
        self.columns.get(|| {
            let (compact, mut features) = self.rows.compacted();
            let mut rows = compact.transposed();
            features.push(self.rows.columns() as u32);
            rows.push_row((0..self.labels.len() as u32).map(|index| Entry { index, value: 1.0 }));
            Columns { features, rows }
        })
    }

    /// Each has `fewest` rows at least, which must always be the same. The cuts do not depend on the threads.
    pub fn slices(&self, fewest: usize) -> &Slices {
        self.slices.get(|| {
            let (count, size) = (self.labels.len(), self.labels.len().div_ceil(SLICES).next_multiple_of(fewest));
            let (mut slices, mut slots, mut all) = (Vec::new(), Vec::with_capacity(self.rows.len()), Vec::new());
            for (first, number) in (0..count).step_by(size).zip(0..) {
                let rows = first..count.min(first + size);
                let (compact, features) =
                    self.rows.select(&Vec::from_iter(rows.start as u32..rows.end as u32)).compacted();
                let uses = features.iter().zip(compact.column_counts()).zip(0..);
                all.extend(uses.map(|((&feature, rows), index)| (feature, rows, [number, index])));
                let mut seen = vec![false; features.len()];
                let slot =
                    |entry: &Entry| Slot(entry.index << 1 | u32::from(replace(&mut seen[entry.index as usize], true)));
                slots.extend(compact.entries().iter().map(slot));
                slices.push(Slice { rows, features: features.len() });
            }
            all.sort_by_key(|place| place.0);
            let (mut features, mut starts) = (Vec::new(), vec![0]);
            for places in all.chunk_by(|a, b| a.0 == b.0) {
                features.push([places[0].0, places.iter().map(|place| place.1).sum()]);
                starts.push(starts[starts.len() - 1] + places.len() as u32);
            }
            Slices { slices, slots, features, starts, places: all.into_iter().map(|place| place.2).collect() }
        })
    }
}
