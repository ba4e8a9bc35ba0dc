//! The words that column names are made of, in lower case and without accents.

use std::sync::LazyLock;

use foldhash::HashMap;

/// What a word stands for. Of two words of one kind, that with the lower number wins a role.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Word {
    User(u8),
    Item(u8),
    Rating(u8),
    Count(u8),
    Time,
    Event,
    /// Makes an id of its noun.
    Id,
    /// The same or, beside a count, the number of things.
    Number,
    Title(u8),
    Type,
    /// Something that a row is or belongs to, such as an invoice.
    Record,
    /// A group of items, which is the item only where nothing else can be.
    Group,
    /// A fact about a user, an item or a row, which takes no role.
    Attribute,
    /// Of two times, the one that follows.
    Later,
    Filler,
}

const WORDS: &[(Word, &str)] = &[
    (
        Word::User(0),
        "user uid userid usuario utilisateur benutzer nutzer utente gebruiker uzytkownik uzytkownika anvandare bruger \
         bruker kayttaja kullanici uzivatel pengguna пользователь пользователя 用户 用戶 ユーザー ユーザ 사용자",
    ),
    (
        Word::User(1),
        "customer cust visitor member reviewer client viewer listener reader player buyer shopper purchaser consumer \
         guest subscriber rater student learner patron borrower person profile respondent follower cliente comprador \
         socio lector leitor lettore acheteur lecteur abonne membre kunde kaufer kaeufer leser mitglied gast klant \
         klient klienta kund asiakas musteri zakaznik pelanggan клиент клиента покупатель покупателя 客户 会员 顾客 \
         顧客 会員 고객 회원",
    ),
    (Word::User(2), "account household login email mail"),
    (Word::User(3), "session cookie"),
    (Word::Item(0), "item iid"),
    (
        Word::Item(1),
        "product prod sku asin isbn ean upc gtin barcode stockcode article movie film book song track game anime manga \
         joke business video recipe hotel restaurant listing app course episode show podcast post news story paper job \
         place venue poi beer wine content goods dish document doc page repo offer photo tmdb producto produto produit \
         prodotto produkt produktu artikel articulo articolo artigo pelicula filme libro livre livro buch boek ksiazka \
         cancion chanson canzone musica lied juego jeu spiel gioco jogo recette receta rezept restaurante ristorante \
         vare tuote urun produk товар товара продукт продукта артикул фильм фильма книга книги 商品 物品 产品 电影 图书 \
         歌曲 视频 映画 作品 상품 영화",
    ),
    (Word::Item(2), "artist artiste artista kunstler album series serie channel variant"),
    (Word::Rating(0), "rating"),
    (
        Word::Rating(1),
        "score star overall rate grade bewertung sterne note notation etoile nota calificacion puntuacion valoracion \
         estrella avaliacao classificacao estrela voto valutazione punteggio stelle beoordeling waardering sterren \
         cijfer ocena betyg arvosana puan hodnoceni оценка рейтинг 评分 打分 評価 評点 평점",
    ),
    (Word::Rating(2), "value liked label preference relevance feedback wert valeur valor valore"),
    (
        Word::Count(0),
        "count cnt quantity qty play playcount click view listen scrobble purchases visit unit frequency freq weight \
         confidence menge anzahl stuck stuckzahl klick quantite qte ecoute cantidad unidades reproducciones quantidade \
         qtd qtde quantita aantal ilosc antal maara adet miktar jumlah количество 数量 次数 個数 수량",
    ),
    (Word::Count(1), "amount hours minutes playtime watchtime dwelltime timespent"),
    (
        Word::Time,
        "time timestamp datetime date ts dt tstamp stamp unixtime epoch at on when created datum zeit zeitstempel \
         zeitpunkt horodatage fecha data dataora tijd tijdstip czas dato tarih tanggal paiva дата время 时间 日期 時間 \
         日時 日付 日 날짜 일시",
    ),
    (Word::Event, "event action behavior behaviour interaction activity ereignis aktion evento evenement accion 行为"),
    (
        Word::Id,
        "id uuid guid key code hash token ref reference identifier identifiant codigo codice cod kod kodu код 编号 コード",
    ),
    (Word::Number, "no nr num number nummer numero numer nb n idx номер 番号 번호"),
    (Word::Title(0), "title titel titre titulo titolo tytul название 标题 タイトル 제목"),
    (Word::Title(1), "name nom nombre nome naam nazwa namn navn bezeichnung libelle имя 名称 名"),
    (Word::Title(2), "description desc beschreibung descripcion descricao descrizione omschrijving"),
    (Word::Type, "type typ tipo kind 类型"),
    (
        Word::Record,
        "review order invoice transaction txn purchase sale receipt basket cart booking reservation ticket row line \
         record entry log index request impression checkout loan rated bestellung bestell rechnung auftrag beleg kauf \
         commande facture avis achat pedido factura fatura compra venta venda resena ordine fattura recensione \
         bestelling factuur zamowienie zamowienia siparis заказ заказа 订单 注文 주문",
    ),
    (
        Word::Group,
        "category cat genre tag brand store shop seller merchant author kategorie categorie categoria marke marque marca",
    ),
    (
        Word::Attribute,
        "year month day week weekday hour age gender sex price cost revenue discount tax currency city country region \
         state zip zipcode postcode address latitude longitude lat lon lng phone ip device browser platform os language \
         locale text comment summary body url image status size color colour position rank length duration runtime \
         average avg mean median helpful helpfulness useful funny cool votes verified is has release released birth \
         signup registration registered joined ship shipping shipped delivery published publication segment group \
         payment source occupation jahr monat alter preis umsatz stadt land plz annee mois prix ville pays ano mes edad \
         idade precio preco ciudad cidade pais anno prezzo citta jaar prijs rok cena год цена город 价格 年 価格 単価",
    ),
    (Word::Later, "updated modified end ended last"),
    (Word::Filler, "my your the of de du des del della di do da la le el unix utc ms s t"),
];

/// The word with this spelling, in the singular or with a plural `s`.
pub fn look_up(spelling: &str) -> Option<Word> {
    static INDEX: LazyLock<HashMap<&str, Word>> = LazyLock::new(|| {
        WORDS.iter().flat_map(|&(word, spellings)| spellings.split(' ').map(move |spelling| (spelling, word))).collect()
    });
    let singular = || spelling.strip_suffix('s').filter(|stem| stem.len() > 2 || *stem == "id");
    INDEX.get(spelling).or_else(|| INDEX.get(singular()?)).copied()
}

/// Whether a cell names something that visitors do in a shop or an app.
pub fn is_event(cell: &str) -> bool {
    const EVENTS: &str = "view viewed pageview pv click clicked cart addtocart addedtocart purchase purchased buy bought \
                          transaction checkout fav wishlist";
    let cell = super::names::plain(cell);
    EVENTS.split(' ').any(|event| event == cell)
}
