// Adds up each row's slots, a quad per invocation.

@group(1) @binding(2) var<storage, read_write> sums: array<vec4f>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let row = unit / (VECS + 1u);
    let quad = unit % (VECS + 1u);
    let sum = sum_slots(row, quad);
    if in_bounds {
        sums[row * STRIDE + quad] = sum;
    }
    return Outcome(0.0, are_sums_complete);
}
