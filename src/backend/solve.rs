//! Half a sweep of ALS on its own: least squares for some rows, with the other side fixed.

use super::device::Session;
use super::problem::{Pass, Penalties, Penalty, Problem, Ridge};
use super::resident::CacheKey;
use super::traits::Backend;
use crate::backend::work::{Family, Work};
use crate::base::choices::Solver;
use crate::base::error::{Result, fail};
use crate::base::limits::MAX_FACTORS;
use crate::base::random::Key;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::Csr;
use crate::matrix::factors::{Factors, Scale, Side, Sides};
use crate::matrix::{Dense, Sparse};

/// The least-squares problems of some rows.
#[derive(Clone, Copy)]
pub(crate) struct RowProblems<'a> {
    /// Each row's entries, which point into `fixed`.
    pub rows: &'a Sparse,
    pub fixed: &'a Factors,
    /// What brings `fixed` into standard units.
    pub rescale: f32,
    pub scale: Scale,
    /// Whether the rows' own biases are solved for too.
    pub biased: bool,
    pub ridge: Ridge,
    /// For clicks: the Gram matrix of `fixed`.
    pub gram: Option<&'a Dense>,
}

impl RowProblems<'_> {
    /// Improves the rows from `start`. Only the fixed rows that they touch are copied.
    pub fn solve(self, start: Factors, backend: &dyn Backend, cancel: &Cancel) -> Result<Factors> {
        let (rows, touched) = self.rows.compacted();
        Ok(RowProblems { rows: &rows, ..self }.against(self.fixed.select(&touched), start, None, backend, cancel)?.0)
    }

    /// The same where the rows touch every fixed one. Also returns their loss at the `start`.
    /// A device keeps the rows under `rows_key`, for the next sweep.
    pub fn sweep(
        self,
        start: Factors,
        rows_key: &CacheKey,
        backend: &dyn Backend,
        cancel: &Cancel,
    ) -> Result<(Factors, f64)> {
        self.against(self.fixed.clone(), start, Some(rows_key), backend, cancel)
    }

    fn against(
        self,
        mut fixed: Factors,
        start: Factors,
        matrix_key: Option<&CacheKey>,
        backend: &dyn Backend,
        cancel: &Cancel,
    ) -> Result<(Factors, f64)> {
        let Self { rows: matrix, scale, biased, gram, .. } = self;
        if matrix.len() == 0 {
            return Ok((start, 0.0));
        }
        let counts = Sides::counts(matrix);
        fixed.rescale(self.rescale);
        let problem = Problem {
            covariates: None,
            matrix,
            matrix_key,
            counts: &counts,
            sequence: None,
            valid: &[],
            gram,
            solver: Solver::Als,
            scale,
            biased,
            requires_f32: true,
            key: Key(0),
        };
        let mut engine = backend.engine(problem, Sides { users: start, items: fixed })?;
        let loss = engine.run(&Pass::Als(Side::Users, self.ridge), 0, cancel)?;
        Ok((engine.weights()?.users, loss))
    }
}

/// Vectors of one length, one after another.
#[derive(Clone, Copy, Debug)]
pub struct Vectors<'a> {
    /// The numbers, row by row.
    pub values: &'a [f32],
    /// The length of each vector.
    pub factors: usize,
}

impl Vectors<'_> {
    pub(crate) fn to_factors(self) -> Result<Factors> {
        let Self { values, factors } = self;
        if !(1..=MAX_FACTORS).contains(&factors) || values.is_empty() || values.len() % factors != 0 {
            fail!(Data, "there must be whole vectors, at least one, of 1 to {MAX_FACTORS} factors");
        }
        let vectors = Dense::from_rows(values.len() / factors, factors, |row, to| {
            to.copy_from_slice(&values[row * factors..][..factors])
        });
        match (Factors { biases: vec![0.0; vectors.rows()], vectors }) {
            side if side.is_finite() => Ok(side),
            _ => fail!(Data, "the vectors must be finite"),
        }
    }
}

/// What [`solve_rows`] minimizes for each row `p` with `n` entries, over the fixed vectors `q`:
///
/// ```text
/// ratings: sum over its entries of (value - p . q)^2
/// clicks:  sum over all q of weight (seen - p . q)^2, where weight = 1 + confidence * value
/// plus:    (regularization * n + row_regularization) |p|^2
/// ```
#[derive(Clone, Copy, Debug)]
pub struct LeastSquares<'a> {
    /// The penalty per entry.
    pub regularization: f32,
    /// The penalty per row.
    pub row_regularization: f32,
    /// Makes the entries clicks.
    pub confidence: Option<f32>,
    /// For clicks: the [`gram`] matrix of all fixed vectors, where only some of them are given.
    pub gram: Option<&'a [f32]>,
    /// The rows to start from, and otherwise zeros. A row with no entries stays as it starts.
    pub start: Option<&'a [f32]>,
    /// Steps of conjugate gradients.
    pub steps: usize,
}

impl Default for LeastSquares<'_> {
    fn default() -> Self {
        Self { regularization: 0.0, row_regularization: 1.0, confidence: None, gram: None, start: None, steps: 32 }
    }
}

/// `vectors^T vectors`, row by row. The matrices of parts of the vectors add up to that of all.
pub fn gram(vectors: Vectors, runtime: &Runtime) -> Result<Vec<f32>> {
    runtime.install(|| {
        let (side, work) = (vectors.to_factors()?, (vectors.values.len() * vectors.factors) as f64 / 8.0);
        Ok(Session::open(runtime, Work::search(work))?
            .run(|backend| backend.gram(&side.vectors, &runtime.cancel))?
            .packed()
            .into())
    })
}

/// A vector for each of `rows`, whose columns are the `fixed` vectors. Alternating this is ALS.
pub fn solve_rows(rows: Csr, fixed: Vectors, problem: &LeastSquares, runtime: &Runtime) -> Result<Vec<f32>> {
    runtime.install(|| {
        let (matrix, side, factors) = (rows.to_sparse()?, fixed.to_factors()?, fixed.factors);
        let of_shape = |values: Option<&[f32]>, rows: usize, name: &str| match values
            .map(|values| Vectors { values, factors }.to_factors())
            .transpose()?
        {
            Some(given) if given.rows() != rows => fail!(Data, "`{name}` must have {rows} rows of {factors} numbers"),
            given => Ok(given),
        };
        let (start, given) =
            (of_shape(problem.start, matrix.rows(), "start")?, of_shape(problem.gram, factors, "gram")?);
        let weights = [problem.regularization, problem.row_regularization, problem.confidence.unwrap_or(0.0)];
        if matrix.columns() != side.rows() || !weights.iter().all(|weight| weight.is_finite() && *weight >= 0.0) {
            fail!(
                Usage,
                "there must be a fixed vector for each column, and the penalties and the confidence must be 0 or more"
            );
        }
        let penalty = Penalty { per_entry: problem.regularization, per_row: problem.row_regularization };
        let ridge = Ridge {
            penalties: Penalties { vector: penalty, bias: penalty },
            confidence: problem.confidence,
            steps: problem.steps,
        };
        let solved = Session::open(
            runtime,
            Work::of(Family::Rows, (matrix.len() * factors) as f64 * problem.steps as f64, matrix.len()),
        )?
        .run(|backend| {
            let own = (given.is_none() && ridge.confidence.is_some())
                .then(|| backend.gram(&side.vectors, &runtime.cancel))
                .transpose()?;
            let gram = given.as_ref().map(|given| &given.vectors).or(own.as_ref());
            let problems = RowProblems {
                rows: &matrix,
                fixed: &side,
                rescale: 1.0,
                scale: Scale::RAW,
                biased: false,
                ridge,
                gram,
            };
            problems.solve(
                start.clone().unwrap_or_else(|| Factors::zeros(matrix.rows(), factors)),
                backend,
                &runtime.cancel,
            )
        })?;
        Ok(solved.vectors.packed().into())
    })
}
