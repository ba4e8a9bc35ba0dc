// The inner product of the rows at `user_offset` in `users` and at `item_offset` in `items`, by a team.
fn multiply_rows(user_offset: u32, item_offset: u32) -> f32 {
    var sum = vec4f();
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        if lane_has_quad(quad) {
            sum += users[user_offset + get_quad_index(quad)] * items[item_offset + get_quad_index(quad)];
        }
    }
    return team_sum(sum.x + sum.y + sum.z + sum.w);
}
