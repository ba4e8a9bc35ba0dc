//! Splits files into a training file and a test file, copying each row whole.

use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::cells::{Field, Value};
use super::clock::Clock;
use super::columns::Roles;
use super::options::{Format, ReadOptions};
use super::output::OutputFile;
use super::rows::{Collector, Outline, Rows};
use super::source::{Content, Input, Source, open_all};
use super::table::Table;
use super::triples::{self, Purpose};
use super::writer::{RowBuffer, Syntax, TableWriter};
use super::{examples, libsvm, ratings};
use crate::base::access::Access;
use crate::base::error::{Error, Result, fail};
use crate::base::ids::IdType;
use crate::base::numbers::is_number;
use crate::base::runtime::Runtime;
use crate::data::{DateOrder, Ratings, Split, Times, held_rows};

/// Writes the training rows and the test rows to `outputs`, and returns how many each has.
pub fn split_files(
    inputs: impl IntoIterator<Item: Into<Input>>,
    options: &ReadOptions,
    split: Split,
    outputs: [&Path; 2],
    runtime: &Runtime,
) -> Result<[usize; 2]> {
    let sources = open_all(inputs, options);
    runtime.install(|| {
        let mut sources = sources.peekable();
        let is_matrix =
            matches!(sources.peek(), Some(Ok(first)) if matches!(first.format(), Format::Matrix | Format::Mtx));
        let (writers, counts) = if is_matrix {
            let ratings = ratings::read(sources, options, Purpose::Learn, None, runtime)?;
            let (train, test) = ratings.split(split, runtime)?;
            ([write_ratings(&train, outputs[0])?, write_ratings(&test, outputs[1])?], [train.len(), test.len()])
        } else {
            let mut held = Held::read(sources, options, runtime)?;
            let in_test = held.choose(split, options, runtime)?;
            let tests = in_test.iter().filter(|&&test| test).count();
            (held.copy(outputs, &in_test, runtime)?, [in_test.len() - tests, tests])
        };
        // Neither file takes its place until both are written.
        let files = writers.into_iter().map(TableWriter::close).collect::<Result<Vec<_>>>()?;
        files.into_iter().flatten().try_for_each(OutputFile::commit).map(|()| counts)
    })
}

/// Writes ratings under a header, and returns the table unfinished.
pub fn write_ratings(ratings: &Ratings, path: &Path) -> Result<TableWriter> {
    let mut fields = vec![("user", IdType::Text), ("item", IdType::Text)];
    fields.extend(
        ratings.has_values().then_some((if ratings.origin.counts { "count" } else { "rating" }, IdType::Float)),
    );
    fields.extend(ratings.times().map(|_| ("time", IdType::Float)));
    let (mut table, mut row) = (TableWriter::create(Some(path), &fields, ratings.origin.access)?, Vec::new());
    for index in 0..ratings.len() {
        let (user, item, value) = ratings.row(index);
        row.clear();
        row.extend([Value::Text(user), Value::Text(item)]);
        row.extend(ratings.has_values().then_some(Value::Number(value)));
        row.extend(ratings.times().map(|times| Value::Exact(times[index])));
        table.row(&row)?;
    }
    Ok(table)
}

/// The inputs, in memory.
struct Held {
    tables: Vec<HeldTable>,
    /// For libsvm and libffm, whose lines are copied as they are.
    are_lines: bool,
    access: Access,
}

struct HeldTable {
    table: Table,
    /// `None` for features.
    roles: Option<Roles>,
    /// How many rows come before each piece, and last how many there are.
    starts: Vec<usize>,
}

impl Held {
    fn read(sources: impl Iterator<Item = Result<Source>>, options: &ReadOptions, runtime: &Runtime) -> Result<Self> {
        let (mut tables, mut are_lines, mut access) = (Vec::new(), false, Access::Everyone);
        for source in sources {
            let source = source?;
            (are_lines, access) =
                (matches!(source.format(), Format::Libsvm | Format::Libffm), access.and(source.access));
            let mut table = match source.content {
                Content::Text(text, _) if are_lines => libsvm::table(text),
                _ if options.target.is_some() => examples::open_table(source, options, None)?,
                _ => ratings::open_table(source, options, None)?,
            };
            let roles =
                match (!are_lines && options.target.is_none()).then(|| Roles::assign(&table.outline, options, None)) {
                    Some(Err(Error::Data(_))) | None => None,
                    Some(roles) => Some(roles?),
                };
            let mut starts = Starts(vec![0]);
            table.hold()?;
            table.collect(&mut starts, &runtime.cancel)?;
            let Outline { name, layout, .. } = &table.outline;
            let how = roles.map_or("no users and items, so each row is on its own".into(), |roles| {
                format!("{layout}; {}", roles.describe(&table.outline))
            });
            runtime.notice(format!("read {name} ({how})"));
            tables.push(HeldTable { table, roles, starts: starts.0 });
        }
        tables.retain(|held| held.rows() > 0);
        if tables.is_empty() {
            fail!(Data, "the data has no rows");
        }
        Ok(Self { tables, are_lines, access })
    }

    /// Whether each row is in the test set.
    fn choose(&mut self, split: Split, options: &ReadOptions, runtime: &Runtime) -> Result<Vec<bool>> {
        let (rows, mut ratings) = (self.tables.iter().map(HeldTable::rows).sum(), Ratings::default());
        if self.tables.iter().all(|held| held.roles.is_some()) {
            for HeldTable { table, roles, .. } in &mut self.tables {
                let (known, roles) = (ratings.origin.schema.as_ref(), roles.unwrap_or_default());
                ratings.append(triples::collect(table, roles, options, known, Purpose::Split, &runtime.cancel)?.0)?;
            }
            return held_rows(split, rows, Some(&ratings), &ratings.times);
        }
        let mut seconds = Vec::new();
        for HeldTable { table, .. } in self.tables.iter_mut().filter(|_| matches!(split, Split::Time { .. })) {
            let Some(column) = Roles::time_alone(&table.outline)? else {
                return held_rows(split, rows, None, &Times::Absent);
            };
            let mut times =
                TimeColumn { outline: &table.outline.clone(), column, order: options.dates, clock: Clock::default() };
            table.collect(&mut times, &runtime.cancel)?;
            seconds.extend(times.clock.finish(times.outline, column, options.dates).0.require("a split by time")?);
        }
        held_rows(split, rows, None, &Times::Seconds(seconds))
    }

    /// Writes the training rows and the test rows, and returns their files unfinished.
    fn copy(&mut self, paths: [&Path; 2], mut in_test: &[bool], runtime: &Runtime) -> Result<[TableWriter; 2]> {
        let names = self.tables[0].names();
        let fields: Vec<Field> =
            names.iter().enumerate().map(|(at, name)| (name.as_str(), self.tables[0].type_of(at))).collect();
        let has_header = self.tables[0].table.outline.header.is_some() || self.tables[0].roles.is_some();
        let create = |path: &Path| {
            if self.are_lines && !matches!(Syntax::of(path).0, Syntax::Delimited(_)) {
                fail!(
                    Usage,
                    "libsvm and libffm rows are copied as text; choose another extension for {}",
                    path.display()
                );
            }
            TableWriter::create(Some(path), if has_header { &fields } else { &[] }, self.access)
        };
        let mut writers = [create(paths[0])?, create(paths[1])?];
        let layouts = self.tables.iter().map(|held| held.positions(&self.tables[0])).collect::<Result<Vec<_>>>()?;
        let are_batches = self.tables.iter().all(|held| held.table.batches().is_some());
        for (held, positions) in self.tables.iter_mut().zip(layouts) {
            let (in_test, mut outputs) = (in_test.split_off(..held.rows()).unwrap_or_default(), [None, None]);
            for (writer, test) in writers.iter_mut().zip([false, true]) {
                let syntax = writer.syntax();
                if are_batches && syntax == Syntax::Parquet {
                    let mut wanted = in_test.iter().map(|&held| held == test);
                    let mut batches = held.table.batches().into_iter().flatten();
                    batches.try_for_each(|batch| writer.append_batch(&batch.filtered(&mut wanted)))?;
                } else {
                    let verbatim = self.are_lines || held.table.is_plain_json() && syntax == Syntax::JsonLines;
                    outputs[usize::from(test)] = Some(Output { writer: Mutex::new(writer), syntax, verbatim });
                }
            }
            let outline = &held.table.outline.clone();
            let mut copier = Copier { outline, outputs, fields: &fields, positions, starts: &held.starts, in_test };
            held.table.collect(&mut copier, &runtime.cancel)?;
        }
        Ok(writers)
    }
}

impl HeldTable {
    fn rows(&self) -> usize {
        self.starts[self.starts.len() - 1]
    }

    /// The header, or else one that names the roles.
    fn names(&self) -> Vec<String> {
        let name =
            |at| self.roles.and_then(|roles| roles.name(at)).map_or_else(|| format!("column_{}", at + 1), String::from);
        self.table.outline.header.clone().unwrap_or_else(|| (0..self.table.outline.width).map(name).collect())
    }

    /// Cells of text stay text, apart from the ratings.
    fn type_of(&self, column: usize) -> IdType {
        let are_values = self.roles.is_some_and(|roles| roles.value == Some(column))
            && self.table.outline.column(column).all(|cell| cell.is_empty() || is_number(cell));
        if are_values { IdType::Float } else { IdType::Text }
    }

    /// Where this table has each column of the `first`: by role, or else by name.
    fn positions(&self, first: &Self) -> Result<Vec<usize>> {
        let (names, wanted) = (self.names(), first.names());
        let position = |(at, name): (usize, &String)| {
            let role = first.roles.and_then(|roles| roles.all().iter().position(|&column| column == Some(at)));
            let by_role = role.and_then(|role| self.roles?.all()[role]);
            if names == wanted { Some(at) } else { by_role.or_else(|| names.iter().position(|other| other == name)) }
        };
        match wanted.iter().enumerate().map(position).collect() {
            Some(positions) if names.len() == wanted.len() => Ok(positions),
            _ => fail!(
                Data,
                "{} has other columns than {}; split them one at a time",
                self.table.outline.name,
                first.table.outline.name
            ),
        }
    }
}

struct Starts(Vec<usize>);

impl Collector for Starts {
    type Part = usize;

    fn parse(&self, rows: &mut impl Rows) -> Result<usize> {
        let mut count = 0;
        while rows.advance()? {
            count += 1;
        }
        Ok(count)
    }

    fn merge(&mut self, count: usize) -> Result<()> {
        self.0.push(self.0[self.0.len() - 1] + count);
        Ok(())
    }
}

struct TimeColumn<'a> {
    outline: &'a Outline,
    column: usize,
    order: Option<DateOrder>,
    clock: Clock,
}

impl Collector for TimeColumn<'_> {
    type Part = Clock;

    fn parse(&self, rows: &mut impl Rows) -> Result<Clock> {
        let mut clock = Clock::default();
        while rows.advance()? {
            clock.read(rows, self.column, self.order, self.outline);
        }
        Ok(clock)
    }

    fn merge(&mut self, clock: Clock) -> Result<()> {
        self.clock.append(clock);
        Ok(())
    }
}

struct Copier<'a> {
    outline: &'a Outline,
    /// For the training rows and the test rows, unless those are written already.
    outputs: [Option<Output<'a>>; 2],
    fields: &'a [Field<'a>],
    positions: Vec<usize>,
    starts: &'a [usize],
    in_test: &'a [bool],
}

struct Output<'a> {
    /// Only merging writes, so nobody ever waits for it.
    writer: Mutex<&'a mut TableWriter>,
    syntax: Syntax,
    /// Whether a row is copied as its line, and not cell by cell.
    verbatim: bool,
}

impl Copier<'_> {
    /// For a syntax with types.
    fn typed_cell<'r>(&self, rows: &'r impl Rows, column: usize, kind: IdType) -> Result<Value<'r>> {
        if kind == IdType::Text {
            return Ok(Value::Text(rows.text(column)));
        }
        let number = rows.number(column).map_err(|problem| self.outline.error(rows, column, problem))?;
        Ok(number.filter(|number| number.is_finite()).map_or(Value::Text(""), Value::Exact))
    }
}

impl Collector for Copier<'_> {
    type Part = [Option<RowBuffer>; 2];

    fn parse(&self, rows: &mut impl Rows) -> Result<Self::Part> {
        let mut buffers =
            self.outputs.each_ref().map(|output| Some(RowBuffer::new(output.as_ref()?.syntax, self.fields)));
        for &test in &self.in_test[self.starts[rows.piece()]..self.starts[rows.piece() + 1]] {
            rows.advance()?;
            let Some((output, buffer)) =
                self.outputs[usize::from(test)].as_ref().zip(buffers[usize::from(test)].as_mut())
            else {
                continue;
            };
            if output.verbatim {
                buffer.line(rows.record());
            } else if let Syntax::Delimited(_) = output.syntax {
                buffer.row(self.positions.iter().map(|&column| Value::Text(rows.text(column))));
            } else {
                let cells =
                    self.positions.iter().zip(self.fields).map(|(&at, field)| self.typed_cell(rows, at, field.1));
                buffer.row(cells.collect::<Result<Vec<_>>>()?);
            }
        }
        Ok(buffers)
    }

    fn merge(&mut self, buffers: Self::Part) -> Result<()> {
        let mut filled = self.outputs.iter_mut().flatten().zip(buffers.into_iter().flatten());
        filled
            .try_for_each(|(output, rows)| output.writer.get_mut().unwrap_or_else(PoisonError::into_inner).append(rows))
    }
}
