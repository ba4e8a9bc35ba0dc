//! The engine of the solvers that take gradient steps: `hogwild`, `bpr`, `per-user`, `alternating` and `batch`.

use std::sync::Arc;

use wgpu::Buffer;

use super::rules::{LONG_ROW, get_sufficient_steps, get_write_cap};
use super::state::{SolverEngine, TrainingState};
use crate::backend::gpu::combine::launch_combine;
use crate::backend::gpu::factor_table::FactorTable;
use crate::backend::gpu::packed_table::{PackedTable, Packing};
use crate::backend::gpu::parameters::SgdParams;
use crate::backend::gpu::plan::{Plan, SweepBuffers};
use crate::backend::gpu::queue::{Launch, Queue};
use crate::backend::gpu::schedule::{Rules, Sharing};
use crate::backend::gpu::shader::Kernel;
use crate::backend::problem::{Pass, Step};
use crate::base::choices::Solver;
use crate::base::error::Result;
use crate::matrix::factors::{Side, Sides};

/// The most that a row's rate is multiplied by: 4, but never so much that a stable rate stops being one.
pub fn get_max_boost(step: Step) -> f32 {
    (0.25 / step.rate.max(step.bias_rate)).clamp(1.0, 4.0)
}

/// A sweep whose tasks leave partial sums, along whose total each row then takes one step.
struct SummingSweep {
    plan: Plan,
    slots: Buffer,
    sums: Buffer,
}

/// The sweeps over one side.
#[derive(Default)]
struct SideSweeps {
    /// For the rows that step after each entry: a plan for each window of the epoch.
    stepping: Vec<Plan>,
    summing: Option<SummingSweep>,
}

pub struct SgdEngine {
    sweeps: Sides<SideSweeps>,
    /// For the solvers that race: the working copy of the side that all workers write.
    shared_rows: Option<PackedTable>,
    /// For `batch`: the target of the users' step, while the items' gradient still needs the old values.
    next_users: Option<FactorTable>,
}

impl SummingSweep {
    fn new(queue: &Queue, plan: Plan) -> Result<Self> {
        let row_bytes = queue.layout.row_bytes();
        let slots = queue.gpu.storage("partial gradients", plan.max_slots * row_bytes)?;
        let sums = queue.gpu.storage("gradients", plan.max_rows * row_bytes)?;
        Ok(Self { plan, slots, sums })
    }

    /// Queues `kernel` with the first of `params`, and then a step of the rows of `own` with the second.
    fn launch(
        &self,
        queue: &mut Queue,
        kernel: Kernel,
        own: &FactorTable,
        other: &[Buffer],
        params: [SgdParams; 2],
    ) -> Result<()> {
        let [sweep_params, step_params] = params;
        self.plan.for_each_chunk(queue, |queue, chunk| {
            let own = &own.shards[chunk.shard];
            let sweep = chunk.locate_rows(sweep_params.sweep);
            let buffers = SweepBuffers { own, other, slots: Some(&self.slots) };
            chunk.launch_sweep(queue, kernel, buffers, sweep, |sweep| SgdParams { sweep, ..sweep_params })?;
            launch_combine(queue, [&chunk.first_slots, &self.slots, &self.sums], chunk.rows.len(), 4)?;
            let units = 0..chunk.rows.len() * (queue.layout.vecs() + 1);
            let params = SgdParams { sweep, ..step_params };
            queue.launch(Launch { kernel: Kernel::Descend, params, buffers: &[&self.sums, own], units, cost: 4 })
        })
    }
}

impl SideSweeps {
    fn new(state: &mut TrainingState, side: Side) -> Result<Self> {
        let row_bytes = state.queue.layout.row_bytes();
        let solver = state.problem.solver;
        if matches!(solver, Solver::PerUser | Solver::Batch) {
            let plan = state.create_plan(side, row_bytes)?;
            return Ok(Self { stepping: Vec::new(), summing: Some(SummingSweep::new(&state.queue, plan)?) });
        }
        let counts = &state.problem.counts[side];
        let is_long = |row: usize| solver == Solver::Alternating && counts[row] as usize > LONG_ROW;
        let has_long_rows = (0..counts.len()).any(is_long);
        let mut sweeps = Self::default();
        for matrix in state.upload_matrices(side, if has_long_rows { row_bytes } else { 0 })? {
            if has_long_rows {
                let task_length = state.rules.task_length.min(LONG_ROW);
                let rules = Rules { sharing: Sharing::Split, task_length, ..state.rules };
                let plan = Plan::new(&state.queue.gpu, Arc::clone(&matrix), rules, is_long)?;
                sweeps.summing = Some(SummingSweep::new(&state.queue, plan)?);
            }
            sweeps.stepping.push(Plan::new(&state.queue.gpu, matrix, state.rules, |row| !is_long(row))?);
        }
        Ok(sweeps)
    }
}

fn get_params(state: &TrainingState, step: Step, epoch: usize) -> SgdParams {
    SgdParams {
        sweep: state.get_sweep_params(epoch),
        penalties: step.penalties.into(),
        rate: step.rate,
        bias_rate: step.bias_rate,
        relative_rate: step.relative_rate,
        max_boost: get_max_boost(step),
        sufficient_steps: get_sufficient_steps(state.problem.solver),
        write_cap: get_write_cap(&state.problem, state.queue.gpu.tuning),
        biased: state.problem.biased.into(),
    }
}

impl SgdEngine {
    pub fn new(state: &mut TrainingState) -> Result<Self> {
        let gpu = state.queue.gpu.clone();
        let owner = state.problem.owner();
        let mut engine = Self { sweeps: Sides::default(), shared_rows: None, next_users: None };
        engine.sweeps[owner] = SideSweeps::new(state, owner)?;
        if matches!(state.rules.sharing, Sharing::Racing { .. }) {
            let sharding = state.tables[owner.other()].sharding;
            engine.shared_rows =
                Some(PackedTable::new(&gpu, "shared rows", state.queue.layout, sharding, Packing::Shared)?);
        } else {
            engine.sweeps[owner.other()] = SideSweeps::new(state, owner.other())?;
        }
        if state.problem.solver == Solver::Batch {
            engine.next_users = Some(state.tables.users.alike(&gpu, "next user factors")?);
        }
        engine.reset(state)?;
        Ok(engine)
    }

    /// Queues the sweeps over `side`. They read and write its rows in `own`.
    fn launch_side(
        &self,
        state: &mut TrainingState,
        side: Side,
        own: &FactorTable,
        step: Step,
        epoch: usize,
    ) -> Result<()> {
        let [stepping_kernel, summing_kernel] = match state.problem.solver {
            Solver::Hogwild => [Kernel::Hogwild; 2],
            Solver::Bpr => [Kernel::Bpr; 2],
            Solver::PerUser => [Kernel::PerUser; 2],
            Solver::Alternating => [Kernel::Alternate, Kernel::AlternatePart],
            _ => [Kernel::Batch; 2],
        };
        let other_table = state.tables[side.other()].clone();
        let other = self.shared_rows.as_ref().map_or(&other_table.shards, |packed| &packed.shards);
        let SideSweeps { stepping, summing } = &self.sweeps[side];
        for (window, plan) in stepping.iter().enumerate() {
            let params = get_params(state, step.in_window(window, stepping.len()), epoch);
            plan.for_each_chunk(&mut state.queue, |queue, chunk| {
                let buffers = SweepBuffers { own: &own.shards[chunk.shard], other, slots: None };
                let sweep = chunk.locate_rows(params.sweep);
                chunk.launch_sweep(queue, stepping_kernel, buffers, sweep, |sweep| SgdParams { sweep, ..params })
            })?;
        }
        if let Some(summing) = summing {
            // Each part of a long row steps from the same start, and the row moves by the mean of their moves.
            let mean_move = Step { rate: 1.0, bias_rate: 1.0, ..Step::default() };
            let row_step = if summing_kernel == Kernel::AlternatePart { mean_move } else { step };
            let params = [step, row_step].map(|step| get_params(state, step, epoch));
            summing.launch(&mut state.queue, summing_kernel, own, other, params)?;
        }
        let params = get_params(state, step, epoch);
        match &self.shared_rows {
            Some(shared_rows) => shared_rows.unpack(&mut state.queue, &other_table, params),
            None => Ok(()),
        }
    }

    /// Takes both sides' gradients at the old weights.
    fn launch_batch(&mut self, state: &mut TrainingState, step: Step, epoch: usize) -> Result<()> {
        let next_users = self.next_users.take().expect("`batch` has a second table of users");
        state.tables.users.copy_to(&next_users, &mut state.queue)?;
        self.launch_side(state, Side::Users, &next_users, step, epoch)?;
        // Both sweeps report the same loss, so the first is discarded.
        state.queue.finish()?;
        self.launch_side(state, Side::Items, &state.tables.items.clone(), step, epoch)?;
        self.next_users = Some(std::mem::replace(&mut state.tables.users, next_users));
        Ok(())
    }
}

impl SolverEngine for SgdEngine {
    fn launch_pass(&mut self, state: &mut TrainingState, pass: &Pass, epoch: usize) -> Result<()> {
        let (side, step) = match *pass {
            Pass::Hogwild(step) | Pass::Bpr(step) | Pass::PerUser(step) => (state.problem.owner(), step),
            Pass::Alternate(side, step) => (side, step),
            Pass::Batch(step) => return self.launch_batch(state, step, epoch),
            _ => unreachable!("{pass:?} is not a pass of gradient steps"),
        };
        self.launch_side(state, side, &state.tables[side].clone(), step, epoch)
    }

    fn reset(&mut self, state: &mut TrainingState) -> Result<()> {
        match &self.shared_rows {
            Some(shared_rows) => shared_rows.pack(&mut state.queue, &state.tables[state.problem.owner().other()]),
            None => Ok(()),
        }
    }
}
