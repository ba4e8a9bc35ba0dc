//! The `gpumf` command.

#[global_allocator]
static ALLOCATOR: gpumf::cli::Refusing = gpumf::cli::Refusing;

fn main() -> std::process::ExitCode {
    if std::env::var_os("XDG_RUNTIME_DIR").is_none() {
        // With no desktop, Mesa's layer for choosing a screen's GPU prints errors that do not concern us.
        // SAFETY: there is no other thread yet.
        unsafe { std::env::set_var("NODEVICE_SELECT", "1") };
    }
    gpumf::cli::main(std::env::args_os()).into()
}
