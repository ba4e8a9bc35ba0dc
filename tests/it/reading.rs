//! A file as people really save it gives the result of the clean one or, where it is ambiguous, a message.

use std::io::Write;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray};
use gpumf::{AnyModel, Data, Ratings, ReadOptions, Training};
use serde_json::json;

use crate::support::*;

type Grid = Vec<Vec<String>>;

fn joined(grid: &Grid, separator: &str) -> String {
    grid.iter().map(|row| row.join(separator) + "\n").collect()
}

fn mapped(grid: &Grid, cell: impl Fn(&str) -> String) -> Grid {
    grid.iter().map(|row| row.iter().map(|text| cell(text)).collect()).collect()
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

fn parquet(grid: &Grid) -> Vec<u8> {
    let column = |at: usize| -> (&str, ArrayRef) {
        let cells = || grid[1..].iter().map(|row| row[at].as_str());
        let numbers = cells().map(str::parse).collect::<Result<Vec<f64>, _>>();
        (
            &grid[0][at],
            numbers.map_or_else(
                |_| Arc::new(StringArray::from_iter_values(cells())) as _,
                |numbers| Arc::new(Float64Array::from(numbers)) as _,
            ),
        )
    };
    let batch = RecordBatch::try_from_iter((0..grid[0].len()).map(column)).unwrap();
    let mut writer = parquet::arrow::ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// The ways to save a table with a header.
fn savings(grid: &Grid) -> Vec<(&'static str, Vec<u8>)> {
    let (csv, commas) = (joined(grid, ","), ",".repeat(grid[0].len() - 1));
    let indexed = |corner: Option<&str>| {
        let first = |at: usize| if at == 0 { corner.map(String::from) } else { Some(at.to_string()) };
        joined(
            &grid.iter().enumerate().map(|(at, row)| first(at).into_iter().chain(row.clone()).collect()).collect(),
            ",",
        )
    };
    let texts = [
        ("tabs", joined(grid, "\t")),
        ("colons", joined(grid, "::")),
        ("pipes", joined(grid, "|")),
        ("decimal commas", joined(&mapped(grid, |cell| cell.replace('.', ",")), ";")),
        ("aligned", joined(&mapped(grid, |cell| format!("{cell:>12}")), " ")),
        ("padded", joined(grid, ", ")),
        ("quoted", joined(&mapped(grid, |cell| format!("\"{cell}\"")), ",")),
        ("CRLF", csv.replace('\n', "\r\n")),
        ("CR", csv.replace('\n', "\r")),
        ("byte-order mark", format!("\u{feff}{csv}")),
        ("no last newline", csv.trim_end().to_owned()),
        ("title", format!("Export of 3 May\n\n{csv}")),
        ("title in a sheet", format!("Export{commas}\n{commas}\n{csv}")),
        ("empty rows", csv.replace('\n', "\n\n") + &commas + "\n"),
        ("empty last column", csv.replace('\n', ",\n")),
        ("pandas index", indexed(Some(""))),
        ("R row names", indexed(None)),
    ];
    let utf16 = format!("\u{feff}{}", joined(grid, "\t")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let binary = [
        ("UTF-16", utf16),
        ("gzip", gzip(&csv)),
        ("zstd", zstd::encode_all(csv.as_bytes(), 0).unwrap()),
        ("Parquet", parquet(grid)),
    ];
    texts.into_iter().map(|(name, text)| (name, text.into_bytes())).chain(binary).collect()
}

fn grid(header: [&str; 4]) -> Grid {
    let row = |at: u32| {
        vec![
            format!("zoë{}", at % 7),
            (100 + at % 11).to_string(),
            (f64::from(at % 9) / 2.0 + 0.5).to_string(),
            (1_600_000_000 + at).to_string(),
        ]
    };
    [header.map(String::from).to_vec()].into_iter().chain((0..40).map(row)).collect()
}

#[test]
fn every_way_of_saving_ratings_reads_alike() {
    let grid = grid(["user", "item", "rating", "timestamp"]);
    let folder = Folder::new();
    let read = |bytes: &[u8]| Ratings::read([folder.write("data", bytes)], &ReadOptions::default(), &on("cpu"));
    let clean = read(joined(&grid, ",").as_bytes()).unwrap();
    assert_eq!((clean.len(), clean.row(3)), (40, ("zoë3", "103", 2.0)));
    let mut reordered =
        grid.iter().map(|row| vec![row[3].clone(), row[2].clone(), row[1].clone(), row[0].clone()]).collect::<Grid>();
    reordered[0] = ["Time", "Stars", "movieId", "USER_ID"].map(String::from).to_vec();
    let more = [("reordered", joined(&reordered, ",")), ("no header", joined(&grid[1..].to_vec(), " "))];
    for (name, bytes) in savings(&grid).into_iter().chain(more.map(|(name, text)| (name, text.into_bytes()))) {
        let found = read(&bytes).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(rows(&found) == rows(&clean) && found.times() == clean.times(), "{name}");
    }
}

#[test]
fn every_way_of_saving_features_trains_alike() {
    let (grid, folder) = (grid(["name", "shop", "price", "y"]), Folder::new());
    let train = |bytes: &[u8]| {
        let read = ReadOptions { target: Some("y".into()), ..ReadOptions::default() };
        let data = Data::read([folder.write("data", bytes)], &read, &on("cpu"))?;
        let AnyModel::Features(model) = Training::default().run(data, &on("cpu"))? else { unreachable!() };
        Ok::<_, gpumf::Error>((
            model.history().last().unwrap().train,
            model.predict(&model.read([folder.path("data")], false, &read, &on("cpu"))?, &on("cpu"))?,
        ))
    };
    let clean = train(joined(&grid, ",").as_bytes()).unwrap();
    for (name, bytes) in savings(&grid) {
        assert!(train(&bytes).unwrap_or_else(|error| panic!("{name}: {error}")) == clean, "{name}");
    }
}

#[test]
fn dates_in_the_usual_spellings_agree() {
    let folder = Folder::new();
    let times = |cells: &[&str]| {
        let text = "user;item;rating;date\n".to_owned()
            + &cells.iter().enumerate().map(|(at, cell)| format!("{at};x;3;{cell}\n")).collect::<String>();
        Ratings::read([folder.write("data", text)], &ReadOptions::default(), &on("cpu"))
            .unwrap()
            .times()
            .map(<[f64]>::to_vec)
    };
    let spellings = [
        "1700000040",
        "1700000040000",
        "2023-11-14T22:14:00Z",
        "2023-11-14 22:14",
        "2023-11-15T00:14:00+02:00",
        "11/14/2023 10:14 PM",
        "14/11/2023 22:14:00",
        "14.11.2023 22:14",
        "Nov 14, 2023 22:14",
    ];
    for spelling in spellings {
        assert_eq!(times(&[spelling]), Some(vec![1_700_000_040.0]), "{spelling}");
    }
    assert_eq!(times(&["01/02/2024", "13/02/2024"]), times(&["2024-02-01", "2024-02-13"]));
    assert_eq!(times(&["01/02/2024", "03/04/2024"]), None);
    folder.refuses("train data -o model --order time", &["day and month", "--dates"]);
    folder.run("train data -o model --order time --dates day-first");
}

#[test]
fn what_is_ambiguous_names_its_flag() {
    let folder = Folder::new();
    let cases: [(&[u8], &str, &str); 3] = [
        (b"a,caf\xe9,3\n", "--encoding", "--encoding latin1"),
        (b"user,item,score,stars\na,x,1,2\n", "--columns", "--columns user,item,stars"),
        (b"a;x;1,234\nb;y;2,500\n", "--decimal", "--decimal comma"),
    ];
    for (bytes, flag, remedy) in cases {
        folder.write("data", bytes);
        folder.refuses("train data -o model", &[flag]);
        folder.run(&format!("train data -o model {remedy}"));
    }
}

#[test]
fn matrices_read_as_their_cells() {
    let folder = Folder::new();
    let read = |text: &str, options| {
        let ratings =
            Ratings::read([folder.write("data", text)], &serde_json::from_value(options).unwrap(), &on("cpu")).unwrap();
        format!("{:?}", rows(&ratings))
    };
    let expected = read("1,2,4\n2,1,3.5\n", json!({}));
    assert_eq!(
        read("%%MatrixMarket matrix coordinate real general\n% note\n2 2 2\n1 2 4\n2 1 3.5\n", json!({})),
        expected
    );
    assert_eq!(read("0 4\n3.5 0\n", json!({"format": "matrix", "missing": ["0"]})), expected);
    assert_eq!(read(",x,y\na,,4\nb,3.5,\n", json!({"format": "matrix"})), read("a,y,4\nb,x,3.5\n", json!({})));
}

#[test]
fn several_files_and_standard_input_make_one_data_set() {
    let folder = Folder::new();
    folder.write("whole", "a,x,1\nb,y,2\nb,x,5\n");
    folder.write("first", "user,item,rating\na,x,1\n");
    let rest = folder.write("rest", gzip("b\ty\t2\nb\tx\t5\n"));
    folder.run("train whole -o one");
    succeeded(folder.command("train first - -o two").stdin(std::fs::File::open(rest).unwrap()).run_with_timeout());
    assert_eq!(folder.run("predict one --all"), folder.run("predict two --all"));
}

#[test]
fn damage_deep_in_a_file_is_an_error() {
    let (folder, good) =
        (Folder::new(), (0..300_000).map(|at| format!("{},\"{}\",3\n", at / 50, at % 997)).collect::<String>());
    folder.write("data", format!("{good}oops\n{good}"));
    folder.refuses("train data -o model", &["line 300001"]);
    let packed = gzip(&good);
    folder.write("data", &packed[..packed.len() / 2]);
    folder.refuses("train data -o model", &["data"]);
    folder.write("data", format!("a,x,1\nb,\"y,2\n{}", "c,z,3\n".repeat(1_000_000)));
    folder.refuses("train data -o model", &["line 2", "quote"]);
    folder.write("data", format!("a,x,1\n{},y,2\n", "b".repeat(5000)));
    folder.refuses("train data -o model", &["line 2", "4096"]);
    assert!(!folder.path("model").exists());
}

#[test]
fn a_short_header_is_taken_for_row_names_only_where_they_are() {
    let folder = Folder::new();
    folder.write("data", "user,item,rating\n1,10,4,978300760\n1,11,3,978300761\n");
    folder.refuses("train data -o model", &["line 2", "4 cells"]);
}

#[test]
fn spare_ids_and_indexes_take_no_role_and_truths_are_ratings() {
    let folder = Folder::new();
    for text in [
        "user_id,item_id,category_id,liked\na,x,7,TRUE\nb,y,0,FALSE\nc,y,0,#N/A\n",
        "Unnamed: 0.1,Unnamed: 0,who,what,score\n0,0,a,x,1\n1,1,b,y,0\n",
    ] {
        let read = Ratings::read([folder.write("data", text)], &ReadOptions::default(), &on("cpu")).unwrap();
        assert_eq!(rows(&read), [("a", "x", 1.0), ("b", "y", 0.0)], "{text}");
    }
}

#[test]
fn numbers_along_the_edges_of_a_matrix_are_labels() {
    let (folder, matrix) =
        (Folder::new(), ReadOptions { format: Some(gpumf::Format::Matrix), ..ReadOptions::default() });
    for (text, user, item) in [
        ("Name,101,102\nann,5,\nbob,,2\n", "ann", "101"),
        ("Respondent,Alien,Up\n101,5,\n102,,2\n", "101", "Alien"),
        (",30,10\n102,5,\n101,,2\n", "102", "30"),
        ("movieId,10,20\nuserId,,\n1,5,\n2,,2\n", "1", "10"),
    ] {
        let read = Ratings::read([folder.write("data", text)], &matrix, &on("cpu")).unwrap();
        assert_eq!((read.len(), read.users().len(), read.row(0)), (2, 2, (user, item, 5.0)), "{text}");
    }
}

#[test]
fn side_files_are_read_as_people_save_them() {
    let folder = Folder::new();
    folder.write("data", "a,x,4\na,y,2\nb,z,5\n");
    folder.run("train data -o model");
    for (text, left) in
        [("z", 0), (",item\n0,z\n", 0), ("\"\",\"x\"\n\"1\",\"z\"\n", 0), ("why,sku\nold,z\n", 0), ("", 1)]
    {
        folder.write("deny", text);
        assert_eq!(folder.table("recommend model --user a --deny deny").len(), left, "{text}");
    }
    folder.write("deny", "y,z");
    folder.refuses("recommend model --deny deny", &["one id per line"]);
    for text in [
        "z Zed Two",
        ",artistID,name\n0,z,Zed Two\n",
        "title,item\nZed Two,z\n",
        "id,year,artist_name\nz,1999,Zed Two\n",
    ] {
        folder.write("names", text);
        assert_eq!(folder.table("recommend model --user a --names names")[0][5], "Zed Two", "{text}");
    }
}

#[test]
fn a_lone_feature_column_keeps_its_spaces() {
    let folder = Folder::new();
    folder.write("data", "city,y\nNew York,1\nParis,0\nYork,0\n");
    folder.write("new", "city\nNew York\nParis\nYork\n");
    folder.run("train data -o model --target y");
    assert_eq!(folder.run("predict model new"), folder.run("predict model data"));
}
