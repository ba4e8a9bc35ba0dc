//! Examples for feature models, as they were read. `Encoder` turns them into numbers.

use super::origin::DateOrder;
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::ids::Ids;
use crate::base::numbers::{self, Decimal, is_missing};
use crate::matrix::Sparse;

/// Rows of features, with or without a label: a table, or a libsvm or libffm file.
#[derive(Clone, Debug)]
pub struct Examples {
    pub(crate) features: Features,
    pub(crate) labels: Option<Column>,
    pub(crate) weights: Option<Vec<f32>>,
    pub(crate) rows: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Features {
    Table(Vec<Column>),
    /// The entries point into `keys`, which holds each feature's field and index.
    Indexed {
        keys: Vec<(u32, u64)>,
        rows: Sparse,
        fielded: bool,
    },
}

/// How a column is to be read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Category,
    Number,
    List,
    Text,
    Vector,
    Date,
}

/// A column as its distinct values, and which of them each row has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    /// From the header, or else the position from 1.
    pub name: String,
    pub values: Ids,
    pub codes: Vec<u32>,
    /// What the user asked for.
    pub role: Option<Role>,
    pub decimal: Option<Decimal>,
    pub dates: Option<DateOrder>,
}

impl Examples {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.rows == 0
    }

    /// These examples with a weight for each, which multiplies its loss. Only the ratios of the weights matter.
    pub fn with_weights(self, weights: Vec<f32>) -> Result<Self> {
        if weights.len() != self.rows {
            fail!(Data, "there must be one weight for each of the {}", counted(self.rows, "row"));
        }
        if let Some(row) = weights.iter().position(|&weight| !(weight >= 0.0 && weight.is_finite())) {
            fail!(Data, "row {}: a weight must be a number, 0 or more", row + 1);
        }
        Ok(Self { weights: Some(weights), ..self })
    }

    /// Each row's weight, scaled to a mean of 1.
    pub(crate) fn weights(&self) -> Result<Vec<f32>> {
        let Some(weights) = &self.weights else { return Ok(vec![1.0; self.rows]) };
        let mean = weights.iter().map(|&weight| f64::from(weight)).sum::<f64>() / self.rows as f64;
        if mean == 0.0 {
            fail!(Data, "every weight is zero");
        }
        Ok(weights.iter().map(|&weight| (f64::from(weight) / mean) as f32).collect())
    }
}

impl Column {
    /// The one that a model knows by `name`.
    pub fn named<'a>(columns: &'a [Self], name: &str) -> Result<&'a Self> {
        let loosely = || columns.iter().find(|column| column.name.to_lowercase() == name.to_lowercase());
        match columns.iter().find(|column| column.name == name).or_else(loosely) {
            Some(column) => Ok(column),
            None => fail!(Data, "the data has no column {}, which the model was trained on", quoted(name)),
        }
    }

    pub fn cell(&self, row: usize) -> &str {
        self.values.name(self.codes[row])
    }

    /// The distinct values that are not missing.
    pub fn filled(&self) -> impl Iterator<Item = &str> {
        self.values.iter().filter(|value| !is_missing(value))
    }

    /// Some of those, from all over the column.
    pub fn sample(&self) -> impl Iterator<Item = &str> {
        self.filled().step_by(self.values.len().div_ceil(1000).max(1))
    }

    /// Removes the last row, and its value if no other row has it.
    pub fn pop(&mut self) {
        if let Some(code) =
            self.codes.pop().filter(|code| *code as usize + 1 == self.values.len() && !self.codes.contains(code))
        {
            self.values = self.values.iter().take(code as usize).collect();
        }
    }

    /// How many rows have each value.
    pub fn counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        self.codes.iter().for_each(|&code| counts[code as usize] += 1);
        counts
    }

    /// A value as a finite number, without any currency or percent sign; `None` if it is missing.
    pub fn number(&self, value: &str) -> Result<Option<f64>, String> {
        let bare = |problem| match value.replace(['$', '€', '£', '¥', '₹', '%'], "").trim() {
            "?" | "-" | "None" => Ok(None),
            bare if bare != value && !bare.is_empty() => numbers::parse(bare, self.decimal).map_err(|_| problem),
            _ => Err(problem),
        };
        let number = numbers::parse(value, self.decimal).or_else(bare)?.filter(|number| !number.is_nan());
        number.map(|number| super::check_value(number).map(|_| number)).transpose()
    }
}
