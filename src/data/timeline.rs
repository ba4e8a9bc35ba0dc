//! When each user took up what.

use std::ops::Range;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::matrix::{Cell, Entry, Sparse, contains};

/// With fewer distinct times than this, the times say nothing.
const FEWEST_TIMES: usize = 5;

/// Each user's rows, oldest first. An entry's value is its time in seconds from the span's `origin`.
#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub events: Sparse,
    pub span: Span,
}

/// The time that some rows cover, without the few that a wrong clock puts far outside it.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Span {
    pub origin: f64,
    pub now: f32,
    pub length: f32,
}

impl Span {
    pub fn offset(&self, seconds: f64) -> f32 {
        (seconds - self.origin) as f32
    }

    /// What a row from `time` still weighs, if rows halve in weight per `share` of the span.
    #[inline]
    pub fn decayed(&self, time: f32, share: f32) -> f32 {
        (-((self.now - time) / (share * self.length)).clamp(0.0, 60.0)).exp2()
    }
}

impl Timeline {
    /// `None` if the `times`, one for each of `cells`, are too much alike. Rows of one time keep their order.
    pub fn new(
        cells: &[Cell],
        times: &[f64],
        (users, items): (usize, usize),
        counts: impl Fn(&Cell) -> bool + Sync,
    ) -> Option<Self> {
        let mut sample: Vec<f64> = times.iter().copied().step_by(times.len().div_ceil(4096).max(1)).collect();
        sample.sort_by(f64::total_cmp);
        let span = Span { origin: *sample.get(sample.len() / 2)?, now: 0.0, length: 1.0 };
        sample.dedup();
        (sample.len() >= FEWEST_TIMES).then(|| {
            let counted = |rows| numbered(cells, rows).filter(|cell| counts(&cells[cell.value.to_bits() as usize]));
            let mut events = Sparse::group_ranges(users, items, cells.len(), counted);
            let time = |entry: &Entry| times[entry.value.to_bits() as usize];
            events.edit_rows(|row| {
                let mut timed: Vec<_> = row.iter().map(|entry| (time(entry), entry.index)).collect();
                timed.sort_by(|a, b| a.0.total_cmp(&b.0));
                for (entry, (time, index)) in row.iter_mut().zip(timed) {
                    *entry = Entry { index, value: span.offset(time) };
                }
                row.len()
            });
            Self::spanning(events, span.origin)
        })
    }

    fn spanning(events: Sparse, origin: f64) -> Self {
        let sample = sorted_times(&events);
        let quantile =
            |share: f32| sample.get((share * (sample.len().max(1) - 1) as f32) as usize).copied().unwrap_or(0.0);
        let (first, last) = (quantile(0.01), quantile(0.99));
        let times = events.entries().par_iter().with_min_len(1 << 16).map(|entry| entry.value);
        let now = times.filter(|&time| time <= last + (last - first) / 4.0).reduce(|| last, f32::max);
        Self { events, span: Span { origin, now, length: (now - first).max(1e-6) } }
    }

    pub fn filtered(&self, keep: impl Fn(Cell) -> bool + Sync) -> Self {
        Self::spanning(self.events.filtered(keep), self.span.origin)
    }

    /// With more events, whose values are their times, and only for the pairs of `history`.
    pub fn extended(&self, more: &[Cell], history: &Sparse) -> Self {
        let (users, items) = (history.rows(), history.columns());
        let more = Sparse::group(users, items, || more.iter().copied().filter(|cell| (cell.row as usize) < users));
        let events = Sparse::from_rows(users, items, self.events.len() + more.len(), |user, row| {
            let old = if user < self.events.rows() { self.events.row(user) } else { &[] };
            row.extend(old.iter().chain(more.row(user)).filter(|event| contains(history.row(user), event.index)));
            row.sort_by(|a, b| a.value.total_cmp(&b.value));
        });
        Self::spanning(events, self.span.origin)
    }

    /// The time after which about this `share` of the rows come.
    pub fn cut(&self, share: f32) -> f32 {
        let sample = sorted_times(&self.events);
        sample.get(((1.0 - share) * sample.len() as f32) as usize).copied().unwrap_or(self.span.now)
    }
}

/// Some of `cells`, each with its number among them in the place of its value.
pub(super) fn numbered(cells: &[Cell], rows: Range<usize>) -> impl Iterator<Item = Cell> {
    cells[rows.clone()].iter().zip(rows).map(|(cell, row)| Cell { value: f32::from_bits(row as u32), ..*cell })
}

/// The times of a sample of the events, oldest first.
fn sorted_times(events: &Sparse) -> Vec<f32> {
    let mut times: Vec<f32> = events.sample(1 << 16).map(|cell| cell.value).collect();
    times.sort_by(f32::total_cmp);
    times
}
