//! A training run on the device. The weights stay there between epochs, for validation and for snapshots too.

use std::sync::Arc;

use super::als::AlsEngine;
use super::gibbs::GibbsEngine;
use super::sgd::SgdEngine;
use super::state::{SolverEngine, TrainingState};
use crate::backend::gpu::context::Gpu;
use crate::backend::gpu::factor_table::FactorTable;
use crate::backend::gpu::packed_table::{PackedTable, Packing};
use crate::backend::gpu::predict::Pairs;
use crate::backend::gpu::requests::search_user_rows;
use crate::backend::gpu::search_index::SearchIndex;
use crate::backend::gpu::topn::Searcher;
use crate::backend::gpu::tuning::Fault;
use crate::backend::problem::{Aside, Engine, Moments, Pass, Problem};
use crate::backend::search::HitLists;
use crate::backend::traits::Backend;
use crate::base::choices::Solver;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Side, Sides, Weights};

struct Trainer<'a> {
    state: TrainingState<'a>,
    engine: Box<dyn SolverEngine>,
    validation_pairs: Pairs,
    /// The weights of the last snapshot.
    snapshot: Option<Sides<FactorTable>>,
    /// For validating a ranking: made by the first search, and reused in every epoch.
    searcher: Option<Searcher>,
    packed_items: Option<Arc<PackedTable>>,
}

/// Uploads `weights`, and returns the engine for the problem's solver.
pub fn create_trainer<'a>(gpu: &Gpu, problem: Problem<'a>, weights: &Weights) -> Result<Box<dyn Engine + 'a>> {
    let mut state = TrainingState::new(gpu, problem, weights)?;
    let engine: Box<dyn SolverEngine> = match problem.solver {
        Solver::Hogwild | Solver::Bpr | Solver::PerUser | Solver::Alternating | Solver::Batch => {
            Box::new(SgdEngine::new(&mut state)?)
        }
        Solver::Als => Box::new(AlsEngine::default()),
        Solver::Bayes => Box::new(GibbsEngine::new(&mut state)?),
    };
    let validation_pairs = Pairs::upload(gpu, &state.tables, problem.valid)?;
    Ok(Box::new(Trainer { state, engine, validation_pairs, snapshot: None, searcher: None, packed_items: None }))
}

impl Trainer<'_> {
    /// Fills `lists` from the tables on the device. Returns false if those or the matrix are in several buffers.
    fn rank_on_device(&mut self, users: &[u32], lists: &mut HitLists, cancel: &Cancel) -> Result<bool> {
        let gpu = &self.state.queue.gpu;
        let model = self.engine.get_model(&self.state);
        let Some(history) = &self.state.user_matrix else { return Ok(false) };
        let searcher = match self.searcher.take() {
            Some(searcher) => searcher,
            None => Searcher::new(gpu, model.items.layout.factors)?,
        };
        let searcher = self.searcher.insert(searcher);
        searcher.queue.cancel = cancel.clone();
        let mut index = SearchIndex { table: Arc::new(model.items), packed: None, filter: None };
        if let Some(layout) = searcher.select_half_layout(lists.list_length) {
            let packed = match self.packed_items.take() {
                Some(packed) => packed,
                None => Arc::new(PackedTable::new(gpu, "packed items", layout, index.table.sharding, Packing::Scaled)?),
            };
            packed.pack(&mut searcher.queue, &index.table)?;
            index.packed = Some(Arc::clone(self.packed_items.insert(packed)));
        }
        search_user_rows(searcher, &index, (&model.users, history), users, &mut lists.hits)
    }
}

impl Engine for Trainer<'_> {
    fn run(&mut self, pass: &Pass, epoch: usize, cancel: &Cancel) -> Result<f64> {
        let queue = &mut self.state.queue;
        queue.cancel = cancel.clone();
        if queue.gpu.tuning.fault == Some(Fault::Lost) && epoch == 2 {
            queue.gpu.device.destroy();
        }
        self.engine.launch_pass(&mut self.state, pass, epoch)?;
        self.state.queue.finish()
    }

    fn validation_error(&mut self) -> Result<f64> {
        let model = self.engine.get_model(&self.state);
        self.validation_pairs.score(&mut self.state.queue, &model, self.state.problem.scale)
    }

    fn rank_items(&mut self, users: &[u32], list_length: usize, cancel: &Cancel) -> Result<HitLists> {
        let mut lists = HitLists::new(users.len(), list_length);
        if self.rank_on_device(users, &mut lists, cancel)? {
            return Ok(lists);
        }
        let weights = self.weights()?;
        self.state.queue.gpu.rank_items(&weights, self.state.problem.matrix, users, list_length, cancel)
    }

    fn weights(&mut self) -> Result<Weights> {
        let model = self.engine.get_model(&self.state);
        Sides::try_new(|side| model[side].read(&self.state.queue.gpu))
    }

    fn set_aside(&mut self) -> Result<Aside<Weights>> {
        let gpu = self.state.queue.gpu.clone();
        // A card that is short of memory has better uses for it.
        if gpu.budget.is_some() {
            return self.weights().map(Aside::Host);
        }
        let model = self.engine.get_model(&self.state);
        let snapshot = match self.snapshot.take() {
            Some(snapshot) => snapshot,
            None => Sides::try_new(|side| model[side].alike(&gpu, "weight snapshot"))?,
        };
        for side in Side::BOTH {
            model[side].copy_to(&snapshot[side], &mut self.state.queue)?;
        }
        self.snapshot = Some(snapshot.clone());
        Ok(Aside::Device(Box::new(move || Sides::try_new(|side| snapshot[side].read(&gpu)))))
    }

    fn moments(&mut self) -> Result<Sides<Moments>> {
        self.engine.compute_moments(&mut self.state)
    }

    fn restart(&mut self, weights: Weights) -> Result<()> {
        self.state.queue.finish()?;
        self.state.write_weights(&weights)?;
        self.engine.reset(&mut self.state)
    }
}
