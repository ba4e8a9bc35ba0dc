//! The tensors and the header of a feature model. `docs/formats.md` describes the same.

use std::sync::Arc;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::config::Config;
use super::model::{Design, FeatureModel};
use crate::backend::fm::FmWeights;
use crate::base::choices::Kind;
use crate::base::error::Result;
use crate::base::ids::IdType;
use crate::base::options::Options;
use crate::io::archive::{Reader, Writer, to_header};
use crate::io::model_file::Stored;
use crate::train::checkpoint::Resumable;
use crate::train::epochs::Log;

#[derive(Serialize, Deserialize)]
struct Header {
    options: Options,
    design: Design,
    log: Log,
    #[serde(default)]
    importance: Vec<f32>,
}

fn are_valid(options: &Options) -> bool {
    Config::check(options.model.unwrap_or(Kind::Fm), options).is_ok()
}

impl Stored for FeatureModel {
    const TAG: &str = "features";

    fn describe<'a>(&'a self, writer: &mut Writer<'a>) -> serde_json::Result<serde_json::Value> {
        let encoder = &self.design.encoder;
        writer.add_ids("feature", &encoder.features);
        writer.add("feature_sizes", Dtype::F32, &[encoder.sizes.len()], &encoder.sizes[..]);
        for (name, FmWeights { features, head }) in [("feature", &self.weights)]
            .into_iter()
            .chain(self.squares.iter().map(|squares| ("squared_gradient", squares)))
        {
            writer.add_factors(name, features);
            if !head.is_empty() {
                writer.add(&format!("{name}_head"), Dtype::F32, &[head.len()], &head[..]);
            }
        }
        to_header(&Header {
            options: self.options.clone(),
            design: Design::clone(&self.design),
            log: self.log.clone(),
            importance: self.importance.clone(),
        })
    }

    fn parse(reader: &Reader) -> Result<Self> {
        let Header { options, mut design, log, importance } = reader.header(Self::TAG)?;
        let encoder = &mut design.encoder;
        (encoder.features, encoder.sizes) =
            (reader.ids("feature", IdType::Text)?, reader.get("feature_sizes", Dtype::F32)?);
        let has_sizes = !encoder.columns.is_empty() || encoder.sizes.len() == encoder.features.len();
        // The biases bound the size of the pair table before anything is allocated for it.
        if !has_sizes || !are_valid(&options) || reader.get::<f32>("feature_biases", Dtype::F32)?.len() != design.rows()
        {
            return Err(reader.damaged("sizes"));
        }
        let shape = design.shape(&options);
        let part = |name: &str| {
            let head: Vec<f32> =
                if shape.head.is_some() { reader.get(&format!("{name}_head"), Dtype::F32)? } else { Vec::new() };
            let fits = shape
                .head
                .as_ref()
                .is_none_or(|form| form.fields * form.factors > 0 && form.program(1).weights == head.len());
            let features = reader.factors(name, design.rows(), shape.columns())?;
            if fits { Ok(FmWeights { features, head }) } else { Err(reader.damaged("head")) }
        };
        let (weights, squares) = (part("feature")?, (!log.finished).then(|| part("squared_gradient")).transpose()?);
        Ok(Self { design: Arc::new(design), options, weights, cache_owner: Arc::default(), squares, importance, log })
    }

    fn flaw(&self) -> Option<&'static str> {
        let (mean, spread) = self.design.labels.moments();
        if !(self.weights.is_finite() && self.squares.iter().all(FmWeights::is_finite) && (mean + spread).is_finite()) {
            return Some("weights");
        }
        (!are_valid(&self.options) || !self.log.is_sound()).then_some("settings")
    }
}

impl Resumable for FeatureModel {
    fn options(&self) -> &Options {
        &self.options
    }

    fn log(&self) -> &Log {
        &self.log
    }
}
