// `output = left * right` for f32 matrices in separate buffers: Gram matrices, and their products with a table.

@group(1) @binding(0) var<storage, read> left: array<f32>;
@group(1) @binding(1) var<storage, read> right: array<f32>;
@group(1) @binding(2) var<storage, read_write> output: array<f32>;

// The tile's left operand supplies the output's columns. See `multiply_strided`.
fn read_left(offsets: vec4u) -> vec4f {
    return vec4f(right[offsets.x], right[offsets.y], right[offsets.z], right[offsets.w]);
}

fn read_right(offsets: vec4u) -> vec4f {
    return vec4f(left[offsets.x], left[offsets.y], left[offsets.z], left[offsets.w]);
}

fn store_result(part: u32, row: u32, column: u32, result: f32) {
    if row < params.left.line_count && column < params.right.line_count {
        let offset = part * params.output_part_stride + row * params.output_row_stride + column;
        if params.accumulates != 0u {
            output[offset] += result;
        } else {
            output[offset] = result;
        }
    }
}

fn store_results(part: u32, rows: vec4u, columns: vec4u, results: vec4f) {
    store_result(part, rows.x, columns.x, results.x);
    store_result(part, rows.y, columns.y, results.y);
    store_result(part, rows.z, columns.z, results.z);
    store_result(part, rows.w, columns.w, results.w);
}

fn run(unit: u32, in_bounds: bool) -> Outcome {
    return Outcome(0.0, multiply_strided(unit, params.left, params.right, params.depth, params.part_depth));
}
