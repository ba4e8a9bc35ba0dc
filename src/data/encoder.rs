//! Turns examples into numbered features. It is fitted to the training rows and saved with the model.

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::coding::Coding;
use super::examples::{Column, Examples, Features};
use crate::base::error::{Result, fail, quoted};
use crate::base::ids::Ids;
use crate::matrix::{Entry, Sparse, sort_and_sum};

/// Distinct values that one thread turns into features at a time.
const BLOCK: usize = 1 << 14;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Encoder {
    /// The name of the label column.
    pub target: Option<String>,
    /// Empty for libsvm and libffm.
    pub columns: Vec<(String, Coding)>,
    /// Each feature as `field:value`, in order of field. Fields count from 0 here, except in a libffm file.
    #[serde(skip)]
    pub features: Ids,
    /// For libsvm and libffm: the largest magnitude of each feature, which it is divided by.
    #[serde(skip)]
    pub sizes: Vec<f32>,
}

pub(crate) struct Encoded {
    /// Each row sorted by feature.
    pub rows: Sparse,
    /// Rows with a value that has no feature, and so adds nothing.
    pub unknown_rows: usize,
}

/// The values of a column, in blocks.
fn blocks(column: &Column) -> impl IndexedParallelIterator<Item = impl Iterator<Item = &str>> {
    let count = column.values.len() as u32;
    (0..count)
        .into_par_iter()
        .step_by(BLOCK)
        .map(move |first| (first..count).take(BLOCK).map(|code| column.values.name(code)))
}

/// The features that a column has, in order of first appearance.
fn names(column: &Column, coding: &Coding) -> Result<Ids> {
    let parts = blocks(column).map(|mut values| {
        let mut names = Ids::default();
        values.try_for_each(|value| coding.features(column, value, |name, _| _ = names.intern(name))).map(|()| names)
    });
    let parts = parts.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
    Ok(parts.iter().flat_map(Ids::iter).collect())
}

impl Encoder {
    /// `labels` must have mean 0 and variance 1.
    pub fn fit(examples: &Examples, labels: &[f32]) -> Result<Self> {
        let mut encoder = Self::default();
        match &examples.features {
            Features::Table(columns) => {
                let codings: Vec<_> =
                    columns.par_iter().map(|column| Ok((column, Coding::fit(column, labels)?))).collect();
                encoder = Self::with_codings(codings.into_iter().collect::<Result<_>>()?)?;
            }
            Features::Indexed { keys, rows, .. } => {
                let mut sizes: Vec<_> = keys.iter().map(|&key| (key, 0f32)).collect();
                rows.entries().iter().for_each(|entry| {
                    sizes[entry.index as usize].1 = sizes[entry.index as usize].1.max(entry.value.abs())
                });
                sizes.sort_unstable_by_key(|&(key, _)| key);
                encoder.features = sizes.iter().map(|((field, index), _)| format!("{field}:{index}")).collect();
                encoder.sizes = sizes.iter().map(|&(_, size)| size).collect();
            }
        }
        Ok(Self { target: examples.labels.as_ref().map(|column| column.name.clone()), ..encoder })
    }

    pub fn with_codings(columns: Vec<(&Column, Coding)>) -> Result<Self> {
        let mut encoder = Self::default();
        for (field, (column, coding)) in columns.into_iter().enumerate() {
            names(column, &coding)?.iter().for_each(|name| _ = encoder.features.intern(&format!("{field}:{name}")));
            encoder.columns.push((column.name.clone(), coding));
        }
        Ok(encoder)
    }

    /// Each feature's field, counted from 0 with no gaps.
    pub fn fields(&self) -> Vec<u32> {
        let prefixes: Vec<&str> = self.features.iter().map(|name| name.split(':').next().unwrap_or_default()).collect();
        prefixes
            .chunk_by(|a, b| a == b)
            .zip(0..)
            .flat_map(|(run, field)| std::iter::repeat_n(field, run.len()))
            .collect()
    }

    /// For each of those, its column's name or else its number in the file.
    pub fn field_names(&self) -> Vec<String> {
        let mut numbers: Vec<usize> = self.feature_columns().collect();
        numbers.dedup();
        numbers
            .into_iter()
            .map(|field| self.columns.get(field).map_or(field.to_string(), |column| column.0.clone()))
            .collect()
    }

    /// How each column is read, one line each.
    pub fn describe(&self) -> Vec<String> {
        let sizes = self.field_sizes();
        let describe = |((name, coding), size): (&(String, Coding), usize)| {
            format!("column {}: {}", quoted(name), coding.describe(size))
        };
        self.columns.iter().zip(sizes).map(describe).collect()
    }

    /// For a table: the column of each feature.
    pub fn feature_columns(&self) -> impl Iterator<Item = usize> {
        self.features
            .iter()
            .map(|name| name.split(':').next().and_then(|field| field.parse().ok()).unwrap_or(usize::MAX))
    }

    fn field_sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.columns.len()];
        self.feature_columns().for_each(|column| sizes.get_mut(column).into_iter().for_each(|size| *size += 1));
        sizes
    }

    pub fn encode(&self, examples: &Examples) -> Result<Encoded> {
        let (mut rows, mut unknown_rows) = (Sparse::new(self.features.len()), 0);
        match &examples.features {
            Features::Table(columns) if !self.columns.is_empty() => return self.encode_columns(columns),
            Features::Indexed { keys, rows: given, .. } if self.columns.is_empty() => {
                let places: Vec<_> =
                    keys.iter().map(|(field, index)| self.features.index(&format!("{field}:{index}"))).collect();
                for row in 0..given.rows() {
                    let place = |entry: &Entry| {
                        places[entry.index as usize]
                            .map(|index| Entry { index, value: entry.value / self.sizes[index as usize] })
                    };
                    rows.push_row(given.row(row).iter().filter_map(place));
                    unknown_rows += usize::from(rows.row(row).len() < given.row(row).len());
                }
            }
            Features::Table(_) => fail!(Data, "the model was trained on libsvm or libffm rows, and this is a table"),
            Features::Indexed { .. } => fail!(Data, "the model was trained on a table, and this is libsvm or libffm"),
        }
        rows.edit_rows(sort_and_sum);
        Ok(Encoded { rows, unknown_rows })
    }

    pub fn encode_columns(&self, columns: &[Column]) -> Result<Encoded> {
        let (mut rows, mut unknown_rows) = (Sparse::new(self.features.len()), 0);
        let tables =
            self.columns.par_iter().enumerate().map(|(field, (name, coding))| self.table(columns, field, name, coding));
        let tables = tables.collect::<Vec<_>>().into_iter().collect::<Result<Vec<_>>>()?;
        for row in 0..columns[0].codes.len() {
            let cells = || tables.iter().map(|(column, table)| table.row(column.codes[row] as usize));
            unknown_rows += usize::from(cells().any(<[_]>::is_empty));
            rows.push_row(cells().flatten().copied());
        }
        rows.edit_rows(sort_and_sum);
        Ok(Encoded { rows, unknown_rows })
    }

    /// The column called `name`, and a row of features for each of its values.
    fn table<'a>(
        &self,
        columns: &'a [Column],
        field: usize,
        name: &str,
        coding: &Coding,
    ) -> Result<(&'a Column, Sparse)> {
        let column = Column::named(columns, name)?;
        let parts = blocks(column).map(|values| {
            let (mut table, mut key, mut row) = (Sparse::new(self.features.len()), format!("{field}:"), Vec::new());
            let prefix = key.len();
            let mut index = |name: &str| {
                key.replace_range(prefix.., name);
                self.features.exact(&key)
            };
            for value in values {
                // Format 1 has a category's no-break spaces as they were typed.
                let typed = value.contains('\u{A0}').then(|| index(value)).flatten();
                coding.features(column, value, |name, value| {
                    row.extend(
                        typed.or_else(|| index(name)).filter(|_| value != 0.0).map(|index| Entry { index, value }),
                    )
                })?;
                table.push_row(row.drain(..));
            }
            Ok(table)
        });
        let mut table = Sparse::new(self.features.len());
        for part in parts.collect::<Vec<Result<Sparse>>>() {
            let part = part?;
            (0..part.rows()).for_each(|row| table.push_row(part.row(row).iter().copied()));
        }
        Ok((column, table))
    }
}
