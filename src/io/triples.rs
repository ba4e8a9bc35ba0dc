//! Turns the rows of a table into ratings, and counts those that are none: guests, "not rated" and unwanted events.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::clock::Clock;
use super::columns::Roles;
use super::options::ReadOptions;
use super::rows::{Collector, Outline, Rows};
use super::table::Table;
use crate::base::error::{Result, counted, quoted};
use crate::base::ids::{Ids, Newcomers, Provisional, Shard};
use crate::base::limits::MAX_VALUE;
use crate::base::numbers::{self, Missing, is_missing, truth};
use crate::base::runtime::Cancel;
use crate::base::setting::message;
use crate::data::{DateOrder, Origin, Placed, Ratings, Schema, Times, check_id, check_value};
use crate::matrix::Cell;
use crate::matrix::factors::Sides;

/// What the rows are read for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// Rows that are no ratings are left out.
    Learn,
    /// The same, for only the first rows.
    Head,
    /// The same, for only the users of one shard.
    Share(Shard),
    /// Every row counts, and only its user and item are read.
    Predict,
    /// Every row counts. One that is no rating has the value NaN.
    Split,
}

/// The rows that were left out, by reason, and the rows of each type of event.
#[derive(Default, serde::Serialize, serde::Deserialize)]
pub struct Tally {
    pub unrated: usize,
    pub guests: usize,
    itemless: usize,
    unwanted: usize,
    pub events: BTreeMap<String, usize>,
}

impl Tally {
    pub fn add(&mut self, other: Self) {
        self.unrated += other.unrated;
        self.guests += other.guests;
        self.itemless += other.itemless;
        self.unwanted += other.unwanted;
        other.events.into_iter().for_each(|(name, rows)| *self.events.entry(name).or_default() += rows);
    }

    /// Clauses for the read notice.
    pub fn describe(&self, schema: &Schema) -> String {
        let reasons = [
            (self.unrated, "no rating"),
            (self.guests, "no user"),
            (self.itemless, "no item"),
            (self.unwanted, "an event of weight 0"),
        ];
        let left_out = reasons.into_iter().filter(|reason| reason.0 > 0);
        let mut text: String =
            left_out.map(|(rows, why)| format!("; left out {} with {why}", counted(rows, "row"))).collect();
        let event = |(name, &rows): (&String, &usize)| {
            format!("{} x {} in {}", quoted(name), weight_of(schema, name), counted(rows, "row"))
        };
        if !self.events.is_empty() {
            text += &format!("; events {}", self.events.iter().take(20).map(event).collect::<Vec<_>>().join(", "));
            text.extend(schema.events.is_empty().then(|| message!(", which {Events} can weigh")));
        }
        text
    }
}

fn weight_of(schema: &Schema, event: &str) -> f32 {
    schema.events.iter().find(|known| known.name.eq_ignore_ascii_case(event)).map_or(1.0, |known| known.weight)
}

/// Reads the table. What `options` leaves unset is as in the `known` table.
pub fn collect(
    table: &mut Table,
    roles: Roles,
    options: &ReadOptions,
    known: Option<&Schema>,
    purpose: Purpose,
    cancel: &Cancel,
) -> Result<(Ratings, Tally)> {
    let known = known.cloned().unwrap_or_default();
    let roles =
        if purpose == Purpose::Predict { Roles { value: None, time: None, event: None, ..roles } } else { roles };
    let decimal = table.settle_decimal(options.decimal, roles.value.into_iter().chain(roles.time), known.decimal);
    let outline = &table.outline.clone();
    let schema = Schema {
        columns: roles.remember(outline),
        width: outline.width,
        has_header: outline.header.is_some(),
        missing: if options.missing.is_empty() { known.missing } else { options.missing.clone() },
        events: if options.events.is_empty() { known.events } else { options.events.clone() },
        decimal,
        dates: options.dates.or(known.dates),
    };
    let counts = roles.are_counts(outline) || roles.event.is_some();
    let may_group = |column| counts || numbers::look_grouped(outline.column(column));
    let doubts_points = table.dialect().is_some() && decimal.is_none() && roles.value.is_some_and(may_group);
    let mut ratings = Ratings { bare: roles.value.or(roles.event).is_none(), ..Ratings::default() };
    for (ids, column) in [(&mut ratings.ids.users, roles.user), (&mut ratings.ids.items, roles.item)] {
        ids.id_type = outline.id_types.get(column).copied().unwrap_or_default();
    }
    let mut triples = Triples {
        outline,
        roles,
        purpose,
        missing: Missing::new(&schema.missing),
        schema: &schema,
        dates: options.dates,
        doubts_points,
        is_plain: !doubts_points && schema.missing.is_empty(),
        has_runs: 2 * outline.sample.chunk_by(|a, b| a[roles.user] == b[roles.user]).count() < outline.sample.len(),
        has_codes: outline.column(roles.user).all(|id| is_guest(id) || id.contains(|c: char| c.is_ascii_digit())),
        ratings,
        clock: Clock::default(),
        tally: Tally::default(),
        extremes: Vec::new(),
    };
    if purpose == Purpose::Head {
        table.cut_short()?;
    }
    table.collect(&mut triples, cancel)?;
    let Triples { ratings, clock, tally, extremes, .. } = triples;
    let (times, dates) = roles.time.map_or((Times::Absent, None), |column| clock.finish(outline, column, schema.dates));
    let origin = Origin { schema: Some(Schema { dates, ..schema }), counts, extremes, ..Origin::default() };
    Ok((Ratings { times, origin, ..ratings }, tally))
}

fn is_guest(id: &str) -> bool {
    is_missing(id) || ["nan", "none"].iter().any(|word| id.eq_ignore_ascii_case(word))
}

struct Triples<'a> {
    outline: &'a Outline,
    roles: Roles,
    purpose: Purpose,
    schema: &'a Schema,
    missing: Missing<'a>,
    dates: Option<DateOrder>,
    /// Whether `2.500` may be a count with a thousands mark.
    doubts_points: bool,
    /// Whether a user's rows tend to stand together.
    has_runs: bool,
    /// Whether every number is what it seems.
    is_plain: bool,
    /// Whether the users are numbers or codes, among which `NA` or `null` is nobody's name.
    has_codes: bool,
    ratings: Ratings,
    clock: Clock,
    tally: Tally,
    extremes: Vec<Placed>,
}

struct Part {
    cells: Vec<Cell>,
    ids: Sides<Provisional>,
    clock: Clock,
    tally: Tally,
    extremes: [Placed; 2],
}

/// The types of event in a block, with the weight and the rows of each.
#[derive(Default)]
struct Events(Ids, Vec<(f32, usize)>);

impl Triples<'_> {
    /// The row's value; `None` if it has none.
    #[inline(always)]
    fn value(&self, rows: &impl Rows, column: usize) -> Result<Option<f32>> {
        match rows.number(column) {
            Ok(Some(number)) if self.is_plain && number.abs() < MAX_VALUE => Ok(Some(number as f32)),
            number => self.doubtful_value(number, rows, column),
        }
    }

    #[inline(always)]
    fn doubtful_value(
        &self,
        number: Result<Option<f64>, String>,
        rows: &impl Rows,
        column: usize,
    ) -> Result<Option<f32>> {
        let number = if self.doubts_points { numbers::refuse_grouped(rows.text(column)).and(number) } else { number };
        match number.and_then(|number| number.map(check_value).transpose()) {
            Ok(value) => Ok(value.filter(|&value| !self.missing.has_number(value))),
            Err(_) if self.missing.has_text(rows.text(column)) => Ok(None),
            Err(problem) => match truth(rows.text(column)) {
                Some(value) => Ok(Some(value as f32)),
                None => Err(self.outline.error(rows, column, problem)),
            },
        }
    }

    /// What the row counts, or `None` with the reason tallied.
    #[inline(always)]
    fn weigh(&self, rows: &impl Rows, events: &mut Events, tally: &mut Tally) -> Result<Option<f32>> {
        let value = self.roles.value.map_or(Ok(Some(1.0)), |column| self.value(rows, column))?;
        let Some(column) = self.roles.event else {
            tally.unrated += usize::from(value.is_none());
            return Ok(value);
        };
        let Events(names, types) = events;
        let index = names.intern(rows.text(column)) as usize;
        if index == types.len() {
            types.push((weight_of(self.schema, rows.text(column)), 0));
        }
        let (weight, seen) = &mut types[index];
        *seen += 1;
        // A search or a log-in has no item.
        let reason = match (*weight == 0.0, rows.text(self.roles.item).is_empty()) {
            (true, _) => &mut tally.unwanted,
            (_, true) => &mut tally.itemless,
            _ => return Ok(Some((*weight * value.unwrap_or(1.0)).clamp(-1e30, 1e30))),
        };
        *reason += 1;
        Ok(None)
    }
}

impl Collector for Triples<'_> {
    type Part = Part;

    fn parse(&self, rows: &mut impl Rows) -> Result<Part> {
        let (Roles { user, item, time, .. }, outline) = (self.roles, self.outline);
        let mut ids = Sides::new(|side| Newcomers::new(&self.ratings.ids[side]));
        let (mut cells, mut clock) = (Vec::with_capacity(1 << 16), Clock::default());
        let (mut events, mut tally) = (Events::default(), Tally::default());
        let (mut least, mut greatest) = ((f32::MAX, 0), (f32::MIN, 0));
        while rows.advance()? {
            if let Purpose::Share(Shard { index, count }) = self.purpose
                && Shard::owner(rows.text(user), count) != index
            {
                continue;
            }
            let mut value = self.weigh(rows, &mut events, &mut tally)?;
            let name = rows.text(user);
            let is_nobody = name
                .as_bytes()
                .first()
                .is_none_or(|first| !first.is_ascii_digit() && name.len() <= 4 && self.has_codes && is_guest(name));
            if is_nobody && value.take().is_some() {
                tally.guests += 1;
            }
            let id = |column, id| check_id(id).map_err(|problem| outline.error(rows, column, problem));
            let (user, item, value) = match (value, self.purpose) {
                (Some(value), _) => (id(user, name)?, id(item, rows.text(item))?, value),
                (None, Purpose::Learn | Purpose::Head | Purpose::Share(_)) => continue,
                (None, Purpose::Predict) => (name, rows.text(item), 1.0),
                (None, Purpose::Split) => (name, rows.text(item), f32::NAN),
            };
            let row = if self.has_runs { ids.users.intern_run(user) } else { ids.users.defer(user) };
            cells.push(Cell { row, column: ids.items.intern(item), value });
            if value < least.0 {
                least = (value, rows.mark());
            }
            if value > greatest.0 {
                greatest = (value, rows.mark());
            }
            if let Some(column) = time {
                clock.read(rows, column, self.dates, outline);
            }
        }
        cells.iter_mut().zip(ids.users.intern_deferred()).for_each(|(cell, row)| cell.row = row);
        tally.events = events.0.iter().zip(events.1).map(|(name, (_, rows))| (name.to_owned(), rows)).collect();
        let extremes = [least, greatest].map(|(value, mark)| (value, rows.place_of(mark)));
        Ok(Part { cells, ids: Sides { users: ids.users.finish(), items: ids.items.finish() }, clock, tally, extremes })
    }

    fn merge(&mut self, part: Part) -> Result<()> {
        let (user, item) =
            (part.ids.users.settle(&mut self.ratings.ids.users), part.ids.items.settle(&mut self.ratings.ids.items));
        self.ratings.reserve(part.cells.len())?;
        self.ratings.cells.par_extend(part.cells.par_iter().with_min_len(1 << 12).map(|cell| Cell {
            row: user(cell.row),
            column: item(cell.column),
            ..*cell
        }));
        self.clock.append(part.clock);
        self.tally.add(part.tally);
        self.extremes.extend(part.extremes.into_iter().filter(|_| !part.cells.is_empty()));
        Ok(())
    }
}
