//! The variants of each family of kernels that a calibration tries and that `gpumf bench` times, as `GPUMF_GPU` spells them.

use crate::backend::gpu::Adapter;
use crate::backend::work::Family;

/// Returns groups of settings. Those in one group exclude each other, and the default is in none.
pub fn list_alternatives(family: Family, adapter: &Adapter) -> Vec<&'static [&'static str]> {
    let mut groups: Vec<&[&str]> = match family {
        Family::Steps => vec![
            &["sgd.write_cap=4096", "sgd.write_cap=1024"],
            &["sgd.words=2"],
            &["sgd.rows_in_flight=2", "sgd.rows_in_flight=1"],
            &["sgd.f16=false"],
            &["sgd.workers=2048"],
        ],
        Family::Pairs => vec![
            &["bpr.write_cap=4096"],
            &["bpr.words=2"],
            &["bpr.rows_in_flight=2", "bpr.rows_in_flight=1"],
            &["bpr.f16=false"],
        ],
        Family::Rows => vec![&["als.words=2"], &["als.rows_in_flight=2", "als.rows_in_flight=1"], &["als.f16=false"]],
        Family::Search => vec![&["search.cooperative=true"], &["search.tile=medium"]],
        Family::Networks => vec![&["head.cooperative=true"], &["head.tile=small", "head.tile=large"]],
        Family::Features => Vec::new(),
    };
    groups.retain(|group| adapter.cooperative.is_some() || !group[0].contains("cooperative"));
    groups
}

/// Returns settings that reduce races or rounding, to be added one after another until the family is accurate.
pub fn list_fallbacks(family: Family) -> &'static [&'static str] {
    match family {
        Family::Steps => &["sgd.share=4000", "sgd.rows_in_flight=1", "sgd.share=16000"],
        Family::Pairs => &["bpr.share=4000", "bpr.rows_in_flight=1", "bpr.share=16000"],
        Family::Rows => &["als.f16=false"],
        Family::Search | Family::Features | Family::Networks => &[],
    }
}
