//! Damaged Parquet, JSON Lines and models through the command line, under a cap on memory and on time.
//! A damaged model is given a matching checksum, so that the loader's own checks are what is tested.
//!
//! `GPUMF_FUZZ` sets the number of cases.
#![cfg(target_os = "linux")]

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use gpumf::Device;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus as Random;
use rayon::prelude::*;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::model_file::{FIXTURES, fixture};
use crate::support::*;

/// `case` writes its files and returns a command, which must succeed or end with one message.
fn fuzz(case: impl Fn(&Folder, &mut Random) -> String + Sync) {
    let cases = std::env::var("GPUMF_FUZZ").map_or(1500, |cases| cases.parse().unwrap());
    let failure = |folder: &mut Folder, seed: u64| {
        let command = case(folder, &mut Random::seed_from_u64(seed));
        let script = format!("ulimit -v 1000000; ulimit -t 20; exec \"$0\" {command} --quiet --device cpu --threads 1");
        let mut shell = Command::new("sh");
        let output = shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_gpumf")])
            .current_dir(folder.path(""))
            .stdin(Stdio::null())
            .run_with_timeout();
        let stderr = String::from_utf8_lossy(&output.stderr).into_owned();
        let is_refusal = matches!(output.status.code(), Some(1 | 2)) && stderr.starts_with("error: ");
        let place = stderr.split("panicked").nth(1).and_then(|rest| rest.lines().next()).unwrap_or(&stderr).to_owned();
        (!output.status.success() && !is_refusal)
            .then(|| (place, format!("seed {seed}, {command}: {} {stderr}", output.status)))
    };
    let failures: BTreeMap<_, _> = (0..cases).into_par_iter().map_init(Folder::new, failure).flatten().collect();
    assert!(failures.is_empty(), "{}", Vec::from_iter(failures.into_values()).join("\n"));
}

fn overwrite(bytes: &mut Vec<u8>, alphabet: &[u8], random: &mut Random) {
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..bytes.len());
        match random.random_range(0..8) {
            0 => _ = bytes.remove(at),
            1 => bytes.insert(at, *alphabet.choose(random).unwrap()),
            2..5 => bytes[at] = *alphabet.choose(random).unwrap(),
            _ => bytes[at] ^= 1 << random.random_range(0..8),
        }
    }
}

fn command_on(file: &str, random: &mut Random) -> String {
    let commands =
        ["train FILE -o model --epochs 1 --factors 2", "split FILE --train a.parquet --test b.csv --fraction 0.5"];
    commands.choose(random).unwrap().replace("FILE", file)
}

#[test]
fn damaged_parquet_is_read_or_refused() {
    let source = Folder::with_cases();
    source.run("split ratings.csv --train typed.parquet --test rest.csv --fraction 0.2");
    let files = ["typed.parquet", "uuid.parquet", "brotli.parquet"].map(|name| source.read(name));
    fuzz(|folder, random| {
        let mut bytes = files.choose(random).unwrap().clone();
        overwrite(&mut bytes, &[0, 1, 2, 0x15, 0x7f, 0x80, 0xff], random);
        folder.write("data.parquet", bytes);
        command_on("data.parquet", random)
    });
}

#[test]
fn damaged_json_lines_are_read_or_refused() {
    let text = r#"{"user": "a\u00e9", "item": 7, "rating": 4.5, "time": "2020-01-02T03:04:05Z", "tags": ["x", {"y": null}]}
{"item": "b\n", "user": 1e3, "rating": -0, "time": 1700000000}
{"user": "c", "item": 7, "rating": true, "time": null}
"#;
    fuzz(|folder, random| {
        let mut bytes = text.into();
        overwrite(&mut bytes, b"{}[]\":,\\\n u-.e019", random);
        folder.write("data.jsonl", bytes);
        command_on("data.jsonl", random)
    });
}

type Tensors = BTreeMap<String, (Dtype, Vec<usize>, Vec<u8>)>;

fn damage_tensor(tensors: &mut Tensors, random: &mut Random) {
    let name = tensors.keys().choose(random).unwrap().clone();
    let (_, shape, bytes) = tensors.get_mut(&name).unwrap();
    match random.random_range(0..6) {
        _ if bytes.len() < 4 => _ = tensors.remove(&name),
        0 => _ = tensors.remove(&name),
        1 => {
            let rows = random.random_range(0..shape[0] + 2);
            bytes.resize(bytes.len() / shape[0] * rows, 0);
            shape[0] = rows;
        }
        _ => {
            let words = [0, 1, 2, 7, u32::MAX, 1 << 31, f32::INFINITY.to_bits(), 1e38f32.to_bits(), (-1f32).to_bits()];
            let at = 4 * random.random_range(0..bytes.len() / 4);
            bytes[at..at + 4].copy_from_slice(&words.choose(random).unwrap().to_le_bytes());
        }
    }
}

fn damage_header(value: &mut Value, random: &mut Random) {
    let goes_deeper = random.random_bool(0.9);
    match value {
        Value::Object(fields) if goes_deeper && !fields.is_empty() => {
            damage_header(fields.values_mut().choose(random).unwrap(), random)
        }
        Value::Array(items) if goes_deeper && !items.is_empty() => {
            damage_header(items.choose_mut(random).unwrap(), random)
        }
        Value::Object(fields) if !fields.is_empty() => {
            _ = fields.remove(&fields.keys().choose(random).unwrap().clone())
        }
        Value::Array(items) if random.random() => _ = items.pop(),
        Value::Array(items) => items.extend(items.last().cloned()),
        Value::Bool(flag) => *flag = !*flag,
        Value::Number(_) => {
            *value =
                json!([0, 1, 3, 1000, 4e9 as u64, u64::MAX, -1, 1e38, 1e-40, null])[random.random_range(0..10)].take()
        }
        _ => {
            *value =
                json!([null, "", "bayes", "als", "ffm", "dcn", "next", "item-knn", 1])[random.random_range(0..9)].take()
        }
    }
}

/// The file of a fixture with one change, and with the checksum that `docs/formats.md` describes.
fn damaged_model(file: &[u8], random: &mut Random) -> Vec<u8> {
    let index = SafeTensors::read_metadata(file).unwrap().1;
    let mut envelope: Value = serde_json::from_str(&index.metadata().as_ref().unwrap()["gpumf"]).unwrap();
    let owned =
        |(name, view): (&str, TensorView)| (name.into(), (view.dtype(), view.shape().into(), view.data().into()));
    let mut tensors: Tensors = SafeTensors::deserialize(file).unwrap().iter().map(owned).collect();
    if random.random() {
        damage_tensor(&mut tensors, random)
    } else {
        damage_header(&mut envelope["model"], random)
    }
    let mut checksum = crc32fast::Hasher::new();
    checksum.update(envelope["model"].to_string().as_bytes());
    for (name, (dtype, shape, bytes)) in &tensors {
        checksum.update(format!("{name} {dtype} {shape:?}").as_bytes());
        checksum.update(bytes);
    }
    envelope["checksum"] = checksum.finalize().into();
    let views = tensors
        .iter()
        .map(|(name, (dtype, shape, bytes))| (name, TensorView::new(*dtype, shape.clone(), bytes).unwrap()));
    safetensors::serialize(views, Some([("gpumf".into(), envelope.to_string())].into())).unwrap()
}

#[test]
fn a_model_that_is_damaged_under_its_checksum_works_or_is_refused() {
    let (file, runtime) = (std::fs::read(fixture(FIXTURES[0])).unwrap(), gpumf::Runtime::default().device(Device::Cpu));
    let load = |seed| gpumf::AnyModel::from_bytes(&damaged_model(&file, &mut Random::seed_from_u64(seed)), &runtime);
    assert!((0..50).any(|seed| load(seed).is_ok()), "no damage gets past the checksum");
    fuzz(|folder, random| {
        let name = FIXTURES.choose(random).unwrap();
        folder.write("model", damaged_model(&std::fs::read(fixture(name)).unwrap(), random));
        folder.copy(&fixture(name).with_extension("csv"), "data");
        let commands = [
            "info model",
            "predict model data",
            "evaluate model data",
            "recommend model --explain",
            "recommend model --history data --include-seen",
            "similar model",
            "update model data -o new --force",
            "export model vectors",
        ];
        commands[..if name.ends_with("features") { 3 } else { 8 }].choose(random).unwrap().to_string()
    });
}
