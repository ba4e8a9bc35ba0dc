//! Assembles a kernel's WGSL: generated constants and parameters, the shared parts, then the kernel's own file.

use super::layout::{Layout, WORD};
use super::parameters::DECLARATIONS;
use super::tile::Tile;
use crate::backend::fm::{FIRST_SQUARE, HEAD_FADE, HEAD_FIRST_SQUARE};
use crate::backend::problem::{BPR_DRAWS, CONVERGED, CURVATURE_FLOOR, FLAT};

/// Added to both the attempted and the surviving steps of a shared row when its boost is set.
pub const BOOST_PRIOR: f32 = 2.0;
/// The norm of a scaled row of a packed table.
const PACKED_NORM: f32 = 1024.0;
/// The most hits in a top-N heap that stays in workgroup memory.
pub const SHORT_HEAP: usize = 16;
/// The last index of a list that f16 products could not prove. See `shaders/search/rank.wgsl`.
pub const UNPROVEN: u32 = u32::MAX - 1;

fn format_constants(kernel: Kernel, layout: Layout) -> String {
    let counts = [
        ("GROUP", kernel.group(layout)),
        ("LANES", kernel.lanes(layout)),
        ("FACTORS", layout.factors),
        ("VECS", layout.vecs()),
        ("STRIDE", layout.stride()),
        ("PACKED_STRIDE", layout.get_packed_stride()),
        ("ROWS_IN_FLIGHT", layout.rows_in_flight),
        ("SHORT_HEAP", SHORT_HEAP),
        ("UNPROVEN", UNPROVEN as usize),
        ("BPR_DRAWS", BPR_DRAWS as usize),
    ];
    let numbers = [
        ("CONVERGED", CONVERGED),
        ("FLAT", FLAT),
        ("CURVATURE_FLOOR", CURVATURE_FLOOR),
        ("BOOST_PRIOR", BOOST_PRIOR),
        ("PACKED_NORM", PACKED_NORM),
        ("FIRST_SQUARE", FIRST_SQUARE),
        ("HEAD_FADE", HEAD_FADE),
        ("HEAD_FIRST_SQUARE", HEAD_FIRST_SQUARE),
    ];
    let counts = counts.map(|(name, value)| format!("const {name} = {value}u;\n")).concat();
    let numbers = numbers.map(|(name, value)| format!("const {name} = {value:e}f;\n")).concat();
    format!("{counts}{numbers}const HALF = {};\n", layout.half)
}

macro_rules! wgsl {
    ($($name:literal),*) => {
        concat!($(include_str!(concat!("../../../shaders/", $name, ".wgsl"))),*)
    };
}

const ENTRY_POINT: &str = wgsl!("common/launch");
const SUBGROUP_TEAM: &str = wgsl!("common/team");
const WORKGROUP_TEAM: &str = wgsl!("common/solo");
const PORTABLE_TILE: &str = wgsl!("common/solo", "tile/portable", "tile/multiply");
const COOPERATIVE_TILE: &str = wgsl!("tile/cooperative", "tile/multiply");
const ROW_HELPERS: &str = wgsl!("rows/layout");
const WORKER_HELPERS: &str =
    wgsl!("rows/layout", "rows/own", "rows/other", "common/random", "sweep/task", "sweep/sweep");

/// Returns a checksum of every shader file, which tells a calibration whether the kernels have changed.
pub fn compute_source_checksum() -> u32 {
    let shared = [DECLARATIONS, ENTRY_POINT, SUBGROUP_TEAM, PORTABLE_TILE, COOPERATIVE_TILE, WORKER_HELPERS];
    let mut hasher = crc32fast::Hasher::new();
    for source in Kernel::ALL.iter().map(|kernel| kernel.parts().2).chain(shared) {
        hasher.update(source.as_bytes());
    }
    hasher.finalize()
}

/// Who runs a unit of a kernel's work.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    Invocation,
    /// A team that shares the words of a row.
    Row,
    /// The same, as a worker of `shaders/sweep/sweep.wgsl`.
    Worker,
    /// A team that shares some entries.
    Entries,
    /// A whole workgroup, which computes tiles of a matrix product.
    Tile,
}

/// The one list of kernels: each with its parameters, its unit of work, and its files.
macro_rules! kernels {
    ($($name:ident: $params:ident, $unit:ident, [$($file:literal),+];)+) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Kernel { $($name,)+ }

        impl Kernel {
            pub const ALL: &[Self] = &[$(Self::$name,)+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$name => stringify!($name),)+ }
            }

            fn parts(self) -> (&'static str, Unit, &'static str) {
                match self { $(Self::$name => (stringify!($params), Unit::$unit, wgsl!($($file),+)),)+ }
            }
        }
    };
}

kernels! {
    Hogwild: SgdParams, Worker, ["rows/shared", "rows/store", "rows/rates", "sweep/values", "sweep/owner", "sgd"];
    Alternate: SgdParams, Worker, ["rows/fixed", "rows/rates", "sweep/values", "sweep/owner", "sgd"];
    AlternatePart: SgdParams, Worker, ["rows/fixed", "rows/rates", "sweep/values", "sweep/part", "sgd"];
    Bpr: SgdParams, Worker, ["rows/shared", "rows/store", "rows/rates", "sweep/owner", "common/logistic", "bpr"];
    Batch: SgdParams, Worker, ["rows/fixed", "sweep/values", "sweep/sum", "gradient"];
    PerUser: SgdParams, Worker, ["rows/shared", "rows/store", "rows/rates", "sweep/values", "sweep/sum", "gradient"];
    Descend: SgdParams, Invocation, ["rows/layout", "rows/penalties", "rows/rates", "descend"];
    Pack: PackParams, Row, ["rows/own", "rows/store", "pack"];
    Unpack: SgdParams, Row, ["rows/own", "rows/other", "rows/shared", "rows/store", "rows/rates", "common/random", "unpack"];
    AlsGradient: AlsParams, Worker, ["rows/fixed", "sweep/values", "sweep/sum", "als_gradient"];
    Als: AlsParams, Row, ["rows/penalties", "common/slots", "als"];
    Combine: NoParams, Invocation, ["common/slots", "combine"];
    Product: ProductParams, Tile, ["tile/strided", "product"];
    BayesSums: GibbsParams, Entries, ["rows/layout", "sweep/task", "common/slot", "bayes_sums"];
    Bayes: GibbsParams, Invocation, ["rows/layout", "common/random", "common/slot", "bayes"];
    Average: AverageParams, Invocation, ["average"];
    Predict: ScaleParams, Row, ["rows/product", "predict"];
    TopNShort: SearchParams, Tile, ["search/hit", "search/exact", "search/heap_workgroup", "search/topn"];
    TopNLong: SearchParams, Tile, ["search/hit", "search/exact", "search/heap_storage", "search/topn"];
    TopNShortHalf: SearchParams, Tile, ["search/hit", "search/half", "search/heap_workgroup", "search/topn"];
    TopNLongHalf: SearchParams, Tile, ["search/hit", "search/half", "search/heap_storage", "search/topn"];
    Rescore: SearchParams, Row, ["search/hit", "rows/product", "search/rescore"];
    Rank: SearchParams, Invocation, ["search/hit", "search/rank"];
    FmGather: FmParams, Invocation, ["common/fm", "common/logistic", "fm_gather"];
    FmScore: FmParams, Entries, ["common/fm", "common/logistic", "fm_score"];
    FmHead: FmParams, Invocation, ["common/fm", "common/logistic", "fm_head"];
    FmPull: FmParams, Invocation, ["common/fm", "common/logistic", "fm_pull"];
    FmStep: FmParams, Invocation, ["common/fm", "common/logistic", "fm_step"];
    Head: HeadParams, Tile, ["tile/strided", "common/random", "head"];
    HeadStep: HeadStepParams, Invocation, ["head_step"];
}

impl Kernel {
    /// Lanes that share a unit of work.
    pub fn lanes(self, layout: Layout) -> usize {
        match self.parts().1 {
            Unit::Invocation => 1,
            Unit::Row | Unit::Worker => layout.lanes,
            Unit::Entries => layout.lanes.min(8),
            Unit::Tile => self.group(layout),
        }
    }

    /// The words that a worker moves for one entry.
    pub fn words_per_entry(self, layout: Layout) -> usize {
        let visits = match self {
            Self::Bpr => 4,
            Self::Hogwild | Self::PerUser => 2,
            _ => 1,
        };
        visits * layout.get_packed_row_bytes() / WORD
    }

    /// Invocations in a workgroup. Workers are few, and wait for the slowest in their group.
    pub fn group(self, layout: Layout) -> usize {
        match self.parts().1 {
            Unit::Worker => 64,
            Unit::Tile => layout.get_tile().group_size,
            Unit::Invocation | Unit::Row | Unit::Entries => 256,
        }
    }

    /// Resets the constants that this kernel does not read, so that it is compiled once for all of their values.
    pub fn normalize_layout(self, layout: Layout) -> Layout {
        let unit = self.parts().1;
        let has_teams = !matches!(unit, Unit::Invocation | Unit::Tile);
        Layout {
            factors: if matches!(self, Self::Product | Self::Head | Self::HeadStep | Self::Rank) {
                1
            } else {
                layout.factors
            },
            lanes: if has_teams { layout.lanes } else { 1 },
            subgroups: has_teams && layout.subgroups,
            half: layout.half
                && (unit == Unit::Worker
                    || matches!(self, Self::Pack | Self::Unpack | Self::TopNShortHalf | Self::TopNLongHalf)),
            rows_in_flight: if unit == Unit::Worker { layout.rows_in_flight } else { 1 },
            tile: layout.tile.filter(|_| unit == Unit::Tile),
            ..layout
        }
    }

    pub fn source(self, layout: Layout) -> String {
        let (parameters, unit, body) = self.parts();
        let helpers = match unit {
            Unit::Row => ROW_HELPERS,
            Unit::Worker => WORKER_HELPERS,
            Unit::Invocation | Unit::Entries | Unit::Tile => "",
        };
        let is_cooperative = unit == Unit::Tile && layout.get_tile().cooperative.is_some();
        let team = match unit {
            Unit::Tile if is_cooperative => COOPERATIVE_TILE,
            Unit::Tile => PORTABLE_TILE,
            _ if self.lanes(layout) > 1 && layout.subgroups => SUBGROUP_TEAM,
            _ => WORKGROUP_TEAM,
        };
        let source = [
            if is_cooperative { "enable f16;\nenable wgpu_cooperative_matrix;\n" } else { "" },
            &format_constants(self, layout),
            &layout.tile.map(Tile::format_declarations).unwrap_or_default(),
            DECLARATIONS,
            &format!("alias Params = {parameters};\n"),
            ENTRY_POINT,
            team,
            helpers,
            body,
        ]
        .concat();
        if layout.coherent { source } else { source.replace("@coherent ", "") }
    }
}
