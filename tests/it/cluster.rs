//! The driver and the workers of a cluster, all in this process.

use std::path::PathBuf;

use gpumf::cluster::{Driver, Share, Worker, Workers};
use gpumf::{Model, Options, Ratings, ReadOptions, Result, Runtime};
use serde_json::{Value, json};

use crate::support::*;

struct Local {
    path: PathBuf,
    runtime: Runtime,
    count: usize,
    workers: Vec<Worker>,
    outboxes: Vec<Vec<Vec<u8>>>,
    /// The call, counted from 1, in which a worker is lost.
    loss: usize,
    calls: usize,
}

impl Workers for Local {
    fn count(&self) -> usize {
        self.count
    }

    fn call(&mut self, commands: Vec<Vec<u8>>) -> Result<Option<Vec<Vec<u8>>>> {
        self.calls += 1;
        if self.calls == self.loss {
            (self.workers, self.outboxes) = Default::default();
            return Ok(None);
        }
        for index in self.workers.len()..self.count {
            let path = self.path.clone();
            self.workers.push(Worker::new(
                index,
                self.count,
                move || Share::Paths(vec![path.clone()]),
                ReadOptions::default(),
            ));
        }
        let (mut replies, mut outboxes) = (Vec::new(), Vec::new());
        for (index, (worker, command)) in self.workers.iter_mut().zip(&commands).enumerate() {
            let inbox = Vec::from_iter(self.outboxes.iter().filter_map(|outbox| Some(&outbox.get(index)?[..])));
            let answer = worker.run(command, &inbox, &self.runtime)?;
            replies.push(answer.reply);
            outboxes.push(answer.outbox);
        }
        self.outboxes = outboxes;
        Ok(Some(replies))
    }
}

fn als(more: &Value) -> Options {
    let mut all = json!({"solver": "als", "rank": "factors", "factors": 8});
    all.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    options(all)
}

fn fit(path: PathBuf, count: usize, loss: usize, options: &Options, device: &str) -> Result<Model> {
    let local = Local { path, runtime: on(device), count, workers: Vec::new(), outboxes: Vec::new(), loss, calls: 0 };
    Driver::new(local, options, ReadOptions::default(), &on("cpu"))?.fit(None, &on("cpu"))
}

/// How far the predictions of so many workers are from those of one process.
fn gap(folder: &Folder, name: &str, count: usize, options: &Options, device: &str) -> f32 {
    let rows = Ratings::read([folder.path(name)], &ReadOptions::default(), &on("cpu")).unwrap();
    let (alone, shared) = (
        Model::fit(rows.clone(), options, &on("cpu")).unwrap(),
        fit(folder.path(name), count, 0, options, device).unwrap(),
    );
    assert_eq!((shared.users().len(), shared.items().len()), (alone.users().len(), alone.items().len()));
    assert_eq!(shared.options(), &Options { no_history: true, ..alone.options().clone() });
    largest_gap(&predictions(&alone, &rows), &predictions(&shared, &rows))
}

#[test]
fn any_number_of_workers_gives_the_model_of_one_process() {
    let folder = Folder::with_ratings();
    for device in &*DEVICES {
        for more in [json!({}), json!({"no_bias": true}), json!({"implicit": true, "regularization": 20})] {
            for count in 1..=3 {
                assert!(
                    gap(&folder, "train.csv", count, &als(&more), device) < 0.02,
                    "{more}, {count} on the {device}"
                );
            }
        }
    }
}

#[test]
fn rules_that_span_the_parts_hold_as_on_one_machine() {
    let folder = Folder::new();
    let rows = |row: &dyn Fn(usize) -> String| (0..2000).map(row).collect::<String>();
    let parts = [
        // The later time wins wherever it stands, and then the later row. 99 is a slip, and 7.0 is 7.
        (
            "ratings/0",
            "user,item,rating,time\n".to_owned()
                + &rows(&|at| format!("{},{},{},{}\n", at % 97, at % 53, 1 + at % 5, 1_700_000_000 + at % 3)),
        ),
        (
            "ratings/1",
            "user,item,rating,time\n".to_owned()
                + &rows(&|at| {
                    format!("{}.0,{}.0,{},1700000001\n", at % 89, at % 59, if at == 1999 { 99 } else { 1 + at % 4 })
                }),
        ),
        ("ratings/2", "user,item,rating,time\n".to_owned()),
        // A return in one part cancels a sale in the other.
        ("sales/0", "user,item,quantity\n".to_owned() + &rows(&|at| format!("u{},i{},2\n", at % 97, at % 53))),
        (
            "sales/1",
            "user,item,quantity\n".to_owned()
                + &rows(&|at| format!("u{},i{},{}\n", at % 97, at % 59, if at % 2 == 0 { -2 } else { 1 })),
        ),
    ];
    ["ratings", "sales"].into_iter().for_each(|name| std::fs::create_dir(folder.path(name)).unwrap());
    parts.into_iter().for_each(|(name, text)| _ = folder.write(name, text));
    folder.write("tiny", "a,x,1\na,y,5\n");
    for (name, more) in [("ratings", json!({})), ("sales", json!({"regularization": 5})), ("tiny", json!({}))] {
        for count in [2, 5] {
            assert!(gap(&folder, name, count, &als(&more), "cpu") < 0.02, "{name} on {count} workers");
        }
    }
}

#[test]
fn a_loss_at_any_step_changes_nothing() {
    let (folder, options) = (Folder::with_ratings(), als(&json!({"implicit": true, "epochs": 2})));
    let rows = Ratings::read([folder.path("train.csv")], &ReadOptions::default(), &on("cpu")).unwrap();
    let run = |loss| predictions(&fit(folder.path("train.csv"), 2, loss, &options, "cpu").unwrap(), &rows);
    let unbroken = run(0);
    assert!((1..=11).all(|loss| run(loss) == unbroken));
}

#[test]
fn bad_data_gives_the_usual_message() {
    let folder = Folder::new();
    let good: String = (0..200_000).map(|at| format!("{at},{},3\n", at % 9)).collect();
    for (text, words) in
        [(good + "1,2,five\n", "line 200001"), (String::new(), "no rows"), ("a,x,\nb,y,\n".into(), "rating")]
    {
        let error = fit(folder.write("data", text), 3, 0, &als(&json!({"explicit": true})), "cpu").unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
