//! What stands in for `arrow/` without that feature: types of which no value exists, and a refusal to make one.

use std::convert::Infallible;
use std::fs::File;
use std::io;
use std::path::Path;

use super::cells::{Field, Value};
use super::json::Objects;
use super::output::OutputFile;
use super::rows::Outline;
use crate::base::error::{Result, fail};

pub const BATCH_ROWS: usize = 1;

fn refuse<T>(name: &Path) -> Result<T> {
    fail!(Usage, "{}: Parquet needs gpumf's feature `arrow`, which this build lacks", name.display())
}

pub struct Batches {
    pub name: String,
    never: Infallible,
}

impl Batches {
    pub fn of_parquet_file(name: &Path, _: File) -> Result<Self> {
        refuse(name)
    }

    pub fn of_parquet_bytes(name: &Path, _: Vec<u8>) -> Result<Self> {
        refuse(name)
    }

    pub fn outline(&self) -> Result<Outline> {
        match self.never {}
    }

    pub fn next(&mut self) -> Result<Option<Batch>> {
        match self.never {}
    }
}

pub enum Batch {}

impl Batch {
    pub fn rows(&self, _: &str, _: &[String], _: usize) -> Objects<'_> {
        match *self {}
    }

    pub fn filtered(&self, _: impl Iterator<Item = bool>) -> Self {
        match *self {}
    }
}

pub enum Builder {}

impl Builder {
    pub fn new(_: &[Field]) -> Self {
        unreachable!("no Parquet file can be created")
    }

    pub fn rows(&self) -> usize {
        match *self {}
    }

    pub fn row<'a>(&mut self, _: impl IntoIterator<Item = Value<'a>>) {
        match *self {}
    }
}

pub enum ParquetFile {}

impl ParquetFile {
    pub fn new(file: OutputFile) -> Result<Self> {
        refuse(file.path())
    }

    pub fn drain(&mut self, _: &mut Builder) -> io::Result<()> {
        match *self {}
    }

    pub fn copy(&mut self, _: &Batch) -> io::Result<()> {
        match *self {}
    }

    pub fn close(self) -> io::Result<Option<OutputFile>> {
        match self {}
    }
}
