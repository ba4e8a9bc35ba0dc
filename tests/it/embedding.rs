//! gpumf as a backend: plain arrays, a lent device, warm starts, typed errors and requests from many threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use gpumf::{Csr, Filter, Ids, LeastSquares, Model, Ratings, Request, Runtime, Setting, Side, Vectors, wgpu};
use serde_json::json;

use crate::support::*;

#[test]
fn row_j_of_the_factors_is_index_j() {
    let matrix = Csr { starts: &[0, 2, 2, 4], indices: &[3, 1, 0, 3], values: &[5.0, 1.0, 2.0, 4.0], columns: 5 };
    let model = Model::fit(Ratings::from_csr(matrix).unwrap(), &options(json!({"factors": 4})), &on("cpu")).unwrap();
    assert!(model.items().iter().eq(["0", "1", "2", "3", "4"]) && model.vectors(Side::Users).len() == 12);
    let lists = model.recommend(&["0", "1"], &Request::default(), &on("cpu")).unwrap();
    assert!(lists[0].entries.iter().map(|entry| entry.id).eq(["0"]) && !lists[1].known);
    assert!(Ratings::from_csr(Csr { columns: 3, ..matrix }).is_err());
}

#[test]
fn given_factors_make_a_model() {
    let (users, items) =
        (Vectors { values: &[1.0, 0.0, 0.0, 2.0], factors: 2 }, Vectors { values: &[1.0, 2.0, 3.0, 1.0], factors: 2 });
    let (model, folder) = (
        Model::from_factors(users, items, ["a", "b"].into_iter().collect(), Ids::numbered(2), &on("cpu")).unwrap(),
        Folder::new(),
    );
    model.save(folder.path("model")).unwrap();
    assert_eq!(folder.run("recommend model -n 1"), "user,rank,item,score,known\na,1,1,3,both\nb,1,0,4,both\n");
    assert!(folder.run("info model").contains("2 users"));
    assert!(Model::from_factors(users, items, Ids::numbered(3), Ids::numbered(2), &on("cpu")).is_err());
}

#[test]
fn solved_rows_meet_the_normal_equations() {
    let fixed = Vec::from_iter((0..30).map(|at| (at as f32 * 0.7).sin() + (at * at) as f32 / 900.0));
    let (all, q) = (Vectors { values: &fixed, factors: 5 }, |item: usize| &fixed[5 * item..][..5]);
    let rows = Csr { starts: &[0, 2], indices: &[0, 2], values: &[2.0, 3.0], columns: 6 };
    for (device, confidence) in DEVICES.iter().flat_map(|device| [(device, None), (device, Some(4.0))]) {
        let problem = LeastSquares { confidence, ..LeastSquares::default() };
        let p = gpumf::solve_rows(rows, all, &problem, &on(device)).unwrap();
        let pull = |item: usize| {
            let (value, score) =
                ([2.0, 0.0, 3.0, 0.0, 0.0, 0.0][item], q(item).iter().zip(&p).map(|(q, p)| q * p).sum::<f32>());
            let seen = f32::from(value > 0.0);
            confidence.map_or(seen * (value - score), |confidence| (1.0 + confidence * value) * (seen - score))
        };
        let pulls = Vec::from_iter((0..5).map(|k| (0..6).map(|item| pull(item) * q(item)[k]).sum::<f32>()));
        assert!(largest_gap(&pulls, &p) < 1e-3, "{device}: {pulls:?} against {p:?}");

        // A worker that has only the vectors that its rows touch.
        let gram = gpumf::gram(all, &on(device)).unwrap();
        let (part, problem) =
            (Vectors { values: &fixed[..15], factors: 5 }, LeastSquares { gram: Some(&gram), ..problem });
        assert!(
            largest_gap(&gpumf::solve_rows(Csr { columns: 3, ..rows }, part, &problem, &on(device)).unwrap(), &p)
                < 1e-4
        );
    }
}

#[test]
fn a_lent_device_trains_and_keeps_its_handler() {
    if !has_gpu() {
        return;
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default())).unwrap();
    let (device, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&heard);
    device.on_uncaptured_error(Arc::new(move |_| _ = counter.fetch_add(1, Ordering::Relaxed)));
    let (runtime, (train, test)) = (Runtime::default().on_wgpu(device.clone(), queue), generated(300, 120, 9000));
    for solver in ["hogwild", "alternating", "als", "batch", "per-user", "bayes"] {
        let options = options(json!({"solver": solver, "factors": 8, "epochs": 10}));
        let [lent, own] = [&runtime, &on("cpu")].map(|runtime| Model::fit(train.clone(), &options, runtime).unwrap());
        assert!(rmse(&lent, &test) < 1.03 * rmse(&own, &test), "{solver}");
        assert_eq!(lent.recommend(&["1"], &Request::default(), &runtime).unwrap()[0].entries.len(), 10);
    }
    assert_eq!(heard.load(Ordering::Relaxed), 0);
    // What fails on a lent device is an error of ours, not one for its handler.
    let (lost, queue) = pollster::block_on(adapter.request_device(&Default::default())).unwrap();
    lost.on_uncaptured_error(Arc::new(|error| panic!("{error}")));
    lost.destroy();
    let refused = Model::fit(train, &options(json!({})), &Runtime::default().on_wgpu(lost, queue));
    assert!(matches!(refused, Err(gpumf::Error::Gpu(_))));
    device
        .create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage: wgpu::BufferUsages::empty(),
            mapped_at_creation: false,
        })
        .destroy();
    assert_eq!(heard.load(Ordering::Relaxed), 1);
}

#[test]
fn a_warm_start_goes_on_from_the_vectors_of_the_same_ids() {
    let folder = Folder::with_ratings();
    folder.run("train train.csv -o old --factors 8");
    let first =
        |flags: &str| folder.json(&format!("train test.csv train.csv -o new --epochs 1 --learning-rate 0.001 {flags}"));
    let (warm, cold) = (first("--from old"), first("--factors 8"));
    let loss = |report: &serde_json::Value| report["history"][0]["train_rmse"].as_f64().unwrap();
    assert!(warm["options"]["factors"] == 8 && loss(&warm) < 0.85 * loss(&cold));
    folder.refuses("train train.csv -o new --from old --factors 9", &["--from", "--factors"]);
}

#[test]
fn an_error_names_its_options_by_type() {
    let error = options(json!({"solver": "als", "learning_rate": 0.1})).validate().unwrap_err();
    assert!(error.message().settings().eq([Setting::LearningRate, Setting::Solver]));
    assert!(
        error.to_string().starts_with("`learning_rate`")
            && error.message().spell(Setting::flag).starts_with("--learning-rate")
    );
}

#[test]
fn a_filter_serves_many_threads_and_outlives_an_update() {
    let (train, _) = generated(300, 200, 9000);
    for (device, step) in DEVICES.iter().flat_map(|device| [(device, 2), (device, 20)]) {
        let (runtime, allow) =
            (on(device), Vec::from_iter((0..=200).step_by(step).map(|item: usize| item.to_string())));
        let model = Model::fit(train.clone(), &options(json!({"factors": 8})), &runtime).unwrap();
        let prepared =
            Request { filter: Some(Filter::new(Some(allow.clone()), vec!["40".into()])), n: 200, ..Request::default() };
        let plain = Request { allow: Some(allow), deny: vec!["40".into()], n: 200, ..Request::default() };
        let check = |model: &Model, user: &str| {
            let [found, expected] =
                [&prepared, &plain].map(|request| model.recommend(&[user], request, &runtime).unwrap());
            assert!(
                found == expected
                    && found[0]
                        .entries
                        .iter()
                        .all(|entry| entry.id != "40" && entry.id.parse::<usize>().unwrap() % step == 0)
            );
            found[0].entries.iter().any(|entry| entry.id == "200")
        };
        std::thread::scope(|scope| {
            ["1", "2", "3"]
                .map(|user| scope.spawn(|| check(&model, user)))
                .into_iter()
                .for_each(|thread| assert!(!thread.join().unwrap()))
        });
        assert!(check(&model.update(Ratings::from_rows([("2", "200", 5.0)]).unwrap(), &runtime).unwrap(), "1"));
    }
}
