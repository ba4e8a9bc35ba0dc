// One AdaGrad step per feature of a batch, a word per invocation: `G += g^2`, `w += rate g / sqrt(G)`.
// The gradient is the sum of the feature's pieces, less its own share of the context and its penalty.

struct Column {
    feature: u32,
    rows: u32,
    first_piece: u32,
    end_piece: u32,
}

@group(1) @binding(0) var<storage, read> columns: array<Column>;
@group(1) @binding(1) var<storage, read> field_of: array<u32>;
@group(1) @binding(2) var<storage, read> slots: array<vec4f>;
@group(1) @binding(3) var<storage, read_write> weights: array<vec4f>;
@group(1) @binding(4) var<storage, read_write> squares: array<vec4f>;

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let column = columns[unit / (VECS + 1u)];
    let word = unit % (VECS + 1u);
    var pull = vec4f();
    var own = 0.0;
    for (var piece = column.first_piece; piece < column.end_piece; piece++) {
        pull += slots[piece * (VECS + 1u) + word];
        own += slots[piece * (VECS + 1u) + BIAS].y;
    }
    let base = (column.feature - params.first_feature) * STRIDE;
    let is_intercept = column.feature == params.intercept;
    let share = params.penalty + params.row_penalty / max(weights[base + COUNTS].x, 1.0);
    var shrink = select(f32(column.rows) * share, 0.0, is_intercept);
    if word == BIAS {
        pull.y = 0.0;
    } else if params.headed == 0u && word / params.words == field_of[column.feature] {
        shrink += own;
    }
    if in_bounds && (word == BIAS || !is_intercept) {
        let gradient = pull - shrink * weights[base + word];
        let square = squares[base + word] + gradient * gradient;
        squares[base + word] = square;
        weights[base + word] += params.rate * gradient * inverseSqrt(FIRST_SQUARE + square);
    }
    return Outcome(0.0, true);
}
