//! Rows of user, item and value.

use rayon::prelude::*;

use super::catalogue::Tables;
use super::mapping::Mapping;
use super::origin::{Origin, Placed};
use super::timeline::{Span, Timeline};
use crate::base::error::{Error, Result, fail};
use crate::base::ids::{Ids, UNKNOWN};
use crate::base::limits::{MAX_ID_BYTES, MAX_VALUE};
use crate::base::random::Key;
use crate::base::runtime::Runtime;
use crate::matrix::factors::Sides;
use crate::matrix::{Cell, memory};

/// Ratings or clicks, in the order they came and in the users' own ids.
#[derive(Clone, Debug, Default)]
pub struct Ratings {
    pub(crate) ids: Sides<Ids>,
    pub(crate) cells: Vec<Cell>,
    /// Bare pairs have no values of their own; each counts 1.
    pub(crate) bare: bool,
    pub(crate) times: Times,
    pub(crate) origin: Origin,
    pub(crate) tables: Tables,
}

/// When each row happened. A time column that cannot be read is an error only where it is needed.
#[derive(Clone, Debug, Default)]
pub(crate) enum Times {
    #[default]
    Absent,
    Unreadable(String),
    Seconds(Vec<f64>),
}

impl Times {
    pub fn require(&self, purpose: &str) -> Result<&[f64]> {
        match self {
            Self::Seconds(seconds) => Ok(seconds),
            Self::Absent => fail!(Data, "{purpose} needs a time column; name it with {Columns} USER,ITEM,RATING,TIME"),
            Self::Unreadable(why) => fail!(Data, "{why} ({purpose} needs the times)"),
        }
    }
}

impl Ratings {
    /// Collects `(user, item, value)` rows.
    ///
    /// ```
    /// let ratings = gpumf::Ratings::from_rows([("ann", "Alien", 5.0), ("bob", "Alien", 2.0)])?;
    /// assert_eq!((ratings.users().len(), ratings.items().len()), (2, 1));
    /// # Ok::<(), gpumf::Error>(())
    /// ```
    pub fn from_rows<U: AsRef<str>, I: AsRef<str>>(rows: impl IntoIterator<Item = (U, I, f32)>) -> Result<Self> {
        let mut ratings = Self::default();
        for ((user, item, value), number) in rows.into_iter().zip(1usize..) {
            let at = |problem| Error::Data(format!("row {number}: {problem}").into());
            let (user, item) = (check_id(user.as_ref()).map_err(at)?, check_id(item.as_ref()).map_err(at)?);
            let value = check_value(value.into()).map_err(at)?;
            ratings.cells.push(Cell {
                row: ratings.ids.users.intern(user),
                column: ratings.ids.items.intern(item),
                value,
            });
        }
        Ok(ratings)
    }

    /// Collects bare `(user, item)` pairs: clicks to train on, or cells to predict.
    pub fn from_pairs<U: AsRef<str>, I: AsRef<str>>(pairs: impl IntoIterator<Item = (U, I)>) -> Result<Self> {
        Ok(Self { bare: true, ..Self::from_rows(pairs.into_iter().map(|(user, item)| (user, item, 1.0)))? })
    }

    /// These rows with tables about their users or items, for training or for an update.
    pub fn with_tables(self, tables: Tables) -> Self {
        Self { tables, ..self }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.cells.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    /// The distinct users.
    pub fn users(&self) -> &Ids {
        &self.ids.users
    }

    /// The distinct items.
    pub fn items(&self) -> &Ids {
        &self.ids.items
    }

    /// The user, item and value of a row. Panics if there is no such row.
    pub fn row(&self, index: usize) -> (&str, &str, f32) {
        let cell = self.cells[index];
        (self.ids.users.name(cell.row), self.ids.items.name(cell.column), cell.value)
    }

    /// Whether the rows have values of their own. Bare pairs count 1 each.
    pub fn has_values(&self) -> bool {
        !self.bare
    }

    /// Each row's time in seconds, if there is a readable time column.
    pub fn times(&self) -> Option<&[f64]> {
        self.times.require("").ok()
    }

    /// The given rows, with only the ids that they use unless those are indices.
    pub(crate) fn select(&self, rows: impl Iterator<Item = usize> + Clone) -> Self {
        let selected = rows.clone().map(|row| self.cells[row]);
        let (cells, ids) = if self.origin.is_numbered {
            (selected.collect(), self.ids.clone())
        } else {
            let (mapping, ids) = Mapping::compact(&self.ids, selected.clone());
            (selected.map(|cell| mapping.cell(cell)).collect(), ids)
        };
        let times = match &self.times {
            Times::Seconds(seconds) => Times::Seconds(rows.map(|row| seconds[row]).collect()),
            other => other.clone(),
        };
        Self {
            ids,
            cells,
            bare: self.bare,
            times,
            origin: Origin { files: Vec::new(), ..self.origin.clone() },
            tables: self.tables.clone(),
        }
    }

    /// The cells with the indices that `ids` gives them; ids that it lacks become unknown.
    pub(crate) fn cells_in(&self, ids: &Sides<Ids>) -> Vec<Cell> {
        let mapping = Mapping::translate(&self.ids, ids);
        let mut cells = memory::with_room(self.len());
        cells.par_extend(self.cells.par_iter().with_min_len(1 << 14).map(|&cell| mapping.cell(cell)));
        cells
    }

    /// The rows in time, if they have times that tell them apart. A return is no event.
    pub(crate) fn timeline(&self, implicit: bool) -> Option<Timeline> {
        Timeline::new(&self.cells, self.times()?, (self.users().len(), self.items().len()), |cell| {
            !implicit || cell.value > 0.0
        })
    }

    /// The rows in the numbering of `ids` with their times in `span` as values, oldest first. Without times they are
    /// of now, in the order they came. Unknown items and returns are left out.
    pub(crate) fn events_in(&self, ids: &Sides<Ids>, span: Span, implicit: bool) -> Vec<Cell> {
        let time = |row: usize| self.times().map_or(span.now, |times| span.offset(times[row]));
        let cells = self
            .cells_in(ids)
            .into_iter()
            .enumerate()
            .filter(|(_, cell)| cell.column != UNKNOWN && (!implicit || cell.value > 0.0));
        let mut events: Vec<Cell> = cells.map(|(row, cell)| Cell { value: time(row), ..cell }).collect();
        events.sort_by(|a, b| a.value.total_cmp(&b.value));
        events
    }

    /// Why the rows look like clicks, if they do.
    pub(crate) fn look_like_clicks(&self) -> Option<&'static str> {
        let first = self.cells.first()?.value;
        match () {
            _ if self.bare => Some("the data has no ratings"),
            _ if self.origin.counts => Some("the values are counts"),
            _ if self.len() > 1 && first > 0.0 && self.cells.iter().all(|cell| cell.value == first) => {
                Some("the values are all equal")
            }
            _ => None,
        }
    }

    /// The name of each file, and a number that is the same for the same rows in any order.
    pub(crate) fn fingerprints(&self) -> Vec<(&str, u64)> {
        let hashes =
            Sides::new(|side| self.ids[side].iter().map(|id| crc32fast::hash(id.as_bytes())).collect::<Vec<_>>());
        let hash = |row: usize| {
            let (cell, time) = (self.cells[row], self.times().map_or(0, |times| times[row].to_bits()));
            let pair = Key(hashes.users[cell.row as usize]).with(hashes.items[cell.column as usize]);
            let whole = pair.with(cell.value.to_bits()).with(time as u32).with((time >> 32) as u32);
            u64::from(pair.0) << 32 | u64::from(whole.0)
        };
        let files: Vec<(&str, usize)> = match &self.origin.files[..] {
            [] => vec![("the data", self.len())],
            files => files.iter().map(|(name, rows)| (name.as_str(), *rows)).collect(),
        };
        let mut end = 0;
        let fingerprint = |(name, rows)| {
            end += rows;
            (name, (end - rows..end).into_par_iter().map(hash).reduce(|| 0, u64::wrapping_add))
        };
        files.into_iter().map(fingerprint).collect()
    }

    /// Says which values lie outside `min..=max`, the range of the others.
    pub(crate) fn report_outliers(
        extremes: &[Placed],
        values: impl Iterator<Item = f32> + Clone,
        (min, max): (f32, f32),
        runtime: &Runtime,
    ) {
        let distance = |value: f32| (value - max).max(min - value);
        let outliers = || values.clone().filter(|&value| distance(value) > 0.0);
        let Some(farthest) = outliers().max_by(|&a, &b| distance(a).total_cmp(&distance(b))) else { return };
        let place = extremes
            .iter()
            .find(|extreme| extreme.0 == farthest)
            .map_or(String::new(), |extreme| format!(" at {}", extreme.1));
        let more = match outliers().count() - 1 {
            0 => String::new(),
            more => format!(", as do {more} more"),
        };
        runtime.notice(format!(
            "the rating {farthest}{place} is far outside {min} to {max}, and counts as the nearer end{more}"
        ));
    }
}

#[inline(always)]
pub(crate) fn check_id(id: &str) -> Result<&str, String> {
    match id.len() {
        0 => Err("the id is empty".into()),
        1..=MAX_ID_BYTES => Ok(id),
        bytes => Err(format!("the id has {bytes} bytes, and the limit is {MAX_ID_BYTES}")),
    }
}

#[inline(always)]
pub(crate) fn check_value(value: f64) -> Result<f32, String> {
    if (value as f32).abs() <= MAX_VALUE as f32 {
        Ok(value as f32)
    } else if value.is_finite() {
        Err(format!("{value:e} is past the limit of {MAX_VALUE:e}"))
    } else {
        Err(format!("{value} is not a finite number; fix the cell or leave it empty"))
    }
}
