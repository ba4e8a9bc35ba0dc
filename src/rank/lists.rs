//! Lists for many queries, in batches of bounded size, with a fallback for those of whom nothing is known.

use std::ops::Range;

use super::filter::Selection;
use super::probe::SearchProbe;
use super::scorer::{Query, Scope, Scorer};
use crate::backend::cpu::Cpu;
use crate::backend::device::Session;
use crate::backend::packed::Hit;
use crate::backend::resident::Resident;
use crate::backend::work::Work;
use crate::base::error::Result;
use crate::base::runtime::Runtime;
use crate::matrix::{Entry, Sparse};

/// Enough queries to keep a thread busy while the CPU is timed.
const PROBE_QUERIES_PER_THREAD: usize = 256;

/// Returns a list for each query.
type SearchFn<'a> = dyn FnMut(&[Query]) -> Result<Vec<Vec<Hit>>> + 'a;

/// How many lists of length `n` to make at once.
pub fn batch_size(n: usize) -> usize {
    ((1 << 22) / n.max(1)).clamp(1, 1 << 16)
}

/// All rows, by a score that is the same for everyone.
#[derive(Debug)]
pub struct Chart {
    ranked: Vec<Hit>,
    pub scores: Vec<f32>,
}

impl Chart {
    pub fn new(scores: impl Iterator<Item = f32>) -> Self {
        let scores: Vec<f32> = scores.collect();
        Self {
            ranked: Hit::ranked(
                &scores.iter().zip(0..).map(|(&score, index)| Hit { index, score }).collect::<Vec<_>>(),
            ),
            scores,
        }
    }

    /// The score at a place, or at the last.
    pub fn score_at(&self, place: usize) -> f32 {
        self.ranked.get(place).or(self.ranked.last()).map_or(0.0, |hit| hit.score)
    }

    /// The selected rows that are not `excluded`, best first.
    pub fn iter<'a>(&'a self, selection: &'a Selection, excluded: &'a [Entry]) -> impl Iterator<Item = Hit> + 'a {
        self.ranked.iter().copied().filter(|hit| selection.allows(excluded, hit.index))
    }
}

/// Hands `each` the lists of one batch of `queries` after another. A query that is `None` gets the `fallback`.
pub fn stream(
    scorer: &dyn Scorer,
    queries: &[Option<Query>],
    (selection, n): (&Selection, usize),
    history: Option<Resident<Sparse>>,
    fallback: &[Hit],
    runtime: &Runtime,
    mut each: impl FnMut(Range<usize>, Vec<Vec<Hit>>) -> Result<()>,
) -> Result<()> {
    let n = n.min(selection.len);
    // Uploading all users' rows pays only in a request for most of them.
    let history = history.filter(|history| 2 * queries.len() >= history.data.rows());
    let mut answer_batch = |batch: Range<usize>, search: &mut SearchFn| {
        let known: Vec<Query> = queries[batch.clone()].iter().flatten().copied().collect();
        let mut found = if n.min(known.len()) == 0 { Vec::new() } else { search(&known)? }.into_iter();
        let take_list =
            |query: &Option<Query>| if query.is_some() { found.next().unwrap_or_default() } else { fallback.to_vec() };
        each(batch.clone(), queries[batch].iter().map(take_list).collect())
    };
    let scope = Scope { selection, n, history, probe: None, backend: &Cpu::new(), cancel: &runtime.cancel };

    let mut work = Work::search(scorer.work() * queries.len() as f64);
    let mut probed_count = 0;
    if Session::depends_on_speed(runtime, work) {
        probed_count =
            (PROBE_QUERIES_PER_THREAD * rayon::current_num_threads()).min(queries.len().div_ceil(8)).min(batch_size(n));
        let probe = SearchProbe::default();
        answer_batch(0..probed_count, &mut |known| scorer.top(known, Scope { probe: Some(&probe), ..scope }))?;
        work = probe.extrapolate((queries.len() - probed_count) as f64 / probed_count as f64);
    }
    let mut session = Session::open(runtime, work)?;
    for first in (probed_count..queries.len()).step_by(batch_size(n)) {
        let batch = first..queries.len().min(first + batch_size(n));
        answer_batch(batch, &mut |known| session.run(|backend| scorer.top(known, Scope { backend, ..scope })))?;
    }
    Ok(())
}
