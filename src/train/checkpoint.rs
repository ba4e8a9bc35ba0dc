//! Unfinished runs on disk. A checkpoint is an ordinary model file that is marked as unfinished.

use std::path::PathBuf;

use super::epochs::{Keeper, Log, Progress};
use crate::base::error::{Result, fail};
use crate::base::options::Options;
use crate::base::runtime::Runtime;
use crate::io::model_file::{self, ModelFile, Stored};

/// A model that training can go on from.
pub(crate) trait Resumable: Stored {
    fn options(&self) -> &Options;

    fn log(&self) -> &Log;
}

/// Where and when an unfinished run is saved. An interrupted run always saves its last whole epoch.
#[derive(Clone, Debug, Default)]
pub struct Checkpoints {
    /// The file. Training never removes it.
    pub path: PathBuf,
    /// Also save after every so many epochs.
    pub every: Option<usize>,
    /// Go on from the file, if it exists. The data and the options must be those it was made with.
    pub resume: bool,
}

impl Checkpoints {
    /// The run to go on from and its options, if there is one. `unpack` takes the weights from a model of this data.
    pub(crate) fn resumed<M: Resumable, W: Clone>(
        &self,
        given: &Options,
        unpack: impl Fn(M) -> Option<W>,
        runtime: &Runtime,
    ) -> Result<Option<(Progress<W>, Options)>> {
        let name = self.path.display();
        if !self.resume {
            return Ok(None);
        }
        if !self.path.exists() {
            runtime.notice(format!("there is no {name}, so training starts from the beginning"));
            return Ok(None);
        }
        let (latest, best) = model_file::open(&self.path, |reader| Ok((M::read(reader)?, M::read_best(reader)?)))?;
        let state = latest.as_ref().map(|model| (model.options().clone(), model.log().history.clone()));
        if let Some((options, _)) = state.as_ref().filter(|(options, _)| !given.apart_from(options).is_empty()) {
            let options = options.apart_from(&Options::default());
            fail!(Usage, "{name} was made with other options ({options}); use those, or leave out {Resume}");
        }
        let (Some((options, history)), Some(latest)) = (state, latest.and_then(&unpack)) else {
            fail!(Data, "{name} was made from other data; use that data, or leave out {Resume}");
        };
        runtime.notice(format!("resuming from {name} after epoch {}", history.len()));
        let best = best.and_then(|model| Some((model.log().kept, unpack(model)?)));
        Ok(Some((Progress::resume(history, latest, best), options)))
    }

    /// Saves the models that `assemble` makes of the weights.
    pub(crate) fn keeper<'a, M: Stored, W>(&'a self, assemble: impl Fn(W, Log) -> M + 'a) -> Keeper<'a, W> {
        let save = move |(weights, log), best: Option<(W, Log)>| {
            let best = best.map(|(weights, log)| assemble(weights, log));
            ModelFile::claim(&self.path)?.put(&assemble(weights, log), best.as_ref())
        };
        Keeper { path: &self.path, every: self.every, save: Box::new(save) }
    }
}
