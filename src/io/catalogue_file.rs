//! A catalogue in a model file.

use safetensors::Dtype;
use serde::{Deserialize, Serialize};

use super::archive::{Reader, Writer};
use crate::base::error::Result;
use crate::base::ids::IdType;
use crate::data::{Catalogue, Column, Encoder};
use crate::matrix::factors::Side;

#[derive(Serialize, Deserialize)]
pub struct CatalogueHeader {
    key: String,
    title: Option<String>,
    columns: Vec<String>,
    encoder: Encoder,
    rows: usize,
}

impl CatalogueHeader {
    pub fn write<'a>(catalogue: &'a Catalogue, side: Side, writer: &mut Writer<'a>) -> Self {
        let (Catalogue { key, title, columns, encoder, rarities, rows }, noun) = (catalogue, side.noun());
        writer.add_ids(&format!("{noun}_feature"), &encoder.features);
        writer.add(&format!("{noun}_feature_rarities"), Dtype::F32, &[rarities.len()], &rarities[..]);
        writer.add_sparse(&format!("{noun}_features"), rows);
        for (number, Column { values, codes, .. }) in columns.iter().enumerate() {
            writer.add_ids(&format!("{noun}_column_{number}"), values);
            writer.add(&format!("{noun}_column_{number}_codes"), Dtype::U32, &[codes.len()], &codes[..]);
        }
        Self {
            key: key.clone(),
            title: title.clone(),
            columns: columns.iter().map(|column| column.name.clone()).collect(),
            encoder: Encoder { columns: encoder.columns.clone(), ..Encoder::default() },
            rows: rows.rows(),
        }
    }

    /// For a side with so many `ids`.
    pub fn parse(self, side: Side, ids: usize, reader: &Reader) -> Result<Catalogue> {
        let (Self { key, title, columns, mut encoder, rows }, noun) = (self, side.noun());
        let column = |(number, name)| {
            let values = reader.ids(&format!("{noun}_column_{number}"), IdType::Text)?;
            let codes = reader.get(&format!("{noun}_column_{number}_codes"), Dtype::U32)?;
            Ok(Column { name, values, codes, ..Column::default() })
        };
        let (columns, damaged) = (columns.into_iter().enumerate().map(column).collect::<Result<_>>()?, || {
            reader.damaged(&format!("{noun} table"))
        });
        encoder.features = reader.ids(&format!("{noun}_feature"), IdType::Text)?;
        let rows = reader.sparse(&format!("{noun}_features"), rows, encoder.features.len())?.ok_or_else(damaged)?;
        let rarities = reader.get(&format!("{noun}_feature_rarities"), Dtype::F32)?;
        let catalogue = Catalogue { key, title, columns, encoder, rarities, rows };
        if catalogue.rows.rows() <= ids && catalogue.is_sound() { Ok(catalogue) } else { Err(damaged()) }
    }
}
