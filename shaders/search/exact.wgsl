// The operands of `topn.wgsl` in f32, straight from two factor tables.

alias Quad = vec4f;

@group(1) @binding(0) var<storage, read> query_table: array<vec4f>;
@group(1) @binding(1) var<storage, read> candidate_table: array<vec4f>;

// The offset in `query_table` of each of the tile's queries.
var<workgroup> query_offsets: array<u32, TILE_ROWS>;

fn open_query() {
    if thread < TILE_ROWS {
        query_offsets[thread] = queries[get_query_index(thread)].row * STRIDE;
    }
    workgroupBarrier();
}

fn load_left(row: u32, k: u32) -> Quad {
    return query_table[query_offsets[row] + min(k / 4u, VECS)];
}

fn load_right(column: u32, k: u32) -> Quad {
    return candidate_table[get_candidate_index(column) * STRIDE + min(k / 4u, VECS)];
}

fn load_candidate_scalars(index: u32) -> vec2f {
    return vec2f(candidate_table[index * STRIDE + VECS].x, 1.0);
}

fn get_score(product: f32, scalars: vec2f) -> f32 {
    return scalars.x + product;
}
