//! The GPU kernels' host side: adapters, buffers, schedules and launches. The kernels are in `shaders/`.

mod adapter;
#[cfg(test)]
mod amd;
mod cache;
mod combine;
mod context;
mod engines;
mod factor_table;
mod fm;
mod fm_score;
mod fm_weights;
mod gram;
mod head;
mod head_schedule;
mod layout;
#[cfg(test)]
mod lockstep;
mod packed_table;
mod parameters;
mod pipeline;
mod plan;
mod predict;
mod product;
mod queue;
#[cfg(test)]
mod races;
mod requests;
mod schedule;
mod search_index;
mod shader;
mod sparse_matrix;
mod staging;
mod stopwatch;
mod tile;
mod topn;
#[cfg(test)]
mod traffic;
mod transfer;
#[cfg(test)]
mod translation;
mod tuning;
mod usage;
#[cfg(test)]
mod variants;

use std::sync::Arc;

use crate::backend::fm::{FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::problem::{Engine, Problem};
use crate::backend::resident::Resident;
use crate::backend::search::{Candidates, HitLists, Queries};
use crate::backend::traits::Backend;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Side, Sides, Weights};
use crate::matrix::{Cell, Dense, Sparse};

pub use adapter::AdapterInfo;
pub(crate) use adapter::{Adapter, adapters, describe_missing_gpu};
pub(crate) use context::Gpu;
pub(crate) use shader::compute_source_checksum;
pub use transfer::Bandwidth;
pub(crate) use tuning::{Fault, Tuning};
pub use usage::{KernelUsage, Usage};

impl Backend for Gpu {
    fn name(&self) -> String {
        let (info, kind) = (&self.adapter.info, if self.adapter.is_software() { "a software GPU" } else { "GPU" });
        format!("{} ({}, {kind})", info.name, info.backend)
    }

    fn engine<'a>(&self, problem: Problem<'a>, weights: Weights) -> Result<Box<dyn Engine + 'a>> {
        engines::create_trainer(self, problem, &weights)
    }

    fn score_pairs(&self, weights: Sides<Resident<Factors>>, pairs: &[Cell], cancel: &Cancel) -> Result<Vec<f32>> {
        let get_table =
            |side: Side| requests::get_factor_table(self, &format!("{} factors", side.noun()), weights[side]);
        let tables = Sides::try_new(|side| get_table(side).map(Arc::unwrap_or_clone))?;
        predict::score_pairs(self, &tables, pairs, cancel)
    }

    fn gram(&self, vectors: &Dense, cancel: &Cancel) -> Result<Dense> {
        gram::compute_gram(self, vectors, cancel)
    }

    fn search(
        &self,
        candidates: Candidates,
        queries: Queries,
        list_length: usize,
        cancel: &Cancel,
    ) -> Result<HitLists> {
        requests::search(self, candidates, queries, list_length, cancel)
    }

    fn fm_engine<'a>(&self, problem: FmProblem<'a>, state: FmState) -> Result<Box<dyn FmEngine + 'a>> {
        Ok(Box::new(fm::Trainer::new(self, problem, &state)?))
    }

    fn fm_scores(
        &self,
        shape: &FmShape,
        weights: Resident<FmWeights>,
        rows: &Sparse,
        cancel: &Cancel,
    ) -> Result<Vec<f32>> {
        fm_score::scores(self, shape, weights, rows, cancel)
    }
}
