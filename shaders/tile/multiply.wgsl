// The matrix product. A workgroup computes one tile of TILE_ROWS x TILE_COLUMNS results:
//
//     result[row][column] = sum over k of left[row][k] * right[column][k]
//
// Both operands pass through workgroup memory, TILE_DEPTH values of k at a time, so each global load feeds a whole
// row or column of the tile. `portable.wgsl` or `cooperative.wgsl` does the arithmetic.
//
// The kernel supplies the type `Quad`, which holds four consecutive values of k, and these functions:
//
//     load_left(row, k), load_right(column, k)   any indices within the tile must be safe to load
//     is_depth_contiguous()                      for both operands, whether consecutive k are adjacent in memory

const DEPTH_QUADS = TILE_DEPTH / 4u;
const LEFT_QUADS = (TILE_ROWS * DEPTH_QUADS + GROUP - 1u) / GROUP;
const RIGHT_QUADS = (TILE_COLUMNS * DEPTH_QUADS + GROUP - 1u) / GROUP;
const SLICE_COUNT = TILE_COLUMNS / SLICE_COLUMNS;
// The padding spreads a slice's columns over the banks of workgroup memory.
const SLICE_STRIDE = TILE_ROWS + 4u;

// SLICE_COLUMNS columns of the results.
var<workgroup> result_slice: array<f32, SLICE_COLUMNS * SLICE_STRIDE>;

// The operands of the next step, which are in flight during the arithmetic of the current one.
var<private> next_left: array<Quad, LEFT_QUADS>;
var<private> next_right: array<Quad, RIGHT_QUADS>;

// Returns the (row, quad) that this invocation stages as its `part`. Neighbouring invocations get adjacent addresses.
fn locate_quad(part: u32, row_count: u32, is_contiguous: bool) -> vec2u {
    let index = (thread + part * GROUP) % (row_count * DEPTH_QUADS);
    return select(vec2u(index % row_count, index / row_count), vec2u(index / DEPTH_QUADS, index % DEPTH_QUADS), is_contiguous);
}

fn fetch_operands(first_k: u32) {
    for (var part = 0u; part < LEFT_QUADS; part++) {
        let position = locate_quad(part, TILE_ROWS, is_depth_contiguous().x);
        next_left[part] = load_left(position.x, first_k + 4u * position.y);
    }
    for (var part = 0u; part < RIGHT_QUADS; part++) {
        let position = locate_quad(part, TILE_COLUMNS, is_depth_contiguous().y);
        next_right[part] = load_right(position.x, first_k + 4u * position.y);
    }
}

// Zeroes the values of the step's quad number `quad` that lie past its first `depth` values of k.
fn mask_quad(values: Quad, quad: u32, depth: u32) -> Quad {
    if depth >= TILE_DEPTH {
        return values;
    }
    return select(Quad(), values, 4u * quad + vec4u(0u, 1u, 2u, 3u) < vec4u(depth));
}

fn stage_operands(depth: u32) {
    for (var part = 0u; part < LEFT_QUADS; part++) {
        let position = locate_quad(part, TILE_ROWS, is_depth_contiguous().x);
        if thread + part * GROUP < TILE_ROWS * DEPTH_QUADS {
            stage_left(position.x, position.y, mask_quad(next_left[part], position.y, depth));
        }
    }
    for (var part = 0u; part < RIGHT_QUADS; part++) {
        let position = locate_quad(part, TILE_COLUMNS, is_depth_contiguous().y);
        if thread + part * GROUP < TILE_COLUMNS * DEPTH_QUADS {
            stage_right(position.x, position.y, mask_quad(next_right[part], position.y, depth));
        }
    }
}

// Computes the tile for k below `depth`. Returns false if the driver ended the loop early.
fn multiply_tile(depth: u32) -> bool {
    clear_sums();
    fetch_operands(0u);
    var first_k = 0u;
    for (; first_k < depth; first_k += TILE_DEPTH) {
        workgroupBarrier();
        stage_operands(depth - first_k);
        workgroupBarrier();
        if first_k + TILE_DEPTH < depth {
            fetch_operands(first_k + TILE_DEPTH);
        }
        accumulate_step();
    }
    return first_k >= depth;
}

// Makes the columns from `slice * SLICE_COLUMNS` on available to `get_result`.
fn publish_slice(slice: u32) {
    workgroupBarrier();
    store_slice(slice);
    workgroupBarrier();
}

// `column` counts from the start of the published slice.
fn get_result(row: u32, column: u32) -> f32 {
    return result_slice[column * SLICE_STRIDE + row];
}
