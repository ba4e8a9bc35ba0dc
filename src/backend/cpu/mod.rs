//! The CPU kernels. Each is written once and compiled for every SIMD level. No two threads write the same row,
//! and the work is cut up without regard to the thread count, so results repeat exactly.

mod als;
mod bayes;
mod bpr;
mod fm;
mod gradient;
mod predict;
mod product;
mod rows;
mod sgd;
mod simd;
mod tiled;
mod tiles;
mod topn;

use std::sync::OnceLock;

use fearless_simd::Level;

use crate::backend::fm::{FmEngine, FmProblem, FmShape, FmState, FmWeights};
use crate::backend::packed::Hit;
use crate::backend::problem::{Engine, Problem};
use crate::backend::resident::Resident;
use crate::backend::search::{Candidates, HitLists, Queries};
use crate::backend::traits::Backend;
use crate::base::choices::Solver;
use crate::base::error::{Result, counted};
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Sides, Weights};
use crate::matrix::{Cell, Chunk, Dense, Entry, Sparse};

pub(crate) use bpr::fold_in as fold_in_bpr;
pub(crate) use simd::prefetch;

/// The processor, at one SIMD level.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cpu {
    level: Level,
    simd: &'static str,
}

impl Cpu {
    /// Every level that this processor runs, the best first.
    pub fn levels() -> Vec<Self> {
        let best = Level::new();
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        let levels = [
            ("AVX-512", best.as_avx512().map(Level::Avx512)),
            ("AVX2", best.as_avx2().map(Level::Avx2)),
            ("SSE4.2", best.as_sse4_2().map(Level::Sse4_2)),
            ("SSE2", Some(Level::baseline())),
        ];
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        let levels = [(if cfg!(target_arch = "aarch64") { "NEON" } else { "scalar" }, Some(best))];
        levels.into_iter().filter_map(|(simd, level)| Some(Self { level: level?, simd })).collect()
    }

    /// The inner products of `vector` with some `rows` of `matrix`.
    pub fn products(self, vector: &[Chunk], matrix: &Dense, rows: &[u32], out: &mut [f32]) {
        predict::products(self.level, vector, matrix, rows, out);
    }

    /// `left * right`
    pub fn product(self, left: &Dense, right: &Dense) -> Dense {
        product::product(self.level, left, right)
    }

    /// `left * right`
    pub fn sparse_product(self, left: &Sparse, right: &Dense) -> Dense {
        product::sparse_product(self.level, left, right)
    }

    /// `sum += value * matrix[index]` for each of the `entries`.
    pub fn add_rows(self, entries: &[Entry], matrix: &Dense, sum: &mut [Chunk]) {
        fearless_simd::dispatch!(self.level, simd => product::add_rows(simd, entries, matrix, sum));
    }

    /// `left^T right`
    pub fn cross(self, left: &Dense, right: &Dense) -> Dense {
        product::cross(self.level, left, right)
    }

    /// The `values`, times any `scales`, that reach `threshold`.
    pub fn at_least(self, values: &[f32], scales: Option<&[f32]>, threshold: f32) -> Vec<Hit> {
        fearless_simd::dispatch!(self.level, simd => topn::at_least(simd, values, scales, threshold))
    }

    /// The best level, or the one that `GPUMF_SIMD` names.
    pub fn new() -> Self {
        static CHOSEN: OnceLock<Cpu> = OnceLock::new();
        *CHOSEN.get_or_init(|| {
            let (levels, wanted) = (Self::levels(), std::env::var("GPUMF_SIMD").unwrap_or_default());
            *levels.iter().find(|cpu| cpu.simd.eq_ignore_ascii_case(&wanted)).unwrap_or(&levels[0])
        })
    }
}

impl Backend for Cpu {
    fn name(&self) -> String {
        format!("CPU ({}, {})", self.simd, counted(rayon::current_num_threads(), "thread"))
    }

    fn engine<'a>(&self, problem: Problem<'a>, weights: Weights) -> Result<Box<dyn Engine + 'a>> {
        Ok(match problem.solver {
            Solver::Hogwild | Solver::PerUser | Solver::Bpr => Box::new(tiled::Tiled::new(*self, problem, weights)),
            Solver::Alternating | Solver::Als | Solver::Bayes | Solver::Batch => {
                Box::new(rows::Rows::new(*self, problem, weights))
            }
        })
    }

    fn score_pairs(&self, weights: Sides<Resident<Factors>>, pairs: &[Cell], _: &Cancel) -> Result<Vec<f32>> {
        Ok(predict::scores(self.level, Sides::new(|side| weights[side].data), pairs))
    }

    fn gram(&self, vectors: &Dense, _: &Cancel) -> Result<Dense> {
        Ok(self.cross(vectors, vectors))
    }

    fn search(
        &self,
        candidates: Candidates,
        queries: Queries,
        list_length: usize,
        cancel: &Cancel,
    ) -> Result<HitLists> {
        topn::TopN { level: self.level, packed: &candidates.pack() }.search(queries, list_length, cancel)
    }

    fn fm_engine<'a>(&self, problem: FmProblem<'a>, state: FmState) -> Result<Box<dyn FmEngine + 'a>> {
        Ok(Box::new(fm::Trainer::new(self.level, problem, state)))
    }

    fn fm_scores(&self, shape: &FmShape, weights: Resident<FmWeights>, rows: &Sparse, _: &Cancel) -> Result<Vec<f32>> {
        Ok(fm::scores(self.level, shape, weights.data, rows))
    }
}
