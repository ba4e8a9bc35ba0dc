// A gradient step per rating, with error e, rate g and penalty l, old values on the right:
//
//     b_u += g (e - l b_u)      p_u += g (e q_i - l p_u)
//     b_i += g (e - l b_i)      q_i += g (e p_u - l q_i)
//
// With the other side SHARED this is Hogwild. With it fixed, it is half an epoch of `alternating`.

fn visit(sample: vec2u, row: ptr<function, Operands>, key: u32, is_active: bool) -> f32 {
    var factors = unpack_factors(row);
    let error = bitcast<f32>(sample.y) - own_bias - team_sum(multiply_own_row(&factors) + get_lane_bias(row));
    if is_active {
        step_other_row(row, &factors, error, 1.0, key);
        for (var quad = 0u; quad < LANE_QUADS; quad++) {
            own_factors[quad] = own_decays.x * own_factors[quad] + own_rates.x * error * factors[quad];
        }
        own_bias = own_decays.y * own_bias + own_rates.y * error;
    }
    return error * error;
}
