//! Reads examples for feature models, and tells them from ratings.

use super::columns::{self, find, is_index, plain};
use super::dialect::Sample;
use super::libsvm::Libsvm;
use super::options::{Format, ReadOptions};
use super::ratings;
use super::records::Separator;
use super::rows::{Collector, Outline, Rows};
use super::source::{Content, Input, Source, open_all};
use super::table::{Start, Table};
use super::triples::Purpose;
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::ids::{Newcomers, Provisional};
use crate::base::numbers::{decimal_mark, is_missing};
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::data::{Column, Examples, Features, Ratings, Role, check_value};

/// Training data of either kind.
#[derive(Clone, Debug)]
pub enum Data {
    /// For matrix factorization.
    Ratings(Ratings),
    /// For feature models.
    Examples(Examples),
}

impl Data {
    /// Reads examples if there is a target column or the first input is libsvm or libffm, and ratings otherwise.
    pub fn read(
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        let mut sources = open_all(inputs, options).peekable();
        if options.target.is_some()
            || matches!(sources.peek(), Some(Ok(source)) if matches!(source.format(), Format::Libsvm | Format::Libffm))
        {
            read(sources, options, None, runtime).map(Self::Examples)
        } else {
            ratings::read(sources, options, Purpose::Learn, None, runtime).map(Self::Ratings)
        }
    }

    /// With any tables of the users and the items. See [`Ratings::read_tables`].
    pub fn with_tables(
        self,
        users: Option<Input>,
        items: Option<Input>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        match self {
            Self::Ratings(ratings) => {
                let tables = ratings.read_tables(users, items, options, runtime)?;
                Ok(Self::Ratings(ratings.with_tables(tables)))
            }
            _ if users.is_none() && items.is_none() => Ok(self),
            _ => fail!(
                Usage,
                "{Items} and {Users} apply to ratings and clicks; a feature model needs their columns in its rows"
            ),
        }
    }

    /// Reads more data of this kind, such as validation rows, as this was read.
    pub fn read_alike(
        &self,
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        match self {
            Self::Examples(_) => Examples::read(inputs, options, runtime).map(Self::Examples),
            Self::Ratings(ratings) => {
                ratings::read_ratings(inputs, options, Purpose::Learn, ratings.origin.schema.as_ref(), runtime)
                    .map(Self::Ratings)
            }
        }
    }
}

impl Examples {
    /// Reads one or more inputs as one set of training examples. Rows with an empty label are left out.
    pub fn read(
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        read(open_all(inputs, options), options, None, runtime)
    }

    /// Reads the columns with these `names`, and the target of `options` if it has one.
    pub(crate) fn read_named(
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        names: &[String],
        runtime: &Runtime,
    ) -> Result<Self> {
        read(open_all(inputs, options), options, Some(names), runtime)
    }
}

fn read(
    sources: impl Iterator<Item = Result<Source>> + Send,
    options: &ReadOptions,
    names: Option<&[String]>,
    runtime: &Runtime,
) -> Result<Examples> {
    if !options.columns.is_empty() || !options.missing.is_empty() || !options.events.is_empty() {
        fail!(
            Usage,
            "{Columns}, {Missing} and {Events} apply to ratings; for a feature table use {Target} and {Ignore}"
        );
    }
    runtime.install(|| {
        let (mut indexed, mut cells) = (None::<(Format, Libsvm)>, None::<Cells>);
        for source in sources {
            let source = source?;
            let table = match source.content {
                Content::Text(text, format @ (Format::Libsvm | Format::Libffm)) => {
                    let (first, rows) = indexed.get_or_insert_with(|| (format, Libsvm::new(format == Format::Libffm)));
                    if *first != format {
                        fail!(Data, "{} is {format}, and the file before it is {first}", text.name.display());
                    }
                    let name = text.name.clone();
                    rows.read(text, &runtime.cancel)?;
                    runtime.notice(format!("read {} ({format})", name.display()));
                    continue;
                }
                Content::Text(text, format @ (Format::Matrix | Format::Mtx)) => {
                    fail!(Data, "{} is in the {format} format, which holds ratings, not features", text.name.display())
                }
                _ => open_table(source, options, names)?,
            };
            let cells = match &mut cells {
                Some(cells) => cells,
                None => cells.insert(Cells::new(&table.outline, options, names)?),
            };
            cells.read(table, runtime)?;
        }
        match (indexed, cells) {
            (Some((_, rows)), None) => Ok(rows.finish()),
            (None, Some(cells)) => cells.finish(),
            _ => fail!(Data, "the inputs must be all tables, all libsvm or all libffm"),
        }
    })
}

/// A feature table with its header found. `names` are the columns that a model was trained on.
pub(super) fn open_table(source: Source, options: &ReadOptions, names: Option<&[String]>) -> Result<Table> {
    source.into_table(|text| {
        // A lone column has no separator, whatever its cells hold.
        let header = text.lines().next().unwrap_or_default().trim_matches('"');
        let is_lone = names.is_some_and(|names| names == [header]);
        let sample = if is_lone { Sample::split(text, Separator::Tab) } else { Sample::sniff(text) };
        let start = start(&sample, options.target.iter().chain(names.unwrap_or_default()));
        (sample, start)
    })
}

/// The header is the first record with one of the `known` names. Positions say nothing about it.
fn start<'a>(sample: &Sample, known: impl Iterator<Item = &'a String>) -> Start {
    let known: Vec<String> = known
        .filter(|name| name.parse::<usize>().is_err())
        .map(|name| plain(name))
        .filter(|name| !name.is_empty())
        .collect();
    let names =
        |cells: &[String]| cells.len() + 1 >= sample.width && cells.iter().any(|cell| known.contains(&plain(cell)));
    sample
        .records
        .iter()
        .take(30)
        .position(|record| names(&record.cells))
        .map_or_else(|| columns::start(sample, &[]), Start::Header)
}

/// The columns so far: the features, then the weight and the label if there are such.
struct Cells {
    columns: Vec<Column>,
    weighted: bool,
    labelled: bool,
    /// The table being read, and where each column is in it.
    outline: Outline,
    positions: Vec<usize>,
    unlabelled: usize,
    /// The rows up to the last that is not empty.
    filled: usize,
}

impl Cells {
    fn new(outline: &Outline, options: &ReadOptions, names: Option<&[String]>) -> Result<Self> {
        let listed = |flag: &str, names: &[String]| {
            names.iter().map(|name| find(outline, flag, name)).collect::<Result<Vec<_>>>()
        };
        let target = options.target.as_ref().map(|name| find(outline, &message!("{Target}"), name)).transpose()?;
        let weight = options
            .weight
            .as_ref()
            .filter(|_| names.is_none())
            .map(|name| find(outline, &message!("{Weight}"), name))
            .transpose()?;
        let name = |column: usize| outline.name_or_position(column);
        let new =
            |name, role| Column { name, role, decimal: options.decimal, dates: options.dates, ..Column::default() };
        let mut columns: Vec<Column> = names.unwrap_or_default().iter().map(|name| new(name.clone(), None)).collect();
        if names.is_none() {
            if target.is_none() {
                fail!(Usage, "a feature model needs the label column of {}; name it with {Target}", outline.name);
            }
            let ignored = listed(&message!("{Ignore}"), &options.ignore)?;
            let roles = [
                (Role::Category, listed(&message!("{Categories}"), &options.categories)?),
                (Role::Number, listed(&message!("{Numbers}"), &options.numbers)?),
                (Role::List, listed(&message!("{Lists}"), &options.lists)?),
            ];
            let unnamed_and_empty =
                |column| name(column) == (column + 1).to_string() && outline.column(column).all(str::is_empty);
            let kept = |&column: &usize| {
                ![target, weight].contains(&Some(column))
                    && !ignored.contains(&column)
                    && !is_index(outline, column)
                    && !unnamed_and_empty(column)
            };
            let role = |column| roles.iter().find(|(_, listed)| listed.contains(&column)).map(|(role, _)| *role);
            columns.extend((0..outline.width).filter(kept).map(|column| new(name(column), role(column))));
        }
        if columns.is_empty() {
            fail!(Data, "{} has no feature columns to read", outline.name);
        }
        columns.extend(weight.into_iter().chain(target).map(|column| new(name(column), None)));
        Ok(Self {
            columns,
            weighted: weight.is_some(),
            labelled: target.is_some(),
            outline: Outline::default(),
            positions: Vec::new(),
            unlabelled: 0,
            filled: 0,
        })
    }

    fn read(&mut self, mut table: Table, runtime: &Runtime) -> Result<()> {
        self.outline = table.outline.clone();
        let wanted =
            |column: &Column| find(&self.outline, &format!("the feature {}", quoted(&column.name)), &column.name);
        self.positions = self.columns.iter().map(wanted).collect::<Result<_>>()?;
        let before = self.columns[0].codes.len();
        // Each row is owed a prediction, even one whose features are all missing.
        table.keep_empty_rows(!self.labelled);
        table.collect(self, &runtime.cancel)?;
        if !self.labelled && self.outline.width > self.columns.len() {
            // A real row would have had something in the other columns; these are a sheet's spare rows.
            self.columns.iter_mut().for_each(|column| column.codes.truncate(self.filled.max(before)));
        }
        if self.labelled && ends_with_totals(&self.columns, before) {
            self.columns.iter_mut().for_each(Column::pop);
            runtime.notice(format!("left out the last row of {}, which holds totals", self.outline.name));
        }
        let (Outline { name, layout, .. }, rows) =
            (&self.outline, counted(self.columns[0].codes.len() - before, "row"));
        let left_out = match std::mem::take(&mut self.unlabelled) {
            0 => String::new(),
            count => format!("; left out {} with no label", counted(count, "row")),
        };
        runtime.notice(format!("read {name}: {rows} ({layout}{left_out})"));
        Ok(())
    }

    fn finish(mut self) -> Result<Examples> {
        for column in &mut self.columns {
            column.decimal = column.decimal.or_else(|| decimal_mark(column.values.iter().take(1000)));
        }
        let labels = self.columns.pop_if(|_| self.labelled);
        let weights = self.columns.pop_if(|_| self.weighted);
        let examples = Examples {
            rows: self.columns[0].codes.len(),
            features: Features::Table(self.columns),
            labels,
            weights: None,
        };
        let Some(column) = weights else { return Ok(examples) };
        let numbers: Vec<f32> =
            column.values.iter().map(|cell| column.number(cell).ok().flatten().unwrap_or(f64::NAN) as f32).collect();
        examples.with_weights(column.codes.iter().map(|&code| numbers[code as usize]).collect())
    }
}

/// Whether the last row sums up those from `first` on: it says so, or it has a gap and the sum of their labels.
fn ends_with_totals(columns: &[Column], first: usize) -> bool {
    const WORDS: &str =
        "total totals grandtotal sum summe gesamt gesamtergebnis totale totaal totalgeneral razem итого 合计 合計";
    let Some((labels, features)) = columns.split_last().filter(|(labels, _)| labels.codes.len() > first + 2) else {
        return false;
    };
    let last = |column: &Column| column.codes[column.codes.len() - 1];
    let is_unique = |column: &Column| !column.codes[..column.codes.len() - 1].contains(&last(column));
    let says_so = |column: &Column| {
        WORDS.split(' ').any(|word| word == plain(column.values.name(last(column)))) && is_unique(column)
    };
    let has_gap = |column: &Column| column.values.name(last(column)).is_empty() && is_unique(column);
    let sums_labels = || {
        let numbers: Vec<f64> =
            labels.values.iter().map(|cell| labels.number(cell).ok().flatten().unwrap_or(f64::NAN)).collect();
        let (sum, total) = (
            labels.codes[first..].iter().map(|&code| numbers[code as usize]).sum::<f64>(),
            numbers[last(labels) as usize],
        );
        is_unique(labels) && (sum - 2.0 * total).abs() <= 1e-4 * total.abs()
    };
    features.iter().any(says_so) || features.iter().any(has_gap) && sums_labels()
}

impl Collector for Cells {
    /// The columns, the rows with no label, and the rows up to the last that is not empty.
    type Part = (Vec<(Vec<u32>, Provisional)>, usize, usize);

    fn parse(&self, rows: &mut impl Rows) -> Result<Self::Part> {
        let mut columns: Vec<_> =
            self.columns.iter().map(|column| (Vec::new(), Newcomers::new(&column.values))).collect();
        let (mut unlabelled, mut filled) = (0, 0);
        while rows.advance()? {
            if let Some(&label) = self.positions.last().filter(|_| self.labelled) {
                if is_missing(rows.text(label)) {
                    unlabelled += 1;
                    continue;
                }
                if let Ok(number) = fast_float2::parse(rows.text(label)) {
                    check_value(number).map_err(|problem| self.outline.error(rows, label, problem))?;
                }
            }
            columns
                .iter_mut()
                .zip(&self.positions)
                .for_each(|((codes, values), &position)| codes.push(values.intern(rows.text(position))));
            if (0..rows.width()).any(|column| !rows.text(column).is_empty()) {
                filled = columns[0].0.len();
            }
        }
        Ok((columns.into_iter().map(|(codes, values)| (codes, values.finish())).collect(), unlabelled, filled))
    }

    fn merge(&mut self, (columns, unlabelled, filled): Self::Part) -> Result<()> {
        if filled > 0 {
            self.filled = self.columns[0].codes.len() + filled;
        }
        for (column, (codes, values)) in self.columns.iter_mut().zip(columns) {
            let settled = values.settle(&mut column.values);
            column.codes.extend(codes.into_iter().map(settled));
        }
        self.unlabelled += unlabelled;
        Ok(())
    }
}
