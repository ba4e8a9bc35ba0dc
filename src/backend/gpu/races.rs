//! What races cost in the model of `lockstep.rs`, and that the model is the shaders' twin.

use std::borrow::Cow;

use super::engines::rules::get_sweep_shape;
use super::layout::Layout;
use super::lockstep::LockStep;
use super::{Gpu, Tuning};
use crate::backend::calibration::samples::RatingSample;
use crate::backend::cpu::Cpu;
use crate::backend::problem::Problem;
use crate::backend::traits::Backend;
use crate::base::choices::{Order, Solver};
use crate::base::options::Options;
use crate::base::runtime::{Cancel, Runtime};
use crate::diagnose::cases::difference;
use crate::diagnose::check::{HALF_TOLERANCE, TOLERANCE};
use crate::matrix::Sparse;
use crate::matrix::factors::{Side, Sides, Weights};
use crate::models::mf::config::Config;
use crate::models::mf::fit::run_unseen;
use crate::models::mf::training_set::TrainingSet;
use crate::testing::{adapter, real_data};
use crate::{Ratings, ReadOptions, Shape};

fn generated(users: usize, items: usize, ratings: usize) -> Sparse {
    RatingSample::new(Shape { users, items, ratings }, &Runtime::default()).unwrap().matrix
}

fn read(name: &str, implicit: bool) -> Option<Sparse> {
    let ratings = Ratings::read([real_data(name)?], &ReadOptions::default(), &Runtime::default()).unwrap();
    Some(ratings.index(implicit, Order::Shuffle, &Runtime::default()).unwrap().matrix)
}

fn of(solver: Solver, factors: usize, epochs: Option<usize>) -> Options {
    Options {
        solver: Some(solver),
        implicit: solver == Solver::Bpr,
        factors: Some(factors),
        epochs,
        ..Options::default()
    }
}

/// Sums NDCG@10 over all users, since the sample that validation takes would hide differences of 2%.
fn sum_ndcg(weights: &Weights, all_clicks: &Sparse, training_clicks: &Sparse) -> f64 {
    let users: Vec<u32> = (0..all_clicks.rows() as u32).collect();
    let lists = Cpu::new().rank_items(weights, training_clicks, &users, 10, &Cancel::default()).unwrap().to_vectors();
    let get_gain = |rank: usize| 1.0 / (rank as f64 + 2.0).log2();
    let mut sum = 0.0;
    for (user, list) in lists.iter().enumerate() {
        let held_out_count = all_clicks.row(user).len() - training_clicks.row(user).len();
        let ideal_gain: f64 = (0..held_out_count.clamp(1, 10)).map(get_gain).sum();
        let hit_ranks = (0..list.len()).filter(|&rank| all_clicks.get(user, list[rank].index).is_some());
        sum += hit_ranks.map(get_gain).sum::<f64>() / ideal_gain;
    }
    sum
}

/// Returns the held-out RMSE, or for clicks NDCG, in lock step over that with no races, which the CPU's tiles give.
/// `settings` are those of `GPUMF_GPU`, and `prepare` may change the model before it runs.
fn measure_ratio(matrix: &Sparse, options: &Options, settings: &str, prepare: impl Fn(&mut LockStep)) -> f64 {
    let config = Config::new(options, matrix).unwrap();
    let cpu = Cpu::new();
    let set = TrainingSet::fold(&config, matrix, None, (0, 10));
    let measure_quality = |weights: &Weights| match options.implicit {
        true => sum_ndcg(weights, matrix, &set.matrix),
        false => {
            config.scale.squared_error(&cpu.scores(weights, &set.valid, &Cancel::default()).unwrap(), &set.valid).sqrt()
        }
    };
    let tuning = Tuning::default().with(settings).unwrap();
    let problem = set.problem(&config);
    let layout = Layout::new(config.factors, get_sweep_shape(&problem, config.factors, tuning), 32, tuning, true);
    let mut model = LockStep::new(problem, config.initial(&set.counts), layout, usize::MAX, tuning);
    prepare(&mut model);
    for epoch in 0..config.epochs {
        model.run_epoch(config.step(epoch), epoch);
    }
    let race_free = run_unseen(&set, &config, None, &cpu, &Runtime::default()).unwrap();
    let ratio = measure_quality(&model.weights) / measure_quality(&race_free);
    let worker_count = count_workers(&model);
    println!(
        "{} {settings}, {worker_count} workers, {} rows in flight: {ratio:.4}",
        config.facts.solver, layout.rows_in_flight
    );
    ratio
}

fn measure_default_ratio(matrix: &Sparse, options: &Options) -> f64 {
    measure_ratio(matrix, options, "", |_| ())
}

fn count_workers(model: &LockStep) -> usize {
    model.schedule.dispatches.iter().map(|dispatch| dispatch.worker_count).max().unwrap()
}

fn assert_32768_workers(model: &mut LockStep) {
    assert_eq!(count_workers(model), 32_768);
}

#[test]
fn hogwild_keeps_its_accuracy_on_generated_data() {
    for (users, items) in [(6000, 2000), (20_000, 100), (500, 8000)] {
        assert!(measure_default_ratio(&generated(users, items, 500_000), &of(Solver::Hogwild, 32, None)) < 1.005);
    }
}

#[test]
fn hogwild_keeps_its_accuracy_on_real_data() {
    for matrix in
        ["ml-100k/ua.base", "ml-1m/train.dat", "jester/train.tsv"].into_iter().filter_map(|name| read(name, false))
    {
        for settings in ["", "write_cap=1024"] {
            assert!(measure_ratio(&matrix, &Options::default(), settings, |_| ()) < 1.005);
        }
    }
}

/// The usual share would take 33 million ratings for so many workers. A smaller one only makes the races worse.
/// With the usual share, these ratings have fewer workers with four rows in flight each.
#[test]
fn hogwild_keeps_its_accuracy_with_32768_workers() {
    let options = of(Solver::Hogwild, 16, Some(12));
    let matrix = generated(70_000, 10_700, 10_000_000);
    assert!(measure_ratio(&matrix, &options, "share=240,rows_in_flight=1", assert_32768_workers) < 1.005);
    assert!(measure_ratio(&matrix, &options, "write_cap=1024", |model| assert_eq!(count_workers(model), 2024)) < 1.005);
}

/// After only five epochs, visiting the clicks user by user costs 2% to 4% of the NDCG, even with one worker.
const MIN_SHORT_BPR_RATIO: f64 = 0.96;

/// The usual share would take twice as many clicks for so many workers.
#[test]
#[ignore = "takes five minutes"]
fn bpr_keeps_its_accuracy_with_32768_workers() {
    let matrix = generated(200_000, 17_770, 41_000_000);
    let options = of(Solver::Bpr, 16, Some(5));
    assert!(measure_ratio(&matrix, &options, "share=500,rows_in_flight=1", assert_32768_workers) > MIN_SHORT_BPR_RATIO);
}

/// The most popular items lose most of their steps, and still have thousands left.
#[test]
fn bpr_loses_its_accuracy_only_if_popular_items_are_boosted() {
    let matrix = generated(35_000, 5000, 4_000_000);
    let options = of(Solver::Bpr, 16, Some(5));
    assert!(measure_default_ratio(&matrix, &options) > MIN_SHORT_BPR_RATIO);
    assert!(measure_ratio(&matrix, &options, "", |model| model.sufficient_steps = f32::MAX) < MIN_SHORT_BPR_RATIO);
}

#[test]
fn a_rating_per_worker_loses_its_accuracy() {
    let prepare = |model: &mut LockStep| model.schedule_single_entries(32_768);
    assert!(measure_ratio(&generated(6000, 2000, 500_000), &of(Solver::Hogwild, 32, None), "", prepare) > 1.02);
}

#[test]
fn per_user_keeps_its_accuracy() {
    assert!(measure_default_ratio(&generated(6000, 2000, 500_000), &of(Solver::PerUser, 32, None)) < 1.005);
}

#[test]
fn bpr_keeps_its_accuracy() {
    for clicks in [Some(generated(5000, 2000, 150_000)), read("lastfm/train.tsv", true)].into_iter().flatten() {
        assert!(measure_default_ratio(&clicks, &of(Solver::Bpr, 64, None)) > 0.98);
    }
}

/// Some users have most of the items, so that BPR at times finds no unseen one. The shared rows claim twice the
/// entries that they have, so that every boost after the first epoch is above 1.
#[test]
fn with_one_worker_the_model_agrees_with_the_shaders() {
    let Some(adapter) = adapter() else { return };
    let matrix = generated(60, 20, 500);
    for (solver, settings) in [
        (Solver::Hogwild, "rows_in_flight=1"),
        (Solver::Hogwild, "write_cap=30,run=6"),
        (Solver::Hogwild, "f16=true"),
        (Solver::PerUser, ""),
        (Solver::Bpr, "rows_in_flight=1"),
        (Solver::Bpr, "write_cap=30"),
        (Solver::Bpr, "f16=true,lanes=4"),
    ] {
        let tuning = Tuning::default().with(&format!("workers=1,share=1,lanes=2,{settings}")).unwrap();
        let gpu = Gpu::open(&adapter, tuning, None).unwrap();
        let config = Config::new(&of(solver, 20, Some(4)), &matrix).unwrap();
        let set = TrainingSet::new(&config, Cow::Borrowed(&matrix), None, Vec::new());
        let counts =
            Sides { users: set.counts.users.clone(), items: set.counts.items.iter().map(|count| 2 * count).collect() };
        let problem = Problem { counts: &counts, ..set.problem(&config) };
        let start = config.initial(&counts).rescaled(100.0);
        let layout = gpu.get_sweep_layout(20, get_sweep_shape(&problem, 20, tuning));
        let mut model = LockStep::new(problem, start.clone(), layout, gpu.trips(), tuning);
        let mut engine = gpu.engine(problem, start).unwrap();
        for epoch in 0..config.epochs {
            let passes = config.facts.passes.unwrap()(config.step(epoch), config.ridge());
            engine.run(&passes[0], epoch, &Cancel::default()).unwrap();
            model.run_epoch(config.step(epoch), epoch);
        }
        let flatten = |weights: &Weights| {
            Side::BOTH.map(|side| [weights[side].vectors.values(), &weights[side].biases].concat()).concat()
        };
        let error = difference(&flatten(&engine.weights().unwrap()), &flatten(&model.weights));
        assert!(error < if layout.half { HALF_TOLERANCE } else { TOLERANCE }, "{solver}, {settings}: {error}");
    }
}
