//! Ridge regression from covariates to vectors and biases: the slopes `B` that minimize `|X B - Y|^2 + penalty |B|^2`.

use rayon::prelude::*;

use crate::backend::cpu::Cpu;
use crate::backend::spectrum::axes;
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Sparse};

const CG_STEPS: usize = 20;

/// For a few dense covariates, exactly.
pub fn ridge(covariates: &Dense, targets: &Factors, penalty: f64) -> Factors {
    let (cpu, root) = (Cpu::new(), axes(covariates, |value| (value + penalty).powf(-0.5)));
    targets.mapped(|targets| cpu.product(&root, &cpu.cross(&root, &cpu.cross(covariates, targets))))
}

/// What the rows of `wanted` should have, given that those of `known` have the `targets`. There is an intercept.
pub fn predict(known: &Sparse, targets: &Factors, wanted: &Sparse, penalty: f32, cancel: &Cancel) -> Result<Factors> {
    let (cpu, (known, used)) = (Cpu::new(), known.compacted());
    let share = Dense::from_rows(targets.rows(), 1, |_, share| share[0] = 1.0 / targets.rows() as f32);
    let mean = targets.mapped(|targets| cpu.cross(&share, targets));
    let mut centred = targets.clone();
    centred.add_to_each(-1.0, &mean);
    let slopes = conjugate_gradients(&known, &centred, penalty, cancel)?;
    let wanted = wanted.with_columns(&used);
    let mut predicted = slopes.mapped(|slopes| cpu.sparse_product(&wanted, slopes));
    predicted.add_to_each(1.0, &mean);
    Ok(predicted)
}

/// All columns share their step lengths, since they share the normal matrix.
fn conjugate_gradients(rows: &Sparse, targets: &Factors, penalty: f32, cancel: &Cancel) -> Result<Factors> {
    let (cpu, transposed) = (Cpu::new(), rows.transposed());
    let mut residual = targets.mapped(|targets| cpu.sparse_product(&transposed, targets));
    let (mut slopes, mut direction) = (Factors::zeros(rows.columns(), targets.vectors.columns()), residual.clone());
    let mut norm = dot(&residual, &residual);
    let solved = 1e-10 * norm;
    for _ in 0..CG_STEPS {
        cancel.check()?;
        if norm <= solved {
            break;
        }
        let mut pulled = direction.mapped(|part| cpu.sparse_product(&transposed, &cpu.sparse_product(rows, part)));
        pulled.blend(1.0, penalty, &direction);
        let length = (norm / dot(&direction, &pulled)) as f32;
        slopes.blend(1.0, length, &direction);
        residual.blend(1.0, -length, &pulled);
        let before = std::mem::replace(&mut norm, dot(&residual, &residual));
        direction.blend((norm / before) as f32, 1.0, &residual);
    }
    Ok(slopes)
}

fn dot(a: &Factors, b: &Factors) -> f64 {
    const RUN: usize = 1 << 14;
    let run = |(a, b): (&[f32], &[f32])| a.iter().zip(b).map(|(a, b)| f64::from(a * b)).sum::<f64>();
    let runs = a.vectors.values().par_chunks(RUN).zip(b.vectors.values().par_chunks(RUN));
    runs.map(run).collect::<Vec<_>>().into_iter().sum::<f64>() + run((&a.biases, &b.biases))
}
