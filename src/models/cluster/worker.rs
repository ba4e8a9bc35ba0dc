//! One worker of a cluster, which does as the driver's commands say.

use std::borrow::Cow;
use std::mem::take;

use safetensors::Dtype;

use super::half::{Half, side};
use super::message::{Command, Layout, Merged, Read, decode, decode_rows, encode, encode_rows, plain};
use crate::backend::device::Session;
use crate::base::access::Access;
use crate::base::choices::Order;
use crate::base::error::Result;
use crate::base::ids::{Ids, Shard};
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::base::setting::Setting;
use crate::data::{Indexed, Ratings, Schema, Sums, tails};
use crate::io::archive::Reader;
use crate::io::model_file::Stored;
use crate::io::{ReadOptions, Share};
use crate::matrix::factors::{Scale, Side, Sides};
use crate::matrix::{Cell, Sparse, sort_and_sum};
use crate::models::mf::config::Config;
use crate::models::mf::tune;
use crate::models::recommender::Model;
use crate::train::search::Tunable;

/// The best penalty grows with about this power of the number of users.
const PENALTY_GROWTH: f64 = 0.25;

/// The result of one command.
pub struct Answer {
    /// For the driver.
    pub reply: Vec<u8>,
    /// Nothing, or a message for each worker, this one included.
    pub outbox: Vec<Vec<u8>>,
}

impl From<Vec<u8>> for Answer {
    fn from(reply: Vec<u8>) -> Self {
        Self { reply, outbox: Vec::new() }
    }
}

/// Some users and some items, with all of their rows.
pub struct Worker {
    shard: Shard,
    share: Box<dyn Fn() -> Share + Send + Sync>,
    read: ReadOptions,
    /// The rows that it read and that are its own, until the others' have come.
    kept: Ratings,
    halves: Sides<Option<Half>>,
    /// The items that its users' columns stand for.
    columns: Ids,
    config: Option<Config>,
    model: Option<Model>,
}

impl Worker {
    /// The one with this `index` among `count`, which reads what `share` gives.
    pub fn new(
        index: usize,
        count: usize,
        share: impl Fn() -> Share + Send + Sync + 'static,
        read: ReadOptions,
    ) -> Self {
        let (shard, share) = (Shard { index, count }, Box::new(share));
        let (kept, halves, columns) = Default::default();
        Self { shard, share, read, kept, halves, columns, config: None, model: None }
    }

    /// After [`Driver::hand_out`](super::Driver::hand_out): a model of this worker's users, which has their rows.
    pub fn model(&self) -> Option<&Model> {
        self.model.as_ref()
    }

    /// The `inbox` has what each worker in turn sent to this one in the step before.
    pub fn run(&mut self, command: &[u8], inbox: &[&[u8]], runtime: &Runtime) -> Result<Answer> {
        let ((command, reader), runtime) = (decode(command)?, &runtime.silent());
        runtime.install(|| match command {
            Command::Wait => Ok(plain(&()).into()),
            Command::Probe => self.probe(runtime),
            Command::Read(known) => self.read(known.as_ref(), runtime),
            Command::Index { implicit } => self.index(implicit, inbox, runtime),
            Command::Transpose { entries } => self.transpose(entries, inbox),
            Command::Sum(range) => Ok(plain(&Sums::of(self.half(Side::Users).rows.entries(), range, range.0)).into()),
            Command::Sample(share) => Ok(self.sample(share)),
            Command::Settle(given, share) => settle(&given, share, inbox, runtime),
            Command::Start(options, scale) => self.start(&options, scale, &reader),
            Command::Solve { items } => self.solve(side(items), inbox, runtime),
            Command::Adopt => self.adopt(&reader),
        })
    }

    fn half(&self, side: Side) -> &Half {
        self.halves[side].as_ref().expect("the driver has had the rows read")
    }

    fn probe(&self, runtime: &Runtime) -> Result<Answer> {
        let head = (self.share)().head(&self.read, runtime)?;
        let (id_types, schema) = (Sides::new(|side| head.ratings.ids[side].id_type), head.ratings.origin.schema);
        Ok(plain(&Layout { name: head.name, description: head.layout, schema, id_types }).into())
    }

    fn read(&mut self, known: Option<&Schema>, runtime: &Runtime) -> Result<Answer> {
        let (mut ratings, tally) = (self.share)().read(self.shard, known, &self.read, runtime)?;
        // Two rows are enough to tell whether all the values are equal.
        let by_value = |&a: &usize, &b: &usize| ratings.cells[a].value.total_cmp(&ratings.cells[b].value);
        let mut ends = Vec::from_iter((0..ratings.len()).min_by(by_value));
        ends.extend((0..ratings.len()).max_by(by_value).filter(|_| ratings.len() > 1));
        let read = Read { rows: ratings.len(), tally, extremes: take(&mut ratings.origin.extremes) };
        let reply = encode_rows(read, &ratings.select(ends.into_iter()));

        let owners = Vec::from_iter(ratings.users().iter().map(|user| Shard::owner(user, self.shard.count)));
        let mut outbox = vec![Vec::new(); self.shard.count];
        if owners.iter().all(|&owner| owner == self.shard.index) {
            self.kept = ratings;
            return Ok(Answer { reply, outbox });
        }
        let mut rows = vec![Vec::new(); self.shard.count];
        ratings.cells.iter().zip(0u32..).for_each(|(cell, row)| rows[owners[cell.row as usize]].push(row));
        for (owner, rows) in rows.into_iter().enumerate() {
            match ratings.select(rows.iter().map(|&row| row as usize)) {
                part if owner == self.shard.index => self.kept = part,
                part => outbox[owner] = encode_rows((), &part),
            }
        }
        Ok(Answer { reply, outbox })
    }

    fn index(&mut self, implicit: bool, inbox: &[&[u8]], runtime: &Runtime) -> Result<Answer> {
        // In the order of the workers, which is that of the rows.
        let mut ratings = Ratings::default();
        for (sender, bytes) in inbox.iter().enumerate() {
            if sender == self.shard.index {
                ratings.append(take(&mut self.kept))?;
            } else if !bytes.is_empty() {
                ratings.append(decode_rows::<()>(bytes)?.1)?;
            }
        }
        let (ratings, netted) = if implicit { ratings.netted() } else { (ratings, 0) };
        let rows = ratings.len();
        let Indexed { ids, matrix, .. } = ratings.index(implicit, Order::Shuffle, runtime)?;
        let reply = plain(&Merged { netted, repeated: rows - matrix.len(), entries: matrix.len() });
        let (users, columns, outbox) = Half::of_users(ids.users, &ids.items, matrix, self.shard.count);
        (self.halves.users, self.columns) = (Some(users), columns);
        Ok(Answer { reply, outbox })
    }

    fn transpose(&mut self, entries: usize, inbox: &[&[u8]]) -> Result<Answer> {
        self.halves.items = Some(Half::of_items(inbox)?);
        let items = &self.half(Side::Items).rows;
        let (counts, tails) = (items.row_counts(), tails(items.entries().iter().map(|entry| entry.value), entries));
        let reply = encode(&(), |writer| {
            Side::BOTH.into_iter().for_each(|side| writer.add_ids(side.noun(), &self.half(side).ids));
            writer.add("counts", Dtype::U32, &[counts.len()], counts);
            writer.add("tails", Dtype::F32, &[tails.len()], tails);
        });
        Ok(reply.into())
    }

    fn sample(&self, share: f32) -> Answer {
        let Half { ids, rows, .. } = self.half(Side::Users);
        let drawn =
            Vec::from_iter((0..ids.len() as u32).filter(|&user| Ids::key_of(ids.name(user)).with(1).uniform() < share));
        let ids = Sides { users: drawn.iter().map(|&user| ids.name(user)).collect(), items: self.columns.clone() };
        let sample = Ratings { ids, cells: rows.select(&drawn).cells().collect(), ..Ratings::default() };
        let mut outbox = vec![Vec::new(); self.shard.count];
        outbox[0] = encode_rows((), &sample.select(0..sample.len()));
        Answer { reply: plain(&()), outbox }
    }

    fn start(&mut self, options: &Options, scale: Scale, weights: &Reader) -> Result<Answer> {
        let config = Config::resolve(options, scale, 0)?;
        for side in Side::BOTH {
            let half = self.halves[side].as_mut().expect("the driver has had the rows read");
            config.ensure_room(&half.rows)?;
            half.weights = weights.factors(side.noun(), half.ids.len(), config.factors)?;
            if self.config.is_none() {
                half.rows = config.prepared(Cow::Owned(std::mem::replace(&mut half.rows, Sparse::new(0)))).into_owned();
            }
        }
        let outbox = self.half(Side::Items).send(&config);
        self.config = Some(config);
        Ok(Answer { reply: plain(&()), outbox })
    }

    fn solve(&mut self, side: Side, inbox: &[&[u8]], runtime: &Runtime) -> Result<Answer> {
        let (half, config) = self.halves[side].as_mut().zip(self.config.as_ref()).expect("the driver has started it");
        let fixed = half.receive(inbox, config)?;
        let mut session = Session::open(runtime, config.work(&half.rows))?;
        let loss = session.run(|backend| half.solve(&fixed, config, backend, &runtime.cancel))?;
        drop(fixed);
        // JSON has no NaN, and writes `None` for it.
        let reply = encode(&Some(loss), |writer| writer.add_factors(side.noun(), &half.weights));
        Ok(Answer { reply, outbox: half.send(config) })
    }

    fn adopt(&mut self, reader: &Reader) -> Result<Answer> {
        let bytes = reader.get("model", Dtype::U8)?;
        let model = Model::parse(&Reader::new(reader.name, &bytes, Access::Everyone)?)?;
        let (rows, places) = (&self.half(Side::Users).rows, model.items().translate(&self.columns));
        let cells = || rows.cells().map(|cell| Cell { column: places[cell.column as usize], ..cell });
        let mut history = Sparse::group(rows.rows(), model.items().len(), cells);
        history.edit_rows(sort_and_sum);
        self.model = Some(model.with_history(history));
        Ok(plain(&()).into())
    }
}

/// The search that one machine makes, on a `share` of the users.
fn settle(given: &Options, share: f32, inbox: &[&[u8]], runtime: &Runtime) -> Result<Answer> {
    let mut sample = Ratings::default();
    inbox.iter().try_for_each(|bytes| sample.append(decode_rows::<()>(bytes)?.1))?;
    // The folds go by index, so the ids are put in an order that the number of workers has no part in.
    let ids = Sides::new(|side| {
        let mut ids = Vec::from_iter(sample.ids[side].iter());
        ids.sort_unstable();
        Ids::from_iter(ids)
    });
    let matrix = Ratings { cells: sample.cells_in(&ids), ids, ..sample }.index(true, Order::Shuffle, runtime)?.matrix;
    let config = Config::new(given, &matrix)?;
    let mut session = Session::open(runtime, config.work(&matrix) * 5.0)?;
    let mut best = tune::settle(&matrix, &config, given, runtime, &mut session)?;
    best.scale(Setting::Regularization, f64::from(share).powf(-PENALTY_GROWTH));
    Ok(plain(&best.report(given)).into())
}
