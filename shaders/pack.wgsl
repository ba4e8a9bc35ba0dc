// Copies rows of a factor table into a packed table.
//
// With `params.is_scaled`, each row is divided by `norm / PACKED_NORM`, which keeps its factors within the normal range of
// f16, and its scalars are (bias, that scale). Otherwise they are the scalars of a shared row.

@group(1) @binding(0) var<storage, read_write> other: array<vec4u>;
@group(1) @binding(1) var<storage, read> own: array<vec4f>;
// Unless `params.source_stride` is 0, the source of row i is at `i * source_stride`.
@group(1) @binding(2) var<storage, read> source_rows: array<u32>;

fn run(row: u32, in_bounds: bool) -> Outcome {
    let offset = load_own_row(select(source_rows[row * params.source_stride], row, params.source_stride == 0u));
    var factors = own_factors;
    var lane_square = 0.0;
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        lane_square += dot(factors[quad], factors[quad]);
    }
    let scale = max(sqrt(team_sum(lane_square)), 1e-18) / PACKED_NORM;
    var scalars = vec4f(own_bias, 0.0, 1.0, 1.0 / max(own[offset + COUNTS].x, 1.0));
    if params.is_scaled != 0u {
        scalars = vec4f(own_bias, scale, 0.0, 0.0);
        for (var quad = 0u; quad < LANE_QUADS; quad++) {
            factors[quad] /= scale;
        }
    }
    if in_bounds {
        for (var word = 0u; word < LANE_WORDS; word++) {
            store_other_word(row, word, factors[get_word_quads(word).x], factors[get_word_quads(word).y], ROUND_TO_NEAREST);
        }
        store_other_scalars(row, params.row_count, scalars);
    }
    return Outcome(0.0, true);
}
