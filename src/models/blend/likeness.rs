//! The cosines of the features of some ids with those of any other.

use crate::backend::cpu::Cpu;
use crate::backend::neighbours::Sums;
use crate::data::Catalogue;
use crate::matrix::{Chunk, Dense, Entry, Sparse};

/// A search follows so many of the heaviest features, and none that more ids than this have.
const SEARCHED_FEATURES: usize = 30;
const COMMON: usize = 2000;

/// For each feature, the ids that have it.
pub fn holders(catalogue: &Catalogue) -> Sparse {
    catalogue.rows.filtered(|cell| cell.value > 0.0).transposed()
}

/// The features of a few ids, as a small dense matrix with a row per feature and a column per id.
pub struct Likeness<'a> {
    catalogue: &'a Catalogue,
    /// For each feature, its row counted from 1.
    places: Sums,
    features: Vec<u32>,
    values: Dense,
}

impl<'a> Likeness<'a> {
    pub fn new(catalogue: &'a Catalogue, ids: &[u32]) -> Self {
        let entries =
            || ids.iter().enumerate().flat_map(|(at, &id)| catalogue.row(id).iter().map(move |entry| (at, entry)));
        let (mut places, mut features) = (Sums::default(), Vec::new());
        places.reset(catalogue.rows.columns(), 0);
        for (_, entry) in entries() {
            if places.get(entry.index) == 0.0 {
                features.push(entry.index);
                places.add(&[*entry], features.len() as f32, |_| 1.0);
            }
        }
        let mut values = Dense::zeros(features.len(), ids.len());
        entries().for_each(|(at, entry)| values.row_mut(places.get(entry.index) as usize - 1)[at] = entry.value);
        Self { catalogue, places, features, values }
    }

    /// Hands `each` the cosines of one of `others` after another.
    pub fn cosines(&self, others: &[u32], mut each: impl FnMut(usize, &[f32])) {
        let (mut shared, mut sums) = (Vec::new(), vec![Chunk::default(); self.values.width()]);
        let placed =
            |entry: &Entry| Some(Entry { index: (self.places.get(entry.index) as u32).checked_sub(1)?, ..*entry });
        for (at, &other) in others.iter().enumerate() {
            shared.clear();
            shared.extend(self.catalogue.row(other).iter().filter_map(placed));
            sums.fill(Chunk::default());
            Cpu::new().add_rows(&shared, &self.values, &mut sums);
            each(at, &bytemuck::cast_slice(&sums)[..self.values.columns()]);
        }
    }

    /// The sum of the ids' rows.
    pub fn profile(&self) -> impl Iterator<Item = Entry> {
        self.features.iter().enumerate().map(|(row, &index)| Entry { index, value: self.values.row(row).iter().sum() })
    }

    /// About the `n` of the `wanted` that share the most rare features with these.
    pub fn search(&self, holders: &Sparse, n: usize, wanted: impl Fn(u32) -> bool) -> impl Iterator<Item = u32> {
        let is_telling =
            |entry: &Entry| entry.value > 0.0 && (2..=COMMON).contains(&holders.row(entry.index as usize).len());
        let (mut features, mut sums) = (Vec::from_iter(self.profile().filter(is_telling)), Sums::default());
        features.sort_unstable_by(|a, b| b.value.total_cmp(&a.value).then(a.index.cmp(&b.index)));
        sums.set_to_sum(
            holders,
            features.iter().take(SEARCHED_FEATURES).map(|entry| (entry.index, entry.value)),
            |entry| entry.value,
        );
        sums.top(n, wanted).into_iter().map(|hit| hit.index)
    }
}
