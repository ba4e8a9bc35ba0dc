//! Seeded property tests and a bounded fuzz run over the readers and the model loader.

use gpumf::files::push_csv_cell;
use gpumf::{AnyModel, Data, Format, Options, Ratings, ReadOptions, Training};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::TestRunner;

use crate::support::*;

const SEEDS: [&str; 8] = [
    "user,item,rating,time\na,\"x,\"\"1\",4.5,2020-01-02\nb,y,3,13/02/2021\n",
    "title\n\n;user;item;rating\n0;a;x;4,5\r\n1;b;y;\r\n",
    "1::2::3::978300760\n4::5::1::978300761\n",
    "  1   2  3.0\n 10  20  4.0\n",
    "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 1e3\n3 3 -1\n",
    "+1 3:0.5 1:1 # note\n-1 qid:2 0:2\n",
    "1 0:3:0.5 1:7:1\n0 0:2:1 2:9:1\n",
    "y,genres,price\n1,a|b,3.5\n0,b,\n1,c|a,700\n",
];

/// Edits that each replace a few bytes with a few others, mostly ones that mean something to a parser.
fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let byte = prop_oneof![4 => prop::sample::select(&b",;:| \t\r\n\"\\#%.-e019"[..]), 1 => any::<u8>()];
    prop::collection::vec((any::<Index>(), 0..6usize, prop::collection::vec(byte, 0..5)), 1..5)
}

fn edited(bytes: &[u8], edits: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for (place, removed, added) in edits {
        let at = place.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), added);
    }
    bytes
}

#[test]
fn any_ids_and_values_read_back_exactly() {
    let (folder, runtime) = (Folder::new(), on("cpu"));
    let id = "[a-c0-2,;:|\" \t\r\n\\\\é#]{1,6}";
    let strategy = prop::collection::vec((id, id, -1e6f32..1e6), 1..30);
    let result = TestRunner::new(cases(1000)).run(&strategy, |expected| {
        let mut text = "user,item,rating\n".to_owned();
        for (user, item, value) in &expected {
            for id in [user, item] {
                push_csv_cell(&mut text, id);
                text.push(',');
            }
            text += &format!("{value}\n");
        }
        let found = Ratings::read([folder.write("data", text)], &ReadOptions::default(), &runtime)?;
        prop_assert_eq!(rows(&found), Vec::from_iter(expected.iter().map(|row| (&*row.0, &*row.1, row.2))));
        Ok(())
    });
    result.unwrap();
}

#[test]
fn mangled_inputs_give_a_sound_model_or_a_message() {
    let (folder, runtime) = (Folder::new(), on("cpu").threads(1));
    let formats = prop::option::weighted(
        0.3,
        prop::sample::select(&[Format::Table, Format::Matrix, Format::Mtx, Format::Libsvm, Format::Libffm][..]),
    );
    let strategy = (prop::sample::select(&SEEDS[..]), edits(), formats, prop::option::weighted(0.3, "y|1"));
    let result = TestRunner::new(cases(10_000)).run(&strategy, |(seed, edits, format, target)| {
        let read = ReadOptions { format, target, ..ReadOptions::default() };
        let training = Training::from(&Options { factors: Some(2), epochs: Some(1), ..Options::default() });
        match Data::read([folder.write("data", edited(seed.as_bytes(), edits))], &read, &runtime)
            .and_then(|data| training.run(data, &runtime))
        {
            Ok(model) => {
                let mut bytes = Vec::new();
                model.write(&mut bytes)?;
                prop_assert!(AnyModel::from_bytes(&bytes, &runtime)?.history()[0].train.is_finite());
            }
            Err(error) => prop_assert!(!matches!(error, gpumf::Error::Diverged { .. }), "{error}"),
        }
        Ok(())
    });
    result.unwrap();
}

#[test]
fn a_mangled_model_is_refused_or_is_unchanged() {
    let runtime = on("cpu").threads(1);
    let files = crate::model_file::FIXTURES.map(|name| std::fs::read(crate::model_file::fixture(name)).unwrap());
    let result =
        TestRunner::new(cases(10_000)).run(&(0..files.len(), edits(), any::<bool>()), |(file, mut edits, in_place)| {
            edits.iter_mut().filter(|_| in_place).for_each(|edit| edit.1 = edit.2.len());
            if let Ok(model) = AnyModel::from_bytes(&edited(&files[file], edits), &runtime) {
                let (mut found, mut expected) = (Vec::new(), Vec::new());
                model.write(&mut found)?;
                AnyModel::from_bytes(&files[file], &runtime)?.write(&mut expected)?;
                prop_assert!(found == expected);
            }
            Ok(())
        });
    result.unwrap();
}
