//! One behaviour suite over every solver and device.

use gpumf::{Model, Options, Ratings, Side};
use serde_json::{Value, json};

use crate::support::*;

const SOLVERS: [&str; 6] = ["hogwild", "alternating", "als", "bayes", "batch", "per-user"];

fn fit(ratings: &Ratings, device: &str, flags: Value) -> Model {
    Model::fit(ratings.clone(), &options(flags), &on(device)).unwrap()
}

fn everywhere<T: Copy>(each: &[T]) -> impl Iterator<Item = (&'static str, T)> {
    DEVICES.iter().flat_map(move |&device| each.iter().map(move |&one| (device, one)))
}

#[test]
fn every_solver_beats_biases_alone() {
    let (train, test) = generated(400, 150, 20_000);
    for (device, solver) in everywhere(&SOLVERS) {
        let evaluation =
            fit(&train, device, json!({"solver": solver, "factors": 8})).evaluate(&test, None, &on(device)).unwrap();
        assert!(
            evaluation.metrics.rmse.unwrap() < 0.93 * evaluation.baseline.rmse.unwrap(),
            "{solver} on the {device}: {evaluation:?}"
        );
    }
}

#[test]
fn runs_repeat_whatever_the_thread_count() {
    let (train, _) = generated(2000, 600, 60_000);
    for (device, solver) in everywhere(&["hogwild", "alternating", "als", "bayes", "batch", "per-user", "bpr"]) {
        if device == "gpu" && ["hogwild", "per-user", "bpr"].contains(&solver) {
            continue;
        }
        let flags = options(json!({"solver": solver, "implicit": solver == "bpr", "factors": 8, "epochs": 3}));
        let [one, three] =
            [1, 3].map(|threads| Model::fit(train.clone(), &flags, &on(device).threads(threads)).unwrap());
        assert!(one.vectors(Side::Items) == three.vectors(Side::Items), "{solver} on the {device}");
    }
}

#[test]
fn whole_runs_agree_between_the_devices() {
    let (train, test) = generated(400, 150, 20_000);
    for solver in ["alternating", "als", "batch"] {
        let runs = Vec::from_iter(
            DEVICES.iter().map(|device| predictions(&fit(&train, device, json!({"solver": solver})), &test)),
        );
        assert!(largest_gap(&runs[0], &runs[runs.len() - 1]) < 0.01, "{solver}");
    }
}

#[test]
fn every_option_changes_the_result_or_is_refused() {
    let (train, test) = generated(100, 60, 2000);
    let changes = json!({
        "epochs": 4, "learning_rate": 0.011, "decay": 0.5, "regularization": 0.3, "no_bias": true, "order": "file",
        "seed": 5, "tolerance": 1e6, "confidence": 2.0, "bias_learning_rate": 0.002, "relative_rate": 0.3,
        "bias_regularization": 0.5, "row_regularization": 0.5, "bias_row_regularization": 0.5, "task": "regression", "fade": 0.5,
    });
    let bases = SOLVERS.map(|solver| (solver, false)).into_iter().chain([("als", true), ("bpr", true)]);
    for (device, (solver, implicit)) in everywhere(&Vec::from_iter(bases)) {
        let mut base = json!({"solver": solver, "implicit": implicit, "factors": 8, "epochs": 3});
        if implicit {
            base["regularization"] = 0.05.into();
        }
        let before = predictions(&fit(&train, device, base.clone()), &test);
        for (name, value) in changes.as_object().unwrap() {
            let mut flags = base.clone();
            flags[name] = value.clone();
            match Model::fit(train.clone(), &options(flags), &on(device)) {
                Ok(model) => assert!(predictions(&model, &test) != before, "{name} with {solver} on the {device}"),
                Err(error) => assert!(error.to_string().contains(&format!("`{name}` does not apply")), "{error}"),
            }
        }
    }
}

#[test]
fn the_reported_settings_give_the_same_model() {
    let (train, test) = generated(200, 100, 6000);
    let flags = SOLVERS.map(|solver| json!({"solver": solver, "epochs": 4})).into_iter();
    for flags in flags.chain([json!({"implicit": true}), json!({"no_bias": true}), json!({"order": "file"})]) {
        let model = fit(&train, "cpu", flags);
        let again = Model::fit(train.clone(), model.options(), &on("cpu")).unwrap();
        assert!(predictions(&model, &test) == predictions(&again, &test), "{}", model.options());
    }
}

#[test]
fn defaults_follow_the_scale_of_the_ratings() {
    let (train, test) = generated(200, 100, 6000);
    for (solver, factor) in SOLVERS.into_iter().flat_map(|solver| [(solver, 20.0), (solver, 1e-12)]) {
        let scaled =
            Ratings::from_rows(rows(&train).into_iter().map(|(user, item, value)| (user, item, factor * value)))
                .unwrap();
        let [plain, scaled] = [&train, &scaled]
            .map(|ratings| predictions(&fit(ratings, "cpu", json!({"solver": solver, "epochs": 10})), &test));
        assert!(
            largest_gap(&plain, &Vec::from_iter(scaled.iter().map(|x| x / factor))) < 2e-3,
            "{solver} times {factor}"
        );
    }
}

#[test]
fn a_small_matrix_is_completed() {
    let folder = Folder::new();
    folder.write("matrix.csv", ",4.5,2,\n4,,3.5,\n,5,,2\n,3.5,4,1\n");
    for device in &*DEVICES {
        let flags = "--no-bias --factors 2 --regularization 0 --learning-rate 0.01 --decay 1 --epochs 5000";
        folder.run(&format!("train matrix.csv --format matrix -o model {flags} --device {device}"));
        let evaluation = folder.json("evaluate model matrix.csv --format matrix");
        assert!(evaluation["rmse"].as_f64().unwrap() < 0.1 && evaluation["rows"] == 9, "{evaluation}");
        assert_eq!(folder.table(&format!("predict model --all --device {device}")).len(), 16);
    }
}

#[test]
fn more_factors_than_ratings_stay_finite() {
    let cells = (0..16).map(|at| ((at / 4).to_string(), (at % 4).to_string(), (at * 7 % 5 + 1) as f32));
    let ratings = Ratings::from_rows(cells).unwrap();
    for (device, (solver, implicit)) in
        everywhere(&[("hogwild", false), ("als", false), ("batch", false), ("als", true)])
    {
        for regularization in [None, Some(0.0)] {
            let model = fit(
                &ratings,
                device,
                json!({"solver": solver, "implicit": implicit, "factors": 16, "regularization": regularization}),
            );
            assert!(
                model.vectors(Side::Users).iter().chain(&model.vectors(Side::Items)).all(|x| x.abs() < 1e3),
                "{solver} on the {device}"
            );
        }
    }
}

#[test]
fn bpr_finishes_when_a_user_has_every_item() {
    let clicks = Ratings::from_pairs([("all", "x"), ("all", "y"), ("all", "z"), ("one", "x")]).unwrap();
    for device in &*DEVICES {
        let model = fit(&clicks, device, json!({"implicit": true, "solver": "bpr", "factors": 8}));
        let scores = predictions(&model, &Ratings::from_pairs([("one", "x"), ("one", "y")]).unwrap());
        assert!(scores[0] > scores[1]);
    }
}

#[test]
fn time_order_follows_tastes_that_flip() {
    // Half way through, everyone comes to like the items that they disliked.
    let line = |user: u64, turn: u64, late: bool| {
        // Each user has their own order, or the pair alone would tell the time.
        let item = (7 * user + (1 + user % 100) * turn) % 101;
        format!(
            "{user},{item},{},2020-{:02}-{:02}\n",
            if (user % 2 == item % 2) == late { 5 } else { 1 },
            1 + turn / 25,
            1 + turn % 25
        )
    };
    let lines = |turns: std::ops::Range<u64>| {
        (0..200).flat_map(|user| turns.clone().rev().map(move |turn| line(user, turn, turn >= 45))).collect::<String>()
    };
    let folder = Folder::new();
    folder.write("train.csv", lines(0..90));
    folder.write("test.csv", lines(90..100));
    for device in &*DEVICES {
        let [shuffled, timed] = ["shuffle", "time"].map(|order| {
            folder.run(&format!("train train.csv -o model --factors 8 --order {order} --device {device}"));
            folder.json("evaluate model test.csv")["rmse"].as_f64().unwrap()
        });
        assert!(timed < 0.7 * shuffled, "{timed} against {shuffled} on the {device}");
    }
}

#[test]
fn one_thread_keeps_the_order_exactly() {
    // The vectors barely move, which leaves the biases easy to follow by hand.
    let ratings =
        Ratings::from_rows((0..5000).map(|at| ((at % 71).to_string(), (at / 71).to_string(), (at % 5) as f32)))
            .unwrap();
    let flags = json!({"order": "file", "epochs": 1, "factors": 1, "learning_rate": 1e-9, "bias_learning_rate": 0.25, "regularization": 0.0});
    let model = Model::fit(ratings.clone(), &options(flags), &on("cpu").threads(1)).unwrap();
    let (mut users, mut items) = ([0f32; 71], [0f32; 71]);
    for at in 0..5000 {
        let error = (at % 5) as f32 - 2.0 - users[at % 71] - items[at / 71];
        (users[at % 71], items[at / 71]) = (users[at % 71] + error / 4.0, items[at / 71] + error / 4.0);
    }
    assert!(
        largest_gap(model.biases(Side::Users), &users) < 5e-3 && largest_gap(model.biases(Side::Items), &items) < 5e-3
    );
}

#[test]
fn a_quarter_of_the_memory_gives_the_same_model() {
    let (train, test) = generated(3000, 400, 110_000);
    for solver in ["alternating", "hogwild", "als"].into_iter().filter(|_| has_gpu()) {
        let flags: Options = options(json!({"solver": solver, "factors": 8, "epochs": 10, "rank": "factors"}));
        let runtimes = [on("gpu"), on("gpu").gpu_memory(8 * train.len() as u64 / 4)];
        let [whole, streamed] = runtimes.map(|runtime| Model::fit(train.clone(), &flags, &runtime).unwrap());
        assert!((rmse(&streamed, &test) / rmse(&whole, &test) - 1.0).abs() < 0.005, "{solver}");
        assert!(solver != "alternating" || whole.vectors(Side::Users) == streamed.vectors(Side::Users));
    }
}

#[test]
fn bayes_is_no_worse_than_biases_on_few_ratings() {
    for (users, items, ratings) in [(1500, 1000, 5000), (3000, 300, 6000), (200, 200, 2500)] {
        let (train, test) = generated(users, items, ratings);
        let bayes = options(json!({"solver": "bayes", "rank": "factors"}));
        let found = Model::fit(train, &bayes, &on("cpu")).unwrap().evaluate(&test, None, &on("cpu")).unwrap();
        assert!(found.metrics.rmse.unwrap() <= 1.002 * found.baseline.rmse.unwrap(), "{users}: {found:?}");
    }
}
