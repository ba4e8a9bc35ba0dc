//! The driver's part in reading the data: it adds up what the workers found, and judges it as one machine would.

use std::ops::Range;

use safetensors::Dtype;
use serde::de::DeserializeOwned;

use super::message::{Command, Layout, Merged, Read, decode, decode_rows, plain};
use crate::base::error::{Error, Result, counted};
use crate::base::ids::Ids;
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::data::{Interactions, Ratings, Schema, Sums, range_among};
use crate::io::{ReadOptions, Tally, check_reading};
use crate::matrix::factors::{Scale, Side, Sides};
use crate::models::recommender::fit::{check, with_kind_of_rows};

/// The processes of a cluster, each with a [`Worker`](super::Worker).
pub trait Workers {
    /// How many there are.
    fn count(&self) -> usize;

    /// Runs a command on each, with what the others sent it in the call before, and returns their replies.
    ///
    /// `None` means that one was lost, and that all have been replaced by new ones.
    fn call(&mut self, commands: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>>;
}

/// Why a step did not end.
pub enum Halt {
    Lost,
    Failed(Error),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

pub fn call(workers: &mut dyn Workers, commands: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>, Halt> {
    workers.call(commands)?.ok_or(Halt::Lost)
}

pub fn call_all(workers: &mut dyn Workers, command: &Command) -> Result<Vec<Vec<u8>>, Halt> {
    let commands = vec![plain(command); workers.count()];
    call(workers, commands)
}

pub fn ask_first<T: DeserializeOwned>(workers: &mut dyn Workers, command: &Command) -> Result<T, Halt> {
    let commands = (0..workers.count()).map(|index| plain(if index == 0 { command } else { &Command::Wait })).collect();
    Ok(decode(&call(workers, commands)?[0])?.0)
}

fn ask_all<T: DeserializeOwned>(workers: &mut dyn Workers, command: &Command) -> Result<Vec<T>, Halt> {
    Ok(call_all(workers, command)?.iter().map(|reply| Ok(decode(reply)?.0)).collect::<Result<_>>()?)
}

/// All that the driver knows of the rows.
pub struct Loaded {
    /// The user's options, saying whether the rows are clicks.
    pub given: Options,
    pub schema: Option<Schema>,
    /// The ids, one worker's after another.
    pub data: Interactions,
    /// Where each worker's lie among them.
    pub spans: Sides<Vec<Range<usize>>>,
    pub entries: usize,
    pub scale: Scale,
}

pub fn load(workers: &mut dyn Workers, given: &Options, read: &ReadOptions, runtime: &Runtime) -> Result<Loaded, Halt> {
    let Layout { name, description, schema, id_types } = ask_first(workers, &Command::Probe)?;
    let (mut ends, mut rows, mut tally, mut extremes) = (Ratings::default(), 0, Tally::default(), Vec::new());
    for reply in call_all(workers, &Command::Read(schema.clone()))? {
        let (found, part) = decode_rows::<Read>(&reply)?;
        ends.append(part)?;
        tally.add(found.tally);
        extremes.extend(found.extremes);
        rows += found.rows;
    }
    check_reading(&name, &description, rows, &tally, read, runtime)?;
    let left_out = tally.describe(&schema.clone().unwrap_or_default());
    runtime.notice(format!("read {name}: {} ({description}{left_out})", counted(rows, "row")));
    let given = with_kind_of_rows(given, &ends, runtime);
    check(&given)?;
    ends.check_suits(given.implicit)?;

    let merged: Vec<Merged> = ask_all(workers, &Command::Index { implicit: given.implicit })?;
    let total = |count: fn(&Merged) -> usize| merged.iter().map(count).sum();
    let entries = total(|part| part.entries);
    Ratings::report_netted(total(|part| part.netted), entries, runtime)?;
    Ratings::report_repeated(total(|part| part.repeated), given.implicit, runtime);

    let (mut ids, mut spans) = (Sides::<Ids>::default(), Sides::<Vec<_>>::default());
    let (mut popularity, mut tails) = (Vec::new(), Vec::new());
    for reply in call_all(workers, &Command::Transpose { entries })? {
        let ((), reader) = decode(&reply)?;
        for side in Side::BOTH {
            let first = ids[side].len();
            reader.ids(side.noun(), id_types[side])?.iter().for_each(|id| _ = ids[side].intern(id));
            ids[side].id_type = id_types[side];
            spans[side].push(first..ids[side].len());
        }
        popularity.extend(reader.get::<u32>("counts", Dtype::U32)?);
        tails.extend(reader.get::<f32>("tails", Dtype::F32)?);
    }
    let (users, items) = (counted(ids.users.len(), "user"), counted(ids.items.len(), "item"));
    runtime.notice(format!("{users} and {items} are shared among {}", counted(workers.count(), "worker")));

    let mut scale = Scale::RAW;
    if !given.implicit {
        let range = range_among(tails.clone(), entries);
        Ratings::report_outliers(&extremes, tails.iter().copied(), range, runtime);
        let sums: Vec<Sums> = ask_all(workers, &Command::Sum(range))?;
        scale = sums.into_iter().reduce(Sums::add).expect("there is a worker").scale(!given.no_bias);
    }
    Ok(Loaded { given, schema, data: Interactions::without_rows(ids, popularity), spans, entries, scale })
}
