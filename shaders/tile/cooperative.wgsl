// The arithmetic of `multiply.wgsl` on cooperative matrices: f16 operands and f32 sums, in square fragments.
// The subgroups form a grid of GRID_ROWS x GRID_COLUMNS, and each sums one rectangle of fragments.
//
// The host declares FRAGMENT, SUBGROUP_SIZE, and the types LeftFragment, RightFragment and SumFragment.

const GRID_ROWS = min(GROUP / SUBGROUP_SIZE, TILE_ROWS / FRAGMENT);
const GRID_COLUMNS = GROUP / SUBGROUP_SIZE / GRID_ROWS;
const SUM_ROWS = TILE_ROWS / FRAGMENT / GRID_ROWS;
const SUM_COLUMNS = TILE_COLUMNS / FRAGMENT / GRID_COLUMNS;
// Quads from one row to the next. The padding avoids bank conflicts and keeps rows aligned to 16 bytes.
const OPERAND_STRIDE = DEPTH_QUADS + 2u;

struct InvocationIds {
    @builtin(local_invocation_index) local: u32,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_size) subgroup_size: u32,
}

var<workgroup> left_tile: array<vec4<f16>, TILE_ROWS * OPERAND_STRIDE>;
var<workgroup> right_tile: array<vec4<f16>, TILE_COLUMNS * OPERAND_STRIDE>;

// The first row and column of this subgroup's rectangle.
var<private> origin: vec2u;
var<private> sums: array<SumFragment, SUM_ROWS * SUM_COLUMNS>;

fn thread_index(ids: InvocationIds) -> u32 {
    let position = vec2u(ids.subgroup % GRID_ROWS, ids.subgroup / GRID_ROWS % GRID_COLUMNS);
    origin = position * vec2u(SUM_ROWS, SUM_COLUMNS) * FRAGMENT;
    return ids.local;
}

fn team_fits(ids: InvocationIds) -> bool {
    return ids.subgroup_size == SUBGROUP_SIZE;
}

fn stage_left(row: u32, quad: u32, values: Quad) {
    left_tile[row * OPERAND_STRIDE + quad] = vec4<f16>(values);
}

fn stage_right(column: u32, quad: u32, values: Quad) {
    right_tile[column * OPERAND_STRIDE + quad] = vec4<f16>(values);
}

fn clear_sums() {
    for (var index = 0u; index < SUM_ROWS * SUM_COLUMNS; index++) {
        sums[index] = SumFragment();
    }
}

// `coopLoadT` is row-major. `coopLoad` and `coopStore` are column-major.
fn accumulate_step() {
    for (var quad = 0u; quad < DEPTH_QUADS; quad += FRAGMENT / 4u) {
        var left_fragments: array<LeftFragment, SUM_ROWS>;
        for (var i = 0u; i < SUM_ROWS; i++) {
            let offset = (origin.x + i * FRAGMENT) * OPERAND_STRIDE + quad;
            left_fragments[i] = coopLoadT<LeftFragment>(&left_tile[offset], OPERAND_STRIDE);
        }
        for (var j = 0u; j < SUM_COLUMNS; j++) {
            let offset = (origin.y + j * FRAGMENT) * OPERAND_STRIDE + quad;
            let right_fragment = coopLoad<RightFragment>(&right_tile[offset], OPERAND_STRIDE);
            for (var i = 0u; i < SUM_ROWS; i++) {
                sums[j * SUM_ROWS + i] = coopMultiplyAdd(left_fragments[i], right_fragment, sums[j * SUM_ROWS + i]);
            }
        }
    }
}

// Visits every fragment with constant indices, which keeps them in registers.
fn store_slice(slice: u32) {
    for (var j = 0u; j < SUM_COLUMNS; j++) {
        let column = origin.y + j * FRAGMENT;
        if column / SLICE_COLUMNS == slice {
            for (var i = 0u; i < SUM_ROWS; i++) {
                let offset = column % SLICE_COLUMNS * SLICE_STRIDE + origin.x + i * FRAGMENT;
                coopStore(sums[j * SUM_ROWS + i], &result_slice[offset], SLICE_STRIDE);
            }
        }
    }
}
