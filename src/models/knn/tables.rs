//! Tables of each item's nearest items. With `d` an item's or a user's count:
//!
//! ```text
//! S[j, i] = d_j^-source d_i^-target sum over the users u of both of 1 / d_u
//! ```

use crate::backend::neighbours::{Cut, Sums, search};
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::data::{Interactions, Timeline};
use crate::matrix::{Cell, Entry, Sparse};

/// A user's pairs cost the square of their items, so about this many of those count.
const MOST_ITEMS: usize = 500;
/// Items this many places apart in a user's rows still count as a sequence.
const WINDOW: usize = 10;

#[derive(Clone, Copy)]
pub struct Weighting {
    pub source: f32,
    pub target: f32,
    /// How many neighbours an item keeps.
    pub n: usize,
}

impl Weighting {
    /// A random walk that leans away from popular items.
    pub const WALK: Self = Self { source: 0.7, target: 0.3, n: 200 };
    /// Near to the cosine, and only the closest.
    pub const CLOSE: Self = Self { source: 0.5, target: 0.5, n: 30 };

    fn cut(self, counts: &[u32]) -> Cut {
        Cut { own: powers(counts, self.source), others: powers(counts, self.target), n: self.n }
    }
}

/// `count^-exponent` for each.
pub fn powers(counts: &[u32], exponent: f32) -> Vec<f32> {
    counts.iter().map(|&count| (count.max(1) as f32).powf(-exponent)).collect()
}

/// A table for each weighting, from one pass, with the rows that are `wanted`. Of the longest users' items a random part counts.
pub fn neighbours<const N: usize>(
    history: &Sparse,
    weightings: [Weighting; N],
    wanted: impl Fn(u32) -> bool + Sync,
    cancel: &Cancel,
) -> Result<[Sparse; N]> {
    let is_kept = |cell: Cell| Key(cell.row).with(cell.column).below(history.row(cell.row as usize).len()) < MOST_ITEMS;
    let by_user = history.filtered(is_kept);
    let (by_item, weights) = (by_user.transposed(), powers(&by_user.row_counts(), 1.0));
    let fill = |item: u32, sums: &mut Sums| {
        let users = if wanted(item) { by_item.row(item as usize) } else { &[] };
        let users = users.iter().map(|user| (user.index, weights[user.index as usize]));
        sums.set_to_sum(&by_user, users, |_| 1.0);
    };
    let counts = by_item.row_counts();
    search(weightings.map(|weighting| weighting.cut(&counts)), fill, cancel)
}

/// What follows each item: two items `k` places apart count `1 / k` forwards, and half of that backwards.
pub fn successors(
    data: &Interactions,
    Timeline { events, .. }: &Timeline,
    wanted: impl Fn(u32) -> bool + Sync,
    cancel: &Cancel,
) -> Result<Sparse> {
    let place = |user: usize| {
        (0..).zip(events.row(user)).map(move |(at, event)| Cell {
            row: event.index,
            column: user as u32,
            value: f32::from_bits(at),
        })
    };
    let places = |range| events.rows_from(range).flat_map(place);
    let places = Sparse::group_ranges(events.columns(), events.rows(), events.len(), places);
    let fill = |item: u32, sums: &mut Sums| {
        let places = if wanted(item) { places.row(item as usize) } else { &[] };
        sums.reset(events.columns(), 2 * WINDOW * places.len());
        for &Entry { index: user, value } in places {
            let (before, after) = events.row(user as usize).split_at(value.to_bits() as usize);
            let mut add = |(event, k): (&Entry, usize), share: f32| {
                sums.add(std::slice::from_ref(event), share / k as f32, |_| 1.0)
            };
            after[1..].iter().zip(1..=WINDOW).for_each(|pair| add(pair, 1.0));
            before.iter().rev().zip(1..=WINDOW).for_each(|pair| add(pair, 0.5));
        }
    };
    search([Weighting { n: 100, ..Weighting::WALK }.cut(&data.popularity)], fill, cancel).map(|[table]| table)
}
