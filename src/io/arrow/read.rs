//! Arrow record batches, from Parquet or a data frame, as rows of a table.

use std::cell::OnceCell;
use std::path::Path;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int64Type};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, RecordBatch, RecordBatchReader, StringArray};
use arrow_cast::cast;
use arrow_schema::{ArrowError, DataType, SchemaRef, TimeUnit};
use arrow_select::filter::filter_record_batch;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::reader::ChunkReader;

use crate::base::error::{Error, Result};
use crate::base::ids::IdType;
use crate::base::numbers;
use crate::io::records::NO_BREAK_SPACES;
use crate::io::rows::SAMPLE_ROWS;
use crate::io::rows::{Outline, Rows};

pub const BATCH_ROWS: usize = 1 << 16;

pub struct Batches {
    pub name: String,
    schema: SchemaRef,
    reader: Box<dyn RecordBatchReader + Send>,
    /// What is left of the last batch read.
    rest: Option<RecordBatch>,
    rows_before: usize,
}

pub struct Batch {
    pub batch: RecordBatch,
    rows_before: usize,
}

impl Batches {
    pub fn new(name: String, reader: Box<dyn RecordBatchReader + Send>) -> Result<Self> {
        let mut batches = Self { name, schema: reader.schema(), reader, rest: None, rows_before: 0 };
        batches.refill()?;
        Ok(batches)
    }

    pub fn of_parquet_file(name: &Path, file: impl ChunkReader + 'static) -> Result<Self> {
        let reader = ParquetRecordBatchReaderBuilder::try_new(file)
            .and_then(|builder| builder.with_batch_size(BATCH_ROWS).build());
        let reader = reader.map_err(|error| Error::Data(format!("{}: {error}", name.display()).into()))?;
        Self::new(name.display().to_string(), Box::new(reader))
    }

    pub fn of_parquet_bytes(name: &Path, bytes: Vec<u8>) -> Result<Self> {
        Self::of_parquet_file(name, bytes::Bytes::from(bytes))
    }

    fn refill(&mut self) -> Result<()> {
        let next = self.reader.find(|batch| batch.as_ref().map_or(true, |batch| batch.num_rows() > 0));
        self.rest = next.transpose().map_err(|error| Error::Data(format!("{}: {error}", self.name).into()))?;
        Ok(())
    }

    pub fn outline(&self) -> Result<Outline> {
        let header: Vec<String> = self.schema.fields().iter().map(|field| field.name().clone()).collect();
        let (width, mut sample) = (header.len(), Vec::new());
        if let Some(first) = &self.rest {
            let batch = Batch { batch: first.slice(0, first.num_rows().min(SAMPLE_ROWS)), rows_before: 0 };
            let mut rows = batch.rows(&self.name, &[], 0);
            while rows.advance()? {
                sample.push((0..width).map(|column| rows.text(column).to_owned()).collect());
            }
        }
        let id_types = self.schema.fields().iter().map(|field| id_type(field.data_type())).collect();
        Ok(Outline {
            name: self.name.clone(),
            header: Some(header),
            width,
            sample,
            id_types,
            layout: "typed columns".into(),
        })
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        let Some(whole) = self.rest.take() else { return Ok(None) };
        let rows = whole.num_rows().min(BATCH_ROWS);
        if rows < whole.num_rows() {
            self.rest = Some(whole.slice(rows, whole.num_rows() - rows));
        } else {
            self.refill()?;
        }
        self.rows_before += rows;
        Ok(Some(Batch { batch: whole.slice(0, rows), rows_before: self.rows_before - rows }))
    }
}

impl Batch {
    pub fn rows<'a>(&'a self, name: &'a str, constants: &'a [String], piece: usize) -> impl Rows + 'a {
        let column = |array| Column { array, text: OnceCell::new(), numbers: OnceCell::new() };
        let columns = self.batch.columns().iter().map(column).collect();
        Cursor { name, batch: self, columns, constants, piece, row: usize::MAX }
    }

    /// The rows for which `keep` gives true in turn.
    pub fn filtered(&self, keep: impl Iterator<Item = bool>) -> Self {
        let mask: BooleanArray = keep.take(self.batch.num_rows()).map(Some).collect();
        Self { batch: filter_record_batch(&self.batch, &mask).expect("the mask has a value per row"), rows_before: 0 }
    }
}

/// A column, converted on first use to what it is read as.
struct Column<'a> {
    array: &'a ArrayRef,
    text: OnceCell<StringArray>,
    numbers: OnceCell<Option<Float64Array>>,
}

impl Column<'_> {
    #[inline(always)]
    fn numbers(&self) -> Option<&Float64Array> {
        self.numbers.get_or_init(|| as_numbers(self.array).ok().flatten()).as_ref()
    }
}

fn id_type(kind: &DataType) -> IdType {
    match kind {
        DataType::Dictionary(_, values) => id_type(values),
        _ if kind.is_integer() => IdType::Integer,
        _ if kind.is_floating() => IdType::Float,
        _ => IdType::Text,
    }
}

fn as_numbers(array: &ArrayRef) -> Result<Option<Float64Array>, ArrowError> {
    let floats = |array: &dyn Array| Ok(cast(array, &DataType::Float64)?.as_primitive::<Float64Type>().clone());
    match array.data_type() {
        DataType::Timestamp(..) | DataType::Date32 | DataType::Date64 => {
            let zone = if let DataType::Timestamp(_, zone) = array.data_type() { zone.clone() } else { None };
            let micros = cast(&cast(array, &DataType::Timestamp(TimeUnit::Microsecond, zone))?, &DataType::Int64)?;
            floats(&micros).map(|micros: Float64Array| Some(micros.unary(|count| count / 1e6)))
        }
        kind if kind.is_numeric() || *kind == DataType::Boolean => floats(array).map(Some),
        _ => Ok(None),
    }
}

fn as_text(array: &ArrayRef) -> Result<StringArray, ArrowError> {
    match array.data_type() {
        DataType::Dictionary(_, values) => as_text(&cast(array, values)?),
        // The usual type of ids, for which the general cast takes twice as long.
        kind if kind.is_signed_integer() => {
            let (mut text, mut digits) =
                (StringBuilder::with_capacity(array.len(), 8 * array.len()), itoa::Buffer::new());
            for number in cast(array, &DataType::Int64)?.as_primitive::<Int64Type>() {
                text.append_option(number.map(|number| digits.format(number)));
            }
            Ok(text.finish())
        }
        // The cast would take a vector of fixed length for a single value.
        DataType::FixedSizeList(field, _) => as_text(&cast(array, &DataType::LargeList(field.clone()))?),
        DataType::FixedSizeBinary(16) => Ok(array.as_fixed_size_binary().iter().map(|id| id.map(uuid)).collect()),
        // Rust prints 7.0 as 7, so an id is the same whether its column holds integers or floats.
        kind if kind.is_floating() || matches!(kind, DataType::Timestamp(..) | DataType::Date32 | DataType::Date64) => {
            let spell = |number: Option<f64>| number.filter(|number| !number.is_nan()).map(|number| number.to_string());
            Ok(as_numbers(array)?.iter().flatten().map(spell).collect())
        }
        _ => Ok(cast(array, &DataType::Utf8)?.as_string::<i32>().clone()),
    }
}

fn uuid(bytes: &[u8]) -> String {
    let digits = format!("{:032x}", bytes.iter().fold(0, |number, &byte| number << 8 | u128::from(byte)));
    [0..8, 8..12, 12..16, 16..20, 20..32].map(|span| &digits[span]).join("-")
}

struct Cursor<'a> {
    name: &'a str,
    batch: &'a Batch,
    columns: Vec<Column<'a>>,
    constants: &'a [String],
    piece: usize,
    row: usize,
}

impl Rows for Cursor<'_> {
    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        self.row = self.row.wrapping_add(1);
        Ok(self.row < self.batch.batch.num_rows())
    }

    fn width(&self) -> usize {
        self.columns.len() + self.constants.len()
    }

    /// A column of a type with no text form reads as empty.
    #[inline(always)]
    fn text(&self, column: usize) -> &str {
        let Some(Column { array, text, .. }) = self.columns.get(column) else {
            return &self.constants[column - self.columns.len()];
        };
        let text = text.get_or_init(|| as_text(array).unwrap_or_else(|_| StringArray::new_null(array.len())));
        let cell = if text.is_valid(self.row) { text.value(self.row) } else { "" };
        if cell.as_bytes().last().is_some_and(u8::is_ascii) { cell } else { cell.trim_end_matches(NO_BREAK_SPACES) }
    }

    #[inline(always)]
    fn number(&self, column: usize) -> Result<Option<f64>, String> {
        match self.columns.get(column).and_then(Column::numbers) {
            Some(numbers) => Ok(numbers.is_valid(self.row).then(|| numbers.value(self.row))),
            None => numbers::parse(self.text(column), None),
        }
    }

    fn piece(&self) -> usize {
        self.piece
    }

    fn record(&self) -> &str {
        ""
    }

    fn mark(&self) -> usize {
        self.row
    }

    fn place_of(&self, row: usize) -> String {
        format!("{}, row {}", self.name, self.batch.rows_before + row + 1)
    }
}
