//! Files that appear whole or not at all, one writer at a time.
//!
//! A file is written under a hidden name that follows from its own, and the writer holds a lock on it. So a second
//! writer waits for the first, and a hidden file that nobody has locked is left from a killed process.

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::base::access::Access;
use crate::base::error::{Error, Result, fail};

const HIDDEN: (&str, &str) = (".gpumf-", ".tmp");

/// A file that takes the place of its path only on [`commit`](Self::commit). Until then an old one stays whole.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
    /// A device or a pipe is written directly. Declared first, so that the file goes while it is still locked.
    pending: Option<Pending>,
    writer: BufWriter<File>,
    pub(crate) access: Access,
}

#[derive(Debug)]
struct Pending {
    /// `None` once it is in place.
    hidden: Option<PathBuf>,
    target: PathBuf,
    /// Those of the old file, or of any new one.
    permissions: Permissions,
}

impl OutputFile {
    /// Starts writing beside `path`, once no other process is writing it.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let (file, pending) = open(path).map_err(Error::io(path))?;
        let writer = BufWriter::with_capacity(1 << 16, file);
        Ok(Self { path: path.to_owned(), pending, writer, access: Access::Everyone })
    }

    /// Fails now if `path` could not be written later, or is one of `inputs` or lies in one. `-` is standard input.
    pub fn check(path: impl AsRef<Path>, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Result<()> {
        let path = path.as_ref();
        if path.metadata().is_ok_and(|old| !old.is_file() && !old.is_dir()) {
            return Ok(());
        }
        let resolved = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
        let is_needed = |input: &Path| match (input == Path::new("-"), resolved(path).zip(resolved(input))) {
            (true, _) => Handle::stdin().is_ok_and(|stdin| Handle::from_path(path).is_ok_and(|old| old == stdin)),
            (false, Some((output, input))) => {
                output == input
                    || output.starts_with(input)
                        && super::folder::is_data(path)
                        && path.exists()
                        && !super::archive::is_model(path)
            }
            (false, None) => false,
        };
        if inputs.into_iter().any(|input| is_needed(input.as_ref())) {
            fail!(Usage, "{} would be overwritten, and this command needs it; choose another output", path.display());
        }
        Self::create(path).map(drop)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Syncs the file to the disk and moves it into place.
    pub fn commit(mut self) -> Result<()> {
        let mut finish = || {
            self.writer.flush()?;
            let (Some(pending), file) = (&mut self.pending, self.writer.get_ref()) else { return Ok(()) };
            // Some file systems have no permissions to set.
            _ = file.set_permissions(self.access.limit(&pending.permissions, &file.metadata()?));
            file.sync_all()?;
            pending.hidden.iter().try_for_each(|hidden| fs::rename(hidden, &pending.target))?;
            pending.hidden = None;
            remove_leftovers(folder_of(&pending.target));
            Ok(())
        };
        finish().map_err(Error::io(&self.path))
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.hidden.iter().for_each(|hidden| _ = fs::remove_file(hidden));
    }
}

fn folder_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

fn open(path: &Path) -> io::Result<(File, Option<Pending>)> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file())
        || path.as_os_str().to_string_lossy().ends_with(std::path::is_separator)
    {
        return Ok((File::create(path)?, None));
    }
    // A link keeps pointing at its file.
    let target = if old.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
    let name = crc32fast::hash(target.file_name().unwrap_or_default().as_encoded_bytes());
    let hidden = folder_of(&target).join(format!("{}{name:08x}{}", HIDDEN.0, HIDDEN.1));
    let file = claim(&hidden)?;
    let new = file.metadata()?;
    let permissions = fs::metadata(&target).map_or_else(|_| new.permissions(), |old| old.permissions());
    _ = file.set_permissions(Access::Owner.limit(&new.permissions(), &new));
    Ok((file, Some(Pending { hidden: Some(hidden), target, permissions })))
}

/// Creates and locks the hidden file. On a file system without locks, writers do not wait for each other.
fn claim(hidden: &Path) -> io::Result<File> {
    loop {
        let (file, is_ours) = match File::options().read(true).write(true).create_new(true).open(hidden) {
            Ok(file) => (file, true),
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists || hidden.is_symlink() => return Err(error),
            Err(_) => match File::options().read(true).write(true).open(hidden) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                file => (file?, false),
            },
        };
        _ = file.lock();
        match (is_at(&file, hidden), is_ours) {
            (true, true) => return Ok(file),
            (true, false) => fs::remove_file(hidden)?,
            (false, _) => {}
        }
    }
}

/// Whether `path` still leads to `file`, which its last writer may have moved or removed.
fn is_at(file: &File, path: &Path) -> bool {
    let handles = file.try_clone().and_then(Handle::from_file).and_then(|open| Ok((open, Handle::from_path(path)?)));
    handles.is_ok_and(|(open, named)| open == named)
}

fn remove_leftovers(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let is_hidden =
            entry.file_name().to_str().is_some_and(|name| name.starts_with(HIDDEN.0) && name.ends_with(HIDDEN.1));
        if is_hidden
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::open(entry.path())
            && let Ok::<(), TryLockError>(()) = file.try_lock()
            && is_at(&file, &entry.path())
        {
            _ = fs::remove_file(entry.path());
        }
    }
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}
