// For kernels whose worker is the only one to touch its row, and steps it after each entry.

@group(1) @binding(1) var<storage, read_write> own: array<vec4f>;

var<private> own_rates: vec2f;
var<private> own_decays: vec2f;

fn open_row(task: Task) {
    let offset = load_own_row(params.sweep.first_row + task.row);
    own_rates = get_rates();
    own_decays = get_decays(own_rates, 1.0 / max(own[offset + COUNTS].x, 1.0));
}

fn close_row(task: Task) {
    let offset = (params.sweep.first_row + task.row) * STRIDE;
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if lane_has_quad(quad) {
            own[offset + get_quad_index(quad)] = own_factors[quad];
        }
    }
    if lane == 0u {
        own[offset + BIAS].x = own_bias;
    }
}
