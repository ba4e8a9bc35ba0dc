//! The order of the cells for solvers that write both sides.
//!
//! Users and items are each dealt into the same number of bands, which cuts the matrix into a grid of blocks.
//! Blocks on one diagonal share no row, so threads run them at once with no locks and no races. Within a block,
//! the band of items stays in the L2 cache while tiles of users pass through L1, each tile in shuffled order.
//! Where the items are the owning side, the two change roles.

use rand::seq::SliceRandom;
use rayon::prelude::*;

use crate::backend::problem::{Problem, windows};
use crate::base::choices::Solver;
use crate::base::random::Key;
use crate::matrix::factors::{Side, Sides};
use crate::matrix::{Cell, Dense};

/// Rows in a tile.
pub const TILE: usize = 64;
/// The size of a band that leaves room in L2 for the rest.
const BAND_BYTES: u128 = 384 << 10;

/// Where the rows of one side sit: renumbered so that each band is contiguous.
pub struct Placement {
    /// The original row at each place.
    pub rows: Vec<u32>,
    /// The place of each original row.
    pub places: Vec<u32>,
    pub bands: usize,
    /// Rows in each band; the last may have fewer.
    pub band_rows: usize,
}

impl Placement {
    /// Deals the rows back and forth by falling count, so that bands get as many rows and as many entries.
    fn new(counts: &[u32], bands: usize, key: Key) -> Self {
        let band_rows = counts.len().div_ceil(bands).max(1);
        let mut by_count: Vec<u32> = (0..counts.len() as u32).collect();
        by_count.par_sort_by_key(|&row| std::cmp::Reverse(counts[row as usize]));
        let room = |band: usize| counts.len().saturating_sub(band * band_rows).min(band_rows);
        let mut dealt = vec![Vec::new(); bands];
        let mut turns = (0..bands).chain((0..bands).rev()).cycle();
        for row in by_count {
            if let Some(band) = turns.find(|&band| dealt[band].len() < room(band)) {
                dealt[band].push(row);
            }
        }
        dealt.par_iter_mut().enumerate().for_each(|(band, rows)| rows.shuffle(&mut key.with(band as u32).rng()));
        let rows = dealt.concat();
        let mut places = vec![0; rows.len()];
        rows.iter().zip(0..).for_each(|(&row, place)| places[row as usize] = place);
        Self { rows, places, bands, band_rows }
    }

    /// Each row's band, and its index within the band.
    fn addresses(&self) -> Vec<(u32, u32)> {
        self.places.iter().map(|place| (place / self.band_rows as u32, place % self.band_rows as u32)).collect()
    }
}

/// Cells by band of users and band of items, with indices within those bands and standardized values.
pub type Grid = Vec<Vec<Vec<Cell>>>;

pub struct Tiles {
    pub placements: Sides<Placement>,
    /// One grid, or one for each window of an ordered epoch.
    pub grids: Vec<Grid>,
}

impl Tiles {
    pub fn place(problem: &Problem, factors: usize) -> Sides<Placement> {
        let bands = bands(problem, factors);
        Sides::new(|side| Placement::new(&problem.counts[side], bands, problem.key.with(side as u32)))
    }

    pub fn new(problem: &Problem, placements: Sides<Placement>) -> Self {
        let bands = placements.users.bands;
        let grids = match problem.sequence {
            None => vec![shuffled(problem, &placements, bands)],
            Some(sequence) => {
                let addresses = Sides::new(|side| placements[side].addresses());
                let windows: Vec<_> = windows(sequence).collect();
                windows.par_iter().map(|window| ordered(problem, window, &addresses, bands)).collect()
            }
        };
        Self { placements, grids }
    }
}

/// Enough bands to fit the cache and to feed many threads, but few enough that a block repays its scheduling.
fn bands(problem: &Problem, factors: usize) -> usize {
    let (users, items) = (problem.matrix.rows(), problem.matrix.columns());
    let cells = match problem.sequence {
        Some(_) if rayon::current_num_threads() == 1 => return 1,
        Some(sequence) => windows(sequence).next().map_or(0, <[_]>::len),
        None => problem.matrix.len(),
    };
    let cached = problem.counts[problem.owner().other()].len();
    // A band in the cache only pays while a block comes back to each of its rows a few times.
    let for_cache = ((Dense::bytes_for(cached, factors) / BAND_BYTES) as usize).min(cells / (4 * cached).max(1));
    let wanted = for_cache.max(cells.isqrt() / 256).max(4);
    // A diagonal should share out evenly among 4, 8 or 16 threads.
    let wanted = wanted.next_multiple_of(wanted.next_power_of_two().min(16));
    // BPR compares items within a band only, so a band has to be a fair sample of the catalog.
    let items = if problem.solver == Solver::Bpr { items / 256 } else { items };
    let bands = wanted.min(cells.isqrt() / 40).min(users).min(items);

    if bands > 1 { bands & !1 } else { 1 }
}

fn shuffled(problem: &Problem, placements: &Sides<Placement>, bands: usize) -> Grid {
    let addresses = placements.items.addresses();

    let band_of_users = |(band, users): (usize, &[u32])| {
        let entries = |&user: &u32| problem.matrix.row(user as usize);
        let mut sizes = vec![0; bands];
        users.iter().flat_map(entries).for_each(|entry| sizes[addresses[entry.index as usize].0 as usize] += 1);
        let mut blocks: Vec<Vec<Cell>> = sizes.into_iter().map(Vec::with_capacity).collect();
        for (user, row) in users.iter().zip(0..) {
            for entry in entries(user) {
                let (band, column) = addresses[entry.index as usize];
                blocks[band as usize].push(Cell { row, column, value: problem.scale.target(entry.value) });
            }
        }
        let key = problem.key.with(2).with(band as u32);
        blocks.iter_mut().zip(0..).for_each(|(block, number)| arrange(block, problem.owner(), key.with(number)));
        blocks
    };
    placements.users.rows.par_chunks(placements.users.band_rows).enumerate().map(band_of_users).collect()
}

/// Puts a block, which comes sorted by user, into shuffled tiles of `side`.
fn arrange(block: &mut [Cell], side: Side, key: Key) {
    let (mut rng, tile) = (key.rng(), |cell: &Cell| side.of(*cell) as usize / TILE);
    if side == Side::Items {
        block.sort_by_key(tile);
    }
    let mut start = 0usize;
    for cells in block.chunk_by_mut(|a, b| tile(a) == tile(b)) {
        cells.shuffle(&mut rng);
        // The kernel takes cells in pairs, and has to wait if a pair shares a row.
        for at in (start % 2..cells.len().saturating_sub(2)).step_by(2) {
            if cells[at].meets(cells[at + 1]) {
                cells.swap(at + 1, at + 2);
            }
        }
        start += cells.len();
    }
}

fn ordered(problem: &Problem, window: &[Cell], addresses: &Sides<Vec<(u32, u32)>>, bands: usize) -> Grid {
    let mut grid = vec![vec![Vec::new(); bands]; bands];
    for cell in window {
        let ((users, row), (items, column)) =
            (addresses.users[cell.row as usize], addresses.items[cell.column as usize]);
        grid[users as usize][items as usize].push(Cell { row, column, value: problem.scale.target(cell.value) });
    }
    grid
}
