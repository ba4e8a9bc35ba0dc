//! The tensors and the header of a recommender. `docs/formats.md` describes the same.

use std::sync::Arc;

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::fit::check;
use super::model::{Lineage, Model};
use crate::base::access::Access;
use crate::base::error::Result;
use crate::base::ids::IdType;
use crate::base::options::Options;
use crate::data::{Interactions, Span, Timeline};
use crate::io::archive::{Reader, Writer, to_header};
use crate::io::catalogue_file::CatalogueHeader;
use crate::io::model_file::Stored;
use crate::matrix::factors::{Scale, Side, Sides};
use crate::models::blend::model::{Blend, Learned};
use crate::models::knn::config::Config as KnnConfig;
use crate::models::knn::model::Neighbourhoods;
use crate::models::mf::config::Config;
use crate::models::mf::model::Factorization;
use crate::train::checkpoint::Resumable;
use crate::train::epochs::Log;

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(rename = "recipe")]
    settings: Settings,
    id_types: Sides<IdType>,
    log: Log,
    #[serde(default)]
    lineage: Lineage,
    span: Option<Span>,
    blend: Option<Learned>,
    #[serde(default)]
    tables: Sides<Option<CatalogueHeader>>,
}

#[derive(Serialize, Deserialize)]
struct Settings {
    options: Options,
    scale: Scale,
}

fn parse_newcomers(reader: &Reader, side: Side, ids: usize) -> Result<Vec<u32>> {
    let name = format!("new_{}s", side.noun());
    let rows: Vec<u32> = if reader.has(&name) { reader.get(&name, Dtype::U32)? } else { Vec::new() };
    let is_sound = rows.is_sorted() && rows.last().is_none_or(|&last| (last as usize) < ids);
    if is_sound { Ok(rows) } else { Err(reader.damaged(&name)) }
}

impl Stored for Model {
    const TAG: &str = "factors";

    fn describe<'a>(&'a self, writer: &mut Writer<'a>) -> serde_json::Result<serde_json::Value> {
        let (Interactions { ids, history, timeline, popularity, catalogues, newcomers }, fingerprints) =
            (&*self.data, &self.lineage.fingerprints);
        Side::BOTH.into_iter().for_each(|side| writer.add_ids(side.noun(), &ids[side]));
        writer.add("item_counts", Dtype::U32, &[popularity.len()], &popularity[..]);
        if let Some(history) = history {
            writer.add_sparse("history", history);
            writer.add("fingerprints", Dtype::U64, &[fingerprints.len()], &fingerprints[..]);
        }
        timeline.iter().for_each(|timeline| writer.add_sparse("timeline", &timeline.events));
        for side in Side::BOTH.into_iter().filter(|&side| !newcomers[side].is_empty()) {
            writer.add(&format!("new_{}s", side.noun()), Dtype::U32, &[newcomers[side].len()], &newcomers[side][..]);
        }
        self.family.write(writer);
        self.blend.iter().for_each(|blend| blend.write(writer));
        to_header(&Header {
            settings: Settings { options: self.options.clone(), scale: self.family.scale() },
            id_types: Sides::new(|side| ids[side].id_type()),
            log: self.log.clone(),
            lineage: self.lineage.clone(),
            span: timeline.as_ref().map(|timeline| timeline.span),
            blend: self.blend.as_ref().map(|blend| blend.learned.clone()),
            tables: Sides::new(|side| {
                catalogues[side].as_ref().map(|catalogue| CatalogueHeader::write(catalogue, side, writer))
            }),
        })
    }

    fn parse(reader: &Reader) -> Result<Self> {
        let Header { settings: Settings { options, scale }, id_types, log, mut lineage, span, blend, mut tables } =
            reader.header(Self::TAG)?;
        check(&options).map_err(|_| reader.damaged("settings"))?;
        let ids_of = |side: Side| reader.ids(side.noun(), id_types[side]);
        let (users, items) = rayon::join(|| ids_of(Side::Users), || ids_of(Side::Items));
        let ids = Sides { users: users?, items: items? };
        let history = reader.sparse("history", ids.users.len(), ids.items.len())?;
        let timeline = reader
            .sparse("timeline", ids.users.len(), ids.items.len())?
            .zip(span)
            .map(|(events, span)| Timeline { events, span });
        let catalogues = Sides::try_new(|side| {
            tables[side].take().map(|header| header.parse(side, ids[side].len(), reader).map(Arc::new)).transpose()
        })?;
        let newcomers = Sides::try_new(|side| parse_newcomers(reader, side, ids[side].len()))?;
        let popularity = reader.get("item_counts", Dtype::U32)?;
        let data = Arc::new(Interactions { ids, history, timeline, popularity, catalogues, newcomers });
        if data.ids.users.is_empty() || data.ids.items.is_empty() || data.popularity.len() != data.ids.items.len() {
            return Err(reader.damaged("sizes"));
        }
        lineage.access = reader.access;
        if reader.has("fingerprints") {
            lineage.fingerprints = reader.get("fingerprints", Dtype::U64)?;
        }
        if let Some(side) = KnnConfig::side_of(&options) {
            let family = Neighbourhoods::parse(reader, KnnConfig::resolve(side, &options, scale), &data)?;
            return Ok(Self::new(data, Arc::new(family), options, log, lineage));
        }
        let own = Arc::new(Factorization::parse(reader, "", Config::resolve(&options, scale, 0)?, &data)?);
        let blend = blend.map(|learned| Blend::parse(reader, learned, &own, &data).map(Arc::new)).transpose()?;
        Ok(Self { blend, ..Self::new(data, own, options, log, lineage) })
    }

    fn flaw(&self) -> Option<&'static str> {
        let Scale { mean, spread, min, max } = self.family.scale();
        let has_scale = [mean, spread, min, max].iter().all(|x| x.is_finite()) && min <= max && spread > 0.0;
        let checks = [
            (has_scale, "scale"),
            (self.family.is_finite() && self.blend.iter().all(|blend| blend.is_finite()), "weights"),
            (check(&self.options).is_ok() && self.log.is_sound(), "settings"),
        ];
        checks.into_iter().find(|check| !check.0).map(|check| check.1)
    }

    fn access(&self) -> Access {
        if self.data.history.is_some() { self.lineage.access } else { Access::Everyone }
    }
}

impl Resumable for Model {
    fn options(&self) -> &Options {
        &self.options
    }

    fn log(&self) -> &Log {
        &self.log
    }
}
