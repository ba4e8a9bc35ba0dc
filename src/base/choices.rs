//! The words that options take as values.

/// Declares an enum of option values that the command line, JSON and messages all spell alike.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
        #[serde(rename_all = "kebab-case")]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)+ }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    };
}
pub(crate) use choice;

choice! {
    /// The form of the prediction.
    Kind {
        /// Matrix factorization of users and items
        Mf,
        /// Neighbourhoods of items
        ItemKnn,
        /// Neighbourhoods of users
        UserKnn,
        /// Linear or logistic regression
        Linear,
        /// A weight for each pair of features
        Poly2,
        /// A factorization machine
        Fm,
        /// A field-aware factorization machine
        Ffm,
        /// A linear model and a perceptron on the fields' vectors
        WideDeep,
        /// A factorization machine and that perceptron
        Deepfm,
        /// Cross layers beside that perceptron (DCN-V2)
        Dcn,
        /// A compressed interaction network beside that perceptron
        Xdeepfm,
    }
}

choice! {
    /// What a feature model predicts.
    Task {
        /// A number
        Regression,
        /// The probability of the positive class
        Classification,
    }
}

choice! {
    /// How a matrix is factorized.
    Solver {
        /// A gradient step per rating, in parallel
        Hogwild,
        /// Steps on the users, then on the items; repeats exactly on a GPU
        Alternating,
        /// Alternating least squares
        Als,
        /// Gibbs sampling: the most accurate, with nothing to tune
        Bayes,
        /// One step per epoch along the whole gradient
        Batch,
        /// One step per user
        PerUser,
        /// Bayesian personalized ranking, for clicks
        Bpr,
    }
}

choice! {
    /// The order in which an epoch visits the ratings.
    Order {
        /// At random
        Shuffle,
        /// As they come in the data
        File,
        /// Oldest first
        Time,
    }
}
choice! {
    /// What a list is ordered by.
    Rank {
        /// What the user will take up next
        Next,
        /// What the user would like, leaving time aside
        Anytime,
        /// The factors' own score
        Factors,
    }
}

impl Kind {
    pub(crate) fn is_neural(self) -> bool {
        matches!(self, Self::WideDeep | Self::Deepfm | Self::Dcn | Self::Xdeepfm)
    }

    /// Whether the model reads rows of features, and not users and items.
    pub(crate) fn has_features(self) -> bool {
        matches!(self, Self::Linear | Self::Poly2 | Self::Fm | Self::Ffm) || self.is_neural()
    }
}
