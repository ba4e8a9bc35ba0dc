// A short heap, which stays in workgroup memory during a dispatch.

var<workgroup> workgroup_heaps: array<vec2u, SHORT_HEAP * TILE_ROWS>;

fn load_hit(slot: u32) -> vec2u {
    return workgroup_heaps[slot * TILE_ROWS + thread];
}

fn store_hit(slot: u32, hit: vec2u) {
    workgroup_heaps[slot * TILE_ROWS + thread] = hit;
}

fn open_heap() {
    for (var slot = 0u; slot < params.heap_capacity; slot++) {
        store_hit(slot, heaps[heap_offset + slot]);
    }
}

fn close_heap() {
    for (var slot = 0u; slot < params.heap_capacity; slot++) {
        heaps[heap_offset + slot] = load_hit(slot);
    }
}
