//! A sparse matrix in compressed rows.

mod build;

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use rayon::prelude::*;

use build::ranges;

/// A value with both of its coordinates. In ratings, rows are users and columns are items.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Cell {
    pub row: u32,
    pub column: u32,
    pub value: f32,
}

impl Cell {
    /// Whether the two share a row or a column.
    #[inline(always)]
    pub fn meets(self, other: Self) -> bool {
        (self.row == other.row) | (self.column == other.column)
    }

    pub fn transposed(self) -> Self {
        Self { row: self.column, column: self.row, ..self }
    }
}

/// A value within a row.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    pub index: u32,
    pub value: f32,
}

/// Rows of entries, stored one after another.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Sparse {
    starts: Vec<usize>,
    entries: Vec<Entry>,
    columns: usize,
}

impl Sparse {
    /// A matrix with no rows yet.
    pub fn new(columns: usize) -> Self {
        Self { starts: vec![0], entries: Vec::new(), columns }
    }

    /// `None` unless every row lies within `entries` and every index within `columns`.
    pub fn from_parts(starts: Vec<usize>, entries: Vec<Entry>, columns: usize) -> Option<Self> {
        let spans = starts.first() == Some(&0) && starts.last() == Some(&entries.len()) && starts.is_sorted();
        let within = entries.par_chunks(1 << 16).all(|run| run.iter().all(|entry| (entry.index as usize) < columns));
        (spans && within).then_some(Self { starts, entries, columns })
    }

    pub fn rows(&self) -> usize {
        self.starts.len() - 1
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn starts(&self) -> &[usize] {
        &self.starts
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn entries_mut(&mut self) -> &mut [Entry] {
        &mut self.entries
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[Entry] {
        &self.entries[self.starts[row]..self.starts[row + 1]]
    }

    /// The value at a place, if the matrix has one there. The row must be sorted.
    pub fn get(&self, row: usize, column: u32) -> Option<f32> {
        self.position(row, column).map(|at| self.entries[at].value)
    }

    /// Changes a value, if the matrix has one at that place.
    pub fn set(&mut self, cell: Cell) {
        self.position(cell.row as usize, cell.column).into_iter().for_each(|at| self.entries[at].value = cell.value);
    }

    fn position(&self, row: usize, column: u32) -> Option<usize> {
        let entries = if row < self.rows() { self.row(row) } else { &[] };
        entries.binary_search_by_key(&column, |entry| entry.index).ok().map(|at| self.starts[row] + at)
    }

    pub fn push_row(&mut self, entries: impl IntoIterator<Item = Entry>) {
        self.entries.extend(entries);
        self.starts.push(self.entries.len());
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell> + '_ {
        self.cells_of(0..self.rows())
    }

    pub fn cells_of(&self, rows: Range<usize>) -> impl Iterator<Item = Cell> + '_ {
        rows.flat_map(|row| {
            self.row(row).iter().map(move |entry| Cell { row: row as u32, column: entry.index, value: entry.value })
        })
    }

    /// The rows that start within a range of the entries.
    pub fn rows_from(&self, entries: Range<usize>) -> Range<usize> {
        let first_from = |at| self.starts.partition_point(|&start| start < at);
        first_from(entries.start)..first_from(entries.end)
    }

    /// Up to `count` cells, evenly spaced.
    pub fn sample(&self, count: usize) -> impl Iterator<Item = Cell> + '_ {
        (0..self.len()).step_by(self.len().div_ceil(count).max(1)).map(|at| {
            let row = self.starts.partition_point(|&start| start <= at) - 1;
            Cell { row: row as u32, column: self.entries[at].index, value: self.entries[at].value }
        })
    }

    /// The same cells, each with the value 1.
    pub fn pattern(&self) -> Self {
        self.mapped(|_| 1.0)
    }

    /// The same cells in a larger matrix.
    pub fn padded(mut self, rows: usize, columns: usize) -> Self {
        self.starts.resize(rows + 1, self.entries.len());
        Self { columns, ..self }
    }

    /// The same rows over only the columns that have entries, and which those were.
    pub fn compacted(&self) -> (Self, Vec<u32>) {
        if 16 * self.len() >= self.columns {
            let used = Vec::from_iter((0..).zip(self.column_counts()).filter(|used| used.1 > 0).map(|used| used.0));
            return (self.with_columns(&used), used);
        }
        let mut used: Vec<u32> = self.entries.iter().map(|entry| entry.index).collect();
        used.sort_unstable();
        used.dedup();
        let placed =
            |entry: &Entry| Entry { index: used.partition_point(|&column| column < entry.index) as u32, ..*entry };
        (
            Self {
                starts: self.starts.clone(),
                entries: self.entries.iter().map(placed).collect(),
                columns: used.len(),
            },
            used,
        )
    }

    /// The same rows over only these columns, in this order.
    pub fn with_columns(&self, columns: &[u32]) -> Self {
        let mut places = vec![None; self.columns];
        columns.iter().zip(0..).for_each(|(&column, place)| places[column as usize] = Some(place));
        let placed = |entry: &Entry| Some(Entry { index: places[entry.index as usize]?, ..*entry });
        Self::from_rows(self.rows(), columns.len(), self.len(), |row, kept| {
            kept.extend(self.row(row).iter().filter_map(placed))
        })
    }

    pub fn row_counts(&self) -> Vec<u32> {
        self.starts.windows(2).map(|span| (span[1] - span[0]) as u32).collect()
    }

    pub fn column_counts(&self) -> Vec<u32> {
        let count = |range: Range<usize>| {
            let mut counts = vec![0; self.columns];
            self.entries[range].iter().for_each(|entry: &Entry| counts[entry.index as usize] += 1);
            counts
        };
        let add = |mut counts: Vec<u32>, more: Vec<u32>| {
            counts.iter_mut().zip(more).for_each(|(count, more)| *count += more);
            counts
        };
        ranges(self.len(), self.columns).map(count).reduce_with(add).unwrap_or_default()
    }

    /// Edits the rows in parallel. `edit` returns how many entries to keep from the front of the row.
    pub fn edit_rows(&mut self, edit: impl Fn(&mut [Entry]) -> usize + Sync) {
        let edit_part = |part: Part| -> Vec<usize> {
            let base = part.starts[0];
            part.starts.windows(2).map(|span| edit(&mut part.entries[span[0] - base..span[1] - base])).collect()
        };
        let parts = self.split_mut(8 * rayon::current_num_threads());
        let lengths: Vec<usize> = parts.into_par_iter().flat_map_iter(edit_part).collect();
        let mut end = 0;
        for (start, length) in self.starts.iter_mut().zip(lengths.into_iter().chain([0])) {
            if *start != end {
                self.entries.copy_within(*start..*start + length, end);
            }
            *start = end;
            end += length;
        }
        self.entries.truncate(end);
    }

    /// Cuts the rows into consecutive parts with about as many entries each.
    fn split_mut(&mut self, parts: usize) -> Vec<Part<'_>> {
        let (rows, total, starts) = (self.rows(), self.len(), &self.starts);
        let (mut first_row, mut rest) = (0, &mut self.entries[..]);
        let cut = |part| {
            let end = if part == parts { rows } else { starts.partition_point(|&start| start < total * part / parts) };
            let entries;
            (entries, rest) = std::mem::take(&mut rest).split_at_mut(starts[end] - starts[first_row]);
            let part = Part { starts: &starts[first_row..=end], entries };
            first_row = end;
            part
        };
        (1..=parts).map(cut).collect()
    }
}

struct Part<'a> {
    starts: &'a [usize],
    entries: &'a mut [Entry],
}

/// Whether a sorted row has an entry at `index`.
#[inline]
pub(crate) fn contains(row: &[Entry], index: u32) -> bool {
    row.binary_search_by_key(&index, |entry| entry.index).is_ok()
}

/// Sorts a row and adds up the entries of each feature. Returns the new length.
pub(crate) fn sort_and_sum(row: &mut [Entry]) -> usize {
    row.sort_by_key(|entry| entry.index);
    let mut kept = 0;
    for at in 0..row.len() {
        if kept > 0 && row[kept - 1].index == row[at].index {
            row[kept - 1].value += row[at].value;
        } else {
            row[kept] = row[at];
            kept += 1;
        }
    }
    kept
}
