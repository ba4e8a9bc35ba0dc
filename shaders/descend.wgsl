// One step of each row along its summed gradient, a word per invocation: `p += g (pull - l n p)`.
// A relative rate is divided by the row's curvature, which makes it safe for rows of any length.

@group(1) @binding(0) var<storage, read> sums: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> own: array<vec4f>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let row = unit / (VECS + 1u);
    let word = unit % (VECS + 1u);
    let base = (params.sweep.first_row + row) * STRIDE;
    let entries = own[base + COUNTS].x;
    let penalty = get_penalties(entries);
    var rate = get_rates();
    if params.relative_rate > 0.0 {
        rate = params.relative_rate / (vec2f(sums[row * STRIDE + BIAS].y + CURVATURE_FLOOR * entries, entries) + penalty);
    }
    if in_bounds && entries > 0.0 {
        let pull = sums[row * STRIDE + word];
        let x = own[base + word];
        if word == BIAS {
            own[base + word].x = x.x + params.biased * rate.y * (pull.x - penalty.y * x.x);
        } else {
            own[base + word] = x + rate.x * (pull - penalty.x * x);
        }
    }
    return Outcome(0.0, true);
}
