//! Compiles a kernel into a pipeline with an explicit layout.
//!
//! Group 0 is the same for all kernels and has dynamic offsets, so a queue binds it once. Group 1 holds a kernel's buffers.

use wgpu::{BindGroupLayout, BufferBindingType, Device};

/// A compiled kernel.
#[derive(Clone)]
pub struct Pipeline {
    pub compute: wgpu::ComputePipeline,
    /// The layout of bind group 1.
    pub buffer_layout: BindGroupLayout,
}

fn create_bind_group_layout(device: &Device, types: &[BufferBindingType]) -> BindGroupLayout {
    let create_entry = |(&ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer {
            ty,
            has_dynamic_offset: ty == BufferBindingType::Uniform,
            min_binding_size: None,
        },
        count: None,
    };
    let entries: Vec<_> = types.iter().zip(0..).map(create_entry).collect();
    device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
}

/// Creates the layout of bind group 0, as `shaders/common/launch.wgsl` declares it.
pub fn create_launch_layout(device: &Device) -> BindGroupLayout {
    use BufferBindingType::{Storage, Uniform};
    create_bind_group_layout(device, &[Uniform, Uniform, Storage { read_only: false }])
}

/// Returns the type of each binding that `source` declares in group 1. Their numbers must be consecutive from 0.
fn find_buffer_types(source: &str) -> Vec<BufferBindingType> {
    let find_type = |binding: u32| {
        let prefix = format!("@group(1) @binding({binding})");
        let declaration = source.lines().find(|line| line.starts_with(&prefix))?;
        Some(BufferBindingType::Storage { read_only: !declaration.contains("read_write") })
    };
    (0..).map_while(find_type).collect()
}

impl Pipeline {
    /// Compiles the WGSL `source`. With `is_checked`, the shader checks its indices and bounds its loops.
    pub fn compile(device: &Device, label: &str, source: &str, is_checked: bool) -> Self {
        let checks =
            if is_checked { wgpu::ShaderRuntimeChecks::checked() } else { wgpu::ShaderRuntimeChecks::unchecked() };
        let descriptor =
            wgpu::ShaderModuleDescriptor { label: Some(label), source: wgpu::ShaderSource::Wgsl(source.into()) };
        // SAFETY: every loop in the kernels is bounded. Every index comes from buffers that the host built from
        // validated matrices, or from a top-N heap, which holds only indices of candidates that its kernel visited.
        let module = unsafe { device.create_shader_module_trusted(descriptor, checks) };
        let buffer_layout = create_bind_group_layout(device, &find_buffer_types(source));
        let layout = device.create_pipeline_layout(&wgpu::PipelineLayoutDescriptor {
            bind_group_layouts: &[Some(&create_launch_layout(device)), Some(&buffer_layout)],
            ..Default::default()
        });
        let compute = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: Some(label),
            layout: Some(&layout),
            module: &module,
            entry_point: None,
            compilation_options: wgpu::PipelineCompilationOptions {
                zero_initialize_workgroup_memory: false,
                ..Default::default()
            },
            cache: None,
        });
        Self { compute, buffer_layout }
    }
}
