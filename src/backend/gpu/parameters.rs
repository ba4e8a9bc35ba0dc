//! The structs that the host passes to kernels, each declared once for Rust and for WGSL.

use crate::backend::problem::Penalties;
use crate::matrix::factors::Scale;

/// Declares structs with the same layout in both languages. A nested struct must be a multiple of 16 bytes.
macro_rules! shader_structs {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)+ })+) => {
        $(
            $(#[$meta])*
            #[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
            #[repr(C)]
            pub struct $name { $($(#[$doc])* pub $field: $type,)+ }
        )+

        /// The WGSL declarations of all of them.
        pub const DECLARATIONS: &str =
            concat!($("struct ", stringify!($name), " {", $(stringify!($field), ": ", stringify!($type), ",",)+ "}\n",)+);

        /// Their names and their sizes in Rust.
        #[cfg(test)]
        pub const SIZES: &[(&str, usize)] = &[$((stringify!($name), size_of::<$name>()),)+];
    };
}

shader_structs! {
    /// For kernels that need no parameters. WGSL has no empty struct.
    NoParams {
        padding: u32,
    }

    /// The twin of [`Scale`].
    ScaleParams {
        mean: f32,
        inverse_deviation: f32,
        lowest: f32,
        highest: f32,
    }

    /// The twin of [`Penalties`].
    PenaltyParams {
        per_entry: f32,
        per_row: f32,
        bias_per_entry: f32,
        bias_per_row: f32,
    }

    /// Some consecutive entries of one row, for one worker.
    Task {
        /// Within the chunk.
        row: u32,
        /// The span of the row in its block's entries.
        row_begin: u32,
        row_length: u32,
        /// The span of the task in the row.
        offset: u32,
        length: u32,
        /// The index of the task's partial sum. A row's slots are adjacent.
        slot: u32,
    }

    /// Which rows and tasks a dispatch takes.
    SweepParams {
        scale: ScaleParams,
        first_task: u32,
        task_count: u32,
        worker_count: u32,
        /// The chunk's first row in the buffer of own rows.
        first_row: u32,
        /// The rows in the other side's shard.
        other_row_count: u32,
        key: u32,
        /// 1 if each row starts at a random entry, or 0 to keep the order.
        rotates: u32,
        padding: u32,
    }

    /// For the kernels that take gradient steps.
    SgdParams {
        sweep: SweepParams,
        penalties: PenaltyParams,
        rate: f32,
        bias_rate: f32,
        relative_rate: f32,
        /// The limit on the factor that compensates a row's rate for lost steps, or for averaging its parts.
        max_boost: f32,
        /// The attempted steps of a shared row that count towards its boost, at most.
        sufficient_steps: f32,
        /// The expected number of writes to a shared row in an epoch, at most.
        write_cap: f32,
        /// 1 or 0.
        biased: f32,
    }

    /// For the kernels of conjugate gradients.
    AlsParams {
        sweep: SweepParams,
        penalties: PenaltyParams,
        /// 0 for the residual, and then the number of the step.
        pass_index: u32,
        is_implicit: u32,
        confidence: f32,
        /// 1 or 0.
        biased: f32,
    }

    /// For the kernels of Gibbs sampling.
    GibbsParams {
        sweep: SweepParams,
        /// The index of the shard's first row in its table.
        shard_start: u32,
        /// 0 for the bias, and then 1 plus the index of a quad of factors.
        pass_index: u32,
        /// The quads in a row of covariates, and from one such row to the next.
        covariate_quads: u32,
        covariate_stride: u32,
        /// The precision of the noise on a rating.
        noise: f32,
        /// 1 or 0.
        biased: f32,
    }

    /// For the running mean of samples.
    AverageParams {
        fraction: f32,
    }

    /// For `shaders/pack.wgsl`.
    PackParams {
        row_count: u32,
        source_stride: u32,
        is_scaled: u32,
    }

    /// One query of a top-N search.
    SearchQuery {
        /// Its row in the table of query vectors.
        row: u32,
        /// The span of its excluded candidates.
        excluded_begin: u32,
        excluded_end: u32,
    }

    /// For the kernels in `shaders/search`.
    SearchParams {
        query_count: u32,
        list_length: u32,
        heap_capacity: u32,
        /// The index of the shard's first candidate, and the shard's size.
        shard_start: u32,
        candidate_count: u32,
        /// The shard is cut into partitions of `partition_tiles` tiles, each of which has its own heaps.
        partition_count: u32,
        partition_tiles: u32,
        /// The tiles of each partition that this dispatch takes.
        first_tile: u32,
        tile_count: u32,
        /// The 4-byte words from one excluded index to the next.
        excluded_stride: u32,
        has_filter: u32,
    }

    /// For feature models. See `shaders/common/fm.wgsl`.
    FmParams {
        fields: u32,
        words: u32,
        intercept: u32,
        logistic: u32,
        headed: u32,
        /// The shard of the weights at hand.
        first_feature: u32,
        features: u32,
        /// For a head: the rows in the batch, and those that there is room for.
        rows: u32,
        columns: u32,
        pass_index: u32,
        rate: f32,
        penalty: f32,
        row_penalty: f32,
    }

    /// An f32 matrix as lines: element `k` of line `i` is at `start + i * line_stride + k * depth_stride`.
    Operand {
        start: u32,
        line_count: u32,
        line_stride: u32,
        depth_stride: u32,
    }

    /// For `output[i][j] = sum over k of left[i][k] * right[j][k]`.
    ProductParams {
        left: Operand,
        right: Operand,
        depth: u32,
        /// The depth is cut into parts of this length, each of which has its own output.
        part_depth: u32,
        output_row_stride: u32,
        output_part_stride: u32,
        /// 1 to add to the output, or 0 to overwrite it.
        accumulates: u32,
    }

    /// One side of the products that a [`Statement`] sums. Output row `r` has the indices `outer = r / inner_count`
    /// and `inner = r % inner_count`.
    Factor {
        start: u32,
        outer_stride: u32,
        inner_stride: u32,
        column_stride: u32,
        term_stride: u32,
    }

    /// A fused statement of a neural head. Offsets are into the head's buffer, and `u32::MAX` stands for none.
    Statement {
        left: Factor,
        right: Factor,
        output: u32,
        row_count: u32,
        column_count: u32,
        inner_count: u32,
        term_count: u32,
        /// For a matrix product, the terms that go into one copy of the output. 0 for an elementwise statement.
        part_depth: u32,
        /// The first unit of its dispatch that belongs to it.
        first_unit: u32,
        /// Multiplies an elementwise sum.
        scale: f32,
        /// 1 to add to the output, or 0 to overwrite it.
        accumulates: u32,
        /// The offset of a bias for each row.
        bias: u32,
        /// The layer whose activation and dropout apply.
        layer: u32,
        /// The offset of the activations whose gradient applies.
        gate: u32,
    }

    /// For one dispatch of a head's statements.
    HeadParams {
        first_statement: u32,
        /// The first units of the statements after the first, or `u32::MAX` where there are fewer.
        second_unit: u32,
        third_unit: u32,
        fourth_unit: u32,
        weight_count: u32,
        dropout_key: u32,
        dropout_threshold: u32,
        dropout_scale: f32,
    }

    /// For the step of a head's weights.
    HeadStepParams {
        first_weight: u32,
        weight_count: u32,
        gradient_copies: u32,
        rate: f32,
    }
}

impl From<Scale> for ScaleParams {
    fn from(scale: Scale) -> Self {
        Self { mean: scale.mean, inverse_deviation: 1.0 / scale.spread, lowest: scale.min, highest: scale.max }
    }
}

impl From<Penalties> for PenaltyParams {
    fn from(Penalties { vector, bias }: Penalties) -> Self {
        Self {
            per_entry: vector.per_entry,
            per_row: vector.per_row,
            bias_per_entry: bias.per_entry,
            bias_per_row: bias.per_row,
        }
    }
}
