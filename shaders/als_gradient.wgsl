// The negative gradient of a row's entries, `sum (target - weight * score) q`.
//
// For a rating the weight is 1. For implicit feedback it is `confidence * value`, and the target is one more than that.
// After the first pass the targets are left out, which gives minus the normal matrix times the row.

fn visit(sample: vec2u, row: ptr<function, Operands>, key: u32, is_active: bool) -> f32 {
    var factors = unpack_factors(row);
    let scale = select(1.0, (*row).scalars.y, HALF);
    let value = bitcast<f32>(sample.y);
    let has_targets = f32(params.pass_index == 0u);
    let score = own_bias + has_targets * (*row).scalars.x + scale * team_sum(multiply_own_row(&factors));
    var residual = has_targets * value - score;
    var loss = residual * residual;
    if params.is_implicit != 0u {
        let weight = params.confidence * value;
        residual = has_targets * (1.0 + weight) - weight * score;
        loss = (1.0 + weight) * (1.0 - score) * (1.0 - score) - score * score;
    }
    residual = select(0.0, residual, is_active);
    add_to_sums(scale * residual, &factors);
    scalar_sums.x += residual;
    return has_targets * loss;
}
