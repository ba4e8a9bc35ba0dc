//! A driver that fails, and the calibration's cache.

use crate::support::*;

#[cfg(target_os = "linux")]
#[test]
fn a_driver_that_loses_the_device_is_no_crash() {
    use std::process::Command;
    if !has_gpu() {
        return;
    }
    let folder = Folder::with_ratings();
    folder.write("loader.c", include_str!("lose_device.c"));
    let compile = |arguments: &str| {
        succeeded(Command::new("cc").args(arguments.split(' ')).current_dir(folder.path("")).run_with_timeout())
    };
    let real = compile("-print-file-name=libvulkan.so.1").0;
    compile("-shared -fPIC loader.c -o libvulkan.so.1 -ldl");
    let train = "train train.csv --solver alternating --factors 8 --epochs 40";
    folder.run(&format!("{train} -o expected --device cpu"));
    for good_waits in ["0", "30"] {
        let run = |device: &str| {
            let mut command = folder.command(&format!("{train} -o model --device {device}"));
            command
                .env("LD_LIBRARY_PATH", folder.path(""))
                .env("REAL_LOADER", real.trim())
                .env("GOOD_WAITS", good_waits);
            command.env("GPUMF_GPU", "fault=driver").run_with_timeout()
        };
        failed(run("gpu"), &["GPU", "lost"]);
        let notices = succeeded(run("auto")).1;
        assert!(notices.matches("the CPU takes over").count() == 1 && !notices.contains("panic"), "{notices}");
        assert_eq!(folder.read("model"), folder.read("expected"));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_driver_with_a_thread_local_destructor_exits_cleanly() {
    if !gpumf::diagnose::adapters().iter().any(|adapter| adapter.name.starts_with("llvmpipe")) {
        return;
    }
    let directory = Folder::with_ratings();
    directory.write("driver.c", include_str!("../cases/thread_exit_driver.c"));
    let mut compiler = std::process::Command::new("cc");
    compiler.args("-shared -fPIC driver.c -o driver.so -ldl -lpthread".split(' ')).current_dir(directory.path(""));
    succeeded(compiler.run_with_timeout());
    let driver = serde_json::json!({"library_path": directory.path("driver.so"), "api_version": "1.3.0"});
    let manifest = serde_json::json!({"file_format_version": "1.0.0", "ICD": driver});
    let manifest_path = directory.write("driver.json", manifest.to_string());
    for _ in 0..24 {
        let mut command =
            directory.command("train test.csv -o model --factors 4 --epochs 1 --rank factors --device gpu");
        succeeded(command.env("VK_ICD_FILENAMES", &manifest_path).run_with_timeout());
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_vulkan_driver_is_reported() {
    let directory = Folder::with_ratings();
    let get_notices =
        |arguments| succeeded(directory.command(arguments).env("VK_ICD_FILENAMES", "none").run_with_timeout()).1;
    let notices = get_notices("devices --check");
    assert!(notices.contains("no GPU was found") && notices.contains("no GPU kernel was run"), "{notices}");
    // The epoch count makes the job large enough for a GPU, and the tolerance ends it after one epoch.
    let notices = get_notices("train train.csv -o model --rank factors --epochs 1000000 --tolerance 100");
    assert_eq!(notices.matches("no GPU was found").count(), 1, "{notices}");
}

#[test]
fn a_calibration_is_kept_and_a_bad_cache_fails_nothing() {
    if !has_gpu() {
        return;
    }
    let folder = Folder::with_ratings();
    let (train, cache) = ("train train.csv -o model --epochs 2 --rank factors --device gpu", "cache/devices.json");
    let tuned = folder.json("devices --tune");
    assert!(
        tuned["families"].as_array().unwrap().len() == 6
            && (0.99..1.01).contains(&tuned["error_ratio"].as_f64().unwrap())
    );
    let kept = || serde_json::from_slice::<serde_json::Value>(&folder.read(cache)).unwrap();
    assert_eq!(kept(), serde_json::json!([tuned]));

    // Its settings are used, unless they are for another driver or other kernels.
    let mut changed = kept();
    changed[0]["tuning"] = serde_json::json!({"fault": "start"});
    folder.write(cache, changed.to_string());
    folder.refuses(train, &["did not start"]);
    let make_stale = |field: &str| {
        let mut stale = changed.clone();
        stale[0]["machine"][field] = "an older one".into();
        stale.to_string()
    };
    for contents in [make_stale("driver"), make_stale("kernels"), "[{".into()] {
        folder.write(cache, contents);
        folder.run(train);
    }
    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    folder.write("cache", "not a folder");
    assert!(folder.outputs("devices --tune").1.contains("could not be kept"));
}

#[test]
fn alternating_is_as_accurate_where_a_gpu_cuts_long_rows() {
    let (train, test) = generated(12_000, 12, 60_000);
    // Parts that are too short converge more slowly, which only a short run shows.
    for epochs in [5, 30] {
        let options =
            options(serde_json::json!({"solver": "alternating", "factors": 8, "epochs": epochs, "rank": "factors"}));
        let errors = Vec::from_iter(
            DEVICES.iter().map(|device| rmse(&gpumf::Model::fit(train.clone(), &options, &on(device)).unwrap(), &test)),
        );
        assert!(errors.iter().all(|&error| error < 1.005 * errors[0]), "{epochs} epochs: {errors:?}");
    }
}
