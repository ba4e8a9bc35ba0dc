// Runs up to four independent statements of a neural head. `gpu/head_schedule.rs` compiles them.
//
// A workgroup computes one tile of a matrix product, or 4 * GROUP sums of elementwise products. Either result then
// passes through the same epilogue: accumulation, bias, activation with dropout, and the activation's gradient.

const NONE = 0xFFFFFFFFu;

// The activations, the weights, their sums of squares, and the copies of their gradients.
@group(1) @binding(0) var<storage, read_write> numbers: array<f32>;
@group(1) @binding(1) var<storage, read> statements: array<Statement>;

var<private> statement: Statement;

fn read_numbers(offsets: vec4u) -> vec4f {
    return vec4f(numbers[offsets.x], numbers[offsets.y], numbers[offsets.z], numbers[offsets.w]);
}

fn read_left(offsets: vec4u) -> vec4f {
    return read_numbers(offsets);
}

fn read_right(offsets: vec4u) -> vec4f {
    return read_numbers(offsets);
}

fn is_retained(row: u32, column: u32) -> bool {
    return derive_key(derive_key(derive_key(params.dropout_key, statement.layer), row), column) >= params.dropout_threshold;
}

fn store_results(part: u32, rows: vec4u, columns: vec4u, results: vec4f) {
    let in_range = (rows < vec4u(statement.row_count)) & (columns < vec4u(statement.column_count));
    let indices = select(vec4u(), rows * statement.column_count + columns, in_range);
    let offsets = statement.output + part * params.weight_count + indices;
    var values = results;
    if statement.accumulates != 0u {
        values += read_numbers(offsets);
    }
    if statement.bias != NONE {
        values += read_numbers(statement.bias + select(vec4u(), rows, in_range));
    }
    if statement.layer != NONE {
        let retained = vec4(is_retained(rows.x, columns.x), is_retained(rows.y, columns.y), is_retained(rows.z, columns.z), is_retained(rows.w, columns.w));
        values = select(vec4f(), params.dropout_scale * values, retained & (values > vec4f()));
    }
    if statement.gate != NONE {
        values = select(vec4f(), params.dropout_scale * values, read_numbers(statement.gate + indices) > vec4f());
    }
    if in_range.x { numbers[offsets.x] = values.x; }
    if in_range.y { numbers[offsets.y] = values.y; }
    if in_range.z { numbers[offsets.z] = values.z; }
    if in_range.w { numbers[offsets.w] = values.w; }
}

fn get_first_terms(operand: Factor, rows: vec4u, columns: vec4u) -> vec4u {
    let outer = rows / statement.inner_count;
    let inner = rows - outer * statement.inner_count;
    return operand.start + outer * operand.outer_stride + inner * operand.inner_stride + columns * operand.column_stride;
}

fn sum_elementwise(unit: u32) -> bool {
    let indices = 4u * GROUP * unit + thread + GROUP * vec4u(0u, 1u, 2u, 3u);
    let rows = indices / statement.column_count;
    let columns = indices - rows * statement.column_count;
    let valid_rows = min(rows, vec4u(statement.row_count - 1u));
    let left = get_first_terms(statement.left, valid_rows, columns);
    let right = get_first_terms(statement.right, valid_rows, columns);
    var totals = vec4f();
    var term = 0u;
    for (; term < statement.term_count; term++) {
        totals += read_numbers(left + term * statement.left.term_stride) * read_numbers(right + term * statement.right.term_stride);
    }
    store_results(0u, rows, columns, statement.scale * totals);
    return term == statement.term_count;
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    let position = u32(unit >= params.second_unit) + u32(unit >= params.third_unit) + u32(unit >= params.fourth_unit);
    statement = statements[params.first_statement + position];
    if statement.part_depth == 0u {
        return Outcome(0.0, sum_elementwise(unit - statement.first_unit));
    }
    let by_row = Operand(statement.left.start, statement.row_count, statement.left.outer_stride, statement.left.term_stride);
    let by_column = Operand(statement.right.start, statement.column_count, statement.right.column_stride, statement.right.term_stride);
    return Outcome(0.0, multiply_strided(unit - statement.first_unit, by_row, by_column, statement.term_count, statement.part_depth));
}
