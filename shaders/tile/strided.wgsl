// A whole product of two f32 matrices with any strides, on top of `multiply.wgsl`. A unit of work is one tile of the
// output and one part of the depth. The kernel supplies `read_left`, `read_right` and `store_results`.

alias Quad = vec4f;

// The operands and the depth of this workgroup's tile.
var<private> tile_left: Operand;
var<private> tile_right: Operand;
var<private> tile_depth: u32;

fn get_offsets(operand: Operand, line: u32, k: u32) -> vec4u {
    let depths = min(k + vec4u(0u, 1u, 2u, 3u), vec4u(tile_depth - 1u));
    return operand.start + min(line, operand.line_count - 1u) * operand.line_stride + depths * operand.depth_stride;
}

fn load_left(row: u32, k: u32) -> Quad {
    return read_left(get_offsets(tile_left, row, k));
}

fn load_right(column: u32, k: u32) -> Quad {
    return read_right(get_offsets(tile_right, column, k));
}

fn is_depth_contiguous() -> vec2<bool> {
    return vec2u(tile_left.depth_stride, tile_right.depth_stride) == vec2u(1u);
}

fn offset_operand(operand: Operand, first_line: u32, first_k: u32) -> Operand {
    let start = operand.start + first_line * operand.line_stride + first_k * operand.depth_stride;
    return Operand(start, operand.line_count - first_line, operand.line_stride, operand.depth_stride);
}

// Computes `unit` of `output[i][j] = sum over k of by_row[i][k] * by_column[j][k]`, whose `depth` is cut into parts of
// `part_depth`. The tile's rows run along the output's columns, so that neighbouring invocations store adjacent results.
fn multiply_strided(unit: u32, by_row: Operand, by_column: Operand, depth: u32, part_depth: u32) -> bool {
    let tiles_across = (by_column.line_count + TILE_ROWS - 1u) / TILE_ROWS;
    let tiles_down = (by_row.line_count + TILE_COLUMNS - 1u) / TILE_COLUMNS;
    let first_column = unit % tiles_across * TILE_ROWS;
    let first_row = unit / tiles_across % tiles_down * TILE_COLUMNS;
    let part = unit / tiles_across / tiles_down;
    tile_left = offset_operand(by_column, first_column, part * part_depth);
    tile_right = offset_operand(by_row, first_row, part * part_depth);
    tile_depth = min(part_depth, depth - part * part_depth);
    let finished = multiply_tile(tile_depth);
    for (var slice = 0u; slice < SLICE_COUNT && slice * SLICE_COLUMNS < tile_right.line_count; slice++) {
        publish_slice(slice);
        let across = thread % TILE_ROWS;
        for (var first = 0u; first < SLICE_COLUMNS; first += 4u * GROUP / TILE_ROWS) {
            let down = first + thread / TILE_ROWS + GROUP / TILE_ROWS * vec4u(0u, 1u, 2u, 3u);
            let results = vec4f(get_result(across, down.x), get_result(across, down.y), get_result(across, down.z), get_result(across, down.w));
            store_results(part, first_row + slice * SLICE_COLUMNS + down, vec4u(first_column + across), results);
        }
    }
    return finished;
}
