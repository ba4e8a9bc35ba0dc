// The negative gradient of a row's squared errors, `sum e q`, with `(sum e, sum |q|^2)` in the BIAS quad.
// With the other side SHARED, each entry also steps its row of that side: that is `per-user`.

fn visit(sample: vec2u, row: ptr<function, Operands>, key: u32, is_active: bool) -> f32 {
    var factors = unpack_factors(row);
    let error = bitcast<f32>(sample.y) - own_bias - team_sum(multiply_own_row(&factors) + get_lane_bias(row));
    var lane_square = 0.0;
    for (var quad = 0u; quad < LANE_QUADS; quad++) {
        lane_square += dot(factors[quad], factors[quad]);
    }
    let square = team_sum(lane_square);
    if is_active {
        add_to_sums(error, &factors);
        scalar_sums += vec2f(error, square);
        step_other_row(row, &factors, error, 1.0, key);
    }
    return error * error;
}
