//! Writes a table in the format that its file's extension names.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::write::GzEncoder;
use rayon::prelude::*;

use super::archive::is_model;
use super::arrow::{BATCH_ROWS, Batch, Builder, ParquetFile};
use super::cells::{Field, Value, push_cell};
use super::output::OutputFile;
use crate::base::access::Access;
use crate::base::error::{Error, Result, fail};
use crate::base::ids::IdType;

/// Text is written once there is this much of it.
const BUFFER: usize = 1 << 16;
/// Rows that a thread spells at once.
const TASK_ROWS: usize = 1 << 13;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Delimited(u8),
    JsonLines,
    Parquet,
}

impl Syntax {
    /// The syntax for a file of this name, and the extension of its compression, if any.
    pub fn of(path: &Path) -> (Self, Option<&'static str>) {
        let name = path.to_string_lossy().to_lowercase();
        let compression = [".gz", ".zst"].into_iter().find(|end| name.ends_with(end));
        let syntax = match name[..name.len() - compression.map_or(0, str::len)].rsplit_once('.').unwrap_or_default().1 {
            "parquet" => Self::Parquet,
            "jsonl" | "ndjson" => Self::JsonLines,
            "tsv" => Self::Delimited(b'\t'),
            _ => Self::Delimited(b','),
        };
        (syntax, compression)
    }
}

/// Rows in the form that they are written in. Threads can each fill one.
pub struct RowBuffer {
    syntax: Syntax,
    fields: Vec<(String, IdType)>,
    text: String,
    columns: Option<Builder>,
}

impl RowBuffer {
    pub fn new(syntax: Syntax, fields: &[Field]) -> Self {
        let spell = |name: &str| if syntax == Syntax::JsonLines { json_string(name) } else { name.to_owned() };
        Self {
            syntax,
            fields: fields.iter().map(|&(name, kind)| (spell(name), kind)).collect(),
            text: String::new(),
            columns: (syntax == Syntax::Parquet).then(|| Builder::new(fields)),
        }
    }

    #[inline(always)]
    pub fn row<'a>(&mut self, values: impl IntoIterator<Item = Value<'a>>) {
        match self.syntax {
            Syntax::Parquet => self.columns.as_mut().expect("Parquet has columns").row(values),
            Syntax::Delimited(separator) => {
                for value in values {
                    match value {
                        Value::Text(text) => push_cell(&mut self.text, text, separator),
                        number => push_number(&mut self.text, number),
                    }
                    self.text.push(separator.into());
                }
                self.text.pop();
                self.text.push('\n');
            }
            Syntax::JsonLines => {
                for (at, (value, (name, kind))) in values.into_iter().zip(&self.fields).enumerate() {
                    self.text.extend([if at == 0 { "{" } else { "," }, name, ":"]);
                    match (value, kind) {
                        (Value::Text(""), IdType::Integer | IdType::Float) => self.text.push_str("null"),
                        (Value::Text(text), IdType::Text) => self.text.push_str(&json_string(text)),
                        (number, _) => push_number(&mut self.text, number),
                    }
                }
                self.text.push_str("}\n");
            }
        }
    }

    /// Adds a row that is already in this syntax.
    pub fn line(&mut self, line: &str) {
        self.text.extend([line, "\n"]);
    }
}

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

#[inline]
fn push_number(text: &mut String, number: Value) {
    let mut push = |digits: &str| text.push_str(digits.strip_suffix(".0").unwrap_or(digits));
    match number {
        Value::Text(digits) => push(digits),
        Value::Count(count) => push(itoa::Buffer::new().format(count)),
        Value::Number(number) => push(zmij::Buffer::new().format(number)),
        Value::Exact(number) => push(zmij::Buffer::new().format(number)),
    }
}

enum Sink {
    Stdout,
    Plain(OutputFile),
    Gzip(GzEncoder<OutputFile>),
    Zstd(zstd::Encoder<'static, OutputFile>),
    Parquet(Box<ParquetFile>),
}

/// A table on its way to a file or to standard output.
pub struct TableWriter {
    name: PathBuf,
    sink: Sink,
    rows: RowBuffer,
    fields: Vec<(String, IdType)>,
}

impl TableWriter {
    /// Without a path, or with `-`, it writes CSV to standard output. Without fields there is no header.
    pub fn create(path: Option<&Path>, fields: &[Field], access: Access) -> Result<Self> {
        let (name, syntax, sink) = match path.filter(|path| *path != Path::new("-")) {
            None => ("standard output".into(), Syntax::Delimited(b','), Sink::Stdout),
            Some(path) if is_model(path) => {
                fail!(Usage, "{} is a model, and would be overwritten; choose another output", path.display())
            }
            Some(path) => {
                let (mut file, (syntax, compression)) = (OutputFile::create(path)?, Syntax::of(path));
                file.access = access;
                let sink = match (syntax, compression) {
                    (Syntax::Parquet, None) => Sink::Parquet(ParquetFile::new(file)?.into()),
                    (Syntax::Parquet, Some(end)) => {
                        fail!(Usage, "Parquet compresses itself; leave out the {end} of {}", path.display())
                    }
                    (_, None) => Sink::Plain(file),
                    (_, Some(".gz")) => Sink::Gzip(GzEncoder::new(file, flate2::Compression::fast())),
                    (_, Some(_)) => Sink::Zstd(zstd::Encoder::new(file, 0).map_err(Error::io(path))?),
                };
                (path.to_owned(), syntax, sink)
            }
        };
        let mut rows = RowBuffer::new(syntax, fields);
        if matches!(syntax, Syntax::Delimited(_)) && !fields.is_empty() {
            rows.row(fields.iter().map(|field| Value::Text(field.0)));
        }
        Ok(Self { name, sink, rows, fields: fields.iter().map(|&(name, kind)| (name.to_owned(), kind)).collect() })
    }

    pub fn syntax(&self) -> Syntax {
        self.rows.syntax
    }

    #[inline]
    pub fn row(&mut self, values: &[Value]) -> Result<()> {
        self.rows.row(values.iter().copied());
        let is_full = self.rows.text.len() >= BUFFER
            || self.rows.columns.as_ref().is_some_and(|columns| columns.rows() >= BATCH_ROWS);
        if is_full { self.sink.drain(&mut self.rows).map_err(Error::io(&self.name)) } else { Ok(()) }
    }

    /// Adds so many rows. Threads spell one wave of them while the one before is written.
    pub fn rows<'a, const N: usize>(
        &mut self,
        count: usize,
        row: impl Fn(usize) -> [Value<'a>; N] + Sync,
    ) -> Result<()> {
        let (syntax, owned) = (self.syntax(), self.fields.clone());
        let fields: Vec<Field> = owned.iter().map(|(name, kind)| (name.as_str(), *kind)).collect();
        let spell = |&first: &usize| {
            let mut buffer = RowBuffer::new(syntax, &fields);
            (first..count.min(first + TASK_ROWS)).for_each(|at| buffer.row(row(at)));
            buffer
        };
        let (firsts, mut spelled) = (Vec::from_iter((0..count).step_by(TASK_ROWS)), Vec::new());
        for wave in firsts.chunks(8 * rayon::current_num_threads()).chain([&[][..]]) {
            let write = || spelled.into_iter().try_for_each(|rows| self.append(rows));
            let (written, next) = rayon::join(write, || wave.par_iter().map(spell).collect());
            spelled = written.map(|()| next)?;
        }
        Ok(())
    }

    pub fn append(&mut self, mut rows: RowBuffer) -> Result<()> {
        self.sink.drain(&mut self.rows).and_then(|()| self.sink.drain(&mut rows)).map_err(Error::io(&self.name))
    }

    /// For Parquet: rows with types of their own.
    pub fn append_batch(&mut self, batch: &Batch) -> Result<()> {
        self.rows.columns = None;
        let Sink::Parquet(file) = &mut self.sink else { unreachable!("only Parquet takes batches") };
        file.copy(batch).map_err(Error::io(&self.name))
    }

    /// Writes all that is left. The file takes its place on [`OutputFile::commit`].
    pub fn close(mut self) -> Result<Option<OutputFile>> {
        self.sink.drain(&mut self.rows).and_then(|()| self.sink.close()).map_err(Error::io(&self.name))
    }

    pub fn finish(self) -> Result<()> {
        self.close()?.map_or(Ok(()), OutputFile::commit)
    }
}

impl Sink {
    fn drain(&mut self, rows: &mut RowBuffer) -> io::Result<()> {
        let written = match self {
            Self::Stdout => io::stdout().write_all(rows.text.as_bytes()),
            Self::Plain(file) => file.write_all(rows.text.as_bytes()),
            Self::Gzip(encoder) => encoder.write_all(rows.text.as_bytes()),
            Self::Zstd(encoder) => encoder.write_all(rows.text.as_bytes()),
            Self::Parquet(file) => rows.columns.iter_mut().try_for_each(|columns| file.drain(columns)),
        };
        rows.text.clear();
        written
    }

    fn close(self) -> io::Result<Option<OutputFile>> {
        match self {
            Self::Stdout => Ok(None),
            Self::Plain(file) => Ok(Some(file)),
            Self::Gzip(encoder) => encoder.finish().map(Some),
            Self::Zstd(encoder) => encoder.finish().map(Some),
            Self::Parquet(file) => file.close(),
        }
    }
}
