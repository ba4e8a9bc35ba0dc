//! Reads ratings from any input.

use std::path::PathBuf;

use super::columns::{self, Roles};
use super::dialect::Sample;
use super::options::{Format, ReadOptions};
use super::source::{Content, Input, Source, open_all};
use super::table::Table;
use super::triples::{self, Purpose, Tally};
use super::{dense, market};
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::limits::{MAX_ROWS, ensure_memory};
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::data::{Mapping, Ratings, Schema, Times};
use crate::matrix::{Cell, memory};

impl Ratings {
    /// Reads one or more inputs as one data set. Rows with no rating or no user are left out.
    pub fn read(
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        read_ratings(inputs, options, Purpose::Learn, None, runtime)
    }

    /// Reads only the users and items, one pair per row, to predict them.
    pub fn read_pairs(
        inputs: impl IntoIterator<Item: Into<Input>>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<Self> {
        read_ratings(inputs, options, Purpose::Predict, None, runtime)
    }

    /// Reads lists with the columns `user`, `rank` and `item`, in that order if they have other names. Each row's value
    /// is its rank.
    pub fn read_lists(input: impl Into<Input>, options: &ReadOptions, runtime: &Runtime) -> Result<Self> {
        let options = &ReadOptions { encoding: options.encoding.clone(), ..ReadOptions::default() };
        let read = |source: Source| {
            let mut table = open_table(source, options, None)?;
            let named = ["user", "item", "rank"].map(|name| columns::find(&table.outline, "", name).ok());
            let [user, item, rank] = match (named, table.outline.width) {
                ([Some(user), Some(item), Some(rank)], _) => [user, item, rank],
                (_, 3..) => [0, 2, 1],
                _ => fail!(Data, "{} must have the columns user, rank and item", table.outline.name),
            };
            let roles = Roles { user, item, value: Some(rank), ..Roles::default() };
            Ok(triples::collect(&mut table, roles, options, None, Purpose::Learn, &runtime.cancel)?.0)
        };
        let mut sources = open_all([input], options);
        runtime
            .install(|| sources.try_fold(Self::default(), |mut all, source| all.append(read(source?)?).map(|()| all)))
    }

    pub(crate) fn append(&mut self, other: Self) -> Result<()> {
        if self.is_empty() || other.is_empty() {
            *self = if self.is_empty() { other } else { std::mem::take(self) };
            return Ok(());
        }
        if self.bare != other.bare {
            fail!(Data, "some of the files have a rating column and some have none; choose the columns with {Columns}");
        }
        let mapping = Mapping::absorb(&other.ids, &mut self.ids);
        self.reserve(other.len())?;
        self.cells.extend(other.cells.iter().map(|&cell| mapping.cell(cell)));
        self.times = match (std::mem::take(&mut self.times), other.times) {
            (Times::Seconds(mut first), Times::Seconds(second)) => {
                first.extend(second);
                Times::Seconds(first)
            }
            (Times::Absent, Times::Absent) => Times::Absent,
            (Times::Unreadable(why), _) | (_, Times::Unreadable(why)) => Times::Unreadable(why),
            _ => Times::Unreadable(message!(
                "only some of the files have a time column; choose the columns with {Columns}"
            )),
        };
        self.origin.append(other.origin);
        Ok(())
    }

    /// Makes room for more rows, within the limits.
    pub(super) fn reserve(&mut self, more: usize) -> Result<()> {
        if self.len() + more > MAX_ROWS {
            fail!(TooLarge, "the data has more than the limit of {}", counted(MAX_ROWS, "row"));
        }
        if self.len() + more > self.cells.capacity() {
            let growth = more.max(self.len() / 2);
            ensure_memory((growth * size_of::<Cell>()) as u128, "reading more of the data")?;
            memory::make_room(&mut self.cells, growth);
        }
        Ok(())
    }
}

/// Reads the inputs as the `known` table was read, wherever they and `options` leave that open.
pub fn read_ratings(
    inputs: impl IntoIterator<Item: Into<Input>>,
    options: &ReadOptions,
    purpose: Purpose,
    known: Option<&Schema>,
    runtime: &Runtime,
) -> Result<Ratings> {
    read(open_all(inputs, options), options, purpose, known, runtime)
}

pub(super) fn read(
    sources: impl Iterator<Item = Result<Source>> + Send,
    options: &ReadOptions,
    purpose: Purpose,
    known: Option<&Schema>,
    runtime: &Runtime,
) -> Result<Ratings> {
    let lists = [&options.categories, &options.numbers, &options.lists, &options.ignore];
    if options.target.is_some() || options.weight.is_some() || lists.iter().any(|list| !list.is_empty()) {
        fail!(
            Usage,
            "{Target}, {Weight}, {Categories}, {Numbers}, {Lists} and {Ignore} apply only to tables of features, and this reads ratings"
        );
    }
    runtime.install(|| {
        let (mut sources, mut all) = (sources.peekable(), Ratings::default());
        while let Some(source) = sources.next() {
            let mut input = Reading::new(source?, options, purpose, known.or(all.origin.schema.as_ref()), runtime)?;
            while let Some(part) = sources
                .next_if(|next| input.folder.is_some() && next.as_ref().is_ok_and(|next| next.folder == input.folder))
            {
                let known = input.ratings.origin.schema.as_ref().filter(|_| !input.ratings.is_empty()).or(known);
                input.add(Reading::new(part?, options, purpose, known, runtime)?)?;
            }
            all.append(input.finish(options, purpose, runtime)?)?;
        }
        Ok(all)
    })
}

/// A table of ratings with its header found. `known` gives names that the header may have.
pub(super) fn open_table(source: Source, options: &ReadOptions, known: Option<&Schema>) -> Result<Table> {
    let names = [&options.columns[..], known.map_or(&[], |known| &known.columns)].concat();
    source.into_table(|text| {
        let sample = Sample::sniff(text);
        let start = columns::start(&sample, &names);
        (sample, start)
    })
}

/// One input: a file, or the parts of a folder so far.
pub(crate) struct Reading {
    pub name: String,
    folder: Option<PathBuf>,
    pub ratings: Ratings,
    /// How it is laid out, for the notice.
    pub layout: String,
    pub tally: Tally,
}

impl Reading {
    pub(super) fn new(
        source: Source,
        options: &ReadOptions,
        purpose: Purpose,
        known: Option<&Schema>,
        runtime: &Runtime,
    ) -> Result<Self> {
        let (name, format, folder, access) = (source.name(), source.format(), source.folder.clone(), source.access);
        if matches!(format, Format::Matrix | Format::Mtx) && !options.columns.is_empty() {
            fail!(Usage, "{Columns} does not apply to the {format} format");
        }
        let ((mut ratings, tally), layout) = match source.content {
            Content::Text(text, Format::Matrix) => {
                dense::read(text, options, runtime).map(|(ratings, layout)| ((ratings, Tally::default()), layout))?
            }
            Content::Text(text, Format::Mtx) => market::read(text, options, runtime)?,
            Content::Text(_, Format::Libsvm | Format::Libffm) => {
                fail!(Data, "{name} is in the {format} format, which holds features, not ratings")
            }
            _ => match open_table(source, options, known)? {
                table if table.outline.sample.is_empty() && folder.is_some() => Default::default(),
                mut table => {
                    let roles = Roles::assign(&table.outline, options, known)?;
                    let layout = format!("{}; {}", table.outline.layout, roles.describe(&table.outline));
                    (triples::collect(&mut table, roles, options, known, purpose, &runtime.cancel)?, layout)
                }
            },
        };
        (ratings.origin.files, ratings.origin.access) = (vec![(name.clone(), ratings.len())], access);
        Ok(Self {
            name: folder.as_ref().map_or(name, |folder| folder.display().to_string()),
            folder,
            ratings,
            layout,
            tally,
        })
    }

    fn add(&mut self, part: Self) -> Result<()> {
        if self.layout.is_empty() {
            self.layout = part.layout;
        }
        self.tally.add(part.tally);
        self.ratings.append(part.ratings)
    }

    /// Checks that the input was read as it was meant, and says how.
    fn finish(self, options: &ReadOptions, purpose: Purpose, runtime: &Runtime) -> Result<Ratings> {
        let Self { name, ratings, layout, mut tally, .. } = self;
        match purpose {
            Purpose::Predict => tally = Tally::default(),
            _ => check_reading(&name, &layout, ratings.len(), &tally, options, runtime)?,
        }
        let sizes = [(ratings.len(), "row"), (ratings.users().len(), "user"), (ratings.items().len(), "item")];
        let sizes = sizes.map(|(count, noun)| counted(count, noun)).join(", ");
        let left_out = tally.describe(&ratings.origin.schema.clone().unwrap_or_default());
        runtime.notice(format!("read {name}: {sizes} ({layout}{left_out})"));
        Ok(ratings)
    }
}

/// Checks that an input, which gave so many `rows`, was read as it was meant.
pub fn check_reading(
    name: &str,
    layout: &str,
    rows: usize,
    tally: &Tally,
    options: &ReadOptions,
    runtime: &Runtime,
) -> Result<()> {
    if tally.guests > rows {
        fail!(
            Data,
            "{name}: the user is empty in {} of {} ({layout}); name another column with {Columns}, or remove those rows",
            tally.guests,
            counted(tally.guests + rows, "row")
        );
    }
    if rows == 0 {
        fail!(Data, "{name} has no rows{}", if tally.unrated > 0 { " with a rating" } else { "" });
    }
    let is_met = |wanted: &str| tally.events.keys().any(|name| name.eq_ignore_ascii_case(wanted));
    let unmet: Vec<String> =
        options.events.iter().filter(|event| !is_met(&event.name)).map(|event| quoted(&event.name)).collect();
    if !unmet.is_empty() {
        runtime.notice(message!("{Events} names {}, which {name} does not have", unmet.join(" and ")));
    }
    Ok(())
}
