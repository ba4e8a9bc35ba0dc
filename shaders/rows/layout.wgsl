// How a team holds a row, and how rows are stored.
//
// A row of a factor table is VECS quads of four f32 factors, then the quads (bias, 0, 0, 0) and (entry count, 0, 0, 0).
// A packed table has only the factors, in f16 if HALF, in aligned rows of 16-byte words. One word of scalars for each
// row follows the last row. Lane l of a team holds the words l, l + LANES and so on, so a team's loads are contiguous.

const BIAS = VECS;
const COUNTS = VECS + 1u;

const QUADS_PER_WORD = 1u + u32(HALF);
const WORDS = (VECS + QUADS_PER_WORD - 1u) / QUADS_PER_WORD;
const LANE_WORDS = max((WORDS + LANES - 1u) / LANES, 1u);
const LANE_QUADS = LANE_WORDS * QUADS_PER_WORD;

alias LaneQuads = array<vec4f, LANE_QUADS>;

fn get_word_index(lane_word: u32) -> u32 {
    return lane_word * LANES + lane;
}

fn lane_has_word(lane_word: u32) -> bool {
    return WORDS == LANE_WORDS * LANES || get_word_index(lane_word) < WORDS;
}

// The first and the last of a lane's quads that its word number `lane_word` holds.
fn get_word_quads(lane_word: u32) -> vec2u {
    return QUADS_PER_WORD * lane_word + vec2u(0u, QUADS_PER_WORD - 1u);
}

fn get_quad_index(lane_quad: u32) -> u32 {
    return get_word_index(lane_quad / QUADS_PER_WORD) * QUADS_PER_WORD + lane_quad % QUADS_PER_WORD;
}

fn lane_has_quad(lane_quad: u32) -> bool {
    return VECS == LANE_QUADS * LANES || get_quad_index(lane_quad) < VECS;
}
