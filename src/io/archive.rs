//! The model container: a safetensors file whose metadata holds a format version, a JSON header and a checksum.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use bytemuck::Pod;
use positioned_io::ReadAt;
use rayon::prelude::*;
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::access::Access;
use crate::base::error::{Error, Result, fail};
use crate::base::ids::{IdType, Ids};
use crate::matrix::factors::Factors;
use crate::matrix::{Chunk, Dense, Sparse, memory};

/// The version that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 2;
/// The one key of the metadata.
const KEY: &str = "gpumf";
/// Bytes that a thread takes at once, which stay in its cache.
const PIECE: usize = 1 << 18;
/// As in the safetensors library.
const MAX_INDEX_BYTES: u64 = 100_000_000;

#[derive(Serialize, Deserialize)]
struct Envelope {
    format: u32,
    #[serde(default)]
    checksum: u32,
    #[serde(default)]
    model: serde_json::Value,
}

/// CRC-32 of the header, then of each tensor's name, type, shape and bytes, in order of name.
struct Checksum(crc32fast::Hasher);

impl Checksum {
    fn new(model: &serde_json::Value) -> Self {
        Self::piece(model.to_string().as_bytes())
    }

    /// Adds a tensor, from the [`Self::piece`] of each part of its bytes.
    fn add(&mut self, name: &str, dtype: Dtype, shape: &[usize], pieces: Vec<Self>) {
        self.0.update(format!("{name} {dtype} {shape:?}").as_bytes());
        pieces.iter().for_each(|piece| self.0.combine(&piece.0));
    }

    fn piece(bytes: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(bytes);
        Self(hasher)
    }
}

/// Whether these are the first bytes of a model, which may yet be damaged.
fn starts_a_model(bytes: &[u8]) -> bool {
    bytes.get(8) == Some(&b'{') && bytes.windows(KEY.len()).take(64).any(|window| window == KEY.as_bytes())
}

/// Whether `path` is a file that starts as a model does.
pub fn is_model(path: &Path) -> bool {
    let mut start = Vec::new();
    path.is_file()
        && File::open(path).and_then(|file| file.take(128).read_to_end(&mut start)).is_ok()
        && starts_a_model(&start)
}

/// Its type, shape and bytes.
type Tensor<'a> = (Dtype, Vec<usize>, Cow<'a, [u8]>);

/// A header as a reader will see it: through text, in which `0.1f32` is 0.1.
pub fn to_header(header: &impl Serialize) -> serde_json::Result<serde_json::Value> {
    serde_json::from_str(&serde_json::to_string(header)?)
}

#[derive(Default)]
pub struct Writer<'a> {
    tensors: BTreeMap<String, Tensor<'a>>,
}

impl<'a> Writer<'a> {
    pub fn add<T: Pod>(&mut self, name: &str, dtype: Dtype, shape: &[usize], data: impl Into<Cow<'a, [T]>>) {
        let bytes = match data.into() {
            Cow::Borrowed(data) => Cow::Borrowed(bytemuck::cast_slice(data)),
            Cow::Owned(data) => Cow::Owned(memory::copied(bytemuck::cast_slice(&data))),
        };
        self.tensors.insert(name.to_owned(), (dtype, shape.to_vec(), bytes));
    }

    pub fn add_offsets(&mut self, name: &str, offsets: &[usize]) {
        self.add(name, Dtype::U64, &[offsets.len()], offsets.iter().map(|&offset| offset as u64).collect::<Vec<_>>());
    }

    pub fn add_sparse(&mut self, prefix: &str, matrix: &'a Sparse) {
        self.add_offsets(&format!("{prefix}_starts"), matrix.starts());
        self.add(&format!("{prefix}_entries"), Dtype::U32, &[matrix.len(), 2], matrix.entries());
    }

    pub fn add_ids(&mut self, prefix: &str, ids: &'a Ids) {
        let (text, ends) = ids.parts();
        self.add(&format!("{prefix}_id_text"), Dtype::U8, &[text.len()], text.as_bytes());
        self.add_offsets(&format!("{prefix}_id_ends"), ends);
    }

    pub fn add_dense(&mut self, name: &str, matrix: &'a Dense) {
        self.add(name, Dtype::F32, &[matrix.rows(), matrix.columns()], matrix.packed());
    }

    pub fn add_factors(&mut self, prefix: &str, side: &'a Factors) {
        self.add_dense(&format!("{prefix}_factors"), &side.vectors);
        self.add(&format!("{prefix}_biases"), Dtype::F32, &[side.rows()], &side.biases[..]);
    }

    /// Streams the file. The library's own writers would first copy it whole, or choose the permissions.
    pub fn write(self, model: serde_json::Value, out: &mut impl Write) -> io::Result<()> {
        let mut checksum = Checksum::new(&model);
        for (name, (dtype, shape, bytes)) in &self.tensors {
            checksum.add(name, *dtype, shape, bytes.par_chunks(PIECE).map(Checksum::piece).collect());
        }
        let envelope = serde_json::to_string(&Envelope { format: FORMAT, checksum: checksum.0.finalize(), model })?;

        // The widest types first, which keeps every tensor aligned.
        let mut tensors: Vec<_> = self.tensors.into_iter().collect();
        tensors.sort_by_key(|(_, (dtype, ..))| std::cmp::Reverse(dtype.bitsize()));
        let mut end = 0;
        let describe = |(name, (dtype, shape, bytes)): &(String, Tensor)| {
            end += bytes.len();
            (name.clone(), TensorInfo { dtype: *dtype, shape: shape.clone(), data_offsets: (end - bytes.len(), end) })
        };
        let metadata =
            Metadata::new(Some(HashMap::from([(KEY.to_owned(), envelope)])), tensors.iter().map(describe).collect());
        let mut index = serde_json::to_vec(&metadata.map_err(io::Error::other)?)?;
        index.resize(index.len().next_multiple_of(8), b' ');
        out.write_all(&(index.len() as u64).to_le_bytes())?;
        out.write_all(&index)?;
        tensors.iter().try_for_each(|(_, (.., bytes))| out.write_all(bytes))
    }
}

/// Tensors go straight from the source to where they are kept, so a model is in memory once.
pub struct Reader<'a> {
    pub name: &'a str,
    /// Who may read the file.
    pub access: Access,
    source: Box<dyn ReadAt + Sync + 'a>,
    /// Where the tensors begin.
    start: u64,
    index: Metadata,
    model: serde_json::Value,
}

/// The index of a source of `len` bytes and where it ends, if it describes exactly the rest.
fn read_index(source: &impl ReadAt, len: u64) -> Option<(Metadata, u64)> {
    let mut size = [0; 8];
    source.read_exact_at(0, &mut size).ok()?;
    let size = Some(u64::from_le_bytes(size)).filter(|&size| size <= len.min(MAX_INDEX_BYTES))?;
    let mut text = vec![0; size as usize];
    source.read_exact_at(8, &mut text).ok()?;
    let index: Metadata = serde_json::from_slice(&text).ok()?;
    (len.checked_sub(8 + size)? == index.data_len() as u64).then_some((index, 8 + size))
}

impl<'a> Reader<'a> {
    /// Checks the container, its version and its checksum. `name` is for messages.
    pub fn new(name: &'a str, bytes: &'a [u8], access: Access) -> Result<Self> {
        Self::over(name, bytes, bytes.len() as u64, access)
    }

    /// The same for any `source` of `len` bytes.
    pub fn over(name: &'a str, source: impl ReadAt + Sync + 'a, len: u64, access: Access) -> Result<Self> {
        let Some((index, start)) = read_index(&source, len) else {
            let mut head = vec![0; len.min(128) as usize];
            source.read_exact_at(0, &mut head).map_err(Error::io(Path::new(name)))?;
            if starts_a_model(&head) {
                fail!(Model, "{name} is cut short or damaged; copy it again or retrain");
            }
            fail!(Model, "{name} is not a gpumf model, or is cut short");
        };
        let envelope =
            index.metadata().as_ref().and_then(|metadata| serde_json::from_str::<Envelope>(metadata.get(KEY)?).ok());
        let Some(envelope) = envelope else { fail!(Model, "{name} is not a gpumf model, or is damaged") };
        if envelope.format > FORMAT {
            fail!(
                Model,
                "{name} has model format {}, and this gpumf reads up to {FORMAT}; upgrade gpumf",
                envelope.format
            );
        }
        let reader = Self { name, access, source: Box::new(source), start, index, model: envelope.model };
        if reader.checksum()? != envelope.checksum || envelope.format == 0 {
            fail!(Model, "{name} is damaged: its checksum does not match; copy it again or retrain");
        }
        Ok(reader)
    }

    fn checksum(&self) -> Result<u32> {
        let mut checksum = Checksum::new(&self.model);
        for (name, tensor) in BTreeMap::from_iter(self.index.tensors()) {
            let (first, end) = tensor.data_offsets;
            let piece = |buffer: &mut Vec<u8>, at: usize| {
                buffer.resize(PIECE.min(end - at), 0);
                self.read(at, buffer).map(|()| Checksum::piece(buffer))
            };
            let pieces = (first..end).into_par_iter().step_by(PIECE).map_init(Vec::new, piece);
            checksum.add(&name, tensor.dtype, &tensor.shape, pieces.collect::<Result<_>>()?);
        }
        Ok(checksum.0.finalize())
    }

    /// Fills `bytes` from so far into the tensors.
    fn read(&self, at: usize, bytes: &mut [u8]) -> Result<()> {
        let read = |(piece, bytes): (usize, &mut [u8])| {
            self.source.read_exact_at(self.start + (at + piece * PIECE) as u64, bytes)
        };
        bytes.par_chunks_mut(PIECE).enumerate().try_for_each(read).map_err(Error::io(Path::new(self.name)))
    }

    fn tensor(&self, name: &str, dtype: Dtype, is_sound: impl Fn(&TensorInfo) -> bool) -> Result<&TensorInfo> {
        self.index
            .info(name)
            .filter(|tensor| tensor.dtype == dtype && is_sound(tensor))
            .ok_or_else(|| self.damaged(name))
    }

    pub fn damaged(&self, part: &str) -> Error {
        Error::Model(format!("{} is damaged: bad {part}", self.name).into())
    }

    pub fn holds(&self, tag: &str) -> bool {
        self.model.get(tag).is_some()
    }

    pub fn header<T: DeserializeOwned>(&self, tag: &str) -> Result<T> {
        T::deserialize(&self.model[tag]).map_err(|error| self.damaged(&format!("header ({error})")))
    }

    pub fn has(&self, name: &str) -> bool {
        self.index.info(name).is_some()
    }

    pub fn get<T: Pod + Send>(&self, name: &str, dtype: Dtype) -> Result<Vec<T>> {
        let bytes = |tensor: &TensorInfo| tensor.data_offsets.1 - tensor.data_offsets.0;
        let tensor = self.tensor(name, dtype, |tensor| bytes(tensor) % size_of::<T>() == 0)?;
        let mut items = memory::zeroed(bytes(tensor) / size_of::<T>());
        self.read(tensor.data_offsets.0, bytemuck::cast_slice_mut(&mut items)).map(|()| items)
    }

    pub fn offsets(&self, name: &str) -> Result<Vec<usize>> {
        Ok(self.get::<u64>(name, Dtype::U64)?.into_iter().map(|offset| offset as usize).collect())
    }

    /// A matrix of exactly this shape, if the file has one.
    pub fn sparse(&self, prefix: &str, rows: usize, columns: usize) -> Result<Option<Sparse>> {
        if !self.has(&format!("{prefix}_starts")) {
            return Ok(None);
        }
        let matrix = Sparse::from_parts(
            self.offsets(&format!("{prefix}_starts"))?,
            self.get(&format!("{prefix}_entries"), Dtype::U32)?,
            columns,
        );
        matrix.filter(|matrix| matrix.rows() == rows).map(Some).ok_or_else(|| self.damaged(prefix))
    }

    /// A square table of positive weights, if the file has one.
    pub fn weights(&self, prefix: &str, size: usize) -> Result<Option<Sparse>> {
        let table = self.sparse(prefix, size, size)?;
        let is_sound = table
            .iter()
            .all(|table| table.entries().iter().fold(true, |all, entry| all & (0.0..1e30).contains(&entry.value)));
        if is_sound { Ok(table) } else { Err(self.damaged(prefix)) }
    }

    pub fn ids(&self, prefix: &str, id_type: IdType) -> Result<Ids> {
        let (text, ends) =
            (self.get(&format!("{prefix}_id_text"), Dtype::U8)?, self.offsets(&format!("{prefix}_id_ends"))?);
        String::from_utf8(text)
            .ok()
            .and_then(|text| Ids::from_parts(text, ends, id_type))
            .ok_or_else(|| self.damaged(&format!("{prefix} ids")))
    }

    /// A matrix with exactly so many columns.
    pub fn dense(&self, name: &str, columns: usize) -> Result<Dense> {
        let tensor = self.tensor(name, Dtype::F32, |tensor| tensor.shape.get(1..) == Some(&[columns]))?;
        let (mut matrix, row_bytes) = (Dense::zeros(tensor.shape[0], columns), 4 * columns);
        if columns == 0 {
            return Ok(matrix);
        }
        let (rows, width) = (PIECE.div_ceil(row_bytes), matrix.width());
        let fill = |packed: &mut Vec<u8>, (piece, chunks): (usize, &mut [Chunk])| {
            packed.resize(chunks.len() / width * row_bytes, 0);
            self.read(tensor.data_offsets.0 + piece * rows * row_bytes, packed)?;
            for (row, values) in chunks.chunks_mut(width).zip(packed.chunks(row_bytes)) {
                bytemuck::cast_slice_mut(row)[..row_bytes].copy_from_slice(values);
            }
            Ok(())
        };
        matrix.chunks_mut().par_chunks_mut(rows * width).enumerate().try_for_each_init(Vec::new, fill).map(|()| matrix)
    }

    /// Weights of exactly this shape.
    pub fn factors(&self, prefix: &str, rows: usize, columns: usize) -> Result<Factors> {
        let name = format!("{prefix}_factors");
        let side = Factors {
            vectors: self.dense(&name, columns)?,
            biases: self.get(&format!("{prefix}_biases"), Dtype::F32)?,
        };
        if side.rows() == rows && side.vectors.rows() == rows { Ok(side) } else { Err(self.damaged(&name)) }
    }
}
