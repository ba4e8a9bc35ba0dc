//! The training options, as the user gives them. Each family of models resolves them into a config of its own.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::error::{Result, fail};
use crate::base::limits::{MAX_FACTORS, MAX_LAYERS, MAX_WIDTH};
use crate::base::setting::Setting;

use crate::base::choices::{Kind, Order, Rank, Solver, Task};

/// What to train and how. Whatever is left unset gets a value that suits the data.
///
/// A trained model reports its options with those values filled in; training with them gives the model again.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, long_about = None, next_help_heading = "Model"))]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// The model (default: mf; fm for libsvm, libffm or --target)
    #[cfg_attr(feature = "cli", arg(long))]
    pub model: Option<Kind>,
    /// For feature models (default: classification if there are two labels)
    #[cfg_attr(feature = "cli", arg(long))]
    pub task: Option<Task>,
    /// Rows are clicks or plays (default: if they have no values, equal values or counts)
    #[cfg_attr(feature = "cli", arg(long))]
    pub implicit: bool,
    /// The values are ratings, whatever they look like
    #[cfg_attr(feature = "cli", arg(long))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub explicit: bool,
    /// How to train (default: hogwild; als with --implicit)
    #[cfg_attr(feature = "cli", arg(long))]
    pub solver: Option<Solver>,
    /// What lists are ordered by; `factors` trains nothing else (default: next if the rows have times, else anytime)
    #[cfg_attr(feature = "cli", arg(long))]
    pub rank: Option<Rank>,
    /// For item-knn and user-knn: how many neighbours count
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub neighbours: Option<usize>,
    /// Length of each vector, 1 to 1024
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub factors: Option<usize>,
    /// For the neural models: the widths of the hidden layers, such as 256,128
    #[cfg_attr(feature = "cli", arg(long, value_name = "N,N", value_delimiter = ','))]
    pub layers: Option<Vec<usize>>,
    /// For the neural models: the share of the hidden units that each step leaves out
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub dropout: Option<f32>,
    /// Passes over the data
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub epochs: Option<usize>,
    /// Step size in the first epoch
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub learning_rate: Option<f32>,
    /// Multiply the rate by this after each epoch; 1 keeps it constant (default: for shuffled ratings, fall linearly to 0)
    #[cfg_attr(feature = "cli", arg(long, value_name = "F"))]
    pub decay: Option<f32>,
    /// Weight of the L2 penalty, per rating
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub regularization: Option<f32>,
    /// With --implicit: a seen cell weighs 1 + X ln(1 + value)
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub confidence: Option<f32>,
    /// Plain Funk-SVD: no mean and no biases
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_bias: bool,
    /// The order of the ratings within an epoch (default: shuffle)
    #[cfg_attr(feature = "cli", arg(long))]
    pub order: Option<Order>,
    /// With --order: the first ratings step at 1 - F times the rate of the last (default: 0.9 for time; 0 with --learning-rate)
    #[cfg_attr(feature = "cli", arg(long, value_name = "F"))]
    pub fade: Option<f32>,
    /// Stop after this many epochs with no better validation loss (default: 5)
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub patience: Option<usize>,
    /// Stop once the training loss is below this
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub tolerance: Option<f64>,
    /// Leave the training rows out of the model, for sharing it
    #[cfg_attr(feature = "cli", arg(long))]
    pub no_history: bool,
    /// Seed of the random numbers (default: 0)
    #[cfg_attr(feature = "cli", arg(long, value_name = "N"))]
    pub seed: Option<u64>,
    /// Step size of the biases (default: as --learning-rate)
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub bias_learning_rate: Option<f32>,
    /// For batch and per-user: a row's step as a share of the largest safe one
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub relative_rate: Option<f32>,
    /// Penalty on the biases, per rating (default: as --regularization)
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub bias_regularization: Option<f32>,
    /// Further penalty per user or item, which matters most to those with few ratings
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub row_regularization: Option<f32>,
    /// The same for the biases (default: as --row-regularization)
    #[cfg_attr(feature = "cli", arg(long, value_name = "X"))]
    pub bias_row_regularization: Option<f32>,
}

/// The value of an option that is set.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Given {
    Flag,
    Word(String),
    /// With its spelling, in which `0.1f32` is 0.1.
    Number(f64, String),
}

fn word(value: Option<impl fmt::Display>) -> Option<Given> {
    value.map(|value| Given::Word(value.to_string()))
}

fn number(value: Option<impl fmt::Debug>) -> Option<Given> {
    let text = format!("{:?}", value?);
    Some(Given::Number(text.parse().unwrap_or(f64::NAN), text))
}

impl Options {
    /// The options that are set.
    pub(crate) fn given(&self) -> Vec<(Setting, Given)> {
        use Setting as S;
        let flag = |is_set: bool| is_set.then_some(Given::Flag);
        let all = [
            (S::Model, word(self.model)),
            (S::Task, word(self.task)),
            (S::Implicit, flag(self.implicit)),
            (S::Explicit, flag(self.explicit)),
            (S::Solver, word(self.solver)),
            (S::Rank, word(self.rank)),
            (S::Neighbours, number(self.neighbours)),
            (S::Factors, number(self.factors)),
            (
                S::Layers,
                word(self.layers.as_ref().map(|widths| Vec::from_iter(widths.iter().map(usize::to_string)).join(","))),
            ),
            (S::Dropout, number(self.dropout)),
            (S::Epochs, number(self.epochs)),
            (S::LearningRate, number(self.learning_rate)),
            (S::Decay, number(self.decay)),
            (S::Regularization, number(self.regularization)),
            (S::Confidence, number(self.confidence)),
            (S::NoBias, flag(self.no_bias)),
            (S::Order, word(self.order)),
            (S::Fade, number(self.fade)),
            (S::Patience, number(self.patience)),
            (S::Tolerance, number(self.tolerance)),
            (S::NoHistory, flag(self.no_history)),
            (S::Seed, number(self.seed)),
            (S::BiasLearningRate, number(self.bias_learning_rate)),
            (S::RelativeRate, number(self.relative_rate)),
            (S::BiasRegularization, number(self.bias_regularization)),
            (S::RowRegularization, number(self.row_regularization)),
            (S::BiasRowRegularization, number(self.bias_row_regularization)),
        ];
        all.into_iter().filter_map(|(setting, value)| Some((setting, value?))).collect()
    }

    pub(crate) fn is_given(&self, setting: Setting) -> bool {
        self.given().iter().any(|given| given.0 == setting)
    }

    /// Checks each option that is set: that nothing is an `obstacle` to it, and that its value is in range.
    pub(crate) fn check_each(&self, obstacle: impl Fn(Setting) -> Option<String>) -> Result<()> {
        for (setting, value) in self.given() {
            if let Some(obstacle) = obstacle(setting) {
                fail!(Usage, "{setting} does not apply to {obstacle}; leave it out");
            }
            if let Given::Number(value, _) = value
                && let Some(range) = violated_range(setting, value)
            {
                fail!(Usage, "{setting} must be {range}");
            }
        }
        let are_sound = |widths: &Vec<usize>| {
            (1..=MAX_LAYERS).contains(&widths.len()) && widths.iter().all(|width| (1..=MAX_WIDTH).contains(width))
        };
        if !self.layers.iter().all(are_sound) {
            fail!(Usage, "{Layers} must be 1 to {MAX_LAYERS} widths, each from 1 to {MAX_WIDTH}");
        }
        Ok(())
    }

    /// For a message: the options that are set, apart from those that `other` has too.
    pub(crate) fn apart_from(&self, other: &Self) -> String {
        let shared = other.given();
        spell(self.given().into_iter().filter(|given| !shared.contains(given)), |setting| setting.to_string())
    }
}

fn violated_range(setting: Setting, x: f64) -> Option<String> {
    let (holds, range) = match setting {
        Setting::Factors => ((1.0..=MAX_FACTORS as f64).contains(&x), format!("from 1 to {MAX_FACTORS}")),
        Setting::Epochs | Setting::Patience | Setting::Neighbours => (x >= 1.0, "at least 1".into()),
        Setting::Decay => (x > 0.0 && x <= 1.0, "above 0 and at most 1".into()),
        Setting::Fade | Setting::Dropout => ((0.0..1.0).contains(&x), "at least 0 and below 1".into()),
        Setting::LearningRate | Setting::RelativeRate => (x > 0.0, "a number above 0".into()),
        _ => (x >= 0.0, "a number, 0 or more".into()),
    };
    (!holds || !x.is_finite()).then_some(range)
}

fn spell(given: impl Iterator<Item = (Setting, Given)>, name: impl Fn(Setting) -> String) -> String {
    let spell = |(setting, value)| match value {
        Given::Flag => name(setting),
        Given::Word(text) | Given::Number(_, text) => format!("{} {text}", name(setting)),
    };
    given.map(spell).collect::<Vec<_>>().join(" ")
}

/// The options that are set, as command-line flags.
impl fmt::Display for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&spell(self.given().into_iter(), Setting::flag))
    }
}
