//! The seam between feature models and the devices: one epoch of mini-batches, or one batch of scores.
//!
//! The models without a head are one machine. A feature `i` of field `f` has a weight `w_i` and a vector `v_ig` for each
//! field `g`. With `T_fg = sum x_i v_ig` over a row's features of field `f`:
//!
//! ```text
//! score = w_0 + sum w_i x_i + (sum_fg T_fg . T_gf - sum_i x_i^2 |v_if|^2) / 2
//! ```
//!
//! That is an FFM. With one field it is an FM, and with none it is linear; `poly2` is linear in hashed pairs.
//!
//! With a neural head a feature has one vector, and the head takes each field's `sum x_i v_i` in place of the pairs.
//!
//! A batch gathers its rows' vectors, scores them, and scatters the errors back, so that each feature takes one AdaGrad
//! step. No two workers write the same weight, so a feature that is in every row loses nothing at any concurrency.

use crate::backend::batch::Batch;
use crate::backend::heads::Head;
use crate::backend::heads::program::Dropout;
use crate::backend::problem::{Aside, Penalty};
use crate::backend::work::Family;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Sparse};

/// Where AdaGrad's sum of squared gradients starts. It keeps a rare feature's first steps in proportion.
pub(crate) const FIRST_SQUARE: f32 = 1.0;

/// A head's weights step at this share of the rate, and their sums of squares fade, so that they never stop learning.
pub(crate) const HEAD_RATE: f32 = 0.05;
pub(crate) const HEAD_FADE: f32 = 0.99;
pub(crate) const HEAD_FIRST_SQUARE: f32 = 1e-2;

/// The shape of a machine's weights: a row per feature, and a last one whose bias is `w_0`.
#[derive(Clone, Debug)]
pub(crate) struct FmShape {
    pub fields: usize,
    /// Words of four numbers in each of a feature's vectors.
    pub words: usize,
    /// The field of each row of the weights. It never falls from one feature to the next.
    pub field_of: Vec<u32>,
    pub head: Option<Head>,
}

impl FmShape {
    pub fn columns(&self) -> usize {
        4 * self.words * if self.head.is_some() { 1 } else { self.fields }
    }

    /// The memory that one row takes while it is scored and scattered.
    pub fn row_bytes(&self) -> u128 {
        let head = self.head.as_ref().map_or(0, |head| 4 * head.program(1).activations);
        Dense::bytes_for(self.fields, self.columns()) + head as u128
    }

    /// About how many factors an epoch steps. Each of the `entries` is gathered, and then its gradient is.
    pub fn work(&self, rows: usize, entries: usize) -> f64 {
        // A dense product runs several times as fast per factor.
        let head = self.head.as_ref().map_or(0.0, |head| head.program(1).work() as f64 / 8.0);
        (4 * entries * (self.columns() + 4)) as f64 + rows as f64 * head
    }

    pub fn get_family(&self) -> Family {
        if self.head.is_some() { Family::Networks } else { Family::Features }
    }

    /// The row of `w_0`.
    pub fn intercept(&self) -> usize {
        self.field_of.len() - 1
    }
}

/// Rows in a batch: as many as leave enough steps in an epoch, of which a head needs more.
pub(crate) fn batch_size(shape: &FmShape, rows: usize) -> usize {
    // Every GPU binds 128 MiB, which a head's activations share with its weights.
    let (steps, most, bytes) = if shape.head.is_some() { (256, 4096, 64 << 20) } else { (64, 16_384, 128 << 20) };
    let fitting = (bytes / shape.row_bytes().max(1)).clamp(16, most) as usize;
    let size = (rows / steps).max((rows / 64).min(64)).clamp(4, fitting);
    // A head takes whole blocks of rows.
    if shape.head.is_some() { 1 << size.ilog2() } else { size }
}

/// The data of a training run.
#[derive(Clone, Copy)]
pub(crate) struct FmProblem<'a> {
    pub shape: &'a FmShape,
    pub batches: &'a [Batch],
    /// How many examples have each feature.
    pub counts: &'a [u32],
    /// Logistic loss on labels of 1 and 0; otherwise squared loss.
    pub logistic: bool,
}

/// An AdaGrad step: `G += g^2`, `w += rate g / sqrt(G)`. The intercept has no penalty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Adagrad {
    pub rate: f32,
    pub penalty: Penalty,
    pub dropout: Dropout,
}

impl Adagrad {
    pub fn dropout_in(self, batch: usize) -> Dropout {
        Dropout { key: self.dropout.key.with(batch as u32), ..self.dropout }
    }
}

/// A number for each weight of a model.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FmWeights {
    pub features: Factors,
    pub head: Vec<f32>,
}

impl FmWeights {
    pub fn is_finite(&self) -> bool {
        self.features.is_finite() && self.head.iter().all(|weight| weight.is_finite())
    }
}

/// All that training needs to go on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FmState {
    pub weights: FmWeights,
    /// Each weight's sum of squared gradients.
    pub squares: FmWeights,
}

impl FmState {
    /// With the first weights of any head.
    pub fn new(shape: &FmShape, features: Factors, key: Key) -> Self {
        let head = shape.head.as_ref().map_or(Vec::new(), |head| head.program(1).first_weights(key));
        let squares =
            FmWeights { features: Factors::zeros(features.rows(), shape.columns()), head: vec![0.0; head.len()] };
        Self { weights: FmWeights { features, head }, squares }
    }
}

/// A [`FmProblem`] and its weights, resident on a device.
pub(crate) trait FmEngine: Send {
    /// Steps through the batches numbered in `order`, and returns the loss summed over their rows.
    fn run(&mut self, order: &[usize], step: Adagrad, cancel: &Cancel) -> Result<f64>;

    fn state(&mut self) -> Result<FmState>;

    /// The state as it is now, which may never be needed.
    fn set_aside(&mut self) -> Result<Aside<FmState>> {
        self.state().map(Aside::Host)
    }

    /// Other rows' scores under the present weights.
    fn scores(&mut self, rows: &Sparse, cancel: &Cancel) -> Result<Vec<f32>>;
}
