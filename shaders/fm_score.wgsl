// Adds `sum_fg T_fg . T_gf / 2` to the score that `fm_gather` began, a team per row, and gives its error.

@group(1) @binding(0) var<storage, read> contexts: array<vec4f>;
// (label, weight)
@group(1) @binding(1) var<storage, read> labels: array<vec2f>;
@group(1) @binding(2) var<storage, read_write> results: array<vec2f>;

fn run(row: u32, in_bounds: bool) -> Outcome {
    var sum = select(0.0, results[row].x, lane == 0u);
    for (var at = lane; at < params.fields * VECS; at += LANES) {
        let f = at / max(VECS, 1u);
        let word = at - f * VECS;
        let mirror = context_of(row, word / params.words) + f * params.words + word % params.words;
        sum += dot(contexts[context_of(row, 0u) + at], contexts[mirror]) / 2.0;
    }
    let score = team_sum(sum);
    let judged = judge(score, labels[row]);
    if in_bounds && lane == 0u {
        results[row] = vec2f(score, judged.x);
    }
    return Outcome(judged.y, true);
}
