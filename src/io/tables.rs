//! Reads the tables that describe users and items: an id, and then any columns.

use std::sync::Arc;

use rayon::prelude::*;

use super::columns::{Key, find, is_index, title_rank};
use super::options::ReadOptions;
use super::rows::Outline;
use super::side_table::{Cells, choose_columns, open};
use super::source::Input;
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::ids::Ids;
use crate::base::numbers::decimal_mark;
use crate::base::runtime::Runtime;
use crate::base::setting::Setting;
use crate::data::{Column, Ratings, Role, SideTable, Tables, check_id};
use crate::matrix::factors::{Side, Sides};

impl Ratings {
    /// Reads a table of these rows' users, of their items, or both, for [`Self::with_tables`].
    ///
    /// Of the `options`, the encoding, the decimal mark, the order of dates and the kinds of columns apply.
    pub fn read_tables(
        &self,
        users: Option<Input>,
        items: Option<Input>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Tables> {
        let name = |side: Side| self.origin.schema.as_ref()?.columns.get(side as usize).map(String::as_str);
        read_tables(
            Sides { users, items },
            Sides::new(|side| Key { side, ids: &self.ids[side], name: name(side) }),
            options,
            runtime,
        )
    }
}

impl ReadOptions {
    /// These options for the ratings. If `there_are` tables of users or items, the kinds of columns are meant for those.
    pub fn beside_tables(&self, there_are: bool) -> Self {
        let mut options = self.clone();
        let Self { categories, numbers, lists, ignore, .. } = &mut options;
        [categories, numbers, lists, ignore].into_iter().filter(|_| there_are).for_each(Vec::clear);
        options
    }

    /// The options that name columns, each with the role that it gives them.
    fn roles(&self) -> [(Setting, &[String], Option<Role>); 4] {
        [
            (Setting::Categories, &self.categories, Some(Role::Category)),
            (Setting::Numbers, &self.numbers, Some(Role::Number)),
            (Setting::Lists, &self.lists, Some(Role::List)),
            (Setting::Ignore, &self.ignore, None),
        ]
    }
}

pub fn read_tables(
    mut inputs: Sides<Option<Input>>,
    keys: Sides<Key>,
    options: &ReadOptions,
    runtime: &Runtime,
) -> Result<Tables> {
    runtime.install(|| {
        let mut outlines = Vec::new();
        let tables = Sides::try_new(|side| {
            let Some(input) = inputs[side].take() else { return Ok(None) };
            let (outline, rows) = read_cells(input, keys[side], options, runtime)?;
            outlines.push(outline.clone());
            side_table(&outline, &rows, keys[side], options, runtime).map(|table| Some(Arc::new(table)))
        })?;
        for (setting, names, _) in options.roles().into_iter().filter(|_| !outlines.is_empty()) {
            let found =
                |name| outlines.iter().map(|outline| find(outline, &setting.to_string(), name)).reduce(Result::or);
            names.iter().filter_map(|name| found(name)).try_for_each(|found| found.map(drop))?;
        }
        Ok(Tables(tables))
    })
}

fn read_cells(input: Input, key: Key, options: &ReadOptions, runtime: &Runtime) -> Result<(Outline, Vec<Vec<String>>)> {
    let (mut first, mut cells) = (None::<Outline>, Cells(Vec::new()));
    for source in input.open(&ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() }) {
        let (mut table, is_spaced) = open(source?, key, true)?;
        table.collect(&mut cells, &runtime.cancel)?;
        let mut outline = table.outline;
        if is_spaced {
            outline.width = 2;
            cells
                .0
                .iter_mut()
                .filter(|row| row.len() > 2)
                .for_each(|row| *row = vec![row[0].clone(), row[1..].join(" ")]);
        }
        let first = first.get_or_insert_with(|| outline.clone());
        if (&first.header, first.width) != (&outline.header, outline.width) {
            fail!(Data, "{} and {} have different columns", first.name, outline.name);
        }
    }
    Ok((first.unwrap_or_default(), cells.0))
}

fn side_table(
    outline: &Outline,
    rows: &[Vec<String>],
    key: Key,
    options: &ReadOptions,
    runtime: &Runtime,
) -> Result<SideTable> {
    let (id, title) = choose_columns(outline.clone(), rows, key)?;
    let (ids, rows) = distinct_rows(outline, rows, id, key.side, runtime)?;
    let given = |at: usize| {
        let has = |names: &[String]| names.iter().any(|name| find(outline, "", name).is_ok_and(|found| found == at));
        options.roles().into_iter().find(|role| has(role.1)).map(|role| role.2)
    };
    let column = |at: usize| {
        let (name, role) = (outline.name_or_position(at), given(at).flatten());
        let mut column = Column { name, role, dates: options.dates, ..Column::default() };
        column.codes = rows.iter().map(|row| column.values.intern(row.get(at).map_or("", String::as_str))).collect();
        Column { decimal: options.decimal.or_else(|| decimal_mark(column.values.iter().take(1000))), ..column }
    };
    let kept =
        (0..outline.width).into_par_iter().filter(|&at| at != id && !is_index(outline, at) && given(at) != Some(None));
    let title =
        title.into_iter().find(|&at| title_rank(outline.key(at)).is_some()).map(|at| outline.name_or_position(at));
    Ok(SideTable {
        name: outline.name.clone(),
        key: outline.key(id).into(),
        ids,
        columns: kept.map(column).collect(),
        title,
    })
}

/// The ids in a column, and a row for each.
fn distinct_rows<'a>(
    outline: &Outline,
    rows: &'a [Vec<String>],
    column: usize,
    side: Side,
    runtime: &Runtime,
) -> Result<(Ids, Vec<&'a [String]>)> {
    let (name, noun, mut ids, mut kept, mut repeats) = (&outline.name, side.noun(), Ids::default(), Vec::new(), 0);
    for (row, number) in rows.iter().zip(1..) {
        let Some(id) = row.get(column).filter(|id| !id.is_empty()) else { continue };
        if let Err(problem) = check_id(id) {
            fail!(Data, "{name}, row {number}: {problem}");
        }
        if row.iter().skip(outline.width).any(|cell| !cell.is_empty()) {
            fail!(
                Data,
                "{name}: the row of {} has more cells than the others; put quotes around a cell with a separator in it",
                quoted(id)
            );
        }
        match kept.get(ids.intern(id) as usize) {
            None => kept.push(&row[..]),
            Some(&first) if first == &row[..] => repeats += 1,
            Some(_) => fail!(
                Data,
                "{name}: the {noun} {} is repeated with different values; keep one row for each {noun}",
                quoted(id)
            ),
        }
    }
    if kept.is_empty() {
        fail!(Data, "{name} has no {noun}s");
    }
    if repeats > 0 {
        runtime.notice(format!("{name}: left out {}", counted(repeats, "repeated row")));
    }
    Ok((ids, kept))
}
