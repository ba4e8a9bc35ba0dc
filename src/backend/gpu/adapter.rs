//! Finding the machine's GPUs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use serde::Serialize;
use wgpu::{Backend, CooperativeScalarType, DeviceType};

use super::tile::CooperativeMatrices;

/// The features that the cooperative matrix product needs.
pub(super) const COOPERATIVE_FEATURES: wgpu::Features =
    wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX.union(wgpu::Features::SHADER_F16).union(wgpu::Features::SUBGROUP);

/// A GPU, or a software driver that stands in for one.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct AdapterInfo {
    /// What `--device NAME` matches.
    pub name: String,
    /// `vulkan`, `metal` or `dx12`.
    pub backend: &'static str,
    /// `discrete`, `integrated`, `virtual`, `other` or `software`.
    pub kind: &'static str,
    /// The driver and its version.
    pub driver: String,
    /// The widest team of lanes that fits a subgroup; 1 without subgroups.
    pub lanes: usize,
    /// The largest buffer a kernel can bind, in bytes.
    pub binding: u64,
}

#[derive(Clone)]
pub(crate) struct Adapter {
    pub info: AdapterInfo,
    pub handle: Handle,
    /// Its cooperative matrices, if it has a kind that the matrix product can use.
    pub cooperative: Option<CooperativeMatrices>,
    /// Its place among the adapters, which tells two cards of one make apart.
    pub place: usize,
    /// How long it took to find.
    pub seconds: f64,
}

#[derive(Clone)]
pub(crate) enum Handle {
    Closed(wgpu::Adapter),
    /// A device that belongs to the caller.
    Lent(wgpu::Device, wgpu::Queue),
}

impl Adapter {
    pub fn lent(device: wgpu::Device, queue: wgpu::Queue) -> Self {
        Self {
            info: describe(device.adapter_info(), device.features(), device.limits()),
            handle: Handle::Lent(device, queue),
            cooperative: None,
            place: 0,
            seconds: 0.0,
        }
    }

    pub fn is_software(&self) -> bool {
        self.info.kind == "software"
    }
}

fn create_instance_descriptor() -> wgpu::InstanceDescriptor {
    let mut descriptor = wgpu::InstanceDescriptor {
        backends: wgpu::Backends::VULKAN | wgpu::Backends::METAL | wgpu::Backends::DX12,
        flags: wgpu::InstanceFlags::empty(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    }
    .with_env();
    // Past its budget a driver pages memory out or loses the device. A refused buffer lets the job shrink instead.
    // `with_env` resets the thresholds, so they are set after it.
    descriptor.memory_budget_thresholds.for_resource_creation = Some(95);
    descriptor
}

/// Returns the instance of this process, which is never dropped.
///
/// Dropping the last instance unloads the driver, whose thread-local destructors still run when a thread exits.
fn get_instance() -> wgpu::Instance {
    // Keyed by process id, because a forked process cannot use the instance of its parent.
    static INSTANCES: Mutex<BTreeMap<u32, wgpu::Instance>> = Mutex::new(BTreeMap::new());
    let mut instances = INSTANCES.lock().unwrap_or_else(PoisonError::into_inner);
    instances.entry(std::process::id()).or_insert_with(|| wgpu::Instance::new(create_instance_descriptor())).clone()
}

/// All adapters, the best first.
pub(crate) fn adapters() -> Vec<Adapter> {
    let start = std::time::Instant::now();
    let mut found = pollster::block_on(get_instance().enumerate_adapters(wgpu::Backends::all()));
    // Vulkan before DX12, whose fallback compiler has no subgroups.
    found.sort_by_cached_key(|adapter| {
        let info = adapter.get_info();
        (kind(info.device_type), info.backend == Backend::Dx12)
    });
    found
        .into_iter()
        .enumerate()
        .map(|(place, handle)| Adapter {
            place,
            info: describe(handle.get_info(), handle.features(), handle.limits()),
            cooperative: find_cooperative_matrices(&handle),
            handle: Handle::Closed(handle),
            seconds: start.elapsed().as_secs_f64(),
        })
        .collect()
}

/// Returns the largest square fragments with f16 operands and f32 sums.
fn find_cooperative_matrices(adapter: &wgpu::Adapter) -> Option<CooperativeMatrices> {
    let info = adapter.get_info();
    // Only SPIR-V defines the stride of a fragment in an array of vectors.
    if info.backend != Backend::Vulkan || !adapter.features().contains(COOPERATIVE_FEATURES) {
        return None;
    }
    let supported = adapter.cooperative_matrix_properties().into_iter().filter(|kind| {
        (kind.ab_type, kind.cr_type) == (CooperativeScalarType::F16, CooperativeScalarType::F32)
            && kind.m_size == kind.n_size
            && kind.m_size == kind.k_size
    });
    let fragment_size = supported.map(|kind| kind.m_size as usize).max()?;
    // The kernel verifies the subgroup size that it runs with.
    Some(CooperativeMatrices { fragment_size, subgroup_size: info.subgroup_max_size as usize })
}

/// Returns a notice if none of `adapters` is a hardware GPU.
pub(crate) fn describe_missing_gpu(adapters: &[Adapter]) -> Option<String> {
    let has_nvidia_device = Path::new("/dev/nvidiactl").exists();
    adapters.iter().all(Adapter::is_software).then(|| format_missing_gpu(has_nvidia_device))
}

fn format_missing_gpu(has_nvidia_device: bool) -> String {
    let mut notice = String::from("no GPU was found");
    if has_nvidia_device {
        notice += ": /dev/nvidiactl exists, but its Vulkan driver did not load. Install libvulkan1, libegl1 and \
                   libxext6, and in a container add `graphics` to NVIDIA_DRIVER_CAPABILITIES";
    }
    notice
}

/// The rank and the name of a kind of adapter.
fn kind(device_type: DeviceType) -> (u8, &'static str) {
    match device_type {
        DeviceType::DiscreteGpu => (0, "discrete"),
        DeviceType::IntegratedGpu => (1, "integrated"),
        DeviceType::VirtualGpu => (2, "virtual"),
        DeviceType::Other => (3, "other"),
        DeviceType::Cpu => (4, "software"),
    }
}

fn describe(info: wgpu::AdapterInfo, features: wgpu::Features, limits: wgpu::Limits) -> AdapterInfo {
    // Metal reports a minimum of 4 on every chip. Apple's own have 32, and kernels check the size they meet.
    let subgroup =
        if info.backend == Backend::Metal && info.name.starts_with("Apple") { 32 } else { info.subgroup_min_size };
    AdapterInfo {
        backend: info.backend.to_str(),
        kind: kind(info.device_type).1,
        driver: format!("{} {}", info.driver, info.driver_info).trim().to_owned(),
        lanes: if features.contains(wgpu::Features::SUBGROUP) { subgroup.clamp(1, 32) as usize } else { 1 },
        // Kernels index buffers in 32 bits.
        binding: limits.max_storage_buffer_binding_size.min(limits.max_buffer_size).min(i32::MAX as u64),
        name: info.name,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_memory_threshold_survives_the_environment_overrides() {
        assert_eq!(create_instance_descriptor().memory_budget_thresholds.for_resource_creation, Some(95));
    }

    #[test]
    fn an_nvidia_card_without_vulkan_gets_the_fix() {
        assert_eq!(format_missing_gpu(false), "no GPU was found");
        for name in ["NVIDIA_DRIVER_CAPABILITIES", "graphics", "libvulkan1", "libegl1", "libxext6"] {
            assert!(format_missing_gpu(true).contains(name), "{name}");
        }
    }
}
