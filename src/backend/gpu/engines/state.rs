//! What every engine works on: the problem, both factor tables, and a queue.

use std::borrow::Cow;
use std::sync::Arc;

use super::rules::{get_rules, get_sweep_shape};
use crate::backend::gpu::context::Gpu;
use crate::backend::gpu::factor_table::{FactorTable, Sharding};
use crate::backend::gpu::layout::Layout;
use crate::backend::gpu::parameters::SweepParams;
use crate::backend::gpu::plan::Plan;
use crate::backend::gpu::queue::Queue;
use crate::backend::gpu::schedule::{Rules, Sharing};
use crate::backend::gpu::sparse_matrix::{Partitioning, SparseMatrix};
use crate::backend::problem::{Moments, Pass, Problem, windows};
use crate::base::choices::Solver;
use crate::base::error::Result;
use crate::matrix::factors::{Side, Sides, Weights};
use crate::matrix::{Cell, Sparse};

/// The part of a training run that is particular to one family of solvers.
pub trait SolverEngine: Send {
    /// Queues one pass. Its loss is what the queue reports when it finishes.
    fn launch_pass(&mut self, state: &mut TrainingState, pass: &Pass, epoch: usize) -> Result<()>;

    /// Discards all that was derived from the tables, which have new weights.
    fn reset(&mut self, _state: &mut TrainingState) -> Result<()> {
        Ok(())
    }

    /// Returns the tables that are validated and saved.
    fn get_model(&self, state: &TrainingState) -> Sides<FactorTable> {
        state.tables.clone()
    }

    fn compute_moments(&mut self, _state: &mut TrainingState) -> Result<Sides<Moments>> {
        unreachable!("this engine does not sample")
    }
}

pub struct TrainingState<'a> {
    pub problem: Problem<'a>,
    pub queue: Queue,
    pub tables: Sides<FactorTable>,
    pub rules: Rules,
    /// The entries by user, once an engine has uploaded all of them as one matrix.
    pub user_matrix: Option<Arc<SparseMatrix>>,
}

/// Returns the entries by rows of `side`: one matrix, or one for each window of an ordered epoch.
pub fn get_matrices<'a>(problem: &Problem<'a>, side: Side) -> Box<dyn Iterator<Item = Cow<'a, Sparse>> + 'a> {
    let shape = Sides { users: problem.matrix.rows(), items: problem.matrix.columns() };
    let orient = move |cell: &Cell| if side == Side::Users { *cell } else { cell.transposed() };
    let group_window =
        move |cells: &[Cell]| Cow::Owned(Sparse::group(shape[side], shape[side.other()], || cells.iter().map(orient)));
    match (problem.sequence, side) {
        (Some(sequence), _) => Box::new(windows(sequence).map(group_window)),
        (None, Side::Users) => Box::new([Cow::Borrowed(problem.matrix)].into_iter()),
        (None, Side::Items) => Box::new([Cow::Owned(problem.matrix.transposed())].into_iter()),
    }
}

impl<'a> TrainingState<'a> {
    pub fn new(gpu: &Gpu, problem: Problem<'a>, weights: &Weights) -> Result<Self> {
        let factors = weights.factors();
        let layout = gpu.get_sweep_layout(factors, get_sweep_shape(&problem, factors, gpu.tuning));
        let tables = Sides::try_new(|side| {
            // A sampler's covariates are sharded as its factors are.
            let covariate_count = problem.covariates.map_or(0, |covariates| covariates[side].columns());
            let row_bytes = Layout { factors: factors.max(covariate_count), ..layout }.row_bytes();
            // BPR draws its unseen items from one shard at a time.
            let dealt = side == Side::Items && problem.solver == Solver::Bpr;
            let sharding = Sharding { dealt, ..Sharding::fitting(gpu, weights[side].rows(), row_bytes) };
            FactorTable::new(gpu, &format!("{} factors", side.noun()), layout, sharding)
        })?;
        let rules = get_rules(&problem, layout, gpu.trips(), gpu.tuning);
        let state = Self { problem, queue: Queue::new(gpu, layout)?, tables, rules, user_matrix: None };
        state.write_weights(weights)?;
        Ok(state)
    }

    pub fn write_weights(&self, weights: &Weights) -> Result<()> {
        for side in Side::BOTH {
            self.tables[side].write(&self.queue.gpu, &weights[side], &self.problem.counts[side])?;
        }
        Ok(())
    }

    /// Uploads the entries by rows of `side`, for tasks whose partial sums take `slot_bytes`. See [`get_matrices`].
    pub fn upload_matrices(&mut self, side: Side, slot_bytes: usize) -> Result<Vec<Arc<SparseMatrix>>> {
        let gpu = &self.queue.gpu;
        // Half of a side's budget holds resident chunks. The rest is for two streamed ones and the scratch buffers.
        let side_count = if matches!(self.rules.sharing, Sharing::Racing { .. }) { 1 } else { 2 };
        let budget = gpu.budget.map_or(usize::MAX, |budget| budget as usize) / side_count;
        let partitioning = Partitioning {
            shard_rows: self.tables[side].sharding.capacity,
            columns: self.tables[side.other()].sharding,
            task_length: self.rules.task_length,
            slot_bytes,
            max_bytes: gpu.binding().min((budget / if slot_bytes > 0 { 14 } else { 4 }).max(4096)),
        };
        let mut capacity = budget / 2;
        let label = if side == Side::Users { "entries by user" } else { "entries by item" };
        let is_whole = side == Side::Users && self.problem.sequence.is_none();
        let key = self.problem.matrix_key.filter(|_| is_whole);
        let mut matrices = Vec::new();
        for matrix in get_matrices(&self.problem, side) {
            let upload = || SparseMatrix::upload(gpu, label, &matrix, partitioning, &mut capacity);
            matrices.push(gpu.handles.get_or_create(
                key,
                |kept: &SparseMatrix| kept.partitioning == partitioning,
                upload,
            )?);
        }
        if is_whole {
            self.user_matrix = matrices.first().cloned();
        }
        Ok(matrices)
    }

    /// Uploads and schedules all rows of `side`, for a solver that has no ordered epochs.
    pub fn create_plan(&mut self, side: Side, slot_bytes: usize) -> Result<Plan> {
        let matrix = self.upload_matrices(side, slot_bytes)?.remove(0);
        Plan::new(&self.queue.gpu, matrix, self.rules, |_| true)
    }

    pub fn get_sweep_params(&self, epoch: usize) -> SweepParams {
        SweepParams {
            scale: self.problem.scale.into(),
            key: self.problem.key.with(epoch as u32).0,
            rotates: self.problem.sequence.is_none().into(),
            ..Default::default()
        }
    }
}
