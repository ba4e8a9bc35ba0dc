//! Small tables about a model's users or items: lists of ids, and ids with their titles.

use std::collections::HashMap;

use super::columns::{self, Key, Meaning, title_column};
use super::dialect::Sample;
use super::options::{Format, ReadOptions};
use super::records::Separator;
use super::rows::SAMPLE_ROWS;
use super::rows::{Collector, Outline, Rows};
use super::source::{Content, Input, Source};
use super::table::{Start, Table};
use crate::base::error::{Result, fail};
use crate::base::ids::Ids;
use crate::base::numbers::is_number;
use crate::base::runtime::Runtime;
use crate::matrix::factors::Side;

/// Reads a table of ids and titles, going by the names of its columns. Only the encoding of `options` applies.
///
/// [`Model::read_names`](crate::Model::read_names) also goes by which column has the model's ids.
pub fn read_names(
    input: impl Into<Input>,
    options: &ReadOptions,
    runtime: &Runtime,
) -> Result<HashMap<String, String>> {
    let key = Key { side: Side::Items, ids: &Ids::default(), name: None };
    Ok(IdList::read(input.into(), options, key, true, runtime)?.names())
}

/// Reads ids, one per line or from a table as for [`read_names`].
pub fn read_ids(input: impl Into<Input>, options: &ReadOptions, runtime: &Runtime) -> Result<Vec<String>> {
    let key = Key { side: Side::Items, ids: &Ids::default(), name: None };
    Ok(IdList::read(input.into(), options, key, false, runtime)?.ids())
}

/// Each row's id, as the model spells it, and its title.
pub struct IdList(Vec<(String, String)>);

impl IdList {
    pub fn read(input: Input, options: &ReadOptions, key: Key, titled: bool, runtime: &Runtime) -> Result<Self> {
        let options = ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() };
        runtime.install(|| {
            let mut rows = Vec::new();
            for source in input.open(&options) {
                let (mut table, is_spaced) = open(source?, key, titled)?;
                let mut cells = Cells(Vec::new());
                table.collect(&mut cells, &runtime.cancel)?;
                let (id, title) = match is_spaced {
                    true => (0, 1..usize::MAX),
                    false => choose_columns(table.outline, &cells.0, key)?,
                };
                for row in cells.0.into_iter().filter(|row| row.get(id).is_some_and(|id| !id.is_empty())) {
                    let spelling = key.ids.index(&row[id]).map_or(row[id].as_str(), |index| key.ids.name(index));
                    let words = row.get(title.start..title.end.min(row.len())).unwrap_or_default();
                    rows.push((spelling.to_owned(), words.join(" ")));
                }
            }
            Ok(Self(rows))
        })
    }

    pub fn ids(self) -> Vec<String> {
        self.0.into_iter().map(|(id, _)| id).collect()
    }

    pub fn names(self) -> HashMap<String, String> {
        self.0.into_iter().collect()
    }
}

/// The table, and whether it is an id and then a title in words.
pub(super) fn open(source: Source, key: Key, titled: bool) -> Result<(Table, bool)> {
    let Content::Text(text, Format::Table | Format::Libsvm | Format::Libffm) = &source.content else {
        return Ok((source.into_table(|text| (Sample::sniff(text), Start::Row(0)))?, false));
    };
    let mut sample = Sample::sniff(text.head());
    let is_known = |cell: &String| key.ids.index(cell).is_some();
    // An id alone on its line may hold spaces or commas.
    let lines = Sample::split(text.head(), Separator::Tab);
    let are_whole_ids = lines.width == 1 && lines.records.iter().any(|line| is_known(&line.cells[0]));
    if !titled && (sample.separator == Separator::Spaces || are_whole_ids) {
        sample = lines;
    }
    let is_spaced = sample.separator == Separator::Spaces;
    let start = if is_spaced { Start::Row(0) } else { start(&sample, key) };
    if !titled && sample.records.len() == 1 && sample.width > 1 && matches!(start, Start::Row(_)) {
        let cells = &sample.records[0].cells;
        if !is_known(&cells[0]) || cells[1..].iter().any(is_known) {
            fail!(Data, "{} has one line of several cells; give one id per line, or add a header", text.name.display());
        }
    }
    let mut table = source.into_table(|_| (sample, start))?;
    table.allow_any_width();
    Ok((table, is_spaced))
}

/// A header has neither ids nor numbers. It has a usual name, or stands above numbers.
fn start(sample: &Sample, key: Key) -> Start {
    let has_data = |cells: &[String]| cells.iter().any(|cell| key.ids.index(cell).is_some());
    let first_id = sample.records.iter().position(|record| has_data(&record.cells)).unwrap_or(usize::MAX);
    let is_name = |cell: &String| {
        let is_key = matches!(
            Meaning::of(cell),
            Meaning::User(_) | Meaning::Item(_) | Meaning::Id | Meaning::UnknownId | Meaning::Title(_)
        );
        is_key && !cell.contains(|c: char| c.is_ascii_digit())
            || Some(cell.as_str()) == key.name
            || sample.width > 1 && cell.is_empty()
    };
    let is_header = |cells: &[String]| {
        let filled = cells.iter().filter(|cell| !cell.is_empty()).count();
        filled + 1 >= sample.width && !cells.iter().any(|cell| is_number(cell)) && cells.iter().any(is_name)
    };
    let above = &sample.records[..sample.records.len().min(first_id).min(3)];
    let is_full = |&at: &usize| sample.width != 2 || above[at].cells.get(1).is_some_and(|cell| !cell.is_empty());
    match ((0..above.len()).filter(is_full).find(|&at| is_header(&above[at].cells)), columns::start(sample, &[])) {
        (Some(at), _) => Start::Header(at),
        (None, Start::Header(at)) if at < first_id => Start::Header(at),
        (None, _) => Start::Row(0),
    }
}

/// The column of the ids, and those of the title, judged on rows from all over the table.
pub(super) fn choose_columns(
    mut outline: Outline,
    rows: &[Vec<String>],
    key: Key,
) -> Result<(usize, std::ops::Range<usize>)> {
    let padded = |row: &Vec<String>| (0..outline.width).map(|at| row.get(at).cloned().unwrap_or_default()).collect();
    let sample = rows.iter().step_by(rows.len().div_ceil(20 * SAMPLE_ROWS).max(1)).map(padded).collect();
    outline.sample = sample;
    let id = key.column(&outline)?;
    Ok((id, title_column(&outline, id).map_or(0..0, |title| title..title + 1)))
}

pub(super) struct Cells(pub Vec<Vec<String>>);

impl Collector for Cells {
    type Part = Vec<Vec<String>>;

    fn parse(&self, rows: &mut impl Rows) -> Result<Self::Part> {
        let mut part = Vec::new();
        while rows.advance()? {
            part.push((0..rows.width()).map(|column| rows.text(column).to_owned()).collect());
        }
        Ok(part)
    }

    fn merge(&mut self, part: Self::Part) -> Result<()> {
        self.0.extend(part);
        Ok(())
    }
}
