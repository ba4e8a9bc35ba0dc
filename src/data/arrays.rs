//! Ratings from plain arrays, whose ids are their indices.

use super::origin::Origin;
use super::ratings::{Ratings, check_value};
use crate::base::error::{Error, Result, fail};
use crate::base::ids::Ids;
use crate::base::limits::{MAX_ROWS, ensure_memory};
use crate::matrix::factors::Sides;
use crate::matrix::{Cell, Entry, Sparse};

/// A sparse matrix in compressed rows, as SciPy's `indptr`, `indices` and `data`.
#[derive(Clone, Copy, Debug)]
pub struct Csr<'a> {
    /// Where each row starts among the entries, and last how many there are.
    pub starts: &'a [usize],
    /// Each entry's column.
    pub indices: &'a [u32],
    /// Each entry's value.
    pub values: &'a [f32],
    /// The number of columns.
    pub columns: usize,
}

impl Csr<'_> {
    pub(crate) fn to_sparse(self) -> Result<Sparse> {
        let entry = |(&index, &value): (&u32, &f32)| Ok(Entry { index, value: check_value(value.into())? });
        let entries = self.indices.iter().zip(self.values).map(entry).collect::<Result<_, String>>();
        let matrix = Sparse::from_parts(
            self.starts.to_vec(),
            entries.map_err(|problem| Error::Data(problem.into()))?,
            self.columns,
        );
        match matrix.filter(|_| self.indices.len() == self.values.len()) {
            Some(matrix) => Ok(matrix),
            None => fail!(
                Data,
                "the starts must rise from 0 to the number of entries, and each index be below {}",
                self.columns
            ),
        }
    }
}

impl Ratings {
    /// Collects `(user, item, value)` by index, for a matrix of this `shape`. Every index is an id, with or without
    /// rows, so row `j` of a model's factors belongs to index `j`.
    pub fn from_triplets(triplets: impl IntoIterator<Item = (u32, u32, f32)>, shape: (usize, usize)) -> Result<Self> {
        if shape.0.max(shape.1) > MAX_ROWS {
            fail!(TooLarge, "a side of the matrix is past the limit of {MAX_ROWS}");
        }
        ensure_memory(48 * (shape.0 + shape.1) as u128, "numbering the rows and columns")?;
        let cell = |(row, column, value): (u32, u32, f32)| match check_value(value.into()) {
            Ok(value) if (row as usize) < shape.0 && (column as usize) < shape.1 => Ok(Cell { row, column, value }),
            Ok(_) => fail!(Data, "({row}, {column}) is outside a matrix of shape {shape:?}"),
            Err(problem) => fail!(Data, "at ({row}, {column}): {problem}"),
        };
        let cells = triplets.into_iter().map(cell).collect::<Result<_>>()?;
        let ids = Sides { users: Ids::numbered(shape.0), items: Ids::numbered(shape.1) };
        Ok(Self { ids, cells, origin: Origin { is_numbered: true, ..Origin::default() }, ..Self::default() })
    }

    /// As [`Self::from_triplets`], for a matrix of users by items.
    pub fn from_csr(matrix: Csr) -> Result<Self> {
        let matrix = matrix.to_sparse()?;
        Self::from_triplets(
            matrix.cells().map(|cell| (cell.row, cell.column, cell.value)),
            (matrix.rows(), matrix.columns()),
        )
    }
}
