// Adds one shard of the weights to each row's contexts: `T_gf = sum x_i v_if` over its features of field g. An invocation
// takes one word of the features' rows, so neighbours read side by side. The last word gives the part of the score that
// needs the weights, `w_0 + sum w_i x_i`, and without a head `- sum x_i^2 |v_if|^2 / 2`.

@group(1) @binding(0) var<storage, read> weights: array<vec4f>;
@group(1) @binding(1) var<storage, read> field_of: array<u32>;
@group(1) @binding(2) var<storage, read> starts: array<u32>;
@group(1) @binding(3) var<storage, read> entries: array<Entry>;
@group(1) @binding(4) var<storage, read_write> contexts: array<vec4f>;
// (score, weighted error)
@group(1) @binding(5) var<storage, read_write> results: array<vec2f>;

// A word of a feature's row, times its value; zero if another shard has it.
fn term(entry: Entry, word: u32) -> vec4f {
    let local = entry.index - params.first_feature;
    let is_here = local < params.features;
    return select(0.0, entry.value, is_here) * weights[select(0u, local, is_here) * STRIDE + word];
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let row = unit / (VECS + 1u);
    let word = unit % (VECS + 1u);
    let is_first = params.first_feature == 0u;
    var at = starts[row];
    let end = starts[row + 1u];
    if word == BIAS {
        var score = select(results[row].x, 0.0, is_first) + term(Entry(params.intercept, 1.0), BIAS).x;
        for (; at < end; at++) {
            score += term(entries[at], BIAS).x;
            for (var i = 0u; i < select(params.words, 0u, params.headed != 0u); i++) {
                let own = term(entries[at], field_of[entries[at].index] * params.words + i);
                score -= dot(own, own) / 2.0;
            }
        }
        if in_bounds {
            results[row].x = score;
        }
        return Outcome(0.0, at == end);
    }
    let base = context_of(row, word / params.words) + word % params.words;
    for (var field = 0u; field < params.fields; field++) {
        let place = base + field * params.words;
        var sum = select(contexts[place], vec4f(), is_first);
        for (; at < end && field_of[entries[at].index] == field; at++) {
            sum += term(entries[at], word);
        }
        if in_bounds {
            contexts[place] = sum;
        }
    }
    return Outcome(0.0, at == end);
}
