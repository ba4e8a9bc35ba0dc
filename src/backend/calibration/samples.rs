//! Generated jobs for each family of kernels.

use crate::backend::batch::Batch;
use crate::backend::fm::{Adagrad, FmEngine, FmProblem, FmShape, FmState, batch_size};
use crate::backend::heads::Head;
use crate::backend::heads::program::Dropout;
use crate::backend::problem::{Engine, Pass, Penalties, Penalty, Problem, Ridge, Step};
use crate::backend::traits::Backend;
use crate::base::choices::{Kind, Order, Solver};
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::{Ratings, Shape, fold_of, scale_of};
use crate::matrix::factors::{Factors, Scale, Side, Sides, Weights};
use crate::matrix::{Cell, Entry, Sparse};

const PENALTY: Penalty = Penalty { per_entry: 0.04, per_row: 3.0 };
const PENALTIES: Penalties = Penalties { vector: PENALTY, bias: PENALTY };

/// Ratings with a few held out.
pub struct RatingSample {
    pub matrix: Sparse,
    pub counts: Sides<Vec<u32>>,
    pub valid: Vec<Cell>,
    scale: Scale,
}

impl RatingSample {
    pub fn new(shape: Shape, runtime: &Runtime) -> Result<Self> {
        let all = Ratings::generate(shape, 0, runtime)?.index(false, Order::Shuffle, runtime)?.matrix;
        let is_held = |cell: &Cell| fold_of(*cell, 10, Key(0)) == 0;
        let (matrix, valid) = (all.filtered(|cell| !is_held(&cell)), all.cells().filter(is_held).collect());
        Ok(Self { counts: Sides::counts(&matrix), scale: scale_of(&matrix, true), matrix, valid })
    }

    /// Returns the ratings of 4 and 5, as implicit feedback.
    pub fn select_high_ratings(&self) -> Self {
        let is_high = |cell: Cell| cell.value >= 4.0;
        let matrix = self.matrix.filtered(is_high);
        let valid = self.valid.iter().copied().filter(|&cell| is_high(cell)).collect();
        Self { counts: Sides::counts(&matrix), scale: Scale::RAW, matrix, valid }
    }

    pub fn weights(&self, factors: usize) -> Weights {
        Sides::new(|side| Factors::random(&self.counts[side], factors, 0.02, Key(side as u32)))
    }

    pub fn engine(&self, backend: &dyn Backend, solver: Solver, weights: Weights) -> Result<Box<dyn Engine + '_>> {
        let Self { matrix, counts, valid, scale } = self;
        let problem = Problem {
            matrix,
            matrix_key: None,
            counts,
            sequence: None,
            valid,
            gram: None,
            covariates: None,
            solver,
            scale: *scale,
            biased: true,
            requires_f32: false,
            key: Key(0),
        };
        backend.engine(problem, weights)
    }

    /// The passes of one of so many epochs of a racing solver, or of ALS.
    pub fn passes(solver: Solver, epoch: usize, epochs: usize) -> Vec<Pass> {
        let decay = 1.0 - epoch as f32 / epochs as f32;
        let step = Step { rate: 0.03 * decay, bias_rate: 0.03 * decay, penalties: PENALTIES, ..Step::default() };
        match solver {
            Solver::Hogwild => vec![Pass::Hogwild(step)],
            Solver::PerUser => vec![Pass::PerUser(Step { relative_rate: decay, ..step })],
            Solver::Bpr => {
                let penalty = Penalty { per_entry: 0.02, per_row: 0.0 };
                let penalties = Penalties { vector: penalty, bias: penalty };
                vec![Pass::Bpr(Step { rate: 0.1 * decay, bias_rate: 0.1 * decay, penalties, ..step })]
            }
            _ => Side::BOTH
                .map(|side| Pass::Als(side, Ridge { penalties: PENALTIES, confidence: None, steps: 3 }))
                .into(),
        }
    }
}

/// Ten long-tailed fields whose first two decide the label, for an FFM with 4 factors or any other model with 16.
pub struct FeatureSample {
    pub shape: FmShape,
    pub row_count: usize,
    batches: Vec<Batch>,
    counts: Vec<u32>,
}

impl FeatureSample {
    pub const FIELDS: u32 = 10;

    pub fn new(kind: Kind, count: usize) -> Self {
        const VALUES: u32 = 4096;
        let (mut rows, mut labels) = (Sparse::new((Self::FIELDS * VALUES) as usize), Vec::new());
        for row in 0..count as u32 {
            let value = |field: u32| (VALUES as f32).powf(Key(row).with(field).uniform()) as u32 - 1;
            rows.push_row((0..Self::FIELDS).map(|field| Entry { index: field * VALUES + value(field), value: 1.0 }));
            labels.push(((value(0) + value(1)) % 2) as f32);
        }
        let (fields, words) = (if kind == Kind::Fm { 1 } else { Self::FIELDS }, if kind == Kind::Ffm { 1 } else { 4 });
        let head =
            kind.is_neural().then(|| Head { kind, fields: fields as usize, factors: 16, layers: vec![256, 128] });
        let field_of = (0..=Self::FIELDS * VALUES).map(|feature| (feature / VALUES).min(fields - 1)).collect();
        let shape = FmShape { fields: fields as usize, words, field_of, head };
        let batches = Batch::cut(&rows, &labels, &Vec::from_iter(0..count as u32), batch_size(&shape, count));
        Self { shape, row_count: count, batches, counts: [rows.column_counts(), vec![0]].concat() }
    }

    pub fn engine(&self, backend: &dyn Backend) -> Result<Box<dyn FmEngine + '_>> {
        let Self { shape, batches, counts, .. } = self;
        let state = FmState::new(shape, Factors::random(counts, shape.columns(), 0.02, Key(0)), Key(1));
        backend.fm_engine(FmProblem { shape, batches, counts, logistic: true }, state)
    }

    /// Returns the summed loss.
    pub fn epoch(&self, engine: &mut dyn FmEngine, cancel: &Cancel) -> Result<f64> {
        let step = Adagrad { rate: 0.1, penalty: Penalty { per_entry: 0.0, per_row: 1.0 }, dropout: Dropout::NONE };
        engine.run(&Vec::from_iter(0..self.batches.len()), step, cancel)
    }
}
