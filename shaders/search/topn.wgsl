// Top-N, fused with the matrix product. A workgroup takes a tile of queries and streams over one partition of the
// candidates, in rising order. Each of its first TILE_ROWS invocations owns one query: it reads that row of each tile
// of scores from workgroup memory, and keeps the best in a heap with the worst on top.
//
// `exact.wgsl` or `half.wgsl` supplies the operands, and `heap_workgroup.wgsl` or `heap_storage.wgsl` the heap.

// For each query and then each partition, `params.heap_capacity` encoded hits.
@group(1) @binding(2) var<storage, read_write> heaps: array<vec2u>;
@group(1) @binding(3) var<storage, read> queries: array<SearchQuery>;
// Sorted indices, `params.excluded_stride` words apart.
@group(1) @binding(4) var<storage, read> excluded: array<u32>;
// With `params.has_filter`: a bit for each candidate of the shard.
@group(1) @binding(5) var<storage, read> allowed: array<u32>;

// The (bias, scale) of the tile's candidates. One that may not be listed has a bias below that of NO_HIT.
var<workgroup> candidate_scalars: array<vec2f, TILE_COLUMNS>;

var<private> first_query: u32;
// Within the shard.
var<private> first_candidate: u32;
var<private> heap_offset: u32;
var<private> worst_score: f32;
// The query's next four excluded indices, and the span of those from the first of them on.
var<private> excluded_window: vec4u;
var<private> excluded_span: vec2u;

fn is_depth_contiguous() -> vec2<bool> {
    return vec2(true);
}

fn get_query_index(row: u32) -> u32 {
    return min(first_query + row, params.query_count - 1u);
}

fn get_candidate_index(column: u32) -> u32 {
    return min(first_candidate + column, params.candidate_count - 1u);
}

fn load_excluded_window() {
    let positions = excluded_span.x + vec4u(0u, 1u, 2u, 3u);
    let in_span = positions < vec4u(excluded_span.y);
    let offsets = select(vec4u(), positions * params.excluded_stride, in_span);
    let indices = vec4u(excluded[offsets.x], excluded[offsets.y], excluded[offsets.z], excluded[offsets.w]);
    excluded_window = select(vec4u(NO_HIT.index), indices, in_span);
}

// Moves the window to the first of the query's excluded indices that is at least `index`.
fn seek_excluded(query: SearchQuery, index: u32) {
    var begin = query.excluded_begin;
    var end = query.excluded_end;
    while begin < end && index > 0u {
        let middle = (begin + end) / 2u;
        if excluded[middle * params.excluded_stride] < index {
            begin = middle + 1u;
        } else {
            end = middle;
        }
    }
    excluded_span = vec2u(begin, query.excluded_end);
    load_excluded_window();
}

// Returns a bit for each excluded index from `first` to `first + 32`, and moves the window past them.
fn take_excluded(first: u32) -> u32 {
    var mask = 0u;
    loop {
        let positions = excluded_window - first;
        let bits = select(vec4u(), vec4u(1u) << (positions % 32u), positions < vec4u(32u));
        mask |= bits.x | bits.y | bits.z | bits.w;
        if excluded_window.w >= first + 32u {
            break;
        }
        excluded_span.x += 4u;
        load_excluded_window();
    }
    return mask;
}

fn replace_worst(hit: Hit) {
    var slot = 0u;
    while 2u * slot + 1u < params.heap_capacity {
        let left_slot = 2u * slot + 1u;
        let right_slot = min(left_slot + 1u, params.heap_capacity - 1u);
        let left = load_hit(left_slot);
        let right = load_hit(right_slot);
        let is_right_worse = beats(decode_hit(left), decode_hit(right));
        let worse = select(left, right, is_right_worse);
        if !beats(hit, decode_hit(worse)) {
            break;
        }
        store_hit(slot, worse);
        slot = select(left_slot, right_slot, is_right_worse);
    }
    store_hit(slot, encode_hit(hit));
    worst_score = decode_hit(load_hit(0u)).score;
}

fn get_slice_score(slice: u32, column: u32) -> f32 {
    return get_score(get_result(thread, column), candidate_scalars[slice * SLICE_COLUMNS + column]);
}

// Offers the published slice to the query's heap, but for the columns in `excluded_mask`.
// Candidates come in rising order, so one that only ties with the worst hit loses.
fn select_from_slice(slice: u32, excluded_mask: u32) {
    var mask = 0u;
    for (var column = 0u; column < SLICE_COLUMNS; column++) {
        mask |= select(0u, 1u << column, get_slice_score(slice, column) > worst_score);
    }
    for (mask &= ~excluded_mask; mask != 0u; mask &= mask - 1u) {
        let column = firstTrailingBit(mask);
        let score = get_slice_score(slice, column);
        if score > worst_score {
            replace_worst(Hit(params.shard_start + first_candidate + slice * SLICE_COLUMNS + column, score));
        }
    }
}

fn load_tile_scalars() -> vec2f {
    let index = get_candidate_index(thread % TILE_COLUMNS);
    let scalars = load_candidate_scalars(index);
    var is_allowed = first_candidate + thread < params.candidate_count;
    if params.has_filter != 0u {
        is_allowed &= (allowed[index / 32u] & (1u << (index % 32u))) != 0u;
    }
    return select(vec2f(3.0 * NO_HIT.score, 0.0), scalars, is_allowed);
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let partition_index = unit % params.partition_count;
    first_query = unit / params.partition_count * TILE_ROWS;
    first_candidate = (partition_index * params.partition_tiles + params.first_tile) * TILE_COLUMNS;
    let end = min(first_candidate + params.tile_count * TILE_COLUMNS, params.candidate_count);
    let is_owner = thread < TILE_ROWS && first_query + thread < params.query_count;
    heap_offset = ((first_query + thread) * params.partition_count + partition_index) * params.heap_capacity;
    open_query();
    if is_owner {
        open_heap();
        worst_score = decode_hit(load_hit(0u)).score;
        seek_excluded(queries[first_query + thread], params.shard_start + first_candidate);
    }
    var finished = true;
    for (; first_candidate < end; first_candidate += TILE_COLUMNS) {
        let scalars = load_tile_scalars();
        finished &= multiply_tile(4u * VECS);
        if thread < TILE_COLUMNS {
            candidate_scalars[thread] = scalars;
        }
        var excluded_mask = 0u;
        for (var slice = 0u; slice < SLICE_COUNT; slice++) {
            publish_slice(slice);
            if is_owner {
                let shift = slice * SLICE_COLUMNS % 32u;
                if shift == 0u {
                    excluded_mask = take_excluded(params.shard_start + first_candidate + slice * SLICE_COLUMNS);
                }
                select_from_slice(slice, excluded_mask >> shift);
            }
        }
    }
    if is_owner {
        close_heap();
    }
    return Outcome(0.0, finished && first_candidate >= end);
}
