//! Lists: the best items for users, and the nearest neighbours of items or users.

use std::sync::Arc;

use rayon::prelude::*;

use super::model::Model;
use super::ranking::Ranking;
use crate::backend::packed::Hit;
use crate::backend::resident::{CacheKey, Resident};
use crate::base::choices::{Order, Rank};
use crate::base::error::{Result, counted, fail, quoted};
use crate::base::ids::UNKNOWN;
use crate::base::runtime::Runtime;
use crate::base::setting::message;
use crate::data::Ratings;
use crate::matrix::factors::{Side, Sides};
use crate::matrix::{Cell, Entry, Sparse, sort_and_sum};
use crate::rank::filter::{Filter, Selection};
use crate::rank::lists::stream;
use crate::rank::scorer::{Query, Reason, Scorer};

/// What a list may hold.
#[derive(Clone, Debug)]
pub struct Request {
    /// The most entries. A list is shorter if there are fewer candidates.
    pub n: usize,
    /// Only these ids are candidates.
    pub allow: Option<Vec<String>>,
    /// These ids never are.
    pub deny: Vec<String>,
    /// Pairs of a column of the model's table and a value. A candidate has one of the values of each column.
    pub conditions: Vec<(String, String)>,
    /// An `allow` and a `deny` list, prepared for many requests.
    pub filter: Option<Filter>,
    /// Whether a user's own items may be recommended.
    pub include_seen: bool,
    /// What to order by, if not what the model was trained for.
    pub rank: Option<Rank>,
    /// Whether each entry says why it is there.
    pub explain: bool,
}

impl Default for Request {
    fn default() -> Self {
        Self {
            n: 10,
            allow: None,
            deny: Vec::new(),
            conditions: Vec::new(),
            filter: None,
            include_seen: false,
            rank: None,
            explain: false,
        }
    }
}

/// The answer to one query, best first.
#[derive(Clone, Debug, PartialEq)]
pub struct List<'a> {
    /// The user or item that was asked about.
    pub query: &'a str,
    /// False for a user of whom nothing is known. Their list has trending or popular items, scored by their users.
    pub known: bool,
    /// The entries.
    pub entries: Vec<Scored<'a>>,
}

/// An entry of a [`List`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scored<'a> {
    /// The item, or the similar user.
    pub id: &'a str,
    /// Higher is better. By the factors it is the unclamped prediction, or the cosine.
    pub score: f32,
    /// False for a candidate that the model does not know.
    pub known: bool,
    /// If asked for: the user's item that contributed most, or `popular` or `trending`.
    pub because: Option<&'a str>,
}

/// Queries, each with its name, and what answers them.
#[derive(Clone, Copy)]
struct Asked<'a, 'q> {
    names: &'q [&'a str],
    queries: &'q [Option<Query<'q>>],
    scorer: &'q dyn Scorer,
    /// For lists of items for users.
    ranking: Option<&'q Ranking<'q>>,
    /// The side that is listed.
    side: Side,
}

impl Model {
    /// The best items for each of `users`.
    pub fn recommend<'a>(&'a self, users: &[&'a str], request: &Request, runtime: &Runtime) -> Result<Vec<List<'a>>> {
        collected(|each| self.recommend_in_batches(users, request, runtime, each))
    }

    /// As [`Self::recommend`], in bounded memory: `each` gets the lists a batch at a time, in order.
    pub fn recommend_in_batches<'a>(
        &'a self,
        users: &[&'a str],
        request: &Request,
        runtime: &Runtime,
        each: impl FnMut(Vec<List<'a>>) -> Result<()> + Send,
    ) -> Result<()> {
        if !request.include_seen && self.data.history.is_none() {
            self.data.history(&message!("leave out seen items; add {IncludeSeen}"))?;
        }
        let queries: Vec<_> =
            users.iter().map(|user| self.query(self.users().index(user)?, request.include_seen)).collect();
        runtime.install(|| self.answer_users(users, &queries, request, runtime, each))
    }

    /// The best items for each user of `history`, going by those rows alone. The model does not change.
    pub fn recommend_for<'a>(
        &'a self,
        history: &'a Ratings,
        request: &Request,
        runtime: &Runtime,
    ) -> Result<Vec<List<'a>>> {
        runtime.install(|| {
            let (implicit, mut rows) = (self.options.implicit, history.clone());
            if rows.bare && !implicit {
                // An item that was picked with no rating counts as liked.
                rows.cells.iter_mut().for_each(|cell| cell.value = self.family.scale().max);
                rows.bare = false;
            }
            let data = rows.fit_for(implicit, runtime)?.index(implicit, Order::Shuffle, runtime)?;
            let items = self.items().translate(&data.ids.items);
            let cells = || data.matrix.cells().map(|cell| Cell { column: items[cell.column as usize], ..cell });
            let mut seen =
                Sparse::group(data.matrix.rows(), self.items().len(), || cells().filter(|cell| cell.column != UNKNOWN));
            seen.edit_rows(sort_and_sum);
            if seen.len() < data.matrix.len() {
                runtime.notice(format!(
                    "left out {} with an item that the model does not know",
                    counted(data.matrix.len() - seen.len(), "row")
                ));
            }
            let own_ids = Sides { users: data.ids.users.clone(), items: self.items().clone() };
            let events = self
                .data
                .timeline
                .as_ref()
                .map_or(Vec::new(), |timeline| history.events_in(&own_ids, timeline.span, implicit));
            let events = Sparse::group(seen.rows(), seen.columns(), || {
                events.iter().copied().filter(|event| event.row != UNKNOWN)
            });
            let query = |user: &&str| {
                let row = data.ids.users.index(user)? as usize;
                let history = Some(seen.row(row)).filter(|row| !row.is_empty())?;
                Some(Query {
                    row: None,
                    history,
                    events: events.row(row),
                    excluded: if request.include_seen { &[] } else { history },
                })
            };
            let names: Vec<&str> = history.users().iter().collect();
            collected(|each| {
                self.answer_users(&names, &Vec::from_iter(names.iter().map(query)), request, runtime, each)
            })
        })
    }

    /// The best items for an anonymous session with these `items`, oldest first. Unknown ones are passed over.
    pub fn recommend_session<'a>(&'a self, items: &[&str], request: &Request, runtime: &Runtime) -> Result<List<'a>> {
        let value = if self.options.implicit { 1.0 } else { self.family.scale().max };
        let mut history: Vec<Entry> =
            items.iter().filter_map(|item| Some(Entry { index: self.items().index(item)?, value })).collect();
        if history.len() < items.len() {
            runtime.notice(format!(
                "left out {} that the model does not know",
                counted(items.len() - history.len(), "item")
            ));
        }
        let now = self.data.timeline.as_ref().map_or(0.0, |timeline| timeline.span.now);
        let events: Vec<Entry> = history.iter().map(|&entry| Entry { value: now, ..entry }).collect();
        let kept = sort_and_sum(&mut history);
        history.truncate(kept);
        history.iter_mut().filter(|_| !self.options.implicit).for_each(|entry| entry.value = value);
        let query = Query {
            row: None,
            history: &history,
            events: &events,
            excluded: if request.include_seen { &[] } else { &history },
        };
        let queries = [(kept > 0).then_some(query)];
        Ok(runtime
            .install(|| collected(|each| self.answer_users(&["session"], &queries, request, runtime, each)))?
            .remove(0))
    }

    /// Orders each user's own `candidates`, without dropping any. Items that the model does not know come last.
    ///
    /// Of the request, only `rank` and `explain` apply.
    pub fn order<'a>(&'a self, candidates: &'a Ratings, request: &Request, runtime: &Runtime) -> Result<Vec<List<'a>>> {
        runtime.install(|| {
            let (ranking, places) =
                (self.ranking(request.rank, request.include_seen)?, self.items().translate(candidates.items()));
            let rows = Sparse::group(candidates.users().len(), places.len(), || candidates.cells.iter().copied());
            let list = |row: u32| {
                let (name, own) =
                    (candidates.users().name(row), rows.row(row as usize).iter().map(|entry| entry.index));
                let query = self.users().index(name).and_then(|user| self.query(user, true));
                let items: Vec<u32> =
                    own.clone().map(|item| places[item as usize]).filter(|&item| item != UNKNOWN).collect();
                let scores = match query {
                    Some(query) => ranking.scorer().score_items(query, &items, &runtime.cancel)?,
                    None => items.iter().map(|&item| ranking.fallback().0.scores[item as usize]).collect(),
                };
                let hits = Hit::ranked(
                    &items.into_iter().zip(scores).map(|(index, score)| Hit { index, score }).collect::<Vec<_>>(),
                );
                let mut entries =
                    self.entries(&hits, Side::Items, request.explain.then_some((&ranking, query)), runtime)?;
                let score = hits.last().map_or(0.0, |last| last.score);
                let unknown = own.filter(|&item| places[item as usize] == UNKNOWN);
                entries.extend(unknown.map(|item| Scored {
                    id: candidates.items().name(item),
                    score,
                    known: false,
                    because: None,
                }));
                runtime.cancel.check().map(|()| List { query: name, known: query.is_some(), entries })
            };
            // The first makes what the others share.
            let first = (0..rows.rows().min(1) as u32).map(list).collect::<Result<Vec<_>>>()?;
            Ok([first, (1..rows.rows() as u32).into_par_iter().map(list).collect::<Result<_>>()?].concat())
        })
    }

    /// The items nearest to each of the given items, or the users nearest to users.
    pub fn similar<'a>(
        &'a self,
        side: Side,
        ids: &[&'a str],
        request: &Request,
        runtime: &Runtime,
    ) -> Result<Vec<List<'a>>> {
        collected(|each| self.similar_in_batches(side, ids, request, runtime, each))
    }

    /// As [`Self::similar`], in bounded memory.
    pub fn similar_in_batches<'a>(
        &'a self,
        side: Side,
        ids: &[&'a str],
        request: &Request,
        runtime: &Runtime,
        each: impl FnMut(Vec<List<'a>>) -> Result<()> + Send,
    ) -> Result<()> {
        let itself = |id: &&str| match self.data.ids[side].index(id) {
            Some(index) => Ok([Entry { index, value: 0.0 }]),
            None => fail!(Data, "the model has no {} {}", side.noun(), quoted(id)),
        };
        let themselves = ids.iter().map(itself).collect::<Result<Vec<_>>>()?;
        let queries: Vec<_> = themselves
            .iter()
            .map(|itself| Some(Query { row: Some(itself[0].index), excluded: itself, ..Query::default() }))
            .collect();
        runtime.install(|| {
            self.answer(
                Asked {
                    names: ids,
                    queries: &queries,
                    scorer: self.similarity(side, request.rank)?,
                    ranking: None,
                    side,
                },
                request,
                runtime,
                each,
            )
        })
    }

    fn selection(&self, side: Side, request: &Request, runtime: &Runtime) -> Result<Arc<Selection>> {
        let (all, ids) = (self.candidates(side), &self.data.ids[side]);
        let selection =
            request.filter.as_ref().map_or_else(|| Arc::clone(all), |filter| filter.narrow(all, ids, runtime));
        let selection = match (request.allow.as_deref(), &request.deny[..]) {
            (None, []) => selection,
            (allow, deny) => Arc::new(selection.narrowed(ids, allow, deny, runtime)),
        };
        match &request.conditions[..] {
            [] => Ok(selection),
            conditions => self.meeting(&selection, side, conditions, runtime).map(Arc::new),
        }
    }

    /// With `why`, each entry gets its reason.
    fn entries(
        &self,
        hits: &[Hit],
        side: Side,
        why: Option<(&Ranking, Option<Query>)>,
        runtime: &Runtime,
    ) -> Result<Vec<Scored<'_>>> {
        let reasons = match why {
            Some((ranking, Some(query))) => {
                ranking.scorer().explain(query, &Vec::from_iter(hits.iter().map(|hit| hit.index)), &runtime.cancel)?
            }
            Some((ranking, None)) => vec![ranking.fallback().1; hits.len()],
            None => Vec::new(),
        };
        let spell = |reason: &Reason| match *reason {
            Reason::Item(item) => self.items().name(item),
            Reason::Popular => "popular",
            Reason::Trending => "trending",
        };
        let entry = |(at, hit): (usize, &Hit)| Scored {
            id: self.data.ids[side].name(hit.index),
            score: hit.score,
            known: true,
            because: reasons.get(at).map(spell),
        };
        Ok(hits.iter().enumerate().map(entry).collect())
    }

    fn answer_users<'a>(
        &'a self,
        names: &[&'a str],
        queries: &[Option<Query>],
        request: &Request,
        runtime: &Runtime,
        each: impl FnMut(Vec<List<'a>>) -> Result<()>,
    ) -> Result<()> {
        let ranking = self.ranking(request.rank, request.include_seen)?;
        self.answer(
            Asked { names, queries, scorer: ranking.scorer(), ranking: Some(&ranking), side: Side::Items },
            request,
            runtime,
            each,
        )
    }

    fn answer<'a>(
        &'a self,
        asked: Asked<'a, '_>,
        request: &Request,
        runtime: &Runtime,
        mut each: impl FnMut(Vec<List<'a>>) -> Result<()>,
    ) -> Result<()> {
        if request.n == 0 {
            fail!(Usage, "{N} must be at least 1");
        }
        let (Asked { names, queries, scorer, ranking, side }, selection) =
            (asked, self.selection(asked.side, request, runtime)?);
        let chart = ranking.filter(|_| queries.iter().any(Option::is_none)).map(|ranking| ranking.fallback().0);
        let fallback: Vec<Hit> = chart.iter().flat_map(|chart| chart.iter(&selection, &[])).take(request.n).collect();
        let list = |(at, hits): (usize, Vec<Hit>)| {
            let why = ranking.filter(|_| request.explain).map(|ranking| (ranking, queries[at]));
            Ok(List {
                query: names[at],
                known: queries[at].is_some(),
                entries: self.entries(&hits, side, why, runtime)?,
            })
        };
        let history_key = CacheKey::new(&self.data);
        let history = self.data.history.as_ref().map(|data| Resident { data, key: Some(&history_key) });
        stream(scorer, queries, (&selection, request.n), history, &fallback, runtime, |span, lists| {
            each(span.into_par_iter().zip(lists).with_min_len(256).map(list).collect::<Result<_>>()?)
        })
    }
}

/// Gathers the batches of a streaming call.
fn collected<'a>(
    stream: impl FnOnce(&mut (dyn FnMut(Vec<List<'a>>) -> Result<()> + Send)) -> Result<()>,
) -> Result<Vec<List<'a>>> {
    let mut lists = Vec::new();
    stream(&mut |batch| {
        lists.extend(batch);
        Ok(())
    })?;
    Ok(lists)
}
