//! The settings of the kernels, from a calibration and then from `GPUMF_GPU`: for example `lanes=4,workers=8192,checks=true`.

use serde::{Deserialize, Serialize};

use super::tile::TileShape;
use crate::base::error::{Error, Result};

/// A failure to inject. With one set, a software adapter counts as hardware, so that `auto` takes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Fault {
    /// The device does not open.
    Start,
    /// Scores come back wrong.
    Parity,
    /// Every allocation fails.
    Memory,
    /// Allocations fail past a mebibyte each, as on a card that is nearly full.
    Tight,
    /// The device is destroyed in the third epoch.
    Lost,
    /// None of ours: the test makes the driver fail.
    Driver,
}

/// The variant of one kernel that sweeps over a sparse matrix.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SweepTuning {
    /// Unless `lanes` is set: the fewest 16-byte words of a row for each lane.
    pub words: Option<usize>,
    /// The most entries whose rows a worker loads before it uses any.
    pub rows_in_flight: Option<usize>,
    /// Whether Hogwild, BPR and ALS keep the rows that they stream over in half precision.
    pub f16: Option<bool>,
    /// The expected number of writes to a shared row in an epoch, at most.
    pub write_cap: Option<u32>,
    /// For a solver that races: the fewest entries for each row in flight.
    pub share: Option<usize>,
    /// The most workers that share racy rows.
    pub workers: Option<usize>,
}

/// The variant of the matrix product in one kernel.
#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ProductTuning {
    pub tile: Option<TileShape>,
    /// Whether to multiply in f16 on cooperative matrices, where the adapter has them.
    pub cooperative: Option<bool>,
}

/// The kernels that have settings of their own, and the names of those settings.
const KERNEL_SETTINGS: [(&[&str], &[&str]); 2] = [
    (&["sgd", "bpr", "als"], &["words", "rows_in_flight", "f16", "write_cap", "share", "workers"]),
    (&["head", "search"], &["tile", "cooperative"]),
];

#[serde_with::skip_serializing_none]
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Tuning {
    /// Lanes in a team.
    pub lanes: Option<usize>,
    /// Whether teams may use subgroups. Without them they share through workgroup memory.
    pub subgroups: Option<bool>,
    /// The most entries that a worker visits in one dispatch.
    pub run: Option<usize>,
    /// The time that a submission aims for.
    pub milliseconds: Option<u32>,
    /// The largest buffer, in bytes.
    pub binding: Option<u64>,
    /// Whether shaders check their indices and bound their loops.
    pub checks: Option<bool>,
    pub fault: Option<Fault>,
    /// For `hogwild`, `per-user` and `alternating`.
    pub sgd: SweepTuning,
    pub bpr: SweepTuning,
    /// For `als`, `batch` and `bayes`.
    pub als: SweepTuning,
    /// For training a neural head.
    pub head: ProductTuning,
    /// For top-N.
    pub search: ProductTuning,
}

impl Tuning {
    pub fn from_env() -> Result<Self> {
        Self::default().with_env()
    }

    pub fn with_env(self) -> Result<Self> {
        self.with(&std::env::var("GPUMF_GPU").unwrap_or_default())
    }

    fn settings(self) -> serde_json::Map<String, serde_json::Value> {
        let serde_json::Value::Object(settings) = serde_json::json!(self) else { unreachable!("it is a struct") };
        settings
    }

    /// Applies the settings in `text`. `head.tile=small` sets one kernel, and `tile=small` every kernel that has a tile.
    pub fn with(self, text: &str) -> Result<Self> {
        let mut settings = self.settings();
        for assignment in text.split(',').filter(|assignment| !assignment.is_empty()) {
            let (path, value) = assignment.split_once('=').unwrap_or((assignment, ""));
            let value: serde_json::Value = serde_json::from_str(value).unwrap_or_else(|_| value.into());
            let (prefix, name) = path.split_once('.').map_or((None, path), |(prefix, name)| (Some(prefix), name));
            let owners = KERNEL_SETTINGS.iter().filter(|(_, names)| names.contains(&name)).flat_map(|group| group.0);
            let kernels: Vec<_> = owners.filter(|&&kernel| prefix.is_none_or(|prefix| prefix == kernel)).collect();
            if kernels.is_empty() {
                settings.insert(path.into(), value.clone());
            }
            for &kernel in kernels {
                settings[kernel][name] = value.clone();
            }
        }
        serde_json::from_value(settings.into()).map_err(|error| Error::Usage(format!("GPUMF_GPU: {error}").into()))
    }
}

impl std::fmt::Display for Tuning {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut assignments = Vec::new();
        for (name, value) in self.settings() {
            match value.as_object() {
                Some(nested) => assignments.extend(nested.iter().map(|(key, value)| format!("{name}.{key}={value}"))),
                None => assignments.push(format!("{name}={value}")),
            }
        }
        f.write_str(&assignments.join(",").replace('"', ""))
    }
}
