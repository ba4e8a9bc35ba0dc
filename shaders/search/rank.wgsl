// Sorts each query's rescored hits into its list, an invocation per hit.
//
// A candidate that is in no heap scores at most the worst bound in its partition's heap. If the list's last score is
// not above that, the list is unproven: its last index becomes UNPROVEN, and it counts 1 towards the reported loss.

@group(1) @binding(0) var<storage, read> heaps: array<vec2u>;
@group(1) @binding(1) var<storage, read> rescored: array<Hit>;
@group(1) @binding(2) var<storage, read_write> lists: array<Hit>;

fn is_proven(first: u32, last_score: f32) -> bool {
    var proven = true;
    for (var partition_index = 0u; partition_index < params.partition_count; partition_index++) {
        let worst = decode_hit(heaps[first + partition_index * params.heap_capacity]);
        proven &= worst.index == NO_HIT.index || last_score > worst.score;
    }
    return proven;
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let hit_count = params.partition_count * params.heap_capacity;
    let query = unit / hit_count;
    let first = query * hit_count;
    var hit = rescored[unit];
    var rank = 0u;
    for (var other = first; other < first + hit_count; other++) {
        // Empty hits are all equal, so their positions order them.
        rank += u32(beats(rescored[other], hit) || (rescored[other].index == hit.index && other < unit));
    }
    let is_unproven = rank + 1u == params.list_length && !is_proven(first, hit.score);
    if in_bounds && rank < params.list_length {
        lists[query * params.list_length + rank] = Hit(select(hit.index, UNPROVEN, is_unproven), hit.score);
    }
    return Outcome(f32(is_unproven), true);
}
