//! Generated ratings, with long-tailed users and items and planted tastes.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use super::Ratings;
use crate::base::error::{Result, fail};
use crate::base::limits::{MAX_ROWS, ensure_memory};
use crate::base::random::Key;
use crate::base::runtime::Runtime;
use crate::matrix::factors::{Side, Sides};
use crate::matrix::{Cell, Dense};

/// The number of planted factors.
const RANK: usize = 12;
const NOISE: f32 = 0.65;

/// The size of a generated data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Shape {
    /// How many users.
    pub users: usize,
    /// How many items.
    pub items: usize,
    /// Roughly how many ratings.
    pub ratings: usize,
}

impl Shape {
    /// A million ratings.
    pub const SMALL: Self = Self { users: 6_000, items: 3_700, ratings: 1_000_000 };
    /// Ten million.
    pub const MEDIUM: Self = Self { users: 70_000, items: 10_700, ratings: 10_000_000 };
    /// The size of the Netflix Prize data.
    pub const NETFLIX: Self = Self { users: 480_189, items: 17_770, ratings: 99_072_112 };
}

impl Ratings {
    /// Whole ratings from 1 to 5, grouped by user, with no pair twice. Ids are the numbers from 0.
    pub fn generate(shape: Shape, seed: u64, runtime: &Runtime) -> Result<Self> {
        let Shape { users, items, ratings } = shape;
        if users.min(items) == 0
            || ratings > MAX_ROWS
            || ratings < users
            || ratings as u128 * 2 > users as u128 * items as u128
        {
            fail!(Usage, "a shape needs a rating per user at least, and can fill half of its cells at most");
        }
        ensure_memory(12 * ratings as u128 + 128 * (users as u128 + items as u128), "generating the data")?;
        runtime.install(|| Ok(generate(shape, Key::new(seed, "generate"))))
    }
}

fn generate(shape: Shape, key: Key) -> Ratings {
    let sizes = Sides { users: shape.users, items: shape.items };
    // The first number of a row is its bias. Later factors matter less, as in real data.
    let planted = Sides::new(|side| {
        Dense::from_rows(sizes[side], 1 + RANK, |row, values| {
            let key = key.with(side as u32).with(row as u32);
            for (k, value) in values.iter_mut().enumerate() {
                *value = key.with(k as u32).normal() * if k == 0 { 0.4 } else { 0.6 / (k as f32).powf(0.3) };
            }
        })
    });
    let activity: Vec<f64> =
        (0..shape.users as u32).map(|user| f64::from(1.1 * key.with(2).with(user).normal()).exp()).collect();
    let count =
        |gain: f64, user: usize| ((gain * activity[user]).round() as usize).clamp(1, (shape.items * 3).div_ceil(4));
    let total = |gain| (0..shape.users).map(|user| count(gain, user)).sum::<usize>();
    let gain = (0..12).fold(1.0, |gain, _| gain * shape.ratings as f64 / total(gain) as f64);
    let mut by_popularity: Vec<u32> = (0..shape.items as u32).collect();
    by_popularity.shuffle(&mut key.with(3).rng());

    let mut cells = vec![Cell::default(); total(gain)];
    let mut rest = &mut cells[..];
    let rows: Vec<_> = (0..shape.users).filter_map(|user| rest.split_off_mut(..count(gain, user))).collect();
    rows.into_par_iter().enumerate().for_each_init(
        || vec![usize::MAX; shape.items],
        |last_user, (user, row)| {
            let (key, p) = (key.with(4).with(user as u32), planted.users.row(user));
            // Popularity falls as 1 / (rank + offset).
            let offset = shape.items as f32 / 150.0 + 1.0;
            let rank =
                |draw| (offset * ((shape.items as f32 / offset + 1.0).powf(key.with(draw).uniform()) - 1.0)) as usize;
            let drawn = (0..).map(|draw| by_popularity[rank(draw).min(shape.items - 1)]);
            let distinct = drawn.filter(|&item| std::mem::replace(&mut last_user[item as usize], user) != user);
            for (cell, item) in row.iter_mut().zip(distinct) {
                let q = planted.items.row(item as usize);
                let taste: f32 = p[1..].iter().zip(&q[1..]).map(|(p, q)| p * q).sum();
                let value = 3.5 + p[0] + q[0] + taste + NOISE * key.with(!item).normal();
                *cell = Cell { row: user as u32, column: item, value: value.round().clamp(1.0, 5.0) };
            }
        },
    );
    let ids = Sides::new(|side: Side| (0..sizes[side]).map(|id| id.to_string()).collect());
    Ratings { ids, cells, ..Ratings::default() }
}
