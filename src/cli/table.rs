//! Results: aligned columns on a terminal, and otherwise a file or CSV in a pipe.

use std::io::{self, IsTerminal, Write};
use std::path::Path;

use unicode_width::UnicodeWidthStr;

use super::console::{figure, printable};
use crate::base::access::Access;
use crate::io::cells::Field;
pub use crate::io::cells::Value;
use crate::io::writer::TableWriter;
use crate::{Error, IdType, Result};

/// Rows that are held back to find the widths of the columns.
const PAGE: usize = 1000;

pub enum Table {
    Written(Box<TableWriter>),
    Aligned(Page),
}

#[derive(Default)]
pub struct Page {
    rows: Vec<Vec<String>>,
    /// Each column's width, and whether it holds numbers.
    columns: Vec<(usize, bool)>,
}

impl Table {
    /// Writes to `path`, or else to standard output.
    pub fn new(path: Option<&Path>, fields: &[Field], access: Access) -> Result<Self> {
        if path.is_none_or(|path| path == Path::new("-")) && io::stdout().is_terminal() {
            return Self::aligned(&fields.iter().map(|field| field.0).collect::<Vec<_>>());
        }
        Ok(Self::Written(TableWriter::create(path, fields, access)?.into()))
    }

    /// On standard output, where columns have no types.
    pub fn shown(header: &[&str]) -> Result<Self> {
        Self::new(None, &header.iter().map(|&name| (name, IdType::Text)).collect::<Vec<_>>(), Access::Everyone)
    }

    /// Aligned wherever it goes, for reports that only people read.
    pub fn aligned(header: &[&str]) -> Result<Self> {
        let mut table = Self::Aligned(Page::default());
        table.row(&header.iter().map(|name| Value::Text(name)).collect::<Vec<_>>())?;
        Ok(table)
    }

    #[inline]
    pub fn row(&mut self, values: &[Value]) -> Result<()> {
        match self {
            Self::Written(writer) => writer.row(values),
            Self::Aligned(page) => page.add(values),
        }
    }

    /// Adds so many rows, on all threads.
    pub fn rows<'a, const N: usize>(
        &mut self,
        count: usize,
        row: impl Fn(usize) -> [Value<'a>; N] + Sync,
    ) -> Result<()> {
        match self {
            Self::Written(writer) => writer.rows(count, row),
            Self::Aligned(page) => (0..count).try_for_each(|at| page.add(&row(at))),
        }
    }

    pub fn finish(self) -> Result<()> {
        match self {
            Self::Written(writer) => writer.finish(),
            Self::Aligned(mut page) => page.print(),
        }
    }
}

impl Page {
    fn add(&mut self, values: &[Value]) -> Result<()> {
        self.columns.resize(values.len(), (0, false));
        let spell = |(value, (width, numeric)): (&Value, &mut (usize, bool))| {
            let cell = match *value {
                Value::Text(text) => printable(text).into_owned(),
                Value::Count(count) => count.to_string(),
                Value::Number(number) => figure(number.into()),
                Value::Exact(number) => figure(number),
            };
            (*width, *numeric) = (cell.width().max(*width), *numeric || !matches!(value, Value::Text(_)));
            cell
        };
        self.rows.push(values.iter().zip(&mut self.columns).map(spell).collect());
        if self.rows.len() < PAGE { Ok(()) } else { self.print() }
    }

    fn print(&mut self) -> Result<()> {
        let mut text = String::new();
        for row in self.rows.drain(..) {
            let pad = |(cell, &(width, numeric)): (String, &(usize, bool))| {
                let padding = " ".repeat(width - cell.width());
                if numeric { padding + &cell } else { cell + &padding }
            };
            text.push_str(row.into_iter().zip(&self.columns).map(pad).collect::<Vec<_>>().join("  ").trim_end());
            text.push('\n');
        }
        io::stdout().write_all(text.as_bytes()).map_err(Error::io(Path::new("standard output")))
    }
}
