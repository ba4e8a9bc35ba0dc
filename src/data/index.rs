//! From rows to a matrix with one entry per pair.

use std::sync::atomic::{AtomicUsize, Ordering};

use rayon::prelude::*;

use super::ratings::{Ratings, Times};
use super::timeline::numbered;
use crate::base::choices::Order;
use crate::base::error::{Result, counted, fail};
use crate::base::ids::Ids;
use crate::base::limits::{MAX_VALUE, ensure_memory};
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::matrix::factors::Sides;
use crate::matrix::{Cell, Entry, Sparse};

/// Ratings as a matrix.
#[derive(Clone)]
pub(crate) struct Indexed {
    pub ids: Sides<Ids>,
    /// Users by items, each row sorted by item.
    pub matrix: Sparse,
    /// The same cells in file or time order, if that was asked for.
    pub sequence: Option<Vec<Cell>>,
}

impl Ratings {
    /// Leaves out the pairs whose clicks add up to 0 or less, as after a return. Also returns how many those are.
    pub(crate) fn netted(self) -> (Self, usize) {
        if self.cells.par_iter().with_min_len(1 << 16).all(|cell| cell.value > 0.0) {
            return (self, 0);
        }
        let (matrix, mut is_kept, mut dropped) = (self.by_pair(), vec![true; self.len()], 0);
        for pair in (0..matrix.rows()).flat_map(|row| matrix.row(row).chunk_by(|a, b| a.index == b.index)) {
            if pair.iter().map(|entry| f64::from(self.cells[number(entry)].value)).sum::<f64>() <= 0.0 {
                pair.iter().for_each(|entry| is_kept[number(entry)] = false);
                dropped += 1;
            }
        }
        if dropped == 0 { (self, 0) } else { (self.select((0..self.len()).filter(|&row| is_kept[row])), dropped) }
    }

    /// Says how many `pairs` came to nothing, and fails if no rows are `left`.
    pub(crate) fn report_netted(pairs: usize, left: usize, runtime: &Runtime) -> Result<()> {
        if pairs > 0 {
            runtime.notice(format!("left out {} with a total of 0 or less", counted(pairs, "pair")));
        }
        if left == 0 {
            fail!(Data, "the data has no rows with a value");
        }
        Ok(())
    }

    pub(crate) fn report_repeated(rows: usize, implicit: bool, runtime: &Runtime) {
        if rows > 0 {
            let fate = if implicit { "their values are summed" } else { "the latest rating of each pair is kept" };
            runtime.notice(format!("found {}; {fate}", counted(rows, "repeated pair")));
        }
    }

    pub(crate) fn check_suits(&self, implicit: bool) -> Result<()> {
        if !implicit && self.bare {
            fail!(
                Data,
                "the data has users and items but no ratings; for clicks train with {Implicit}, or name the rating with {Columns}"
            );
        }
        Ok(())
    }

    /// Checks that the rows suit the task, and leaves out the clicks that came to nothing.
    pub(crate) fn fit_for(self, implicit: bool, runtime: &Runtime) -> Result<Self> {
        self.check_suits(implicit)?;
        let (ratings, netted) = if implicit { self.netted() } else { (self, 0) };
        Self::report_netted(netted, ratings.len(), runtime).map(|()| ratings)
    }

    /// The rows as a matrix whose values are row numbers, with the rows of each pair side by side.
    pub(super) fn by_pair(&self) -> Sparse {
        let (users, items) = (self.users().len(), self.items().len());
        let mut matrix = Sparse::group_ranges(users, items, self.len(), |rows| numbered(&self.cells, rows));
        matrix.edit_rows(|row| {
            row.sort_unstable_by_key(|entry| u64::from(entry.index) << 32 | u64::from(entry.value.to_bits()));
            row.len()
        });
        matrix
    }

    /// Merges the rows of each pair: clicks add up, and of ratings the latest wins.
    pub(crate) fn index(self, implicit: bool, order: Order, runtime: &Runtime) -> Result<Indexed> {
        ensure_memory(8 * self.len() as u128, "indexing the data")?;
        let time = |entry: &Entry| self.times().map_or(0.0, |times| times[number(entry)]);
        let (mut matrix, conflicts) = (self.by_pair(), AtomicUsize::new(0));
        let value = |entry: &Entry| self.cells[number(entry)].value;
        let latest =
            |pair: &[Entry]| pair.iter().copied().max_by(|a, b| time(a).total_cmp(&time(b))).unwrap_or(pair[0]);

        let sequence = (order != Order::Shuffle).then(|| {
            let pairs = (0..matrix.rows()).flat_map(|row| matrix.row(row).chunk_by(|a, b| a.index == b.index));
            let mut rows: Vec<usize> = pairs.map(|pair| number(&latest(pair))).collect();
            rows.par_sort_unstable();
            if order == Order::Time {
                let times = self.times.require(&message!("{Order} time"))?;
                rows.par_sort_by(|&a, &b| times[a].total_cmp(&times[b]));
            }
            Ok(rows.into_iter().map(|row| self.cells[row]).collect())
        });
        let sequence = sequence.transpose()?;

        matrix.edit_rows(|row| {
            let (mut kept, mut start) = (0, 0);
            while let Some(pair) = row[start..].chunk_by(|a, b| a.index == b.index).next() {
                let merged = match pair {
                    [only] => value(only),
                    _ if implicit => {
                        pair.iter().map(|entry| f64::from(value(entry))).sum::<f64>().clamp(-MAX_VALUE, MAX_VALUE)
                            as f32
                    }
                    _ => {
                        conflicts.fetch_add(
                            pair.iter().any(|entry| value(entry) != value(&pair[0])).into(),
                            Ordering::Relaxed,
                        );
                        value(&latest(pair))
                    }
                };
                start += pair.len();
                row[kept] = Entry { index: pair[0].index, value: merged };
                kept += 1;
            }
            kept
        });
        if conflicts.into_inner() > 0 && matches!(self.times, Times::Unreadable(_)) {
            self.times.require("keeping the latest of a pair's ratings")?;
        }
        Self::report_repeated(self.len() - matrix.len(), implicit, runtime);
        Ok(Indexed { ids: self.ids, matrix, sequence })
    }
}

/// The row that an entry of [`Ratings::by_pair`] stands for.
pub(super) fn number(entry: &Entry) -> usize {
    entry.value.to_bits() as usize
}
