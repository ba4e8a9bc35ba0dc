//! Vectors and ids for other tools.

use std::io::{self, Write};
use std::path::Path;

use super::model::Model;
use crate::base::error::{Error, Result, fail};
use crate::base::ids::Ids;
use crate::io::{OutputFile, push_csv_cell};
use crate::matrix::factors::Side;
use crate::models::mf::model::Factorization;

impl Model {
    /// Writes `user_vectors.npy`, `item_vectors.npy`, `user_ids.csv` and `item_ids.csv` into `folder`. A blend adds
    /// `ranking_user_vectors.npy` and `ranking_item_vectors.npy`, whose products make the better lists.
    ///
    /// The biases are folded in, so that the inner product of a user's vector and an item's is their score.
    /// The training rows are never written.
    pub fn export(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        let Some(model) = self.factorization() else { fail!(Usage, "this model has no vectors to export") };
        std::fs::create_dir_all(folder).map_err(Error::io(folder))?;
        let mut files = Vec::new();
        for side in Side::BOTH {
            files.push(written(&folder.join(format!("{}_vectors.npy", side.noun())), |out| {
                write_vectors(model, side, out)
            })?);
            if let Some(vectors) = self.blend.as_ref().map(|blend| blend.vectors(side)) {
                let write = |out: &mut OutputFile| {
                    write_header((vectors.rows(), vectors.columns()), out)
                        .and_then(|()| out.write_all(bytemuck::cast_slice(&vectors.packed())))
                };
                files.push(written(&folder.join(format!("ranking_{}_vectors.npy", side.noun())), write)?);
            }
            files.push(written(&folder.join(format!("{}_ids.csv", side.noun())), |out| {
                write_ids(&self.data.ids[side], out)
            })?);
        }
        files.into_iter().try_for_each(OutputFile::commit)
    }
}

fn written(path: &Path, write: impl FnOnce(&mut OutputFile) -> io::Result<()>) -> Result<OutputFile> {
    let mut file = OutputFile::create(path)?;
    write(&mut file).map_err(Error::io(path)).map(|()| file)
}

/// NPY 1.0: the magic, the header's length, then the header, padded so that the data starts at byte 128.
fn write_header(shape: (usize, usize), out: &mut OutputFile) -> io::Result<()> {
    out.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(out, "{:117}", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': {shape:?}}}"))
}

fn write_vectors(model: &Factorization, side: Side, out: &mut OutputFile) -> io::Result<()> {
    let (weights, extra) = (&model.weights[side], if model.config.biased { 2 } else { 0 });
    write_header((weights.rows(), weights.vectors.columns() + extra), out)?;
    for (row, &bias) in weights.biases.iter().enumerate() {
        let tail = if side == Side::Users { [bias + model.config.scale.mean, 1.0] } else { [1.0, bias] };
        out.write_all(bytemuck::cast_slice(weights.vectors.row(row)))?;
        out.write_all(bytemuck::cast_slice(&tail[..extra]))?;
    }
    Ok(())
}

fn write_ids(ids: &Ids, out: &mut OutputFile) -> io::Result<()> {
    let mut text = String::new();
    for id in ids.iter() {
        push_csv_cell(&mut text, id);
        text.push('\n');
    }
    out.write_all(text.as_bytes())
}
