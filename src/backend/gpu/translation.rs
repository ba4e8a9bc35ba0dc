//! With no GPU: every shader variant validates, translates for every backend, and lays out its structs as Rust does.

use naga::back::{hlsl, msl, spv};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::engines::gibbs::SLOT_BYTES;
use super::parameters::SIZES;
use super::shader::Kernel;
use super::variants::list_layouts;
use crate::backend::packed::Hit;
use crate::matrix::{Cell, Entry};

#[test]
fn every_variant_translates_to_spirv_msl_and_hlsl() {
    for (kernel, layout) in Kernel::ALL
        .iter()
        .flat_map(|&kernel| list_layouts(kernel, &[1, 31, 100, 1024]).into_iter().map(move |layout| (kernel, layout)))
    {
        let (source, name) = (kernel.source(layout), format!("{kernel:?} {layout:?}"));
        let module = naga::front::wgsl::parse_str(&source)
            .unwrap_or_else(|error| panic!("{name}: {}", error.emit_to_string(&source)));
        // A team with no subgroups must need nothing that a plain device lacks.
        let mut capabilities = Capabilities::default();
        capabilities.set(Capabilities::SUBGROUP, layout.lanes > 1 && layout.subgroups);
        capabilities.set(Capabilities::MEMORY_DECORATION_COHERENT, layout.coherent);
        let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).expect(&name);

        spv::write_vec(&module, &info, &spv::Options { lang_version: (1, 3), ..Default::default() }, None)
            .expect(&name);
        let options =
            msl::Options { lang_version: if layout.coherent { (3, 2) } else { (2, 4) }, ..Default::default() };
        let (_, translated) = msl::write_string(&module, &info, &options, &Default::default()).expect(&name);
        assert!(translated.entry_point_names.iter().all(Result::is_ok), "{name}");
        let options = hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() };
        let reflection = hlsl::Writer::new(&mut String::new(), &options, &Default::default())
            .write(&module, &info, None)
            .expect(&name);
        assert!(reflection.entry_point_names.iter().all(Result::is_ok), "{name}");
    }
}

#[test]
fn structs_have_the_same_size_on_both_sides() {
    let sizes = [
        (Kernel::Hogwild, "Entry", size_of::<Entry>()),
        (Kernel::Bayes, "Slot", SLOT_BYTES),
        (Kernel::Predict, "Pair", size_of::<Cell>()),
        (Kernel::Rank, "Hit", size_of::<Hit>()),
    ];
    let parameters = SIZES.iter().map(|&(name, size)| (Kernel::HeadStep, name, size));
    for (kernel, name, size) in parameters.chain(sizes) {
        let module = naga::front::wgsl::parse_str(&kernel.source(list_layouts(kernel, &[8])[0])).unwrap();
        let (_, found) = module.types.iter().find(|(_, kind)| kind.name.as_deref() == Some(name)).unwrap();
        assert_eq!(found.inner.size(module.to_ctx()) as usize, size, "{name}");
    }
}
