//! The layout that `docs/architecture.md` describes: a module imports only from lower layers, and no files form a cycle.

use std::collections::BTreeMap;
use std::path::Path;

const LAYERS: [&str; 8] = ["base", "matrix", "data", "io", "backend", "train", "rank", "models"];

/// Each module's path, and the paths that it imports, tests aside.
fn imports(folder: &Path, module: &str, found: &mut BTreeMap<String, Vec<String>>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = format!("{module}::{}", path.file_stem().unwrap().to_str().unwrap());
        if path.is_dir() {
            imports(&path, &name, found);
        } else if !["::mod", "gpu::races", "gpu::traffic"].iter().any(|end| name.ends_with(end)) {
            let text = std::fs::read_to_string(path).unwrap();
            let uses =
                text.lines().filter_map(|line| line.strip_prefix("use ")).map(|path| path.replacen("super", module, 1));
            let spread = |path: String| match path.trim_end_matches([';', '}']).split_once('{') {
                Some((stem, names)) => names.split(", ").map(|name| format!("{stem}{name}::")).collect(),
                None => vec![path.replace(';', "::")],
            };
            found.insert(name, uses.filter(|path| path.starts_with("crate::")).flat_map(spread).collect());
        }
    }
}

#[test]
fn imports_go_only_downwards() {
    let mut modules = BTreeMap::new();
    for layer in LAYERS {
        imports(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer),
            &format!("crate::{layer}"),
            &mut modules,
        );
    }
    let layer =
        |path: &str| LAYERS.iter().position(|layer| path.split("::").nth(1) == Some(layer)).unwrap_or(usize::MAX);
    for (module, import) in
        modules.iter().flat_map(|(module, imports)| imports.iter().map(move |import| (module, import)))
    {
        assert!(layer(import) <= layer(module), "{module} imports {import}");
    }
    // Files that import nothing that is left are taken away, until only cycles remain.
    while let Some(leaf) = modules.iter().find(|(_, imports)| {
        !imports.iter().any(|import| modules.keys().any(|other| import.starts_with(&format!("{other}::"))))
    }) {
        modules.remove(&leaf.0.clone());
    }
    assert!(modules.is_empty(), "there is a cycle among {:?}", modules.keys());
}
