//! Ways to make a sparse matrix on all threads. The result never depends on how many there are.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use rayon::prelude::*;

use super::{Cell, Entry, Sparse};
use crate::matrix::memory;

/// Entries that repay a task of their own.
const TASK: usize = 1 << 15;

/// Cuts `0..len` into a range for each thread, but few enough that each repays a table with so many `slots`.
pub fn ranges(len: usize, slots: usize) -> impl IndexedParallelIterator<Item = Range<usize>> + Clone {
    let parts = rayon::current_num_threads().min(len / slots.max(TASK)).max(1);
    (0..parts).into_par_iter().map(move |part| len * part / parts..len * (part + 1) / parts)
}

impl Sparse {
    /// Groups `cells` by row, keeping their order within each row.
    pub fn group<I: Iterator<Item = Cell>>(rows: usize, columns: usize, cells: impl Fn() -> I + Sync) -> Self {
        Self::group_ranges(rows, columns, 1, |_| cells())
    }

    /// The same for many cells, from a source of length `len` that can give those of any range.
    pub fn group_ranges<I: Iterator<Item = Cell>>(
        rows: usize,
        columns: usize,
        len: usize,
        cells: impl Fn(Range<usize>) -> I + Sync,
    ) -> Self {
        let count = |range| {
            let mut counts: Vec<usize> = memory::zeroed(rows);
            cells(range).for_each(|cell| counts[cell.row as usize] += 1);
            counts
        };
        // For each range, where its next cell of each row goes.
        let mut cursors: Vec<_> = ranges(len, rows).map(count).collect();
        let (mut starts, mut end) = (memory::with_room(rows + 1), 0);
        for row in 0..rows {
            starts.push(end);
            cursors.iter_mut().for_each(|cursor| end += std::mem::replace(&mut cursor[row], end));
        }
        starts.push(end);
        let mut entries: Vec<Entry> = memory::zeroed(end);
        let words: &mut [[u32; 2]] = bytemuck::cast_slice_mut(&mut entries);
        // SAFETY: an `AtomicU32` is laid out as a `u32`, and nothing else can reach these while they are borrowed.
        let shared = unsafe { &*(std::ptr::from_mut(words) as *const [[AtomicU32; 2]]) };
        ranges(len, rows).zip(cursors).for_each(|(range, mut cursor)| {
            cells(range).for_each(|cell| {
                let [index, value] = &shared[cursor[cell.row as usize]];
                index.store(cell.column, Ordering::Relaxed);
                value.store(cell.value.to_bits(), Ordering::Relaxed);
                cursor[cell.row as usize] += 1;
            })
        });
        Self { starts, entries, columns }
    }

    /// `fill` puts each row's entries into an empty vector. They come to about `len` in all.
    pub fn from_rows(rows: usize, columns: usize, len: usize, fill: impl Fn(usize, &mut Vec<Entry>) + Sync) -> Self {
        let per_task = (TASK * rows / len.max(1)).clamp(1, TASK);
        let block = |&first: &usize| {
            let (mut block, mut row) = (Self::with_room(columns, len.min(TASK)), Vec::new());
            for at in first..rows.min(first + per_task) {
                fill(at, &mut row);
                block.entries.append(&mut row);
                block.starts.push(block.len());
            }
            block
        };
        let mut matrix = Self::with_room(columns, len);
        // A wave at a time, so that the entries are held once.
        for wave in Vec::from_iter((0..rows).step_by(per_task)).chunks(16 * rayon::current_num_threads()) {
            matrix.append(&wave.par_iter().map(block).collect::<Vec<_>>());
        }
        matrix
    }

    fn with_room(columns: usize, len: usize) -> Self {
        Self { entries: memory::with_room(len), ..Self::new(columns) }
    }

    /// Adds the rows of `blocks`.
    pub fn append(&mut self, blocks: &[Self]) {
        let (old, mut end) = (self.len(), self.len());
        for block in blocks {
            self.starts.extend(block.starts[1..].iter().map(|start| end + start));
            end += block.len();
        }
        self.entries.par_extend(rayon::iter::repeat_n(Entry::default(), end - old).with_min_len(TASK));
        let mut rest = &mut self.entries[old..];
        let places: Vec<_> = blocks.iter().filter_map(|block| rest.split_off_mut(..block.len())).collect();
        places.into_par_iter().zip(blocks).for_each(|(place, block)| place.copy_from_slice(&block.entries));
    }

    /// A matrix of the same shape, from the cells of each row.
    fn rewritten(&self, rewrite: impl Fn(Cell) -> Option<f32> + Sync) -> Self {
        Self::from_rows(self.rows(), self.columns, self.len(), |row, entries| {
            let rewritten = |&Entry { index, value }: &Entry| {
                rewrite(Cell { row: row as u32, column: index, value }).map(|value| Entry { index, value })
            };
            entries.extend(self.row(row).iter().filter_map(rewritten));
        })
    }

    /// The same cells with other values.
    pub fn mapped(&self, value: impl Fn(Cell) -> f32 + Sync) -> Self {
        self.rewritten(|cell| Some(value(cell)))
    }

    /// A matrix of the same shape with the cells that pass `keep`.
    pub fn filtered(&self, keep: impl Fn(Cell) -> bool + Sync) -> Self {
        self.rewritten(|cell| keep(cell).then_some(cell.value))
    }

    /// The given rows, in the given order.
    pub fn select(&self, rows: &[u32]) -> Self {
        let len = rows.iter().map(|&row| self.row(row as usize).len()).sum();
        Self::from_rows(rows.len(), self.columns, len, |at, entries| entries.extend(self.row(rows[at] as usize)))
    }

    /// Its own rows where `is_own`, and elsewhere those of `old`, which may have fewer.
    pub fn or_rows_of(&self, old: &Self, is_own: impl Fn(u32) -> bool + Sync) -> Self {
        Self::from_rows(self.rows(), self.columns, self.len() + old.len(), |row, entries| {
            entries.extend(if row >= old.rows() || is_own(row as u32) { self.row(row) } else { old.row(row) })
        })
    }

    /// The rows of the result are sorted by index.
    pub fn transposed(&self) -> Self {
        let cells = |range| self.cells_of(self.rows_from(range)).map(Cell::transposed);
        Self::group_ranges(self.columns, self.rows(), self.len(), cells)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Key;

    #[test]
    fn any_number_of_threads_builds_what_a_stable_sort_does() {
        for (threads, rows, len) in [(1, 5, 0), (3, 700, 200_000), (7, 40_000, 300_000), (4, 1, 140_000)] {
            let cell = |at| Cell { row: Key(at).with(0).below(rows) as u32, column: at % 999, value: at as f32 };
            let cells: Vec<Cell> = (0..len).map(cell).collect();
            let mut sorted = cells.clone();
            sorted.sort_by_key(|cell| cell.row);
            rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
                let matrix = Sparse::group_ranges(rows, 999, cells.len(), |range| cells[range].iter().copied());
                assert!(matrix.cells().eq(sorted.iter().copied()));
                let is_kept = |cell: &Cell| cell.column < 300;
                assert!(matrix.filtered(|cell| is_kept(&cell)).cells().eq(sorted.iter().copied().filter(is_kept)));
                sorted.sort_by_key(|cell| cell.column);
                assert!(matrix.transposed().cells().map(Cell::transposed).eq(sorted.iter().copied()));
                assert_eq!(matrix.column_counts(), matrix.transposed().row_counts());
            });
        }
    }
}
