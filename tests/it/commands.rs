//! What each command prints.

use std::process::Stdio;

use crate::support::*;

#[test]
fn the_demo_recovers_the_planted_tastes_with_no_driver() {
    let (stdout, stderr) = succeeded(Folder::new().command("demo").env("VK_ICD_FILENAMES", "none").run_with_timeout());
    let share: f64 = stdout.lines().last().unwrap().split('%').next().unwrap().parse().unwrap();
    assert!(share > 95.0 && stderr.contains("device: CPU") && stderr.contains("valid"));
}

#[test]
fn train_reports_its_device_and_history() {
    let folder = Folder::with_ratings();
    for device in &*DEVICES {
        let report = folder.json(&format!(
            "train train.csv -o model --factors 8 --epochs 5 --valid test.csv --plot loss.svg --device {device}"
        ));
        assert!(report["device"].as_str().unwrap().contains(&device.to_uppercase()));
        let kept = &report["history"][report["epoch"].as_u64().unwrap() as usize - 1];
        assert!(kept["epoch"] == report["epoch"] && kept["seconds"].is_f64() && kept["train_rmse"].is_f64());
        assert!(
            (kept["valid_rmse"].as_f64().unwrap() - folder.json("evaluate model test.csv")["rmse"].as_f64().unwrap())
                .abs()
                < 1e-5
        );
        assert_eq!(String::from_utf8(folder.read("loss.svg")).unwrap().matches("<polyline").count(), 2);
    }
    folder.refuses("train train.csv -o model --patience 2", &["--valid"]);
    folder.refuses("train train.csv -o model --device nonesuch", &["nonesuch"]);
}

#[test]
fn validation_stops_an_overfitting_run_at_its_best() {
    let folder = Folder::with_ratings();
    let report =
        folder.json("train train.csv -o model --regularization 0 --decay 1 --epochs 200 --valid test.csv --patience 3");
    assert_eq!(report["history"].as_array().unwrap().len() as u64, report["epoch"].as_u64().unwrap() + 3);
}

#[test]
fn results_have_their_documented_columns() {
    let folder = Folder::new();
    folder.write("data", "a,x,5\na,y,1\nb,x,4\nb,z,2\n");
    folder.write("pairs", "a,z\na,new\nnew,x\nnew,new\n");
    folder.write("names", "z::The Last, Word::Drama\n");
    folder.write("deny", "y\n");
    folder.run("train data -o model");
    let predicted = folder.run("predict model pairs");
    assert!(predicted.starts_with("user,item,prediction,known\na,z,") && predicted.ends_with("new,new,3,none\n"));
    assert!(folder.table("predict model pairs").iter().map(|row| &row[3]).eq(["both", "user", "item", "none"]));
    let listed = folder.run("recommend model --names names --deny deny");
    assert!(
        listed.starts_with("user,rank,item,score,known,name\na,1,z,") && listed.ends_with(",both,\"The Last, Word\"\n"),
        "{listed}"
    );
    assert_eq!(folder.run("recommend model --user new -n 1"), "user,rank,item,score,known\nnew,1,x,2,item\n");
    assert!(folder.run("similar model --user a").starts_with("query,rank,id,score\na,1,b,"));
    folder.refuses("similar model --item new", &["\"new\""]);
    assert!(folder.run("evaluate model data").starts_with("measure,model,baseline\nrmse,"));
    assert!(folder.run("completions bash").contains("--learning-rate"));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let folder = Folder::with_ratings();
    folder.run("train train.csv -o model --epochs 1");
    let mut child =
        folder.command("predict model --all -q").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert_eq!(succeeded(wait_with_timeout(child)).1, "");
}

#[test]
fn tune_keeps_the_best_trial_and_what_was_given() {
    let folder = Folder::with_ratings();
    for (flags, device) in
        ["--folds 2", "--implicit", "--valid test.csv --target rating"].into_iter().zip(DEVICES.iter().cycle())
    {
        let mut report =
            folder.json(&format!("tune train.csv -o model --factors 8 --epochs 4 {flags} --device {device}"));
        report["options"].as_object_mut().unwrap().remove("rank");
        let trials = report["trials"].as_array().unwrap();
        assert!(trials.iter().all(|trial| trial["options"]["factors"] == 8 && trial["options"]["epochs"] == 4));
        assert!(report["loss"].as_f64().unwrap() < trials[0]["loss"].as_f64().unwrap(), "{flags}");
        assert!(trials.iter().any(|trial| trial["options"] == report["options"] && trial["loss"] == report["loss"]));
    }
    assert_eq!(folder.json("tune train.csv -o model --budget 0")["trials"].as_array().unwrap().len(), 1);
}

#[test]
fn a_given_regularization_skips_the_search() {
    let folder = Folder::with_ratings();
    assert!(folder.outputs("train train.csv -o model --implicit --factors 8").1.contains("found --regularization"));
    assert!(!folder.outputs("train train.csv -o model --implicit --factors 8 --regularization 9").1.contains("search"));
}

#[test]
fn devices_and_bench_cover_every_kernel() {
    let folder = Folder::new();
    assert_eq!(folder.json("devices")["adapters"].as_array().unwrap().is_empty(), !has_gpu());
    assert!(folder.json("devices --check --device cpu")["checks"].as_array().unwrap().len() >= 14);
    for device in &*DEVICES {
        let report = folder.json(&format!("bench --shape 300,120,9000 --factors 8 --epochs 2 --device {device}"));
        let jobs = report["jobs"].as_array().unwrap();
        assert!(jobs.len() >= 12 && jobs.iter().all(|job| job["per_second"].as_f64().unwrap() > 0.0));
        assert_eq!(report["copy_bandwidth"].is_f64() && jobs[0]["cpu_loss"].is_f64(), *device == "gpu");
    }
}
