// Rows of the side that a team streams over. They come from a packed table if they are SHARED or HALF, and otherwise
// from a factor table. The kernel declares `other` and SHARED.

const IS_PACKED = SHARED || HALF;
const OTHER_STRIDE = select(STRIDE, PACKED_STRIDE, IS_PACKED);

// A lane's part of a row, still packed, so that several rows fit the registers.
struct OtherRow {
    index: u32,
    words: array<vec4u, LANE_WORDS>,
    // SHARED: (bias, steps that survived, boost, 1 / entry count). Otherwise (bias, scale of the factors if HALF).
    scalars: vec4f,
}

fn get_scalar_offset(index: u32, row_count: u32) -> u32 {
    return select(index * STRIDE + BIAS, row_count * PACKED_STRIDE + index, IS_PACKED);
}

fn load_other_row(index: u32, row_count: u32) -> OtherRow {
    var row = OtherRow();
    row.index = index;
    for (var word = 0u; word < LANE_WORDS; word++) {
        if lane_has_word(word) {
            row.words[word] = other[index * OTHER_STRIDE + get_word_index(word)];
        }
    }
    row.scalars = bitcast<vec4f>(other[get_scalar_offset(index, row_count)]);
    return row;
}

fn unpack_factors(row: ptr<function, OtherRow>) -> LaneQuads {
    var factors: LaneQuads;
    for (var word = 0u; word < LANE_WORDS; word++) {
        let bits = (*row).words[word];
        if HALF {
            factors[get_word_quads(word).x] = vec4f(unpack2x16float(bits.x), unpack2x16float(bits.y));
            factors[get_word_quads(word).y] = vec4f(unpack2x16float(bits.z), unpack2x16float(bits.w));
        } else {
            factors[word] = bitcast<vec4f>(bits);
        }
    }
    return factors;
}

// The row's bias in the first lane and 0 in the others, so that a team's sum counts it once.
fn get_lane_bias(row: ptr<function, OtherRow>) -> f32 {
    return select(0.0, (*row).scalars.x, lane == 0u);
}

// This lane's part of the inner product of the team's own row with `factors`.
fn multiply_own_row(factors: ptr<function, LaneQuads>) -> f32 {
    var sum = vec2f();
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        sum = fma(own_factors[quad].zw, (*factors)[quad].zw, fma(own_factors[quad].xy, (*factors)[quad].xy, sum));
    }
    return sum.x + sum.y;
}
