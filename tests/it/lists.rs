//! Using a model: lists, filters, new users, updates, measures and export.

use std::collections::HashSet;

use gpumf::{List, Model, Ratings, Request, Side};
use serde_json::json;

use crate::support::*;

fn ids<'a>(list: &List<'a>) -> Vec<&'a str> {
    list.entries.iter().map(|entry| entry.id).collect()
}

/// Users of two camps, who each click on two thirds of their camp's thirty items.
fn camps() -> Ratings {
    let pairs = (0..200)
        .flat_map(|user| (0..30).map(move |item| (user, item)))
        .filter(|(user, item)| (user * 7 + item * item + user / 3 * item) % 3 != 0);
    Ratings::from_pairs(pairs.map(|(user, item)| (user.to_string(), format!("{}{item}", ["a", "b"][user % 2]))))
        .unwrap()
}

fn tiny(device: &str) -> Model {
    let ratings = Ratings::from_rows([
        ("a", "w", 5.0),
        ("b", "x", 1.0),
        ("c", "x", 2.0),
        ("c", "y", 5.0),
        ("b", "w", 4.0),
        ("d", "x", 1.0),
    ]);
    Model::fit(ratings.unwrap(), &options(json!({"factors": 8})), &on(device)).unwrap()
}

#[test]
fn lists_hold_only_what_the_filters_let_through() {
    for device in &*DEVICES {
        let model = tiny(device);
        let names = |ids: &[&str]| ids.iter().map(|id| id.to_string()).collect::<Vec<_>>();
        let list = |user, request| ids(&model.recommend(&[user], &request, &on(device)).unwrap()[0]);
        assert_eq!(list("a", Request::default()), ["y", "x"]);
        assert_eq!(list("a", Request { include_seen: true, n: usize::MAX, ..Request::default() }).len(), 3);
        assert_eq!(list("a", Request { allow: Some(names(&["w", "x", "new"])), ..Request::default() }), ["x"]);
        for user in ["a", "stranger"] {
            assert!(list(user, Request { deny: names(&["w", "x", "y"]), ..Request::default() }).is_empty());
            assert!(list(user, Request { allow: Some(vec![]), ..Request::default() }).is_empty());
        }
    }
}

#[test]
fn an_unknown_user_gets_popular_items_marked_as_such() {
    for device in &*DEVICES {
        let model = tiny(device);
        let lists = model.recommend(&["stranger", "a"], &Request::default(), &on(device)).unwrap();
        assert_eq!((ids(&lists[0]), lists[0].known, lists[1].known), (vec!["x", "w", "y"], false, true));
    }
}

#[test]
fn measures_are_the_textbook_ones() {
    for device in &*DEVICES {
        let model = tiny(device);
        let measures = |pairs: &[(&str, &str)]| {
            model.evaluate(&Ratings::from_pairs(pairs.to_vec()).unwrap(), Some(5), &on(device)).unwrap()
        };
        let first = measures(&[("a", "y")]).metrics;
        assert_eq!((first.precision, first.recall, first.ndcg), (Some(0.2), Some(1.0), Some(1.0)));
        let with_strangers = measures(&[("a", "y"), ("stranger", "x"), ("b", "new")]);
        assert_eq!(
            (with_strangers.rows, with_strangers.unknown_rows, with_strangers.metrics.recall),
            (3, 2, Some(2.0 / 3.0))
        );
        let errors =
            model.evaluate(&Ratings::from_rows([("stranger", "new", 5.0)]).unwrap(), None, &on(device)).unwrap();
        assert_eq!((errors.metrics.rmse, errors.unknown_rows), (Some(2.0), 1));
    }
}

#[test]
fn measures_match_a_count_from_the_lists() {
    let (train, test) = generated(300, 200, 9000);
    for device in &*DEVICES {
        let model = Model::fit(
            train.clone(),
            &options(json!({"implicit": true, "factors": 8, "regularization": 20.0})),
            &on(device),
        )
        .unwrap();
        let (users, mut sums, mut listed) = (Vec::from_iter(test.users().iter()), [0.0; 4], HashSet::new());
        for list in model.recommend(&users, &Request::default(), &on(device)).unwrap() {
            let relevant: Vec<&str> =
                rows(&test).into_iter().filter(|row| row.0 == list.query).map(|row| row.1).collect();
            let ranks: Vec<f64> = (1..)
                .zip(ids(&list))
                .filter(|(_, id)| relevant.contains(id))
                .map(|(rank, _)| f64::from(rank))
                .collect();
            let best = relevant.len().min(10);
            sums[0] += ranks.len() as f64 / 10.0;
            sums[1] += ranks.len() as f64 / relevant.len() as f64;
            sums[2] += ranks.iter().map(|rank| 1.0 / (rank + 1.0).log2()).sum::<f64>()
                / (1..=best).map(|rank| 1.0 / (rank as f64 + 1.0).log2()).sum::<f64>();
            sums[3] += ranks.iter().zip(1..).map(|(rank, hits)| f64::from(hits) / rank).sum::<f64>() / best as f64;
            listed.extend(ids(&list));
        }
        let found = model.evaluate(&test, None, &on(device)).unwrap().metrics;
        for (found, sum) in [found.precision, found.recall, found.ndcg, found.map].into_iter().zip(sums) {
            assert!((found.unwrap() - sum / users.len() as f64).abs() < 1e-9);
        }
        assert_eq!(found.coverage, Some(listed.len() as f64 / model.items().len() as f64));
    }
}

#[test]
fn tied_scores_earn_nothing_from_the_order_of_ids() {
    // Equal ratings and a huge penalty leave every weight at zero.
    let ratings = Ratings::from_rows((0..41).map(|at| (at.to_string(), at.to_string(), 3.0))).unwrap();
    for device in &*DEVICES {
        let flags = json!({"solver": "batch", "factors": 8, "regularization": 1e6});
        let model = Model::fit(ratings.clone(), &options(flags), &on(device)).unwrap();
        for item in ["1", "40"] {
            let evaluation =
                model.evaluate(&Ratings::from_pairs([("0", item)]).unwrap(), Some(10), &on(device)).unwrap();
            assert!(
                [evaluation.metrics, evaluation.baseline]
                    .iter()
                    .all(|metrics| (metrics.recall.unwrap() - 0.25).abs() < 1e-9),
                "{evaluation:?}"
            );
        }
    }
}

#[test]
fn a_new_history_and_a_new_item_find_their_camp() {
    for (device, solver) in DEVICES.iter().flat_map(|device| [(device, "als"), (device, "bpr")]) {
        let regularization = if solver == "als" { 20.0 } else { 0.02 };
        let flags = json!({"implicit": true, "solver": solver, "factors": 8, "regularization": regularization});
        let (model, runtime) = (Model::fit(camps(), &options(flags), &on(device)).unwrap(), on(device));
        let history =
            Ratings::from_pairs(["b1", "b2", "b3", "b4", "b5", "unheard of"].map(|item| ("new", item))).unwrap();
        let list = ids(&model.recommend_for(&history, &Request::default(), &runtime).unwrap()[0]);
        assert!(
            list.iter().all(|item| item.starts_with('b') && history.items().index(item).is_none()),
            "{solver}: {list:?}"
        );

        let fans = (0..120).step_by(2).map(|user| (user.to_string(), "a new")).chain([("newcomer".into(), "a1")]);
        let model = model.update(Ratings::from_pairs(fans).unwrap(), &runtime).unwrap();
        let list =
            ids(&model.similar(Side::Items, &["a1"], &Request { n: 30, ..Request::default() }, &runtime).unwrap()[0]);
        assert!(list.contains(&"a new") && !list.contains(&"a1"), "{solver}: {list:?}");
        assert!(model.recommend(&["newcomer"], &Request::default(), &runtime).unwrap()[0].known);
    }
}

#[test]
fn an_update_comes_close_to_starting_over() {
    let (train, test) = generated(600, 200, 30_000);
    let part = |late| {
        Ratings::from_rows(
            rows(&train).into_iter().filter(|row| (row.0.ends_with('7') || row.1.ends_with("17")) == late),
        )
        .unwrap()
    };
    for device in &*DEVICES {
        let fit = |ratings| Model::fit(ratings, &options(json!({"factors": 8})), &on(device)).unwrap();
        let (whole, early) = (fit(train.clone()), fit(part(false)));
        let updated = early.update(part(true), &on(device)).unwrap();
        assert!(rmse(&updated, &test) < 1.01 * rmse(&whole, &test) && rmse(&early, &test) > 1.02 * rmse(&whole, &test));
    }
}

#[test]
fn a_history_folds_in_alike_in_any_process_and_on_any_device() {
    let folder = Folder::with_ratings();
    let history = folder.write("history", "new,3,5\nnew,8,1\nnew,20,4\n");
    let read = |path| Ratings::read([path], &Default::default(), &on("cpu")).unwrap();
    let model =
        Model::fit(read(folder.path("train.csv")), &options(json!({"factors": 8, "regularization": 0.13})), &on("cpu"))
            .unwrap();
    model.save(folder.path("model")).unwrap();
    let history = read(history);
    let here = model.recommend_for(&history, &Request::default(), &on("cpu")).unwrap();
    for device in &*DEVICES {
        let there = folder.table(&format!("recommend model --history history --device {device}"));
        assert!(there.iter().map(|row| &row[2]).eq(ids(&here[0])));
        assert!(
            there
                .iter()
                .zip(&here[0].entries)
                .all(|(row, entry)| (row[3].parse::<f32>().unwrap() - entry.score).abs() < 1e-5)
        );
    }
}

#[test]
fn exported_vectors_reproduce_the_ranking() {
    let folder = Folder::with_ratings();
    folder.run("train train.csv -o model --factors 8");
    folder.run("export model out");
    let vectors = |name: &str| {
        let bytes = folder.read(&format!("out/{name}_vectors.npy"));
        assert!(bytes.starts_with(b"\x93NUMPY") && String::from_utf8_lossy(&bytes[..128]).contains(", 10)"));
        let numbers = Vec::from_iter(bytes[128..].as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)));
        let ids = String::from_utf8(folder.read(&format!("out/{name}_ids.csv"))).unwrap();
        Vec::from_iter(ids.lines().map(String::from).zip(numbers.chunks(10).map(<[f32]>::to_vec)))
    };
    let (user, vector) = &vectors("user")[5];
    let mut scored = Vec::from_iter(
        vectors("item").into_iter().map(|(id, item)| (id, item.iter().zip(vector).map(|(a, b)| a * b).sum::<f32>())),
    );
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    for device in &*DEVICES {
        for (row, (id, score)) in folder
            .table(&format!("recommend model --user {user} --include-seen --rank factors --device {device}"))
            .iter()
            .zip(&scored)
        {
            assert!(row[2] == *id && (row[3].parse::<f32>().unwrap() - score).abs() < 1e-5);
        }
    }
}
