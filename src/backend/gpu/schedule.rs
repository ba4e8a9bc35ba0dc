//! Which worker visits which row, and in which dispatch. It is made from the rows' lengths alone.
//! `shaders/sweep/sweep.wgsl` follows it.

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use super::parameters::Task;
use crate::base::random::Key;

/// How rows are given to workers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sharing {
    /// A row has one owner at a time, and each task has its own worker.
    Owned,
    /// A row has one owner at a time, but the workers race on the other side, so their number is bounded.
    Racing { max_workers: usize, min_entries_per_worker: usize },
    /// All tasks of a row run at once.
    Split,
}

#[derive(Clone, Copy, Debug)]
pub struct Rules {
    pub sharing: Sharing,
    /// The most entries in a task.
    pub task_length: usize,
    /// The most entries that a worker visits in one dispatch. It is at least `task_length`.
    pub dispatch_length: usize,
    /// The fixed cost of a task, counted in entries.
    pub task_overhead: usize,
    /// Orders the tasks of equal length.
    pub key: Key,
}

/// Tasks that may run at the same time, sorted by falling length.
#[derive(Clone, Debug)]
pub struct Dispatch {
    pub tasks: Range<usize>,
    pub worker_count: usize,
    pub entry_count: usize,
}

pub struct Schedule {
    pub tasks: Vec<Task>,
    pub dispatches: Vec<Dispatch>,
}

impl Schedule {
    /// Schedules the rows that `row_starts` delimits and `is_included` accepts. Their slots are left at 0.
    pub fn new(row_starts: &[u32], rules: Rules, is_included: impl Fn(usize) -> bool) -> Self {
        let task_length = rules.task_length as u32;
        let mut tasks = Vec::with_capacity(row_starts.len());
        for (row, &[row_begin, row_end]) in row_starts.array_windows().enumerate().filter(|row| is_included(row.0)) {
            let row_length = row_end - row_begin;
            for offset in (0..row_length).step_by(rules.task_length) {
                let length = task_length.min(row_length - offset);
                tasks.push(Task { row: row as u32, row_begin, row_length, offset, length, slot: 0 });
            }
        }
        // An owner takes a long row's tasks in consecutive phases, which end together with the short rows.
        let count_later_phases = |task: &Task| match rules.sharing {
            Sharing::Split => 0,
            _ => (task.row_length - task.offset - 1) / task_length,
        };
        // Split tasks from the same part of their rows load nearby rows of the other side, which then stay in the cache.
        let break_tie = |task: &Task| match rules.sharing {
            Sharing::Split => (u64::from(task.offset) << 32) / u64::from(task.row_length),
            _ => rules.key.with(task.row).0.into(),
        };
        tasks.par_sort_by_cached_key(|task| (Reverse(count_later_phases(task)), Reverse(task.length), break_tie(task)));

        let max_workers = match rules.sharing {
            Sharing::Racing { max_workers, min_entries_per_worker } => {
                (count_entries(&tasks) / min_entries_per_worker).clamp(1, max_workers.max(1))
            }
            Sharing::Owned | Sharing::Split => usize::MAX,
        };
        let mut dispatches = Vec::new();
        let mut first_task = 0;
        for mut phase in tasks.chunk_by(|a, b| count_later_phases(a) == count_later_phases(b)) {
            while !phase.is_empty() {
                let worker_count = max_workers.min(phase.len());
                let task_count = phase.len().min(worker_count * count_rounds(phase, worker_count, rules));
                let entry_count = count_entries(&phase[..task_count]);
                dispatches.push(Dispatch { tasks: first_task..first_task + task_count, worker_count, entry_count });
                phase = &phase[task_count..];
                first_task += task_count;
            }
        }
        Self { tasks, dispatches }
    }
}

fn count_entries(tasks: &[Task]) -> usize {
    tasks.iter().map(|task| task.length as usize).sum()
}

/// Returns how many rounds of `worker_count` of the sorted `tasks` fit one dispatch; at least 1.
fn count_rounds(tasks: &[Task], worker_count: usize, rules: Rules) -> usize {
    let mut entry_count = 0;
    let fits = |longest: &&Task| {
        entry_count += longest.length as usize + rules.task_overhead;
        entry_count <= rules.dispatch_length
    };
    tasks.iter().step_by(worker_count).take_while(fits).count().max(1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::cases(200))]

        #[test]
        fn each_entry_is_visited_once_and_each_row_in_order(
            lengths in prop::collection::vec(0..200u32, 1..60),
            task_length in 1..150usize,
            sharing in prop::sample::select(vec![
                Sharing::Owned,
                Sharing::Split,
                Sharing::Racing { max_workers: 7, min_entries_per_worker: 20 },
            ]),
        ) {
            let row_starts: Vec<u32> = (0..=lengths.len()).map(|row| lengths[..row].iter().sum()).collect();
            let schedule = Schedule::new(&row_starts, Rules { sharing, task_length, dispatch_length: 150, task_overhead: 2, key: Key(0) }, |_| true);
            let mut visited = vec![Vec::new(); lengths.len()];
            for dispatch in &schedule.dispatches {
                let tasks = &schedule.tasks[dispatch.tasks.clone()];
                prop_assert!(tasks.is_sorted_by_key(|task| Reverse(task.length)));
                let longest_run: u32 = tasks.iter().step_by(dispatch.worker_count).map(|task| task.length).sum();
                prop_assert!(longest_run <= 150);
                let rows: std::collections::BTreeSet<u32> = tasks.iter().map(|task| task.row).collect();
                prop_assert!(sharing == Sharing::Split || rows.len() == tasks.len());
                for task in tasks {
                    visited[task.row as usize].extend(task.offset..task.offset + task.length);
                }
            }
            for (mut offsets, length) in visited.into_iter().zip(lengths) {
                if sharing == Sharing::Split {
                    offsets.sort_unstable();
                }
                prop_assert_eq!(offsets, Vec::from_iter(0..length));
            }
        }
    }
}
