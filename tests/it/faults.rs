//! Divergence, interruption, full disks and failing GPUs lose nothing.

use gpumf::{AnyModel, Cancel, Checkpoints, Data, Error, Event, ReadOptions, Training};
use serde_json::json;

use crate::model_file::fixture;
use crate::support::*;

#[test]
fn divergence_is_an_error_and_the_old_model_stays() {
    let folder = Folder::with_ratings();
    folder.copy(&fixture("v1-ratings"), "model");
    let old = folder.read("model");
    for device in &*DEVICES {
        for flags in [
            "--epochs 1",
            "--solver alternating",
            "--solver batch",
            "--solver per-user",
            "--implicit --solver bpr --regularization 0",
        ] {
            folder.refuses(
                &format!("train train.csv -o model --factors 8 --learning-rate 50 {flags} --device {device}"),
                &["diverged in epoch", "--learning-rate"],
            );
        }
    }
    assert_eq!(folder.read("model"), old);
}

#[test]
fn a_bad_output_is_refused_before_the_data_is_read() {
    let folder = Folder::new();
    folder.write("data", "not even a table");
    folder.refuses("train data -o missing/model", &["missing/model"]);
    folder.refuses("train data -o ./data", &["overwritten"]);
    folder.refuses("train data -o model --plot model", &["overwritten"]);
    folder.refuses("split data --train same --test same", &["overwritten"]);
    folder.refuses("train data -o .", &["."]);
    assert_eq!(folder.path("").read_dir().unwrap().count(), 1);
}

#[test]
fn a_job_past_the_limits_is_refused_with_its_size() {
    let folder = Folder::new();
    folder.refuses("train data -o model --factors 1025", &["--factors", "1024"]);
    // A feature per row, each with a vector for each of 60,000 fields: far more than 2^32 numbers.
    folder.write("data", (0..60_000).map(|row| format!("{} {row}:{row}:1\n", row % 2)).collect::<String>());
    folder.refuses("train data -o model --model ffm --factors 1024", &["GiB"]);
}

#[test]
fn an_interrupted_run_resumes_to_the_same_model() {
    let folder = Folder::with_ratings();
    for (flags, target) in
        [(json!({"solver": "alternating"}), None), (json!({"model": "fm"}), Some("rating".to_owned()))]
    {
        let data =
            Data::read([folder.path("train.csv")], &ReadOptions { target, ..ReadOptions::default() }, &on("cpu"))
                .unwrap();
        let mut options = options(flags);
        (options.factors, options.epochs) = (Some(8), Some(8));
        for device in &*DEVICES {
            let checkpoints = |resume| Some(Checkpoints { path: folder.path("checkpoint"), every: None, resume });
            let training =
                |resume| Training { options: options.clone(), valid: None, checkpoints: checkpoints(resume) };
            let (cancel, trigger) = (Cancel::default(), |cancel: Cancel| {
                move |event: Event| {
                    if matches!(event, Event::Epoch { record, .. } if record.epoch == 3) {
                        cancel.cancel();
                    }
                }
            });
            let stopping = on(device).cancel_with(cancel.clone()).on_event(trigger(cancel));
            assert!(matches!(training(false).run(data.clone(), &stopping), Err(Error::Interrupted)));
            let info = AnyModel::load(folder.path("checkpoint"), &on("cpu")).unwrap().info();
            assert_eq!((info.epoch, info.finished), (3, false));

            let [whole, resumed] = [false, true].map(|resume| training(resume).run(data.clone(), &on(device)).unwrap());
            assert!(resumed.info().finished && (whole.history()[7].train - resumed.history()[7].train).abs() < 1e-5);
        }
    }
}

#[cfg(unix)]
#[test]
fn ctrl_c_leaves_a_checkpoint_beside_the_finished_model() {
    use std::process::{Command, Stdio};
    let folder = Folder::with_ratings();
    folder.copy(&fixture("v1-ratings"), "model");
    let old = folder.read("model");
    let mut child = folder
        .command("train train.csv -o model --epochs 1000000 --checkpoint-every 20")
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    while !folder.path("model.checkpoint").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::yield_now();
    }
    _ = Command::new("kill").args(["-INT", &child.id().to_string()]).run_with_timeout();
    assert_eq!((wait_with_timeout(child).status.code(), folder.read("model")), (Some(130), old));
    assert_eq!(folder.json("info model.checkpoint")["finished"], false);
    folder.refuses("train test.csv -o model --resume", &["other data"]);
    folder.refuses("train train.csv -o model --resume --factors 3", &["other options"]);
}

#[cfg(unix)]
#[test]
fn a_save_that_fails_half_way_leaves_the_old_model() {
    let folder = Folder::with_ratings();
    folder.copy(&fixture("v1-ratings"), "model");
    let old = folder.read("model");
    // Past the file size limit a write kills the process or, with that signal ignored, fails as on a full disk.
    for signal in ["", "trap '' XFSZ;"] {
        let script = format!("{signal} ulimit -f 16; exec \"$0\" train train.csv -o model --epochs 1");
        assert!(!shell(&folder, &script).run_with_timeout().status.success() && folder.read("model") == old);
    }
    _ = shell(&folder, "ulimit -f 16; exec \"$0\" train train.csv -o killed --epochs 1").run_with_timeout();
    let hidden = || {
        folder
            .path("")
            .read_dir()
            .unwrap()
            .flatten()
            .filter(|entry| entry.path().to_string_lossy().ends_with(".tmp"))
            .count()
    };
    assert_eq!(hidden(), 1);
    folder.run("train train.csv -o model --epochs 1");
    assert_eq!(hidden(), 0);
}

#[test]
fn a_failing_gpu_hands_over_to_the_cpu_only_under_auto() {
    let folder = Folder::with_ratings();
    let train = "train train.csv --solver alternating --factors 8 --epochs 6";
    folder.run(&format!("{train} -o expected --device cpu"));
    for fault in ["start", "parity", "memory", "lost"].into_iter().filter(|_| has_gpu()) {
        let run = |flags: &str| {
            folder
                .command(&format!("{train} -o model {flags}"))
                .env("GPUMF_GPU", format!("fault={fault}"))
                .run_with_timeout()
        };
        failed(run("--device gpu"), &["GPU"]);
        let notices = succeeded(run("")).1;
        assert_eq!(notices.matches("the CPU takes over").count(), 1, "{notices}");
        assert!(folder.read("model") == folder.read("expected"), "{fault}");
        if fault == "lost" {
            // With a checkpoint the GPU's epochs are kept, which leaves other rounding errors.
            succeeded(run("--checkpoint-every 1"));
            let [found, expected] = ["model", "expected"]
                .map(|model| folder.json(&format!("evaluate {model} test.csv"))["rmse"].as_f64().unwrap());
            assert!((found - expected).abs() < 1e-4 && folder.read("model") != folder.read("expected"));
        }
    }
}

#[test]
fn the_budget_shrinks_on_a_card_that_is_nearly_full() {
    let folder = Folder::new();
    folder.run("bench --shape 3000,500,300000 --write data");
    let train = "train data --solver alternating --factors 8 --epochs 1 --rank factors --device gpu";
    if has_gpu() {
        folder.run(&format!("{train} -o expected"));
        succeeded(folder.command(&format!("{train} -o model")).env("GPUMF_GPU", "fault=tight").run_with_timeout());
        assert_eq!(folder.run("recommend model --user 1"), folder.run("recommend expected --user 1"));
    }
}

#[test]
fn a_resumed_run_keeps_the_best_epoch_before_its_checkpoint() {
    let folder = Folder::with_ratings();
    let read = |name| Data::read([folder.path(name)], &ReadOptions::default(), &on("cpu")).unwrap();
    let options = options(json!({"regularization": 0.0, "decay": 1.0, "epochs": 60, "patience": 10}));
    let training = |resume| Training {
        options: options.clone(),
        valid: Some(read("test.csv")),
        checkpoints: Some(Checkpoints { path: folder.path("checkpoint"), every: None, resume }),
    };
    let whole = training(false).run(read("train.csv"), &on("cpu")).unwrap();
    let (cancel, stop) = (Cancel::default(), whole.info().epoch + 3);
    let stopping = on("cpu").cancel_with(cancel.clone()).on_event(move |event| {
        if matches!(event, Event::Epoch { record, .. } if record.epoch == stop) {
            cancel.cancel();
        }
    });
    assert!(matches!(training(false).run(read("train.csv"), &stopping), Err(Error::Interrupted)));
    let resumed = training(true).run(read("train.csv"), &on("cpu")).unwrap();
    assert_eq!((resumed.info().epoch, resumed.history().len()), (whole.info().epoch, whole.history().len()));
}

#[test]
fn a_model_overwrites_only_a_model_and_nothing_else_does() {
    let folder = Folder::with_ratings();
    let data = folder.read("test.csv");
    folder.refuses("train train.csv -o test.csv", &["not a model"]);
    let stdin = std::fs::File::open(folder.path("test.csv")).unwrap();
    failed(folder.command("train - -o test.csv").stdin(stdin).run_with_timeout(), &["overwritten"]);
    assert!(folder.read("test.csv") == data);
    folder.write("empty", "");
    folder.run("train train.csv -o empty --epochs 1");
    folder.run("train train.csv -o model --epochs 1");
    folder.refuses("recommend model -o empty", &["is a model"]);
}

/// Runs a shell script in which `gpumf` is `"$0"`.
#[cfg(unix)]
fn shell(folder: &Folder, script: &str) -> std::process::Command {
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_gpumf")]).current_dir(folder.path(""));
    shell
}

#[cfg(unix)]
#[test]
fn a_run_under_nohup_outlives_a_hang_up() {
    use std::io::Write;
    use std::process::Stdio;
    let folder = Folder::with_ratings();
    let script = "trap '' HUP; exec \"$0\" train - -o model --epochs 1";
    let mut child = shell(&folder, script).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    // More than a pipe holds, so the handlers are in place once it is written.
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all("a,x,1\nb,y,2\n".repeat(100_000).as_bytes()).unwrap();
    _ = shell(&folder, &format!("kill -HUP {}", child.id())).run_with_timeout();
    drop(stdin);
    succeeded(wait_with_timeout(child));
}

#[cfg(unix)]
#[test]
fn files_with_the_rows_are_as_private_as_the_rows() {
    use std::os::unix::fs::PermissionsExt;
    let folder = Folder::with_ratings();
    let script = "umask 022; chmod 644 test.csv; chmod 600 train.csv
        \"$0\" train train.csv -o private --epochs 1; \"$0\" train - -o piped --epochs 1 < train.csv
        \"$0\" train train.csv -o shared --epochs 1 --no-history; \"$0\" train test.csv -o public --epochs 1
        \"$0\" update public train.csv -o grown; \"$0\" update private test.csv -o copy
        \"$0\" split train.csv --train part --test rest
        \"$0\" train train.csv -o long --epochs 3 --checkpoint-every 1 --plot /dev/full; true";
    _ = shell(&folder, script).run_with_timeout();
    let mode = |name| folder.path(name).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!(["private", "piped", "grown", "copy", "part", "long.checkpoint"].map(mode), [0o600; 6]);
    assert_eq!(["shared", "public"].map(mode), [0o644; 2]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_job_past_the_memory_limit_is_refused_with_its_size() {
    let folder = Folder::new();
    let row = |cell: &dyn Fn(usize) -> String| (0..3000).map(cell).collect::<Vec<_>>().join(",") + "\n";
    let rows: String = (0..300).map(|at| row(&|column| ["a", "b"][(at + column) % 2].into())).collect();
    folder.write("wide", row(&|column| format!("c{column}")) + &rows);
    folder.run("bench --shape 100000,1000,2000000 --write long");
    for (limit, job) in
        [(2_000_000, "wide --target c0 --model ffm"), (400_000, "long --factors 1024"), (100_000, "long")]
    {
        let script = format!("ulimit -v {limit}; exec \"$0\" train {job} -o model --threads 2");
        failed(shell(&folder, &script).run_with_timeout(), &["iB", "memory"]);
    }
}
