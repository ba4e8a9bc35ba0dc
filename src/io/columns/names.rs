//! What a column's name says about it: `CustomerID`, `id_cliente` and `Kundennummer` all name users.

use unicode_normalization::UnicodeNormalization;

use super::vocabulary::{Word, look_up};

/// Of two columns with the same meaning, that with the lower rank is meant.
pub type Rank = u8;

/// From this rank on, a name needs its column's values to bear it out.
pub const QUALIFIED: Rank = 1;
/// From this rank on, a rating is a plain `value`, or has a word beside it that may make it something else.
pub const DOUBTFUL_RATING: Rank = 4;
/// From this rank on, an item is a wider thing, such as an artist.
pub const WIDER_ITEM: Rank = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    User(Rank),
    Item(Rank),
    Rating(Rank),
    Count(Rank),
    Time(Rank),
    /// `typed` if it is called a type, as in `event_type`.
    Event {
        typed: bool,
    },
    /// `title`, `name` or `description`, of nothing in particular.
    Title(Rank),
    /// A bare `id`.
    Id,
    /// A category, a brand and the like.
    Group,
    /// The id of an invoice, a review or a row.
    Record,
    /// A year, a price, a city and the like.
    Attribute,
    /// An id of something unknown, as in `plant_id`.
    UnknownId,
    Unknown,
}

/// A name without its case, accents, spaces and punctuation.
pub fn plain(name: &str) -> String {
    spellings(name).concat()
}

/// Whether this is what pandas or R calls a column that only numbers the rows.
pub fn names_an_index(name: &str) -> bool {
    let name = plain(name);
    ["", "index", "indexlevel0", "rownames"].contains(&name.as_str()) || name.starts_with("unnamed0")
}

/// How well a name suits a column of titles, as `title` and `movie_name` do.
pub fn title_rank(name: &str) -> Option<Rank> {
    let words = words(name);
    let is_of_another = words.iter().any(|word| matches!(word, Some(Word::User(_) | Word::Item(2) | Word::Group)));
    let rank = words.iter().find_map(|word| if let Some(Word::Title(tier)) = word { Some(*tier) } else { None })?;
    Some(rank + 3 * Rank::from(is_of_another))
}

/// The parts of a name, cut at punctuation and at capitals, without a type such as the `:token` of RecBole.
fn spellings(name: &str) -> Vec<String> {
    let name = name.strip_suffix(":token").or(name.strip_suffix(":float")).unwrap_or(name);
    let is_accent = |c: &char| ('\u{300}'..='\u{36F}').contains(c);
    let (mut parts, mut previous) = (Vec::<String>::new(), ' ');
    for c in name.nfkd().filter(|c| !is_accent(c) || *c == '\u{306}').nfc() {
        let starts = !previous.is_alphanumeric() || previous.is_lowercase() && c.is_uppercase();
        match (c.is_alphanumeric(), parts.last_mut()) {
            (false, _) => {}
            (true, Some(part)) if !starts => part.extend(c.to_lowercase()),
            (true, _) => parts.push(c.to_lowercase().collect()),
        }
        previous = c;
    }
    parts
}

/// The words of a name; `None` stands for one that is not in the vocabulary.
fn words(name: &str) -> Vec<Option<Word>> {
    let spellings = spellings(name);
    if let Some(word) = look_up(&spellings.concat()) {
        return vec![Some(word)];
    }
    let words = |spelling: &String| match compound(spelling, 3) {
        Some(words) => words.into_iter().map(Some).collect(),
        None => vec![None],
    };
    spellings.iter().flat_map(words).filter(|word| *word != Some(Word::Filler)).collect()
}

/// Up to `most` words that were run together, perhaps with a linking letter as in German.
fn compound(spelling: &str, most: usize) -> Option<Vec<Word>> {
    if let Some(word) = look_up(spelling) {
        return Some(vec![word]);
    }
    // Short words are in too many others: `rat` + `at`, `no` + `mad`.
    let is_sturdy = |part: &str| part.len() > 2 || part == "id";
    let cuts = spelling.char_indices().rev().map(|(at, _)| spelling.split_at(at));
    cuts.filter(|(head, _)| most > 1 && is_sturdy(head)).find_map(|(head, tail)| {
        let first = look_up(head).or_else(|| look_up(head.strip_suffix('n').filter(|stem| stem.len() > 3)?))?;
        let rest = compound(tail, most - 1).filter(|_| is_sturdy(tail) || ["nr", "no", "at"].contains(&tail))?;
        Some([vec![first], rest].concat())
    })
}

impl Meaning {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let has = |wanted: Word| words.contains(&Some(wanted));
        let tier = |of: fn(Word) -> Option<u8>| words.iter().flatten().filter_map(|&word| of(word)).min();
        let last = |of: fn(Word) -> Option<u8>| words.iter().flatten().rev().find_map(|&word| of(word));
        let user = last(|word| if let Word::User(tier) = word { Some(tier) } else { None });
        let item = last(|word| if let Word::Item(tier) = word { Some(tier) } else { None });
        let rating = tier(|word| if let Word::Rating(tier) = word { Some(tier) } else { None });
        let count = tier(|word| if let Word::Count(tier) = word { Some(tier) } else { None });
        let title = tier(|word| if let Word::Title(tier) = word { Some(tier) } else { None });
        let (is_key, is_strange) = (has(Word::Id) || has(Word::Number), words.contains(&None));
        let qualified = Rank::from(words.len() > 1);

        if has(Word::Attribute) {
            return Self::Attribute;
        }
        if has(Word::Time) && !is_key {
            let is_alone = words.iter().all(|word| *word == Some(Word::Time));
            let is_of_an_id = (user.is_some() || item.is_some()) && rating.is_none() && !has(Word::Record);
            let doubts = [!is_alone, is_strange, has(Word::Later), has(Word::Later), is_of_an_id, is_of_an_id];
            return Self::Time(doubts.into_iter().map(Rank::from).sum());
        }
        if has(Word::Event) && !has(Word::Id) && rating.or(count).is_none() {
            return Self::Event { typed: has(Word::Type) };
        }
        // `product_type`, and `review_count` or `num_ratings`, which tell how popular something is.
        let is_tally = (rating.is_some() || has(Word::Record)) && count == Some(0) && plain(name).contains("count");
        if has(Word::Type) && words.len() > 1 || is_tally && !plain(name).contains("purchase") {
            return Self::Attribute;
        }
        match (rating, count) {
            (Some(_), _) | (_, Some(_)) if has(Word::Id) => return Self::Record,
            (Some(_), _) if has(Word::Number) => return Self::Attribute,
            (Some(2), _) if words.len() > 1 && (item.is_some() || has(Word::Record)) => return Self::Attribute,
            (Some(tier), _) => {
                return Self::Rating(if is_strange { DOUBTFUL_RATING + tier } else { 2 * tier + qualified });
            }
            (_, Some(tier)) => return Self::Count(4 * tier + Rank::from(is_strange)),
            (None, None) => {}
        }
        if has(Word::Group) {
            // A review's author is its user.
            return if is_key && plain(name).starts_with("author") { Self::User(40) } else { Self::Group };
        }
        let noun = words.iter().rposition(|word| matches!(word, Some(Word::User(_) | Word::Item(_))));
        // In `product_colour` the product only qualifies another word.
        let is_head =
            noun.is_some_and(|noun| !words[noun..].contains(&None) && !words[noun..].contains(&Some(Word::Record)));
        let form =
            if is_key { 0 } else { title.map_or(1, |tier| 4 + tier) } + 2 * Rank::from(is_strange || has(Word::Record));
        match (user, item) {
            (Some(tier), None) if is_head => Self::User(10 * tier + form),
            // `order_item_id` numbers the lines of an order.
            (None, Some(0)) if has(Word::Record) && title.is_none() => Self::Record,
            (None, Some(tier)) if is_head => Self::Item(10 * tier + form),
            _ if has(Word::Record) => Self::Record,
            (Some(_), _) | (_, Some(_)) if !is_key => Self::Attribute,
            _ if is_key && has(Word::Event) => Self::Group,
            _ if is_key && words.len() == 1 => Self::Id,
            _ if is_key => Self::UnknownId,
            _ => title.filter(|_| !is_strange).map_or(Self::Unknown, Self::Title),
        }
    }

    /// Which of user, item, value and time the name asks for.
    pub fn role(self) -> Option<usize> {
        match self {
            Self::User(_) => Some(0),
            Self::Item(_) => Some(1),
            Self::Rating(_) | Self::Count(_) => Some(2),
            Self::Time(_) => Some(3),
            _ => None,
        }
    }
}
