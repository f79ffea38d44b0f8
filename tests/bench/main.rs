//! Measures onelane beside its peers in one run, and prints a Markdown table.
//! `docs/benchmarks.md` has the method. It reads `/proc` and runs `flock`, so it needs Linux.

mod churn;
mod commands;
mod crowd;
mod handoff;
mod measure;
mod puppet;
mod queries;
mod recovery;
mod scale;
mod throughput;

use clap::Parser;

#[derive(Parser)]
struct Args {
    /// By default, all but `churn`
    #[arg(value_enum)]
    sections: Vec<Section>,
    /// How long `churn` lasts
    #[arg(long, default_value = "30m")]
    churn: onelane_proto::config::Span,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Section {
    Wrap,
    Handoff,
    Footprint,
    Recovery,
    Throughput,
    Scale,
    Queries,
    Churn,
}

fn main() {
    use Section::*;
    let Args { mut sections, churn } = Args::parse();
    if sections.is_empty() {
        sections = vec![Wrap, Handoff, Footprint, Recovery, Throughput, Scale, Queries];
    }
    onelane_proto::limits::raise_open_files();
    if sections != [Churn] {
        println!("| Measure | onelane | Peers |\n|---|---|---|");
    }
    for section in sections {
        match section {
            Wrap => commands::wrap(),
            Handoff => handoff::measure(),
            Footprint => commands::footprint(),
            Recovery => recovery::measure(),
            Throughput => throughput::measure(),
            Scale => scale::measure(),
            Queries => queries::measure(),
            Churn => churn::measure(churn.duration()),
        }
    }
}
