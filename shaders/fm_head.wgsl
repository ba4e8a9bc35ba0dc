// Between the contexts and a head, whose activations have a column per row. The three passes are in `run`. The score and
// its error are the first two rows of the activations; the input and the pull on it follow.

@group(1) @binding(0) var<storage, read_write> contexts: array<f32>;
@group(1) @binding(1) var<storage, read> labels: array<vec2f>;
@group(1) @binding(2) var<storage, read_write> results: array<vec2f>;
@group(1) @binding(3) var<storage, read_write> numbers: array<f32>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let row = unit % params.columns;
    let input = unit / params.columns;
    // The last batch may have fewer rows than there are columns.
    let is_row = row < params.rows;
    let last = min(row, params.rows - 1u);
    let place = 4u * context_of(last, input / max(FACTORS, 1u)) + input % max(FACTORS, 1u);
    var loss = 0.0;
    if in_bounds && params.pass_index == 0u {
        numbers[2u * params.columns + unit] = select(0.0, contexts[place], is_row);
        if input == 0u {
            numbers[row] = results[last].x;
        }
    } else if in_bounds && params.pass_index == 1u {
        let judged = select(vec2f(), judge(numbers[row], labels[last]), is_row);
        numbers[params.columns + row] = judged.x;
        loss = judged.y;
        if is_row {
            results[row] = vec2f(numbers[row], judged.x);
        }
    } else if in_bounds && is_row {
        contexts[place] = numbers[(2u + params.fields * FACTORS) * params.columns + unit];
    }
    return Outcome(loss, true);
}
