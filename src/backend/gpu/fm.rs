//! Launches a feature model's epoch: for each batch the way forward, a head's way back, `fm_pull` and `fm_step`.

use rayon::prelude::*;
use wgpu::Buffer;

use super::context::Gpu;
use super::factor_table::FactorTable;
use super::fm_score::{Rows, Scorer};
use super::fm_weights::FeatureWeights;
use super::layout::WORD;
use super::parameters::FmParams;
use super::queue::Launch;
use super::shader::Kernel;
use crate::backend::batch::{Batch, Columns};
use crate::backend::fm::{Adagrad, FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::problem::Aside;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::Sparse;

/// The most rows of a feature that one invocation sums.
const PIECE: usize = 64;

/// A [`Batch`] on the device.
struct Resident {
    rows: Rows,
    /// Columns, pieces, and the entries by column.
    lists: [Buffer; 3],
    pieces: usize,
}

impl Resident {
    fn upload(gpu: &Gpu, shape: &FmShape, batch: &Batch) -> Result<Self> {
        let (Columns { features, rows }, mut columns, mut pieces) = (batch.columns(), Vec::new(), Vec::new());
        for (&feature, span) in features.iter().zip(rows.starts().windows(2)) {
            let (first, field) = (pieces.len() as u32, shape.field_of[feature as usize]);
            pieces.extend(
                (span[0]..span[1]).step_by(PIECE).map(|begin| [field, begin as u32, span[1].min(begin + PIECE) as u32]),
            );
            columns.push([feature, (span[1] - span[0]) as u32, first, pieces.len() as u32]);
        }
        let lists = [
            gpu.upload("feature columns", &columns)?,
            gpu.upload("feature pieces", &pieces)?,
            gpu.upload("entries by feature", rows.entries())?,
        ];
        Ok(Self {
            rows: Rows::upload(gpu, &batch.rows, 0..batch.labels.len(), &batch.labels)?,
            lists,
            pieces: pieces.len(),
        })
    }
}

/// Where a state is: the features' weights and squares, and those of a head with how many there are of each.
#[derive(Clone)]
struct Stored {
    tables: [FactorTable; 2],
    head: Option<(Buffer, usize)>,
}

impl Stored {
    fn read(&self, gpu: &Gpu) -> Result<FmState> {
        let mut head = vec![0.0; self.head.as_ref().map_or(0, |head| 2 * head.1)];
        self.head.iter().try_for_each(|(buffer, _)| gpu.read(buffer, &mut head))?;
        let squares = FmWeights { features: self.tables[1].read(gpu)?, head: head.split_off(head.len() / 2) };
        Ok(FmState { weights: FmWeights { features: self.tables[0].read(gpu)?, head }, squares })
    }
}

pub struct Trainer<'a> {
    problem: FmProblem<'a>,
    scorer: Scorer,
    squares: FactorTable,
    slots: Buffer,
    /// The state that was last set aside.
    aside: Option<Stored>,
    /// The first batches, as many as half the budget holds. The others stream.
    resident: Vec<Resident>,
}

impl<'a> Trainer<'a> {
    pub fn new(gpu: &Gpu, problem: FmProblem<'a>, FmState { weights, squares }: &FmState) -> Result<Self> {
        let (row_capacity, head) = (problem.batches[0].labels.len(), Some(&squares.head[..]));
        let weights = FeatureWeights::upload(gpu, problem.shape, weights, problem.counts)?;
        let mut scorer = Scorer::new(gpu, problem.shape, &weights, head, row_capacity)?;
        scorer.params.logistic = problem.logistic.into();
        let columns = problem.batches.par_iter().map(Batch::columns);
        let pieces = columns.map(|columns| columns.features.len() + columns.rows.len() / PIECE).max().unwrap_or(0);
        let mut bytes = 0;
        let fits = |batch: &&Batch| {
            bytes += (16 * batch.columns().rows.len() + 28 * batch.columns().features.len()) as u64;
            gpu.budget.is_none_or(|budget| bytes <= budget / 2)
        };
        let resident = problem.batches.iter().take_while(fits).map(|batch| Resident::upload(gpu, problem.shape, batch));
        let (resident, table) = (resident.collect::<Result<_>>()?, scorer.weights.alike(gpu, "feature squares")?);
        table.write(gpu, &squares.features, &[])?;
        let slots = gpu.storage("feature gradients", pieces * (scorer.queue.layout.vecs() + 1) * WORD)?;
        Ok(Self { problem, scorer, squares: table, slots, aside: None, resident })
    }

    /// With these `tables`, and new room for a head.
    fn stored(&self, tables: [FactorTable; 2]) -> Result<Stored> {
        let head = self
            .scorer
            .network
            .as_ref()
            .map(|network| Ok((network.spare(&self.scorer.queue.gpu)?, network.program.weights)));
        head.transpose().map(|head| Stored { tables, head })
    }

    fn copy_head(&self, stored: &Stored) -> Result<()> {
        let mut heads = self.scorer.network.iter().zip(&stored.head);
        heads.try_for_each(|(network, (spare, _))| network.copy_state(&self.scorer.queue.gpu, spare))
    }
}

impl FmEngine for Trainer<'_> {
    fn run(&mut self, order: &[usize], step: Adagrad, cancel: &Cancel) -> Result<f64> {
        let (scorer, penalty) = (&mut self.scorer, step.penalty);
        scorer.queue.cancel = cancel.clone();
        let params =
            FmParams { rate: step.rate, penalty: penalty.per_entry, row_penalty: penalty.per_row, ..scorer.params };
        let words = scorer.queue.layout.vecs() + 1;
        for &number in order {
            let on_host = &self.problem.batches[number];
            let streamed = (number >= self.resident.len())
                .then(|| Resident::upload(&scorer.queue.gpu, self.problem.shape, on_host));
            let streamed = streamed.transpose()?;
            let Resident { rows, lists: [columns, pieces, entries], pieces: count } =
                streamed.as_ref().unwrap_or_else(|| &self.resident[number]);
            scorer.forward(rows, step.dropout_in(number))?;
            scorer.backward(rows, step.dropout_in(number), step.rate)?;
            let (buffers, cost) = (
                [pieces, entries, &scorer.contexts, &scorer.results, &self.slots],
                1 + 2 * on_host.columns().rows.len() / count,
            );
            scorer.queue.launch(Launch {
                kernel: Kernel::FmPull,
                params,
                buffers: &buffers,
                units: 0..count * words,
                cost,
            })?;
            for (shard, (weights, squares)) in scorer.weights.shards.iter().zip(&self.squares.shards).enumerate() {
                let (params, buffers) =
                    (scorer.in_shard(params, shard), [columns, &scorer.field_of, &self.slots, weights, squares]);
                let unit_of =
                    |feature: u32| words * on_host.columns().features.partition_point(|&known| known < feature);
                let units = unit_of(params.first_feature)..unit_of(params.first_feature + params.features);
                scorer.queue.launch(Launch { kernel: Kernel::FmStep, params, buffers: &buffers, units, cost: 6 })?;
            }
            if streamed.is_some() {
                scorer.queue.submit()?;
            }
        }
        scorer.queue.finish()
    }

    fn state(&mut self) -> Result<FmState> {
        let stored = self.stored([self.scorer.weights.clone(), self.squares.clone()])?;
        self.copy_head(&stored)?;
        stored.read(&self.scorer.queue.gpu)
    }

    fn set_aside(&mut self) -> Result<Aside<FmState>> {
        let gpu = self.scorer.queue.gpu.clone();
        if gpu.budget.is_some() {
            return self.state().map(Aside::Host);
        }
        let copy = self.aside.take().map_or_else(
            || {
                self.stored([
                    self.squares.alike(&gpu, "weight snapshot")?,
                    self.squares.alike(&gpu, "square snapshot")?,
                ])
            },
            Ok,
        )?;
        self.scorer.weights.copy_to(&copy.tables[0], &mut self.scorer.queue)?;
        self.squares.copy_to(&copy.tables[1], &mut self.scorer.queue)?;
        self.copy_head(&copy)?;
        self.aside = Some(copy.clone());
        Ok(Aside::Device(Box::new(move || copy.read(&gpu))))
    }

    fn scores(&mut self, rows: &Sparse, cancel: &Cancel) -> Result<Vec<f32>> {
        self.scorer.scores(rows, cancel)
    }
}
