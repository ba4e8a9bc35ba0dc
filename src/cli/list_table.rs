//! Lists as the rows of a table.

use std::collections::HashMap;

use crate::io::cells::{Field, Value};
use crate::{IdType, Known, List, Model, Result, Side};

/// The columns of a table of lists.
#[derive(Default)]
pub struct ListTable {
    /// Whether the lists are of items for users, and so have the column `known`.
    pub recommends: bool,
    pub explains: bool,
    pub names: Option<Names>,
}

/// Where titles come from.
pub enum Names {
    Given(HashMap<String, String>),
    Table(Box<Model>, Side),
}

impl Names {
    /// Those of a model's own table, if it has any.
    pub fn of(model: &Model, side: Side) -> Option<Self> {
        model.has_titles(side).then(|| Self::Table(Box::new(model.clone()), side))
    }

    fn get(&self, id: &str) -> Option<&str> {
        match self {
            Self::Given(names) => names.get(id).map(String::as_str),
            Self::Table(model, side) => model.title(*side, id),
        }
    }
}

impl ListTable {
    /// For queries and entries with ids of these types.
    pub fn fields(&self, queries: IdType, entries: IdType) -> Vec<Field<'static>> {
        let [query, entry] = if self.recommends { ["user", "item"] } else { ["query", "id"] };
        let mut fields = vec![(query, queries), ("rank", IdType::Integer), (entry, entries), ("score", IdType::Float)];
        fields.extend(self.recommends.then_some(("known", IdType::Text)));
        fields.extend(self.explains.then_some(("because", IdType::Text)));
        fields.extend(self.names.is_some().then_some(("name", IdType::Text)));
        fields.extend((self.explains && self.names.is_some()).then_some(("because_name", IdType::Text)));
        fields
    }

    pub fn write(&self, lists: &[List], mut each: impl FnMut(&[Value]) -> Result<()>) -> Result<()> {
        let mut row = Vec::new();
        for list in lists {
            for (entry, rank) in list.entries.iter().zip(1..) {
                row.clear();
                row.extend([
                    Value::Text(list.query),
                    Value::Count(rank),
                    Value::Text(entry.id),
                    Value::Number(entry.score),
                ]);
                row.extend(self.recommends.then(|| Value::Text(Known::new(list.known, entry.known).name())));
                row.extend(self.explains.then(|| Value::Text(entry.because.unwrap_or_default())));
                if let Some(names) = &self.names {
                    let name = |id: &str| Value::Text(names.get(id).unwrap_or_default());
                    row.push(name(entry.id));
                    row.extend(self.explains.then(|| name(entry.because.unwrap_or_default())));
                }
                each(&row)?;
            }
        }
        Ok(())
    }
}
