//! The labels of a feature model: two classes, or numbers.

use serde::{Deserialize, Serialize};

use super::examples::Column;
use super::range::usual_range;
use crate::base::choices::Task;
use crate::base::error::{Error, Result, fail, quoted};
use crate::base::runtime::Runtime;

/// What the labels mean.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Labels {
    /// The negative class and the positive one, and the share of the positive.
    Classes { names: [String; 2], share: f32 },
    /// Training sees `(label - mean) / spread`, with outliers clamped to the range of the other labels.
    Numbers { mean: f32, spread: f32, range: Option<(f32, f32)> },
}

/// The one spelling of `1`, `+1` and `1.0`. Words keep theirs, and are compared without regard to case.
fn canonical(column: &Column, value: &str) -> String {
    column.number(value).ok().flatten().map_or_else(|| value.to_owned(), |number| number.to_string())
}

impl Labels {
    pub fn fit(column: &Column, weights: &[f32], task: Option<Task>, runtime: &Runtime) -> Result<Self> {
        let mut names: Vec<String> = column.values.iter().map(|value| canonical(column, value)).collect();
        let order = |name: &String| (name.parse::<f64>().unwrap_or(0.0), name.to_lowercase());
        names.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
        names.dedup_by_key(|name| name.to_lowercase());
        let labels = match (task, <[String; 2]>::try_from(names)) {
            (None | Some(Task::Classification), Ok(names)) => Self::Classes { names, share: 0.0 },
            (Some(Task::Classification), Err(names)) => {
                fail!(Data, "classification needs two labels, and there are {}", names.len())
            }
            _ => Self::Numbers { mean: 0.0, spread: 1.0, range: None },
        };
        let values = labels.values(column)?;
        let (min, max) = usual_range(values.iter().copied());
        let mean_of = |term: &dyn Fn(f64) -> f64| {
            let terms = values
                .iter()
                .zip(weights)
                .map(|(value, &weight)| f64::from(weight) * term(value.clamp(min, max).into()));
            terms.sum::<f64>() / values.len() as f64
        };
        let mean = mean_of(&|value| value);
        let spread = mean_of(&|value| (value - mean).powi(2)).sqrt() as f32;
        if let Some(row) = values.iter().position(|value| !(min..=max).contains(value)) {
            let label = values[row];
            runtime.notice(format!(
                "the label {label} of row {} is far outside {min} to {max}, and counts as the nearer end",
                row + 1
            ));
        }
        Ok(match labels {
            Self::Classes { names, .. } => Self::Classes { names, share: mean as f32 },
            Self::Numbers { .. } => {
                Self::Numbers { mean: mean as f32, spread: spread.max(1e-30), range: Some((min, max)) }
            }
        })
    }

    /// A label, or the nearer end of the training labels' range if it is an outlier.
    pub fn bounded(&self, label: f32) -> f32 {
        if let Self::Numbers { range: Some((min, max)), .. } = *self { label.clamp(min, max) } else { label }
    }

    /// Each row's label: 1 or 0 for classes, else the number as given.
    pub fn values(&self, column: &Column) -> Result<Vec<f32>> {
        let value = |text: &str| match self {
            Self::Numbers { .. } => match column.number(text) {
                Ok(Some(number)) => Ok(number as f32),
                _ => fail!(
                    Data,
                    "the label {} is not a finite number; the labels must be numbers, or two classes",
                    quoted(text)
                ),
            },
            Self::Classes { names, .. } => {
                // A file may write the negative class as -1 where the training file wrote 0.
                let name = canonical(column, text);
                let same = |known: &String| {
                    known.to_lowercase() == name.to_lowercase()
                        || names[1] == "1" && [known, &name].iter().all(|name| ["0", "-1"].contains(&name.as_str()))
                };
                let class = names.iter().position(same).map(|class| class as f32);
                class.ok_or_else(|| {
                    Error::Data(
                        format!(
                            "the label {} is neither {} nor {}",
                            quoted(text),
                            quoted(&names[0]),
                            quoted(&names[1])
                        )
                        .into(),
                    )
                })
            }
        };
        let values = column.values.iter().map(value).collect::<Result<Vec<f32>>>()?;
        Ok(column.codes.iter().map(|&code| values[code as usize]).collect())
    }

    /// A label as training sees it.
    pub fn standardize(&self, label: f32) -> f32 {
        match *self {
            Self::Classes { .. } => label,
            Self::Numbers { mean, spread, .. } => (self.bounded(label) - mean) / spread,
        }
    }

    /// The probability or the number that a score stands for.
    pub fn predict(&self, score: f32) -> f32 {
        match *self {
            Self::Classes { .. } => 1.0 / (1.0 + (-score).exp()),
            Self::Numbers { mean, spread, .. } => mean + spread * score,
        }
    }

    /// The score of a model that knows only the mean label.
    pub fn intercept(&self) -> f32 {
        match *self {
            Self::Classes { share, .. } => (share / (1.0 - share)).ln().clamp(-20.0, 20.0),
            Self::Numbers { .. } => 0.0,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Self::Classes { names, share } => format!(
                "classification: {} ({:.1}% of rows) against {}",
                quoted(&names[1]),
                100.0 * share,
                quoted(&names[0])
            ),
            Self::Numbers { mean, .. } => format!("regression: the labels' mean is {mean}"),
        }
    }

    /// The mean and the standard deviation of the values.
    pub fn moments(&self) -> (f32, f32) {
        match *self {
            Self::Classes { share, .. } => (share, (share * (1.0 - share)).sqrt()),
            Self::Numbers { mean, spread, .. } => (mean, spread),
        }
    }
}
