//! Whether the user has the item already, and how often and how lately they took it up.

use crate::backend::neighbours::Sums;
use crate::base::error::Result;
use crate::base::random::ln;
use crate::data::Span;
use crate::matrix::{Entry, contains};
use crate::models::blend::signal::{Reach, Signal, Sources, User, Wanted};
use crate::rank::scorer::{Query, Reason};

/// A row halves in weight per this share of the span.
const HALF_LIFE: f32 = 0.2;
const PROPOSED: usize = 100;

pub fn signals(Sources { data, keeps_rows, .. }: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let timeline = data.timeline.as_ref().filter(|_| keeps_rows);
    Ok(timeline
        .map(|timeline| Box::new(Repeats { span: timeline.span, items: data.popularity.len() }) as _)
        .into_iter()
        .collect())
}

/// Sets `sums` to the faded count of each of a user's items, among so many `items`.
pub fn count(events: &[Entry], span: Span, items: usize, sums: &mut Sums) {
    sums.reset(items, events.len());
    sums.add(events, 1.0, |event| span.decayed(event.value, HALF_LIFE));
}

#[derive(Debug)]
struct Repeats {
    span: Span,
    items: usize,
}

impl Signal for Repeats {
    fn name(&self) -> &'static str {
        "repeats"
    }

    fn reach(&self) -> Reach {
        Reach::Again
    }

    fn fixed_weights(&self) -> [f32; 2] {
        [0.0, 0.0]
    }

    fn open(&self, user: &mut User) {
        count(user.query.events, self.span, self.items, user.sums);
    }

    fn propose(&self, user: &User, wanted: Wanted, candidates: &mut Vec<u32>) {
        let best = user.sums.top(PROPOSED.max(wanted.n), |item| wanted.allows(user.query, item));
        candidates.extend(best.iter().map(|hit| hit.index));
    }

    fn features(&self, user: &User, items: &[u32], strengths: &mut [f32], marks: &mut [f32]) {
        for ((strength, mark), &item) in strengths.iter_mut().zip(marks).zip(items) {
            let sum = user.sums.get(item);
            (*strength, *mark) = (ln(1.0 + 4.0 * sum), f32::from(sum > 0.0));
        }
    }

    fn floor(&self) -> [f32; 2] {
        [0.0; 2]
    }

    fn explain(&self, query: &Query, item: u32) -> Option<Reason> {
        contains(query.history, item).then_some(Reason::Item(item))
    }
}
