// The other side, written by all workers with no locks. No index or loop bound may come from it.

const SHARED = true;

@group(1) @binding(0) @coherent var<storage, read_write> other: array<vec4u>;

// Steps `row`, whose unpacked values are `factors`, along `error` times the own row, and adds `step_count` to its
// steps that survived. A row with more entries than the write cap is written with probability `cap / entries`.
// Rounding to f16 is stochastic, so that steps below its precision still add up.
fn step_other_row(row: ptr<function, OtherRow>, factors: ptr<function, LaneQuads>, error: f32, step_count: f32, key: u32) {
    let scalars = (*row).scalars;
    if unit_interval(key) >= params.write_cap * scalars.w {
        return;
    }
    let rates = get_rates() * scalars.z;
    let decays = get_decays(rates, scalars.w);
    for (var word = 0u; word < LANE_WORDS; word++) {
        let quads = get_word_quads(word);
        let first = decays.x * (*factors)[quads.x] + rates.x * error * own_factors[quads.x];
        let second = decays.x * (*factors)[quads.y] + rates.x * error * own_factors[quads.y];
        store_other_word((*row).index, word, first, second, derive_dither(key));
    }
    let stepped_scalars = vec4f(decays.y * scalars.x + rates.y * error, scalars.y + step_count, scalars.zw);
    store_other_scalars((*row).index, params.sweep.other_row_count, stepped_scalars);
}

// The probability of a write used the key's high bits.
fn derive_dither(key: u32) -> u32 {
    return (key ^ (key << 4u)) & 0x1FFFu;
}
