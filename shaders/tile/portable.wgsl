// The arithmetic of `multiply.wgsl` in f32 registers. The invocations form a grid of GRID_ROWS x GRID_COLUMNS, and
// each sums the results at its own position in every such square of the tile.

const GRID_ROWS = 16u;
const GRID_COLUMNS = GROUP / GRID_ROWS;
const SUM_ROWS = TILE_ROWS / GRID_ROWS;
const SUM_QUADS = TILE_COLUMNS / GRID_COLUMNS / 4u;

// Indexed by quad and then by row. The padding avoids bank conflicts between the quads of one row.
var<workgroup> left_tile: array<vec4f, DEPTH_QUADS * (TILE_ROWS + 1u)>;
var<workgroup> right_tile: array<vec4f, DEPTH_QUADS * (TILE_COLUMNS + 1u)>;

var<private> sums: array<array<vec4f, SUM_ROWS>, SUM_QUADS>;

fn stage_left(row: u32, quad: u32, values: Quad) {
    left_tile[quad * (TILE_ROWS + 1u) + row] = values;
}

fn stage_right(column: u32, quad: u32, values: Quad) {
    right_tile[quad * (TILE_COLUMNS + 1u) + column] = values;
}

fn clear_sums() {
    sums = array<array<vec4f, SUM_ROWS>, SUM_QUADS>();
}

fn accumulate_step() {
    for (var quad = 0u; quad < DEPTH_QUADS; quad++) {
        for (var j = 0u; j < SUM_QUADS; j++) {
            let first = quad * (TILE_COLUMNS + 1u) + thread % GRID_COLUMNS + 4u * j * GRID_COLUMNS;
            let by_k = transpose(mat4x4f(
                right_tile[first],
                right_tile[first + GRID_COLUMNS],
                right_tile[first + 2u * GRID_COLUMNS],
                right_tile[first + 3u * GRID_COLUMNS],
            ));
            for (var i = 0u; i < SUM_ROWS; i++) {
                let values = left_tile[quad * (TILE_ROWS + 1u) + thread / GRID_COLUMNS + i * GRID_ROWS];
                let partial = fma(by_k[1], values.yyyy, fma(by_k[0], values.xxxx, sums[j][i]));
                sums[j][i] = fma(by_k[3], values.wwww, fma(by_k[2], values.zzzz, partial));
            }
        }
    }
}

fn store_sum(slice: u32, row: u32, square: u32, sum: f32) {
    if square * GRID_COLUMNS / SLICE_COLUMNS == slice {
        result_slice[(square * GRID_COLUMNS % SLICE_COLUMNS + thread % GRID_COLUMNS) * SLICE_STRIDE + row] = sum;
    }
}

// Visits every sum with constant indices, which keeps them in registers.
fn store_slice(slice: u32) {
    for (var j = 0u; j < SUM_QUADS; j++) {
        for (var i = 0u; i < SUM_ROWS; i++) {
            let row = thread / GRID_COLUMNS + i * GRID_ROWS;
            store_sum(slice, row, 4u * j, sums[j][i].x);
            store_sum(slice, row, 4u * j + 1u, sums[j][i].y);
            store_sum(slice, row, 4u * j + 2u, sums[j][i].z);
            store_sum(slice, row, 4u * j + 3u, sums[j][i].w);
        }
    }
}
