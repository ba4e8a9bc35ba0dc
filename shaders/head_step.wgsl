// One step of each weight of a head, along the sum of its gradient's copies: `G = fade G + g^2`, `w += rate g / sqrt(G)`.
// The weights are followed by their G, and then by the copies of their gradients.

@group(1) @binding(0) var<storage, read_write> numbers: array<f32>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let offset = params.first_weight + unit;
    var gradient = 0.0;
    for (var copy = 0u; copy < params.gradient_copies; copy++) {
        gradient += numbers[offset + (2u + copy) * params.weight_count];
    }
    if in_bounds {
        let square = HEAD_FADE * numbers[offset + params.weight_count] + gradient * gradient;
        numbers[offset + params.weight_count] = square;
        numbers[offset] += params.rate * gradient * inverseSqrt(HEAD_FIRST_SQUARE + square);
    }
    return Outcome(0.0, true);
}
