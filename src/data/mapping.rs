//! Carries cells from one numbering of ids to another.

use crate::base::ids::{Ids, UNKNOWN};
use crate::matrix::Cell;
use crate::matrix::factors::{Side, Sides};

/// The new index of each user and each item.
pub(crate) struct Mapping(pub Sides<Vec<u32>>);

impl Mapping {
    /// Ids that `to` lacks become [`UNKNOWN`].
    pub fn translate(from: &Sides<Ids>, to: &Sides<Ids>) -> Self {
        Self(Sides::new(|side| to[side].translate(&from[side])))
    }

    /// Ids that `to` lacks are added to it.
    pub fn absorb(from: &Sides<Ids>, to: &mut Sides<Ids>) -> Self {
        Self(Sides::new(|side| to[side].absorb(&from[side])))
    }

    /// Ids that `to` lacks are numbered after its own, so that each still counts.
    pub fn extend(from: &Sides<Ids>, to: &Sides<Ids>) -> Self {
        let Self(mut places) = Self::translate(from, to);
        for (places, known) in [(&mut places.users, to.users.len()), (&mut places.items, to.items.len())] {
            places
                .iter_mut()
                .zip(known as u32..)
                .filter(|(place, _)| **place == UNKNOWN)
                .for_each(|(place, spare)| *place = spare);
        }
        Self(places)
    }

    /// Only the ids that `cells` use, in order of first appearance.
    pub fn compact(from: &Sides<Ids>, cells: impl Iterator<Item = Cell> + Clone) -> (Self, Sides<Ids>) {
        let (mut places, mut ids) = (Sides::new(|side| vec![UNKNOWN; from[side].len()]), Sides::<Ids>::default());
        for side in Side::BOTH {
            ids[side].id_type = from[side].id_type;
            for index in cells.clone().map(|cell| side.of(cell)) {
                if places[side][index as usize] == UNKNOWN {
                    places[side][index as usize] = ids[side].intern(from[side].name(index));
                }
            }
        }
        (Self(places), ids)
    }

    #[inline(always)]
    pub fn cell(&self, cell: Cell) -> Cell {
        Cell { row: self.0.users[cell.row as usize], column: self.0.items[cell.column as usize], ..cell }
    }
}
