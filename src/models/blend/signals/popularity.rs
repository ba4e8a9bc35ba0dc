//! How many rows an item has: of all time, and with the older ones fading.

use rayon::prelude::*;
use safetensors::Dtype;

use crate::base::error::Result;
use crate::base::lazy::Lazy;
use crate::base::random::ln;
use crate::data::Timeline;
use crate::io::archive::Writer;
use crate::models::blend::signal::{Reach, Signal, Sources, User, Wanted};
use crate::rank::lists::Chart;
use crate::rank::scorer::{Query, Reason};

pub const NAME: &str = "popularity";
/// Each trend, and the share of the span per which a row halves in weight.
pub const TRENDS: [(&str, f32); 2] = [("trend", 0.02), ("season", 0.1)];
const PROPOSED: usize = 30;

/// Each item's users, where each fades from their last row on, so that nobody makes a trend alone.
fn faded_counts(Timeline { events, span }: &Timeline, share: f32) -> Vec<f32> {
    // The parts do not depend on the threads, so neither does the rounding.
    let parts = (events.len() / (8 * events.columns()).max(1 << 16)).clamp(1, 64);
    let count = |part: usize| {
        let (mut counts, mut last_user) = (vec![0.0; events.columns()], vec![usize::MAX; events.columns()]);
        for user in events.rows_from(events.len() * part / parts..events.len() * (part + 1) / parts) {
            for event in events.row(user).iter().rev() {
                if std::mem::replace(&mut last_user[event.index as usize], user) != user {
                    counts[event.index as usize] += span.decayed(event.value, share);
                }
            }
        }
        counts
    };
    let parts: Vec<Vec<f32>> = (0..parts).into_par_iter().map(count).collect();
    (0..events.columns()).map(|item| parts.iter().map(|counts| counts[item]).sum()).collect()
}

/// The two features of a count.
#[inline(always)]
pub fn views(count: f32) -> [f32; 2] {
    let logarithm = ln(0.1 + count);
    [logarithm, 0.1 * logarithm * logarithm]
}

pub fn signals(Sources { data, file, .. }: Sources) -> Result<Vec<Box<dyn Signal>>> {
    let mut all = vec![Counts::new(NAME, data.popularity.iter().map(|&users| users as f32).collect())];
    for (name, share) in TRENDS {
        let counts = match file.filter(|file| file.has(name)) {
            Some(file) => {
                let is_sound = |counts: &Vec<f32>| {
                    counts.len() == data.popularity.len() && counts.iter().all(|count| (0.0..1e30).contains(count))
                };
                Some(Some(file.get(name, Dtype::F32)?).filter(is_sound).ok_or_else(|| file.damaged(name))?)
            }
            None => data.timeline.as_ref().map(|timeline| faded_counts(timeline, share)),
        };
        all.extend(counts.map(|counts| Counts::new(name, counts)));
    }
    Ok(all.into_iter().map(|signal| Box::new(signal) as _).collect())
}

#[derive(Debug)]
struct Counts {
    name: &'static str,
    counts: Vec<f32>,
    chart: Lazy<Chart>,
}

impl Counts {
    fn new(name: &'static str, counts: Vec<f32>) -> Self {
        Self { name, counts, chart: Lazy::default() }
    }
}

impl Signal for Counts {
    fn name(&self) -> &'static str {
        self.name
    }

    fn reach(&self) -> Reach {
        if self.name == NAME { Reach::Anytime } else { Reach::Next }
    }

    fn fixed_weights(&self) -> [f32; 2] {
        [if self.name == NAME { 0.0 } else { 0.3 }, 0.0]
    }

    fn chart(&self) -> Option<&Chart> {
        Some(self.chart.get(|| Chart::new(self.counts.iter().copied())))
    }

    fn propose(&self, user: &User, wanted: Wanted, candidates: &mut Vec<u32>) {
        let best = self.chart().into_iter().flat_map(|chart| chart.iter(wanted.selection, user.query.excluded));
        candidates.extend(best.take(PROPOSED.max(wanted.n)).map(|hit| hit.index));
    }

    fn features(&self, _: &User, items: &[u32], scores: &mut [f32], second: &mut [f32]) {
        scores.iter_mut().zip(items).for_each(|(score, &item)| *score = self.counts[item as usize]);
        scores.iter_mut().zip(second).for_each(|(score, second)| [*score, *second] = views(*score));
    }

    /// A count says something only by how far it is above that of a good item.
    fn floor(&self) -> [f32; 2] {
        views(self.chart().map_or(0.0, |chart| chart.score_at(100)))
    }

    fn explain(&self, _: &Query, _: u32) -> Option<Reason> {
        Some(if self.name == NAME { Reason::Popular } else { Reason::Trending })
    }

    fn write<'a>(&'a self, writer: &mut Writer<'a>) {
        if self.name != NAME {
            writer.add(self.name, Dtype::F32, &[self.counts.len()], &self.counts[..]);
        }
    }
}
