//! Every kernel through AMD's compiler, with no AMD card: Mesa's RADV can pretend to have one. `scripts/drivers` runs this.
//!
//! With `GPUMF_MACHINE_CODE` naming a folder, each variant's listing is written there.

use std::collections::{BTreeMap, VecDeque};

use ash::{khr, vk};
use naga::back::spv;
use naga::proc::BoundsCheckPolicies;

use super::layout::Layout;
use super::shader::Kernel;
use super::variants::list_layouts;

/// Vector registers: enough for eight waves on one of this chip's SIMD units, or for six where a row is so long that
/// its own loads hide each other.
fn budget(factors: usize) -> u64 {
    if factors <= 512 { 128 } else { 168 }
}

struct Compiler {
    device: ash::Device,
    executables: khr::pipeline_executable_properties::Device,
    layout: vk::PipelineLayout,
}

/// As wgpu translates it for a device that runs the shaders unchecked.
fn spirv(source: &str) -> Vec<u32> {
    let module = naga::front::wgsl::parse_str(source).unwrap();
    let info =
        naga::valid::Validator::new(Default::default(), naga::valid::Capabilities::all()).validate(&module).unwrap();
    let options = spv::Options {
        lang_version: (1, 3),
        bounds_check_policies: BoundsCheckPolicies::default(),
        zero_initialize_workgroup_memory: spv::ZeroInitializeWorkgroupMemoryMode::None,
        force_loop_bounding: false,
        ..Default::default()
    };
    spv::write_vec(&module, &info, &options, None).unwrap()
}

impl Compiler {
    /// Nothing is ever destroyed, since the process ends with the test.
    fn new() -> Self {
        // SAFETY: the calls follow the Vulkan specification, and each structure outlives the call that reads it.
        unsafe {
            let entry = Box::leak(Box::new(ash::Entry::load().unwrap()));
            let application = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_2);
            let instance =
                entry.create_instance(&vk::InstanceCreateInfo::default().application_info(&application), None).unwrap();
            let (queues, names) = (
                [vk::DeviceQueueCreateInfo::default().queue_priorities(&[1.0])],
                [khr::pipeline_executable_properties::NAME.as_ptr()],
            );
            let mut feature =
                vk::PhysicalDevicePipelineExecutablePropertiesFeaturesKHR::default().pipeline_executable_info(true);
            let wanted = vk::DeviceCreateInfo::default()
                .queue_create_infos(&queues)
                .enabled_extension_names(&names)
                .push_next(&mut feature);
            let device =
                instance.create_device(instance.enumerate_physical_devices().unwrap()[0], &wanted, None).unwrap();
            let set = |uniforms: u32, count: u32| {
                let binding = |at| {
                    let kind = if at < uniforms {
                        vk::DescriptorType::UNIFORM_BUFFER
                    } else {
                        vk::DescriptorType::STORAGE_BUFFER
                    };
                    vk::DescriptorSetLayoutBinding::default()
                        .binding(at)
                        .descriptor_type(kind)
                        .descriptor_count(1)
                        .stage_flags(vk::ShaderStageFlags::COMPUTE)
                };
                let bindings = Vec::from_iter((0..count).map(binding));
                device
                    .create_descriptor_set_layout(
                        &vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings),
                        None,
                    )
                    .unwrap()
            };
            let sets = [set(2, 3), set(0, 8)];
            let layout = device
                .create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)
                .unwrap();
            Self { executables: khr::pipeline_executable_properties::Device::new(&instance, &device), device, layout }
        }
    }

    /// The compiler's statistics by name, and the machine code.
    fn compile(&self, source: &str) -> (BTreeMap<String, u64>, String) {
        // SAFETY: as above. Each buffer for a listing has the size that the driver asked for.
        unsafe {
            let module = self
                .device
                .create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&spirv(source)), None)
                .unwrap();
            let stage = vk::PipelineShaderStageCreateInfo::default()
                .stage(vk::ShaderStageFlags::COMPUTE)
                .module(module)
                .name(c"main");
            let flags = vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR
                | vk::PipelineCreateFlags::CAPTURE_INTERNAL_REPRESENTATIONS_KHR;
            let wanted = vk::ComputePipelineCreateInfo::default().flags(flags).stage(stage).layout(self.layout);
            let pipeline = self.device.create_compute_pipelines(vk::PipelineCache::null(), &[wanted], None).unwrap()[0];
            let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline);
            let statistics = self.executables.get_pipeline_executable_statistics(&executable).unwrap();
            let named = |one: &vk::PipelineExecutableStatisticKHR| {
                (one.name_as_c_str().unwrap().to_string_lossy().into(), one.value.u64)
            };

            let mut listings = self.executables.get_pipeline_executable_internal_representations(&executable).unwrap();
            let mut text = vec![0u8; listings[listings.len() - 1].data_size];
            listings.last_mut().unwrap().p_data = text.as_mut_ptr().cast();
            let fill = self.executables.fp().get_pipeline_executable_internal_representations_khr;
            fill(self.device.handle(), &executable, &mut (listings.len() as u32), listings.as_mut_ptr())
                .result()
                .unwrap();
            (statistics.iter().map(named).collect(), String::from_utf8_lossy(&text).into())
        }
    }
}

/// Returns the most coherent 16-byte loads that the machine `code` has outstanding at once.
fn count_coherent_loads_in_flight(code: &str) -> usize {
    let mut outstanding = VecDeque::new();
    let mut max_count = 0;
    for line in code.lines().map(str::trim) {
        if line.starts_with("buffer_load") {
            outstanding.push_back(line.starts_with("buffer_load_dwordx4") && line.contains("glc"));
        } else if let Some((_, rest)) = line.split_once("vmcnt(") {
            // The wave waits until only this many loads are outstanding. They return in order.
            let remaining: usize = rest.split(')').next().unwrap().parse().unwrap();
            outstanding.drain(..outstanding.len().saturating_sub(remaining));
        }
        max_count = max_count.max(outstanding.iter().filter(|&&is_coherent| is_coherent).count());
    }
    max_count
}

#[test]
#[ignore = "needs RADV's null device"]
fn a_hogwild_worker_has_four_rows_in_flight_on_an_amd_card() {
    let layout = list_layouts(Kernel::Hogwild, &[128])[0];
    let (_, code) = Compiler::new().compile(&Kernel::Hogwild.source(layout));
    // A lane loads its words of a row, and the row's scalars.
    let loads_per_row = layout.get_packed_stride() / layout.lanes + 1;
    assert_eq!(count_coherent_loads_in_flight(&code), 4 * loads_per_row);
}

#[test]
#[ignore = "needs RADV's null device"]
fn every_variant_fits_the_registers_of_an_amd_card() {
    let (compiler, mut failures) = (Compiler::new(), Vec::new());
    println!("| Kernel | Registers | Waves per SIMD unit | Most registers in any variant |\n|---|---|---|---|");
    for &kernel in Kernel::ALL {
        let compile = |layout: Layout| {
            let Layout { factors, lanes, subgroups, half, tile, .. } = layout;
            let tile_rows = tile.map_or(0, |tile| tile.rows);
            let name =
                format!("{}-{factors}-lanes{lanes}-subgroups{subgroups}-half{half}-tile{tile_rows}", kernel.name());
            let (statistics, code) = compiler.compile(&kernel.source(layout));
            if statistics["VGPRs"] > budget(layout.factors)
                || statistics["Spilled VGPRs"] + statistics["Spilled SGPRs"] + statistics["Scratch size"] > 0
            {
                failures.push(format!(
                    "{name}: {} registers, {} bytes of scratch",
                    statistics["VGPRs"], statistics["Scratch size"]
                ));
            }
            if let Some(folder) = std::env::var_os("GPUMF_MACHINE_CODE") {
                std::fs::write(std::path::Path::new(&folder).join(name), code).unwrap();
            }
            statistics
        };
        let all: Vec<_> = list_layouts(kernel, &[128, 5, 32, 96, 250, 512, 1024]).into_iter().map(compile).collect();
        let Some(most) = all.iter().map(|statistics| statistics["VGPRs"]).max() else { continue };
        println!("| {} | {} | {} | {most} |", kernel.name(), all[0]["VGPRs"], all[0]["Subgroups per SIMD"]);
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
