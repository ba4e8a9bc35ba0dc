//! A trained model of any family.

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;

use super::fm::model::FeatureModel;
use super::recommender::Model;
use crate::base::access::Access;
use crate::base::error::{Result, fail};
use crate::base::options::Options;
use crate::base::runtime::{Epoch, Measure, Runtime};
use crate::io::archive::Reader;
use crate::io::model_file::{self, ModelFile, Stored};
use crate::matrix::factors::Side;
use crate::rank::metrics::ListQuality;
use crate::train::epochs::Log;

/// Whichever model a file holds or a data set calls for.
#[derive(Clone, Debug)]
pub enum AnyModel {
    /// A model of users and items.
    Factors(Model),
    /// A linear model or factorization machine.
    Features(FeatureModel),
}

/// What a model is, at a glance.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Info {
    /// The options with their defaults filled in.
    pub options: Options,
    /// How many users a factorization has.
    pub users: Option<usize>,
    /// How many items.
    pub items: Option<usize>,
    /// How many training rows the model holds, with their values.
    pub rows: Option<usize>,
    /// How good its lists were on held-out rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_out: Vec<ListQuality>,
    /// How many features a feature model has.
    pub features: Option<usize>,
    /// How each column of a table is read, and a feature model's labels.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// How much each column of a feature model matters, as shares of 1.
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    pub importance: Vec<(String, f32)>,
    /// The epoch whose weights were kept.
    pub epoch: usize,
    /// False for a checkpoint.
    pub finished: bool,
}

fn as_map<S: serde::Serializer>(pairs: &[(String, f32)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(name, share)| (name, share)))
}

impl ModelFile {
    /// Writes the model whole or not at all, and only if it would load.
    pub fn save(self, model: &AnyModel) -> Result<()> {
        match model {
            AnyModel::Factors(model) => self.put(model, None),
            AnyModel::Features(model) => self.put(model, None),
        }
    }
}

impl Model {
    /// Opens a model file that holds a model of users and items.
    pub fn load(path: impl AsRef<Path>, runtime: &Runtime) -> Result<Self> {
        match AnyModel::load(&path, runtime)? {
            AnyModel::Factors(model) => Ok(model),
            AnyModel::Features(_) => fail!(
                Usage,
                "{} is a feature model, with no users or items; use predict or evaluate",
                path.as_ref().display()
            ),
        }
    }

    /// Writes the model file whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        ModelFile::claim(path)?.put(self, None)
    }
}

impl FeatureModel {
    /// Opens a model file that holds a feature model.
    pub fn load(path: impl AsRef<Path>, runtime: &Runtime) -> Result<Self> {
        match AnyModel::load(&path, runtime)? {
            AnyModel::Features(model) => Ok(model),
            AnyModel::Factors(_) => {
                fail!(Usage, "{} is a matrix factorization, not a feature model", path.as_ref().display())
            }
        }
    }

    /// Writes the model file whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        ModelFile::claim(path)?.put(self, None)
    }
}

impl AnyModel {
    /// Opens a model file of this or any earlier release.
    pub fn load(path: impl AsRef<Path>, runtime: &Runtime) -> Result<Self> {
        let path = path.as_ref();
        runtime.install(|| model_file::open(path, Self::read))
    }

    /// The inverse of [`Self::write`].
    pub fn from_bytes(bytes: &[u8], runtime: &Runtime) -> Result<Self> {
        runtime.install(|| Self::read(&Reader::new("the model", bytes, Access::Everyone)?))
    }

    fn read(reader: &Reader) -> Result<Self> {
        let (recommender, features) = (<Model as Stored>::read(reader)?, <FeatureModel as Stored>::read(reader)?);
        recommender.map(Self::Factors).or(features.map(Self::Features)).ok_or_else(|| reader.damaged("header"))
    }

    /// Writes the model file whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        ModelFile::claim(path)?.save(self)
    }

    /// Writes the bytes of the model file.
    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        match self {
            Self::Factors(model) => model.write(None, out),
            Self::Features(model) => model.write(None, out),
        }
    }

    /// The options with their defaults filled in.
    pub fn options(&self) -> &Options {
        match self {
            Self::Factors(model) => model.options(),
            Self::Features(model) => model.options(),
        }
    }

    /// The losses of each epoch.
    pub fn history(&self) -> &[Epoch] {
        &self.log().history
    }

    /// What those losses measure.
    pub fn measure(&self) -> Measure {
        match self {
            Self::Factors(model) if model.options().implicit => Measure::Loss,
            Self::Features(model) if model.classes().is_some() => Measure::Logloss,
            _ => Measure::Rmse,
        }
    }

    /// Sizes and settings.
    pub fn info(&self) -> Info {
        let Log { kept: epoch, finished, .. } = *self.log();
        let info = Info { options: self.options().clone(), epoch, finished, ..Info::default() };
        match self {
            Self::Factors(model) => {
                let described = |side: Side| {
                    let lines = model.data.catalogues[side].iter().flat_map(|catalogue| catalogue.encoder.describe());
                    lines.map(move |line| format!("{} {line}", side.noun()))
                };
                let rows = model.data.history.as_ref().map(|seen| seen.len());
                Info {
                    users: Some(model.users().len()),
                    items: Some(model.items().len()),
                    rows,
                    held_out: model.list_quality().into(),
                    columns: Side::BOTH.into_iter().flat_map(described).collect(),
                    ..info
                }
            }
            Self::Features(model @ FeatureModel { design, .. }) => {
                let columns = [design.encoder.describe(), vec![design.labels.describe()]].concat();
                Info { features: Some(design.encoder.features.len()), columns, importance: model.importance(), ..info }
            }
        }
    }

    fn log(&self) -> &Log {
        match self {
            Self::Factors(model) => &model.log,
            Self::Features(model) => &model.log,
        }
    }
}
