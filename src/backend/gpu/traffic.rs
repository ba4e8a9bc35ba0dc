//! What crosses the bus: no weights after the first epoch, and only the query in a model's later requests.

use std::borrow::Cow;

use super::{Gpu, Tuning};
use crate::backend::calibration::samples::{FeatureSample, RatingSample};
use crate::backend::device::Session;
use crate::backend::fm::FmState;
use crate::backend::problem::{Penalties, Ridge};
use crate::backend::resident::CacheOwner;
use crate::backend::solve::RowProblems;
use crate::backend::traits::Backend;
use crate::backend::work::Work;
use crate::base::choices::{Kind, Rank, Solver};
use crate::base::options::Options;
use crate::base::random::Key;
use crate::base::runtime::{Cancel, Runtime};
use crate::data::Shape;
use crate::matrix::factors::{Factors, Scale};
use crate::matrix::{Entry, Sparse};
use crate::models::mf::config::Config;
use crate::models::mf::fit::Factorizer;
use crate::models::mf::training_set::TrainingSet;
use crate::testing::adapter;
use crate::train::epochs::Learner;
use crate::{Device, Model, Ratings, Request};

/// Submissions are not cut by the clock, so the counts do not depend on the machine's speed.
fn unhurried() -> Tuning {
    Tuning { milliseconds: Some(u32::MAX), ..Tuning::default() }
}

#[test]
fn an_epoch_moves_no_weights_and_makes_no_buffers() {
    const FACTORS: usize = 8;
    let (Some(adapter), cancel) = (adapter(), &Cancel::default()) else { return };
    let gpu = Gpu::open(&adapter, unhurried(), None).unwrap();
    let matrix =
        RatingSample::new(Shape { users: 20_000, items: 5000, ratings: 60_000 }, &Runtime::default()).unwrap().matrix;
    let of_ratings = [
        (Solver::Hogwild, 3),
        (Solver::Alternating, 4),
        (Solver::PerUser, 5),
        (Solver::Batch, 6),
        (Solver::Als, 24),
        (Solver::Bayes, 22),
    ];
    let solvers = of_ratings
        .map(|(solver, most)| (solver, false, most))
        .into_iter()
        .chain([(Solver::Als, true, 28), (Solver::Bpr, true, 12)]);
    for (solver, implicit, dispatches) in solvers {
        let options =
            Options { solver: Some(solver), implicit, factors: Some(FACTORS), epochs: Some(5), ..Options::default() };
        let config = Config::new(&options, &matrix).unwrap();
        let valid = matrix.sample(100).collect();
        let (set, mut engine) = (TrainingSet::new(&config, Cow::Borrowed(&matrix), None, valid), None);
        let mut learner = Factorizer::new(&set, &config, &gpu, &mut engine, None, 0, cancel).unwrap();
        let mut epoch = |number| {
            learner.epoch(number, cancel)?;
            assert!(learner.validate(cancel)?.is_some() || solver == Solver::Bayes && number < 3);
            learner.set_aside().map(drop)
        };
        (0..3).try_for_each(&mut epoch).unwrap();
        let usage = gpu.metered(false, || epoch(3)).unwrap();
        // The smaller side's vectors alone are more than this.
        assert!(
            usage.allocations == 0 && usage.uploaded + usage.downloaded < 4 * FACTORS * matrix.columns(),
            "{solver}: {usage:?}"
        );
        // Validation takes one dispatch.
        assert!(usage.dispatches() <= dispatches + 1 && usage.waits <= 10, "{solver}: {usage:?}");
    }
}

#[test]
fn an_epoch_of_a_million_examples_takes_few_dispatches_and_no_buffers() {
    let (Some(adapter), cancel) = (adapter(), &Cancel::default()) else { return };
    let (gpu, sample) = (Gpu::open(&adapter, unhurried(), None).unwrap(), FeatureSample::new(Kind::Fm, 1_000_000));
    let mut engine = sample.engine(&gpu).unwrap();
    let mut epoch = || sample.epoch(&mut *engine, cancel).and_then(|_| engine.set_aside().map(drop));
    epoch().unwrap();
    let usage = gpu.metered(false, epoch).unwrap();
    assert!(usage.allocations == 0 && usage.dispatches() <= 300 && usage.downloaded < 1 << 20, "{usage:?}");
}

/// Returns the bytes that the second of two runs of `request` uploads to the one device of `runtime`.
fn measure_second_upload(runtime: &Runtime, request: impl Fn()) -> usize {
    request();
    let gpu = Session::open(runtime, Work::default()).unwrap().gpu().unwrap().clone();
    let usage = gpu.metered(false, || {
        request();
        Ok(())
    });
    usage.as_ref().unwrap().kernels.values().next().expect("the request ran on this device");
    usage.unwrap().uploaded
}

#[test]
fn a_second_request_uploads_only_its_query() {
    const FACTORS: usize = 32;
    /// The uniforms of a few dispatches.
    const OVERHEAD: usize = 4096;
    let Some(_) = adapter() else { return };
    let ratings =
        Ratings::generate(Shape { users: 1000, items: 3000, ratings: 30_000 }, 0, &Runtime::default()).unwrap();
    let pairs = Ratings::from_pairs([("1", "2"), ("3", "4")]).unwrap();
    for rank in [Rank::Factors, Rank::Anytime] {
        let options = Options { factors: Some(FACTORS), epochs: Some(1), rank: Some(rank), ..Options::default() };
        let model = Model::fit(ratings.clone(), &options, &Runtime::default()).unwrap();
        let runtime = &Runtime::default().device(Device::Gpu);
        let recommend = |users: &[&str]| _ = model.recommend(users, &Request::default(), runtime).unwrap();
        assert!(measure_second_upload(runtime, || recommend(&["7"])) < OVERHEAD);
        assert!(measure_second_upload(runtime, || _ = model.predict(&pairs, runtime).unwrap()) < OVERHEAD);
        let users: Vec<&str> = model.users().iter().collect();
        // Their vectors and histories are on the device too, so a user is an index and a span.
        assert!(measure_second_upload(runtime, || recommend(&users)) < 12 * users.len() + 4 * OVERHEAD);
    }
}

#[test]
fn a_second_sweep_of_a_cluster_worker_uploads_no_entries() {
    let Some(adapter) = adapter() else { return };
    let gpu = Gpu::open(&adapter, unhurried(), None).unwrap();
    let sample = RatingSample::new(Shape { users: 400, items: 300, ratings: 50_000 }, &Runtime::default()).unwrap();
    let weights = sample.weights(4);
    let ridge = Ridge { penalties: Penalties::default(), confidence: None, steps: 1 };
    let problems = RowProblems {
        rows: &sample.matrix,
        fixed: &weights.items,
        rescale: 1.0,
        scale: Scale::RAW,
        biased: false,
        ridge,
        gram: None,
    };
    let measure_upload = |owner: &CacheOwner| {
        let sweep = || problems.sweep(weights.users.clone(), owner.get_key(), &gpu, &Cancel::default()).map(drop);
        gpu.metered(false, sweep).unwrap().uploaded
    };
    let owner = CacheOwner::default();
    let [first, second] = [(); 2].map(|()| measure_upload(&owner));
    assert!(first - second >= size_of_val(sample.matrix.entries()), "{first} {second}");
    assert!(measure_upload(&CacheOwner::default()) > second + size_of_val(sample.matrix.entries()) / 2);
}

#[test]
fn a_second_prediction_of_a_feature_model_uploads_no_weights() {
    let Some(adapter) = adapter() else { return };
    let gpu = Gpu::open(&adapter, unhurried(), None).unwrap();
    let shape = FeatureSample::new(Kind::Deepfm, 64).shape;
    let weights = FmState::new(&shape, Factors::zeros(shape.field_of.len(), shape.columns()), Key(0)).weights;
    let mut rows = Sparse::new(shape.intercept());
    rows.push_row([Entry { index: 3, value: 1.0 }]);
    let owner = CacheOwner::default();
    let predict = || gpu.fm_scores(&shape, owner.wrap(&weights), &rows, &Cancel::default()).map(drop);
    let [first, second] = [(); 2].map(|()| gpu.metered(false, predict).unwrap().uploaded);
    assert!(first > 1 << 20 && second < 8192, "{first} {second}");
}
