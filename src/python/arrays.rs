//! The calls that take and give plain arrays.

use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::call::Context;
use crate::{Csr, LeastSquares, Vectors};

pub type Matrix<'py> = PyReadonlyArray2<'py, f32>;

pub fn vectors<'a>(matrix: &'a Matrix) -> PyResult<Vectors<'a>> {
    Ok(Vectors { values: matrix.as_slice()?, factors: matrix.shape()[1] })
}

#[pyfunction]
pub fn gram<'py>(py: Python<'py>, matrix: Matrix, context: &Context) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let vectors = vectors(&matrix)?;
    Ok(context.run(py, |runtime| crate::gram(vectors, runtime))?.into_pyarray(py))
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Problem<'py> {
    starts: PyReadonlyArray1<'py, usize>,
    indices: PyReadonlyArray1<'py, u32>,
    values: PyReadonlyArray1<'py, f32>,
    columns: usize,
    fixed: Matrix<'py>,
    regularization: f32,
    row_regularization: f32,
    confidence: Option<f32>,
    gram: Option<Matrix<'py>>,
    start: Option<Matrix<'py>>,
    steps: usize,
}

#[pyfunction]
pub fn solve_rows<'py>(py: Python<'py>, problem: Problem, context: &Context) -> PyResult<Bound<'py, PyArray1<f32>>> {
    let Problem { columns, regularization, row_regularization, confidence, steps, .. } = problem;
    let rows = Csr {
        starts: problem.starts.as_slice()?,
        indices: problem.indices.as_slice()?,
        values: problem.values.as_slice()?,
        columns,
    };
    let [gram, start] = [&problem.gram, &problem.start].map(|matrix| matrix.as_ref().map(Matrix::as_slice).transpose());
    let (fixed, squares) = (
        vectors(&problem.fixed)?,
        LeastSquares { regularization, row_regularization, confidence, gram: gram?, start: start?, steps },
    );
    Ok(context.run(py, |runtime| crate::solve_rows(rows, fixed, &squares, runtime))?.into_pyarray(py))
}
