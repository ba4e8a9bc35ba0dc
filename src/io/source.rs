//! Opens an input: decompresses it, decodes it, and tells its format.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use same_file::Handle;

use super::arrow::Batches;
use super::dialect::Sample;
use super::folder::{Part, parts};
use super::options::{Format, ReadOptions};
use super::table::{Start, Table};
use super::text::{Reader, Text};
use crate::base::access::Access;
use crate::base::error::{Error, Result, fail, quoted};
use crate::base::setting::message;

/// Something to read data from.
#[non_exhaustive]
pub enum Input {
    /// A file, which may be compressed with gzip or zstd, or a folder of such. `-` is standard input.
    Path(PathBuf),
    /// Arrow record batches, as data frames export them.
    #[cfg(feature = "arrow")]
    Arrow(Box<dyn arrow_array::RecordBatchReader + Send>),
}

impl<P: AsRef<Path>> From<P> for Input {
    fn from(path: P) -> Self {
        Self::Path(path.as_ref().to_owned())
    }
}

/// An open file or data frame.
pub(super) struct Source {
    pub content: Content,
    /// The folder that it is a part of, and the columns that its place there stands for.
    pub folder: Option<PathBuf>,
    pub partitions: Vec<(String, String)>,
    pub access: Access,
}

pub(super) enum Content {
    Text(Text, Format),
    Arrow(Batches),
}

type Sources<'a> = Box<dyn Iterator<Item = Result<Source>> + Send + 'a>;

/// Opens each input when its turn comes. None may be empty.
pub(super) fn open_all<I: IntoIterator<Item: Into<Input>>>(
    inputs: I,
    options: &ReadOptions,
) -> impl Iterator<Item = Result<Source>> + Send + use<'_, I> {
    let inputs: Vec<Input> = inputs.into_iter().map(Into::into).collect();
    inputs.into_iter().flat_map(|input| input.open(options)).map(|source| match source? {
        source if source.is_blank() => fail!(Data, "{} is empty", source.name()),
        source => Ok(source),
    })
}

impl Input {
    /// A folder gives its parts in turn, without the empty ones.
    pub(super) fn open(self, options: &ReadOptions) -> Sources<'_> {
        let one = |source| Box::new(std::iter::once(source));
        match self {
            #[cfg(feature = "arrow")]
            Self::Arrow(batches) => one(Batches::new("the data".into(), batches)
                .map(|batches| Source::new(Content::Arrow(batches), Access::Everyone))),
            Self::Path(path) if !path.is_dir() => one(Source::open(path, options)),
            Self::Path(folder) => match files_in(&folder) {
                Err(error) => one(Err(error)),
                Ok(parts) => {
                    let open = move |part| Source::of_part(part, folder.clone(), options);
                    Box::new(parts.into_iter().map(open).filter(|source| !source.as_ref().is_ok_and(Source::is_blank)))
                }
            },
        }
    }
}

/// The data files of a folder, which must have some.
pub(super) fn files_in(folder: &Path) -> Result<Vec<Part>> {
    match parts(folder, &[]).map_err(Error::io(folder))? {
        parts if parts.is_empty() => fail!(Data, "{} has no data files", folder.display()),
        parts => Ok(parts),
    }
}

impl Source {
    fn new(content: Content, access: Access) -> Self {
        Self { content, folder: None, partitions: Vec::new(), access }
    }

    pub fn of_part(Part { path, partitions }: Part, folder: PathBuf, options: &ReadOptions) -> Result<Self> {
        Ok(Self { folder: Some(folder), partitions, ..Self::open(path, options)? })
    }

    pub fn name(&self) -> String {
        match &self.content {
            Content::Text(text, _) => text.name.display().to_string(),
            Content::Arrow(batches) => batches.name.clone(),
        }
    }

    pub fn format(&self) -> Format {
        if let Content::Text(_, format) = self.content { format } else { Format::Parquet }
    }

    pub fn is_blank(&self) -> bool {
        matches!(&self.content, Content::Text(text, _) if text.is_blank())
    }

    /// For delimited text, `lay_out` tells the separator and the header from the first lines.
    pub fn into_table(self, lay_out: impl FnOnce(&str) -> (Sample, Start)) -> Result<Table> {
        let table = match self.content {
            Content::Arrow(batches) => Table::from_arrow(batches)?,
            Content::Text(text, Format::Jsonl) => Table::from_json(text)?,
            Content::Text(text, _) => {
                let (sample, start) = lay_out(text.head());
                Table::from_text(text, sample, start)
            }
        };
        Ok(table.with_constants(self.partitions))
    }

    fn open(path: PathBuf, options: &ReadOptions) -> Result<Self> {
        let from_stdin = path == Path::new("-");
        let metadata =
            if from_stdin { Handle::stdin().and_then(|stdin| stdin.as_file().metadata()) } else { path.metadata() };
        let access = metadata.as_ref().map(Access::of).unwrap_or_default();
        Content::open(path, options).map(|content| Self::new(content, access))
    }
}

impl Content {
    fn open(path: PathBuf, options: &ReadOptions) -> Result<Self> {
        let from_stdin = path == Path::new("-");
        let name = if from_stdin { "standard input".into() } else { path };
        let io_error = Error::io(&name);
        let raw: Reader =
            if from_stdin { Box::new(io::stdin()) } else { Box::new(File::open(&name).map_err(&io_error)?) };
        let (magic, raw) = peek(raw).map_err(&io_error)?;
        let seekable = !from_stdin && name.is_file() && magic == b"PAR1";
        let (magic, mut plain) = match magic[..] {
            [0x1F, 0x8B, ..] => peek(Box::new(flate2::read::MultiGzDecoder::new(raw))),
            [0x28, 0xB5, 0x2F, 0xFD] => zstd::Decoder::new(raw).and_then(|plain| peek(Box::new(plain))),
            _ => Ok((magic, raw)),
        }
        .map_err(&io_error)?;

        if options.format.map_or(magic == b"PAR1", |format| format == Format::Parquet) {
            if seekable {
                return Batches::of_parquet_file(&name, File::open(&name).map_err(&io_error)?).map(Self::Arrow);
            }
            let mut bytes = Vec::new();
            plain.read_to_end(&mut bytes).map_err(&io_error)?;
            return Batches::of_parquet_bytes(&name, bytes).map(Self::Arrow);
        }
        if magic == b"PK\x03\x04" {
            fail!(Data, "{} is a zip archive or a workbook; unpack it, or save the sheet as CSV", name.display());
        }
        let encoding = options.encoding.as_ref().map(|label| {
            let known = [label.clone(), label.replace(['-', '_'], "")]
                .iter()
                .find_map(|label| Encoding::for_label(label.as_bytes()));
            known.ok_or_else(|| {
                Error::Usage(
                    message!("{Encoding} {} is unknown; try latin1, utf-16le or shift_jis", quoted(label)).into(),
                )
            })
        });
        // UTF-8 passes through untouched, so that a bad byte is an error and not a replacement character.
        let encoding = encoding.transpose()?.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let decoded = DecodeReaderBytesBuilder::new()
            .encoding(encoding)
            .bom_override(true)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(plain);
        let text = Text::new(name.clone(), Box::new(decoded))?;
        let format = options.format.unwrap_or_else(|| format_of(text.head()));
        Ok(Self::Text(text, format))
    }
}

/// The first four bytes, and a reader that still has them.
fn peek(mut reader: Reader) -> io::Result<(Vec<u8>, Reader)> {
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    Ok((magic.clone(), Box::new(Cursor::new(magic).chain(reader))))
}

fn format_of(head: &str) -> Format {
    if head.get(..14).is_some_and(|start| start.eq_ignore_ascii_case("%%MatrixMarket")) {
        return Format::Mtx;
    }
    if head.trim_start().strip_prefix('{').is_some_and(|rest| rest.trim_start().starts_with('"')) {
        return Format::Jsonl;
    }
    let lines = head.lines().filter(|line| !line.starts_with('#')).take(20);
    let second_words = lines.filter_map(|line| {
        line.split_ascii_whitespace()
            .skip(1)
            .find(|word| !word.starts_with("qid:"))
            .zip(line.split_ascii_whitespace().next())
    });
    let numbers = |text: &str| text.split(':').all(|part| part.parse::<f64>().is_ok());
    let mut colons =
        second_words.map(|(word, label)| if numbers(label) && numbers(word) { word.matches(':').count() } else { 0 });
    match colons.next() {
        Some(1) => Format::Libsvm,
        Some(2) => Format::Libffm,
        _ => Format::Table,
    }
}
