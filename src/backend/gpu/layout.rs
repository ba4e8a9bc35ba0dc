//! The compile-time constants of a kernel: how rows are stored, and how a team of lanes shares one.
//! See `shaders/rows/layout.wgsl`.

use super::tile::Tile;
use super::tuning::Tuning;

/// Bytes in a word, which holds four f32 numbers or eight f16 numbers.
pub const WORD: usize = 16;
/// The most quads of a row that a lane holds, where a wider team is to be had.
const MAX_LANE_QUADS: usize = 4;
/// The registers of a lane that may hold parts of rows.
const ROW_REGISTERS: usize = 88;
pub const DEFAULT_ROWS_IN_FLIGHT: usize = 4;
/// About how many invocations fill a large card.
const CARD_INVOCATIONS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub factors: usize,
    pub lanes: usize,
    /// Whether a team fits a subgroup. Otherwise it shares through workgroup memory.
    pub subgroups: bool,
    /// Whether packed tables are in half precision.
    pub half: bool,
    /// Whether the device can make racy writes visible across workgroups.
    pub coherent: bool,
    /// The entries whose operands a worker loads before it uses any.
    pub rows_in_flight: usize,
    /// The variant of the matrix product, for the kernels that use it.
    pub tile: Option<Tile>,
}

/// What a sweep over a sparse matrix asks of its layout.
#[derive(Clone, Copy)]
pub struct SweepShape {
    pub half: bool,
    /// The fewest words of a row for each lane.
    pub min_lane_words: usize,
    pub max_rows_in_flight: usize,
    /// The most workers that can run at once.
    pub worker_count: usize,
    /// The rows of the other side that one entry loads.
    pub rows_per_entry: usize,
    /// Whether the workers write those rows too.
    pub is_racing: bool,
}

impl SweepShape {
    /// For kernels that only read f32 rows, with any number of teams.
    pub const PLAIN: Self = Self {
        half: false,
        min_lane_words: 1,
        max_rows_in_flight: DEFAULT_ROWS_IN_FLIGHT,
        worker_count: usize::MAX,
        rows_per_entry: 1,
        is_racing: false,
    };
}

impl Layout {
    /// Unless `tuning` sets the lanes, takes the widest team within `subgroup_size` that leaves at most a fifth of its
    /// lanes' slots idle. A longer row than such a team's registers hold gets a wider one, and so do workers too few to
    /// fill a card.
    pub fn new(factors: usize, shape: SweepShape, subgroup_size: usize, tuning: Tuning, coherent: bool) -> Self {
        let subgroup_size = if tuning.subgroups == Some(false) { 1 } else { subgroup_size };
        let mut layout =
            Self { factors, lanes: 1, subgroups: true, half: shape.half, coherent, rows_in_flight: 1, tile: None };
        let word_count = layout.count_packed_words();
        let is_efficient = |&lanes: &usize| {
            lanes <= subgroup_size
                && word_count.div_ceil(lanes) >= shape.min_lane_words
                && 4 * word_count.next_multiple_of(lanes) <= 5 * word_count
        };
        let efficient_lanes = [32, 16, 8, 4, 2].into_iter().find(is_efficient).unwrap_or(1);
        let filling_lanes = (CARD_INVOCATIONS / shape.worker_count.max(1)).min(word_count).min(subgroup_size);
        let default_lanes = efficient_lanes.max(layout.vecs().div_ceil(MAX_LANE_QUADS)).max(filling_lanes);
        layout.lanes = tuning.lanes.unwrap_or(default_lanes).next_power_of_two().min(32);
        layout.subgroups = layout.lanes <= subgroup_size;

        // Besides the packed rows in flight, a lane holds its own row, the rows in use, and their new values.
        let lane_words = word_count.div_ceil(layout.lanes);
        let unpacked_rows = 1 + shape.rows_per_entry * (1 + usize::from(shape.is_racing));
        let unpacked_registers = unpacked_rows * lane_words * if layout.half { 8 } else { 4 };
        let entry_registers = shape.rows_per_entry * 4 * (lane_words + 1);
        let fitting_rows = ROW_REGISTERS.saturating_sub(unpacked_registers) / entry_registers;
        layout.rows_in_flight = 1 << shape.max_rows_in_flight.min(fitting_rows).max(1).ilog2();
        layout
    }

    pub fn get_tile(self) -> Tile {
        self.tile.expect("a layout for a matrix product has a tile")
    }

    /// Quads of factors in a row.
    pub fn vecs(self) -> usize {
        self.factors.div_ceil(4)
    }

    /// Words from one row of a factor table to the next: whole 32-byte sectors.
    pub fn stride(self) -> usize {
        (self.vecs() + 2).next_multiple_of(2)
    }

    pub fn row_bytes(self) -> usize {
        self.stride() * WORD
    }

    fn count_packed_words(self) -> usize {
        self.vecs().div_ceil(if self.half { 2 } else { 1 })
    }

    /// The bytes of a row of a packed table, with its scalars.
    pub fn get_packed_row_bytes(self) -> usize {
        (self.get_packed_stride() + 1) * WORD
    }

    /// Words from one row of a packed table to the next: whole 32-byte sectors.
    pub fn get_packed_stride(self) -> usize {
        self.count_packed_words().next_multiple_of(2)
    }
}
