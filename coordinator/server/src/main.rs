//! `onelane-coordinator`: holds the fleet's publish targets in etcd.

mod access;
mod config;
mod etcd;
mod grpc;
mod history;
mod leadership;
mod live_stories;
mod metrics;
mod notify;
mod pki;
mod serve;
mod term;
mod warnings;
mod web;

use clap::{CommandFactory, Parser};
use rustix::{fs::Mode, process::umask};
use std::{io::Write, process::ExitCode};

/// With glibc's allocator, a busy leader spends a third of its time in `malloc` and `free`.
#[cfg(target_os = "linux")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The server that lets your Macs take turns at releasing, and remembers what they have published.
#[derive(Parser)]
#[command(name = "onelane-coordinator", version, after_help = "Example:\n  onelane-coordinator serve")]
#[allow(clippy::large_enum_variant, reason = "a process makes only one")]
enum Command {
    /// Run a coordinator; if several share one etcd, one leads and the others stand by
    #[command(after_help = "Example:\n  onelane-coordinator serve --data-dir /var/lib/onelane")]
    Serve(config::Flags),
    /// Make and revoke the fleet's certificates
    #[command(subcommand, after_help = "Example:\n  onelane-coordinator pki init")]
    Pki(pki::Command),
    /// Test the Slack channels and webhooks that get notifications
    #[command(subcommand, after_help = "Example:\n  onelane-coordinator notify test --config coordinator.toml")]
    Notify(notify::Command),
    /// Print a shell's completions
    #[command(after_help = "Example:\n  onelane-coordinator completions zsh > ~/.zfunc/_onelane-coordinator")]
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    keep_own_permissions();
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("onelane-coordinator: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Serve(flags) => serve::serve(config::Config::load(flags)?),
        Command::Pki(command) => pki::run(command),
        Command::Notify(command) => notify::run(command),
        Command::Completions { shell } => {
            // The library would panic if stdout were closed, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "onelane-coordinator", &mut script);
            Ok(std::io::stdout().write_all(&script)?)
        }
    }
}

/// Takes the owner's bits out of the umask. Under one such as 277, a new directory could not be filled, nor a new
/// file reopened. What the umask denies to other accounts stays denied.
fn keep_own_permissions() {
    let inherited = umask(Mode::RWXG | Mode::RWXO);
    umask(inherited - Mode::RWXU);
}
