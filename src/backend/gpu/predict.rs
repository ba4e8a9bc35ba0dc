//! Launches `predict`, for scores and for the error sum behind a validation RMSE.

use std::collections::BTreeMap;

use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::FactorTable;
use super::parameters::ScaleParams;
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use crate::base::error::Result;
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Cancel;
use crate::matrix::Cell;
use crate::matrix::factors::{Scale, Side, Sides};

/// The most pairs of a request that are on the device at once.
const MAX_PAIRS: usize = 1 << 22;

/// Pairs whose users lie in one shard and whose items lie in one shard.
struct PairBatch {
    shards: Sides<usize>,
    pair_count: usize,
    pairs: Buffer,
    scores: Buffer,
}

/// Pairs on the device.
pub struct Pairs {
    batches: Vec<PairBatch>,
    /// For each pair in the order of the batches, its index in the input. `None` if the order is the input's.
    input_indices: Option<Vec<usize>>,
}

impl Pairs {
    /// Uploads `cells` as they are, unless one of the `tables` has several shards.
    pub fn upload(gpu: &Gpu, tables: &Sides<FactorTable>, cells: &[Cell]) -> Result<Self> {
        let mut batches = Vec::new();
        let mut upload_group = |(users, items): (usize, usize), cells: &[Cell]| -> Result<()> {
            for cells in cells.chunks(gpu.binding() / size_of::<Cell>()) {
                let pairs = gpu.upload("pairs", cells)?;
                let scores = gpu.storage("scores", 4 * cells.len())?;
                batches.push(PairBatch { shards: Sides { users, items }, pair_count: cells.len(), pairs, scores });
            }
            Ok(())
        };
        if tables.users.shards.len() == 1 && tables.items.shards.len() == 1 {
            upload_group((0, 0), cells)?;
            return Ok(Self { batches, input_indices: None });
        }
        let locate = |side: Side, row| if row == UNKNOWN { (0, UNKNOWN) } else { tables[side].sharding.locate(row) };
        let mut groups = BTreeMap::<_, (Vec<usize>, Vec<Cell>)>::new();
        for (index, cell) in cells.iter().enumerate() {
            let (user_shard, row) = locate(Side::Users, cell.row);
            let (item_shard, column) = locate(Side::Items, cell.column);
            let (indices, group) = groups.entry((user_shard, item_shard)).or_default();
            indices.push(index);
            group.push(Cell { row, column, value: cell.value });
        }
        let mut input_indices = Vec::with_capacity(cells.len());
        for (shards, (indices, group)) in groups {
            upload_group(shards, &group)?;
            input_indices.extend(indices);
        }
        Ok(Self { batches, input_indices: Some(input_indices) })
    }

    /// Scores the pairs, and returns their squared error in the standard units of `scale`.
    pub fn score(&self, queue: &mut Queue, tables: &Sides<FactorTable>, scale: Scale) -> Result<f64> {
        let cost = 2 * queue.layout.stride();
        for PairBatch { shards, pair_count, pairs, scores } in &self.batches {
            let buffers = [&tables.users.shards[shards.users], &tables.items.shards[shards.items], pairs, scores];
            let params = ScaleParams::from(scale);
            queue.launch(Launch { kernel: Kernel::Predict, params, buffers: &buffers, units: 0..*pair_count, cost })?;
        }
        queue.finish()
    }

    /// Downloads the last scores into `scores`, in the order of the input.
    fn read_scores(&self, gpu: &Gpu, scores: &mut [f32]) -> Result<()> {
        let mut first = 0;
        for batch in &self.batches {
            gpu.read(&batch.scores, &mut scores[first..][..batch.pair_count])?;
            first += batch.pair_count;
        }
        if let Some(input_indices) = &self.input_indices {
            let batch_scores = scores.to_vec();
            for (&index, score) in input_indices.iter().zip(batch_scores) {
                scores[index] = score;
            }
        }
        Ok(())
    }
}

/// Returns `b_u + b_i + p_u . q_i` for each of `cells`.
pub fn score_pairs(gpu: &Gpu, tables: &Sides<FactorTable>, cells: &[Cell], cancel: &Cancel) -> Result<Vec<f32>> {
    let mut queue = Queue::new(gpu, gpu.layout(tables.users.layout.factors))?;
    queue.cancel = cancel.clone();
    let mut scores = vec![0.0; cells.len()];
    for (cells, scores) in cells.chunks(MAX_PAIRS).zip(scores.chunks_mut(MAX_PAIRS)) {
        let pairs = Pairs::upload(gpu, tables, cells)?;
        pairs.score(&mut queue, tables, Scale::RAW)?;
        pairs.read_scores(gpu, scores)?;
    }
    Ok(scores)
}
