// The row of the factor table `own` that a team keeps in its registers.

var<private> own_factors: LaneQuads;
var<private> own_bias: f32;

// Returns the offset of the row.
fn load_own_row(row: u32) -> u32 {
    let offset = row * STRIDE;
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if lane_has_quad(quad) {
            own_factors[quad] = own[offset + get_quad_index(quad)];
        }
    }
    own_bias = own[offset + BIAS].x;
    return offset;
}
