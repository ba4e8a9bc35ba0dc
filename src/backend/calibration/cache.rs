//! Calibrations between runs. A file that is missing, unreadable or unwritable only means measuring again.

use std::io::Write;
use std::path::PathBuf;

use super::choice::Calibration;
use crate::base::error::{Error, Result};
use crate::io::OutputFile;

pub fn path() -> Option<PathBuf> {
    let folder = std::env::var_os("GPUMF_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("gpumf")));
    folder.map(|folder| folder.join("devices.json"))
}

pub fn load() -> Vec<Calibration> {
    path().and_then(|path| serde_json::from_slice(&std::fs::read(path).ok()?).ok()).unwrap_or_default()
}

/// Puts `new` in the place of any earlier calibration of the same adapter beside the same CPU.
pub fn replace(all: &mut Vec<Calibration>, new: &Calibration) {
    all.retain(|old| (&old.machine.adapter, &old.machine.cpu) != (&new.machine.adapter, &new.machine.cpu));
    all.push(new.clone());
}

pub fn save(new: &Calibration) -> Result<()> {
    let (Some(path), mut all) = (path(), load()) else { return Ok(()) };
    replace(&mut all, new);
    path.parent().map_or(Ok(()), std::fs::create_dir_all).map_err(Error::io(&path))?;
    let mut file = OutputFile::create(&path)?;
    writeln!(file, "{:#}", serde_json::json!(all)).map_err(Error::io(&path))?;
    file.commit()
}
