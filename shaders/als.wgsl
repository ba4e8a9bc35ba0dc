// One step of conjugate gradients on each row's ridge regression:
//
//     (G + sum weight q q^T + l I) p = sum target q
//
// In the first pass the slots of `als_gradient.wgsl` and `gram_products` belong
// to the row itself, and in the later ones to its direction.
// A team holds a row's quads, with the bias as one more, in its registers.

const STEP_QUADS = (VECS + LANES) / LANES;

// For implicit feedback: the row times G.
@group(1) @binding(2) var<storage, read> gram_products: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> own: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> directions: array<vec4f>;
@group(1) @binding(5) var<storage, read_write> residuals: array<vec4f>;

fn load_gram_product(offset: u32) -> vec4f {
    if params.is_implicit == 0u {
        return vec4f();
    }
    return gram_products[offset];
}

// One quad of the negative gradient at `x`, with the `gram_product` and the `penalties`.
fn get_gradient(row: u32, quad: u32, x: vec4f, gram_product: vec4f, penalties: vec2f) -> vec4f {
    let sum = sum_slots(row, quad);
    return select(sum - gram_product - penalties.x * x, params.biased * (sum - penalties.y * x), quad == BIAS);
}

// Sets the residual and the direction. Returns `p^T G p`, the loss of the cells that are zero.
fn start_iteration(row: u32, own_offset: u32, penalties: vec2f, in_bounds: bool) -> f32 {
    let offset = row * STRIDE;
    var loss = 0.0;
    for (var quad = lane; quad <= BIAS && in_bounds; quad += LANES) {
        let x = own[own_offset + quad];
        let gram_product = load_gram_product(offset + quad);
        let residual = get_gradient(row, quad, x, gram_product, penalties);
        residuals[offset + quad] = residual;
        directions[offset + quad] = residual;
        loss += dot(x, gram_product);
    }
    return team_sum(loss);
}

fn run(row: u32, in_bounds: bool) -> Outcome {
    let own_offset = (params.sweep.first_row + row) * STRIDE;
    let offset = row * STRIDE;
    let entry_count = own[own_offset + COUNTS].x;
    let penalties = get_penalties(entry_count);
    if params.pass_index == 0u {
        let loss = start_iteration(row, own_offset, penalties, in_bounds);
        return Outcome(loss, are_sums_complete);
    }

    var direction: array<vec4f, STEP_QUADS>;
    var residual: array<vec4f, STEP_QUADS>;
    var gradient: array<vec4f, STEP_QUADS>;
    // The curvature along the direction, its squared length, and that of the residual.
    var lane_sums = vec3f();
    for (var held = 0u; held < STEP_QUADS; held++) {
        let quad = held * LANES + lane;
        if quad <= BIAS {
            direction[held] = directions[offset + quad];
            residual[held] = residuals[offset + quad];
            gradient[held] = get_gradient(row, quad, direction[held], load_gram_product(offset + quad), penalties);
        }
        lane_sums += vec3f(-dot(direction[held], gradient[held]), dot(direction[held], direction[held]), dot(residual[held], residual[held]));
    }
    let curvature = team_sum(lane_sums.x);
    let min_curvature = FLAT * entry_count * team_sum(lane_sums.y);
    let norm = team_sum(lane_sums.z);
    let moves = in_bounds && entry_count > 0.0 && norm > CONVERGED && curvature > min_curvature;
    let step_length = select(0.0, norm / curvature, moves);

    var lane_norm = 0.0;
    for (var held = 0u; held < STEP_QUADS; held++) {
        residual[held] += step_length * gradient[held];
        lane_norm += dot(residual[held], residual[held]);
    }
    let new_norm = team_sum(lane_norm);
    for (var held = 0u; held < STEP_QUADS; held++) {
        let quad = held * LANES + lane;
        if moves && quad <= BIAS {
            own[own_offset + quad] += step_length * direction[held];
            residuals[offset + quad] = residual[held];
            directions[offset + quad] = residual[held] + new_norm / norm * direction[held];
        }
    }
    return Outcome(0.0, are_sums_complete);
}
