//! How the cells of one column become named features.

use serde::{Deserialize, Serialize};

use super::dates::Moment;
use super::examples::{Column, Role};
use super::origin::DateOrder;
use super::roles::{date_order, list_separator, parts, role_of, vector};
use super::words::words;
use crate::base::error::{Error, Result, counted, fail, quoted};
use crate::base::numbers::is_missing;
use crate::base::setting::message;

/// The feature of an empty cell.
pub const MISSING: &str = "";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Coding {
    /// A feature per value.
    Category,
    /// A feature per part of the cell, which share a weight of one.
    List(char),
    /// A feature per knot. A number is shared between the two knots around it, which keeps its order.
    Number(Vec<f64>),
    /// A feature per distinct word, which share a weight of one.
    Text,
    /// A feature per dimension. Each vector is scaled to length 1, and then this mean of them is taken off.
    Vector(Vec<f32>),
    /// The hour, the weekday, and the time itself as a number.
    Date { knots: Vec<f64>, order: DateOrder },
}

impl Coding {
    /// `labels` must have mean 0 and variance 1, or all be 0.
    pub fn fit(column: &Column, labels: &[f32]) -> Result<Self> {
        Ok(match column.role.unwrap_or_else(|| role_of(column, labels)) {
            Role::Category => Self::Category,
            Role::List => Self::List(
                list_separator(column)
                    .or_else(|| "|;, ".chars().find(|&mark| column.values.parts().0.contains(mark)))
                    .unwrap_or('|'),
            ),
            Role::Number => Self::Number(knots(column, |value| number(column, value))?),
            Role::Text => Self::Text,
            Role::Vector => Self::Vector(mean_vector(column)?),
            Role::Date => {
                let order = date_order(column).unwrap_or(DateOrder::MonthFirst);
                Self::Date { knots: knots(column, |value| seconds(column, value, order))?, order }
            }
        })
    }

    /// Hands `each` the features of one value, with their weights.
    pub fn features(&self, column: &Column, value: &str, mut each: impl FnMut(&str, f32)) -> Result<()> {
        match self {
            _ if is_missing(value) => each(MISSING, 1.0),
            Self::Category => each(&category(value), 1.0),
            Self::List(separator) => {
                let weight = 1.0 / parts(value, *separator).count() as f32;
                parts(value, *separator).for_each(|part| each(part, weight));
            }
            Self::Number(knots) => between(knots, number(column, value)?, each),
            Self::Text => words(value, |words| words.iter().for_each(|word| each(word, 1.0 / words.len() as f32))),
            Self::Vector(mean) => {
                let centred = direction(column, value, mean.len())?.into_iter().zip(mean).map(|(x, mean)| x - mean);
                centred.enumerate().for_each(|(at, x)| each(itoa::Buffer::new().format(at), x));
            }
            Self::Date { knots, order } => {
                let seconds = seconds(column, value, *order)?;
                if let Some(hours) = seconds.map(|seconds| (seconds / 3600.0).floor() as i64) {
                    each(&format!("hour {}", hours.rem_euclid(24)), 1.0);
                    // 1970 began on a Thursday, and Monday is 1.
                    each(&format!("weekday {}", (hours.div_euclid(24) + 3).rem_euclid(7) + 1), 1.0);
                }
                between(knots, seconds, each);
            }
        }
        Ok(())
    }

    /// How a column with so many `features` is read.
    pub fn describe(&self, features: usize) -> String {
        match self {
            Self::Category => format!("category, {}", counted(features, "value")),
            Self::List(mark) => format!("list split at {mark:?}, {}", counted(features, "value")),
            Self::Number(knots) => format!("number, {}", counted(knots.len(), "bin")),
            Self::Text => format!("text, {}", counted(features, "word")),
            Self::Vector(mean) => format!("vector, {}", counted(mean.len(), "number")),
            Self::Date { knots, .. } => format!("date, as hour, weekday and age in {}", counted(knots.len(), "bin")),
        }
    }
}

/// A data frame with gaps writes the code 7 as 7.0.
pub fn category(value: &str) -> String {
    value.strip_suffix(".0").filter(|whole| whole.parse::<i64>().is_ok()).unwrap_or(value).replace('\u{A0}', " ")
}

fn between(knots: &[f64], number: Option<f64>, mut each: impl FnMut(&str, f32)) {
    let Some(x) = number else { return each(MISSING, 1.0) };
    let mut knot = |at: usize, weight| each(itoa::Buffer::new().format(at), weight);
    match knots.partition_point(|&knot| knot <= x) {
        above if above == 0 || above == knots.len() => knot(above.saturating_sub(1), 1.0),
        above => {
            let share = ((x - knots[above - 1]) / (knots[above] - knots[above - 1])) as f32;
            knot(above - 1, 1.0 - share);
            knot(above, share);
        }
    }
}

fn seconds(column: &Column, value: &str, order: DateOrder) -> Result<Option<f64>> {
    match Moment::from_cell(value).map(|moment| moment.seconds(order)).filter(|seconds| seconds.is_finite()) {
        None if !is_missing(value) => {
            fail!(Data, "column {} holds dates, but {} is not one; fix the cell", quoted(&column.name), quoted(value))
        }
        seconds => Ok(seconds),
    }
}

/// A cell's vector, scaled to length 1.
fn direction(column: &Column, value: &str, length: usize) -> Result<Vec<f32>> {
    let Some(numbers) = vector(value).filter(|numbers| numbers.len() == length) else {
        let name = quoted(&column.name);
        fail!(Data, "column {name} holds vectors of {}, but {} is not one", counted(length, "number"), quoted(value))
    };
    let norm = numbers.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt().max(1e-30);
    Ok(numbers.into_iter().map(|x| (f64::from(x) / norm) as f32).collect())
}

fn mean_vector(column: &Column) -> Result<Vec<f32>> {
    let sample: Vec<&str> = column.sample().collect();
    let mut mean = vec![0.0; sample.iter().find_map(|cell| vector(cell)).map_or(0, |first| first.len())];
    for cell in &sample {
        let direction = direction(column, cell, mean.len())?;
        mean.iter_mut().zip(direction).for_each(|(mean, x)| *mean += x / sample.len() as f32);
    }
    Ok(mean)
}

fn number(column: &Column, value: &str) -> Result<Option<f64>> {
    let name = || quoted(&column.name);
    column.number(value).map_err(|problem| {
        Error::Data(
            message!("column {} holds numbers, but {problem}; fix the cell, or train with {Categories}", name()).into(),
        )
    })
}

/// Quantiles from the least value to the greatest, more of them the more rows there are.
fn knots(column: &Column, number: impl Fn(&str) -> Result<Option<f64>>) -> Result<Vec<f64>> {
    let mut levels = Vec::new();
    for (value, count) in column.values.iter().zip(column.counts()) {
        levels.extend(number(value)?.map(|number| (number, count)));
    }
    levels.sort_by(|a, b| a.0.total_cmp(&b.0));
    let rows: usize = levels.iter().map(|level| level.1).sum();
    let spans = ((rows as f64).cbrt() / 2.0).clamp(1.0, 24.0) as usize;
    let (mut knots, mut seen) = (Vec::new(), 0);
    for (number, count) in levels {
        if seen == 0 || (seen + count) * spans / rows > seen * spans / rows {
            knots.push(number);
        }
        seen += count;
    }
    knots.dedup();
    Ok(knots)
}
