//! Runs the manual's `gpumf` commands, page by page, on generated files with the names that they use.

use std::path::Path;

use crate::support::Folder;

#[test]
fn the_commands_in_the_manual_run() {
    let mut ran = 0;
    for page in ["README.md", "docs/guide.md", "docs/models.md", "docs/formats.md"] {
        let folder = Folder::with_ratings();
        let ratings = String::from_utf8(folder.read("all.csv")).unwrap();
        let lines = |line: &dyn Fn(usize, Vec<&str>) -> String| {
            ratings
                .lines()
                .skip(1)
                .enumerate()
                .map(|(at, row)| line(at, row.split(',').collect()) + "\n")
                .collect::<String>()
        };
        folder.write(
            "ratings.csv",
            "user,item,rating,time\n".to_owned()
                + &lines(&|at, row| format!("{},{}", row.join(","), 1_700_000_000 + at)),
        );
        let sale = |at: usize, row: Vec<&str>| format!("{},{},{},{}", row[1], row[2], 1_700_000_000 + at, row[0]);
        folder.write("sales.csv", "StockCode,Quantity,InvoiceDate,CustomerID\n".to_owned() + &lines(&sale));
        folder.write("today.csv", "StockCode,Quantity,InvoiceDate,CustomerID\n7,2,1700100000,42\n");
        folder.write("clicks.csv", lines(&|_, row| row[..2].join(",")));
        folder.write(
            "visits.csv",
            "user,item,zip,clicked\n".to_owned()
                + &lines(&|at, row| format!("{},{},{},{}", row[0], row[1], at % 9, row[2] > "3")),
        );
        folder.write("new.csv", "new,7,5\nnew,8,1\n");
        folder.write("titles.csv", "7,Seven\n");
        for name in ["products.csv", "new-products.csv"] {
            let rows = (0..130).map(|item| format!("{item},Film {item},{}\n", ["Drama", "Comedy"][item % 2]));
            folder.write(name, "item,title,genre\n".to_owned() + &rows.collect::<String>());
        }
        folder.write("sold-out.txt", "8\n");

        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(page)).unwrap();
        let blocks = text.split("```sh\n").skip(1).map(|block| block.split("```").next().unwrap());
        for command in blocks.flat_map(str::lines).filter_map(|line| line.strip_prefix("gpumf ")) {
            folder.run(command.split('#').next().unwrap());
            ran += 1;
        }
    }
    assert!(ran > 15);
}
