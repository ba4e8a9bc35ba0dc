// After an epoch with races: copies the shared rows back into their factor table, and compensates for lost steps.
//
// Each step adds one to a counter inside the racy row, so `attempted / survived` is that row's loss on this very
// hardware, and the next epoch multiplies the row's rate by it. Attempts past `params.sufficient_steps`
// are not compensated.

@group(1) @binding(1) var<storage, read_write> own: array<vec4f>;

fn run(index: u32, in_bounds: bool) -> Outcome {
    var row = load_other_row(index, params.sweep.other_row_count);
    var factors = unpack_factors(&row);
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if in_bounds && lane_has_quad(quad) {
            own[index * STRIDE + get_quad_index(quad)] = factors[quad];
        }
    }
    if in_bounds && lane == 0u {
        let attempted = min(own[index * STRIDE + COUNTS].x, params.sufficient_steps);
        // The prior keeps one lost step from boosting a rare row.
        let boost = clamp((attempted + BOOST_PRIOR) / (row.scalars.y + BOOST_PRIOR), 1.0, params.max_boost);
        own[index * STRIDE + BIAS].x = row.scalars.x;
        store_other_scalars(index, params.sweep.other_row_count, vec4f(row.scalars.x, 0.0, boost, row.scalars.w));
    }
    return Outcome(0.0, true);
}
