//! Small dense decompositions, and the leading singular vectors of a sparse matrix by subspace iteration.

use nalgebra::DMatrix;

use crate::backend::cpu::Cpu;
use crate::base::error::Result;
use crate::base::random::Key;
use crate::base::runtime::Cancel;
use crate::matrix::factors::{Factors, Sides};
use crate::matrix::{Dense, Sparse};

const ITERATIONS: usize = 6;
/// A direction with this share of the largest squared length is rounding error.
const NEGLIGIBLE: f64 = 1e-6;

/// The eigenvectors of `matrix^T matrix` as columns, each scaled by a function of its eigenvalue.
/// Those of negligible eigenvalues are zero.
pub fn axes(matrix: &Dense, scale: impl Fn(f64) -> f64) -> Dense {
    let (gram, size) = (Cpu::new().cross(matrix, matrix), matrix.columns());
    let mut gram = DMatrix::from_fn(size, size, |a, b| f64::from(gram.row(a)[b]));
    // Reducing a matrix of low rank underflows into NaN, so its eigenvalues are parted by less than their rounding error.
    let step = 1e-10 * gram.amax() / size as f64;
    (0..size).for_each(|at| gram[(at, at)] += step * (at + 1) as f64);
    let eigen = gram.symmetric_eigen();
    let least = NEGLIGIBLE * eigen.eigenvalues.max();
    let scales = eigen.eigenvalues.map(|value| if value > least { scale(value) } else { 0.0 });
    Dense::from_rows(size, size, |row, values| {
        values
            .iter_mut()
            .enumerate()
            .for_each(|(axis, to)| *to = (scales[axis] * eigen.eigenvectors[(row, axis)]) as f32)
    })
}

fn orthonormal(matrix: &Dense) -> Dense {
    Cpu::new().product(matrix, &axes(matrix, |value| value.powf(-0.5)))
}

/// Orthonormal bases for about the `rank` leading singular vectors: the left as `users`, and the right as `items`.
pub fn singular_bases(matrix: &Sparse, rank: usize, key: Key, cancel: &Cancel) -> Result<Sides<Dense>> {
    let (cpu, transposed) = (Cpu::new(), matrix.transposed());
    let mut right = Factors::random(&transposed.row_counts(), rank, 1.0, key).vectors;
    for _ in 0..ITERATIONS {
        cancel.check()?;
        right = orthonormal(&cpu.sparse_product(&transposed, &cpu.sparse_product(matrix, &right)));
    }
    Ok(Sides { users: orthonormal(&cpu.sparse_product(matrix, &right)), items: right })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::backend::packed::norm;

    #[test]
    fn a_matrix_of_low_rank_has_as_many_axes() {
        for seed in 0..200 {
            let rank = 1 + seed as usize % 4;
            let matrix = Dense::from_rows(rank, 130, |row, values| {
                let drawn = |column: usize| Key(seed).with(row as u32).with(column as u32).normal();
                (seed as usize % 7..130).step_by(13).for_each(|column| values[column] = drawn(column));
            });
            let basis = orthonormal(&matrix);
            assert!((0..rank).all(|row| (norm(basis.row(row)) - 1.0).abs() < 1e-3), "seed {seed}");
        }
    }
}
