//! The `cmdsim` command.

/// A long run mostly fills fresh memory, which this allocator gets in huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cmdsim::cli::main()
}
