// A candidate and its score; the twin of `Hit` in `backend/packed.rs`.

struct Hit {
    index: u32,
    score: f32,
}

const NO_HIT = Hit(0xFFFFFFFFu, -1e38);

fn beats(a: Hit, b: Hit) -> bool {
    return a.score > b.score || (a.score == b.score && a.index < b.index);
}

// A heap stores each hit XOR NO_HIT, so that a cleared buffer holds empty heaps.
fn encode_hit(hit: Hit) -> vec2u {
    return vec2u(~hit.index, bitcast<u32>(hit.score) ^ bitcast<u32>(NO_HIT.score));
}

fn decode_hit(bits: vec2u) -> Hit {
    return Hit(~bits.x, bitcast<f32>(bits.y ^ bitcast<u32>(NO_HIT.score)));
}
