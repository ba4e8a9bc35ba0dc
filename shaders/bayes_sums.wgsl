// For Gibbs sampling, a word of four coordinates per pass and the bias first: brings each entry's residual e
// up to date with the last pass's draws, then sums `q q^T` and `e q` into a slot per task.
//
// A team shares a task's entries. Each lane takes four at a time, so that their loads overlap.

@group(1) @binding(0) var<storage, read> other: array<vec4f>;
@group(1) @binding(1) var<storage, read> own: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> slots: array<Slot>;
@group(1) @binding(5) var<storage, read_write> residuals: array<f32>;
@group(1) @binding(6) var<storage, read> changes: array<vec4f>;

// One word of four rows, as columns.
fn gather(bases: vec4u, word: u32) -> mat4x4f {
    return mat4x4f(other[bases.x + word], other[bases.y + word], other[bases.z + word], other[bases.w + word]);
}

// What the coordinates of a pass are multiplied by. The bias has ones.
fn coefficients(bases: vec4u, pass_index: u32) -> mat4x4f {
    let one = vec4f(f32(pass_index == 0u), 0.0, 0.0, 0.0);
    return gather(bases, max(pass_index, 1u) - 1u) * (1.0 - one.x) + mat4x4f(one, one, one, one);
}

fn fresh_residuals(row: u32, positions: vec4u, bases: vec4u) -> vec4f {
    let base = (params.sweep.first_row + row) * STRIDE;
    let values = vec4f(standardize(entries[positions.x].value), standardize(entries[positions.y].value), standardize(entries[positions.z].value), standardize(entries[positions.w].value));
    var errors = values - own[base + BIAS].x - transpose(gather(bases, BIAS))[0];
    for (var word = 0u; word < VECS; word++) {
        errors -= own[base + word] * gather(bases, word);
    }
    return errors;
}

fn team_sums(values: vec4f) -> vec4f {
    return vec4f(team_sum(values.x), team_sum(values.y), team_sum(values.z), team_sum(values.w));
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let task = tasks[unit];
    let end = select(0u, task.row_begin + task.offset + task.length, in_bounds);
    let change = changes[task.row];
    var sum = Slot();
    var loss = 0.0;
    var first = task.row_begin + task.offset + lane;
    for (; first < end; first += 4u * LANES) {
        let wanted = first + LANES * vec4u(0u, 1u, 2u, 3u);
        let counts = wanted < vec4u(end);
        let positions = select(vec4u(first), wanted, counts);
        let bases = STRIDE * vec4u(entries[positions.x].index, entries[positions.y].index, entries[positions.z].index, entries[positions.w].index);
        let q = coefficients(bases, params.pass_index);
        var errors: vec4f;
        if params.pass_index == 0u {
            errors = fresh_residuals(task.row, positions, bases);
        } else {
            errors = vec4f(residuals[positions.x], residuals[positions.y], residuals[positions.z], residuals[positions.w]);
            errors -= change * coefficients(bases, params.pass_index - 1u);
        }
        residuals[positions.x] = errors.x;
        residuals[positions.y] = errors.y;
        residuals[positions.z] = errors.z;
        residuals[positions.w] = errors.w;
        let weights = vec4f(counts);
        let counted = mat4x4f(q[0], weights.y * q[1], weights.z * q[2], weights.w * q[3]);
        sum.curvature += counted * transpose(q);
        sum.pull += counted * errors;
        loss += dot(weights * errors, errors);
    }
    let curvature = sum.curvature;
    sum.curvature = mat4x4f(team_sums(curvature[0]), team_sums(curvature[1]), team_sums(curvature[2]), team_sums(curvature[3]));
    sum.pull = team_sums(sum.pull);
    if in_bounds && lane == 0u {
        slots[task.slot] = sum;
    }
    return Outcome(f32(params.pass_index == 0u) * team_sum(loss), first >= end);
}
