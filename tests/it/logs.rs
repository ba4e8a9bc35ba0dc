//! Raw logs as shops and apps export them, and tables as other tools take them.

use gpumf::{Ratings, ReadOptions};

use crate::support::*;

/// The two commands must give models that predict alike.
#[track_caller]
fn assert_trains_alike(folder: &Folder, raw: &str, clean: &str) -> String {
    let notices = folder.outputs(&format!("train {raw} -o raw.gpumf")).1;
    folder.run(&format!("train {clean} -o clean.gpumf"));
    assert_eq!(folder.run("predict raw.gpumf --all"), folder.run("predict clean.gpumf --all"), "{notices}");
    notices
}

#[test]
fn codes_for_not_rated_are_left_out() {
    let folder = Folder::new();
    folder.write("raw", "a,x,4\na,y,0\nb,x,-1.0\nb,y,2\nc,y,?\n");
    folder.write("clean", "a,x,4\nb,y,2\n");
    assert!(
        assert_trains_alike(&folder, "raw --missing 0 --missing -1 --missing ?", "clean")
            .contains("3 rows with no rating")
    );
}

#[test]
fn clicks_are_told_from_ratings() {
    let folder = Folder::new();
    for text in ["a,x\nb,y\n", "a,x,1\nb,y,1\n", "user,item,plays\na,x,3\nb,y,70\n"] {
        folder.write("data", text);
        assert!(assert_trains_alike(&folder, "data", "data --implicit").contains("taken as clicks"));
    }
    for flags in ["--explicit", "--solver hogwild"] {
        assert_eq!(folder.json(&format!("train data -o model {flags}"))["options"]["implicit"], false);
    }
    assert_eq!(folder.json("train data -o model --solver bpr")["options"]["implicit"], true);
    folder.write("data", "a,x\nb,y\n");
    folder.refuses("train data -o model --explicit", &["no ratings"]);
}

#[test]
fn guests_are_left_out_and_returns_net_off() {
    let folder = Folder::new();
    folder.write("raw", "user,item,qty\n1,x,3\n,x,1\n2,y,2\nNULL,z,1\n1,x,-1\n3,z,1\n3,z,-1\n2,w,-4\n");
    folder.write("clean", "user,item,qty\n1,x,2\n2,y,2\n");
    let notices = assert_trains_alike(&folder, "raw", "clean");
    assert!(notices.contains("2 rows with no user") && notices.contains("2 pairs with a total of 0"), "{notices}");
    assert_eq!(folder.table("predict raw.gpumf raw").len(), 8);

    folder.write("return", "user,item,qty\n1,x,-2\n9,x,-1\n");
    folder.run("update raw.gpumf return -o raw.gpumf");
    let info = folder.json("info raw.gpumf");
    assert!(info["rows"] == 1 && info["users"] == 2);
    folder.write("raw", "user,item\n,x\n,y\na,x\n");
    folder.refuses("train raw -o model", &["user is empty in 2 of 3"]);
}

#[test]
fn items_with_one_click_each_take_no_search_and_few_factors() {
    let folder = Folder::new();
    folder.write("log.csv", (0..5000).map(|item| format!("u{},i{item}\n", item % 500)).collect::<String>());
    let notices = folder.outputs("train log.csv -o model").1;
    assert!(notices.contains("--factors 16") && !notices.contains("searching"), "{notices}");
}

#[test]
fn events_are_weighed_by_type() {
    let folder = Folder::new();
    folder.write("raw", "user,action,item\na,view,x\na,purchase,x\nb,search,\nb,View,y\nb,remove,x\n");
    folder.write("clean", "user,item,count\na,x,6\nb,y,1\n");
    assert_trains_alike(&folder, "raw --events view=1,purchase=5,remove=0", "clean");
    assert!(folder.outputs("train raw -o model").1.contains("\"purchase\" x 1 in 1 row"));
    folder.refuses("train clean -o model --events view=1", &["--events"]);
}

#[test]
fn a_whole_number_is_one_id_however_pandas_wrote_it() {
    let folder = Folder::new();
    folder.write("data", "17850.0,007,4\n13047.0,7,2\n");
    folder.write("new", "17850,7,5\n");
    folder.run("train data -o model");
    assert_eq!(folder.table("recommend model --user 17850")[0][4], "both");
    folder.run("update model new -o model");
    let info = folder.json("info model");
    assert!(info["users"] == 2 && info["items"] == 2);
    folder.write("data", "1,x,4\n1.0,x,2\n");
    assert_eq!(folder.json("train data -o model")["users"], 2);
}

#[test]
fn thousands_marks_and_no_break_spaces_are_not_misread() {
    let folder = Folder::with_cases();
    folder.refuses("train thousands.csv -o model", &["2.500", "--decimal"]);
    folder.write("clean", "user,item,plays\n1,50,2500\n1,51,15\n2,50,1200\n");
    assert_trains_alike(&folder, "thousands.csv --decimal comma", "clean");
    folder.write("clean", "a,x,4\na,y,2\nb,x,1\n");
    for text in ["a~x~4\na~y 2\nb~~x~1\n", "a,x,4\na~,~y,2\nb,\"x~\",1~\n"] {
        folder.write("raw", text.replace('~', "\u{A0}"));
        assert_trains_alike(&folder, "raw", "clean");
    }
}

#[test]
fn uuids_brotli_and_unsigned_matrices_are_read() {
    let folder = Folder::with_cases();
    for file in ["brotli.parquet", "unsigned.mtx", "uuid.parquet"] {
        assert!(folder.json(&format!("train {file} -o model"))["rows"].as_u64().unwrap() >= 2, "{file}");
    }
    assert_eq!(
        folder.table("predict model uuid.parquet")[0][0].split('-').map(str::len).collect::<Vec<_>>(),
        [8, 4, 4, 4, 12]
    );
}

#[test]
fn json_lines_and_folders_are_tables() {
    let folder = Folder::new();
    folder.write("clean", "user,item,rating\na,1,4\nb,2,2.5\nb,1,1\n");
    let lines = [
        r#"{"user": {"id": "a"}, "item": 1, "rating": 4, "text": "\"a, b"}"#,
        r#"{"item": 2, "user": {"id": "\u0062"}, "rating": 2.5}"#,
        r#"{"user": {"id": "b"}, "item": 3, "rating": null}"#,
        r#"{"user": {"id": "b"}, "item": "1", "rating": "1"}"#,
    ];
    folder.write("raw", lines.join("\r\n"));
    assert_trains_alike(&folder, "raw", "clean");
    folder.write("raw", lines.join("\n") + "\n{\"user\": ");
    folder.refuses("train raw -o model", &["line 5"]);

    for (name, text) in [
        ("user=a/part-0.csv", "item,rating\n1,4\n"),
        ("user=b/part-0.csv", "item,rating\n"),
        ("user=b/part-1.csv", "item,rating\n2,2.5\n1,1\n"),
        ("user=b/part-2.csv", ""),
        ("user=b/.part-1.csv.crc", "?"),
        ("_SUCCESS", "done"),
    ] {
        std::fs::create_dir_all(folder.path("parts").join(name).parent().unwrap()).unwrap();
        folder.write(&format!("parts/{name}"), text);
    }
    assert_eq!(assert_trains_alike(&folder, "parts", "clean").matches("read parts").count(), 1);
}

#[test]
fn totals_are_no_example_and_every_row_gets_a_prediction() {
    let folder = Folder::with_cases();
    let notices = folder.outputs("train totals.csv -o model --target clicked").1;
    assert!(notices.contains("holds totals") && notices.contains("classification"), "{notices}");
    assert_eq!(folder.table("predict model empty-row.csv").len(), 3);
    folder.write("last", "city,age\nRome,60\n,\n");
    assert_eq!(folder.table("predict model last").len(), 2);
}

#[test]
fn a_split_copies_rows_whole_and_cuts_time_once() {
    let folder = Folder::with_cases();
    let text = |name| String::from_utf8(folder.read(name)).unwrap();
    folder.run("split repeat.csv --by time --fraction 0.2 --train train --test test");
    assert_eq!(text("test"), "user,item,time\nann,tea,2024-12-01\n");
    folder.write("rows.libsvm", "1 1:0.5 2:1\n0 2:1\n1 1:1\n0 3:2\n");
    for (file, header) in [
        ("invoice.csv", 1),
        ("totals.csv", 1),
        ("totals.csv --target clicked", 1),
        ("events.csv", 1),
        ("rows.libsvm", 0),
    ] {
        folder.run(&format!("split {file} --fraction 0.4 --train train --test test"));
        let (train, test, whole) = (text("train"), text("test"), text(file.split(' ').next().unwrap()));
        let mut copied = Vec::from_iter(train.lines().chain(test.lines().skip(header)));
        let mut lines = Vec::from_iter(whole.lines());
        copied.sort_unstable();
        lines.sort_unstable();
        assert_eq!(copied, lines);
    }
    folder.write("bare", "x,a,4\ny,b,2\n");
    folder.run("split bare --columns 2,1,3 --fraction 0.5 --train train --test test");
    assert!(text("train").starts_with("item,user,rating\n"));
}

#[test]
fn output_is_what_its_extension_says_and_reads_back_to_the_same_ids() {
    let (folder, ids) = (Folder::new(), ["=1+1", "@SUM(A1)", "'=x", "-2|x", "@ann", "-x7", "a;=b", "'tis"]);
    let line = |id: &&str| format!("{{\"user\": \"{id}\", \"item\": \"{id}\", \"rating\": {}}}\n", id.len());
    folder.write("data", ids.iter().map(line).collect::<String>());
    folder.run("train data -o model");
    let starts: [(&str, &[u8]); 6] = [
        ("csv", b"user,"),
        ("tsv", b"user\t"),
        ("jsonl", b"{\"user\":\"=1+1\""),
        ("parquet", b"PAR1"),
        ("csv.gz", b"\x1f\x8b"),
        ("jsonl.zst", b"\x28\xb5"),
    ];
    for (extension, start) in starts {
        let name = format!("out.{extension}");
        folder.run(&format!("predict model data -o {name}"));
        let read = Ratings::read_pairs([folder.path(&name)], &ReadOptions::default(), &on("cpu")).unwrap();
        assert!(folder.read(&name).starts_with(start) && read.users().iter().eq(ids), "{name}");
        folder.run(&format!("split {name} --fraction 0.25 --train train.{extension} --test test.parquet"));
        assert_eq!(
            folder.json(&format!("train train.{extension} test.parquet -o again --explicit --columns 1,2,3"))["users"],
            8
        );
    }
    let cells = folder.table("predict model data").into_iter().map(|row| row[0].clone());
    assert!(cells.eq(["'=1+1", "'@SUM(A1)", "''=x", "'-2|x", "@ann", "-x7", "\"a;=b\"", "'tis"]));
    folder.write("names", "id,title\n-x7,=2+2\n");
    assert!(folder.run("recommend model --user @ann --names names").contains(",'=2+2\n"));

    let folder = Folder::with_cases();
    folder.run("train formula.csv -o model");
    assert!(folder.run("predict model formula.csv").contains("\n'@SUM(A1),x,"));
}

#[test]
fn a_shops_raw_export_trains_with_no_flags() {
    let Some(data) = outside("GPUMF_DATA") else { return };
    let folder = Folder::new();
    ["train.csv", "products.csv"].iter().for_each(|name| folder.copy(&data.join("retail").join(name), name));
    let notices = folder.outputs("train train.csv -o model").1;
    for part in ["\"CustomerID\"", "\"StockCode\"", "\"InvoiceDate\"", "with no user", "total of 0 or less", "clicks"] {
        assert!(notices.contains(part), "{notices}");
    }
    let lists = folder.table("recommend model --user 17850 --names products.csv");
    assert!(lists.len() == 10 && lists.iter().all(|row| row[4] == "both" && !row[5].is_empty()));
}
