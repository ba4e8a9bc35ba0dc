//! The engine of ALS: conjugate gradients on every row of one side, with the other side fixed.
//!
//! Each pass sums the entries' gradients with `als_gradient`, multiplies by the Gram matrix, and steps
//! with `als`. Rows are cut into tasks of bounded length, so the load is even.

use wgpu::Buffer;

use super::state::{SolverEngine, TrainingState};
use crate::backend::gpu::gram::CrossProduct;
use crate::backend::gpu::packed_table::{PackedTable, Packing};
use crate::backend::gpu::parameters::{AlsParams, Operand, ProductParams, SweepParams};
use crate::backend::gpu::plan::{DeviceChunk, Plan, SweepBuffers};
use crate::backend::gpu::product::launch_product;
use crate::backend::gpu::queue::{Launch, Queue};
use crate::backend::gpu::shader::Kernel;
use crate::backend::problem::{Pass, Ridge};
use crate::base::error::Result;
use crate::matrix::factors::{Side, Sides};

/// All that solving one side needs. Each chunk uses the buffers in turn.
struct SideSolver {
    plan: Plan,
    /// A partial gradient for each task.
    slots: Buffer,
    /// These have a row for each row of a chunk.
    gram_products: Buffer,
    directions: Buffer,
    residuals: Buffer,
    /// For implicit feedback: the Gram matrix of the fixed side.
    gram: Option<CrossProduct>,
    /// The fixed side in f16, if the layout asks for that.
    fixed_rows: Option<PackedTable>,
}

/// A side's solver is made by the first pass over it, since `solve_rows` has passes over one side only.
#[derive(Default)]
pub struct AlsEngine {
    solvers: Sides<Option<SideSolver>>,
}

impl SideSolver {
    fn new(state: &mut TrainingState, side: Side, is_implicit: bool) -> Result<Self> {
        let layout = state.queue.layout;
        let plan = state.create_plan(side, layout.row_bytes())?;
        let gpu = &state.queue.gpu;
        let chunk_bytes = plan.max_rows * layout.row_bytes();
        let fixed_sharding = state.tables[side.other()].sharding;
        let pack_fixed_rows = || PackedTable::new(gpu, "fixed rows", layout, fixed_sharding, Packing::Scaled);
        Ok(Self {
            slots: gpu.storage("partial gradients", plan.max_slots * layout.row_bytes())?,
            gram_products: gpu.storage("Gram products", if is_implicit { chunk_bytes } else { 0 })?,
            directions: gpu.storage("directions", chunk_bytes)?,
            residuals: gpu.storage("residuals", chunk_bytes)?,
            gram: is_implicit.then(|| CrossProduct::for_gram(gpu, layout, fixed_sharding.rows)).transpose()?,
            fixed_rows: layout.half.then(pack_fixed_rows).transpose()?,
            plan,
        })
    }

    fn launch(&self, state: &mut TrainingState, side: Side, ridge: Ridge) -> Result<()> {
        let params = AlsParams {
            sweep: state.get_sweep_params(0),
            penalties: ridge.penalties.into(),
            pass_index: 0,
            is_implicit: self.gram.is_some().into(),
            confidence: ridge.confidence.unwrap_or(0.0),
            biased: state.problem.biased.into(),
        };
        let queue = &mut state.queue;
        let fixed = &state.tables[side.other()];
        match (&self.gram, state.problem.gram) {
            (Some(gram), Some(host_gram)) => gram.write(queue, host_gram)?,
            (Some(gram), None) => gram.launch(queue, fixed, fixed)?,
            (None, _) => {}
        }
        if let Some(fixed_rows) = &self.fixed_rows {
            fixed_rows.pack(queue, fixed)?;
        }
        let fixed_shards = self.fixed_rows.as_ref().map_or(&fixed.shards, |packed| &packed.shards);
        self.plan.for_each_chunk(queue, |queue, chunk| {
            for pass_index in 0..=ridge.steps as u32 {
                let params = AlsParams { sweep: chunk.locate_rows(params.sweep), pass_index, ..params };
                self.launch_step(queue, chunk, &state.tables[side].shards[chunk.shard], fixed_shards, params)?;
            }
            Ok(())
        })
    }

    /// Queues one pass of conjugate gradients on the rows of `chunk`, which lie in the shard `own`.
    fn launch_step(
        &self,
        queue: &mut Queue,
        chunk: &DeviceChunk,
        own: &Buffer,
        fixed: &[Buffer],
        params: AlsParams,
    ) -> Result<()> {
        let layout = queue.layout;
        let (vectors, first_row) = if params.pass_index == 0 { (own, chunk.rows.start) } else { (&self.directions, 0) };
        let buffers = SweepBuffers { own: vectors, other: fixed, slots: Some(&self.slots) };
        let sweep = SweepParams { first_row: first_row as u32, ..params.sweep };
        chunk.launch_sweep(queue, Kernel::AlsGradient, buffers, sweep, |sweep| AlsParams { sweep, ..params })?;
        if let Some(gram) = &self.gram {
            let product = ProductParams {
                left: Operand::from_rows(layout, first_row, chunk.rows.len()),
                right: Operand::from_columns(layout, 0, layout.factors),
                depth: layout.factors as u32,
                part_depth: layout.factors as u32,
                output_row_stride: 4 * layout.stride() as u32,
                ..Default::default()
            };
            launch_product(queue, product, [vectors, &gram.result, &self.gram_products])?;
        }
        let buffers = [&chunk.first_slots, &self.slots, &self.gram_products, own, &self.directions, &self.residuals];
        let cost = 8 * layout.vecs();
        queue.launch(Launch { kernel: Kernel::Als, params, buffers: &buffers, units: 0..chunk.rows.len(), cost })
    }
}

impl SolverEngine for AlsEngine {
    fn launch_pass(&mut self, state: &mut TrainingState, pass: &Pass, _epoch: usize) -> Result<()> {
        let Pass::Als(side, ridge) = *pass else { unreachable!("{pass:?} is not a pass of ALS") };
        let solver = match self.solvers[side].take() {
            Some(solver) => solver,
            None => SideSolver::new(state, side, ridge.confidence.is_some())?,
        };
        self.solvers[side].insert(solver).launch(state, side, ridge)
    }
}
