//! What a table says about each user or each item: its cells, and a sparse row of features with length 1.

use std::sync::Arc;

use rayon::prelude::*;

use super::coding::{Coding, MISSING, category};
use super::encoder::Encoder;
use super::examples::Column;
use super::roles::parts;
use crate::base::error::{Result, fail, quoted};
use crate::base::ids::Ids;
use crate::base::numbers::is_missing;
use crate::base::runtime::Runtime;
use crate::matrix::factors::Sides;
use crate::matrix::{Entry, Sparse};

/// A vector weighs as much as some twenty words do.
const VECTOR_WEIGHT: f32 = 20.0;

/// A table of users, one of items, or both, as they were read.
#[derive(Clone, Debug, Default)]
pub struct Tables(pub(crate) Sides<Option<Arc<SideTable>>>);

/// A row for each of some ids.
#[derive(Debug)]
pub(crate) struct SideTable {
    pub name: String,
    /// The name of the ids' column.
    pub key: String,
    pub ids: Ids,
    pub columns: Vec<Column>,
    /// The column that is named as titles, if any.
    pub title: Option<String>,
}

/// A row for each of a model's users, or of its items.
#[derive(Clone, Debug)]
pub(crate) struct Catalogue {
    pub key: String,
    pub title: Option<String>,
    /// All but the vectors, for titles and conditions. An id that no table had has empty cells.
    pub columns: Vec<Column>,
    pub encoder: Encoder,
    /// Each feature's inverse document frequency.
    pub rarities: Vec<f32>,
    pub rows: Sparse,
}

/// Why a column cannot tell one row from another or make two alike, if so.
fn uselessness(column: &Column, coding: &Coding) -> Option<&'static str> {
    let (values, filled) =
        (column.filled().count(), (0..column.codes.len()).filter(|&row| !is_missing(column.cell(row))).count());
    match coding {
        _ if values == 0 => Some("it is empty"),
        _ if values == 1 && filled == column.codes.len() => Some("it is all one value"),
        Coding::Category if values == filled && column.role.is_none() => Some("no two rows share a value"),
        _ => None,
    }
}

impl Catalogue {
    /// Fits the encoder to `table`, and says how each column is read. It has no rows yet.
    pub fn fit(table: &SideTable, runtime: &Runtime) -> Result<Self> {
        let silent = vec![0.0; table.ids.len()];
        let codings =
            table.columns.par_iter().map(|column| Coding::fit(column, &silent)).collect::<Result<Vec<_>>>()?;
        let (mut useful, mut reasons, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for (column, coding) in table.columns.iter().zip(codings) {
            columns.extend(
                (!matches!(coding, Coding::Vector(_)))
                    .then(|| Column { name: column.name.clone(), ..Column::default() }),
            );
            match uselessness(column, &coding) {
                Some(why) => reasons.push(format!("column {} gives no features, since {why}", quoted(&column.name))),
                None => useful.push((column, coding)),
            }
        }
        if useful.is_empty() {
            let why = if reasons.is_empty() { "it has only ids".into() } else { reasons.join("; ") };
            fail!(Data, "{} has nothing to learn from: {why}", table.name);
        }
        let is_text = |(column, coding): &&(&Column, Coding)| {
            *coding == Coding::Text && column.sample().all(|cell| cell.len() <= 200)
        };
        let title = table.title.clone().or_else(|| useful.iter().find(is_text).map(|(column, _)| column.name.clone()));
        let encoder = Encoder::with_codings(useful)?;
        encoder
            .describe()
            .into_iter()
            .chain(reasons)
            .for_each(|line| runtime.notice(format!("{}, {line}", table.name)));
        let rows = Sparse::new(encoder.features.len());
        Ok(Self { key: table.key.clone(), title, columns, encoder, rarities: Vec::new(), rows })
    }

    /// For `count` ids, with the rows of `table` at these `places`. Words and categories that the first table lacked
    /// give no features.
    pub fn with(&self, table: &SideTable, places: &[u32], count: usize) -> Result<Self> {
        let mut encoded = self.encoder.encode_columns(&table.columns)?.rows;
        let rarities = if self.rarities.is_empty() { self.rarities_in(&encoded) } else { self.rarities.clone() };
        let fields: Vec<usize> = self.encoder.feature_columns().collect();
        encoded.edit_rows(|row| self.weigh(row, &fields, &rarities));

        let mut sources = vec![None; count];
        places.iter().enumerate().for_each(|(row, &place)| sources[place as usize] = Some(row));
        let mut rows = Sparse::new(encoded.columns());
        for (id, source) in sources.iter().enumerate() {
            rows.push_row(source.map_or_else(|| self.row(id as u32), |row| encoded.row(row)).iter().copied());
        }
        let merged = |old: &Column| {
            let (new, mut column) =
                (Column::named(&table.columns, &old.name).ok(), Column { name: old.name.clone(), ..Column::default() });
            for (id, source) in sources.iter().enumerate() {
                let kept = || if id < old.codes.len() { old.cell(id) } else { "" };
                column.codes.push(column.values.intern(new.zip(*source).map_or_else(kept, |(new, row)| new.cell(row))));
            }
            column
        };
        let (key, title, encoder) = (self.key.clone(), self.title.clone(), self.encoder.clone());
        Ok(Self { key, title, columns: self.columns.par_iter().map(merged).collect(), encoder, rarities, rows })
    }

    /// An empty cell makes no two rows alike, so it gets 0.
    fn rarities_in(&self, encoded: &Sparse) -> Vec<f32> {
        let features = self.encoder.features.iter().zip(self.encoder.feature_columns()).zip(encoded.column_counts());
        let rarity = |((name, field), count): ((&str, usize), u32)| match self.encoder.columns[field].1 {
            _ if name.split_once(':').is_some_and(|(_, name)| name == MISSING) => 0.0,
            Coding::Vector(_) => VECTOR_WEIGHT,
            _ => 1.0 + ((1 + encoded.rows()) as f32 / (1 + count) as f32).ln(),
        };
        features.map(rarity).collect()
    }

    /// TF-IDF. Each column keeps only the root of its length, so that a long text does not drown a category.
    fn weigh(&self, row: &mut [Entry], fields: &[usize], rarities: &[f32]) -> usize {
        let length = |entries: &[Entry]| entries.iter().map(|entry| entry.value.powi(2)).sum::<f32>().sqrt().max(1e-20);
        let divide = |entries: &mut [Entry], by: f32| entries.iter_mut().for_each(|entry| entry.value /= by);
        for part in row.chunk_by_mut(|a, b| fields[a.index as usize] == fields[b.index as usize]) {
            let is_counted =
                matches!(self.encoder.columns[fields[part[0].index as usize]].1, Coding::List(_) | Coding::Text);
            part.iter_mut().for_each(|entry| {
                entry.value = rarities[entry.index as usize] * if is_counted { 1.0 } else { entry.value }
            });
            divide(part, length(part).sqrt());
        }
        divide(row, length(row));
        row.sort_by_key(|entry| entry.value == 0.0);
        row.partition_point(|entry| entry.value != 0.0)
    }

    /// An id's features. Those that joined the model after the last table have none.
    pub fn row(&self, id: u32) -> &[Entry] {
        if (id as usize) < self.rows.rows() { self.rows.row(id as usize) } else { &[] }
    }

    /// The features of these ids, in order.
    pub fn select(&self, ids: impl Iterator<Item = u32>) -> Sparse {
        let mut rows = Sparse::new(self.rows.columns());
        ids.for_each(|id| rows.push_row(self.row(id).iter().copied()));
        rows
    }

    pub fn titles(&self) -> Option<&Column> {
        Column::named(&self.columns, self.title.as_ref()?).ok()
    }

    /// For each id up to the last that has a row: whether a column has `wanted`, in any case, alone or in its list.
    pub fn matches(&self, name: &str, wanted: &str) -> Result<Vec<bool>> {
        let Ok(column) = Column::named(&self.columns, name) else {
            let names: Vec<String> = self.columns.iter().map(|column| quoted(&column.name)).collect();
            fail!(Usage, "{Where}: the table has no column {}; its columns are {}", quoted(name), names.join(", "));
        };
        let separator = self.encoder.columns.iter().find_map(|(name, coding)| match coding {
            Coding::List(separator) if *name == column.name => Some(*separator),
            _ => None,
        });
        let (plain, separator) = (|cell: &str| category(cell.trim()).to_lowercase(), separator.unwrap_or('|'));
        let wanted = plain(wanted);
        let has = |cell: &str| parts(cell, separator).chain([cell]).any(|part| plain(part) == wanted);
        let by_value: Vec<bool> = column.values.iter().map(has).collect();
        Ok(column.codes.iter().map(|&code| by_value[code as usize]).collect())
    }

    /// Whether a catalogue from a file can be used without further checks.
    pub fn is_sound(&self) -> bool {
        let is_whole = |column: &Column| {
            column.codes.len() == self.rows.rows()
                && column.codes.iter().all(|&code| (code as usize) < column.values.len())
        };
        self.columns.iter().all(is_whole)
            && self.rarities.len() == self.encoder.features.len()
            && self.rarities.iter().all(|rarity| (0.0..1e3).contains(rarity))
            && !self.encoder.columns.is_empty()
            && self.encoder.feature_columns().all(|field| field < self.encoder.columns.len())
            && self.rows.entries().iter().all(|entry| entry.value.abs() <= 1.001)
    }
}
