//! The rows that the blend's weights are learned on, which no signal may see meanwhile.

use crate::base::random::Key;
use crate::data::Interactions;
use crate::matrix::{Cell, Entry, Sparse, contains, sort_and_sum};

/// The share of the rows that is held out as the newest, and of a judged user's that is held out at random.
const NEWEST: f32 = 0.1;
const RANDOM: f32 = 0.1;
/// The most users that weights are learned on.
const MOST_USERS: usize = 5000;

/// Some users, and by user the items that their lists should find.
pub struct Goal {
    pub users: Vec<u32>,
    pub relevant: Sparse,
}

impl Goal {
    fn new(relevant: Sparse, rest: &Sparse) -> Self {
        Self::among(relevant, |user| !rest.row(user as usize).is_empty())
    }

    /// For the users who have hits and are `judged`.
    pub fn among(relevant: Sparse, judged: impl Fn(u32) -> bool) -> Self {
        let users = (0..relevant.rows() as u32)
            .filter(|&user| !relevant.row(user as usize).is_empty() && judged(user))
            .collect();
        Self { users: thinned(users), relevant }
    }
}

fn thinned(users: Vec<u32>) -> Vec<u32> {
    let count = users.len().min(MOST_USERS);
    (0..count).map(|at| users[at * users.len() / count]).collect()
}

pub struct HoldOut {
    /// The other rows.
    pub rest: Interactions,
    pub anytime: Goal,
    /// With times: the new items among the newest rows, and all of those rows.
    pub next: Option<[Goal; 2]>,
}

impl HoldOut {
    /// A pair is a hit if its value is `least_liked` or more. With `counts`, values add up over a pair's rows.
    pub fn new(data: &Interactions, history: &Sparse, least_liked: f32, counts: bool, key: Key) -> Self {
        let cut = data.timeline.as_ref().map(|timeline| (timeline, timeline.cut(NEWEST)));
        let older = cut.map(|(timeline, cut)| rows_until(history, &timeline.events, cut, counts));
        let older = older.as_ref().unwrap_or(history);

        let is_drawn = |cell: Cell| key.with(cell.row).with(cell.column).uniform() < RANDOM;
        let Goal { users, .. } = Goal::new(older.filtered(|cell| is_drawn(cell) && cell.value >= least_liked), older);
        let mut is_judged = vec![false; history.rows()];
        users.iter().for_each(|&user| is_judged[user as usize] = true);
        let is_held = |cell: Cell| is_judged[cell.row as usize] && is_drawn(cell);
        let rest = older.filtered(|cell| !is_held(cell));
        let anytime = Goal::new(older.filtered(|cell| is_held(cell) && cell.value >= least_liked), &rest);

        let next = cut.map(|(timeline, cut)| {
            let is_liked =
                |cell: Cell| history.get(cell.row as usize, cell.column).is_some_and(|value| value >= least_liked);
            let mut newest = timeline.events.filtered(|cell| cell.value > cut && !is_held(cell) && is_liked(cell));
            newest.edit_rows(sort_and_sum);
            let new = newest.filtered(|cell| !contains(rest.row(cell.row as usize), cell.column));
            [new, newest].map(|relevant| Goal::new(relevant, &rest))
        });
        let timeline = cut.map(|(timeline, cut)| timeline.filtered(|cell| cell.value <= cut && !is_held(cell)));
        Self { rest: data.with_rows(rest, timeline), anytime, next }
    }
}

/// The pairs as they stood at the time `cut`. A count keeps the share of its rows that had come by then.
fn rows_until(history: &Sparse, events: &Sparse, cut: f32, counts: bool) -> Sparse {
    Sparse::from_rows(history.rows(), history.columns(), history.len(), |user, older| {
        let (pairs, events) = (history.row(user), events.row(user));
        let mut rows = vec![[0f32; 2]; pairs.len()];
        for event in events {
            if let Ok(at) = pairs.binary_search_by_key(&event.index, |pair| pair.index) {
                rows[at][usize::from(event.value > cut)] += 1.0;
            }
        }
        older.extend(pairs.iter().zip(rows).filter_map(|(&entry, [before, after])| {
            let value = if counts { entry.value * before / (before + after) } else { entry.value };
            (before > 0.0).then_some(Entry { value, ..entry })
        }));
    })
}
