//! Rows as Arrow record batches, and those as a Parquet file.

use std::io;
use std::sync::Arc;

use arrow_array::builder::{Float64Builder, Int64Builder, StringBuilder};
use arrow_array::{ArrayRef, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;

use super::read::Batch;
use crate::base::error::Result;
use crate::base::ids::IdType;
use crate::io::cells::{Field, Value};
use crate::io::output::OutputFile;

/// Collects rows into record batches.
pub struct Builder {
    columns: Vec<(String, ColumnBuilder)>,
    rows: usize,
}

enum ColumnBuilder {
    Text(StringBuilder),
    Integers(Int64Builder),
    Floats(Float64Builder),
}

impl Builder {
    pub fn new(fields: &[Field]) -> Self {
        let column = |kind| match kind {
            IdType::Text => ColumnBuilder::Text(StringBuilder::new()),
            IdType::Integer => ColumnBuilder::Integers(Int64Builder::new()),
            IdType::Float => ColumnBuilder::Floats(Float64Builder::new()),
        };
        Self { columns: fields.iter().map(|&(name, kind)| (name.to_owned(), column(kind))).collect(), rows: 0 }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        for ((_, column), value) in self.columns.iter_mut().zip(values) {
            match (column, value) {
                (ColumnBuilder::Text(column), Value::Text(text)) => column.append_value(text),
                (ColumnBuilder::Integers(column), Value::Text(text)) => column.append_option(text.parse().ok()),
                (ColumnBuilder::Integers(column), Value::Count(count)) => column.append_value(count as i64),
                (ColumnBuilder::Floats(column), Value::Text(text)) => column.append_option(text.parse().ok()),
                (ColumnBuilder::Floats(column), Value::Number(number)) => column.append_value(number.into()),
                (ColumnBuilder::Floats(column), Value::Exact(number)) => column.append_value(number),
                _ => unreachable!("a value has the type of its column"),
            }
        }
        self.rows += 1;
    }

    /// Takes the rows so far.
    pub fn finish(&mut self) -> RecordBatch {
        self.rows = 0;
        let columns = self.columns.iter_mut().map(|(name, column)| {
            let array: ArrayRef = match column {
                ColumnBuilder::Text(column) => Arc::new(column.finish()),
                ColumnBuilder::Integers(column) => Arc::new(column.finish()),
                ColumnBuilder::Floats(column) => Arc::new(column.finish()),
            };
            (name.as_str(), array, true)
        });
        RecordBatch::try_from_iter_with_nullable(columns).expect("every column has a value per row")
    }
}

/// The first rows give the schema.
pub struct ParquetFile {
    unstarted: Option<OutputFile>,
    writer: Option<ArrowWriter<OutputFile>>,
}

impl ParquetFile {
    pub fn new(file: OutputFile) -> Result<Self> {
        Ok(Self { unstarted: Some(file), writer: None })
    }

    /// Takes the rows of `builder`.
    pub fn drain(&mut self, builder: &mut Builder) -> io::Result<()> {
        self.write(&builder.finish())
    }

    pub fn copy(&mut self, batch: &Batch) -> io::Result<()> {
        self.write(&batch.batch)
    }

    fn write(&mut self, batch: &RecordBatch) -> io::Result<()> {
        if let Some(file) = self.unstarted.take() {
            let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
            self.writer = Some(ArrowWriter::try_new(file, batch.schema(), Some(properties))?);
        }
        Ok(self.writer.iter_mut().try_for_each(|writer| writer.write(batch))?)
    }

    pub fn close(self) -> io::Result<Option<OutputFile>> {
        Ok(self.writer.map(ArrowWriter::into_inner).transpose()?)
    }
}
