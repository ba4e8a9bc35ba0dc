//! The one way that a model is saved and opened: it must load, it overwrites only a model, and it keeps its rows private.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use safetensors::Dtype;
use serde_json::Value;

use super::archive::{Reader, Writer, is_model};
use super::output::OutputFile;
use crate::base::access::Access;
use crate::base::error::{Error, Result, fail};
use crate::base::limits::ensure_memory;

/// In a checkpoint: the whole file of the model at an earlier epoch that validated better.
const BEST: &str = "best_epoch";

/// A kind of model, as a file holds it.
pub(crate) trait Stored: Sized {
    /// The key of the header.
    const TAG: &str;

    /// Adds the tensors, and returns the header.
    fn describe<'a>(&'a self, writer: &mut Writer<'a>) -> serde_json::Result<Value>;

    fn parse(reader: &Reader) -> Result<Self>;

    /// The part that makes the model unusable, if any. Both saving and loading ask.
    fn flaw(&self) -> Option<&'static str>;

    /// Who may read the training rows that the model holds.
    fn access(&self) -> Access {
        Access::Everyone
    }

    fn write(&self, best: Option<&Self>, out: &mut impl Write) -> io::Result<()> {
        let mut writer = Writer::default();
        let header = self.describe(&mut writer)?;
        if let Some(best) = best {
            let mut bytes = Vec::new();
            best.write(None, &mut bytes)?;
            writer.add(BEST, Dtype::U8, &[bytes.len()], bytes);
        }
        writer.write(Value::from_iter([(Self::TAG, header)]), out)
    }

    /// `None` if the file holds another kind of model.
    fn read(reader: &Reader) -> Result<Option<Self>> {
        let Some(model) = reader.holds(Self::TAG).then(|| Self::parse(reader)).transpose()? else { return Ok(None) };
        model.flaw().map_or(Ok(()), |part| Err(reader.damaged(part)))?;
        Ok(Some(model))
    }

    /// The model at its best epoch, if the file is a checkpoint from a later one.
    fn read_best(reader: &Reader) -> Result<Option<Self>> {
        if !reader.has(BEST) {
            return Ok(None);
        }
        Self::read(&Reader::new(reader.name, &reader.get(BEST, Dtype::U8)?, reader.access)?)
    }
}

/// Checks the container at `path`, and hands it to `read`.
pub(crate) fn open<T>(path: &Path, read: impl FnOnce(&Reader) -> Result<T>) -> Result<T> {
    let mut file = File::open(path).map_err(Error::io(path))?;
    let metadata = file.metadata().map_err(Error::io(path))?;
    let (name, access) = (path.display().to_string(), Access::of(&metadata));
    if metadata.is_file() {
        // The rows' padding and the tables of ids take some more than the file.
        ensure_memory(u128::from(metadata.len()) * 5 / 4, "loading the model")?;
        return read(&Reader::over(&name, file, metadata.len(), access)?);
    }
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).map_err(Error::io(path))?;
    read(&Reader::new(&name, &bytes, access)?)
}

/// The place where a model is about to be saved. While it is held, no other process can save a model there, so a
/// model that is loaded, updated and saved meanwhile loses nobody's changes.
#[derive(Debug)]
pub struct ModelFile(OutputFile);

impl ModelFile {
    /// Waits for any other writer. A model overwrites only a model or an empty file.
    pub fn claim(path: impl AsRef<Path>) -> Result<Self> {
        let (path, file) = (path.as_ref(), OutputFile::create(&path)?);
        if path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0) && !is_model(path) {
            fail!(
                Usage,
                "{} is not a model, and would be overwritten; remove it or choose another output",
                path.display()
            );
        }
        Ok(Self(file))
    }

    pub(crate) fn put<M: Stored>(self, model: &M, best: Option<&M>) -> Result<()> {
        let Self(mut file) = self;
        if let Some(part) = model.flaw() {
            fail!(Model, "the model has bad {part}, and was not saved; {} is unchanged", file.path().display());
        }
        file.access = model.access();
        model.write(best, &mut file).map_err(Error::io(file.path()))?;
        file.commit()
    }
}
