//! A table from delimited text, JSON Lines or Arrow, read in parallel through one interface.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::arrow::{Batch, Batches};
use super::dialect::{Record, Sample};
use super::json::{self, Objects};
use super::records::Separator;
use super::records::{OpenQuote, Splitter};
use super::rows::{Collector, Outline, Rows};
use super::text::{Block, Text};
use crate::base::error::{Error, Result, counted};
use crate::base::ids::Ids;
use crate::base::numbers;
use crate::base::numbers::Decimal;
use crate::base::runtime::Cancel;

/// How the records of a text are to be taken.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub separator: Separator,
    /// The number of cells that every row must have, if there is one.
    pub width: Option<usize>,
    pub decimal: Option<Decimal>,
    /// Whether a row of bare separators counts as a row.
    pub keeps_empty_rows: bool,
}

impl Dialect {
    /// Rows of any width, with decimal points.
    pub fn loose(separator: Separator) -> Self {
        Self { separator, width: None, decimal: Some(Decimal::Point), keeps_empty_rows: false }
    }
}

/// How the pieces of a table become rows.
enum Syntax {
    Delimited(Dialect),
    /// With the fields that are columns.
    Json(Ids),
    Arrow,
}

/// Some rows, as they were read.
enum Piece {
    Text(Block),
    Arrow(Batch),
}

enum Stream {
    Text(Text),
    Arrow(Batches),
    /// Read to the end, so that it can be collected again.
    Held(Vec<Arc<Piece>>),
}

/// Where the rows of a table begin among the first records.
pub enum Start {
    /// This record names the columns.
    Header(usize),
    /// This record is the first row.
    Row(usize),
}

pub struct Table {
    pub outline: Outline,
    stream: Stream,
    syntax: Syntax,
    /// The values of the last columns, which are the same in every row and are not in the file.
    constants: Vec<String>,
}

impl Table {
    pub fn from_arrow(batches: Batches) -> Result<Self> {
        Ok(Self {
            outline: batches.outline()?,
            stream: Stream::Arrow(batches),
            syntax: Syntax::Arrow,
            constants: Vec::new(),
        })
    }

    pub fn from_json(text: Text) -> Result<Self> {
        let (outline, keys) = json::outline(&text)?;
        Ok(Self { outline, stream: Stream::Text(text), syntax: Syntax::Json(keys), constants: Vec::new() })
    }

    pub fn delimited(outline: Outline, text: Text, dialect: Dialect) -> Self {
        Self { outline, stream: Stream::Text(text), syntax: Syntax::Delimited(dialect), constants: Vec::new() }
    }

    /// Drops whatever stands above `start`.
    pub fn from_text(mut text: Text, sample: Sample, start: Start) -> Self {
        let Sample { separator, records, mut width, .. } = sample;
        let (skipped, header) = match start {
            Start::Header(at) => (at, Some(records[at].cells.clone())),
            Start::Row(at) => (at, None),
        };
        let first = skipped + usize::from(header.is_some());
        let has_row_names = header.as_ref().is_some_and(|names| names.len() + 1 == width)
            && has_row_names(text.head(), &records[first..], width);
        text.take(first.checked_sub(1).map_or(0, |last| records[last].span.end));
        let header = header.map(|mut names| {
            if has_row_names {
                names.insert(0, String::new());
            }
            width = names.len();
            names
        });
        let mut layout = format!(
            "separated by {}, {}",
            separator.name(),
            if header.is_some() { "with a header" } else { "no header" }
        );
        if has_row_names {
            layout += ", row names in column 1";
        }
        if skipped > 0 {
            layout += &format!(", {} above the table skipped", counted(skipped, "line"));
        }
        let full = |record: Record| (record.cells.len() >= width).then_some(record.cells);
        let sample = records.into_iter().skip(first).filter_map(full).collect();
        let dialect = Dialect { separator, width: Some(width), decimal: None, keeps_empty_rows: false };
        let name = text.name.display().to_string();
        Self::delimited(Outline { name, header, width, sample, layout, id_types: Vec::new() }, text, dialect)
    }

    /// Adds named columns with one value each, if there is a header that lacks them.
    pub fn with_constants(mut self, columns: Vec<(String, String)>) -> Self {
        let Outline { header: Some(header), sample, width, .. } = &mut self.outline else { return self };
        for (name, value) in columns {
            if !header.contains(&name) {
                sample.iter_mut().for_each(|row| row.insert(*width, value.clone()));
                header.push(name);
                self.constants.push(value);
                *width += 1;
            }
        }
        self
    }

    /// `None` unless the table is delimited text.
    pub fn dialect(&mut self) -> Option<&mut Dialect> {
        if let Syntax::Delimited(dialect) = &mut self.syntax { Some(dialect) } else { None }
    }

    pub fn allow_any_width(&mut self) {
        let has_constants = !self.constants.is_empty();
        self.dialect().filter(|_| !has_constants).into_iter().for_each(|dialect| dialect.width = None);
    }

    pub fn keep_empty_rows(&mut self, keeps: bool) {
        self.dialect().into_iter().for_each(|dialect| dialect.keeps_empty_rows = keeps);
    }

    /// Sets the decimal mark: the one given, or else the one that these columns show, or else the `known` one.
    pub fn settle_decimal(
        &mut self,
        given: Option<Decimal>,
        columns: impl Iterator<Item = usize>,
        known: Option<Decimal>,
    ) -> Option<Decimal> {
        let shown = || numbers::decimal_mark(columns.flat_map(|column| self.outline.column(column)));
        let mark = given.or_else(shown).or(known);
        self.dialect()?.decimal = mark;
        mark
    }

    /// Whether the rows are JSON objects with all of the columns.
    pub fn is_plain_json(&self) -> bool {
        matches!(self.syntax, Syntax::Json(_)) && self.constants.is_empty()
    }

    /// Reads all of the table into memory, after which it can be collected more than once.
    pub fn hold(&mut self) -> Result<()> {
        let pieces = std::iter::from_fn(|| self.stream.next(&self.syntax, 0).transpose()).collect::<Result<_>>()?;
        self.stream = Stream::Held(pieces);
        Ok(())
    }

    /// Leaves out all but the first piece.
    pub fn cut_short(&mut self) -> Result<()> {
        self.stream = Stream::Held(Vec::from_iter(self.stream.next(&self.syntax, 0)?));
        Ok(())
    }

    /// The record batches of a held table, if it is Arrow and they have all of the columns.
    pub fn batches(&self) -> Option<impl Iterator<Item = &Batch>> {
        let (Stream::Held(pieces), Syntax::Arrow, []) = (&self.stream, &self.syntax, &self.constants[..]) else {
            return None;
        };
        Some(pieces.iter().filter_map(|piece| if let Piece::Arrow(batch) = &**piece { Some(batch) } else { None }))
    }

    pub fn collect<C: Collector>(&mut self, collector: &mut C, cancel: &Cancel) -> Result<()> {
        let Self { outline, stream, syntax, constants } = self;
        let (name, syntax, constants) = (Path::new(&outline.name), &*syntax, &constants[..]);
        let parse = |collector: &C, &(number, ref piece): &(usize, Arc<Piece>)| match (&**piece, syntax) {
            (Piece::Arrow(batch), _) => collector.parse(&mut batch.rows(&outline.name, constants, number)),
            (Piece::Text(block), Syntax::Json(keys)) => {
                collector.parse(&mut Objects::new(name, block, keys, constants, number)?)
            }
            (Piece::Text(block), &Syntax::Delimited(dialect)) => {
                let splitter = Splitter::new(block.text(name)?, dialect.separator);
                collector.parse(&mut Lines { name, block, splitter, dialect, constants, piece: number })
            }
            (Piece::Text(_), Syntax::Arrow) => unreachable!("Arrow has no text"),
        };
        let mut numbers = 0..;
        let next = || {
            let number = numbers.next().unwrap_or_default();
            Ok(stream.next(syntax, number)?.map(|piece| (number, piece)))
        };
        waves(next, collector, parse, cancel)
    }
}

impl Stream {
    /// The next piece, which has this `number` from 0.
    fn next(&mut self, syntax: &Syntax, number: usize) -> Result<Option<Arc<Piece>>> {
        let separator = if let Syntax::Delimited(dialect) = syntax { Some(dialect.separator) } else { None };
        let plain = |block: Block| if separator == Some(Separator::Spaces) { block.with_plain_spaces() } else { block };
        Ok(match self {
            Self::Text(text) => text.next_block(separator)?.map(|block| Piece::Text(plain(block)).into()),
            Self::Arrow(batches) => batches.next()?.map(|batch| Piece::Arrow(batch).into()),
            Self::Held(pieces) => pieces.get(number).cloned(),
        })
    }
}

/// Whether `rows` start with the row names that R leaves out of its header: all different, and quoted or rising.
fn has_row_names(text: &str, rows: &[Record], width: usize) -> bool {
    let names = || rows.iter().map(|row| row.cells[0].as_str());
    let quoted = rows.iter().all(|row| text[row.span.clone()].starts_with('"'));
    let rising = names().map(str::parse).collect::<Result<Vec<u64>, _>>().is_ok_and(|numbers| numbers.is_sorted());
    let fills_last = rows.iter().any(|row| row.cells.get(width - 1).is_some_and(|cell| !cell.is_empty()));
    fills_last && (quoted || rising) && names().collect::<HashSet<_>>().len() == rows.len()
}

/// Parses one wave of blocks while the next is read.
fn waves<B: Send + Sync, C: Collector>(
    mut next: impl FnMut() -> Result<Option<B>> + Send,
    collector: &mut C,
    parse: impl Fn(&C, &B) -> Result<C::Part> + Sync,
    cancel: &Cancel,
) -> Result<()> {
    let mut read = |count| std::iter::from_fn(|| next().transpose()).take(count).collect::<Result<Vec<B>>>();
    // The first wave is small: until it is merged, every id is new to every block.
    let mut wave = read(rayon::current_num_threads().min(4))?;
    while !wave.is_empty() {
        cancel.check()?;
        let parse_all = || wave.par_iter().with_max_len(1).map(|block| parse(collector, block)).collect::<Vec<_>>();
        let (following, parts) = rayon::join(|| read(4 * rayon::current_num_threads()), parse_all);
        parts.into_iter().try_for_each(|part| collector.merge(part?))?;
        wave = following?;
    }
    Ok(())
}

struct Lines<'a> {
    name: &'a Path,
    block: &'a Block,
    splitter: Splitter<'a>,
    dialect: Dialect,
    constants: &'a [String],
    piece: usize,
}

impl Lines<'_> {
    #[cold]
    fn fit_width(&mut self, width: usize) -> Result<()> {
        let cells = &mut self.splitter.cells;
        if cells.iter().all(|cell| cell.is_empty()) {
            cells.resize(width, "".into());
        }
        match cells.get(width..) {
            Some(extra) if extra.iter().all(|cell| cell.is_empty()) => {
                cells.truncate(width);
                cells.extend(self.constants.iter().map(Into::into));
                Ok(())
            }
            _ => {
                let (found, separator) = (counted(cells.len(), "cell"), self.dialect.separator.name());
                Err(Error::Data(
                    format!("{}: {found}, but the table has {width}, separated by {separator}", self.place()).into(),
                ))
            }
        }
    }
}

impl Rows for Lines<'_> {
    #[inline(always)]
    fn advance(&mut self) -> Result<bool> {
        loop {
            match self.splitter.advance() {
                Err(OpenQuote) => {
                    return Err(Error::Data(format!("{}: a quote is opened and not closed", self.place()).into()));
                }
                Ok(false) => return Ok(false),
                Ok(true)
                    if self.splitter.is_blank() && (!self.dialect.keeps_empty_rows || self.record().is_empty()) => {}
                Ok(true) => match self.dialect.width {
                    Some(width) if width != self.width() || !self.constants.is_empty() => {
                        return self.fit_width(width).map(|()| true);
                    }
                    _ => return Ok(true),
                },
            }
        }
    }

    #[inline(always)]
    fn width(&self) -> usize {
        self.splitter.cells.len()
    }

    #[inline(always)]
    fn text(&self, column: usize) -> &str {
        &self.splitter.cells[column]
    }

    #[inline(always)]
    fn number(&self, column: usize) -> Result<Option<f64>, String> {
        numbers::parse(self.text(column), self.dialect.decimal)
    }

    fn piece(&self) -> usize {
        self.piece
    }

    fn record(&self) -> &str {
        self.splitter.record()
    }

    #[inline(always)]
    fn mark(&self) -> usize {
        self.splitter.start
    }

    fn place_of(&self, mark: usize) -> String {
        format!("{}, line {}", self.name.display(), self.block.line_at(mark))
    }
}
