//! Users' own ids, numbered in order of first appearance.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use rayon::prelude::*;

use crate::base::random::Key;

/// The index of an id that a model has never seen.
pub(crate) const UNKNOWN: u32 = u32::MAX;

/// A set of text ids, each with a dense index. Ids are compared as text: `007` is not `7`. Only `7.0`, as pandas
/// writes an id in a column with gaps, stands for `7` and the reverse, unless the set has both.
#[derive(Clone, Debug, Default)]
pub struct Ids {
    text: String,
    ends: Vec<usize>,
    table: HashTable<Slot>,
    hasher: RandomState,
    pub(crate) id_type: IdType,
}

/// The type that ids had in their source. Only typed columns, from Parquet or a data frame, are not text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum IdType {
    /// Text.
    #[default]
    Text,
    /// Whole numbers.
    Integer,
    /// Floating-point numbers.
    Float,
}

/// Ids of up to eight bytes fit in `key`, so most look-ups never touch the text.
#[derive(Clone, Copy, Debug)]
struct Slot {
    key: u64,
    len: u32,
    index: u32,
}

impl Ids {
    /// The whole numbers below `count`.
    pub fn numbered(count: usize) -> Self {
        let mut ids = Self { id_type: IdType::Integer, ..Self::default() };
        (0..count).for_each(|index| _ = ids.intern(itoa::Buffer::new().format(index)));
        ids
    }

    /// The number of ids.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether there are no ids.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The type that the ids came in, for handing them back in it.
    pub fn id_type(&self) -> IdType {
        self.id_type
    }

    /// The id at `index`. Panics if there is none.
    #[inline(always)]
    pub fn name(&self, index: u32) -> &str {
        let index = index as usize;
        let start = index.checked_sub(1).map_or(0, |previous| self.ends[previous]);
        &self.text[start..self.ends[index]]
    }

    /// The index of `id`, if it is in the set.
    pub fn index(&self, id: &str) -> Option<u32> {
        self.exact(id).or_else(|| self.exact(&respelled(id)?))
    }

    #[inline(always)]
    pub(crate) fn exact(&self, id: &str) -> Option<u32> {
        let key = self.key(id.as_bytes());
        let mut slots = self.table.iter_hash(self.hasher.hash_one(key));
        loop {
            let slot = slots.next()?;
            if slot.key == key && slot.len == id.len() as u32 && (id.len() <= 8 || self.name(slot.index) == id) {
                return Some(slot.index);
            }
        }
    }

    /// The ids in index order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &str> {
        (0..self.len() as u32).map(|index| self.name(index))
    }

    /// The index of `id`, which is added if it is new.
    #[inline]
    pub(crate) fn intern(&mut self, id: &str) -> u32 {
        self.exact(id).unwrap_or_else(|| {
            let slot = Slot { key: self.key(id.as_bytes()), len: id.len() as u32, index: self.len() as u32 };
            self.text.push_str(id);
            self.ends.push(self.text.len());
            let hash = |slot: &Slot| self.hasher.hash_one(slot.key);
            self.table.insert_unique(hash(&slot), slot, hash);
            slot.index
        })
    }

    /// Adds the ids of `other`, and returns their indices here.
    pub(crate) fn absorb(&mut self, other: &Ids) -> Vec<u32> {
        let place = |id: &str| {
            let other_spelling = || self.exact(&respelled(id).filter(|spelling| other.exact(spelling).is_none())?);
            self.exact(id).or_else(other_spelling).unwrap_or_else(|| self.intern(id))
        };
        other.iter().map(place).collect()
    }

    /// The type in which the ids that `listed` yields can be written exactly.
    pub(crate) fn type_of<'a>(&self, mut listed: impl Iterator<Item = &'a str>) -> IdType {
        let are_whole = self.id_type != IdType::Text && listed.all(|id| is_whole(id) && id.parse::<i64>().is_ok());
        if are_whole { IdType::Integer } else { IdType::Text }
    }

    /// The index here of each id of `other`, or [`UNKNOWN`].
    pub(crate) fn translate(&self, other: &Ids) -> Vec<u32> {
        let indices = (0..other.len() as u32).into_par_iter().with_min_len(1 << 12);
        indices.map(|index| self.index(other.name(index)).unwrap_or(UNKNOWN)).collect()
    }

    /// Random numbers that are the same for an id in any set, and for both of its spellings.
    #[inline(always)]
    pub(crate) fn key_of(id: &str) -> Key {
        id.strip_suffix(".0").unwrap_or(id).bytes().fold(Key(0), |key, byte| key.with(byte.into()))
    }

    /// All ids run together, and where each one ends.
    pub(crate) fn parts(&self) -> (&str, &[usize]) {
        (&self.text, &self.ends)
    }

    /// The inverse of [`Self::parts`]; `None` unless the parts describe distinct ids.
    pub(crate) fn from_parts(text: String, ends: Vec<usize>, id_type: IdType) -> Option<Self> {
        let are_cuts = ends.is_sorted() && ends.iter().all(|&end| text.is_char_boundary(end));
        if !are_cuts || ends.last().unwrap_or(&0) != &text.len() {
            return None;
        }
        let mut ids = Self { text, ends, id_type, ..Self::default() };
        let slot = |index| Slot { key: ids.key(ids.name(index).as_bytes()), len: ids.name(index).len() as u32, index };
        let slots: Vec<Slot> = (0..ids.len() as u32).into_par_iter().with_min_len(1 << 14).map(slot).collect();
        let (mut table, hash) = (HashTable::with_capacity(slots.len()), |slot: &Slot| ids.hasher.hash_one(slot.key));
        for slot in slots {
            let is_same = |other: &Slot| other.key == slot.key && ids.name(other.index) == ids.name(slot.index);
            let Entry::Vacant(place) = table.entry(hash(&slot), is_same, hash) else { return None };
            place.insert(slot);
        }
        ids.table = table;
        Some(ids)
    }

    /// Together with the length, identifies a short id exactly and a long one almost surely.
    #[inline(always)]
    fn key(&self, id: &[u8]) -> u64 {
        match (id.len(), id.first_chunk(), id.last_chunk()) {
            (9.., ..) => self.hasher.hash_one(id),
            (_, Some(&head), Some(&tail)) => {
                u64::from(u32::from_le_bytes(head)) << 32 | u64::from(u32::from_le_bytes(tail))
            }
            (0, ..) => 0,
            (len, ..) => u64::from(id[0]) << 16 | u64::from(id[len / 2]) << 8 | u64::from(id[len - 1]),
        }
    }
}

/// Whether this is how a program prints a whole number.
fn is_whole(id: &str) -> bool {
    let digits = id.strip_prefix('-').unwrap_or(id);
    id == "0" || !digits.is_empty() && !digits.starts_with('0') && digits.bytes().all(|byte| byte.is_ascii_digit())
}

/// `7.0` for `7`, and the reverse.
fn respelled(id: &str) -> Option<String> {
    match id.strip_suffix(".0") {
        Some(whole) => is_whole(whole).then(|| whole.to_owned()),
        None => is_whole(id).then(|| format!("{id}.0")),
    }
}

impl PartialEq for Ids {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl<S: AsRef<str>> FromIterator<S> for Ids {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        let mut ids = Self::default();
        for name in names {
            ids.intern(name.as_ref());
        }
        ids
    }
}

/// One of so many parts of all ids.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shard {
    pub index: usize,
    pub count: usize,
}

impl Shard {
    /// The index of the shard that has `id`.
    #[inline(always)]
    pub fn owner(id: &str, count: usize) -> usize {
        Ids::key_of(id).below(count)
    }

    /// For each shard, the indices of its `ids`.
    pub fn deal(ids: &Ids, count: usize) -> Vec<Vec<u32>> {
        let mut shards = vec![Vec::new(); count];
        ids.iter().zip(0..).for_each(|(id, index)| shards[Self::owner(id, count)].push(index));
        shards
    }
}

/// Numbers ids beside a shared, read-only set, so that threads can read blocks of a file at once.
pub(crate) struct Newcomers<'a> {
    known: &'a Ids,
    new: Ids,
    /// The last short id of [`Self::intern_run`].
    previous: Slot,
    /// The ids of [`Self::defer`] run together, and where each one ends.
    deferred: (String, Vec<usize>),
}

impl<'a> Newcomers<'a> {
    pub fn new(known: &'a Ids) -> Self {
        Self {
            known,
            new: Ids::default(),
            previous: Slot { key: 0, len: u32::MAX, index: 0 },
            deferred: Default::default(),
        }
    }

    /// The index of a known id, or a provisional one past the known ids.
    #[inline(always)]
    pub fn intern(&mut self, id: &str) -> u32 {
        self.known.exact(id).unwrap_or_else(|| self.known.len() as u32 + self.new.intern(id))
    }

    /// The same, for ids that come in runs, as the users of most logs do.
    #[inline(always)]
    pub fn intern_run(&mut self, id: &str) -> u32 {
        if id.len() > 8 {
            return self.intern(id);
        }
        let (key, len) = (self.known.key(id.as_bytes()), id.len() as u32);
        if (key, len) != (self.previous.key, self.previous.len) {
            self.previous = Slot { key, len, index: self.intern(id) };
        }
        self.previous.index
    }

    /// Keeps an id for [`Self::intern_deferred`], and gives [`UNKNOWN`] for now.
    #[inline(always)]
    pub fn defer(&mut self, id: &str) -> u32 {
        let (text, ends) = &mut self.deferred;
        text.push_str(id);
        ends.push(text.len());
        UNKNOWN
    }

    /// The indices of the deferred ids. With nothing else between the look-ups, their cache misses overlap.
    pub fn intern_deferred(&mut self) -> Vec<u32> {
        let ((text, ends), mut start) = (std::mem::take(&mut self.deferred), 0);
        ends.into_iter().map(|end| self.intern(&text[std::mem::replace(&mut start, end)..end])).collect()
    }

    pub fn finish(self) -> Provisional {
        Provisional { base: self.known.len() as u32, new: self.new }
    }
}

/// The ids that one block met for the first time.
pub(crate) struct Provisional {
    base: u32,
    new: Ids,
}

impl Provisional {
    /// Adds the new ids to `ids`, and returns the map from provisional to final indices.
    pub fn settle(self, ids: &mut Ids) -> impl Fn(u32) -> u32 + use<> {
        let (base, settled) = (self.base, self.new.iter().map(|id| ids.intern(id)).collect::<Vec<_>>());
        move |index| index.checked_sub(base).map_or(index, |new| settled[new as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::testing::cases(200))]

        #[test]
        fn ids_are_distinct_exactly_when_their_text_is(names in prop::collection::vec("[07\0é]{0,10}", 0..60)) {
            let ids: Ids = names.iter().collect();
            prop_assert_eq!(ids.len(), names.iter().collect::<std::collections::BTreeSet<_>>().len());
            for name in &names {
                prop_assert_eq!(ids.name(ids.index(name).unwrap()), name);
            }
            let (text, ends) = ids.parts();
            prop_assert_eq!(&Ids::from_parts(text.into(), ends.into(), IdType::Text).unwrap(), &ids);
        }
    }
}
