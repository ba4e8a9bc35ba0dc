//! The one rule for which column of a rating table is which.
//!
//! A column takes a role by its name, or when it is the only one whose values fit. Position decides only where there
//! is no header, or where nothing else could be meant. Anything else is refused.

use super::find;
use super::header::is_index;
use super::names::{DOUBTFUL_RATING, Meaning, QUALIFIED, Rank};
use super::values::Values;
use crate::base::error::{Error, Result, fail, quoted};
use crate::base::setting::message;
use crate::data::Schema;
use crate::io::options::ReadOptions;
use crate::io::rows::Outline;

const ROLES: [&str; 5] = ["user", "item", "rating", "time", "event"];

/// The columns to read.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Roles {
    pub user: usize,
    pub item: usize,
    pub value: Option<usize>,
    pub time: Option<usize>,
    pub event: Option<usize>,
}

impl Roles {
    /// The columns that were given, or else those of the `known` table if this one has them, or else by the rule.
    pub fn assign(outline: &Outline, options: &ReadOptions, known: Option<&Schema>) -> Result<Self> {
        let mut open = Open::new(outline);
        let roles = match (&options.columns[..], known.and_then(|known| recall(outline, known))) {
            ([], Some(roles)) => roles,
            ([], None) if outline.header.is_none() => open.by_position(options)?,
            ([], None) => open.by_name_and_values(options)?,
            (given, _) => look_up(outline, given)?,
        };
        if options.events.is_empty() || roles.event.is_some() {
            return Ok(roles);
        }
        open.columns = Open::new(outline).columns;
        open.columns.retain(|column| !roles.all().contains(&Some(column.at)));
        match open.event(options) {
            None => {
                fail!(Usage, "{Events}: {} has no column with those types; name it last in {Columns}", outline.name)
            }
            event => Ok(Self { event, ..roles }),
        }
    }

    /// The time column of a table that need not have users and items.
    pub fn time_alone(outline: &Outline) -> Result<Option<usize>> {
        Open::new(outline).time()
    }

    pub fn all(self) -> [Option<usize>; 5] {
        [Some(self.user), Some(self.item), self.value, self.time, self.event]
    }

    fn from_all([user, item, value, time, event]: [Option<usize>; 5]) -> Option<Self> {
        Some(Self { user: user?, item: item?, value, time, event })
    }

    /// Whether the values are named as counts, or only weigh events.
    pub fn are_counts(self, outline: &Outline) -> bool {
        self.value.map_or(self.event.is_some(), |column| matches!(Meaning::of(outline.key(column)), Meaning::Count(_)))
    }

    /// A name for a column that has none.
    pub fn name(self, column: usize) -> Option<&'static str> {
        self.all().iter().position(|&at| at == Some(column)).map(|role| ROLES[role])
    }

    pub fn describe(self, outline: &Outline) -> String {
        let noun = |role| if role == "rating" && self.are_counts(outline) { "count" } else { role };
        let columns = self.all().into_iter().zip(ROLES);
        let parts = columns.filter_map(|(column, role)| Some(format!("{} = {}", noun(role), outline.label(column?))));
        parts.collect::<Vec<_>>().join(", ")
    }

    /// The columns as a model remembers them: by name where that tells them apart, else by position from 1.
    pub fn remember(self, outline: &Outline) -> Vec<String> {
        let spell = |column: usize| outline.name_or_position(column);
        self.all().map(|column| column.map(spell).unwrap_or_default()).into()
    }
}

/// The roles of an earlier table with the same columns. Some may be absent, as in a file of pairs to predict.
fn recall(outline: &Outline, known: &Schema) -> Option<Roles> {
    let same_shape = known.width == outline.width && known.has_header == outline.header.is_some();
    let column = |role: usize| {
        let name = known.columns.get(role).filter(|name| !name.is_empty())?;
        (same_shape || name.parse::<usize>().is_err()).then(|| find(outline, "", name).ok())?
    };
    let roles = Roles::from_all(std::array::from_fn(column))?;
    // A column that has gone may only have been renamed.
    let is_gone =
        |role: usize| roles.all()[role].is_none() && known.columns.get(role).is_some_and(|name| !name.is_empty());
    let mut open = Open::new(outline);
    open.columns.retain(|column| !roles.all().contains(&Some(column.at)));
    let time = if is_gone(3) || !same_shape && roles.time.is_none() { open.time().ok().flatten() } else { roles.time };
    let value = if is_gone(2) { open.value().ok().flatten() } else { roles.value };
    Some(Roles { value, time, ..roles })
}

fn look_up(outline: &Outline, given: &[String]) -> Result<Roles> {
    let usage = || Error::Usage(message!("{Columns} takes USER,ITEM[,RATING[,TIME[,EVENT]]]").into());
    let mut columns = [None; 5];
    for (role, name) in given.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        let column = find(outline, &message!("{Columns}"), name)?;
        if columns.contains(&Some(column)) {
            fail!(Usage, "{Columns} names {} twice", outline.label(column));
        }
        *columns.get_mut(role).ok_or_else(usage)? = Some(column);
    }
    Roles::from_all(columns).ok_or_else(usage)
}

struct Column<'a> {
    at: usize,
    meaning: Meaning,
    values: Values<'a>,
}

impl Column<'_> {
    fn is_unnamed(&self) -> bool {
        matches!(self.meaning, Meaning::Unknown | Meaning::Event { typed: false })
    }
}

/// The columns that have no role yet.
struct Open<'a> {
    outline: &'a Outline,
    columns: Vec<Column<'a>>,
    /// The roles so far, for suggesting a `--columns`.
    taken: [Option<usize>; 5],
}

impl<'a> Open<'a> {
    fn new(outline: &'a Outline) -> Self {
        let column = |at| Column { at, meaning: Meaning::of(outline.key(at)), values: Values::of(outline, at) };
        let is_padding =
            |column: &Column| outline.key(column.at).is_empty() && column.values.is_empty() && column.at > 1;
        let columns = (0..outline.width).filter(|&at| !is_index(outline, at)).map(column);
        Self { outline, columns: columns.filter(|column| !is_padding(column)).collect(), taken: [None; 5] }
    }

    fn by_position(&mut self, options: &ReadOptions) -> Result<Roles> {
        let times_fourth = self.columns.len() == 4 && self.columns[3].values.are_times();
        if self.columns.len() > 3 && self.columns[0].values.count_rows() && !times_fourth {
            fail!(
                Data,
                "{}: column 1 counts the rows, so it may be an index or the user; say which with {Columns} 2,3,4 or {Columns} 1,2,3",
                self.outline.name
            );
        }
        if self.columns.len() < 2 {
            return Err(self.refusal(1, &[]));
        }
        self.taken[..2].copy_from_slice(&[Some(0), Some(1)]);
        self.columns.drain(..2);
        let event = self.event(options);
        let time = self.columns.iter().find(|column| column.values.are_times()).map(|column| column.at);
        let value = self.columns.iter().map(|column| column.at).find(|&at| Some(at) != time && event.is_none());
        Ok(Roles { user: 0, item: 1, value, time, event })
    }

    fn by_name_and_values(&mut self, options: &ReadOptions) -> Result<Roles> {
        self.refuse_a_matrix()?;
        self.take_best(0, |column| if let Meaning::User(rank) = column.meaning { Some(rank) } else { None })?;
        self.take_best(1, |column| if let Meaning::Item(rank) = column.meaning { Some(rank) } else { None })?;
        self.event(options);
        self.named_value(options)?;
        self.unnamed_ids()?;
        self.time()?;
        if self.taken[2].is_none() && self.taken[4].is_none() {
            self.value()?;
        }
        Roles::from_all(self.taken).ok_or_else(|| self.refusal(0, &[]))
    }

    fn take(&mut self, role: usize, at: usize) -> Option<usize> {
        self.columns.retain(|column| column.at != at);
        self.taken[role] = Some(at);
        Some(at)
    }

    fn those(&self, test: impl Fn(&Column) -> bool) -> Vec<usize> {
        self.columns.iter().filter(|column| test(column)).map(|column| column.at).collect()
    }

    /// Gives the role to the column with the lowest rank, if any has one. A tie is refused.
    fn take_best(&mut self, role: usize, rank: impl Fn(&Column) -> Option<Rank>) -> Result<Option<usize>> {
        let best = self.columns.iter().filter_map(&rank).min();
        match self.those(|column| best.is_some() && rank(column) == best)[..] {
            [] => Ok(None),
            [only] => Ok(self.take(role, only)),
            ref tied => Err(self.refusal(role, tied)),
        }
    }

    fn event(&mut self, options: &ReadOptions) -> Option<usize> {
        let rank = |column: &Column| match column.meaning {
            Meaning::Event { .. } if options.events.iter().any(|event| column.values.contain(&event.name)) => Some(0),
            Meaning::Event { typed } if typed || !column.values.are_numbers() && column.values.could_be_events() => {
                Some(1)
            }
            Meaning::User(_) | Meaning::Item(_) => None,
            _ if !column.values.are_numbers()
                && options.events.iter().any(|event| column.values.contain(&event.name)) =>
            {
                Some(2)
            }
            _ => column.values.are_events().then_some(3),
        };
        let best = self.columns.iter().filter_map(|column| Some((rank(column)?, column.at))).min()?;
        self.take(4, best.1)
    }

    /// Ratings beat counts, except in a log of events of which few are ratings.
    fn named_value(&mut self, options: &ReadOptions) -> Result<Option<usize>> {
        let (has_events, is_narrow) = (self.taken[4].is_some(), self.outline.width <= 5);
        let value = self.take_best(2, |column| match column.meaning {
            Meaning::Rating(_) if has_events && (column.values.are_mostly_missing() || !options.events.is_empty()) => {
                None
            }
            Meaning::Rating(rank) if rank < QUALIFIED => Some(rank),
            _ if !column.values.are_numbers() && !column.values.is_empty() => None,
            Meaning::Rating(rank @ DOUBTFUL_RATING..) => {
                let fits = column.values.are_a_scale() || is_narrow && column.values.could_be_values();
                (fits && !has_events).then_some(30 + rank)
            }
            Meaning::Rating(rank) => Some(if column.values.are_a_scale() { rank } else { 25 + rank }),
            Meaning::Count(rank) => Some(20 + rank),
            _ => None,
        })?;
        if value.is_some_and(|at| matches!(Meaning::of(self.outline.key(at)), Meaning::Rating(_))) {
            self.taken[4] = None;
        }
        Ok(value)
    }

    /// The user or the item, or both, where no name gives them.
    fn unnamed_ids(&mut self) -> Result<()> {
        let roles: Vec<usize> = (0..2).filter(|&role| self.taken[role].is_none()).collect();
        let Some(&first) = roles.first() else { return Ok(()) };
        let is_unknown = |column: &Column| column.is_unnamed() || column.meaning == Meaning::UnknownId;
        let mut fitting = self.those(|column| is_unknown(column) && column.values.could_be_ids());
        if fitting.len() > roles.len() {
            let times = self.those(|column| column.is_unnamed() && column.values.are_times());
            fitting.retain(|at| !times.contains(at));
        }
        if fitting.len() == roles.len() + 1 && self.taken[2].is_none() {
            let scales = self.those(|column| column.is_unnamed() && column.values.are_a_scale());
            let numbers = self.those(|column| column.is_unnamed() && column.values.could_be_values());
            match (&scales[..], fitting[roles.len()]) {
                (&[only], _) => fitting.retain(|&at| at != only),
                (_, last) if numbers.contains(&last) && self.columns.len() <= fitting.len() + 1 => _ = fitting.pop(),
                _ => {}
            }
        }
        if let ([], &[role]) = (&fitting[..], &roles[..]) {
            // A title, or a name, a bare id or a category if there is nothing else.
            let is_last = self
                .those(|column| {
                    column.values.could_be_ids() && !matches!(column.meaning, Meaning::Time(_) | Meaning::Attribute)
                })
                .len()
                == 1;
            let taken = self.take_best(role, |column| match column.meaning {
                Meaning::Title(tier) if role == 1 && tier == 0 || is_last => Some(tier),
                Meaning::Id if is_last && !column.values.count_rows() => Some(3),
                Meaning::Group if is_last && role == 1 => Some(4),
                _ => None,
            })?;
            if taken.is_some() {
                return Ok(());
            }
        }
        if self.outline.width == 2 {
            fitting = self.those(|_| true);
        }
        if fitting.len() != roles.len() {
            return Err(self.refusal(first, if fitting.len() > roles.len() { &fitting } else { &[] }));
        }
        roles.into_iter().zip(fitting).for_each(|(role, at)| _ = self.take(role, at));
        Ok(())
    }

    fn time(&mut self) -> Result<Option<usize>> {
        self.take_best(3, |column| match column.meaning {
            Meaning::Time(rank) if column.values.are_times() => Some(rank),
            Meaning::Time(rank) if rank < QUALIFIED && column.values.are_numbers() => Some(10),
            Meaning::Unknown | Meaning::Record if column.values.are_times() && !column.values.are_numbers() => Some(20),
            Meaning::Unknown if column.values.are_times() => Some(21),
            _ => None,
        })
    }

    /// By its name or else as the only column that could hold values. Among others, it has to look like ratings.
    fn value(&mut self) -> Result<Option<usize>> {
        if let Some(column) = self.named_value(&ReadOptions::default())? {
            return Ok(Some(column));
        }
        let is_alone = self.columns.len() == 1;
        self.take_best(2, |column| {
            let fits = column.values.are_a_scale() || is_alone && column.values.could_be_values();
            (column.is_unnamed() && fits).then_some(0)
        })
    }

    /// A table with a row per user and a column of ratings per item.
    fn refuse_a_matrix(&self) -> Result<()> {
        let rest = self.columns.iter().filter(|column| column.at > 0);
        let titles = rest.clone().filter(|column| column.meaning.role().is_none()).count();
        let are_ratings = rest.clone().all(|column| column.values.are_a_scale() || column.values.is_empty());
        let has_labels = Values::of(self.outline, 0).are_distinct() && self.outline.sample.len() > 1;
        if titles > 1 && 2 * titles > rest.count() && are_ratings && has_labels {
            let name = &self.outline.name;
            fail!(
                Data,
                "{name} looks like a row per user and a column per item; add {Format} matrix, or name the columns with {Columns}"
            );
        }
        Ok(())
    }

    /// Shows the columns, and a `--columns` with the first of the `rivals` in the open role.
    fn refusal(&self, role: usize, rivals: &[usize]) -> Error {
        let outline = self.outline;
        let problem = match rivals {
            [] => format!("no column is plainly the {}", ROLES[role]),
            _ => {
                let labels: Vec<String> = rivals.iter().take(4).map(|&at| outline.label(at)).collect();
                format!("the {} may be {}", ROLES[role], labels.join(" or "))
            }
        };
        let mut spare = rivals.iter().copied();
        let mut names: Vec<String> = (0..ROLES.len())
            .map(|at| match self.taken[at].or_else(|| (at == role || at < 2).then(|| spare.next())?) {
                Some(column) => outline.name_or_position(column),
                None if at < 2 => ROLES[at].to_uppercase(),
                None => String::new(),
            })
            .collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let example = names.join(",");
        let example = if example.contains(' ') { quoted(&example) } else { example };
        Error::Data(message!(
            "{}: {problem}; {}. Say which are the user, item, rating and time, as in {Columns} {example}, or see {Format} matrix",
            outline.name,
            outline.list_columns()
        ).into())
    }
}
