//! A feature model: how it reads its input, and its predictions.

use std::sync::Arc;

use crate::backend::device::Session;
use crate::backend::fm::{FmShape, FmWeights};
use crate::backend::heads::Head;
use crate::backend::resident::CacheOwner;
use crate::backend::work::Work;
use crate::base::choices::Kind;
use crate::base::error::{Result, fail};
use crate::base::limits::ensure_memory;
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::runtime::{Epoch, Runtime};
use crate::data::{Encoded, Encoder, Examples, Labels};
use crate::io::{Input, ReadOptions};
use crate::matrix::{Entry, Sparse, sort_and_sum};
use crate::rank::metrics::{Evaluation, Metrics};
use crate::train::epochs::Log;

/// A linear model, `poly2`, a factorization machine or a neural one, with the encoding of its input.
#[derive(Clone, Debug)]
pub struct FeatureModel {
    pub(crate) design: Arc<Design>,
    pub(crate) options: Options,
    pub(crate) weights: FmWeights,
    /// Keeps `weights` on a device between requests.
    pub(crate) cache_owner: Arc<CacheOwner>,
    /// What a checkpoint needs to go on.
    pub(crate) squares: Option<FmWeights>,
    /// For each field, its share of how far the scores move when the fields are shuffled one at a time.
    pub(crate) importance: Vec<f32>,
    pub(crate) log: Log,
}

/// How examples become the rows and labels of a machine.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Design {
    pub encoder: Encoder,
    pub labels: Labels,
    /// For `poly2`: the size of the table that pairs of features are hashed into.
    pub pair_slots: usize,
}

impl Design {
    pub fn new(kind: Kind, encoder: Encoder, labels: Labels, rows: usize) -> Self {
        let pairs = encoder.features.len().saturating_pow(2).min(rows.saturating_mul(256));
        let pair_slots = if kind == Kind::Poly2 { pairs.clamp(1 << 16, 1 << 22).next_power_of_two() } else { 0 };
        Self { encoder, labels, pair_slots }
    }

    pub fn is_classifier(&self) -> bool {
        matches!(self.labels, Labels::Classes { .. })
    }

    /// Rows of weights: the features, the pair table and the intercept.
    pub fn rows(&self) -> usize {
        self.encoder.features.len().saturating_add(self.pair_slots).saturating_add(1)
    }

    /// The `options` must be those that a config reports.
    pub fn shape(&self, options: &Options) -> FmShape {
        let (kind, factors) = (options.model.unwrap_or(Kind::Fm), options.factors.unwrap_or(0));
        let mut field_of = if kind == Kind::Ffm || kind.is_neural() { self.encoder.fields() } else { Vec::new() };
        let (last, words) = (field_of.last().copied().unwrap_or(0), factors.div_ceil(4));
        field_of.resize(self.rows(), last);
        let (fields, layers) =
            (if words == 0 { 0 } else { last as usize + 1 }, options.layers.clone().unwrap_or_default());
        FmShape { fields, words, field_of, head: kind.is_neural().then_some(Head { kind, fields, factors, layers }) }
    }

    pub fn labels(&self, examples: &Examples) -> Result<Vec<f32>> {
        match &examples.labels {
            Some(column) => self.labels.values(column),
            None => fail!(Data, "the data has no labels"),
        }
    }

    pub fn encode(&self, examples: &Examples) -> Result<Encoded> {
        let encoded = self.encoder.encode(examples)?;
        Ok(Encoded { rows: self.with_pairs(encoded.rows)?, ..encoded })
    }

    /// For `poly2`, adds a feature `x_i x_j` for each pair in a row.
    pub fn with_pairs(&self, rows: Sparse) -> Result<Sparse> {
        if self.pair_slots == 0 {
            return Ok(rows);
        }
        let entries: u128 =
            rows.row_counts().iter().map(|&count| u128::from(count) * (u128::from(count) + 1) / 2).sum();
        ensure_memory(16 * entries, "listing the pairs of features for poly2")?;
        let mut paired = Sparse::new(rows.columns() + self.pair_slots);
        let pair = |a: &Entry, b: &Entry| {
            let slot = Key(0).with(a.index).with(b.index).below(self.pair_slots);
            Entry { index: (rows.columns() + slot) as u32, value: a.value * b.value }
        };
        for row in (0..rows.rows()).map(|row| rows.row(row)) {
            let pairs = row.iter().enumerate().flat_map(|(at, b)| row[..at].iter().map(move |a| pair(a, b)));
            paired.push_row(row.iter().copied().chain(pairs));
        }
        paired.edit_rows(sort_and_sum);
        Ok(paired)
    }
}

impl FeatureModel {
    /// The options with their defaults filled in.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The losses of each epoch.
    pub fn history(&self) -> &[Epoch] {
        &self.log.history
    }

    /// Each column or field, with its share of how far the scores move when one of them at a time is shuffled among
    /// some training rows. Empty if there is only one, and for a model from before this was measured.
    pub fn importance(&self) -> Vec<(String, f32)> {
        self.design.encoder.field_names().into_iter().zip(self.importance.iter().copied()).collect()
    }

    /// A classifier's negative and positive label.
    pub fn classes(&self) -> Option<&[String; 2]> {
        if let Labels::Classes { names, .. } = &self.design.labels { Some(names) } else { None }
    }

    /// The same classifier with other names for its negative and its positive class.
    pub fn with_classes(mut self, classes: [String; 2]) -> Self {
        if let Labels::Classes { names, .. } = &mut Arc::make_mut(&mut self.design).labels {
            *names = classes;
        }
        self
    }

    /// Reads the columns that the model was trained on, and with `labelled` its label column too.
    pub fn read(
        &self,
        inputs: impl IntoIterator<Item: Into<Input>>,
        labelled: bool,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Examples> {
        let encoder = &self.design.encoder;
        let target = options.target.clone().or_else(|| encoder.target.clone()).filter(|_| labelled);
        let names: Vec<String> = encoder.columns.iter().map(|(name, _)| name.clone()).collect();
        Examples::read_named(inputs, &ReadOptions { target, ..options.clone() }, &names, runtime)
    }

    /// For each example a number, or the probability of the positive class. A value never seen adds nothing.
    pub fn predict(&self, examples: &Examples, runtime: &Runtime) -> Result<Vec<f32>> {
        Ok(self.scores(examples, runtime)?.0.into_iter().map(|score| self.design.labels.predict(score)).collect())
    }

    /// AUC and log loss, or RMSE and MAE, beside those of always predicting the mean training label.
    pub fn evaluate(&self, examples: &Examples, runtime: &Runtime) -> Result<Evaluation> {
        let (labels, truths) = (&self.design.labels, self.design.labels(examples)?);
        if truths.is_empty() {
            fail!(Data, "the test data has no rows with a label");
        }
        let (scores, unknown_rows) = self.scores(examples, runtime)?;
        let measure = |scores: &[f32]| {
            let predictions: Vec<f32> = scores.iter().map(|&score| labels.predict(score)).collect();
            let metrics = match self.design.is_classifier() {
                true => Metrics::of_classes(scores, &truths),
                false => Metrics::default().with_errors(&predictions, truths.iter().copied()),
            };
            let mean =
                |values: &[f32]| Some(values.iter().map(|&value| f64::from(value)).sum::<f64>() / values.len() as f64);
            Metrics { mean_prediction: mean(&predictions), mean_label: mean(&truths), ..metrics }
        };
        let constant = vec![labels.intercept(); scores.len()];
        runtime.install(|| {
            Ok(Evaluation {
                metrics: measure(&scores),
                baseline: measure(&constant),
                rows: scores.len(),
                unknown_rows,
                ..Evaluation::default()
            })
        })
    }

    /// The scores, and how many rows have a value that the model does not know.
    fn scores(&self, examples: &Examples, runtime: &Runtime) -> Result<(Vec<f32>, usize)> {
        runtime.install(|| {
            let (Encoded { rows, unknown_rows }, shape) =
                (self.design.encode(examples)?, self.design.shape(&self.options));
            let scores = Session::open(runtime, Work::default())?.run(|backend| {
                backend.fm_scores(&shape, self.cache_owner.wrap(&self.weights), &rows, &runtime.cancel)
            })?;
            Ok((scores, unknown_rows))
        })
    }
}
