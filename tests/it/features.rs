//! Feature models: what each can learn, and how tables and libsvm files are encoded.

use crate::support::*;

fn auc(folder: &Folder, flags: &str) -> f64 {
    folder.run(&format!("train train -o model --target y {flags}"));
    folder.json("evaluate model test")["auc"].as_f64().unwrap()
}

/// A number from 0 to 1 that looks random.
fn noise(row: u64, column: u64) -> f64 {
    let mixed = (row * 31 + column + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11) as f64 / (1u64 << 53) as f64
}

#[test]
fn pairs_learn_an_xor_that_a_linear_model_cannot() {
    let folder = Folder::new();
    let table = "a,b,y\n".to_owned() + &"no,no,0\nno,yes,1\nyes,no,1\nyes,yes,0\n".repeat(100);
    folder.write("train", &table);
    folder.write("test", &table);
    for device in &*DEVICES {
        assert!(auc(&folder, &format!("--model linear --device {device}")) <= 0.75);
        for model in ["poly2", "fm", "ffm"] {
            assert_eq!(auc(&folder, &format!("--model {model} --device {device}")), 1.0, "{model} on the {device}");
        }
    }
}

#[test]
fn an_fm_generalizes_to_pairs_never_seen_together() {
    let folder = Folder::new();
    for (name, held) in [("train", false), ("test", true)] {
        let pairs = (0..3600).filter(|&at| (noise(at, 0) < 0.2) == held).map(|at| (at / 60, at % 60));
        folder.write(
            name,
            "a,b,y\n".to_owned() + &pairs.map(|(a, b)| format!("a{a},b{b},{}\n", (a + b) % 2)).collect::<String>(),
        );
    }
    for device in &*DEVICES {
        assert!(auc(&folder, &format!("--model fm --device {device}")) > 0.99);
        assert!(auc(&folder, &format!("--model poly2 --device {device}")) < 0.6);
    }
}

#[test]
fn columns_are_read_by_their_values() {
    let row = |row: u64| {
        let (code, price, genres) = (
            (noise(row, 0) * 40.0) as u64,
            (noise(row, 1) * 6.0).exp().round(),
            ["a|b", "b|c", "c", "a|c|d"][row as usize % 4],
        );
        let y = 4.0 * noise(code, 2) + price.ln() + f64::from(genres.contains('a')) + noise(row, 3);
        format!("{},{price},{genres},{:05},{y}\n", 1000 + code, if row.is_multiple_of(9) { 501 } else { row % 30 })
    };
    let folder = Folder::new();
    folder.write("train", "shop,price,genres,zip,y\n".to_owned() + &(0..4000).map(row).collect::<String>());
    let notices = folder.outputs("train train -o model --target y").1;
    for expected in ["\"shop\": category", "\"price\": number", "\"genres\": list", "\"zip\": category", "regression"] {
        assert!(notices.contains(expected), "{notices}");
    }
    let evaluation = folder.json("evaluate model train");
    assert!(
        evaluation["rmse"].as_f64().unwrap() < 0.2 * evaluation["baseline"]["rmse"].as_f64().unwrap(),
        "{evaluation}"
    );

    // Columns in another order, no label, an empty cell, and values never seen.
    folder.write("new", "zip,genres,price,shop\n00001,a|z,,9999\n00001,a,5,1001\n00001,a,300,1001\n");
    for device in &*DEVICES {
        let values = Vec::from_iter(
            folder
                .table(&format!("predict model new --device {device}"))
                .iter()
                .map(|row| row[0].parse::<f32>().unwrap()),
        );
        assert!(values[0].is_finite() && values[2] > values[1] + 3.0, "{values:?}");
    }
    let notices =
        folder.outputs("train train -o model --target y --numbers shop --categories price --ignore zip --epochs 1").1;
    assert!(
        notices.contains("\"shop\": number") && notices.contains("\"price\": category") && !notices.contains("\"zip\"")
    );
}

#[test]
fn noise_is_not_fitted() {
    let folder = Folder::new();
    for (name, rows) in [("train", 0..3000), ("test", 3000..6000)] {
        let row = |row| {
            format!("u{},i{},{}\n", (noise(row, 0) * 300.0) as u32, (noise(row, 1) * 300.0) as u32, noise(row, 2) < 0.5)
        };
        folder.write(name, "a,b,y\n".to_owned() + &rows.map(row).collect::<String>());
    }
    folder.run("train train -o model --target y");
    assert!(folder.json("evaluate model test")["logloss"].as_f64().unwrap() < 0.705);
}

#[test]
fn untidy_libsvm_gives_what_the_tidy_file_does() {
    let folder = Folder::new();
    folder.write("tidy", "1 0:1 2:0.5\n0 1:1 2:2\n1 0:1 3:1\n0 1:1\n");
    folder
        .write("untidy", "# a comment\r\n+1 2:.5 0:1\r\n-1  2:2 1:1.0 \r\n\r\n+1 3:1 0:1 1:0\r\n-1 1:1 # another\r\n");
    for device in &*DEVICES {
        let [tidy, untidy] = ["tidy", "untidy"].map(|name| {
            folder.run(&format!("train {name} -o model --device {device}"));
            (folder.run("predict model tidy"), folder.json("evaluate model tidy")["auc"].clone())
        });
        assert!(tidy == untidy && tidy.1 == 1.0);
    }
}

#[test]
fn commands_that_make_no_sense_say_so() {
    let folder = Folder::new();
    folder.write("data", "1 0:1\n0 1:1\n");
    folder.run("train data -o model");
    for command in [
        "recommend model",
        "similar model --item 1",
        "export model out",
        "update model data -o new",
        "predict model --all",
    ] {
        folder.refuses(command, &["feature model"]);
    }
    folder.refuses("train data -o model --solver als", &["--solver", "does not apply"]);
    folder.refuses("train data -o model --model linear --factors 4", &["--factors", "does not apply"]);
    folder.refuses("train data -o model --model ffm", &["fields"]);
}

#[test]
fn amounts_keep_their_order_with_signs_and_gaps_and_a_broken_one_is_named() {
    let folder = Folder::new();
    let rows: String = (0..50).map(|row| format!("${row}.25,{row}\n")).collect();
    folder.write("train", format!("price,y\n{rows}?,7\n"));
    assert!(folder.outputs("train train -o model --target y").1.contains("\"price\": number"));
    folder.write("train", format!("price,y\n{rows}#DIV/0!,7\n"));
    folder.refuses("train train -o model --target y", &["price", "#DIV/0!", "--categories"]);
}

#[test]
fn a_weight_counts_as_so_many_rows() {
    let folder = Folder::new();
    folder.write("data", "page,w,y\n".to_owned() + &"a,3,1\na,1,0\nb,1,1\nb,4,0\n".repeat(500));
    for device in &*DEVICES {
        folder.run(&format!("train data -o model --target y --weight w --device {device}"));
        let chances =
            Vec::from_iter(folder.table("predict model data").iter().map(|row| row[0].parse::<f32>().unwrap()));
        assert!(largest_gap(&chances[1..3], &[0.75, 0.2]) < 0.04, "{:?}", &chances[..4]);
    }
}

#[test]
fn a_confident_mistake_is_no_divergence() {
    let folder = Folder::with_cases();
    for device in &*DEVICES {
        folder.run(&format!("train wrong-label.libsvm.gz -o model --learning-rate 0.2 --epochs 3 --device {device}"));
    }
}

const NEURAL: [&str; 4] = ["wide-deep", "deepfm", "dcn", "xdeepfm"];

/// The label is the parity of three columns, so no pair of them tells anything. A fourth is noise.
fn three_way() -> Folder {
    let folder = Folder::new();
    for (name, rows) in [("train", 0..3000), ("test", 3000..4000)] {
        let row = |row| {
            let [a, b, c, other] = [0, 1, 2, 3].map(|column| (noise(row, column) * 4.0) as u32);
            format!("a{a},b{b},c{c},d{other},{}\n", (a + b + c) % 2)
        };
        folder.write(name, "a,b,c,other,y\n".to_owned() + &rows.map(row).collect::<String>());
    }
    folder
}

#[test]
fn heads_learn_a_three_way_effect_that_an_fm_cannot() {
    let folder = three_way();
    assert!(auc(&folder, "--model fm") < 0.6);
    for model in NEURAL {
        assert!(auc(&folder, &format!("--model {model}")) > 0.99, "{model}");
        let (evaluation, info) = (folder.json("evaluate model test"), folder.json("info model"));
        let gap = evaluation["mean_prediction"].as_f64().unwrap() - evaluation["mean_label"].as_f64().unwrap();
        assert!(gap.abs() < 0.02, "{model}: {evaluation}");
        let share = |column: &str| info["importance"][column].as_f64().unwrap();
        assert!(share("other") < 0.2 * share("a"), "{model}: {info}");
    }
}

#[test]
fn a_head_with_dropout_takes_the_same_steps_on_every_device() {
    let folder = three_way();
    for model in NEURAL {
        let chances = Vec::from_iter(DEVICES.iter().map(|device| {
            let flags =
                format!("--model {model} --task regression --layers 8 --dropout 0.3 --epochs 1 --device {device}");
            folder.run(&format!("train test -o model --target y {flags}"));
            let rows = folder.table(&format!("predict model test --device {device}"));
            Vec::from_iter(rows.iter().map(|row| row[0].parse::<f32>().unwrap()))
        }));
        assert!(chances.iter().all(|other| largest_gap(&chances[0], other) < 5e-3), "{model}");
    }
}

#[test]
fn a_head_that_cannot_be_trained_leaves_the_old_model() {
    let folder = three_way();
    let train = "train train -o model --target y --model dcn";
    folder.run(&format!("{train} --epochs 1"));
    let old = folder.read("model");
    folder.refuses(&format!("{train} --task regression --learning-rate 1000000"), &["diverged", "--learning-rate"]);
    folder.refuses(&format!("{train} --layers 64,5000"), &["--layers", "4096"]);
    folder.refuses("train train -o model --target y --model fm --layers 8", &["--layers", "does not apply"]);
    // A cross layer has the square of 500 x 1,024 weights.
    let row = |label: u32| format!("{label} {}\n", (0..500).map(|at| format!("{at}:{at}:1 ")).collect::<String>());
    folder.write("wide", row(0) + &row(1));
    folder.refuses("train wide -o model --model dcn --factors 1024", &["memory"]);
    assert_eq!(folder.read("model"), old);
}
