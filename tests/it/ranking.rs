//! The default ranking and the neighbourhood models.

use std::collections::HashSet;

use crate::model_file::fixture;
use crate::support::*;

const MODELS: [&str; 3] = ["", "--model item-knn", "--model user-knn"];

/// A number that looks random.
fn mixed(seed: usize) -> usize {
    let x = (seed as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((x ^ x >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as usize
}

/// Clicks with times, a row a minute.
fn log(rows: impl IntoIterator<Item = (usize, usize)>) -> String {
    let line = |(at, (user, item))| format!("u{user},{item},{}\n", 1_700_000_000 + 60 * at);
    "user,item,time\n".to_owned() + &rows.into_iter().enumerate().map(line).collect::<String>()
}

/// Users keep to one of ten shelves of 30 items, and go along it from a random place.
fn with_shelves() -> Folder {
    let (folder, turn) = (Folder::new(), |at: usize| (at % 400, at / 400));
    let click = |(user, step)| (user, 30 * (user % 10) + (mixed(user) + step) % 30);
    folder.write("all.csv", log((0..4800).map(turn).map(click)));
    folder.run("split all.csv --train train.csv --test test.csv --by time --fraction 0.0833");
    folder
}

fn items(table: &[Vec<String>]) -> Vec<usize> {
    table.iter().map(|row| row[2].parse().unwrap()).collect()
}

#[test]
fn the_blend_finds_what_comes_next_on_each_device() {
    let folder = with_shelves();
    for device in DEVICES.iter() {
        let trained = folder.json(&format!("train train.csv -o model --factors 16 --device {device}"));
        assert!(trained["held_out"][1]["ndcg"].as_f64() > trained["held_out"][1]["factors"].as_f64(), "{trained}");
        let ndcg = |flags| folder.json(&format!("evaluate model test.csv {flags}"))["ndcg"].as_f64().unwrap();
        assert!(ndcg("") > 0.9 && ndcg("--rank factors") < 0.85, "{} {}", ndcg(""), ndcg("--rank factors"));
    }
}

#[test]
fn data_with_no_signal_scores_as_chance() {
    let folder = Folder::new();
    folder.write("data.csv", log((0..30_000).map(|at| (mixed(2 * at) % 2000, mixed(2 * at + 1) % 1000))));
    let trained = folder.json("train data.csv -o model --factors 16");
    let figures = trained["held_out"].as_array().unwrap();
    assert_eq!(figures.len(), 2);
    // Ten of a thousand items at random give about 0.006.
    assert!(figures.iter().all(|figure| figure["ndcg"].as_f64().unwrap() < 0.012), "{figures:?}");
}

#[test]
fn sessions_similar_items_and_reasons_keep_to_the_shelf() {
    let folder = with_shelves();
    for flags in MODELS {
        folder.run(&format!("train all.csv -o model {flags}"));
        let session = folder.table("recommend model --item 33 34 35 -n 5 --explain");
        assert!(items(&session).iter().all(|item| item / 30 == 1 && !(33..=35).contains(item)), "{flags}: {session:?}");
        assert!(session.iter().all(|row| ["33", "34", "35"].contains(&&**row.last().unwrap())), "{flags}: {session:?}");
        let similar = folder.table("similar model -n 3");
        assert_eq!(similar.len(), 900);
        assert!(
            similar.iter().all(|row| row[0].parse::<usize>().unwrap() / 30 == row[2].parse::<usize>().unwrap() / 30)
        );
    }
}

#[test]
fn candidates_are_ordered_and_none_is_dropped() {
    let folder = with_shelves();
    let next = 30 + (mixed(1) + 12) % 30;
    folder.write("candidates.csv", format!("user,item\nu1,9999\nu1,200\nu1,{next}\n"));
    for flags in MODELS {
        folder.run(&format!("train all.csv -o model {flags}"));
        assert_eq!(items(&folder.table("recommend model --candidates candidates.csv")), [next, 200, 9999], "{flags}");
    }
}

#[test]
fn its_own_lists_score_the_same_as_another_tool() {
    let folder = with_shelves();
    folder.run("train train.csv -o model --factors 16");
    folder.run("recommend model -o lists.csv");
    let report = folder.json("evaluate model test.csv --against lists.csv");
    assert!((report["against"]["ndcg"].as_f64().unwrap() - report["ndcg"].as_f64().unwrap()).abs() < 1e-9, "{report}");
    let repeats = folder.json("evaluate model test.csv --include-seen");
    assert!(repeats["buy_again"]["ndcg"] == 0.0 && repeats["trend"]["ndcg"].is_f64(), "{repeats}");
}

#[test]
fn an_unknown_user_gets_what_is_trending_and_an_update_refreshes_it() {
    let folder = Folder::new();
    let old = (0..6000).map(|at| (at % 600, if at < 600 { 0 } else { 2 + mixed(at) % 200 }));
    let all = log(old.chain((0..100).map(|user| (user, 1))).chain((0..300).map(|user| (user, 500))));
    let lines: Vec<&str> = all.lines().collect();
    folder.write("old.csv", lines[..=6100].join("\n"));
    folder.write("new.csv", [&lines[..1], &lines[6101..]].concat().join("\n"));
    folder.run("train old.csv -o model --factors 8");
    let first = |flags| items(&folder.table(&format!("recommend model --user nobody -n 1 {flags}")));
    assert_eq!([first(""), first("--rank anytime")], [[1], [0]]);
    folder.run("update model new.csv -o model");
    assert_eq!(first(""), [500]);
}

#[test]
fn odd_shapes_give_valid_lists() {
    let usual = || (0..1500).map(|at| (1 + mixed(2 * at) % 100, 1 + mixed(2 * at + 1) % 80));
    let shapes = [
        log([(1, 1), (1, 2), (2, 1), (3, 3)]),
        log(usual().chain((0..5000).map(|item| (0, item)))),
        log(usual().chain((0..5000).map(|user| (user, 0)))),
        "user,item,time\n".to_owned()
            + &usual().map(|(user, item)| format!("{user},{item},1700000000\n")).collect::<String>(),
    ];
    let folder = Folder::new();
    let runs = [("--factors 8", ""), ("--factors 8 --no-history", "--include-seen"), (MODELS[1], ""), (MODELS[2], "")];
    for (data, (flags, asked)) in shapes.iter().flat_map(|data| runs.map(|run| (data, run))) {
        folder.write("data.csv", data);
        folder.run(&format!("train data.csv -o model {flags}"));
        let seen: HashSet<Vec<&str>> = data.lines().map(|line| line.split(',').take(2).collect()).collect();
        let table = folder.table(&format!("recommend model -n 2 {asked}"));
        assert!(table.len() >= 5, "{flags}");
        for list in table.chunk_by(|a, b| a[0] == b[0]) {
            let scores = Vec::from_iter(list.iter().map(|row| row[3].parse::<f32>().unwrap()));
            assert!(scores.iter().all(|score| score.is_finite()) && scores.is_sorted_by(|a, b| a >= b), "{list:?}");
            assert!(list.len() == 1 || list[0][2] != list[1][2], "{list:?}");
            assert!(!asked.is_empty() || list.iter().all(|row| !seen.contains(&vec![&*row[0], &*row[2]])), "{list:?}");
        }
    }
}

#[test]
fn the_blend_changes_no_prediction_and_keeps_the_factors_own_lists() {
    let folder = Folder::with_ratings();
    folder.run("train train.csv -o blend");
    folder.run("train train.csv -o factors --rank factors");
    assert_eq!(folder.run("predict blend test.csv"), folder.run("predict factors test.csv"));
    assert_eq!(folder.run("recommend blend --rank factors"), folder.run("recommend factors"));
    folder.run("export blend vectors");
    assert!(folder.path("vectors/ranking_item_vectors.npy").exists());
}

#[test]
fn a_saved_model_lists_as_its_release_did() {
    let folder = Folder::new();
    for name in ["v1-ratings", "v1-clicks", "v2-ratings", "v2-clicks", "v2-neighbours", "v2-tables"] {
        folder.copy(&fixture(name), "model");
        let listed = std::fs::read_to_string(fixture(name).with_extension("listed.csv")).unwrap();
        let expected = Vec::from_iter(listed.lines().skip(1).map(|line| Vec::from_iter(line.split(','))));
        let found = folder.table("recommend model");
        assert_eq!(found.len(), expected.len());
        for (found, expected) in found.iter().zip(expected) {
            let gap = found[3].parse::<f32>().unwrap() - expected[3].parse::<f32>().unwrap();
            assert!(found[..3] == expected[..3] && gap.abs() < 1e-4, "{name}: {found:?}");
        }
    }
}
