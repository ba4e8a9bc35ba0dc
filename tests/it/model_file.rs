//! Model files: those of every released format open, and damaged ones are refused.

use std::path::{Path, PathBuf};

use crate::support::*;

/// Each has `NAME.gpumf`, the rows `NAME.csv` that it was trained on, and its predictions for them.
pub const FIXTURES: [&str; 9] = [
    "v1-ratings",
    "v1-clicks",
    "v1-features",
    "v2-ratings",
    "v2-clicks",
    "v2-neighbours",
    "v2-features",
    "v2-tables",
    "v2-neural-features",
];

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name).with_extension("gpumf")
}

#[test]
fn every_format_version_opens_whole() {
    let folder = Folder::new();
    for name in FIXTURES {
        folder.copy(&fixture(name), "model");
        folder.copy(&fixture(name).with_extension("csv"), "data");
        let values = |text: String| {
            let column = text.lines().next().unwrap().split(',').position(|name| name == "prediction").unwrap();
            Vec::from_iter(
                text.lines().skip(1).map(|line| line.split(',').nth(column).unwrap().parse::<f32>().unwrap()),
            )
        };
        let expected = std::fs::read_to_string(fixture(name).with_extension("predicted.csv")).unwrap();
        assert!(largest_gap(&values(folder.run("predict model data")), &values(expected)) < 1e-5, "{name}");
        if !name.ends_with("features") {
            assert_eq!(folder.json("info model")["rows"], 7);
            folder.run("update model data -o model --force");
        }
    }
}

#[test]
fn cut_altered_and_newer_models_are_refused() {
    let (folder, whole) = (Folder::new(), std::fs::read(fixture(FIXTURES[0])).unwrap());
    folder.write("model", &whole[..whole.len() - 9]);
    folder.refuses("info model", &["model", "cut short"]);

    let mut altered = whole.clone();
    altered[whole.len() - 40] ^= 1;
    folder.write("model", altered);
    folder.refuses("info model", &["checksum"]);

    let (mut newer, marker) = (whole.clone(), br#"\"format\":1"#);
    newer[whole.windows(marker.len()).position(|window| window == marker).unwrap() + marker.len() - 1] = b'9';
    folder.write("model", newer);
    folder.refuses("info model", &["format 9", "upgrade"]);

    folder.write("model", "a,x,4\n");
    folder.refuses("info model", &["not a gpumf model"]);
}

#[test]
fn a_model_without_history_holds_no_rows_and_says_so() {
    let folder = Folder::with_ratings();
    assert!(folder.outputs("train train.csv -o model --epochs 2").1.contains("training rows with their values"));
    folder.run("train train.csv -o model --epochs 2 --no-history");
    assert!(
        folder.run("info model").contains("no training rows")
            && !String::from_utf8_lossy(&folder.read("model")).contains("history_entries")
    );
    for command in ["recommend model", "update model test.csv -o new", "evaluate model test.csv -n 5"] {
        folder.refuses(command, &["--no-history"]);
    }
    folder.run("recommend model --include-seen");
    folder.run("evaluate model test.csv");
}
