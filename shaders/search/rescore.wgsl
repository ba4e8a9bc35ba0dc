// Computes the f32 score of each hit in the heaps whose candidate lies in this shard, a team per hit.

@group(1) @binding(0) var<storage, read> users: array<vec4f>;
@group(1) @binding(1) var<storage, read> items: array<vec4f>;
@group(1) @binding(2) var<storage, read> heaps: array<vec2u>;
@group(1) @binding(3) var<storage, read> queries: array<SearchQuery>;
@group(1) @binding(4) var<storage, read_write> rescored: array<Hit>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let hit = decode_hit(heaps[unit]);
    let index = hit.index - params.shard_start;
    let is_in_shard = index < params.candidate_count;
    let user_offset = queries[unit / (params.partition_count * params.heap_capacity)].row * STRIDE;
    let item_offset = select(0u, index, is_in_shard) * STRIDE;
    let score = items[item_offset + BIAS].x + multiply_rows(user_offset, item_offset);
    if in_bounds && lane == 0u && (is_in_shard || hit.index == NO_HIT.index) {
        rescored[unit] = Hit(hit.index, select(NO_HIT.score, score, is_in_shard));
    }
    return Outcome(0.0, true);
}
