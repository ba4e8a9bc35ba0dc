//! What every kind of table offers its readers: an outline, and a cursor over some rows.

use crate::base::error::{Error, Result, counted, quoted};
use crate::base::ids::IdType;

/// Records looked at to tell how a table is laid out.
pub const SAMPLE_ROWS: usize = 1000;

/// A cursor over some rows of a table.
pub trait Rows {
    /// Moves to the next row; false after the last.
    fn advance(&mut self) -> Result<bool>;

    /// The number of cells in this row.
    fn width(&self) -> usize;

    /// A cell as text, which is empty for a missing one.
    fn text(&self, column: usize) -> &str;

    /// A cell as a number; `None` if it is missing.
    fn number(&self, column: usize) -> Result<Option<f64>, String>;

    /// This row as its file spells it; empty for Arrow.
    fn record(&self) -> &str;

    /// Which piece of the table, from 0, these rows are.
    fn piece(&self) -> usize;

    /// Where this row is. It costs nothing until [`Self::place_of`] spells it.
    fn mark(&self) -> usize;

    /// The file and line of a row.
    fn place_of(&self, mark: usize) -> String;

    fn place(&self) -> String {
        self.place_of(self.mark())
    }
}

/// Builds something from a table. Blocks are parsed at once, then merged in order.
pub trait Collector: Send + Sync {
    type Part: Send;

    fn parse(&self, rows: &mut impl Rows) -> Result<Self::Part>;

    fn merge(&mut self, part: Self::Part) -> Result<()>;
}

/// What is known of a table before it is read.
#[derive(Clone, Default)]
pub struct Outline {
    pub name: String,
    pub header: Option<Vec<String>>,
    pub width: usize,
    /// The first rows, each of the full width.
    pub sample: Vec<Vec<String>>,
    /// Each column's type as an id; empty for text files.
    pub id_types: Vec<IdType>,
    /// How the file is laid out, for the notice.
    pub layout: String,
}

impl Outline {
    pub fn column(&self, column: usize) -> impl Iterator<Item = &str> + Clone {
        self.sample.iter().map(move |row| row[column].as_str())
    }

    /// A column's name in the header; empty if it has none.
    pub fn key(&self, column: usize) -> &str {
        self.header.as_ref().and_then(|header| header.get(column)).map_or("", String::as_str)
    }

    /// The name, if no other column has it and it is not a number; otherwise the position from 1.
    pub fn name_or_position(&self, column: usize) -> String {
        let name = self.key(column);
        let is_unique = self.header.iter().flatten().filter(|other| *other == name).count() == 1;
        if is_unique && !name.is_empty() && name.parse::<usize>().is_err() {
            name.into()
        } else {
            (column + 1).to_string()
        }
    }

    pub fn list_columns(&self) -> String {
        let names: Vec<String> = self.header.iter().flatten().take(40).map(|name| quoted(name)).collect();
        if names.is_empty() {
            format!("it has {} and no header", counted(self.width, "column"))
        } else {
            format!("its columns are {}", names.join(", "))
        }
    }

    /// A column as messages name it.
    pub fn label(&self, column: usize) -> String {
        match self.header.as_ref().and_then(|header| header.get(column)).filter(|name| !name.is_empty()) {
            Some(name) => format!("column {}", quoted(name)),
            None => format!("column {}", column + 1),
        }
    }

    #[cold]
    pub fn error(&self, rows: &impl Rows, column: usize, problem: impl std::fmt::Display) -> Error {
        Error::Data(format!("{}, {}: {problem}", rows.place(), self.label(column)).into())
    }
}
