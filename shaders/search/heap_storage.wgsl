// A heap of any length, in its storage buffer.

fn load_hit(slot: u32) -> vec2u {
    return heaps[heap_offset + slot];
}

fn store_hit(slot: u32, hit: vec2u) {
    heaps[heap_offset + slot] = hit;
}

fn open_heap() {}

fn close_heap() {}
