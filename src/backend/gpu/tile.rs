//! The tile of the matrix product in `shaders/tile`: its shape, its arithmetic and its memory.

use serde::{Deserialize, Serialize};

/// The results that one workgroup computes. Larger tiles load less per result; smaller ones give more workgroups.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TileShape {
    /// 32 x 32.
    Small,
    /// 64 x 64.
    Medium,
    /// 128 x 64.
    Large,
}

/// The cooperative matrices of an adapter, with f16 operands and f32 sums.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CooperativeMatrices {
    /// The rows and columns of a fragment: 8 or 16.
    pub fragment_size: usize,
    pub subgroup_size: usize,
}

/// One variant of the matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tile {
    pub rows: usize,
    pub columns: usize,
    /// The terms of each sum that are staged in workgroup memory at once.
    pub depth: usize,
    pub group_size: usize,
    /// `None` for the portable f32 arithmetic.
    pub cooperative: Option<CooperativeMatrices>,
}

/// Workgroup memory that is left to the kernel around the product.
const RESERVED_BYTES: usize = 1200;

impl Tile {
    /// Chooses the largest depth whose prefetch fits the registers, and whose operands fit `workgroup_memory` bytes.
    pub fn new(shape: TileShape, cooperative: Option<CooperativeMatrices>, workgroup_memory: usize) -> Self {
        let (rows, columns, group_size, depth) = match (shape, cooperative) {
            (TileShape::Small, _) => (32, 32, 128, 32),
            (TileShape::Medium, _) => (64, 64, 256, 32),
            (TileShape::Large, None) => (128, 64, 256, 16),
            (TileShape::Large, Some(_)) => (128, 64, 128, 32),
        };
        // Every subgroup needs a fragment of its own.
        let group_size = cooperative.map_or(group_size, |matrices| {
            group_size.min(rows * columns / matrices.fragment_size.pow(2) * matrices.subgroup_size)
        });
        let mut tile = Self { rows, columns, depth, group_size, cooperative };
        let min_depth = cooperative.map_or(8, |matrices| matrices.fragment_size);
        while tile.depth > min_depth && tile.get_workgroup_bytes() > workgroup_memory {
            tile.depth /= 2;
        }
        tile
    }

    /// The columns of results that pass through workgroup memory at once.
    fn get_slice_columns(self) -> usize {
        (2048 / self.rows).min(self.columns)
    }

    /// The workgroup memory of a kernel that uses this tile.
    pub fn get_workgroup_bytes(self) -> usize {
        let operand_bytes = match self.cooperative {
            Some(_) => (self.rows + self.columns) * (self.depth + 8) * 2,
            None => (self.rows + self.columns + 2) * self.depth * 4,
        };
        operand_bytes + self.get_slice_columns() * (self.rows + 4) * 4 + RESERVED_BYTES
    }

    /// An upper bound on the loop trips of one invocation for a tile of `depth` terms, if no loop is unrolled.
    pub fn count_loop_trips(self, depth: usize) -> usize {
        8 * depth.next_multiple_of(self.depth) + 256
    }

    /// Declares the constants and the types that `shaders/tile` expects.
    pub fn format_declarations(self) -> String {
        let mut source = format!(
            "const TILE_ROWS = {}u;\nconst TILE_COLUMNS = {}u;\nconst TILE_DEPTH = {}u;\nconst SLICE_COLUMNS = {}u;\n",
            self.rows,
            self.columns,
            self.depth,
            self.get_slice_columns()
        );
        if let Some(CooperativeMatrices { fragment_size: size, subgroup_size }) = self.cooperative {
            source += &format!("const FRAGMENT = {size}u;\nconst SUBGROUP_SIZE = {subgroup_size}u;\n");
            for (name, parameters) in [("Left", "f16, A"), ("Right", "f16, B"), ("Sum", "f32, C")] {
                source += &format!("alias {name}Fragment = coop_mat{size}x{size}<{parameters}>;\n");
            }
        }
        source
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_tiles_load_one_number_per_32_multiply_adds() {
        for shape in [TileShape::Medium, TileShape::Large] {
            let tile = Tile::new(shape, None, 16 << 10);
            // In one step, `fetch_operands` loads each row and each column of the tile once.
            let loads = (tile.rows + tile.columns) * tile.depth;
            assert!(32 * loads <= tile.rows * tile.columns * tile.depth, "{tile:?}");
            assert!(tile.get_workgroup_bytes() <= 16 << 10, "{tile:?}");
        }
    }
}
