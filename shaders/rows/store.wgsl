// Stores rows of a packed table.

// The `dither` that rounds to the nearest f16.
const ROUND_TO_NEAREST = 0x1000u;

// Adds `dither` to the 13 bits that f16 lacks and truncates, because some drivers truncate in `pack2x16float`.
fn pack_quad(values: vec4f, dither: u32) -> vec2u {
    let rounded = bitcast<vec4f>((bitcast<vec4u>(values) + dither) & vec4u(0xFFFFE000u));
    return vec2u(pack2x16float(rounded.xy), pack2x16float(rounded.zw));
}

// Stores this lane's word number `word` of a row. Its `second` quad counts only if HALF.
fn store_other_word(index: u32, word: u32, first: vec4f, second: vec4f, dither: u32) {
    var bits = bitcast<vec4u>(first);
    if HALF {
        bits = vec4u(pack_quad(first, dither), pack_quad(second, dither));
    }
    if lane_has_word(word) {
        other[index * PACKED_STRIDE + get_word_index(word)] = bits;
    }
}

fn store_other_scalars(index: u32, row_count: u32, scalars: vec4f) {
    if lane == 0u {
        other[row_count * PACKED_STRIDE + index] = bitcast<vec4u>(scalars);
    }
}
