//! A feature model's weights on the device.

use wgpu::{Buffer, BufferUsages};

use super::context::Gpu;
use super::factor_table::FactorTable;
use crate::backend::fm::{FmShape, FmWeights};
use crate::base::error::Result;

pub struct FeatureWeights {
    pub features: FactorTable,
    /// The field of each feature.
    pub field_of: Buffer,
    /// The weights of a neural head, which a network copies into its own buffer.
    pub head: Buffer,
}

impl FeatureWeights {
    /// `counts` has each feature's number of examples; it may be empty where the weights are not trained.
    pub fn upload(gpu: &Gpu, shape: &FmShape, weights: &FmWeights, counts: &[u32]) -> Result<Self> {
        let features =
            FactorTable::plain(gpu, "feature weights", gpu.layout(shape.columns()), weights.features.rows())?;
        features.write(gpu, &weights.features, counts)?;
        let field_of = gpu.upload("feature fields", &shape.field_of)?;
        Ok(Self { features, field_of, head: upload_copy_source(gpu, "head weights", &weights.head)? })
    }
}

/// Uploads `values` into a buffer that is only copied from, and so may be larger than a binding.
pub fn upload_copy_source(gpu: &Gpu, label: &str, values: &[f32]) -> Result<Buffer> {
    let buffer = gpu.buffer(label, size_of_val(values), BufferUsages::COPY_SRC | BufferUsages::COPY_DST)?;
    gpu.write(&buffer, values)?;
    Ok(buffer)
}
