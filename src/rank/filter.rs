//! Which candidates a list may hold.

use std::sync::{Arc, Mutex, PoisonError};

use crate::backend::packed::PackedItems;
use crate::base::error::counted;
use crate::base::ids::Ids;
use crate::base::runtime::Runtime;
use crate::matrix::factors::Factors;
use crate::matrix::{Dense, Entry, contains};

/// With fewer candidates than one in so many, packing them anew beats skipping the others.
const SPARSE: usize = 8;

/// The rows of one side that may be listed.
#[derive(Debug)]
pub struct Selection {
    /// `None` if all may.
    allowed: Option<Vec<bool>>,
    pub len: usize,
    /// The candidates of each table that has been searched, by that table's panels.
    packed: Mutex<Vec<(Arc<Dense>, Arc<PackedItems>)>>,
}

impl Selection {
    pub fn of(allowed: Vec<bool>) -> Self {
        let len = allowed.iter().filter(|&&is_allowed| is_allowed).count();
        Self { allowed: Some(allowed).filter(|allowed| len < allowed.len()), len, packed: Mutex::default() }
    }

    /// Returns whether each row is selected, or `None` if all are.
    pub fn get_flags(&self) -> Option<&[bool]> {
        self.allowed.as_deref()
    }

    #[inline]
    pub fn has(&self, row: u32) -> bool {
        self.allowed.as_ref().is_none_or(|allowed| allowed[row as usize])
    }

    /// Whether a row is selected and not among the `excluded`, which are sorted.
    #[inline]
    pub fn allows(&self, excluded: &[Entry], row: u32) -> bool {
        self.has(row) && !contains(excluded, row)
    }

    /// These rows, without those that `allow` lacks or `deny` has.
    pub fn narrowed(&self, ids: &Ids, allow: Option<&[String]>, deny: &[String], runtime: &Runtime) -> Self {
        let mut allowed = match (allow, &self.allowed) {
            (None, Some(allowed)) => allowed.clone(),
            _ => vec![allow.is_none(); ids.len()],
        };
        for (name, list) in [("allow", allow.unwrap_or_default()), ("deny", deny)] {
            let rows: Vec<u32> = list.iter().filter_map(|id| ids.index(id)).collect();
            if rows.len() < list.len() {
                runtime.notice(format!(
                    "the {name} list has {} that the model does not know",
                    counted(list.len() - rows.len(), "id")
                ));
            }
            rows.into_iter().for_each(|row| allowed[row as usize] = name == "allow" && self.has(row));
        }
        Self::of(allowed)
    }

    /// The candidates among `all`, which packs the whole of `side`.
    pub(super) fn among(&self, all: &Arc<PackedItems>, side: &Factors) -> Arc<PackedItems> {
        let Some(allowed) = &self.allowed else { return Arc::clone(all) };
        let kept = || self.packed.lock().unwrap_or_else(PoisonError::into_inner);
        let found =
            kept().iter().find(|(panels, _)| Arc::ptr_eq(panels, &all.panels)).map(|(_, packed)| Arc::clone(packed));
        found.unwrap_or_else(|| {
            let rows = (0..allowed.len() as u32).filter(|&row| allowed[row as usize]);
            let packed = Arc::new(if SPARSE * self.len < allowed.len() {
                PackedItems::new(side, rows)
            } else {
                all.filtered(allowed)
            });
            kept().push((Arc::clone(&all.panels), Arc::clone(&packed)));
            packed
        })
    }
}

/// Which ids may be listed, prepared once for many requests. It stays right when the model is updated.
#[derive(Clone, Debug)]
pub struct Filter(Arc<Rules>);

#[derive(Debug)]
struct Rules {
    allow: Option<Vec<String>>,
    deny: Vec<String>,
    /// The candidates that it last narrowed, and the result.
    last: Mutex<Option<(std::sync::Weak<Selection>, Arc<Selection>)>>,
}

impl Filter {
    /// Only the ids in `allow`, if there is such a list, and never those in `deny`.
    pub fn new(allow: Option<Vec<String>>, deny: Vec<String>) -> Self {
        Self(Arc::new(Rules { allow, deny, last: Mutex::default() }))
    }

    pub(crate) fn narrow(&self, all: &Arc<Selection>, ids: &Ids, runtime: &Runtime) -> Arc<Selection> {
        let Rules { allow, deny, last } = &*self.0;
        let last = || last.lock().unwrap_or_else(PoisonError::into_inner);
        let kept = last().clone().filter(|(of, _)| of.as_ptr() == Arc::as_ptr(all));
        kept.map(|kept| kept.1).unwrap_or_else(|| {
            let selection = Arc::new(all.narrowed(ids, allow.as_deref(), deny, runtime));
            *last() = Some((Arc::downgrade(all), Arc::clone(&selection)));
            selection
        })
    }
}
