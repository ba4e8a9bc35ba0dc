// For kernels whose worker leaves its row unchanged, and sums a multiple of each entry's row into the task's slot.

@group(1) @binding(1) var<storage, read> own: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> slots: array<vec4f>;

var<private> factor_sums: LaneQuads;
// The first two numbers of the slot's BIAS quad.
var<private> scalar_sums: vec2f;

fn open_row(task: Task) {
    load_own_row(params.sweep.first_row + task.row);
    factor_sums = LaneQuads();
    scalar_sums = vec2f();
}

fn add_to_sums(weight: f32, factors: ptr<function, LaneQuads>) {
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        factor_sums[quad] += weight * (*factors)[quad];
    }
}

fn close_row(task: Task) {
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if lane_has_quad(quad) {
            slots[task.slot * STRIDE + get_quad_index(quad)] = factor_sums[quad];
        }
    }
    if lane == 0u {
        slots[task.slot * STRIDE + BIAS] = vec4f(scalar_sums, 0.0, 0.0);
    }
}
