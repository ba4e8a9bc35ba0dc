//! A CSR matrix on the device, cut to fit the binding limit and the memory budget.
//!
//! A chunk is a range of rows, with a block for each shard of the columns that those rows touch. With one such shard,
//! a block is a slice of the host's entries, uploaded as it is. Chunks are independent, so those that the budget cannot
//! keep on the device stream through it.

use std::ops::Range;

use bytemuck::Pod;
use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::Sharding;
use super::parameters::Task;
use crate::base::error::Result;
use crate::matrix::{Cell, Entry, Sparse};

/// An array that stays on the device, or that is uploaded for each use.
pub enum Storage<T> {
    Resident(Buffer),
    Streamed(&'static str, Vec<T>),
}

impl<T: Pod + Sync> Storage<T> {
    pub fn new(gpu: &Gpu, label: &'static str, values: &[T], is_resident: bool) -> Result<Self> {
        Ok(if is_resident {
            Self::Resident(gpu.upload(label, values)?)
        } else {
            Self::Streamed(label, values.to_vec())
        })
    }

    pub fn get_buffer(&self, gpu: &Gpu) -> Result<Buffer> {
        match self {
            Self::Resident(buffer) => Ok(buffer.clone()),
            Self::Streamed(label, values) => gpu.upload(label, values),
        }
    }
}

/// The bounds on a matrix's chunks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Partitioning {
    /// The rows in a shard of the rows' factor table. A chunk lies within one shard.
    pub shard_rows: usize,
    pub columns: Sharding,
    /// The most entries in a task, and the bytes of a task's partial sum.
    pub task_length: usize,
    pub slot_bytes: usize,
    /// The most bytes for a chunk's entries and tasks, and as many for its partial sums.
    pub max_bytes: usize,
}

/// Some rows' entries in one shard of the columns, with column indices within that shard.
pub struct Block {
    pub column_shard: usize,
    /// Where each of the chunk's rows starts, and where the last ends.
    pub row_starts: Vec<u32>,
    pub entries: Storage<Entry>,
}

pub struct Chunk {
    pub rows: Range<usize>,
    pub blocks: Vec<Block>,
    pub is_resident: bool,
}

pub struct SparseMatrix {
    pub partitioning: Partitioning,
    /// Those that have entries.
    pub chunks: Vec<Chunk>,
    row_count: usize,
}

impl Partitioning {
    /// Returns the most tasks for a row of `length` entries, and the bytes of those tasks and entries.
    fn measure_row(self, length: usize) -> (usize, usize) {
        let task_count = length.clamp(1, self.columns.shards()) + length / self.task_length;
        (task_count, length * size_of::<Entry>() + task_count * size_of::<Task>())
    }

    /// An upper bound on the bytes of all chunks of `matrix`.
    pub fn count_bytes(self, matrix: &Sparse) -> usize {
        self.measure_row(matrix.len()).1 + matrix.rows() * self.columns.shards() * size_of::<Task>()
    }

    /// Returns the end of the chunk that begins at `first_row`, and its size in bytes.
    fn find_chunk_end(self, matrix: &Sparse, first_row: usize) -> (usize, usize) {
        let shard_end = matrix.rows().min((first_row / self.shard_rows + 1) * self.shard_rows);
        let mut chunk_bytes = 0;
        let mut task_count = 0;
        for row in first_row..shard_end {
            let (row_tasks, row_bytes) = self.measure_row(matrix.row(row).len());
            task_count += row_tasks;
            if row > first_row && (chunk_bytes + row_bytes).max(task_count * self.slot_bytes) > self.max_bytes {
                return (row, chunk_bytes);
            }
            chunk_bytes += row_bytes;
        }
        (shard_end, chunk_bytes)
    }

    /// Regroups the entries of `rows` by column shard and then by row.
    fn group_by_shard(self, matrix: &Sparse, rows: Range<usize>) -> Sparse {
        let relocate = |cell: Cell| {
            let (shard, column) = self.columns.locate(cell.column);
            Cell { row: (shard * rows.len() + cell.row as usize - rows.start) as u32, column, value: cell.value }
        };
        let cells = || matrix.cells_of(rows.clone()).map(relocate);
        Sparse::group(self.columns.shards() * rows.len(), self.columns.capacity, cells)
    }
}

impl SparseMatrix {
    /// Returns the row starts and the entries, if the whole matrix lies in one resident buffer.
    pub fn get_single_block(&self) -> Option<(&[u32], &Buffer)> {
        let [chunk] = &self.chunks[..] else { return None };
        let [Block { row_starts, entries: Storage::Resident(entries), .. }] = &chunk.blocks[..] else { return None };
        (chunk.rows.len() == self.row_count && self.partitioning.columns.shards() == 1).then_some((row_starts, entries))
    }

    /// Uploads chunks of `matrix` while they fit `capacity` bytes, which it reduces. The other chunks will stream.
    pub fn upload(
        gpu: &Gpu,
        label: &'static str,
        matrix: &Sparse,
        partitioning: Partitioning,
        capacity: &mut usize,
    ) -> Result<Self> {
        let mut chunks = Vec::new();
        let mut first_row = 0;
        while first_row < matrix.rows() {
            let (end_row, chunk_bytes) = partitioning.find_chunk_end(matrix, first_row);
            let rows = first_row..end_row;
            let is_resident = chunk_bytes <= *capacity;
            if is_resident {
                *capacity -= chunk_bytes;
            }
            let shard_count = partitioning.columns.shards();
            let grouped = (shard_count > 1).then(|| partitioning.group_by_shard(matrix, rows.clone()));
            let mut blocks = Vec::new();
            for column_shard in 0..shard_count {
                let (source, first) =
                    grouped.as_ref().map_or((matrix, first_row), |all| (all, column_shard * rows.len()));
                let starts = &source.starts()[first..=first + rows.len()];
                // Only a row that has a chunk to itself can be too long for one block.
                let block_length = partitioning.max_bytes / size_of::<Entry>();
                for begin in (starts[0]..starts[rows.len()]).step_by(block_length) {
                    let end = starts[rows.len()].min(begin + block_length);
                    let row_starts = starts.iter().map(|&start| (start.clamp(begin, end) - begin) as u32).collect();
                    let entries = Storage::new(gpu, label, &source.entries()[begin..end], is_resident)?;
                    blocks.push(Block { column_shard, row_starts, entries });
                }
            }
            if !blocks.is_empty() {
                chunks.push(Chunk { rows, blocks, is_resident });
            }
            first_row = end_row;
        }
        Ok(Self { partitioning, chunks, row_count: matrix.rows() })
    }
}
