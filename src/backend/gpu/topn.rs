//! Launches top-N for queries that are on the device. The kernels are in `shaders/search`.
//!
//! With cooperative matrices it keeps a few more hits than asked for by their f16 bounds, and rescores those in f32.
//! A list that this cannot prove is searched again in f32, so both ways give the same lists.

use rayon::prelude::*;
use wgpu::Buffer;

use super::context::Gpu;
use super::layout::{Layout, SweepShape};
use super::packed_table::{PackedTable, launch_scaled_gather};
use super::parameters::{SearchParams, SearchQuery};
use super::product::estimate_tile_cost;
use super::queue::{Launch, Queue};
use super::search_index::SearchIndex;
use super::shader::{Kernel, SHORT_HEAP, UNPROVEN};
use super::tile::TileShape;
use super::tuning::ProductTuning;
use crate::backend::packed::Hit;
use crate::backend::search::HitLists;
use crate::base::error::Result;

/// The most bytes in one scratch buffer.
const MAX_SCRATCH_BYTES: usize = 256 << 20;
/// With fewer tiles of queries than this, the candidates are cut into partitions, to fill a card.
const MIN_WORKGROUPS: usize = 256;
/// The most tiles of candidates that a workgroup takes in one dispatch.
const MAX_TILES_PER_DISPATCH: usize = 512;
/// The most hits of one query that `rank.wgsl` sorts. Its work is their square.
const MAX_RESCORED_HITS: usize = 512;

/// The buffers that [`SearchQuery`] points into.
#[derive(Clone, Copy)]
pub struct QueryBuffers<'a> {
    /// One shard of a factor table.
    pub vectors: &'a Buffer,
    pub excluded: &'a Buffer,
    /// The 4-byte words from one excluded index to the next.
    pub excluded_stride: u32,
}

/// A buffer that is allocated again only to grow.
#[derive(Default)]
struct ScratchBuffer(Option<Buffer>);

impl ScratchBuffer {
    fn reserve(&mut self, gpu: &Gpu, label: &str, byte_count: usize) -> Result<Buffer> {
        let buffer = match self.0.take().filter(|buffer| buffer.size() >= byte_count as u64) {
            Some(buffer) => buffer,
            None => gpu.storage(label, byte_count)?,
        };
        Ok(self.0.insert(buffer).clone())
    }
}

/// The queue and the scratch buffers for searches among vectors of one length.
pub struct Searcher {
    pub queue: Queue,
    exact_layout: Layout,
    /// `None` without cooperative matrices.
    half_layout: Option<Layout>,
    queries: ScratchBuffer,
    packed_queries: ScratchBuffer,
    heaps: ScratchBuffer,
    rescored: ScratchBuffer,
    lists: ScratchBuffer,
}

/// Returns the most bytes in one buffer of a search's queries or results.
pub fn get_scratch_limit(gpu: &Gpu) -> usize {
    gpu.binding().min(MAX_SCRATCH_BYTES).min(gpu.budget.map_or(usize::MAX, |budget| budget as usize / 4))
}

/// Returns how many hits an f16 search keeps for a list of `list_length`.
fn count_kept_hits(list_length: usize) -> usize {
    (list_length + 5 + list_length / 12).max(SHORT_HEAP)
}

impl Searcher {
    pub fn new(gpu: &Gpu, factors: usize) -> Result<Self> {
        let create_layout = |tuning: ProductTuning| {
            let tile = gpu.choose_tile(tuning, TileShape::Large);
            let shape = SweepShape { half: tile.cooperative.is_some(), ..SweepShape::PLAIN };
            Layout { tile: Some(tile), ..gpu.get_sweep_layout(factors, shape) }
        };
        let exact_layout = create_layout(ProductTuning { cooperative: None, ..gpu.tuning.search });
        Ok(Self {
            queue: Queue::new(gpu, exact_layout)?,
            exact_layout,
            half_layout: Some(create_layout(gpu.tuning.search)).filter(|layout| layout.half),
            queries: ScratchBuffer::default(),
            packed_queries: ScratchBuffer::default(),
            heaps: ScratchBuffer::default(),
            rescored: ScratchBuffer::default(),
            lists: ScratchBuffer::default(),
        })
    }

    /// Switches the queue to the layout of f16 operands and returns it, if lists of `list_length` can use those.
    pub fn select_half_layout(&mut self, list_length: usize) -> Option<Layout> {
        self.queue.layout = self.half_layout.filter(|_| count_kept_hits(list_length) <= MAX_RESCORED_HITS)?;
        Some(self.queue.layout)
    }

    /// Fills `hits` with a list for each of `queries`.
    pub fn search(
        &mut self,
        index: &SearchIndex,
        buffers: QueryBuffers,
        queries: &[SearchQuery],
        hits: &mut [Hit],
    ) -> Result<()> {
        let Some(list_length) = hits.len().checked_div(queries.len()) else { return Ok(()) };
        let query_bytes = self.exact_layout.row_bytes().max(size_of::<Hit>() * count_kept_hits(list_length));
        let batch_size = (get_scratch_limit(&self.queue.gpu) / query_bytes).max(1);
        for (queries, hits) in queries.chunks(batch_size).zip(hits.chunks_mut(batch_size * list_length)) {
            match (&index.packed, self.select_half_layout(list_length)) {
                (Some(packed), Some(_)) => self.search_half(index, packed, buffers, queries, hits)?,
                _ => self.search_exact(index, buffers, queries, hits)?,
            }
        }
        Ok(())
    }

    /// Uploads `queries` and clears their heaps, of which each has at most `max_partitions`.
    fn prepare_batch(
        &mut self,
        index: &SearchIndex,
        queries: &[SearchQuery],
        heap_capacity: usize,
        max_partitions: usize,
    ) -> Result<(SearchParams, [Buffer; 2])> {
        let gpu = self.queue.gpu.clone();
        let tile = self.queue.layout.get_tile();
        let partition_bytes = queries.len() * heap_capacity * size_of::<Hit>();
        // Each partition fills its heaps anew, which takes many tiles to repay.
        let min_partition_rows = (4 * tile.columns).max(48 * heap_capacity);
        let partition_count = (MIN_WORKGROUPS / queries.len().div_ceil(tile.rows))
            .min(index.table.sharding.rows_in(0) / min_partition_rows)
            .min(get_scratch_limit(&gpu) / partition_bytes)
            .clamp(1, max_partitions);
        let heaps = self.heaps.reserve(&gpu, "top-N heaps", partition_count * partition_bytes)?;
        self.queue.clear(&heaps)?;
        let query_buffer = self.queries.reserve(&gpu, "top-N queries", size_of_val(queries))?;
        gpu.write(&query_buffer, queries)?;
        let params = SearchParams {
            query_count: queries.len() as u32,
            heap_capacity: heap_capacity as u32,
            partition_count: partition_count as u32,
            has_filter: index.filter.is_some().into(),
            ..Default::default()
        };
        Ok((params, [heaps, query_buffer]))
    }

    /// Queues the fused product over all `shards` of the candidates. `buffers` are `[vectors, heaps, queries, excluded]`.
    fn launch_scan(
        &mut self,
        index: &SearchIndex,
        shards: &[Buffer],
        buffers: [&Buffer; 4],
        params: SearchParams,
    ) -> Result<()> {
        let [vectors, heaps, queries, excluded] = buffers;
        let layout = self.queue.layout;
        let tile = layout.get_tile();
        let heap_capacity = params.heap_capacity as usize;
        let workgroup_bytes = tile.get_workgroup_bytes() + SHORT_HEAP * tile.rows * size_of::<Hit>();
        let is_short = heap_capacity <= SHORT_HEAP && workgroup_bytes <= self.queue.gpu.get_workgroup_memory();
        let kernel = match (layout.half, is_short) {
            (false, true) => Kernel::TopNShort,
            (false, false) => Kernel::TopNLong,
            (true, true) => Kernel::TopNShortHalf,
            (true, false) => Kernel::TopNLongHalf,
        };
        // At worst every score is sifted down the heap.
        let trips_per_tile =
            tile.count_loop_trips(layout.factors) + tile.columns * (4 + heap_capacity.ilog2() as usize);
        let max_tiles = (self.queue.gpu.trips() / trips_per_tile).clamp(1, MAX_TILES_PER_DISPATCH);
        let units = 0..(params.query_count as usize).div_ceil(tile.rows) * params.partition_count as usize;
        for (shard, candidates) in shards.iter().enumerate() {
            let filter = index.filter.as_ref().map_or(queries, |filter| &filter[shard]);
            let bindings = [vectors, candidates, heaps, queries, excluded, filter, vectors, candidates];
            let bindings = &bindings[..if layout.half { 8 } else { 6 }];
            let params = locate_shard(params, index, shard);
            let partition_tiles =
                (params.candidate_count as usize).div_ceil(tile.columns * params.partition_count as usize);
            for first_tile in (0..partition_tiles).step_by(max_tiles) {
                let tile_count = max_tiles.min(partition_tiles - first_tile);
                let params = SearchParams {
                    partition_tiles: partition_tiles as u32,
                    first_tile: first_tile as u32,
                    tile_count: tile_count as u32,
                    ..params
                };
                let cost = tile_count * estimate_tile_cost(tile, layout.factors);
                self.queue.launch(Launch { kernel, params, buffers: bindings, units: units.clone(), cost })?;
            }
        }
        Ok(())
    }

    /// Searches in f32, and merges each query's heaps on the host.
    fn search_exact(
        &mut self,
        index: &SearchIndex,
        buffers: QueryBuffers,
        queries: &[SearchQuery],
        hits: &mut [Hit],
    ) -> Result<()> {
        self.queue.layout = self.exact_layout;
        let list_length = hits.len() / queries.len();
        let max_partitions = (MAX_SCRATCH_BYTES / 64 / size_of::<Hit>() / list_length).max(1);
        let (params, [heaps, query_buffer]) = self.prepare_batch(index, queries, list_length, max_partitions)?;
        let params = SearchParams { excluded_stride: buffers.excluded_stride, ..params };
        self.launch_scan(
            index,
            &index.table.shards,
            [buffers.vectors, &heaps, &query_buffer, buffers.excluded],
            params,
        )?;
        self.queue.finish()?;

        let hit_count = params.partition_count as usize * list_length;
        let mut encoded = bytemuck::zeroed_vec::<Hit>(queries.len() * hit_count);
        self.queue.gpu.read(&heaps, &mut encoded)?;
        hits.par_chunks_mut(list_length).zip(encoded.par_chunks_mut(hit_count)).for_each(|(list, heap_hits)| {
            heap_hits.iter_mut().for_each(decode_hit);
            HitLists::fill_list(list, heap_hits);
        });
        Ok(())
    }

    /// Searches by f16 bounds and rescores in f32. The queue must have the layout of f16 operands.
    fn search_half(
        &mut self,
        index: &SearchIndex,
        packed: &PackedTable,
        buffers: QueryBuffers,
        queries: &[SearchQuery],
        hits: &mut [Hit],
    ) -> Result<()> {
        let gpu = self.queue.gpu.clone();
        let list_length = hits.len() / queries.len();
        let heap_capacity = count_kept_hits(list_length);
        let (params, [heaps, query_buffer]) =
            self.prepare_batch(index, queries, heap_capacity, MAX_RESCORED_HITS / heap_capacity)?;
        let params =
            SearchParams { excluded_stride: buffers.excluded_stride, list_length: list_length as u32, ..params };
        let packed_bytes = queries.len() * self.queue.layout.get_packed_row_bytes();
        let packed_queries = self.packed_queries.reserve(&gpu, "packed queries", packed_bytes)?;
        let row_stride = size_of::<SearchQuery>() / size_of::<u32>();
        launch_scaled_gather(
            &mut self.queue,
            [&packed_queries, buffers.vectors, &query_buffer],
            queries.len(),
            row_stride,
        )?;
        self.launch_scan(index, &packed.shards, [&packed_queries, &heaps, &query_buffer, buffers.excluded], params)?;

        let hit_count = params.partition_count as usize * heap_capacity;
        let units = 0..queries.len() * hit_count;
        let rescored = self.rescored.reserve(&gpu, "rescored hits", units.len() * size_of::<Hit>())?;
        for (shard, candidates) in index.table.shards.iter().enumerate() {
            self.queue.launch(Launch {
                kernel: Kernel::Rescore,
                params: locate_shard(params, index, shard),
                buffers: &[buffers.vectors, candidates, &heaps, &query_buffer, &rescored],
                units: units.clone(),
                cost: 2 * self.exact_layout.stride(),
            })?;
        }
        let lists = self.lists.reserve(&gpu, "top-N lists", size_of_val(hits))?;
        self.queue.launch(Launch {
            kernel: Kernel::Rank,
            params,
            buffers: &[&heaps, &rescored, &lists],
            units,
            cost: hit_count / 2,
        })?;
        let unproven_count = self.queue.finish()?;
        gpu.read(&lists, hits)?;
        if unproven_count > 0.0 {
            self.repeat_unproven(index, buffers, queries, hits)?;
        }
        Ok(())
    }

    /// Searches again in f32 for the `queries` whose lists in `hits` are marked as unproven.
    fn repeat_unproven(
        &mut self,
        index: &SearchIndex,
        buffers: QueryBuffers,
        queries: &[SearchQuery],
        hits: &mut [Hit],
    ) -> Result<()> {
        let list_length = hits.len() / queries.len();
        let lists = hits.par_chunks_mut(list_length).zip(queries).with_min_len(4096);
        let (lists, queries): (Vec<_>, Vec<SearchQuery>) =
            lists.filter(|(list, _)| list[list_length - 1].index == UNPROVEN).unzip();
        let mut exact = HitLists::new(queries.len(), list_length);
        self.search_exact(index, buffers, &queries, &mut exact.hits)?;
        for (list, exact_list) in lists.into_iter().zip(exact.hits.chunks(list_length)) {
            list.copy_from_slice(exact_list);
        }
        Ok(())
    }
}

/// Returns `params`, pointed at one `shard` of the candidates.
fn locate_shard(params: SearchParams, index: &SearchIndex, shard: usize) -> SearchParams {
    let sharding = index.table.sharding;
    SearchParams {
        shard_start: (shard * sharding.capacity) as u32,
        candidate_count: sharding.rows_in(shard) as u32,
        ..params
    }
}

/// The twin of `decode_hit` in `shaders/search/hit.wgsl`.
fn decode_hit(hit: &mut Hit) {
    *hit = Hit { index: !hit.index, score: f32::from_bits(hit.score.to_bits() ^ Hit::NONE.score.to_bits()) };
}
