//! The engine of Gibbs sampling: for the bias and then each quad of factors, `bayes_sums` and then `bayes`.

use wgpu::Buffer;

use super::state::{SolverEngine, TrainingState};
use crate::backend::gpu::factor_table::FactorTable;
use crate::backend::gpu::gram::CrossProduct;
use crate::backend::gpu::layout::{Layout, WORD};
use crate::backend::gpu::parameters::{AverageParams, GibbsParams, SweepParams};
use crate::backend::gpu::plan::{DeviceChunk, Plan};
use crate::backend::gpu::queue::{Launch, Queue};
use crate::backend::gpu::shader::Kernel;
use crate::backend::problem::{Moments, Pass, Prior};
use crate::base::error::Result;
use crate::matrix::factors::{Factors, Side, Sides};

/// The size of `Slot` in `shaders/common/slot.wgsl`.
pub const SLOT_BYTES: usize = 5 * WORD;

/// What the sampler keeps on the device for one side, besides the sample.
struct SideSampler {
    plan: Plan,
    slots: Buffer,
    /// For each row of a chunk, its change in the last pass.
    changes: Buffer,
    /// For each block of a chunk, the errors of its entries.
    errors: Vec<Buffer>,
    /// Sharded as the sample is.
    covariates: FactorTable,
    /// A row of precisions, and then a row of slopes for each covariate.
    prior: FactorTable,
    covariate_products: CrossProduct,
    squares: CrossProduct,
    mean: FactorTable,
}

pub struct GibbsEngine {
    samplers: Sides<SideSampler>,
    /// Whether the running mean has begun.
    has_mean: bool,
}

impl SideSampler {
    fn new(state: &mut TrainingState, side: Side) -> Result<Self> {
        let plan = state.create_plan(side, SLOT_BYTES)?;
        let gpu = &state.queue.gpu;
        let sample = &state.tables[side];
        let layout = sample.layout;
        let host_covariates = &state.problem.covariates()[side];
        let covariate_count = host_covariates.columns();
        let covariates =
            FactorTable::new(gpu, "covariates", Layout { factors: covariate_count, ..layout }, sample.sharding)?;
        covariates.write_rows(gpu, host_covariates, &[], &[])?;

        let mut block_lengths = Vec::new();
        for chunk in &plan.matrix.chunks {
            block_lengths.resize(block_lengths.len().max(chunk.blocks.len()), 0);
            for (length, block) in block_lengths.iter_mut().zip(&chunk.blocks) {
                *length = block.row_starts[chunk.rows.len()].max(*length);
            }
        }
        let prior = gpu.storage("prior", (1 + 4 * covariates.layout.vecs()) * layout.row_bytes())?;
        let columns_with_bias = 4 * layout.vecs() + 1;
        let row_count = sample.sharding.rows;
        Ok(Self {
            slots: gpu.storage("partial sums", plan.max_slots * SLOT_BYTES)?,
            changes: gpu.storage("changes", plan.max_rows * WORD)?,
            errors: block_lengths
                .iter()
                .map(|&length| gpu.storage("errors", 4 * length as usize))
                .collect::<Result<_>>()?,
            plan,
            covariates,
            prior: FactorTable::of(prior, layout, 1 + covariate_count),
            covariate_products: CrossProduct::new(gpu, layout, row_count, covariate_count, columns_with_bias)?,
            squares: CrossProduct::new(gpu, layout, row_count, columns_with_bias, columns_with_bias)?,
            mean: sample.alike(gpu, "mean of the samples")?,
        })
    }

    fn launch_draw(&self, state: &mut TrainingState, side: Side, prior: &Prior) -> Result<()> {
        let layout = state.queue.layout;
        let get_value = |row: usize, coordinate| match row {
            0 => prior.precisions[coordinate],
            _ => prior.slopes.coordinate(row - 1, coordinate),
        };
        let prior_rows = Factors::from_coordinates(1 + prior.slopes.rows(), layout.factors, get_value);
        self.prior.write(&state.queue.gpu, &prior_rows, &[])?;
        let params = GibbsParams {
            sweep: SweepParams { key: prior.key.0, ..state.get_sweep_params(0) },
            covariate_quads: self.covariates.layout.vecs() as u32,
            covariate_stride: self.covariates.layout.stride() as u32,
            noise: prior.noise,
            biased: state.problem.biased.into(),
            ..Default::default()
        };
        self.plan.for_each_chunk(&mut state.queue, |queue, chunk| {
            let own = &state.tables[side].shards[chunk.shard];
            for pass_index in 0..=layout.vecs() as u32 {
                let sweep = chunk.locate_rows(params.sweep);
                let params = GibbsParams { sweep, shard_start: chunk.shard_start as u32, pass_index, ..params };
                self.launch_quad(queue, chunk, own, &state.tables[side.other()], params)?;
            }
            Ok(())
        })
    }

    /// Queues the draw of the bias, or of one quad of factors, for the rows of `chunk`.
    fn launch_quad(
        &self,
        queue: &mut Queue,
        chunk: &DeviceChunk,
        own: &Buffer,
        other: &FactorTable,
        params: GibbsParams,
    ) -> Result<()> {
        let entry_cost = if params.pass_index == 0 { queue.layout.stride() } else { 3 };
        for (block, errors) in chunk.blocks.iter().zip(&self.errors) {
            let buffers = [
                &other.shards[block.column_shard],
                own,
                &block.tasks,
                &block.entries,
                &self.slots,
                errors,
                &self.changes,
            ];
            for dispatch in block.dispatches {
                let cost = (entry_cost * dispatch.entry_count).div_ceil(dispatch.tasks.len());
                let units = dispatch.tasks.clone();
                queue.launch(Launch { kernel: Kernel::BayesSums, params, buffers: &buffers, units, cost })?;
            }
        }
        let covariates = &self.covariates.shards[chunk.shard];
        let buffers = [&chunk.first_slots, &self.slots, &self.prior.shards[0], own, &self.changes, covariates];
        let cost = 16 + 5 * params.covariate_quads as usize;
        queue.launch(Launch { kernel: Kernel::Bayes, params, buffers: &buffers, units: 0..chunk.rows.len(), cost })
    }

    /// Queues the move of the mean by `fraction` of the way to `sample`.
    fn launch_average(&self, queue: &mut Queue, sample: &FactorTable, fraction: f32) -> Result<()> {
        for (shard, (drawn, mean)) in sample.shards.iter().zip(&self.mean.shards).enumerate() {
            let units = 0..sample.sharding.rows_in(shard) * sample.layout.stride();
            let params = AverageParams { fraction };
            queue.launch(Launch { kernel: Kernel::Average, params, buffers: &[drawn, mean], units, cost: 3 })?;
        }
        Ok(())
    }

    /// The queue must have finished.
    fn read_moments(&self, queue: &Queue) -> Result<Moments> {
        let gram = self.squares.read(queue)?;
        let mut squares = vec![gram.biases[4 * queue.layout.vecs()]];
        squares.extend((0..queue.layout.factors).map(|factor| gram.vectors.row(factor)[factor]));
        Ok(Moments { products: self.covariate_products.read(queue)?, squares })
    }
}

impl GibbsEngine {
    pub fn new(state: &mut TrainingState) -> Result<Self> {
        Ok(Self { samplers: Sides::try_new(|side| SideSampler::new(state, side))?, has_mean: false })
    }
}

impl SolverEngine for GibbsEngine {
    fn launch_pass(&mut self, state: &mut TrainingState, pass: &Pass, _epoch: usize) -> Result<()> {
        match pass {
            Pass::Gibbs(side, prior) => self.samplers[*side].launch_draw(state, *side, prior),
            Pass::Average(fraction) => {
                for side in Side::BOTH {
                    if self.has_mean {
                        self.samplers[side].launch_average(&mut state.queue, &state.tables[side], *fraction)?;
                    } else {
                        state.tables[side].copy_to(&self.samplers[side].mean, &mut state.queue)?;
                    }
                }
                self.has_mean = true;
                Ok(())
            }
            _ => unreachable!("{pass:?} is not a pass of Gibbs sampling"),
        }
    }

    fn reset(&mut self, _state: &mut TrainingState) -> Result<()> {
        self.has_mean = false;
        Ok(())
    }

    fn get_model(&self, state: &TrainingState) -> Sides<FactorTable> {
        if self.has_mean { Sides::new(|side| self.samplers[side].mean.clone()) } else { state.tables.clone() }
    }

    fn compute_moments(&mut self, state: &mut TrainingState) -> Result<Sides<Moments>> {
        for side in Side::BOTH {
            let sampler = &self.samplers[side];
            let sample = &state.tables[side];
            sampler.covariate_products.launch(&mut state.queue, &sampler.covariates, sample)?;
            sampler.squares.launch(&mut state.queue, sample, sample)?;
        }
        state.queue.finish()?;
        Sides::try_new(|side| self.samplers[side].read_moments(&state.queue))
    }
}
