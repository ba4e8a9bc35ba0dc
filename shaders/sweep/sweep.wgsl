// A worker is a team that keeps one row in registers and streams over that row's entries. It loads the operands of
// ROWS_IN_FLIGHT entries before it uses any, so that their memory latencies overlap.
//
// The kernel supplies the type `Operands` and these functions:
//
//     open_row(task), close_row(task)
//     make_sample(task, entry, key)              two words for each entry, computed by one lane
//     load_operands(sample)
//     visit(sample, operands, key, is_active)    returns the loss

// Each lane loads HELD_ENTRIES of a batch of entries, one batch ahead, and shares them.
const BATCH = max(LANES, ROWS_IN_FLIGHT);
const HELD_ENTRIES = BATCH / LANES;

// Workers take the tasks in rounds, alternately from the first worker and from the last, which evens out their loads.
fn get_task_index(worker: u32, round: u32) -> u32 {
    let worker_count = params.sweep.worker_count;
    return round * worker_count + select(worker, worker_count - 1u - worker, round % 2u == 1u);
}

// The length of the workgroup's longest task in `round`. Tasks are sorted by falling length. All teams make that many
// trips, because lanes may exchange values only where the whole workgroup is sure to be.
fn get_group_length(round: u32) -> u32 {
    let last_worker = min(group_first_unit + TEAMS, params.sweep.worker_count) - 1u;
    let index = min(get_task_index(group_first_unit, round), get_task_index(last_worker, round));
    if index >= params.sweep.task_count {
        return 0u;
    }
    return tasks[params.sweep.first_task + index].length;
}

// Loads the entry of the task's step number `step`. The row starts at its entry number `rotation`, and wraps around.
fn load_entry(task: Task, rotation: u32, step: u32) -> Entry {
    let position = rotation + task.offset + min(step, task.length - 1u);
    return entries[task.row_begin + select(position, position - task.row_length, position >= task.row_length)];
}

fn derive_step_key(task: Task, step: u32) -> u32 {
    return derive_key(params.sweep.key, task.row_begin + task.offset + step);
}

// Takes the first `length` steps of `task`, in `group_length` trips.
fn run_task(task: Task, length: u32, group_length: u32) -> Outcome {
    // Rows are sorted, so without a rotation all workers would visit the same columns at the same time.
    var rotation = 0u;
    if SHARED && params.sweep.rotates != 0u {
        rotation = derive_key(~params.sweep.key, task.row) % task.row_length;
    }
    var next_entries: array<Entry, HELD_ENTRIES>;
    for (var held = 0u; held < HELD_ENTRIES; held++) {
        next_entries[held] = load_entry(task, rotation, held * LANES + lane);
    }
    open_row(task);
    var loss = 0.0;
    var first = 0u;
    for (; first < group_length; first += BATCH) {
        var held_samples: array<vec2u, HELD_ENTRIES>;
        for (var held = 0u; held < HELD_ENTRIES; held++) {
            let step = first + held * LANES + lane;
            let entry = next_entries[held];
            next_entries[held] = load_entry(task, rotation, step + BATCH);
            held_samples[held] = make_sample(task, entry, derive_step_key(task, step));
        }
        for (var offset = 0u; offset < min(BATCH, group_length - first); offset += ROWS_IN_FLIGHT) {
            var samples: array<vec2u, ROWS_IN_FLIGHT>;
            var operands: array<Operands, ROWS_IN_FLIGHT>;
            for (var slot = 0u; slot < ROWS_IN_FLIGHT; slot++) {
                samples[slot] = team_pick(held_samples[slot / LANES], (offset + slot) % LANES);
            }
            for (var slot = 0u; slot < ROWS_IN_FLIGHT; slot++) {
                operands[slot] = load_operands(samples[slot]);
            }
            for (var slot = 0u; slot < ROWS_IN_FLIGHT; slot++) {
                let step = first + offset + slot;
                var slot_operands = operands[slot];
                loss += select(0.0, visit(samples[slot], &slot_operands, derive_step_key(task, step), step < length), step < length);
            }
        }
    }
    if length > 0u {
        close_row(task);
    }
    return Outcome(loss, first >= group_length);
}

fn run(worker: u32, in_bounds: bool) -> Outcome {
    var outcome = Outcome(0.0, true);
    var round = 0u;
    for (; round * params.sweep.worker_count < params.sweep.task_count; round++) {
        let index = get_task_index(worker, round);
        let task = tasks[params.sweep.first_task + min(index, params.sweep.task_count - 1u)];
        let length = select(0u, task.length, in_bounds && index < params.sweep.task_count);
        let task_outcome = run_task(task, length, get_group_length(round));
        outcome = Outcome(outcome.loss + task_outcome.loss, outcome.finished && task_outcome.finished);
    }
    return Outcome(outcome.loss, outcome.finished && round * params.sweep.worker_count >= params.sweep.task_count);
}
