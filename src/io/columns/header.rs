//! Finds a table's header, below any title, and the index column that pandas and R put beside it.

use super::names::{Meaning, names_an_index, plain};
use super::values::Values;
use crate::base::numbers::{is_missing, is_number};
use crate::data::Moment;
use crate::io::dialect::{Record, Sample};
use crate::io::records::Separator;
use crate::io::rows::Outline;
use crate::io::table::Start;

/// The header, or else the first row. `given` has names that are known to be in the header.
pub fn start(sample: &Sample, given: &[String]) -> Start {
    let records = &sample.records;
    let is_title = |record: &Record| {
        let filled = || record.cells.iter().filter(|cell| !cell.is_empty());
        let misfit = record.cells.len() != sample.width || filled().count() < sample.width.min(2);
        misfit && !filled().skip(usize::from(filled().count() > 2)).any(|cell| is_number(cell))
            || record.cells[0].starts_with("# ")
    };
    let names_roles = |record: &Record| {
        let is_given = |cell: &&String| given.contains(cell) && !cell.is_empty();
        let mut roles: Vec<usize> = record.cells.iter().filter_map(|cell| Meaning::of(cell).role()).collect();
        roles.sort_unstable();
        roles.dedup();
        let named = roles.len().max(record.cells.iter().filter(is_given).count());
        let numbers = record.cells.iter().any(|cell| is_figure(cell));
        let is_prose = sample.separator == Separator::Spaces && record.cells.len() > sample.width;
        record.cells.len() + 1 >= sample.width && !is_prose && !numbers && named >= 2
    };
    if let Some(header) = records.iter().take(30).position(names_roles) {
        return Start::Header(header);
    }
    let first = records.iter().position(|record| !is_title(record)).unwrap_or(0);
    let Some((candidate, rows)) = records[first..].split_first() else { return Start::Row(0) };
    // Other names: words alone, above a column of numbers or dates. Or the 0, 1, 2 of a pandas frame beside its index.
    let numeric = |column: usize| {
        !rows.is_empty()
            && rows
                .iter()
                .take(20)
                .all(|row| row.cells.get(column).is_some_and(|cell| is_figure(cell) || is_missing(cell)))
    };
    let words = !candidate.cells.iter().any(|cell| is_figure(cell));
    let heads_numbers = candidate.cells.iter().enumerate().any(|(column, cell)| !is_missing(cell) && numeric(column));
    let counts_columns =
        candidate.cells[0].is_empty() && candidate.cells[1..].iter().zip(0..).all(|(cell, n)| *cell == n.to_string());
    let names_an_id = candidate.cells.iter().any(|cell| {
        let is_name = matches!(Meaning::of(cell), Meaning::User(_) | Meaning::Item(_)) && plain(cell).ends_with("id");
        is_name && !rows.iter().any(|row| row.cells.contains(cell))
    });
    if words && (heads_numbers || names_an_id) || counts_columns { Start::Header(first) } else { Start::Row(first) }
}

fn is_figure(cell: &str) -> bool {
    is_number(cell) || Moment::from_text(cell, None).is_some()
}

/// Whether a column holds only row numbers, as pandas and R save them.
pub fn is_index(outline: &Outline, column: usize) -> bool {
    outline.header.as_ref().is_some_and(|header| {
        let name = plain(&header[column]);
        header[..=column].iter().all(|name| names_an_index(name)) && (column == 0 || !name.is_empty())
            || name == "indexlevel0"
            || column == 0 && name == "x" && Values::of(outline, 0).count_rows()
    })
}
