//! Answers a model's requests. Its tables stay on the device, so a later request uploads only its queries.

use std::sync::Arc;

use super::context::Gpu;
use super::factor_table::{FactorTable, Sharding};
use super::packed_table::{PackedTable, Packing};
use super::parameters::SearchQuery;
use super::search_index::{SearchIndex, upload_filter};
use super::sparse_matrix::{Partitioning, SparseMatrix};
use super::topn::{QueryBuffers, Searcher, get_scratch_limit};
use crate::backend::packed::Hit;
use crate::backend::resident::Resident;
use crate::backend::search::{Candidates, HitLists, Queries, UserRows};
use crate::base::error::Result;
use crate::base::runtime::Cancel;
use crate::matrix::Entry;
use crate::matrix::factors::Factors;

/// Returns the device's copy of `factors`, and uploads it if there is none.
pub fn get_factor_table(gpu: &Gpu, label: &str, factors: Resident<Factors>) -> Result<Arc<FactorTable>> {
    gpu.handles.get_or_create(factors.key, |_| true, || FactorTable::upload(gpu, label, factors.data))
}

fn get_index(searcher: &mut Searcher, candidates: Candidates, list_length: usize) -> Result<SearchIndex> {
    let gpu = searcher.queue.gpu.clone();
    let table = get_factor_table(&gpu, "candidate factors", candidates.factors)?;
    let filter = candidates.allowed.map(|allowed| upload_filter(&gpu, &table, allowed)).transpose()?;
    let Some(layout) = searcher.select_half_layout(list_length) else {
        return Ok(SearchIndex { table, packed: None, filter });
    };
    let create_packed = || {
        let packed = PackedTable::new(&gpu, "packed candidates", layout, table.sharding, Packing::Scaled)?;
        packed.pack(&mut searcher.queue, &table)?;
        // The cache must not get a table whose kernel a cancelled call never submitted.
        searcher.queue.finish()?;
        Ok(packed)
    };
    let packed = gpu.handles.get_or_create(candidates.factors.key, |_| true, create_packed)?;
    Ok(SearchIndex { table, packed: Some(packed), filter })
}

/// Searches for the users `rows` of `table`, without the items in their rows of `history`.
/// Returns false, and does nothing, unless each of the two lies in one resident buffer.
pub fn search_user_rows(
    searcher: &mut Searcher,
    index: &SearchIndex,
    (table, history): (&FactorTable, &SparseMatrix),
    rows: &[u32],
    hits: &mut [Hit],
) -> Result<bool> {
    let ([vectors], Some((row_starts, excluded))) = (&table.shards[..], history.get_single_block()) else {
        return Ok(false);
    };
    let create_query = |&row: &u32| SearchQuery {
        row,
        excluded_begin: row_starts[row as usize],
        excluded_end: row_starts[row as usize + 1],
    };
    let queries: Vec<SearchQuery> = rows.iter().map(create_query).collect();
    let excluded_stride = (size_of::<Entry>() / size_of::<u32>()) as u32;
    searcher.search(index, QueryBuffers { vectors, excluded, excluded_stride }, &queries, hits)?;
    Ok(true)
}

/// [`search_user_rows`] on the device's copies of `source`, if those fit a buffer each and the memory budget.
fn search_source(searcher: &mut Searcher, index: &SearchIndex, source: UserRows, hits: &mut [Hit]) -> Result<bool> {
    let gpu = searcher.queue.gpu.clone();
    let history = source.history.data;
    let partitioning = Partitioning {
        shard_rows: history.rows(),
        columns: Sharding { rows: history.columns(), capacity: history.columns(), dealt: false },
        task_length: usize::MAX,
        slot_bytes: 0,
        max_bytes: gpu.binding(),
    };
    let mut capacity = gpu.budget.map_or(usize::MAX, |budget| budget as usize / 2);
    let table_bytes = source.factors.data.rows() * searcher.queue.layout.row_bytes();
    if table_bytes.max(partitioning.count_bytes(history)) > gpu.binding().min(capacity / 2) {
        return Ok(false);
    }
    let table = get_factor_table(&gpu, "user factors", source.factors)?;
    let upload = || SparseMatrix::upload(&gpu, "history", history, partitioning, &mut capacity);
    let matrix = gpu.handles.get_or_create(source.history.key, |_| true, upload)?;
    search_user_rows(searcher, index, (&table, &matrix), source.rows, hits)
}

/// Uploads the indices of `excluded`, one row after another. `queries` has their spans.
fn upload_excluded(gpu: &Gpu, queries: &[SearchQuery], excluded: &[&[Entry]]) -> Result<wgpu::Buffer> {
    let index_count = queries[queries.len() - 1].excluded_end as usize;
    let buffer = gpu.storage("excluded items", 4 * index_count)?;
    gpu.write_rows(&buffer, index_count, 1, |first, mut block: &mut [u32]| {
        let first_query = queries.partition_point(|query| query.excluded_end as usize <= first);
        for (query, row) in queries.iter().zip(excluded).skip(first_query) {
            let row = &row[first.saturating_sub(query.excluded_begin as usize)..];
            let Some(part) = block.split_off_mut(..row.len().min(block.len())) else { break };
            part.iter_mut().zip(row).for_each(|(index, entry)| *index = entry.index);
            if block.is_empty() {
                break;
            }
        }
    })?;
    Ok(buffer)
}

/// Uploads `queries` in batches that fit the scratch limit, and searches for each batch.
fn search_host_queries(
    searcher: &mut Searcher,
    index: &SearchIndex,
    queries: Queries,
    lists: &mut HitLists,
) -> Result<()> {
    let gpu = searcher.queue.gpu.clone();
    let layout = searcher.queue.layout;
    let max_bytes = get_scratch_limit(&gpu);
    let mut first = 0;
    while first < queries.excluded.len() {
        let mut batch = Vec::new();
        let mut excluded_end = 0;
        for (row, excluded) in queries.excluded[first..].iter().enumerate() {
            let excluded_begin = excluded_end;
            excluded_end += excluded.len();
            if row > 0 && (4 * excluded_end).max((row + 1) * layout.row_bytes()) > max_bytes {
                break;
            }
            batch.push(SearchQuery {
                row: row as u32,
                excluded_begin: excluded_begin as u32,
                excluded_end: excluded_end as u32,
            });
        }
        let vectors = gpu.storage("query vectors", batch.len() * layout.row_bytes())?;
        gpu.write_rows(&vectors, batch.len(), 4 * layout.stride(), |first_row, block: &mut [f32]| {
            for (stored, row) in block.chunks_mut(4 * layout.stride()).zip(first + first_row..) {
                stored[..layout.factors].copy_from_slice(queries.vectors.row(row));
            }
        })?;
        let excluded = upload_excluded(&gpu, &batch, &queries.excluded[first..])?;
        let hits = &mut lists.hits[first * lists.list_length..][..batch.len() * lists.list_length];
        searcher.search(
            index,
            QueryBuffers { vectors: &vectors, excluded: &excluded, excluded_stride: 1 },
            &batch,
            hits,
        )?;
        first += batch.len();
    }
    Ok(())
}

pub fn search(
    gpu: &Gpu,
    candidates: Candidates,
    queries: Queries,
    list_length: usize,
    cancel: &Cancel,
) -> Result<HitLists> {
    let mut searcher = Searcher::new(gpu, queries.vectors.columns())?;
    searcher.queue.cancel = cancel.clone();
    let index = get_index(&mut searcher, candidates, list_length)?;
    let mut lists = HitLists::new(queries.excluded.len(), list_length);
    match queries.source {
        Some(source) if search_source(&mut searcher, &index, source, &mut lists.hits)? => {}
        _ => search_host_queries(&mut searcher, &index, queries, &mut lists)?,
    }
    Ok(lists)
}
