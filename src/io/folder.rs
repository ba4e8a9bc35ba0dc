//! A folder of parts, as Spark, Hive and warehouses export a table.

use std::io;
use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

/// A data file, and the columns that the folders above it stand for, such as `country=FR`.
pub struct Part {
    pub path: PathBuf,
    pub partitions: Vec<(String, String)>,
}

/// Anything but hidden files, markers such as `_SUCCESS`, checksums and notes.
pub fn is_data(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_marker = name.starts_with('.') || name.starts_with('_') && !name.contains('=');
    !is_marker && !name.starts_with("readme") && ![".crc", ".md"].iter().any(|end| name.ends_with(end))
}

/// The data files at any depth, in order of name.
pub fn parts(folder: &Path, partitions: &[(String, String)]) -> io::Result<Vec<Part>> {
    let mut paths = folder.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut found = Vec::new();
    for path in paths.into_iter().filter(|path| is_data(path)) {
        if path.is_dir() {
            let deeper: Vec<_> = partitions.iter().cloned().chain(partition(&path)).collect();
            found.extend(parts(&path, &deeper)?);
        } else if !super::archive::is_model(&path) {
            found.push(Part { path, partitions: partitions.to_vec() });
        }
    }
    Ok(found)
}

fn partition(folder: &Path) -> Option<(String, String)> {
    let (name, value) = folder.file_name()?.to_str()?.split_once('=')?;
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Some((decoded(name), if value == "__HIVE_DEFAULT_PARTITION__" { String::new() } else { decoded(value) }))
}
