//! Sums of sparse rows, and the largest of them: the kernel of every neighbour search.
//!
//! A thread adds into one dense row, which stays in its cache, so no matrix of all pairs is ever held. This runs on the
//! CPU on any device, since its writes are scattered.

use std::cell::RefCell;

use rayon::prelude::*;

use super::cpu::{Cpu, prefetch};
use super::packed::Hit;
use crate::base::error::Result;
use crate::base::limits::ensure_memory;
use crate::base::runtime::Cancel;
use crate::matrix::{Entry, Sparse};

/// Once the entries to add are this share of the columns, scanning all columns beats noting those that are touched.
const DENSE_SHARE: usize = 3;
/// Rows that a thread takes at once.
const BLOCK: usize = 32;
/// Cache lines of a later row that are fetched ahead.
const PREFETCHED: usize = 16;

/// A row of sums, which are never negative.
#[derive(Default)]
pub(crate) struct Sums {
    values: Vec<f32>,
    /// The columns that are not zero, unless the row `is_dense`, and then room for one more.
    touched: Vec<u32>,
    count: usize,
    is_dense: bool,
    columns: usize,
}

thread_local! {
    /// Zeroed rows, kept so that a request allocates nothing of the catalogue's size.
    static SPARE: RefCell<Vec<(Vec<f32>, Vec<u32>)>> = const { RefCell::new(Vec::new()) };
}

impl Drop for Sums {
    fn drop(&mut self) {
        if !self.values.is_empty() {
            self.clear();
            _ = SPARE.try_with(|spare| {
                spare.borrow_mut().push((std::mem::take(&mut self.values), std::mem::take(&mut self.touched)))
            });
        }
    }
}

impl Sums {
    fn clear(&mut self) {
        match self.is_dense {
            true => self.values[..self.columns].fill(0.0),
            false => self.touched[..self.count].iter().for_each(|&column| self.values[column as usize] = 0.0),
        }
        self.count = 0;
    }

    /// Starts again from zeros, for about so many `entries` in so many `columns`.
    pub fn reset(&mut self, columns: usize, entries: usize) {
        if self.values.is_empty() {
            (self.values, self.touched) = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        }
        self.clear();
        if self.values.len() < columns {
            self.values.resize(columns, 0.0);
            self.touched.resize(columns + 1, 0);
        }
        (self.columns, self.is_dense) = (columns, DENSE_SHARE * entries >= columns);
    }

    /// Adds `weight` times `value` of each entry. Both must be above 0.
    #[inline(always)]
    pub fn add(&mut self, entries: &[Entry], weight: f32, value: impl Fn(&Entry) -> f32) {
        let (values, touched) = (&mut self.values[..], &mut self.touched[..]);
        if self.is_dense {
            return entries.iter().for_each(|entry| values[entry.index as usize] += weight * value(entry));
        }
        let mut count = self.count;
        for entry in entries {
            // Whether a column is new is a coin toss, so it is noted without a branch.
            let sum = &mut values[entry.index as usize];
            touched[count] = entry.index;
            count += usize::from(*sum == 0.0);
            *sum = (*sum + weight * value(entry)).max(f32::MIN_POSITIVE);
        }
        self.count = count;
    }

    /// The weighted sum of some rows of `table`.
    pub fn set_to_sum(
        &mut self,
        table: &Sparse,
        rows: impl Iterator<Item = (u32, f32)> + Clone,
        value: impl Fn(&Entry) -> f32 + Copy,
    ) {
        self.reset(table.columns(), rows.clone().map(|(row, _)| table.row(row as usize).len()).sum());
        let mut later = rows.clone().skip(2);
        for (row, weight) in rows {
            if let Some(entries) = later.next().map(|(row, _)| table.row(row as usize)) {
                let lines = entries.as_chunks::<8>().0;
                prefetch(lines, 0, (lines.len() + 1).min(PREFETCHED));
            }
            self.add(table.row(row as usize), weight, value);
        }
    }

    #[inline]
    pub fn get(&self, column: u32) -> f32 {
        self.values[column as usize]
    }

    pub fn remove(&mut self, column: u32) {
        self.values[column as usize] = 0.0;
    }

    pub fn norm(&self) -> f32 {
        if !self.is_dense {
            return self.touched[..self.count].iter().map(|&column| self.get(column).powi(2)).sum::<f32>().sqrt();
        }
        let ((runs, rest), mut lanes) = (self.values[..self.columns].as_chunks::<16>(), [0.0; 16]);
        runs.iter().for_each(|run| lanes.iter_mut().zip(run).for_each(|(sum, x)| *sum += x * x));
        (lanes.iter().sum::<f32>() + rest.iter().map(|x| x * x).sum::<f32>()).sqrt()
    }

    /// The `n` columns with the highest sums, in no order, among those that are `wanted` and above 0.
    pub fn top(&self, n: usize, wanted: impl Fn(u32) -> bool) -> Vec<Hit> {
        self.top_scaled(n, None, wanted)
    }

    /// The same, with each sum multiplied by its column's scale.
    pub fn top_scaled(&self, n: usize, scales: Option<&[f32]>, wanted: impl Fn(u32) -> bool) -> Vec<Hit> {
        if !self.is_dense {
            return self.top_by(n, |column, sum| scales.map_or(sum, |scales| sum * scales[column]), wanted);
        }
        let (values, n) = (&self.values[..self.columns], n.min(self.columns));
        // A sample tells about where the best begin, so that few others are looked at.
        let stride = (n / 8).max(1);
        let mut sample: Vec<f32> = (0..values.len())
            .step_by(stride.max(values.len() / 512))
            .map(|at| scales.map_or(values[at], |scales| values[at] * scales[at]))
            .collect();
        let mut place = 3 * n * sample.len() / values.len() + 4;
        loop {
            let guess =
                if place < sample.len() { *sample.select_nth_unstable_by(place, |a, b| b.total_cmp(a)).1 } else { 0.0 };
            let mut best = Best::new(n);
            Cpu::new()
                .at_least(values, scales, guess.max(f32::MIN_POSITIVE))
                .into_iter()
                .for_each(|hit| best.offer(hit, &wanted));
            if best.keys.len() >= n || guess == 0.0 {
                return best.finish();
            }
            place *= 4;
        }
    }

    /// The same, by any `score` of a column and its sum.
    pub fn top_by(&self, n: usize, score: impl Fn(usize, f32) -> f32, wanted: impl Fn(u32) -> bool) -> Vec<Hit> {
        let mut best = Best::new(n.min(self.columns));
        let offer = |index: u32| best.offer(Hit { index, score: score(index as usize, self.get(index)) }, &wanted);
        match self.is_dense {
            true => (0..self.columns as u32).filter(|&column| self.get(column) > 0.0).for_each(offer),
            false => self.touched[..self.count].iter().copied().for_each(offer),
        }
        best.finish()
    }
}

/// The best `n` of some positive hits. It gathers several times as many, and then drops the others at once.
struct Best {
    /// The bits of the score, then those of the index inverted, so that a greater key is a better hit.
    keys: Vec<u64>,
    n: usize,
    threshold: f32,
}

impl Best {
    fn new(n: usize) -> Self {
        Self { keys: Vec::with_capacity((4 * n + 64).min(4096)), n, threshold: f32::MIN_POSITIVE }
    }

    #[inline(always)]
    fn offer(&mut self, hit: Hit, wanted: impl Fn(u32) -> bool) {
        if hit.score >= self.threshold && wanted(hit.index) {
            self.keys.push(u64::from(hit.score.to_bits()) << 32 | u64::from(!hit.index));
            if self.keys.len() >= 4 * self.n + 64 {
                self.prune();
            }
        }
    }

    fn prune(&mut self) {
        if self.keys.len() > self.n {
            let first_out = *self.keys.select_nth_unstable_by(self.n, |a, b| b.cmp(a)).1;
            self.threshold = f32::from_bits((first_out >> 32) as u32);
            self.keys.truncate(self.n);
        }
    }

    fn finish(mut self) -> Vec<Hit> {
        self.prune();
        self.keys
            .into_iter()
            .map(|key| Hit { index: !(key as u32), score: f32::from_bits((key >> 32) as u32) })
            .collect()
    }
}

/// How sums become a table: each row keeps the `n` best others, by `own[row] * sum * others[other]`.
pub(crate) struct Cut {
    pub own: Vec<f32>,
    pub others: Vec<f32>,
    pub n: usize,
}

/// A square table for each of `cuts`, from the sums that `fill` gives each row. The rows come out sorted by index.
pub(crate) fn search<const N: usize>(
    cuts: [Cut; N],
    fill: impl Fn(u32, &mut Sums) + Sync,
    cancel: &Cancel,
) -> Result<[Sparse; N]> {
    let rows = cuts[0].own.len();
    let empty = || std::array::from_fn(|_| Sparse::new(rows));
    let block = |sums: &mut Sums, first: usize| {
        cancel.check()?;
        let mut parts: [Sparse; N] = empty();
        for row in first..rows.min(first + BLOCK) {
            fill(row as u32, sums);
            sums.remove(row as u32);
            for (Cut { own, others, n }, part) in cuts.iter().zip(&mut parts) {
                let mut hits = sums.top_scaled(*n, Some(others), |_| true);
                hits.sort_unstable_by_key(|hit| hit.index);
                part.push_row(hits.iter().map(|hit| Entry { index: hit.index, value: own[row] * hit.score }));
            }
        }
        Ok(parts)
    };
    let mut tables = empty();
    // A wave at a time, so that the tables are held once and can be refused before they are too large.
    for wave in Vec::from_iter((0..rows).step_by(BLOCK)).chunks(2048) {
        let mut blocks = wave
            .par_iter()
            .with_max_len(1)
            .map_init(Sums::default, |sums, &first| block(sums, first))
            .collect::<Result<Vec<_>>>()?;
        ensure_memory(16 * blocks.iter().flatten().map(Sparse::len).sum::<usize>() as u128, "the table of neighbours")?;
        for (at, table) in tables.iter_mut().enumerate() {
            table.append(&Vec::from_iter(
                blocks.iter_mut().map(|parts| std::mem::replace(&mut parts[at], Sparse::new(0))),
            ));
        }
    }
    Ok(tables)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::matrix::Cell;

    proptest! {
        #![proptest_config(crate::testing::cases(100))]

        #[test]
        fn the_search_finds_the_largest_shared_counts(pairs in prop::collection::btree_set((0u32..20, 0u32..90), 0..300), n in 1usize..12) {
            let users = Sparse::group(20, 90, || pairs.iter().map(|&(row, column)| Cell { row, column, value: 1.0 }));
            let items = users.transposed();
            let fill = |item: u32, sums: &mut Sums| sums.set_to_sum(&users, items.row(item as usize).iter().map(|user| (user.index, 1.0)), |_| 1.0);
            let [table] = search([Cut { own: vec![1.0; 90], others: vec![1.0; 90], n }], fill, &Cancel::default()).unwrap();
            for item in 0..90 {
                let shared = |index| Hit { index, score: (0..20).filter(|&user| pairs.contains(&(user, item)) && pairs.contains(&(user, index))).count() as f32 };
                let mut expected = Hit::ranked(&Vec::from_iter((0..90).filter(|&other| other != item).map(shared).filter(|hit| hit.score > 0.0)));
                expected.truncate(n);
                let found = table.row(item as usize).iter().map(|entry| Hit { index: entry.index, score: entry.value });
                prop_assert_eq!(Hit::ranked(&Vec::from_iter(found)), expected);
            }
        }
    }
}
