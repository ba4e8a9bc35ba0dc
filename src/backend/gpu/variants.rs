//! For the tests that compile shaders without running them: the layouts that each kernel can meet.

use super::layout::{Layout, SweepShape};
use super::shader::Kernel;
use super::tile::{Tile, TileShape};
use super::tuning::Tuning;

/// Returns the distinct layouts of `kernel` for these numbers of factors, with and without subgroups of 32 lanes.
/// The first is the default for the first number.
pub fn list_layouts(kernel: Kernel, factor_counts: &[usize]) -> Vec<Layout> {
    // These need cooperative matrices, which only `devices --check` runs.
    if matches!(kernel, Kernel::TopNShortHalf | Kernel::TopNLongHalf) {
        return Vec::new();
    }
    let may_be_half =
        matches!(kernel, Kernel::Hogwild | Kernel::Bpr | Kernel::AlsGradient | Kernel::Pack | Kernel::Unpack);
    let rows_per_entry = if kernel == Kernel::Bpr { 2 } else { 1 };
    let is_racing = matches!(kernel, Kernel::Hogwild | Kernel::PerUser | Kernel::Bpr);
    let mut layouts = Vec::new();
    for &factors in factor_counts {
        for (subgroup_size, min_lane_words, tile_shape) in
            [(32, 1, TileShape::Large), (32, 2, TileShape::Medium), (1, 1, TileShape::Small)]
        {
            for half in [may_be_half, false] {
                let shape = SweepShape { half, min_lane_words, rows_per_entry, is_racing, ..SweepShape::PLAIN };
                let layout = Layout::new(factors, shape, subgroup_size, Tuning::default(), subgroup_size > 1);
                let layout =
                    kernel.normalize_layout(Layout { tile: Some(Tile::new(tile_shape, None, 32 << 10)), ..layout });
                if !layouts.contains(&layout) {
                    layouts.push(layout);
                }
            }
        }
    }
    layouts
}
