//! `demo`: made-up films and viewers with planted tastes, which the recommendations should recover.

use std::io::{self, Write};

use anyhow::Result;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

use super::console::Console;
use super::table::{Table, Value};
use super::train::show_losses;
use crate::{AnyModel, Data, Options, Ratings, Request, Split, Training};

const VIEWERS: usize = 1500;
const MOODS: [&str; 8] = ["Last", "Silent", "Golden", "Broken", "Distant", "Secret", "Endless", "Midnight"];
const GENRES: [(&str, [&str; 5]); 6] = [
    ("science fiction", ["Orbit", "Android", "Nebula", "Starship", "Colony"]),
    ("western", ["Canyon", "Saloon", "Outlaw", "Stagecoach", "Frontier"]),
    ("romance", ["Waltz", "Letter", "Promise", "Wedding", "Serenade"]),
    ("horror", ["Crypt", "Scream", "Curse", "Cellar", "Phantom"]),
    ("crime", ["Heist", "Alibi", "Witness", "Verdict", "Ransom"]),
    ("nature", ["Reef", "Glacier", "Savanna", "Migration", "Rainforest"]),
];

#[derive(clap::Args)]
pub struct Demo {
    /// Seed of the random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

/// The genre that a viewer loves.
fn taste(viewer: usize) -> &'static str {
    GENRES[viewer % GENRES.len()].0
}

fn genre_of(title: &str) -> &'static str {
    GENRES.iter().find(|(_, nouns)| nouns.iter().any(|noun| title.ends_with(noun))).map_or("", |genre| genre.0)
}

/// Each viewer rates a fifth of the films, by the film's quality and their own taste, with noise.
fn ratings(viewers: &[String], seed: u64) -> Result<Ratings> {
    let (mut rng, mut rows) = (Xoshiro256PlusPlus::seed_from_u64(seed), Vec::new());
    for (genre, noun, mood) in GENRES
        .iter()
        .flat_map(|(genre, nouns)| nouns.iter().flat_map(move |noun| MOODS.map(|mood| (*genre, noun, mood))))
    {
        let quality: f32 = rng.random_range(2.2..3.2);
        for (number, viewer) in viewers.iter().enumerate() {
            let stars = quality + if taste(number) == genre { 1.8 } else { 0.0 } + rng.random_range(-0.9..0.9);
            rows.extend(
                rng.random_bool(0.2).then(|| (viewer, format!("The {mood} {noun}"), stars.round().clamp(1.0, 5.0))),
            );
        }
    }
    Ok(Ratings::from_rows(rows)?)
}

impl Demo {
    pub fn run(self, console: &Console) -> Result<()> {
        let (runtime, viewers) =
            (&console.runtime, Vec::from_iter((1..=VIEWERS).map(|number| format!("viewer {number}"))));
        let all = ratings(&viewers, self.seed)?;
        console.note(&format!(
            "made up {} ratings of {} films by {VIEWERS} viewers, who each love one genre",
            all.len(),
            all.items().len()
        ));
        let (train, valid) = all.split(Split::Random { fraction: 0.1, seed: self.seed }, runtime)?;
        let options = Options { factors: Some(16), seed: Some(self.seed), ..Options::default() };
        let trained = Training { options, valid: Some(Data::Ratings(valid)), checkpoints: None }
            .run(Data::Ratings(train), runtime)?;
        show_losses(&trained, console);
        let AnyModel::Factors(model) = trained else { unreachable!("ratings give a factorization") };

        let viewers: Vec<&str> = viewers.iter().map(String::as_str).collect();
        let lists = model.recommend(&viewers, &Request { n: 3, ..Request::default() }, runtime)?;
        let picks = || {
            lists
                .iter()
                .enumerate()
                .flat_map(|(number, list)| list.entries.iter().map(move |entry| (list.query, taste(number), entry)))
        };
        let mut table = Table::aligned(&["viewer", "loves", "recommended", "genre", "score"])?;
        for (viewer, taste, entry) in picks().take(9) {
            let [viewer, taste, title, genre] = [viewer, taste, entry.id, genre_of(entry.id)].map(Value::Text);
            table.row(&[viewer, taste, title, genre, Value::Number(entry.score)])?;
        }
        table.finish()?;
        let share = 100.0 * picks().filter(|(_, taste, entry)| genre_of(entry.id) == *taste).count() as f64
            / picks().count() as f64;
        let chance = 100.0 / GENRES.len() as f64;
        Ok(writeln!(
            io::stdout(),
            "{share:.1}% of all recommendations are in the viewer's genre, which the model was never told (chance: {chance:.1}%)."
        )?)
    }
}
