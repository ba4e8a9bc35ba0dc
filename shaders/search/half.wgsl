// The operands of `topn.wgsl` in f16, from two scaled packed tables. A score here is an upper bound on the f32 score,
// so `rescore.wgsl` and `rank.wgsl` can prove that no better candidate was left out.

alias Quad = vec4<f16>;

// Rounding both operands to f16 changes each term by at most 2^-10 of its size, and the terms' sizes add up to at most
// the product of the norms. The rest is for the rounding of the f32 sums.
const MAX_ERROR = 1.25e-3 * PACKED_NORM * PACKED_NORM;

@group(1) @binding(0) var<storage, read> query_table: array<vec4<f16>>;
@group(1) @binding(1) var<storage, read> candidate_table: array<vec4<f16>>;
// The same two buffers, for their scalars.
@group(1) @binding(6) var<storage, read> query_words: array<vec4f>;
@group(1) @binding(7) var<storage, read> candidate_words: array<vec4f>;

var<private> query_scale: f32;

fn open_query() {
    query_scale = query_words[params.query_count * PACKED_STRIDE + get_query_index(thread)].y;
}

fn load_left(row: u32, k: u32) -> Quad {
    return query_table[get_query_index(row) * 2u * PACKED_STRIDE + min(k / 4u, VECS - 1u)];
}

fn load_right(column: u32, k: u32) -> Quad {
    return candidate_table[get_candidate_index(column) * 2u * PACKED_STRIDE + min(k / 4u, VECS - 1u)];
}

fn load_candidate_scalars(index: u32) -> vec2f {
    return candidate_words[params.candidate_count * PACKED_STRIDE + index].xy;
}

fn get_score(product: f32, scalars: vec2f) -> f32 {
    return fma(fma(product, query_scale, MAX_ERROR * query_scale), scalars.y, scalars.x);
}
