// `score = b_u + b_i + p_u . q_i`, a team per pair. An unknown user or item adds nothing.
// The loss reported is the squared error of the clamped score, in standard units.

struct Pair {
    user: u32,
    item: u32,
    value: f32,
}

const UNKNOWN = 0xFFFFFFFFu;

@group(1) @binding(0) var<storage, read> users: array<vec4f>;
@group(1) @binding(1) var<storage, read> items: array<vec4f>;
@group(1) @binding(2) var<storage, read> pairs: array<Pair>;
@group(1) @binding(3) var<storage, read_write> scores: array<f32>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let pair = pairs[unit];
    let is_known = vec2u(pair.user, pair.item) != vec2u(UNKNOWN);
    let offsets = select(vec2u(), vec2u(pair.user, pair.item), is_known) * STRIDE;
    let biases = select(vec2f(), vec2f(users[offsets.x + BIAS].x, items[offsets.y + BIAS].x), is_known);
    let score = biases.x + biases.y + select(0.0, multiply_rows(offsets.x, offsets.y), all(is_known));
    if in_bounds && lane == 0u {
        scores[unit] = score;
    }
    let standard = (vec3f(pair.value, params.lowest, params.highest) - params.mean) * params.inverse_deviation;
    let error = standard.x - clamp(score, standard.y, standard.z);
    return Outcome(error * error, true);
}
