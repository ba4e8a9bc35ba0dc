//! The default settings on public data sets, from the folder that `GPUMF_DATA` names.
//!
//! A software GPU would take many minutes on the larger sets; `benches/run` covers those.

use crate::support::{DEVICES, Folder, outside};

/// A folder with the set's `train` and `test`, and a `model` of it; `None` without the data.
fn trained(set: &str, flags: &str, device: &str) -> Option<Folder> {
    let (data, folder) = (outside("GPUMF_DATA")?.join(set), Folder::new());
    for entry in data.read_dir().unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        folder.copy(
            &entry.path(),
            if name == "ua.base" { "train" } else { name.trim_start_matches("ua.").split('.').next().unwrap() },
        );
    }
    folder.run(&format!("train train -o model {flags} --device {device}"));
    Some(folder)
}

fn measure(set: &str, flags: &str, device: &str, measure: &str) -> Option<f64> {
    let report = trained(set, flags, device)?
        .json(&format!("evaluate model test {}", if set == "gowalla" { "-n 20" } else { "" }));
    report[measure].as_f64().or(Some(f64::NAN))
}

fn assert_rmse(devices: &[&str], bounds: &[(&str, &str, f64)]) {
    for (device, &(set, flags, bound)) in
        devices.iter().flat_map(|device| bounds.iter().map(move |bound| (device, bound)))
    {
        let flags = if flags.contains("knn") { flags.to_owned() } else { format!("{flags} --rank factors") };
        let Some(rmse) = measure(set, &flags, device, "rmse") else { return };
        assert!(rmse <= bound, "{set} {flags} on the {device}: {rmse}");
    }
}

fn assert_reaches(devices: &[&str], name: &str, bounds: &[(&str, &str, f64)]) {
    for (device, &(set, flags, bound)) in
        devices.iter().flat_map(|device| bounds.iter().map(move |bound| (device, bound)))
    {
        let Some(value) = measure(set, flags, device, name) else { return };
        assert!(value >= bound, "{set} {flags} on the {device}: {value}");
    }
}

#[test]
fn no_flags_on_ratings() {
    assert_rmse(&DEVICES, &[("ml-100k", "", 0.926), ("movietweetings", "", 1.543)]);
    assert_rmse(&["cpu"], &[("ml-1m", "", 0.841), ("jester", "", 3.975)]);
}

#[test]
fn every_solver_on_ml_100k() {
    let textbook = "--factors 50 --epochs 20 --learning-rate 0.04 --decay 1 --regularization 0.15";
    let bounds = [
        (textbook, 0.955),
        ("--solver alternating", 0.932),
        ("--solver als", 0.94),
        ("--solver per-user", 0.95),
        ("--solver batch", 0.96),
        ("--order time", 0.95),
    ];
    assert_rmse(&DEVICES, &bounds.map(|(flags, bound)| ("ml-100k", flags, bound)));
}

#[test]
fn bayes() {
    let bounds =
        [("ml-100k-u1", 0.8889), ("ml-100k", 0.917), ("ml-1m", 0.824), ("jester", 3.95), ("movietweetings", 1.532)];
    let bounds = bounds.map(|(set, bound)| (set, "--solver bayes", bound));
    assert_rmse(&DEVICES, &bounds[..1]);
    assert_rmse(&["cpu"], &bounds[1..]);
}

#[test]
fn clicks() {
    let bounds = [
        ("lastfm", "--implicit --rank factors", 0.215),
        ("lastfm", "--implicit --solver bpr --rank factors", 0.16),
        ("gowalla", "--implicit --rank factors", 0.132),
    ];
    assert_reaches(&["cpu"], "ndcg", &bounds);
}

#[test]
fn lists_with_no_flags() {
    let bounds = [("ml-100k", "", 0.3), ("ml-1m", "", 0.29), ("lastfm", "", 0.228)];
    assert_reaches(&["cpu"], "ndcg", &bounds);
}

#[test]
fn new_items_with_no_flags() {
    for (set, flags, bound) in [("retail-new", "--items products", 0.375), ("citeulike-new", "--items papers", 0.173)] {
        let Some(folder) = trained(set, flags, "cpu") else { return };
        folder.run("recommend model --allow new -o lists.csv");
        let ndcg = folder.json("evaluate model test --against lists.csv")["against"]["ndcg"].as_f64().unwrap();
        assert!(ndcg >= bound, "{set}: {ndcg}");
    }
}

#[test]
fn feature_models() {
    let bounds =
        [("--target liked --model linear", 0.792), ("--target liked", 0.813), ("--target liked --model ffm", 0.815)];
    assert_reaches(&["cpu"], "auc", &bounds.map(|(flags, bound)| ("ml-1m-likes", flags, bound)));
}

#[test]
fn files_from_other_tools_train_as_they_are() {
    let Some(formats) = outside("GPUMF_FORMATS") else { return };
    let files = [
        ("libmf-real.txt", "", "rows", 5000),
        ("spark-sample.txt", "", "rows", 1501),
        ("surprise-custom.txt", "", "rows", 5),
        ("book-crossing.csv", "--encoding latin1", "users", 0),
        ("jgl009.mtx", "--implicit", "rows", 50),
        ("lund_a.mtx", "", "rows", 2449),
        ("pores_1.mtx", "", "rows", 180),
        ("agaricus.libsvm", "", "features", 0),
        ("criteo-train.ffm", "--model ffm", "features", 0),
        ("criteo-sample.csv", "--target label", "features", 0),
    ];
    let folder = Folder::new();
    for (name, flags, size, expected) in files {
        folder.copy(&formats.join(name), name);
        let found = folder.json(&format!("train {name} -o {name}.model {flags}"))[size].as_u64().unwrap();
        assert!(found == expected || expected == 0 && found > 100, "{name}: {found} {size}");
    }
    folder.refuses("train book-crossing.csv -o model", &["not UTF-8", "--encoding"]);
    folder.copy(&formats.join("criteo-test.ffm"), "test.ffm");
    assert!(folder.json("evaluate criteo-train.ffm.model test.ffm")["auc"].as_f64().unwrap() > 0.5);
    assert!(folder.json("evaluate agaricus.libsvm.model agaricus.libsvm")["auc"].as_f64().unwrap() > 0.999);
}
