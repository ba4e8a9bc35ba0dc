//! Which column is which: by name, by values, by what a model remembers, or not at all.

use crate::support::*;

/// Each column is `name=kind`. The user, item, rating, count, time and event are `U`, `I`, `R`, `C`, `T` and `E`.
/// The others hold row numbers (`row`), `id`s, `year`s, `price`s, `word`s, small numbers (`few`) or `date`s.
const HEADERS: &[&str] = &[
    "Order ID=id,Order Date=T,Ship Date=date,Customer ID=U,Segment=word,Product ID=I,Sales=price,Quantity=C",
    "order_item_id=row,order_id=id,product_id=I,seller_id=id,customer_unique_id=U,price=price",
    "t_dat=T,customer_id=U,article_id=I,price=price,sales_channel_id=few",
    "event_time=T,event_type=E,product_id=I,category_id=id,brand=word,price=price,user_id=U,user_session=id",
    "Name=id,Email=U,Created at=T,Lineitem quantity=C,Lineitem sku=I,Lineitem price=price",
    "transaction_id=row,household_key=U,basket_id=id,upc=I,units=C,store_id=few,week=few",
    "Member_number=U,Date=T,itemDescription=I",
    "receipt_no=id,loyalty_card=U,ean=I,qty=C,sold_at=T",
    "reviewerID=U,asin=I,reviewerName=word,helpful=few,overall=R,summary=word,unixReviewTime=T",
    "review_id=row,user_id=U,business_id=I,stars=R,useful=few,funny=few,date=T",
    "Id=row,ProductId=I,UserId=U,ProfileName=word,HelpfulnessNumerator=few,Score=R,Time=T",
    "brewery_id=id,review_time=T,review_overall=R,review_aroma=few,review_profilename=U,beer_beerid=I",
    "book_id=I,average_rating=price,ratings_count=id,user_id=U,my_rating=R,date_added=T",
    "author_id=U,rating=R,is_recommended=few,submission_time=T,product_id=I",
    "listing_id=I,id=row,date=T,reviewer_id=U,reviewer_name=word,comments=word",
    "release_year=year,title=I,viewer=U,stars=R",
    "username=U,anime_id=I,my_watched_episodes=few,my_score=R,my_status=few",
    "played_at=T,listener_id=U,artist_id=id,track_id=I,duration_ms=id",
    "steam_id=U,app_id=I,playtime=C",
    "session_id=id,user_id=U,video_id=I,watch_time=C,position=few,device=word",
    "student_no=U,course_code=I,grade=R,year=year",
    "Rechnungsnummer=id,Artikelnummer=I,Menge=C,Bestelldatum=T,Kundennummer=U,Preis=price",
    "Film=I,Jahr=year,Benutzer=U,Bewertung=R",
    "Kunden-Nr.=U,PLZ=id,Produkt=I,Sterne=R,Datum=T",
    "N° commande=id,Date de commande=T,Référence produit=I,Quantité=C,Code client=U",
    "id_avis=row,id_livre=I,id_utilisateur=U,note=R,année=year",
    "id_pedido=id,fecha=T,id_producto=I,cantidad=C,precio=price,id_cliente=U",
    "película=I,año=year,usuario=U,calificación=R",
    "nota_fiscal=id,cod_cliente=U,cod_produto=I,quantidade=C,data_compra=T",
    "numero_ordine=id,codice_articolo=I,codice_cliente=U,quantità=C,data=T",
    "factuurnummer=id,artikelcode=I,klantnummer=U,aantal=C",
    "id_zamówienia=id,id_produktu=I,id_klienta=U,ilość=C",
    "Номер заказа=id,Товар=I,Клиент=U,Количество=C,Дата=T",
    "订单编号=id,商品ID=I,用户ID=U,评分=R,时间=T",
    "注文番号=id,商品コード=I,顧客ID=U,数量=C,注文日=T",
    "sipariş_no=id,ürün_kodu=I,müşteri_no=U,adet=C,tarih=T",
    "lp=row,plant_id=I,gardener=U,thumbs=R",
    "user_id=U,store_id=few,plant_id=I,rating=R",
    "rendelés=id,termék=I,vevő=U,darab=C",
    "user=U,shelf=word,thing=I,rating=R",
];

fn cell(kind: &str, row: usize) -> String {
    match kind {
        "U" => (100 + row % 20).to_string(),
        "I" => (500 + row * 7 % 31).to_string(),
        "R" | "C" => (1 + row * row % 5).to_string(),
        "T" => format!("2024-01-{:02} 10:00:00", 1 + row / 10),
        "E" => ["view", "view", "purchase"][row % 3].into(),
        "row" => (row + 1).to_string(),
        "id" => (70_000 + row / 3).to_string(),
        "year" => (1990 + row % 30).to_string(),
        "price" => format!("{}.95", 2 + row % 17),
        "word" => ["red", "green", "blue", "grey"][row % 4].into(),
        "few" => (row % 4).to_string(),
        "date" => format!("2024-02-{:02}", 1 + row / 10),
        _ => unreachable!("{kind}"),
    }
}

#[test]
fn realistic_headers_are_read_rightly_or_refused() {
    let (folder, mut refused, mut misread) = (Folder::new(), Vec::new(), Vec::new());
    for header in HEADERS {
        let (names, kinds): (Vec<_>, Vec<_>) = header.split(',').map(|column| column.split_once('=').unwrap()).unzip();
        let row = |row| kinds.iter().map(|kind| cell(kind, row)).collect::<Vec<_>>().join(",") + "\n";
        folder.write("data", names.join(",") + "\n" + &(0..200).map(row).collect::<String>());
        let output = folder.command("train data -o model --epochs 1 --factors 4").run_with_timeout();
        if !output.status.success() {
            failed(output, &["--columns", names[0]]);
            refused.push(header);
            continue;
        }
        let notice = succeeded(output).1;
        for (kind, role) in
            [("U", "user"), ("I", "item"), ("R", "rating"), ("C", "count"), ("T", "time"), ("E", "event")]
        {
            let is_right = match kinds.iter().position(|&other| other == kind) {
                Some(at) => notice.contains(&format!("{role} = column \"{}\"", names[at])),
                None => !notice.contains(&format!("{role} = ")),
            };
            misread.extend((!is_right).then(|| notice.lines().next().unwrap().to_owned()));
        }
    }
    assert!(misread.is_empty() && 4 * refused.len() <= HEADERS.len(), "{misread:#?} {refused:#?}");
}

#[test]
fn numbers_of_invoices_reviews_rows_and_years_take_no_role() {
    let folder = Folder::with_cases();
    for (file, roles) in [
        ("review-id.csv", r#"user = column "user_id", item = column "hotel_id", rating = column "rating")"#),
        ("invoice.csv", r#"item = column "StockCode", count = column "Quantity", time = column "InvoiceDate")"#),
        ("year.csv", r#"item = column "movieId", rating = column "my_rating")"#),
        ("row-id.csv", r#"user = column "user_id", item = column "item_id")"#),
    ] {
        let notices = folder.outputs(&format!("train {file} -o model")).1;
        assert!(notices.contains(roles), "{notices}");
    }
    let events = folder.json("train events.csv -o model");
    assert!(events["options"]["implicit"] == true && events["rows"] == 5);
    folder.refuses("train pivot.csv -o model", &["--format matrix"]);
    assert_eq!(folder.json("train pivot.csv -o model --format matrix")["rows"], 12);
}

#[test]
fn a_time_needs_a_name_or_plain_times() {
    let folder = Folder::new();
    for text in [
        "user,item,rating,a,b,c,d,e,f,city\na,x,1,p,p,p,p,p,p,17\nb,y,2,q,q,q,q,q,q,230\n",
        "user,item,rating,Time\na,x,1,Weekend\na,x,2,NA\nb,y,2,Weekday\n",
        "a,x,1,17\nb,y,2,230\n",
    ] {
        folder.write("data", text);
        assert!(!folder.outputs("train data -o model").1.contains("time ="), "{text}");
    }
    for text in ["a,x,1700000000\nb,y,1700000001\n", "user,item,seen\na,x,2024-01-01\nb,y,2024-01-02\n"] {
        folder.write("data", text);
        assert!(folder.outputs("train data -o model").1.contains("time = column"), "{text}");
    }
}

#[test]
fn the_key_of_a_side_file_is_the_column_with_the_models_ids() {
    let folder = Folder::with_cases();
    folder.run("train ratings.csv -o model");
    let titles = |file: &str| {
        let mut rows = folder.table(&format!("recommend model --user a --include-seen --names {file}"));
        rows.sort_by_key(|row| row[2].clone());
        Vec::from_iter(rows.into_iter().map(|row| row[5].clone()))
    };
    assert_eq!(titles("catalogue.csv"), ["One", "Two", "Three"]);
    assert_eq!(titles("titles.csv"), ["Song", "Yesterday", "Help"]);
    folder.write("other.csv", "shelf,label,code\n70,One,1.0\n71,Two,2.0\n72,Three,3.0\n");
    assert_eq!(titles("other.csv"), ["One", "Two", "Three"]);

    for deny in ["id,title,artist_id\n3,Three,2\n", "item_id\n3\n", "stock,sku\n1,3\n", "{\"id\": 3}\n"] {
        folder.write("deny", deny);
        let (listed, notices) = folder.outputs("recommend model --user a --deny deny");
        assert!(listed.lines().count() == 1 && !notices.contains("does not know"), "{deny}");
    }
    folder.write("deny", "left,right\n1,2\n2,3\n");
    folder.refuses("recommend model --deny deny", &["\"left\"", "\"right\""]);
}

#[test]
fn a_model_remembers_how_its_data_was_read() {
    let folder = Folder::new();
    folder.write("old", "item,p,q,r,day\n900,a,x,4,13/01/2024\n901,b,y,0,14/01/2024\n902,b,x,2,15/01/2024\n");
    folder.write("new", "item,p,q,r,day\n903,c,y,3,01/02/2024\n903,c,y,5,02/01/2024\n904,a,z,0,03/02/2024\n");
    folder.run("train old -o model --columns p,q,r,day --missing 0 --valid new");
    assert!(folder.table("predict model new").iter().map(|row| &row[1]).eq(["y", "y", "z"]));
    assert_eq!(folder.json("evaluate model new")["rows"], 2);
    folder.run("update model new -o model");
    let info = folder.json("info model");
    assert!(info["users"] == 3 && info["items"] == 2 && info["rows"] == 3, "{info}");
    // Another layout is read by the rule.
    folder.write("plain", "user,item,rating\nd,x,1\n");
    folder.run("update model plain -o model");
    assert_eq!(folder.json("info model")["users"], 4);
}
