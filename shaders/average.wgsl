// `mean += fraction (sample - mean)`, a word per invocation.

@group(1) @binding(0) var<storage, read> drawn: array<vec4f>;
@group(1) @binding(1) var<storage, read_write> mean: array<vec4f>;

fn run(word: u32, in_bounds: bool) -> Outcome {
    if in_bounds {
        mean[word] = (1.0 - params.fraction) * mean[word] + params.fraction * drawn[word];
    }
    return Outcome(0.0, true);
}
