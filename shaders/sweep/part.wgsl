// For kernels whose worker steps a copy of its row over a part of the entries. The task's slot gets the move, times
// that part's fraction of the row.

@group(1) @binding(1) var<storage, read> own: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> slots: array<vec4f>;

var<private> own_rates: vec2f;
var<private> own_decays: vec2f;

fn open_row(task: Task) {
    let offset = load_own_row(params.sweep.first_row + task.row);
    // The mean of n parts moves 1 / n as far as all steps in sequence would, with 1 / n of their noise.
    own_rates = get_rates() * min(own[offset + COUNTS].x / f32(task.length), params.max_boost);
    own_decays = get_decays(own_rates, 1.0 / own[offset + COUNTS].x);
}

fn close_row(task: Task) {
    let offset = (params.sweep.first_row + task.row) * STRIDE;
    let fraction = f32(task.length) / own[offset + COUNTS].x;
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if lane_has_quad(quad) {
            let index = get_quad_index(quad);
            slots[task.slot * STRIDE + index] = fraction * (own_factors[quad] - own[offset + index]);
        }
    }
    if lane == 0u {
        slots[task.slot * STRIDE + BIAS] = vec4f(fraction * (own_bias - own[offset + BIAS].x), 0.0, 0.0, 0.0);
    }
}
