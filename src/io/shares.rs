//! One worker's share of the input, where several read it together.

use std::path::{Path, PathBuf};

use super::folder::Part;
use super::options::{Format, ReadOptions};
use super::ratings::Reading;
use super::source::{Input, Source, files_in};
use super::triples::{Purpose, Tally};
use crate::base::error::{Error, Result, fail};
use crate::base::ids::Shard;
use crate::base::runtime::Runtime;
use crate::data::{Ratings, Schema};

/// How much more than an even share of the bytes a worker may have, for each to read only its own files.
const UNEVENNESS: f64 = 1.5;

/// What a worker of a cluster reads.
pub enum Share {
    /// The files and folders of the whole data, which every worker must be able to open.
    Paths(Vec<PathBuf>),
    /// Only this worker's own inputs. Their rows follow those of the worker before.
    Own(Vec<Input>),
}

type Sources<'a> = Box<dyn Iterator<Item = Result<Source>> + 'a>;

impl Share {
    /// The worker's run of the files. If they cannot be dealt evenly it reads them all, and keeps its own users.
    fn open<'a>(self, shard: Shard, options: &'a ReadOptions) -> Result<(Sources<'a>, Purpose)> {
        let paths = match self {
            Self::Paths(paths) => paths,
            Self::Own(inputs) => {
                return Ok((Box::new(inputs.into_iter().flat_map(|input| input.open(options))), Purpose::Learn));
            }
        };
        let files = paths.iter().map(|path| files_of(path)).collect::<Result<Vec<_>>>()?;
        let mut files: Vec<File> = files.into_iter().flatten().collect();
        let owners = deal(&Vec::from_iter(files.iter().map(|file| file.bytes)), shard.count);
        let purpose = if owners.is_some() { Purpose::Learn } else { Purpose::Share(shard) };
        if let Some(mut owners) = owners.map(Vec::into_iter) {
            files.retain(|_| owners.next() == Some(shard.index));
        }
        let open = |file: File| Source::of_part(file.part, file.given, options);
        Ok((Box::new(files.into_iter().map(open)), purpose))
    }

    /// The first rows of the data, which tell how all of it is laid out.
    pub(crate) fn head(self, options: &ReadOptions, runtime: &Runtime) -> Result<Reading> {
        let (sources, _) = self.open(Shard { index: 0, count: 1 }, options)?;
        let is_table = |reading: &Result<Reading>| !reading.as_ref().is_ok_and(|reading| reading.layout.is_empty());
        let first = readings(sources, Purpose::Head, None, options, runtime).find(is_table);
        first.unwrap_or_else(|| fail!(Data, "the data has no rows"))
    }

    /// The worker's rows, read as the `known` table is.
    pub(crate) fn read(
        self,
        shard: Shard,
        known: Option<&Schema>,
        options: &ReadOptions,
        runtime: &Runtime,
    ) -> Result<(Ratings, Tally)> {
        let ((sources, purpose), mut all) = (self.open(shard, options)?, (Ratings::default(), Tally::default()));
        for reading in readings(sources, purpose, known, options, runtime) {
            let Reading { ratings, tally, .. } = reading?;
            all.0.append(ratings)?;
            all.1.add(tally);
        }
        Ok(all)
    }
}

fn readings<'a>(
    sources: Sources<'a>,
    purpose: Purpose,
    known: Option<&'a Schema>,
    options: &'a ReadOptions,
    runtime: &'a Runtime,
) -> impl Iterator<Item = Result<Reading>> + 'a {
    sources.filter(|source| !source.as_ref().is_ok_and(Source::is_blank)).map(move |source| match source? {
        source if matches!(source.format(), Format::Matrix | Format::Mtx) => {
            fail!(Data, "{} is a matrix, and a cluster reads only tables of rows", source.name())
        }
        // As in a folder, a part may have no rows.
        mut source => {
            source.folder.get_or_insert_with(|| "the data".into());
            Reading::new(source, options, purpose, known, runtime)
        }
    })
}

/// A data file, and the path that it was found under.
struct File {
    part: Part,
    given: PathBuf,
    bytes: u64,
}

fn files_of(given: &Path) -> Result<Vec<File>> {
    let parts =
        if given.is_dir() { files_in(given)? } else { vec![Part { path: given.into(), partitions: Vec::new() }] };
    let file = |part: Part| match part.path.metadata().map_err(Error::io(&part.path))? {
        metadata if metadata.is_file() => Ok(File { bytes: metadata.len(), part, given: given.into() }),
        _ => fail!(Data, "{} is not a file, and so cannot be read by several workers", part.path.display()),
    };
    parts.into_iter().map(file).collect()
}

/// The worker of each file, in consecutive runs; `None` if one of them would have too much.
fn deal(sizes: &[u64], workers: usize) -> Option<Vec<usize>> {
    let (share, mut before) = (sizes.iter().sum::<u64>().max(1) as f64 / workers as f64, 0.0);
    let (mut owners, mut loads) = (Vec::new(), vec![0.0; workers]);
    for size in sizes.iter().map(|&size| size as f64) {
        let owner = (((before + size / 2.0) / share) as usize).min(workers - 1);
        owners.push(owner);
        loads[owner] += size;
        before += size;
    }
    loads.iter().all(|&load| load <= UNEVENNESS * share).then_some(owners)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_are_dealt_in_order_unless_one_is_most_of_the_data() {
        assert_eq!(deal(&[5, 4, 0, 6, 5, 5], 2), Some(vec![0, 0, 0, 0, 1, 1]));
        assert_eq!(deal(&[100], 1), Some(vec![0]));
        assert_eq!(deal(&[100], 2), None);
        assert_eq!(deal(&[1, 100, 1, 1], 3), None);
    }
}
