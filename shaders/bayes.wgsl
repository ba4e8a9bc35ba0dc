// Gibbs sampling of a row, one coordinate x at a time, from the sums of `bayes_sums`.
// With noise precision a and the prior N(m, 1 / l):
//
//     h = l + a sum q^2        x ~ N(x + (a sum e q - l (x - m)) / h, 1 / h)
//
// The loss reported is the change in the squared error.

@group(1) @binding(0) var<storage, read> first_slots: array<u32>;
@group(1) @binding(1) var<storage, read> slots: array<Slot>;
// A row of precisions, then a row of slopes for each covariate.
@group(1) @binding(2) var<storage, read> prior: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> own: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> changes: array<vec4f>;
@group(1) @binding(5) var<storage, read> covariates: array<vec4f>;

fn prior_means(row: u32, word: u32) -> vec4f {
    var means = vec4f();
    for (var i = 0u; i < params.covariate_quads; i++) {
        let offset = (4u * i + 1u) * STRIDE + word;
        let slopes = mat4x4f(prior[offset], prior[offset + STRIDE], prior[offset + 2u * STRIDE], prior[offset + 3u * STRIDE]);
        means += slopes * covariates[row * params.covariate_stride + i];
    }
    return means;
}

fn run(row: u32, in_bounds: bool) -> Outcome {
    var sum = Slot();
    var slot = first_slots[row];
    let end = first_slots[row + 1u];
    let drawn = in_bounds && slot < end;
    for (; slot < end; slot++) {
        sum.curvature += slots[slot].curvature;
        sum.pull += slots[slot].pull;
    }

    let is_bias = params.pass_index == 0u;
    let word = select(params.pass_index - 1u, BIAS, is_bias);
    let offset = (params.sweep.first_row + row) * STRIDE + word;
    let first = select(4u * params.pass_index - 3u, 0u, is_bias);
    let count = select(min(4u, FACTORS + 1u - first), u32(params.biased), is_bias);
    let key = derive_key(params.sweep.key, params.shard_start + params.sweep.first_row + row);
    let x = own[offset];
    let offsets = x - prior_means(params.sweep.first_row + row, word);
    var change = vec4f();
    var loss = 0.0;
    for (var i = 0u; i < count; i++) {
        // DX12's older compiler cannot write a component by its index.
        let axis = vec4f(vec4u(0u, 1u, 2u, 3u) == vec4u(i));
        let column = sum.curvature * axis;
        let curvature = dot(column, axis);
        let pull = dot(sum.pull, axis);
        let prior_precision = dot(prior[word], axis);
        let variance = 1.0 / (prior_precision + params.noise * curvature);
        let shift = (params.noise * pull - prior_precision * dot(offsets, axis)) * variance;
        let delta = shift + normal(derive_key(key, first + i)) * sqrt(variance);
        loss += delta * (delta * curvature - 2.0 * pull);
        sum.pull -= delta * column;
        change += delta * axis;
    }
    if drawn {
        own[offset] = x + change;
        changes[row] = change;
    }
    return Outcome(select(0.0, loss, drawn), slot == end);
}
