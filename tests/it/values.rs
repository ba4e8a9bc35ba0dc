//! Ids and values that break other tools.

use gpumf::{Model, Ratings, ReadOptions, Split};
use serde_json::json;

use crate::support::*;

#[test]
fn ids_are_text_and_survive_saving_and_export() {
    let (folder, users, items) =
        (Folder::new(), ["9007199254740992", "9007199254740993", "2000000000"], ["007", "07", "7"]);
    folder.write("data", users.iter().zip(items).map(|(user, item)| format!("{user},{item},4\n")).collect::<String>());
    for device in &*DEVICES {
        let report = folder.json(&format!("train data -o model --factors 8 --device {device}"));
        assert!(report["users"] == 3 && report["items"] == 3 && folder.read("model").len() < 5000);
        folder.run("export model out");
        assert_eq!(folder.read("out/user_ids.csv"), (users.join("\n") + "\n").as_bytes());
        assert_eq!(folder.read("out/item_ids.csv"), b"007\n07\n7\n");
    }
}

#[test]
fn awkward_ids_round_trip() {
    let ids = ["=1+1", "a,b", "say \"hi\"", "two\nlines", "<b>", "\u{1b}[31mred", " padded ", "NA", "ü"];
    let folder = Folder::new();
    let quoted = |id: &str| format!("\"{}\"", id.replace('"', "\"\""));
    folder.write("data", "user,item,rating\n".to_owned() + &ids.map(|id| format!("{0},{0},3\n", quoted(id))).concat());
    folder.run("train data -o model --plot loss.svg");
    folder.run("predict model data -o out.csv");
    let columns = ReadOptions { columns: vec!["user".into(), "item".into()], ..ReadOptions::default() };
    let read = Ratings::read([folder.path("out.csv")], &columns, &on("cpu")).unwrap();
    assert!(read.users().iter().eq(ids) && read.items().iter().eq(ids));

    // What goes to a terminal has no escape left in it.
    folder.write("\u{1b}[2J", "a,x,2\nb,y,1\nc,y,\u{1b}[31m\n");
    let stderr = folder.command("train \u{1b}[2J -o model").run_with_timeout().stderr;
    assert!(!stderr.contains(&0x1b) && String::from_utf8(stderr).unwrap().contains("\\u{1b}[31m"));
}

#[test]
fn constant_and_negative_ratings_are_data() {
    for (device, solver) in DEVICES.iter().flat_map(|device| ["hogwild", "als", "bayes"].map(|solver| (device, solver)))
    {
        for values in [[0.0; 3], [4.0; 3], [-7.0, -9.0, -8.0]] {
            let ratings =
                Ratings::from_rows([("a", "x", values[0]), ("a", "y", values[1]), ("b", "x", values[2])]).unwrap();
            let model = Model::fit(
                ratings,
                &options(json!({"solver": solver, "explicit": true, "factors": 8, "epochs": 20})),
                &on(device),
            )
            .unwrap();
            let prediction = predictions(&model, &Ratings::from_pairs([("b", "y")]).unwrap())[0];
            assert!((values[1]..=values[0]).contains(&prediction), "{solver}: {prediction}");
        }
    }
}

#[test]
fn bad_cells_are_named_before_training() {
    let folder = Folder::new();
    for (row, place) in [
        ("b,y,NaN", "column 3"),
        ("b,y,inf", "column 3"),
        ("b,,3", "column 2"),
        ("b,y,good", "column 3"),
        ("b,y", "2 cells"),
    ] {
        folder.write("data", format!("a,x,4\na,y,2\n{row}\nc,x,1\n"));
        folder.refuses("train data -o model", &["data", "line 3", place]);
        assert!(!folder.path("model").exists());
    }
}

#[test]
fn an_empty_rating_is_left_out_and_counted() {
    let folder = Folder::new();
    folder.write("data", "a,x,4\na,y,\nb,x,2\n");
    assert!(folder.outputs("train data -o model").1.contains("left out 1 row with no rating"));
    assert_eq!(folder.json("info model")["rows"], 2);
    assert_eq!(folder.table("predict model data").len(), 3);
}

#[test]
fn repeated_pairs_are_merged() {
    let folder = Folder::new();
    let cases = [
        ("a,x,1\nb,y,3\na,x,5\n", "a,x,5\nb,y,3\n", ""),
        ("a,x,5,2021-01-02\nb,y,3,2020-01-01\na,x,1,2021-01-01\n", "a,x,5\nb,y,3\n", ""),
        ("a,x,1\nb,y,3\na,x,5\n", "a,x,6\nb,y,3\n", "--implicit"),
    ];
    for (repeated, merged, flags) in cases {
        folder.write("repeated", repeated);
        folder.write("merged", merged);
        assert!(folder.outputs(&format!("train repeated -o one {flags}")).1.contains("1 repeated pair"));
        folder.run(&format!("train merged -o two {flags}"));
        assert_eq!(folder.run("predict one --all"), folder.run("predict two --all"));
    }
}

#[test]
fn no_split_leaks() {
    let folder = Folder::new();
    let data = folder.write(
        "data",
        (0..600)
            .map(|at| format!("u{},i{},{},{}\n", at % 20, at % 7, at % 5, 1_000_000_000 + at / 2 + at % 140 * 1000))
            .collect::<String>(),
    );
    let ratings = Ratings::read([data], &ReadOptions::default(), &on("cpu")).unwrap();
    for split in [Split::Random { fraction: 0.3, seed: 1 }, Split::Time { fraction: 0.3 }, Split::Last { count: 2 }] {
        let (train, test) = ratings.split(split, &on("cpu")).unwrap();
        assert_eq!(train.len() + test.len(), 600);
        for (a, (held, held_time)) in rows(&train)
            .iter()
            .zip(train.times().unwrap())
            .flat_map(|a| rows(&test).into_iter().zip(test.times().unwrap()).map(move |b| (a, b)))
        {
            assert!((a.0.0, a.0.1) != (held.0, held.1) || matches!(split, Split::Time { .. }));
            let ordered = matches!(split, Split::Time { .. }) || matches!(split, Split::Last { .. }) && a.0.0 == held.0;
            assert!(!ordered || a.1 < held_time, "{split:?}");
        }
    }
}
