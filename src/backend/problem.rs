//! The seam between the solvers and the devices: one pass over the data, or one batch of scores.
//!
//! Everything here is in the standard units of [`Scale`].

use crate::backend::resident::CacheKey;
use crate::backend::search::HitLists;
use crate::base::choices::Solver;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Dense, Sparse};

/// An ordered epoch is cut into this many consecutive windows, and is parallel only within each.
const WINDOWS: usize = 32;

/// Added per entry to a row's curvature, so that a relative step stays small while the other side is near zero.
pub(crate) const CURVATURE_FLOOR: f32 = 0.1;

/// Conjugate gradients stop at this squared residual, or along a direction with this curvature per entry:
/// beyond either, a step only magnifies rounding errors.
pub(crate) const CONVERGED: f32 = 1e-12;
pub(crate) const FLAT: f32 = 1e-7;

/// How often BPR draws an item before it gives up on finding one that the user has not seen.
pub(crate) const BPR_DRAWS: u32 = 3;

/// The data of a training run.
#[derive(Clone, Copy)]
pub(crate) struct Problem<'a> {
    /// Users by items, each row sorted by item.
    pub matrix: &'a Sparse,
    /// The key under which a device may keep `matrix` for later problems.
    pub matrix_key: Option<&'a CacheKey>,
    pub counts: &'a Sides<Vec<u32>>,
    /// The same cells in the order to visit them, unless that is random.
    pub sequence: Option<&'a [Cell]>,
    /// Held-out ratings, whose user or item may be unknown.
    pub valid: &'a [Cell],
    /// For clicks, where the items here are only some of them: the Gram matrix of all.
    pub gram: Option<&'a Dense>,
    /// For a sampler: what the prior mean of each row depends on.
    pub covariates: Option<&'a Sides<Dense>>,
    pub solver: Solver,
    pub scale: Scale,
    pub biased: bool,
    /// Whether the caller needs the solution to f32 precision, so that no side may be read from an f16 copy.
    pub requires_f32: bool,
    /// Seeds the order of visits.
    pub key: Key,
}

impl<'a> Problem<'a> {
    pub fn covariates(&self) -> &'a Sides<Dense> {
        self.covariates.expect("a sampler has them")
    }

    /// The side that is taken a row or a tile at a time, in solvers that write both. Hogwild takes the side with more
    /// rows, so that the other is the likelier to fit the cache.
    pub fn owner(&self) -> Side {
        let wide = self.matrix.columns() > self.matrix.rows();
        if wide && self.solver == Solver::Hogwild { Side::Items } else { Side::Users }
    }
}

/// The consecutive windows of an ordered epoch.
pub(crate) fn windows(sequence: &[Cell]) -> impl Iterator<Item = &[Cell]> {
    sequence.chunks(sequence.len().div_ceil(WINDOWS).max(1))
}

/// An L2 penalty: a row with `n` entries pays `per_entry * n + per_row` times its squared norm.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Penalty {
    pub per_entry: f32,
    pub per_row: f32,
}

impl Penalty {
    #[inline(always)]
    pub fn total(self, entries: usize) -> f32 {
        self.per_entry * entries as f32 + self.per_row
    }

    /// The share of one of a row's entries.
    #[inline(always)]
    pub fn share(self, entries: usize) -> f32 {
        self.per_entry + self.per_row / entries.max(1) as f32
    }
}

/// The penalties on vectors and on biases.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Penalties {
    pub vector: Penalty,
    pub bias: Penalty,
}

/// The sizes of gradient steps.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub rate: f32,
    pub bias_rate: f32,
    /// Unless zero, a step along a row's summed gradient has this size over the row's curvature.
    pub relative_rate: f32,
    /// The share of the rates that the first window of an ordered epoch goes without.
    pub fade: f32,
    pub penalties: Penalties,
}

impl Step {
    /// The step in one of so many windows. The rates grow geometrically, and the last window has them whole.
    pub fn in_window(self, window: usize, windows: usize) -> Self {
        let share = (1.0 - self.fade).powf((windows - 1 - window) as f32 / (windows - 1).max(1) as f32);
        Self { rate: share * self.rate, bias_rate: share * self.bias_rate, ..self }
    }
}

/// A least-squares problem per row, improved by conjugate gradients from the current weights.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ridge {
    pub penalties: Penalties,
    /// For clicks: every cell counts, and a seen one weighs `1 + confidence * value`.
    pub confidence: Option<f32>,
    pub steps: usize,
}

/// What a Gibbs sweep conditions on. Each coordinate of a row is normal, around the row's covariates times the slopes.
#[derive(Clone, Debug)]
pub(crate) struct Prior {
    /// Of the bias, and then of each factor.
    pub precisions: Vec<f32>,
    /// A row per covariate.
    pub slopes: Factors,
    /// The precision of the noise on a rating.
    pub noise: f32,
    pub key: Key,
}

/// All that the next prior needs to know of a side's weights.
#[derive(Clone, Debug)]
pub(crate) struct Moments {
    /// `covariates^T weights`
    pub products: Factors,
    /// The sum of squares of the biases, and then of each factor.
    pub squares: Vec<f32>,
}

/// Weights that were set aside, where they were.
pub(crate) enum Aside<W> {
    Host(W),
    /// Fetches them. An engine keeps only the last that it set aside.
    Device(Fetch<W>),
}

/// Gets weights from the device.
pub type Fetch<W> = Box<dyn FnOnce() -> Result<W> + Send>;

/// One pass over the data. Those with a side change only that side.
#[derive(Clone, Debug)]
pub(crate) enum Pass {
    Hogwild(Step),
    PerUser(Step),
    Batch(Step),
    Bpr(Step),
    Alternate(Side, Step),
    Als(Side, Ridge),
    Gibbs(Side, Prior),
    /// Moves a running mean this share of the way to the weights. From then on it is the mean that is judged and kept.
    Average(f32),
}

/// A [`Problem`] and its weights, resident on a device.
pub(crate) trait Engine: Send {
    /// Runs a pass of the problem's solver, and returns the loss summed over the entries.
    fn run(&mut self, pass: &Pass, epoch: usize, cancel: &Cancel) -> Result<f64>;

    /// The squared error of the clamped predictions, summed over the held-out ratings.
    fn validation_error(&mut self) -> Result<f64>;

    /// Returns the `list_length` best items for each of `users`, without those in the user's row of the matrix.
    fn rank_items(&mut self, users: &[u32], list_length: usize, cancel: &Cancel) -> Result<HitLists>;

    fn weights(&mut self) -> Result<Weights>;

    /// The weights as they are now, which may never be needed.
    fn set_aside(&mut self) -> Result<Aside<Weights>> {
        self.weights().map(Aside::Host)
    }

    /// For a sampler: those of the latest sample.
    fn moments(&mut self) -> Result<Sides<Moments>> {
        unreachable!("this engine does not sample")
    }

    /// Starts again from other weights of the same shape, keeping the data where it is.
    fn restart(&mut self, weights: Weights) -> Result<()>;
}
