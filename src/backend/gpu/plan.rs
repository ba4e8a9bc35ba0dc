//! A sparse matrix on the device together with a schedule for each of its blocks, and the launch of a sweep over them.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use wgpu::Buffer;

use super::context::Gpu;
use super::parameters::{SweepParams, Task};
use super::queue::{Launch, Queue};
use super::schedule::{Dispatch, Rules, Schedule};
use super::shader::Kernel;
use super::sparse_matrix::{Chunk, SparseMatrix, Storage};
use crate::base::error::Result;
use crate::base::random::Key;

/// The schedules of one chunk's blocks.
struct ChunkSchedule {
    blocks: Vec<(Storage<Task>, Vec<Dispatch>)>,
    /// Where each row's slots start, and where the last ends.
    first_slots: Storage<u32>,
}

pub struct Plan {
    pub matrix: Arc<SparseMatrix>,
    chunks: Vec<ChunkSchedule>,
    /// The most rows and the most slots in any chunk.
    pub max_rows: usize,
    pub max_slots: usize,
}

/// A block and its tasks, both on the device.
pub struct DeviceBlock<'a> {
    pub column_shard: usize,
    pub column_count: usize,
    pub entries: Buffer,
    pub tasks: Buffer,
    pub dispatches: &'a [Dispatch],
}

/// A chunk that is ready for launches.
pub struct DeviceChunk<'a> {
    /// The shard of the rows' factor table, and the index of that shard's first row.
    pub shard: usize,
    pub shard_start: usize,
    /// Within the shard.
    pub rows: Range<usize>,
    pub blocks: Vec<DeviceBlock<'a>>,
    pub first_slots: Buffer,
}

/// The buffers of a kernel that is built on `shaders/sweep/sweep.wgsl`.
#[derive(Clone, Copy)]
pub struct SweepBuffers<'a> {
    pub own: &'a Buffer,
    /// The shards of the other side.
    pub other: &'a [Buffer],
    /// For kernels that leave a partial sum for each task.
    pub slots: Option<&'a Buffer>,
}

/// Gives each task a slot, with each row's slots adjacent. Returns where those of each row start, and where the last end.
fn assign_slots(schedules: &mut [Schedule], row_count: usize) -> Vec<u32> {
    let mut starts = vec![0; row_count + 2];
    for task in schedules.iter().flat_map(|schedule| &schedule.tasks) {
        starts[task.row as usize + 2] += 1;
    }
    for row in 2..starts.len() {
        starts[row] += starts[row - 1];
    }
    for task in schedules.iter_mut().flat_map(|schedule| &mut schedule.tasks) {
        task.slot = starts[task.row as usize + 1];
        starts[task.row as usize + 1] += 1;
    }
    starts.pop();
    starts
}

impl Plan {
    /// Schedules the rows of `matrix` whose index `is_included` accepts.
    pub fn new(
        gpu: &Gpu,
        matrix: Arc<SparseMatrix>,
        rules: Rules,
        is_included: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let mut chunks = Vec::new();
        let mut max_slots = 0;
        for Chunk { rows, blocks, is_resident } in &matrix.chunks {
            let is_row_included = |row| is_included(rows.start + row);
            let mut schedules: Vec<_> =
                blocks.iter().map(|block| Schedule::new(&block.row_starts, rules, is_row_included)).collect();
            let has_slots = matrix.partitioning.slot_bytes > 0;
            let first_slots = if has_slots { assign_slots(&mut schedules, rows.len()) } else { vec![0] };
            max_slots = max_slots.max(first_slots[first_slots.len() - 1] as usize);
            let store =
                |Schedule { tasks, dispatches }| Ok((Storage::new(gpu, "tasks", &tasks, *is_resident)?, dispatches));
            chunks.push(ChunkSchedule {
                blocks: schedules.into_iter().map(store).collect::<Result<_>>()?,
                first_slots: Storage::new(gpu, "first slots", &first_slots, *is_resident)?,
            });
        }
        let max_rows = matrix.chunks.iter().map(|chunk| chunk.rows.len()).max().unwrap_or(0);
        Ok(Self { matrix, chunks, max_rows, max_slots })
    }

    /// Calls `launch` with each chunk in turn, after uploading it if it streams.
    pub fn for_each_chunk(
        &self,
        queue: &mut Queue,
        mut launch: impl FnMut(&mut Queue, &DeviceChunk) -> Result<()>,
    ) -> Result<()> {
        let partitioning = self.matrix.partitioning;
        for (chunk, schedule) in self.matrix.chunks.iter().zip(&self.chunks) {
            let mut blocks = Vec::new();
            for (block, (tasks, dispatches)) in chunk.blocks.iter().zip(&schedule.blocks) {
                blocks.push(DeviceBlock {
                    column_shard: block.column_shard,
                    column_count: partitioning.columns.rows_in(block.column_shard),
                    entries: block.entries.get_buffer(&queue.gpu)?,
                    tasks: tasks.get_buffer(&queue.gpu)?,
                    dispatches,
                });
            }
            let shard = chunk.rows.start / partitioning.shard_rows;
            let shard_start = shard * partitioning.shard_rows;
            let rows = chunk.rows.start - shard_start..chunk.rows.end - shard_start;
            let first_slots = schedule.first_slots.get_buffer(&queue.gpu)?;
            launch(queue, &DeviceChunk { shard, shard_start, rows, blocks, first_slots })?;
            if !chunk.is_resident {
                // This waits for the chunk before, so at most two are on the device.
                queue.submit()?;
            }
        }
        Ok(())
    }
}

impl DeviceChunk<'_> {
    /// Returns `sweep`, pointed at this chunk's rows in their shard.
    pub fn locate_rows(&self, sweep: SweepParams) -> SweepParams {
        SweepParams { first_row: self.rows.start as u32, ..sweep }
    }

    /// Queues `kernel` over every block. `make_params` wraps `sweep`, with each dispatch's own fields filled in.
    pub fn launch_sweep<P: Pod>(
        &self,
        queue: &mut Queue,
        kernel: Kernel,
        buffers: SweepBuffers,
        sweep: SweepParams,
        make_params: impl Fn(SweepParams) -> P,
    ) -> Result<()> {
        let entry_cost = kernel.words_per_entry(queue.layout);
        for (block, block_index) in self.blocks.iter().zip(0..) {
            let mut bindings = vec![&buffers.other[block.column_shard], buffers.own, &block.tasks, &block.entries];
            bindings.extend(buffers.slots);
            for dispatch in block.dispatches {
                let params = make_params(SweepParams {
                    first_task: dispatch.tasks.start as u32,
                    task_count: dispatch.tasks.len() as u32,
                    worker_count: dispatch.worker_count as u32,
                    other_row_count: block.column_count as u32,
                    key: Key(sweep.key).with((self.shard_start + self.rows.start) as u32).with(block_index).0,
                    ..sweep
                });
                let cost = dispatch.entry_count.div_ceil(dispatch.worker_count) * entry_cost;
                queue.launch(Launch { kernel, params, buffers: &bindings, units: 0..dispatch.worker_count, cost })?;
            }
        }
        Ok(())
    }
}
