//! How each solver's sweep is laid out and scheduled. Nothing here touches a device.

use crate::backend::gpu::layout::{DEFAULT_ROWS_IN_FLIGHT, Layout, SweepShape};
use crate::backend::gpu::schedule::{Rules, Sharing};
use crate::backend::gpu::tuning::{SweepTuning, Tuning};
use crate::backend::problem::{BPR_DRAWS, Problem};
use crate::base::choices::Solver;

/// Enough workers to fill the largest cards.
const MAX_RACING_WORKERS: usize = 32_768;
/// With fewer entries than this for each row in flight, races on the shared rows cost accuracy.
const ENTRIES_PER_ROW_IN_FLIGHT: usize = 1000;
/// With more rows in flight than this for each shared row, races cost accuracy.
const ROWS_IN_FLIGHT_PER_SHARED_ROW: usize = 4;
/// About how many workers a large card runs at once.
const CONCURRENT_WORKERS: usize = 8192;
/// Shorter rows fill a memory sector in f32 too, so f16 gains nothing.
const MIN_HALF_FACTORS: usize = 64;
/// With fewer entries, ALS spends more on making an f16 copy than it saves.
const MIN_HALF_ALS_ENTRIES: usize = 1 << 20;
/// `alternating` cuts a longer row than this into parts of this length, which run at once.
pub const LONG_ROW: usize = 4096;

fn get_sweep_tuning(solver: Solver, tuning: Tuning) -> SweepTuning {
    match solver {
        Solver::Hogwild | Solver::PerUser | Solver::Alternating => tuning.sgd,
        Solver::Bpr => tuning.bpr,
        Solver::Als | Solver::Batch | Solver::Bayes => tuning.als,
    }
}

/// Returns the rows of the other side that one entry loads.
fn count_rows_per_entry(solver: Solver) -> usize {
    if solver == Solver::Bpr { 2 } else { 1 }
}

/// Returns how the rows are shared among workers that each have the operands of `entries_in_flight`.
fn get_sharing(problem: &Problem, tuning: SweepTuning, entries_in_flight: usize) -> Sharing {
    let rows_in_flight = entries_in_flight * count_rows_per_entry(problem.solver);
    match problem.solver {
        Solver::Hogwild | Solver::PerUser | Solver::Bpr => {
            let shared_row_count = problem.counts[problem.owner().other()].len();
            let max_workers = ROWS_IN_FLIGHT_PER_SHARED_ROW * shared_row_count / rows_in_flight;
            Sharing::Racing {
                max_workers: max_workers.min(tuning.workers.unwrap_or(MAX_RACING_WORKERS)).max(1),
                min_entries_per_worker: rows_in_flight * tuning.share.unwrap_or(ENTRIES_PER_ROW_IN_FLIGHT).max(1),
            }
        }
        Solver::Alternating => Sharing::Owned,
        Solver::Als | Solver::Batch | Solver::Bayes => Sharing::Split,
    }
}

/// Returns the most workers that can run at once.
fn count_workers(problem: &Problem, sharing: Sharing) -> usize {
    match sharing {
        Sharing::Racing { max_workers, min_entries_per_worker } => {
            (problem.matrix.len() / min_entries_per_worker).clamp(1, max_workers)
        }
        Sharing::Owned => problem.matrix.rows().min(problem.matrix.columns()),
        Sharing::Split => usize::MAX,
    }
}

/// Races bound the rows in flight of all workers together, so more for each mean fewer workers. That pays only where
/// the workers could not all run at once, or where the longest row is more than one worker's share.
fn choose_rows_in_flight(problem: &Problem, tuning: SweepTuning) -> usize {
    let max_rows = tuning.rows_in_flight.unwrap_or(DEFAULT_ROWS_IN_FLIGHT);
    let sharing = get_sharing(problem, SweepTuning { workers: Some(usize::MAX), ..tuning }, 1);
    if !matches!(sharing, Sharing::Racing { .. }) {
        return max_rows;
    }
    let worker_count = count_workers(problem, sharing);
    let longest_row = problem.counts[problem.owner()].iter().copied().max().unwrap_or(0) as usize;
    let worker_share = problem.matrix.len().div_ceil(worker_count).max(1);
    longest_row.div_ceil(worker_share).max(worker_count.div_ceil(CONCURRENT_WORKERS)).next_power_of_two().min(max_rows)
}

/// Returns the most writes that a shared row should get in an epoch.
pub fn get_write_cap(problem: &Problem, tuning: Tuning) -> f32 {
    // An ordered epoch must end on its last entries, and the calibration does not try a cap on `per-user`.
    let may_skip_writes = problem.sequence.is_none() && problem.solver != Solver::PerUser;
    get_sweep_tuning(problem.solver, tuning).write_cap.filter(|_| may_skip_writes).unwrap_or(u32::MAX) as f32
}

/// Returns the steps of a shared row in an epoch, past which lost steps are not compensated. See `shaders/unpack.wgsl`.
pub fn get_sufficient_steps(solver: Solver) -> f32 {
    // A higher rate adds noise to the most popular rows, and those decide a ranking.
    if solver == Solver::Bpr { 1024.0 } else { 4096.0 }
}

pub fn get_sweep_shape(problem: &Problem, factors: usize, tuning: Tuning) -> SweepShape {
    let tuning = get_sweep_tuning(problem.solver, tuning);
    let half = match problem.solver {
        Solver::Hogwild | Solver::Bpr => tuning.f16.unwrap_or(factors >= MIN_HALF_FACTORS),
        Solver::Als if !problem.requires_f32 => {
            tuning.f16.unwrap_or(factors >= MIN_HALF_FACTORS && problem.matrix.len() >= MIN_HALF_ALS_ENTRIES)
        }
        _ => false,
    };
    let rows_in_flight = choose_rows_in_flight(problem, tuning);
    let sharing = get_sharing(problem, tuning, rows_in_flight);
    SweepShape {
        half,
        min_lane_words: tuning.words.unwrap_or(1),
        max_rows_in_flight: rows_in_flight,
        worker_count: count_workers(problem, sharing),
        rows_per_entry: count_rows_per_entry(problem.solver),
        is_racing: matches!(sharing, Sharing::Racing { .. }),
    }
}

/// Returns the rules for a device on which an invocation may make `max_trips` loop trips.
pub fn get_rules(problem: &Problem, layout: Layout, max_trips: usize, tuning: Tuning) -> Rules {
    let sharing = get_sharing(problem, get_sweep_tuning(problem.solver, tuning), layout.rows_in_flight);
    // A software driver enters every loop of a kernel on every entry.
    let row_loop = layout.vecs().div_ceil(layout.lanes).next_multiple_of(2) + 1;
    let exchange = if layout.subgroups { 8 } else { 2 * layout.lanes + 10 };
    let trips_per_entry = exchange
        + match problem.solver {
            Solver::Bayes => layout.vecs(),
            Solver::Bpr => 12 * row_loop + 35 * BPR_DRAWS as usize / layout.lanes,
            _ => 7 * row_loop,
        };
    let longest = match sharing {
        Sharing::Split if problem.solver == Solver::Bayes => 128,
        Sharing::Split => 256,
        // Without coherent memory, only the end of a dispatch is sure to publish a worker's writes.
        Sharing::Racing { .. } if !layout.coherent => 128,
        Sharing::Racing { .. } | Sharing::Owned => 16_384,
    };
    // A task is rounded up to whole sets of rows in flight, and opening and closing its row costs as much as an entry.
    let task_overhead = layout.rows_in_flight + 1;
    let dispatch_length =
        (max_trips / trips_per_entry).saturating_sub(task_overhead).min(tuning.run.unwrap_or(longest)).max(1);
    let mut task_length = dispatch_length;
    if problem.solver == Solver::Bpr {
        // A long row would end the epoch alone, and bias the popular items towards its user. Cutting it moves its first
        // tasks to the start of the epoch.
        let worker_share = problem.matrix.len() / count_workers(problem, sharing);
        task_length = worker_share.div_ceil(4).clamp(1, dispatch_length);
    }
    Rules { sharing, task_length, dispatch_length, task_overhead, key: problem.key }
}
