//! What a column's first values could be.

use std::collections::HashSet;

use super::vocabulary::is_event;
use crate::base::numbers::{self, is_missing, is_number, truth};
use crate::data::Moment;
use crate::io::rows::Outline;

/// More distinct values than this are neither a rating scale nor types of event.
const FEW: usize = 50;

/// The cells of a column's sample that are not missing.
pub struct Values<'a> {
    cells: Vec<&'a str>,
    rows: usize,
}

impl<'a> Values<'a> {
    pub fn of(outline: &'a Outline, column: usize) -> Self {
        Self { cells: outline.column(column).filter(|cell| !is_missing(cell)).collect(), rows: outline.sample.len() }
    }

    pub fn is_empty(&self) -> bool {
        self.cells.is_empty()
    }

    pub fn are_mostly_missing(&self) -> bool {
        2 * self.cells.len() < self.rows
    }

    /// A broken cell or two do not change what a column is; reading will name them.
    fn mostly(&self, test: impl Fn(&str) -> bool) -> bool {
        let first = &self.cells[..self.cells.len().min(100)];
        2 * first.iter().filter(|cell| test(cell)).count() > first.len()
    }

    fn numbers(&self) -> impl Iterator<Item = f64> {
        self.cells.iter().filter_map(|cell| numbers::parse(cell, None).ok().flatten().or_else(|| truth(cell)))
    }

    fn distinct(&self) -> usize {
        self.cells.iter().collect::<HashSet<_>>().len()
    }

    pub fn are_distinct(&self) -> bool {
        self.distinct() == self.rows
    }

    pub fn are_numbers(&self) -> bool {
        self.mostly(|cell| is_number(cell) || truth(cell).is_some())
    }

    /// Dates, or the seconds to nanoseconds since 1970 of a day from 1980 to 2100.
    pub fn are_times(&self) -> bool {
        let is_epoch = Moment::is_epoch;
        self.mostly(|cell| match cell.parse::<f64>() {
            Ok(count) => is_epoch(count) && !cell.starts_with('0'),
            Err(_) => Moment::from_text(cell, None).is_some(),
        })
    }

    /// Whether they go 0, 1, 2 or 1, 2, 3, and so on.
    pub fn count_rows(&self) -> bool {
        self.rows > 2
            && self.are_distinct()
            && (0..2).any(|first| self.cells.iter().zip(first..).all(|(cell, n)| *cell == n.to_string()))
    }

    /// Anything but times and fractions.
    pub fn could_be_ids(&self) -> bool {
        let is_date = |cell: &str| !is_number(cell) && Moment::from_text(cell, None).is_some();
        let has_fractions = self.are_numbers() && self.numbers().any(|number| number.fract() != 0.0);
        !has_fractions && !self.mostly(is_date)
    }

    /// Numbers, unless they are times or years, or number the rows.
    pub fn could_be_values(&self) -> bool {
        let are_years = self.numbers().all(|number| number.fract() == 0.0 && (1850.0..2100.0).contains(&number));
        let are_row_numbers = self.count_rows() && self.rows > 10;
        self.are_numbers() && !(self.are_times() || are_years || are_row_numbers)
    }

    /// A few small numbers.
    pub fn are_a_scale(&self) -> bool {
        let small = self.numbers().filter(|number| number.abs() <= 10.0).count();
        self.are_numbers() && 100 * small >= 98 * self.cells.len() && self.distinct() <= FEW
    }

    pub fn could_be_events(&self) -> bool {
        !self.is_empty() && self.distinct() <= FEW
    }

    /// Words such as `view` and `purchase`.
    pub fn are_events(&self) -> bool {
        self.could_be_events() && self.mostly(is_event)
    }

    pub fn contain(&self, word: &str) -> bool {
        self.cells.iter().any(|cell| cell.eq_ignore_ascii_case(word))
    }
}
