//! Updates stay near retraining and lose nothing, and no outlier spoils a model.

use std::process::Stdio;

use gpumf::{Model, Ratings};
use serde_json::json;

use crate::support::*;

fn with_row(ratings: &Ratings, value: f32) -> Ratings {
    Ratings::from_rows(rows(ratings).into_iter().chain([("slip", "3", value), ("slip", "4", 3.0)])).unwrap()
}

#[test]
fn one_mistyped_rating_changes_no_solver() {
    let (train, test) = generated(500, 200, 20_000);
    for (device, solver) in DEVICES.iter().flat_map(|device| {
        ["hogwild", "alternating", "als", "bayes", "batch", "per-user"].map(|solver| (device, solver))
    }) {
        let fit = |ratings| {
            Model::fit(ratings, &options(json!({"solver": solver, "factors": 8, "epochs": 20})), &on(device)).unwrap()
        };
        let clean = fit(with_row(&train, 5.0));
        let updated = clean.update(Ratings::from_rows([("1", "2", 1e30)]).unwrap(), &on(device)).unwrap();
        for model in [fit(with_row(&train, 55.0)), fit(with_row(&train, 9999.0)), updated] {
            assert!(rmse(&model, &test) < 1.005 * rmse(&clean, &test), "{solver} on the {device}");
            assert!(predictions(&model, &test).iter().all(|value| (1.0..=5.0).contains(value)));
        }
    }
}

#[test]
fn an_outlier_is_named_by_its_line() {
    let folder = Folder::with_ratings();
    folder.write("slip.csv", "user,item,rating\n1,1,4\n1,2,1e30\n");
    for command in ["train train.csv slip.csv -o model --epochs 2", "update model slip.csv -o model"] {
        assert!(folder.outputs(command).1.contains("slip.csv, line 3 is far outside 1 to 5"));
        assert!(folder.json("evaluate model test.csv")["rmse"].as_f64().unwrap() < 1.2);
    }
}

#[test]
fn an_honest_heavy_tail_trains() {
    let (train, _) = generated(500, 200, 20_000);
    let amount =
        |(at, (user, item, value)): (usize, (_, _, f32))| (user, item, value.exp() / (1 + at * 7919 % 997) as f32);
    let amounts = Ratings::from_rows(rows(&train).into_iter().enumerate().map(amount)).unwrap();
    let model = Model::fit(amounts.clone(), &options(json!({})), &on("cpu")).unwrap();
    let evaluation = model.evaluate(&amounts, None, &on("cpu")).unwrap();
    assert!(evaluation.metrics.rmse < evaluation.baseline.rmse.map(|rmse| 1.02 * rmse), "{evaluation:?}");
    assert!(predictions(&model, &amounts).iter().any(|&value| value > 2.0 * model.mean()));
}

#[test]
fn many_small_updates_move_an_item_as_retraining_does() {
    let (train, _) = generated(4000, 200, 60_000);
    let users = Vec::from_iter(train.users().iter());
    let rate =
        |users: &[&'_ str], value| Vec::from_iter(users.iter().map(|user| (user.to_string(), "hit".to_owned(), value)));
    let owned = rows(&train).into_iter().map(|(user, item, value)| (user.to_owned(), item.to_owned(), value));
    let old = Vec::from_iter(owned.chain(rate(&users[..1000], 5.0)));
    let fit =
        |rows| Model::fit(Ratings::from_rows(rows).unwrap(), &options(json!({"factors": 8})), &on("cpu")).unwrap();
    let mut model = fit(old.clone());
    for batch in users[1000..3500].chunks(50) {
        model = model.update(Ratings::from_rows(rate(batch, 1.0)).unwrap(), &on("cpu")).unwrap();
    }
    let whole = fit([old, rate(&users[1000..3500], 1.0)].concat());
    let others = Ratings::from_pairs(users[3500..].iter().map(|&user| (user, "hit"))).unwrap();
    let mean = |model| predictions(model, &others).iter().sum::<f32>() / others.len() as f32;
    assert!((mean(&model) - mean(&whole)).abs() < 0.15, "{} against {}", mean(&model), mean(&whole));
}

#[test]
fn a_model_grown_by_updates_stays_near_retraining() {
    let (train, test) = generated(600, 200, 30_000);
    let mut all = rows(&train);
    all.sort_by_key(|row| crc32fast::hash(format!("{row:?}").as_bytes()));
    let fit = |rows: &[_]| {
        Model::fit(Ratings::from_rows(rows.to_vec()).unwrap(), &options(json!({"factors": 16})), &on("cpu")).unwrap()
    };
    for size in [300, 5000] {
        let update =
            |model: Model, batch: &[_]| model.update(Ratings::from_rows(batch.to_vec()).unwrap(), &on("cpu")).unwrap();
        let grown = all[2000..].chunks(size).fold(fit(&all[..2000]), update);
        assert!(rmse(&grown, &test) < 1.01 * rmse(&fit(&all), &test), "{size}");
    }
}

#[test]
fn a_small_update_leaves_the_lists_of_other_users_much_as_they_were() {
    let folder = Folder::with_ratings();
    folder.run("train train.csv -o model --implicit");
    folder.write("new.csv", "user,item,rating\nvisitor,7,1\n");
    folder.run("update model new.csv -o updated");
    let [before, after] = ["model", "updated"].map(|model| folder.table(&format!("recommend {model} -n 1")));
    let same = before.iter().zip(&after).filter(|(before, after)| before[..3] == after[..3]).count();
    assert!(10 * same > 9 * before.len(), "{same} of {}", before.len());
}

#[test]
fn the_same_clicks_count_twice_only_when_forced() {
    let folder = Folder::new();
    folder.write("old", "a,x\nb,y\n");
    folder.write("new", "a,y\nc,x\n");
    folder.write("again", "user,item\nc,x\na,y\n");
    folder.run("train old -o model");
    folder.run("update model new -o model");
    for files in ["old", "new", "again"] {
        folder.refuses(&format!("update model {files} -o model"), &[files, "--force"]);
    }
    folder.run("update model new -o model --force");
}

#[test]
fn updates_at_once_lose_nothing() {
    let folder = Folder::with_ratings();
    let users = folder.json("train train.csv -o model --epochs 2")["users"].as_u64().unwrap();
    let start = |number| {
        folder.write(&format!("new{number}"), format!("newcomer{number},1,4\n"));
        folder.command(&format!("update model new{number} -o model")).stderr(Stdio::piped()).spawn().unwrap()
    };
    Vec::from_iter((0..6).map(start)).into_iter().for_each(|child| _ = succeeded(wait_with_timeout(child)));
    assert_eq!(folder.json("info model")["users"], users + 6);
}

#[test]
fn a_disliked_test_item_is_no_hit() {
    let folder = Folder::new();
    folder.write("train", "a,x,5\nb,x,4\nb,y,3\nb,z,4\n");
    folder.write("test", "a,y,1\na,z,4\n");
    folder.run("train train -o model");
    assert_eq!(folder.json("evaluate model test -n 2")["precision"], 0.5);
}
