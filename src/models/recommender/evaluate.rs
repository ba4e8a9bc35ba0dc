//! A recommender's quality on test rows, beside the simplest baselines.

use rayon::prelude::*;

use super::model::{Known, Model};
use crate::backend::device::Session;
use crate::backend::neighbours::Sums;
use crate::backend::packed::Hit;
use crate::backend::work::Work;
use crate::base::choices::Rank;
use crate::base::error::{Result, fail};
use crate::base::runtime::Runtime;
use crate::data::{Mapping, Ratings, fit_biases, mean_of};
use crate::matrix::factors::{Side, Sides};
use crate::matrix::{Cell, Entry, Sparse, contains, sort_and_sum};
use crate::models::blend::count_repeats;
use crate::rank::held_out::{HeldOut, through_ties};
use crate::rank::lists::Chart;
use crate::rank::metrics::{Evaluation, RankingSums};
use crate::rank::scorer::{Query, Scope};

/// The share of the test rows that must come after their users' training rows, for `next` to be the question.
const LATER_SHARE: f64 = 0.95;

/// How lists are judged.
#[derive(Clone, Debug, Default)]
pub struct Judging {
    /// Their length; 10 by default.
    pub n: Option<usize>,
    /// Whether a user's own items may be listed and count as hits. Otherwise those leave the test set.
    pub include_seen: bool,
    /// By default `next` if the model ranks so and the test rows come after the training rows.
    pub rank: Option<Rank>,
    /// Another tool's lists, with the rank as each row's value.
    pub against: Option<Ratings>,
}

impl Model {
    /// The quality of lists of length `n`, and for ratings the errors too.
    ///
    /// A rating is a hit at or above the training mean. Every test row counts: an unknown user is given popular
    /// items, and an unknown item is never found.
    pub fn evaluate(&self, test: &Ratings, n: Option<usize>, runtime: &Runtime) -> Result<Evaluation> {
        self.evaluate_with(test, &Judging { n, ..Judging::default() }, runtime)
    }

    /// As [`Self::evaluate`], with more say in how lists are judged.
    pub fn evaluate_with(&self, test: &Ratings, judging: &Judging, runtime: &Runtime) -> Result<Evaluation> {
        let rates = test.has_values() && !self.options().implicit;
        let is_asked =
            judging.n.is_some() || judging.include_seen || judging.against.is_some() || judging.rank.is_some();
        let has_lists = is_asked || !rates || self.data.history.is_some();
        if judging.n == Some(0) {
            fail!(Usage, "{N} must be at least 1");
        }
        if test.is_empty() {
            fail!(Data, "the test data has no rows");
        }
        runtime.install(|| {
            let cells = test.cells_in(&self.data.ids);
            let mut session = Session::open(
                runtime,
                Work::search(if has_lists { self.family.work() * test.users().len() as f64 } else { 0.0 }),
            )?;
            let mut result =
                if has_lists { self.judge_lists(test, &cells, judging, &mut session)? } else { Evaluation::default() };
            if rates {
                let truths = || cells.iter().map(|cell| cell.value);
                result.metrics = result.metrics.with_errors(&self.predict_cells(&cells, &mut session)?, truths());
                result.baseline = result.baseline.with_errors(&self.predict_by_biases(&cells), truths());
            }
            let unknown_rows = cells.iter().filter(|cell| Known::of(cell) != Known::Both).count();
            Ok(Evaluation { rows: cells.len(), unknown_rows, ..result })
        })
    }

    /// `anytime` where the model would rank by `next`, and the test rows are not what came next.
    fn rank_for(&self, test: &Ratings, cells: &[Cell]) -> Option<Rank> {
        if self.blend.is_none() || self.options.rank != Some(Rank::Next) {
            return None;
        }
        let is_later = |(cell, &seconds): (&Cell, &f64)| {
            let span = self.data.timeline.as_ref()?.span;
            let last = (Known::of(cell) == Known::Both).then(|| self.data.events_of(cell.row).last())??;
            Some(span.offset(seconds) >= last.value)
        };
        let answers: Vec<bool> = cells.iter().zip(test.times().unwrap_or_default()).filter_map(is_later).collect();
        let are_later = test.times().is_some()
            && answers.iter().filter(|&&later| later).count() as f64 >= LATER_SHARE * answers.len() as f64;
        (!are_later).then_some(Rank::Anytime)
    }

    /// Each test user's hits, with ids that the model lacks numbered after its own, and how many were repeats.
    fn relevant(&self, test: &Ratings, mapping: &Mapping, include_seen: bool) -> (Sparse, usize) {
        let history = self.data.history.as_ref().filter(|_| test.has_values() && !self.options.implicit);
        let least_liked = history.map_or(f32::MIN, |history| mean_of(history, self.family.scale()));
        let liked = || test.cells.iter().filter(|cell| cell.value >= least_liked).map(|&cell| mapping.cell(cell));
        let mut pairs =
            Sparse::group(self.users().len() + test.users().len(), self.items().len() + test.items().len(), liked);
        pairs.edit_rows(sort_and_sum);
        let hits = pairs.filtered(|cell| cell.value > 0.0 || !self.options.implicit);
        let new = hits
            .filtered(|cell| cell.row as usize >= self.users().len() || !contains(self.data.of(cell.row), cell.column));
        let repeats = hits.len() - new.len();
        (if include_seen { hits } else { new }, repeats)
    }

    fn judge_lists(
        &self,
        test: &Ratings,
        cells: &[Cell],
        judging: &Judging,
        session: &mut Session,
    ) -> Result<Evaluation> {
        let (include_seen, n, cancel) = (judging.include_seen, judging.n.unwrap_or(10), &session.runtime.cancel);
        if !include_seen {
            self.data.history("leave out seen items in a ranking")?;
        }
        let (ranking, mapping) = (
            self.ranking(judging.rank.or_else(|| self.rank_for(test, cells)), include_seen)?,
            Mapping::extend(&test.ids, &self.data.ids),
        );
        let ((relevant, repeats), selection) =
            (self.relevant(test, &mapping, include_seen), self.candidates(Side::Items));
        let (held_out, items) = (HeldOut { relevant: &relevant, n }, self.items().len());
        let query = |user: u32| ((user as usize) < self.users().len()).then(|| self.query(user, include_seen))?;
        let users = held_out.users();
        let (regulars, strangers): (Vec<u32>, Vec<u32>) = users.iter().partition(|&&user| query(user).is_some());

        let from_chart = |chart: &Chart, user: u32| {
            through_ties(chart.iter(selection, query(user).map_or(&[], |query| query.excluded)), n)
        };
        let judged = |mut sums: RankingSums, users: &[u32], list: &(dyn Fn(u32) -> Vec<Hit> + Sync)| {
            for users in users.chunks(256) {
                let lists: Vec<_> = users.par_iter().map(|&user| list(user)).collect();
                users.iter().zip(lists).for_each(|(&user, list)| held_out.add(user, &list, &mut sums));
            }
            sums.metrics(items)
        };
        let baseline = |list: &(dyn Fn(u32) -> Vec<Hit> + Sync)| judged(RankingSums::default(), &users, list);
        let sums = held_out.evaluate(&regulars, selection.len, |users, n| {
            let queries: Vec<_> = users.iter().filter_map(|&user| query(user)).collect();
            session.run(|backend| {
                ranking.scorer().top(&queries, Scope { selection, n, history: None, probe: None, backend, cancel })
            })
        })?;
        let (fallback, popular, trend) =
            (ranking.fallback().0, self.popular(), self.blend.as_ref().and_then(|blend| blend.trend()));
        let buy_again = trend.filter(|_| include_seen && self.data.timeline.is_some());
        let against = judging.against.as_ref().map(|lists| self.lists_of(lists, test, &mapping));
        Ok(Evaluation {
            metrics: judged(sums, &strangers, &|user| from_chart(fallback, user)),
            baseline: baseline(&|user| from_chart(popular, user)),
            trend: trend.map(|trend| baseline(&|user| from_chart(trend, user))),
            buy_again: buy_again.map(|trend| baseline(&|user| self.own_items(query(user), from_chart(trend, user), n))),
            against: against.map(|lists| baseline(&|user| in_order(lists.row(user as usize), n))),
            rank: ranking.rank,
            repeats: Some(repeats),
            n: Some(n),
            ..Evaluation::default()
        })
    }

    /// The user's own items, those taken up most and latest first, and then the `rest`.
    fn own_items(&self, query: Option<Query>, rest: Vec<Hit>, n: usize) -> Vec<Hit> {
        let (Some(query), Some(timeline)) = (query, &self.data.timeline) else { return rest };
        let mut sums = Sums::default();
        count_repeats(query.events, timeline.span, self.items().len(), &mut sums);
        let own = Hit::ranked(&sums.top(query.history.len(), |_| true));
        let others = rest
            .into_iter()
            .filter(|hit| !contains(query.history, hit.index))
            .map(|hit| Hit { score: -1.0 / (1.0 + hit.score), ..hit });
        through_ties(own.into_iter().chain(others), n)
    }

    /// Another tool's lists, numbered as the test rows are. Items that neither has get numbers of their own.
    fn lists_of(&self, lists: &Ratings, test: &Ratings, Mapping(of_test): &Mapping) -> Sparse {
        let (Mapping(in_model), Mapping(in_test)) =
            (Mapping::translate(&lists.ids, &self.data.ids), Mapping::translate(&lists.ids, &test.ids));
        let sizes = Sides::new(|side| self.data.ids[side].len() + test.ids[side].len());
        let mapping = Mapping(Sides::new(|side| {
            let place = |at: usize| {
                of_test[side]
                    .get(in_test[side][at] as usize)
                    .copied()
                    .unwrap_or(in_model[side][at].min((sizes[side] + at) as u32))
            };
            (0..lists.ids[side].len()).map(place).collect()
        }));
        Sparse::group(sizes.users + lists.users().len(), sizes.items + lists.items().len(), || {
            lists.cells.iter().map(|&cell| mapping.cell(cell))
        })
    }

    /// Predictions from biases fitted by themselves or, with no training rows to fit them to, from the model's own.
    fn predict_by_biases(&self, cells: &[Cell]) -> Vec<f32> {
        let scale = self.family.scale();
        let own = || {
            let mean = if self.options.no_bias { scale.min.midpoint(scale.max) } else { scale.mean };
            (mean, Sides::new(|side| self.biases(side).to_vec()))
        };
        let (mean, biases) =
            self.data.history.as_ref().map_or_else(own, |seen| fit_biases(seen, &self.data.popularity, scale));
        let bias = |biases: &[f32], row: u32| biases.get(row as usize).copied().unwrap_or(0.0);
        let predict = |cell: &Cell| {
            (mean + bias(&biases.users, cell.row) + bias(&biases.items, cell.column)).clamp(scale.min, scale.max)
        };
        cells.iter().map(predict).collect()
    }
}

/// The first `n` of some items by their ranks, each counted once.
fn in_order(entries: &[Entry], n: usize) -> Vec<Hit> {
    let hits =
        Hit::ranked(&Vec::from_iter(entries.iter().map(|entry| Hit { index: entry.index, score: -entry.value })));
    let mut listed = std::collections::HashSet::new();
    through_ties(hits.into_iter().filter(|hit| listed.insert(hit.index)), n)
}
