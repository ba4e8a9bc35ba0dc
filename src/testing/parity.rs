//! Every kernel on every device against the reference.

use std::process::Stdio;
use std::time::Duration;

use process_control::{ChildExt, Control};
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::{Reference, adapter, cases};
use crate::backend::cpu::Cpu;
use crate::backend::gpu::{Gpu, Tuning};
use crate::backend::problem::{Pass, Problem};
use crate::backend::search::{Candidates, Queries};
use crate::backend::traits::Backend;
use crate::base::choices::{Order, Solver};
use crate::base::options::Options;
use crate::base::runtime::{Cancel, Runtime};
use crate::diagnose::cases::difference;
use crate::diagnose::check::{Variant, list_variants};
use crate::matrix::factors::{Factors, Side, Weights};
use crate::matrix::{Dense, Entry, Sparse};
use crate::models::mf::config::Config;
use crate::models::mf::training_set::TrainingSet;
use crate::{Ratings, Shape};

fn assert_parity(backend: &dyn Backend, variant: &Variant) {
    let Variant { name, factors, .. } = variant;
    for (kernel, case, tolerance) in variant.get_cases() {
        let error = difference(&case(backend, *factors).unwrap(), &case(&Reference, *factors).unwrap());
        assert!(error <= tolerance, "{kernel} on {} with {name}, {factors} factors: {error}", backend.name());
    }
}

/// The CPU, and the GPU if there is one.
fn backends() -> Vec<Box<dyn Backend>> {
    let gpu = adapter().map(|adapter| Box::new(Gpu::open(&adapter, Tuning::from_env().unwrap(), None).unwrap()) as _);
    [Box::new(Cpu::new()) as _].into_iter().chain(gpu).collect()
}

#[test]
fn every_simd_level_matches_the_reference() {
    for cpu in Cpu::levels() {
        for factors in [1, 16, 31, 33, 64, 96, 100, 128, 1024] {
            assert_parity(&cpu, &Variant::new(Tuning::default(), "", factors, &[]).unwrap());
        }
    }
}

#[test]
fn every_gpu_variant_matches_the_reference() {
    let Some(adapter) = adapter() else { return };
    for variant in list_variants(&adapter, Tuning::default()).unwrap() {
        assert_parity(&Gpu::open(&adapter, variant.tuning, None).unwrap(), &variant);
    }
}

/// Mesa reads its subgroup size once per process, so this test runs itself again for each size.
#[test]
fn other_subgroup_sizes_match_the_reference() {
    const WIDTH: &str = "LP_NATIVE_VECTOR_WIDTH";
    let Some(adapter) = adapter().filter(|adapter| adapter.info.name.starts_with("llvmpipe")) else { return };
    if let Ok(bits) = std::env::var(WIDTH) {
        let lanes = bits.parse::<usize>().unwrap() / 32;
        assert_eq!(adapter.info.lanes, lanes);
        let variant = Variant::new(Tuning::default(), &format!("lanes={lanes}"), 33, &[]).unwrap();
        return assert_parity(&Gpu::open(&adapter, variant.tuning, None).unwrap(), &variant);
    }
    for bits in ["128", "512"] {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let child = again.arg("other_subgroup_sizes").env(WIDTH, bits).stdout(Stdio::piped()).spawn().unwrap();
        let control = child.controlled_with_output().time_limit(Duration::from_secs(600)).terminate_for_timeout();
        let output = control.wait().unwrap().expect("the subprocess timed out");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    }
}

#[test]
fn top_n_equals_brute_force() {
    // Vectors of a few small whole numbers tie often, and their scores are exact.
    let rows = |count| prop::collection::vec(prop::array::uniform4(-2..3), count);
    let marks = prop::collection::vec(prop::collection::vec(prop::bool::weighted(0.3), 150), 10);
    let (strategy, backends) = ((rows(1..150), rows(1..10), marks, 1..200usize), backends());
    let result = TestRunner::new(cases(60)).run(&strategy, |(items, queries, marks, n)| {
        let dense = |rows: &[[i32; 4]]| {
            Dense::from_rows(rows.len(), 3, |row, values| (0..3).for_each(|k| values[k] = rows[row][k] as f32))
        };
        let side = Factors { vectors: dense(&items), biases: items.iter().map(|item| item[3] as f32).collect() };
        let allowed = || (0..items.len() as u32).filter(|&item| item == 0 || !marks[9][item as usize]);
        let seen = |query: usize| {
            (0..items.len() as u32)
                .filter(|&item| marks[query][item as usize])
                .map(|index| Entry { index, value: 1.0 })
                .collect()
        };
        let seen: Vec<Vec<Entry>> = (0..queries.len()).map(seen).collect();
        let flags: Vec<bool> = (0..items.len()).map(|item| item == 0 || !marks[9][item]).collect();
        let candidates = Candidates { allowed: Some(&flags), ..Candidates::from_factors(&side) };
        let excluded = Vec::from_iter(seen.iter().map(Vec::as_slice));
        for backend in &backends {
            let batch = Queries { vectors: &dense(&queries), excluded: &excluded, source: None };
            let lists = backend.search(candidates, batch, n, &Cancel::default()).unwrap().to_vectors();
            for ((list, query), marks) in lists.iter().zip(&queries).zip(&marks) {
                let score = |item: &[i32; 4]| item[3] + (0..3).map(|k| item[k] * query[k]).sum::<i32>();
                let mut all: Vec<_> = allowed()
                    .filter(|&item| !marks[item as usize])
                    .map(|item| (-score(&items[item as usize]), item))
                    .collect();
                all.sort_unstable();
                all.truncate(n);
                prop_assert_eq!(Vec::from_iter(list.iter().map(|hit| (-hit.score as i32, hit.index))), all);
            }
        }
        Ok(())
    });
    result.unwrap();
}

/// The squared error plus the penalties; for clicks over every cell.
fn objective(problem: &Problem, config: &Config, weights: &Weights) -> f64 {
    let all = (0..problem.matrix.rows() * problem.matrix.columns())
        .map(|at| (at / problem.matrix.columns(), at % problem.matrix.columns()));
    let rows = crate::matrix::factors::Sides::new(|side| super::reference::widen(&weights[side]));
    let dot = super::reference::dot;
    let error = |(user, item): (usize, usize)| {
        let (p, q) = (&rows.users[user], &rows.items[item]);
        let value = problem.matrix.row(user).iter().find(|entry| entry.index as usize == item).map(|entry| entry.value);
        let (weight, target) = match (config.ridge().confidence, value) {
            (None, value) => (f32::from(value.is_some()), problem.scale.target(value.unwrap_or(0.0))),
            (Some(confidence), value) => (1.0 + confidence * value.unwrap_or(0.0), f32::from(value.is_some())),
        };
        f64::from(weight) * (f64::from(target) - p[0] - q[0] - dot(&p[1..], &q[1..])).powi(2)
    };
    let (penalties, rows) = (config.penalties(), &rows);
    let penalty = |(row, &count): (&Vec<f64>, &u32)| {
        f64::from(penalties.bias.total(count as usize)) * row[0] * row[0]
            + f64::from(penalties.vector.total(count as usize)) * dot(&row[1..], &row[1..])
    };
    all.map(error).sum::<f64>()
        + Side::BOTH.iter().flat_map(|&side| rows[side].iter().zip(&problem.counts[side])).map(penalty).sum::<f64>()
}

#[test]
fn an_als_sweep_never_raises_the_objective() {
    let runtime = Runtime::default();
    let ratings = Ratings::generate(Shape { users: 120, items: 60, ratings: 2000 }, 0, &runtime).unwrap();
    let matrix = ratings.index(false, Order::Shuffle, &runtime).unwrap().matrix;
    for (backend, implicit) in backends().iter().flat_map(|backend| [(backend, false), (backend, true)]) {
        let config = Config::new(
            &Options { solver: Some(Solver::Als), implicit, factors: Some(8), ..Options::default() },
            &matrix,
        )
        .unwrap();
        let set = TrainingSet::new(&config, std::borrow::Cow::Borrowed(&matrix), None, Vec::new());
        let (problem, start) = (set.problem(&config), config.initial(&set.counts));
        let mut values = vec![objective(&problem, &config, &start)];
        let mut engine = backend.engine(problem, start).unwrap();
        for side in [Side::BOTH; 6].concat() {
            engine.run(&Pass::Als(side, config.ridge()), 0, &Cancel::default()).unwrap();
            values.push(objective(&problem, &config, &engine.weights().unwrap()));
        }
        assert!(
            values.windows(2).all(|pair| pair[1] <= pair[0] * (1.0 + 1e-7)) && values[12] < 0.9 * values[0],
            "{values:?}"
        );
    }
}

#[test]
fn every_rating_of_a_very_long_row_is_used() {
    // A million users with one item, the first of whom has 100,000 more.
    let mut matrix = Sparse::new(100_001);
    let entry = |index: u32| Entry { index, value: 2.0 };
    matrix.push_row((0..=100_000).map(entry));
    (1..1_000_000).for_each(|_| matrix.push_row([entry(0)]));
    for (backend, solver) in backends()
        .iter()
        .flat_map(|backend| [Solver::Hogwild, Solver::Alternating, Solver::Als].map(|solver| (backend, solver)))
    {
        let options = Options { solver: Some(solver), factors: Some(8), ..Options::default() };
        let config = Config::resolve(&options, crate::matrix::factors::Scale::RAW, matrix.len()).unwrap();
        let set = TrainingSet::new(&config, std::borrow::Cow::Borrowed(&matrix), None, Vec::new());
        let zeros = crate::matrix::factors::Sides::new(|side| Factors::zeros(set.counts[side].len(), 8));
        let mut engine = backend.engine(set.problem(&config), zeros).unwrap();
        // Weights that stay zero make each rating add exactly 4 to the loss.
        let (step, ridge) = (Default::default(), crate::backend::problem::Ridge { steps: 0, ..config.ridge() });
        for side in Side::BOTH {
            let pass = match solver {
                Solver::Hogwild => Pass::Hogwild(step),
                Solver::Alternating => Pass::Alternate(side, step),
                _ => Pass::Als(side, ridge),
            };
            assert_eq!(engine.run(&pass, 0, &Cancel::default()).unwrap(), 4.0 * matrix.len() as f64, "{solver}");
        }
    }
}
