//! Data from Python: paths, Arrow streams, NumPy columns and sparse rows.

use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::{
    ArrayRef, Float64Array, Int64Array, RecordBatch, RecordBatchIterator, RecordBatchReader, StringArray,
};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef};
use numpy::PyReadonlyArray1;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::ids::id_text;
use crate::matrix::memory;
use crate::{Data, Examples, FeatureModel, Input, Ratings, ReadOptions, Result, Runtime};

/// The name that labels given apart from their table go by.
const TARGET: &str = "gpumf label";

/// Data that is ready to be read without the interpreter lock.
#[pyclass(frozen, module = "gpumf._native")]
pub struct Source {
    body: Body,
    /// For examples: a weight per row.
    weights: Option<Vec<f32>>,
}

impl From<Body> for Source {
    fn from(body: Body) -> Self {
        Self { body, weights: None }
    }
}

#[derive(Clone)]
enum Body {
    Paths(Vec<PathBuf>),
    Batches { schema: SchemaRef, batches: Vec<RecordBatch>, labelled: bool },
    Sparse(Box<Examples>),
    Numbered(Box<Ratings>),
}

fn invalid(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn column(values: &Bound<PyAny>) -> PyResult<ArrayRef> {
    if let Ok(integers) = values.extract::<PyReadonlyArray1<i64>>() {
        return Ok(Arc::new(Int64Array::from(memory::copied(integers.as_slice()?))));
    }
    if let Ok(floats) = values.extract::<PyReadonlyArray1<f64>>() {
        return Ok(Arc::new(Float64Array::from(memory::copied(floats.as_slice()?))));
    }
    let cell = |value: Bound<PyAny>| (!value.is_none()).then(|| id_text(&value)).transpose();
    Ok(Arc::new(values.try_iter()?.map(|value| cell(value?)).collect::<PyResult<StringArray>>()?))
}

#[pymethods]
impl Source {
    #[staticmethod]
    fn paths(paths: Vec<PathBuf>) -> Self {
        Self::from(Body::Paths(paths))
    }

    /// From the capsule that `__arrow_c_stream__` returns.
    #[staticmethod]
    fn stream(capsule: &Bound<PyCapsule>) -> PyResult<Self> {
        let pointer = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
        // SAFETY: a capsule of this name holds an ArrowArrayStream, which `from_raw` moves out and marks as released.
        let reader = unsafe { RecordBatchStreamReader::from_raw(pointer.as_ptr().cast()) }.map_err(invalid)?;
        let schema = reader.schema();
        Ok(Self::from(Body::Batches {
            schema,
            batches: reader.collect::<Result<_, _>>().map_err(invalid)?,
            labelled: false,
        }))
    }

    /// From named, contiguous arrays of `int64`, `float64` or objects.
    #[staticmethod]
    fn columns(columns: Vec<(String, Bound<PyAny>)>) -> PyResult<Self> {
        let columns = columns.iter().map(|(name, values)| Ok((name, column(values)?))).collect::<PyResult<Vec<_>>>()?;
        let batch = RecordBatch::try_from_iter(columns).map_err(invalid)?;
        Ok(Self::from(Body::Batches { schema: batch.schema(), batches: vec![batch], labelled: false }))
    }

    /// Ratings from a matrix of users by items, whose indices are the ids.
    #[staticmethod]
    fn numbered(
        rows: PyReadonlyArray1<u32>,
        columns: PyReadonlyArray1<u32>,
        values: PyReadonlyArray1<f32>,
        shape: (usize, usize),
    ) -> PyResult<Self> {
        let places = rows.as_slice()?.iter().zip(columns.as_slice()?);
        let triplets = places.zip(values.as_slice()?).map(|((&row, &column), &value)| (row, column, value));
        Ok(Self::from(Body::Numbered(Ratings::from_triplets(triplets, shape)?.into())))
    }

    /// Examples from a matrix in compressed rows.
    #[staticmethod]
    fn sparse(
        starts: PyReadonlyArray1<i64>,
        indices: PyReadonlyArray1<i64>,
        values: PyReadonlyArray1<f64>,
        labels: Option<PyReadonlyArray1<f64>>,
    ) -> PyResult<Self> {
        let (indices, values) = (indices.as_slice()?, values.as_slice()?);
        let rows = starts
            .as_slice()?
            .windows(2)
            .map(|span| (span[0] as usize..span[1] as usize).map(|at| (indices[at] as u64, values[at])));
        let labels = labels.as_ref().map(|labels| labels.as_slice()).transpose()?;
        Ok(Self::from(Body::Sparse(Examples::from_sparse(rows, labels)?.into())))
    }

    /// These examples with a weight for each.
    fn weighted(&self, weights: PyReadonlyArray1<f32>) -> Self {
        Self { body: self.body.clone(), weights: Some(weights.as_array().to_vec()) }
    }

    /// This table with a column of labels.
    fn labelled(&self, labels: PyReadonlyArray1<f64>) -> PyResult<Self> {
        let (labels, mut first) = (Float64Array::from(labels.as_array().to_vec()), 0);
        let Body::Batches { schema, batches, .. } = &self.body else {
            return Err(PyValueError::new_err("a file holds its own labels; name them with `target`"));
        };
        if labels.len() != batches.iter().map(RecordBatch::num_rows).sum::<usize>() {
            return Err(PyValueError::new_err("there must be one label for each row"));
        }
        let schema = Arc::new(Schema::new(
            [&schema.fields()[..], &[Arc::new(Field::new(TARGET, DataType::Float64, false))]].concat(),
        ));
        let extend = |batch: &RecordBatch| {
            let part: ArrayRef = Arc::new(labels.slice(first, batch.num_rows()));
            first += batch.num_rows();
            RecordBatch::try_new(Arc::clone(&schema), [batch.columns(), &[part]].concat()).map_err(invalid)
        };
        Ok(Self::from(Body::Batches {
            batches: batches.iter().map(extend).collect::<PyResult<_>>()?,
            schema,
            labelled: true,
        }))
    }
}

impl Source {
    pub fn inputs(&self) -> Vec<Input> {
        match &self.body {
            Body::Paths(paths) => paths.iter().map(Input::from).collect(),
            Body::Batches { schema, batches, .. } => {
                vec![Input::Arrow(Box::new(RecordBatchIterator::new(
                    batches.clone().into_iter().map(Ok),
                    Arc::clone(schema),
                )))]
            }
            Body::Sparse(_) | Body::Numbered(_) => Vec::new(),
        }
    }

    /// The rows to train on, which `read` gives unless they came by index.
    pub fn ratings(&self, read: impl FnOnce(Vec<Input>) -> Result<Ratings>) -> Result<Ratings> {
        if let Body::Numbered(ratings) = &self.body { Ok(*ratings.clone()) } else { read(self.inputs()) }
    }

    fn options(&self, options: &ReadOptions) -> ReadOptions {
        let own = matches!(self.body, Body::Batches { labelled: true, .. }).then(|| TARGET.to_owned());
        ReadOptions { target: own.or_else(|| options.target.clone()), ..options.clone() }
    }

    pub fn training_data(&self, features: bool, options: &ReadOptions, runtime: &Runtime) -> Result<Data> {
        let examples = match &self.body {
            Body::Sparse(examples) => *examples.clone(),
            _ if features => Examples::read(self.inputs(), &self.options(options), runtime)?,
            _ => return self.ratings(|inputs| Ratings::read(inputs, options, runtime)).map(Data::Ratings),
        };
        self.weights.iter().cloned().try_fold(examples, Examples::with_weights).map(Data::Examples)
    }

    pub fn examples(
        &self,
        model: &FeatureModel,
        labelled: bool,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Examples> {
        match &self.body {
            Body::Sparse(examples) => Ok(*examples.clone()),
            _ => model.read(self.inputs(), labelled, &self.options(options), runtime),
        }
    }
}
