//! Tables of items and users: new ids get lists and are listed, and bad tables are refused.

use std::fmt::Write;

use crate::support::*;

const TOPICS: [&str; 4] = ["tea", "garden", "bicycle", "camera"];
/// Items from this one on, and users from that one on, have no rows.
const NEW_ITEMS: usize = 160;
const NEW_USERS: usize = 400;

fn lines(header: &str, count: usize, line: impl Fn(usize) -> String) -> String {
    (0..count).fold(format!("{header}\n"), |text, at| text + &line(at) + "\n")
}

/// Each user takes items of one topic. An id's topic is its number modulo four.
fn shop() -> Folder {
    let (folder, mut rows) = (Folder::new(), "user,item,rating\n".to_owned());
    for (user, item) in (0..NEW_USERS).flat_map(|user| (0..NEW_ITEMS).map(move |item| (user, item))) {
        let draw = (user * 7919 + item * 104_729 + user * item * 31) % 101;
        if draw < if user % 4 == item % 4 { 35 } else { 2 } {
            writeln!(rows, "u{user},i{item},{}", if user % 4 == item % 4 { 4 + draw % 2 } else { 1 }).unwrap();
        }
    }
    folder.write("ratings.csv", &rows);
    folder.write(
        "clicks.csv",
        rows.lines().map(|row| row.rsplit_once(',').unwrap().0.to_owned() + "\n").collect::<String>(),
    );
    let item = |at: usize| {
        format!(
            "i{at},Fine {} set {at},{},{},EUR",
            TOPICS[at % 4],
            ["red|big", "blue", "red"][at % 3],
            at.is_multiple_of(2)
        )
    };
    folder.write("items.csv", lines("sku,title,tags,in_stock,currency", 180, item));
    folder.write("users.csv", lines("user,hobby", 420, |at| format!("u{at},{}", TOPICS[at % 4])));
    folder.write("new.txt", (NEW_ITEMS..180).map(|at| format!("i{at}\n")).collect::<String>());
    folder
}

fn number(id: &str) -> usize {
    id[1..].parse().unwrap()
}

/// The share of the entries that have the topic of their query.
fn on_topic(lists: &[Vec<String>]) -> f64 {
    lists.iter().filter(|row| number(&row[0]) % 4 == number(&row[2]) % 4).count() as f64 / lists.len() as f64
}

#[test]
fn new_items_and_users_take_their_place_by_their_features() {
    let folder = shop();
    let few = "--factors 8 --regularization 5";
    let jobs = [
        format!("clicks.csv {few}"),
        format!("clicks.csv {few} --rank factors"),
        "ratings.csv".into(),
        "ratings.csv --solver bayes --epochs 30 --rank factors".into(),
    ];
    for (job, device) in
        jobs.iter().map(|job| (job, "cpu")).chain(DEVICES.iter().skip(1).map(|&device| (&jobs[3], device)))
    {
        folder.run(&format!("train {job} --items items.csv --users users.csv -o model --device {device}"));
        for asked in [
            "recommend model --allow new.txt -n 3",
            "recommend model --user u401 --user u402",
            "similar model --item i170 -n 5",
            "similar model --user u403 -n 5",
        ] {
            assert!(on_topic(&folder.table(asked)) > 0.95, "{job}: {asked}");
        }
        assert!(folder.table("recommend model --user u401").iter().all(|row| row[4] == "both"));
    }
}

#[test]
fn new_items_compete_in_ordinary_lists() {
    let folder = shop();
    folder.run("train clicks.csv --items items.csv -o model");
    let lists = folder.table("recommend model -n 30");
    let new: Vec<_> = lists.iter().filter(|row| number(&row[2]) >= NEW_ITEMS).cloned().collect();
    assert!((lists.len() / 50..lists.len() / 4).contains(&new.len()) && on_topic(&new) > 0.95, "{}", new.len());
}

#[test]
fn every_kind_of_column_is_read_and_learned_from() {
    let folder = shop();
    let columns: [(&str, &dyn Fn(usize) -> String); 6] = [
        ("category", &|at| TOPICS[at % 4].into()),
        ("list", &|at| format!("{}|tag{}", TOPICS[at % 4], at % 7)),
        ("number", &|at| format!("{}.{at}", 100 * (at % 4))),
        ("text", &|at| format!("{}第{at}号", ["绿茶杯", "花园椅", "自行车", "照相机"][at % 4])),
        ("vector", &|at| format!("\"{:?}\"", [0, 1, 2, 3].map(|topic| f32::from(topic == at % 4) - 0.001 * at as f32))),
        ("date", &|at| format!("2024-03-{:02} {:02}:00", 4 + at % 4, 6 * (at % 4))),
    ];
    for (kind, cell) in columns {
        folder.write("items.csv", lines("item,about", 180, |at| format!("i{at},{}", cell(at))));
        let notices = folder.outputs("train clicks.csv --items items.csv -o model --factors 8 --regularization 5").1;
        assert!(notices.contains(&format!("column \"about\": {kind}")), "{notices}");
        assert!(on_topic(&folder.table("recommend model --allow new.txt -n 3")) > 0.85, "{kind}");
    }
}

#[test]
fn conditions_filter_and_titles_come_from_the_table() {
    let folder = shop();
    folder.run("train clicks.csv --items items.csv -o model");
    let listed = |flags: &str| Vec::from_iter(folder.table(flags).iter().map(|row| number(&row[2])));
    let both = listed("recommend model --user u1 -n 500 --include-seen --where tags=RED --where in_stock=true");
    assert!(both.len() == 60 && both.iter().all(|at| at % 3 != 1 && at % 2 == 0));
    let either = listed("similar model --item i0 -n 500 --where tags=big --where tags=blue");
    assert!(either.len() == 119 && either.iter().all(|at| at % 3 != 2));
    assert!(
        folder
            .table("recommend model --user u1")
            .iter()
            .all(|row| row[5].ends_with(&format!("set {}", number(&row[2]))))
    );
    folder.refuses("recommend model --where size=L", &["--where", "\"size\"", "\"tags\""]);
    folder.refuses("similar model --user u1 --where hobby=tea", &["--where", "--users"]);
}

#[test]
fn an_update_adds_and_changes_items_and_leaves_the_others_alone() {
    let folder = shop();
    for data in ["clicks.csv", "ratings.csv"] {
        folder.run(&format!("train {data} --items items.csv -o model"));
        let before = folder.run(&format!("predict model {data}"));
        folder.write("today.csv", "sku,title,tags,in_stock,currency\ni201,A garden hose,green,false,EUR\ni170,Fine garden set,green,true,EUR\n");
        folder.run("update model --items today.csv -o model");
        assert!(folder.run(&format!("predict model {data}")).lines().zip(before.lines()).skip(1).all(|(new, old)| {
            let [new, old] = [new, old].map(|row| row.split(',').nth(2).unwrap().parse::<f32>().unwrap());
            (new - old).abs() < 1e-4
        }));
        assert_eq!(on_topic(&folder.table("similar model --item i201 -n 5 --deny new.txt")), 1.0);
        assert_eq!(folder.table("recommend model --user u1 --where tags=green").len(), 2);
        folder.write(
            "more.csv",
            if data == "clicks.csv" {
                "user,item\nu1,i201\nu900,i900\n"
            } else {
                "user,item,rating\nu1,i201,5\nu900,i900,4\n"
            },
        );
        folder.run("update model more.csv -o model");
        assert_eq!(folder.table("recommend model --user u1 --where tags=green").len(), 1);
    }
    folder.run("train clicks.csv -o model");
    folder.run("update model --items items.csv -o model");
    assert!(on_topic(&folder.table("recommend model --allow new.txt -n 3")) > 0.95);
}

#[test]
fn without_history_a_model_keeps_nothing_of_the_users_table() {
    let folder = shop();
    folder.run("train clicks.csv --users users.csv -o model --no-history");
    assert!(!String::from_utf8_lossy(&folder.read("model")).contains("bicycle"));
    assert!(on_topic(&folder.table("recommend model --user u401 --include-seen")) > 0.95);
}

#[test]
fn bad_tables_are_refused() {
    let folder = shop();
    let tables: [(&str, &[&str]); 6] = [
        ("item,kind\ni1,a\ni2,a\ni1,b\n", &["bad.csv", "\"i1\" is repeated"]),
        ("item,kind\nx1,a\nx2,a\nx3,b\n", &["no item in common", "\"x1\""]),
        ("item,kind\ni1,a\ni2,a\n", &["\"kind\"", "all one value"]),
        ("item\ni1\ni2\n", &["nothing to learn from"]),
        ("item,kind\ni1,a\ni2,a,b\ni3,c\ni4,c\n", &["\"i2\"", "more cells"]),
        ("item,v\ni1,0.1 0.2 0.3 0.4\ni2,0.5 0.2 0.3 0.4\ni3,0.1 0.2\n", &["\"v\"", "vectors of 4"]),
    ];
    for (table, words) in tables {
        folder.write("bad.csv", table);
        folder.refuses("train clicks.csv --items bad.csv -o model", words);
    }
    folder.refuses("train clicks.csv --items items.csv --ignore size -o model", &["--ignore", "\"size\""]);
    folder.refuses("train clicks.csv --items items.csv --model item-knn -o model", &["--items", "neighbourhood"]);
    folder.refuses("train clicks.csv --items items.csv -o items.csv", &["items.csv"]);
    assert!(folder.outputs("train clicks.csv --items items.csv -o model").1.contains("\"currency\" gives no features"));
}

#[test]
fn a_feature_model_takes_a_date_apart() {
    let folder = Folder::new();
    let row = |at: usize| {
        format!("2024-{:02}-{:02} {:02}:{:02},{}", 1 + at % 11, 1 + at % 28, at % 23, at % 59, at % 23 > 15)
    };
    folder.write("visits.csv", lines("when,clicked", 3000, row));
    folder.write("later.csv", lines("when,clicked", 300, |at| row(at).replace("2024", "2025")));
    assert!(folder.json("train visits.csv --target clicked -o model")["features"].as_u64().unwrap() < 60);
    assert!(folder.json("evaluate model later.csv")["auc"].as_f64().unwrap() > 0.99);
}
