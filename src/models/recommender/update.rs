//! Adds users, items and rows to a model. Those in the new rows are solved again, with the others held fixed. Once
//! updates have added a good share of the rows, the others are stale too, and the model is trained again.

use std::sync::Arc;

use super::fit::Run;
use super::model::{Known, Lineage, Model};
use crate::backend::device::Session;
use crate::base::choices::{Order, Rank};
use crate::base::error::{Result, counted, fail};
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::data::{Indexed, Interactions, Mapping, Ratings, usual_range};
use crate::matrix::factors::Side;
use crate::matrix::{Cell, Sparse};
use crate::models::family::Growth;
use crate::models::mf::config::Config;
use crate::train::epochs::Progress;

/// The model is trained again when updates have added one row for every so many, and at least so many rows.
const RETRAIN_SHARE: usize = 5;
const RETRAIN_ROWS: usize = 500;

impl Model {
    /// This model with `ratings` and their tables added. A new rating of a pair replaces the old one; clicks add up.
    ///
    /// Clicks that the model has already counted, as when a file is given twice, are refused.
    pub fn update(&self, ratings: Ratings, runtime: &Runtime) -> Result<Self> {
        runtime.install(|| self.updated(ratings, false, runtime))
    }

    /// As [`Self::update`], and counts the same clicks again.
    pub fn force_update(&self, ratings: Ratings, runtime: &Runtime) -> Result<Self> {
        runtime.install(|| self.updated(ratings, true, runtime))
    }

    fn updated(&self, ratings: Ratings, force: bool, runtime: &Runtime) -> Result<Self> {
        let (old, implicit, origin) = (self.data.history("update")?, self.options.implicit, ratings.origin.clone());
        let (mut lineage, mut scale) = (self.lineage_with(&ratings, force)?, self.family.scale());
        let tables = ratings.tables.clone();
        let has_table = |side: Side| tables.0[side].is_some();
        let is_only_tables = ratings.is_empty() && Side::BOTH.into_iter().any(has_table);
        // A return nets off against the model's rows too, so none is left out yet.
        let new = if implicit || is_only_tables { ratings } else { ratings.fit_for(implicit, runtime)? };
        let rows = self.data.timeline.as_ref().map(|timeline| (timeline, new.clone()));
        let new = new.index(implicit, Order::Shuffle, runtime)?;
        let (Indexed { ids, matrix, .. }, added) = self.merged(old, &new, origin.is_numbered, runtime)?;
        if !implicit {
            (scale.min, scale.max) = usual_range(matrix.entries().iter().map(|entry| entry.value));
            let values = new.matrix.entries().iter().map(|entry| entry.value);
            Ratings::report_outliers(&origin.extremes, values, (scale.min, scale.max), runtime);
        }
        lineage.added += added.len();
        let is_due = lineage.added >= RETRAIN_ROWS && (RETRAIN_SHARE + 1) * lineage.added >= matrix.len();
        let timeline =
            rows.map(|(timeline, rows)| timeline.extended(&rows.events_in(&ids, timeline.span, implicit), &matrix));
        let data =
            Arc::new(Interactions::new(ids, matrix, timeline).with_tables(&tables, &self.data.catalogues, runtime)?);
        // Given factors cannot be trained again, and the order of the old rows is not kept.
        let config = self
            .factorization()
            .map(|model| &model.config)
            .filter(|config| self.log.kept > 0 && config.order == Order::Shuffle);
        // The blend has no weights for features that it has never had.
        let is_first_table = Side::BOTH.into_iter().any(|side| has_table(side) && self.data.catalogues[side].is_none());
        match config {
            Some(config) if is_first_table => {
                return self.retrained(
                    config,
                    data,
                    lineage,
                    "the table is the first to be weighed against the rows",
                    runtime,
                );
            }
            Some(config) if is_due => {
                let why = format!(
                    "updates have added {} of the {}",
                    lineage.added,
                    counted(data.history("update")?.len(), "row")
                );
                return self.retrained(config, data, lineage, &why, runtime);
            }
            None if is_first_table => fail!(
                Usage,
                "this model cannot take a table that it was not trained with; train with {Items} or {Users}"
            ),
            _ => {}
        }
        let growth = Growth { old, data: &data, added: &added, scale };
        let mut model = Self::new(
            Arc::clone(&data),
            self.family.updated(growth, runtime)?,
            self.options.clone(),
            self.log.clone(),
            lineage,
        );
        if let Some((blend, own)) = self.blend.as_ref().zip(model.shared_factorization()) {
            model.blend = Some(Arc::new(blend.updated(growth, &own, runtime)?));
        }
        Ok(model)
    }

    fn lineage_with(&self, ratings: &Ratings, force: bool) -> Result<Lineage> {
        let mut lineage = Lineage { access: self.lineage.access.and(ratings.origin.access), ..self.lineage.clone() };
        for (name, fingerprint) in
            if self.options().implicit && !ratings.is_empty() { ratings.fingerprints() } else { Vec::new() }
        {
            if !force && lineage.fingerprints.contains(&fingerprint) {
                fail!(Data, "the model already has the clicks of {name}; to count them twice, add {Force}");
            }
            lineage.fingerprints.push(fingerprint);
        }
        Ok(lineage)
    }

    /// All rows, in which the model's ids keep their places, and the new cells among them.
    fn merged(
        &self,
        old: &Sparse,
        new: &Indexed,
        is_numbered: bool,
        runtime: &Runtime,
    ) -> Result<(Indexed, Vec<Cell>)> {
        let (implicit, mut ids) = (self.options().implicit, self.data.ids.clone());
        let happened = |cell: &Cell| !implicit || cell.value > 0.0;
        // An id that has only returns does not join the model.
        for side in Side::BOTH {
            let mut is_active = vec![is_numbered; new.ids[side].len()];
            new.matrix.cells().filter(happened).for_each(|cell| is_active[side.of(cell) as usize] = true);
            ids[side].absorb(
                &new.ids[side].iter().zip(is_active).filter_map(|(id, is_active)| is_active.then_some(id)).collect(),
            );
        }
        let mapping = Mapping::translate(&new.ids, &ids);
        let added: Vec<Cell> =
            new.matrix.cells().map(|cell| mapping.cell(cell)).filter(|cell| Known::of(cell) == Known::Both).collect();
        // Only the users with new rows are indexed again.
        let mut touched: Vec<usize> =
            added.iter().map(|cell| cell.row as usize).filter(|&user| user < old.rows()).collect();
        touched.sort_unstable();
        touched.dedup();
        let cells =
            touched.iter().flat_map(|&user| old.cells_of(user..user + 1)).chain(added.iter().copied()).collect();
        let mut data =
            Ratings { ids, cells, ..Ratings::default() }.index(implicit, Order::Shuffle, &runtime.silent())?;
        data.matrix = data.matrix.or_rows_of(old, |user| !data.matrix.row(user as usize).is_empty());
        if !added.iter().all(happened) {
            let all = data.matrix.len();
            data.matrix = data.matrix.filtered(|cell| happened(&cell));
            runtime.notice(format!("left out {} with a total of 0 or less", counted(all - data.matrix.len(), "pair")));
        }
        if data.matrix.len() == 0 {
            fail!(Data, "the returns would leave the model with no rows");
        }
        Ok((data, added))
    }

    /// Trains on `data` with the model's options, for as many epochs as it kept.
    fn retrained(
        &self,
        config: &Config,
        data: Arc<Interactions>,
        lineage: Lineage,
        why: &str,
        runtime: &Runtime,
    ) -> Result<Self> {
        let matrix = data.history("update")?;
        runtime.notice(format!("{why}, so the model is trained again on all of them"));
        let mut config = config.rescaled(matrix);
        config.epochs = self.log.kept;
        config.ensure_room(matrix)?;
        let rank = self.options.rank.or(Some(Rank::Factors));
        let run = Run::again(Options { rank, ..self.options.clone() }, data, Lineage { added: 0, ..lineage }, runtime);
        let mut session = Session::open(runtime, run.work(&config, 1.0))?;
        run.finish(&config, Progress::new(), &mut session)
    }
}
