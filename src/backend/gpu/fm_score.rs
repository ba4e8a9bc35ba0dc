//! Launches a feature model's way forward: `fm_gather` for each shard of the weights, then `fm_score` or a head.

use std::ops::Range;

use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::FactorTable;
use super::fm_weights::FeatureWeights;
use super::head::Network;
use super::layout::Layout;
use super::parameters::FmParams;
use super::queue::{Launch, Queue};
use super::shader::Kernel;
use super::tile::TileShape;
use super::tuning::ProductTuning;
use crate::backend::batch::Label;
use crate::backend::fm::{FmShape, FmWeights};
use crate::backend::heads::program::Dropout;
use crate::backend::resident::Resident;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::Sparse;

/// Some rows on the device.
pub struct Rows {
    starts: Buffer,
    entries: Buffer,
    labels: Buffer,
    count: usize,
}

impl Rows {
    pub fn upload(gpu: &Gpu, rows: &Sparse, range: Range<usize>, labels: &[Label]) -> Result<Self> {
        let starts = &rows.starts()[range.start..=range.end];
        let entries = &rows.entries()[starts[0]..starts[range.len()]];
        let starts: Vec<u32> = starts.iter().map(|start| (start - starts[0]) as u32).collect();
        Ok(Self {
            starts: gpu.upload("example starts", &starts)?,
            entries: gpu.upload("example entries", entries)?,
            labels: gpu.upload("labels", labels)?,
            count: range.len(),
        })
    }
}

/// The passes of `shaders/fm_head.wgsl`.
#[derive(Clone, Copy, PartialEq)]
enum Crossing {
    Enter,
    Judge,
    Leave,
}

/// The weights on the device, with room to score a batch.
pub struct Scorer {
    pub queue: Queue,
    pub params: FmParams,
    pub weights: FactorTable,
    pub network: Option<Network>,
    pub field_of: Buffer,
    pub contexts: Buffer,
    pub results: Buffer,
    /// The rows that there is room for.
    row_capacity: usize,
}

impl Scorer {
    /// For training there are the `squares` of a head.
    pub fn new(
        gpu: &Gpu,
        shape: &FmShape,
        weights: &FeatureWeights,
        squares: Option<&[f32]>,
        row_capacity: usize,
    ) -> Result<Self> {
        // A team shares a row's contexts, not a vector.
        let team = gpu.layout((shape.fields * shape.columns()).clamp(4, 32));
        // Predictions stay in f32, so that they equal the CPU's.
        let tuning = ProductTuning { cooperative: squares.and(gpu.tuning.head.cooperative), ..gpu.tuning.head };
        let tile = gpu.choose_tile(tuning, TileShape::Medium);
        let team = Layout { tile: Some(tile), ..team };
        let layout = Layout { factors: shape.head.as_ref().map_or(shape.columns(), |head| head.factors), ..team };
        let [fields, words, intercept, columns] =
            [shape.fields, shape.words, shape.intercept(), row_capacity].map(|number| number as u32);
        let network =
            shape.head.as_ref().map(|head| Network::new(gpu, tile, head.program(row_capacity), &weights.head, squares));
        Ok(Self {
            queue: Queue::new(gpu, layout)?,
            params: FmParams {
                fields,
                words,
                intercept,
                columns,
                headed: network.is_some().into(),
                ..FmParams::default()
            },
            weights: weights.features.clone(),
            network: network.transpose()?,
            field_of: weights.field_of.clone(),
            contexts: gpu.storage("contexts", 4 * row_capacity * shape.fields * shape.columns())?,
            results: gpu.storage("example results", 8 * row_capacity)?,
            row_capacity,
        })
    }

    /// `params` for one shard of the weights.
    pub fn in_shard(&self, params: FmParams, shard: usize) -> FmParams {
        let sharding = self.weights.sharding;
        FmParams {
            first_feature: (shard * sharding.capacity) as u32,
            features: sharding.rows_in(shard) as u32,
            ..params
        }
    }

    fn cross(&mut self, crossing: Crossing, rows: &Rows) -> Result<()> {
        let Some(network) = &self.network else { return Ok(()) };
        let params = FmParams { pass_index: crossing as u32, rows: rows.count as u32, ..self.params };
        let units =
            0..if crossing == Crossing::Judge { self.row_capacity } else { network.program.input.values.span().len() };
        let buffers = [&self.contexts, &rows.labels, &self.results, &network.numbers];
        self.queue.launch(Launch { kernel: Kernel::FmHead, params, buffers: &buffers, units, cost: 2 })
    }

    /// Leaves each row's score and error in `results`.
    pub fn forward(&mut self, rows: &Rows, dropout: Dropout) -> Result<()> {
        let (fields, words) = (self.params.fields as usize, self.queue.layout.vecs() + 1);
        for (shard, weights) in self.weights.shards.iter().enumerate() {
            let buffers = [weights, &self.field_of, &rows.starts, &rows.entries, &self.contexts, &self.results];
            let (params, cost) =
                (self.in_shard(self.params, shard), rows.entries.size() as usize / 8 / rows.count + fields);
            self.queue.launch(Launch {
                kernel: Kernel::FmGather,
                params,
                buffers: &buffers,
                units: 0..rows.count * words,
                cost,
            })?;
        }
        self.cross(Crossing::Enter, rows)?;
        let Some(network) = &self.network else {
            let (params, buffers) = (self.params, [&self.contexts, &rows.labels, &self.results]);
            return self.queue.launch(Launch {
                kernel: Kernel::FmScore,
                params,
                buffers: &buffers,
                units: 0..rows.count,
                cost: 2 * fields * words + 1,
            });
        };
        network.launch_forward(&mut self.queue, dropout)?;
        self.cross(Crossing::Judge, rows)
    }

    /// With a head: steps it, and leaves in `contexts` the pull on each field's vector.
    pub fn backward(&mut self, rows: &Rows, dropout: Dropout, rate: f32) -> Result<()> {
        let Some(network) = &self.network else { return Ok(()) };
        network.launch_backward(&mut self.queue, dropout, rate)?;
        self.cross(Crossing::Leave, rows)
    }

    pub fn scores(&mut self, rows: &Sparse, cancel: &Cancel) -> Result<Vec<f32>> {
        let (gpu, mut scores) = (self.queue.gpu.clone(), Vec::with_capacity(rows.rows()));
        self.queue.cancel = cancel.clone();
        for first in (0..rows.rows()).step_by(self.row_capacity) {
            let count = self.row_capacity.min(rows.rows() - first);
            self.forward(&Rows::upload(&gpu, rows, first..first + count, &vec![0.0.into(); count])?, Dropout::NONE)?;
            self.queue.finish()?;
            let mut results = vec![[0f32; 2]; count];
            gpu.read(&self.results, &mut results)?;
            scores.extend(results.iter().map(|[score, _]| score));
        }
        Ok(scores)
    }
}

pub fn scores(
    gpu: &Gpu,
    shape: &FmShape,
    weights: Resident<FmWeights>,
    rows: &Sparse,
    cancel: &Cancel,
) -> Result<Vec<f32>> {
    let longest = rows.row_counts().into_iter().max().unwrap_or(0) as usize;
    let row_capacity =
        (gpu.binding().min(64 << 20) / (shape.row_bytes() as usize).max(8 * longest + 8)).clamp(1, rows.rows().max(1));
    let upload = || FeatureWeights::upload(gpu, shape, weights.data, &[]);
    let weights = gpu.handles.get_or_create(weights.key, |_| true, upload)?;
    Scorer::new(gpu, shape, &weights, None, row_capacity)?.scores(rows, cancel)
}
