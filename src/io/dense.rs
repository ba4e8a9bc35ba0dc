//! A dense matrix: a row per user and a column per item. Without labels, the ids are the numbers from 1.

use std::collections::HashSet;

use super::columns::Meaning;
use super::dialect::Sample;
use super::options::ReadOptions;
use super::rows::{Collector, Outline, Rows};
use super::table::{Start, Table};
use super::text::Text;
use crate::base::error::{Error, Result, fail, quoted};
use crate::base::numbers::{self, Missing, is_missing, is_number};
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::data::{Ratings, check_id, check_value};
use crate::matrix::Cell;

/// The ratings, and how they are laid out.
pub fn read(text: Text, options: &ReadOptions, runtime: &Runtime) -> Result<(Ratings, String)> {
    let missing = Missing::new(&options.missing);
    let is_word = |cell: &str| !is_number(cell) && !is_missing(cell) && !missing.has_text(cell);
    let sample = Sample::sniff(text.head());
    let rows: Vec<&[String]> = sample.records.iter().map(|record| &record.cells[..]).collect();
    let inner = rows.iter().skip(1).flat_map(|row| &row[1..]).filter(|&cell| !missing.has_text(cell));
    let largest = inner.filter_map(|cell| numbers::parse(cell, None).ok().flatten()).fold(0.0, f64::max);
    let has_header = rows.first().is_some_and(|first| {
        let words_below = rows[1..].iter().any(|row| is_word(&row[0]));
        first[1..].iter().any(|cell| is_word(cell))
            || is_word(&first[0]) && !words_below
            || is_numbered(&rows)
            || (first[0].is_empty() || is_word(&first[0]))
                && are_outsized(first[1..].iter().map(String::as_str), largest)
    });
    let mut table = Table::from_text(text, sample, if has_header { Start::Header(0) } else { Start::Row(0) });
    let outline = table.outline.clone();
    let corner = outline.header.as_ref().map(|header| &header[0]);
    let is_corner = |name: &String| {
        name.is_empty() || names_users(name) || outline.header.iter().flatten().skip(1).all(|name| is_number(name))
    };
    let labelled = outline.column(0).any(is_word)
        || corner.is_some_and(is_corner)
        || has_header && are_outsized(outline.column(0), largest);
    let first = usize::from(labelled);
    table.settle_decimal(options.decimal, first..outline.width, None);
    table.keep_empty_rows(!labelled);

    let mut ratings = Ratings::default();
    for column in first..outline.width {
        let id =
            outline.header.as_ref().map_or_else(|| (column + 1 - first).to_string(), |header| header[column].clone());
        check_id(&id).map_err(|problem| {
            Error::Data(format!("{}, the header of column {}: {problem}", outline.name, column + 1).into())
        })?;
        if ratings.ids.items.intern(&id) as usize != column - first {
            fail!(Data, "{}: two columns are called {}", outline.name, quoted(&id));
        }
    }
    let mut grid = Grid { outline: &outline, first, missing, ratings, rows: 0 };
    table.collect(&mut grid, &runtime.cancel)?;
    let labels = if labelled { "users in column 1" } else { "users numbered from 1" };
    Ok((grid.ratings, format!("a matrix {}, {labels}", outline.layout)))
}

fn names_users(name: &str) -> bool {
    matches!(Meaning::of(name), Meaning::User(_))
}

/// Whether an empty corner has whole-number labels along both edges, as a pivot table does: all different, and
/// either rising or too many to be ratings.
fn is_numbered(rows: &[&[String]]) -> bool {
    let are_labels = |cells: Vec<&String>| {
        distinct_numbers(cells.into_iter().map(String::as_str))
            .is_some_and(|numbers| numbers.is_sorted() || numbers.len() > 10)
    };
    let words_below = rows.len() > 1 && rows[1..].iter().all(|row| !row[0].is_empty() && !is_number(&row[0]));
    rows[0][0].is_empty()
        && are_labels(rows[0][1..].iter().collect())
        && (words_below || are_labels(rows[1..].iter().map(|row| &row[0]).collect()))
}

/// Whether the cells are distinct whole numbers that go far past the `largest` rating.
fn are_outsized<'a>(cells: impl Iterator<Item = &'a str>, largest: f64) -> bool {
    distinct_numbers(cells).into_iter().flatten().any(|number| number as f64 > (2.0 * largest).max(10.0))
}

/// `None` unless there are several, all whole and all different.
fn distinct_numbers<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Vec<u64>> {
    let numbers: Vec<u64> = cells.map(|cell| cell.parse().ok()).collect::<Option<_>>()?;
    (numbers.len() > 1 && numbers.iter().collect::<HashSet<_>>().len() == numbers.len()).then_some(numbers)
}

struct Grid<'a> {
    outline: &'a Outline,
    /// The first column of values.
    first: usize,
    missing: Missing<'a>,
    ratings: Ratings,
    rows: usize,
}

impl Collector for Grid<'_> {
    /// Each row's label, and the cells with their rows counted within the block.
    type Part = (Vec<Option<String>>, Vec<Cell>);

    fn parse(&self, rows: &mut impl Rows) -> Result<Self::Part> {
        let (mut labels, mut cells) = (Vec::new(), Vec::new());
        while rows.advance()? {
            // pandas can give the name of a pivot table's index a row of its own.
            if (1..rows.width()).all(|column| rows.text(column).is_empty()) && names_users(rows.text(0)) {
                continue;
            }
            for column in (self.first..self.outline.width).filter(|&column| !self.missing.has_text(rows.text(column))) {
                // NumPy saves a missing cell as nan.
                let rated = |number: &f64| !number.is_nan() && !self.missing.has_number(*number as f32);
                let value = rows.number(column).and_then(|number| number.filter(rated).map(check_value).transpose());
                let value =
                    value.map_err(|problem| self.outline.error(rows, column, message!("{problem}; see {Missing}")))?;
                cells.extend(value.map(|value| Cell {
                    row: labels.len() as u32,
                    column: (column - self.first) as u32,
                    value,
                }));
            }
            let label = (self.first > 0).then(|| check_id(rows.text(0)).map(str::to_owned));
            labels.push(label.transpose().map_err(|problem| self.outline.error(rows, 0, problem))?);
        }
        Ok((labels, cells))
    }

    fn merge(&mut self, (labels, cells): Self::Part) -> Result<()> {
        let mut user = |label: Option<String>| {
            self.rows += 1;
            self.ratings.ids.users.intern(&label.unwrap_or_else(|| self.rows.to_string()))
        };
        let users: Vec<u32> = labels.into_iter().map(&mut user).collect();
        self.ratings.reserve(cells.len())?;
        self.ratings.cells.extend(cells.iter().map(|cell| Cell { row: users[cell.row as usize], ..*cell }));
        Ok(())
    }
}
