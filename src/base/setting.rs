//! Options as messages name them. The library says which option it means, and each interface spells it.

use std::fmt;

/// Stands on both sides of a setting's name in the text of a message. Users' text is escaped, so it never has one.
const MARK: char = '\u{1F}';

macro_rules! settings {
    ($($variant:ident $name:literal,)+) => {
        /// An option or argument that a message refers to.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Setting { $(#[doc = concat!("`", $name, "`")] $variant,)+ }

        impl Setting {
            /// Its name as a field or a keyword, such as `learning_rate`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }

            fn named(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)+ _ => None }
            }
        }
    };
}

settings! {
    Model "model",
    Task "task",
    Implicit "implicit",
    Explicit "explicit",
    Solver "solver",
    Rank "rank",
    Factors "factors",
    Layers "layers",
    Dropout "dropout",
    Neighbours "neighbours",
    Epochs "epochs",
    LearningRate "learning_rate",
    Decay "decay",
    Regularization "regularization",
    Confidence "confidence",
    NoBias "no_bias",
    Order "order",
    Fade "fade",
    Patience "patience",
    Tolerance "tolerance",
    NoHistory "no_history",
    Seed "seed",
    BiasLearningRate "bias_learning_rate",
    RelativeRate "relative_rate",
    BiasRegularization "bias_regularization",
    RowRegularization "row_regularization",
    BiasRowRegularization "bias_row_regularization",
    Format "format",
    Columns "columns",
    Target "target",
    Missing "missing",
    Events "events",
    Weight "weight",
    Encoding "encoding",
    Decimal "decimal",
    Dates "dates",
    Categories "categories",
    Numbers "numbers",
    Lists "lists",
    Ignore "ignore",
    Users "users",
    Items "items",
    Where "where",
    Valid "valid",
    Resume "resume",
    From "from",
    Folds "folds",
    Force "force",
    N "n",
    IncludeSeen "include_seen",
    Explain "explain",
    By "by",
    Fraction "fraction",
    Only "only",
    Device "device",
    Threads "threads",
    GpuMemory "gpu_memory",
}

impl Setting {
    /// As a command-line flag, such as `--learning-rate`.
    pub fn flag(self) -> String {
        if self == Self::N { "-n".into() } else { format!("--{}", self.name().replace('_', "-")) }
    }

    /// As a name in code, between backticks.
    pub fn keyword(self) -> String {
        format!("`{}`", self.name())
    }
}

/// For the text of a [`Message`], which finds the setting again.
impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{MARK}{}{MARK}", self.name())
    }
}

/// As `format!`, with every [`Setting`] in scope: `message!("{Factors} must be at least 1")`.
macro_rules! message {
    ($($text:tt)+) => {{
        #[allow(unused_imports)]
        use $crate::base::setting::Setting::*;
        format!($($text)+)
    }};
}
pub(crate) use message;

/// Text that may refer to settings. It displays them as [`Setting::keyword`] does.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message(String);

impl Message {
    /// The settings that it refers to, in order.
    pub fn settings(&self) -> impl Iterator<Item = Setting> {
        self.0.split(MARK).skip(1).step_by(2).filter_map(Setting::named)
    }

    /// The text, with each setting as `spelling` has it.
    pub fn spell(&self, spelling: impl Fn(Setting) -> String) -> String {
        let part = |(at, part): (usize, &str)| {
            Setting::named(part).filter(|_| at % 2 == 1).map_or_else(|| part.into(), &spelling)
        };
        self.0.split(MARK).enumerate().map(part).collect()
    }

    /// For quoting in another message.
    pub(crate) fn text(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Message {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.spell(Setting::keyword))
    }
}
