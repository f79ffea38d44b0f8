//! The commands in the docs, taken from the pages and run as they stand.

use crate::clients::read;
use crate::secured::{Secured, expect_in};
use onelane_tests::{Coordinator, Etcd, Finished, Gate, Launch, Node, Process, Signal};
use onelane_tests::{binary, eventually, free_port, repository, scratch};
use std::path::{Path, PathBuf};
use std::{fs, net::TcpStream};

/// The shell blocks between a heading of a docs page and the next heading.
fn blocks<const N: usize>(page: &str, heading: &str) -> [String; N] {
    let text = fs::read_to_string(repository().join("docs").join(page)).unwrap();
    let (_, rest) = text.split_once(&format!("# {heading}\n")).unwrap_or_else(|| panic!("{page} lacks {heading}"));
    let blocks = rest.split("\n##").next().unwrap().split("```sh\n").skip(1);
    let blocks: Vec<_> = blocks.map(|block| block.split("```").next().unwrap().to_owned()).collect();
    blocks.try_into().unwrap_or_else(|blocks| panic!("expected {N} blocks under {heading}, and found {blocks:?}"))
}

fn operations<const N: usize>(heading: &str) -> [String; N] {
    blocks("operations.md", heading)
}

/// A machine that has the archive and nothing of the checkout.
struct Machine {
    node: Node,
    /// What each new terminal is given first.
    profile: String,
}

impl Machine {
    fn unpack(archive: &Path, names: &str) -> Self {
        // An empty variable counts as unset: the name must come from the enrolment.
        let node = Node::new().env("ONELANE_NODE", "").env("PATH", std::env::var_os("PATH").unwrap());
        fs::hard_link(archive, node.dir().join(archive.file_name().unwrap())).unwrap();
        let [unpack] = operations("Unpack");
        let found = node.shell(&format!("set -e\n{unpack}command -v onelane")).finish();
        found.expect_code(0).expect_stdout(&node.dir().to_string_lossy());
        Self { node, profile: format!("set -eo pipefail\n{}\n{names}\n", unpack.lines().last().unwrap()) }
    }

    fn terminal(&self, commands: &str) -> Launch {
        self.node.launch("bash").arg("-c").arg([&self.profile, commands].concat())
    }

    #[track_caller]
    fn enter(&self, commands: &str) -> Finished {
        self.terminal(commands).finish().expect_code(0).clone()
    }

    fn send(&self, file: &str, to: &Self) {
        fs::copy(self.node.dir().join(file), to.node.dir().join(file)).unwrap();
    }
}

fn pack(out: &Path) -> PathBuf {
    let script = Launch::new(repository().join("deploy/release/archive.sh")).words("--target test --out").arg(out);
    let packed = script.arg("--binaries").arg(binary("onelane").parent().unwrap()).finish();
    packed.expect_code(0).stdout.trim().into()
}

#[test]
fn the_archive_runs_a_secured_fleet_through_upgrade_restore_and_revocation() {
    let out = scratch();
    let (archive, port) = (pack(out.path()), free_port());
    // This is the one block that a reader changes.
    let [names] = operations("Name the coordinator");
    let names = names.replace("ci-1.example.com", "127.0.0.1").replace("0.0.0.0", "127.0.0.1");
    let names = names.replace("PORT=7420 ", &format!("PORT={port} ")).replace("=7421", &format!("={}", free_port()));
    let [server, mac, laptop] = [(); 3].map(|()| Machine::unpack(&archive, &names));

    let [prepare, serve] = operations("Start the coordinator");
    let start = || {
        let coordinator = server.terminal(&format!("exec {serve}")).spawn();
        coordinator.wait_for_stderr("elected leader");
        coordinator
    };
    let stop = |coordinator: Process| {
        coordinator.signal(Signal::TERM);
        coordinator.wait().expect_code(0);
        assert!(TcpStream::connect(("127.0.0.1", port)).is_err());
    };
    server.enter(&prepare);
    let coordinator = start();

    let [enrol, try_it] = operations("Enrol a Mac");
    server.send("mac-07.pem", &mac);
    mac.enter(&enrol);
    mac.enter(&try_it).expect_stdout("build 1");

    let [list, metrics] = operations("Look at the fleet");
    server.send("release-desk.pem", &laptop);
    laptop.enter(&list).expect_stdout("mac-07");
    assert_eq!(laptop.node.running_agent(), None);
    server.enter(&metrics).expect_stdout("onelane_");
    let [backup] = operations("Back up");
    server.enter(&backup);

    // These two go on through all that follows. The backup knows of neither.
    let (gate, run) = (Gate::new(), "exec onelane run --target testflight/com.example.app");
    let holder = mac.terminal(&format!("{run} -- {}", gate.command().line())).spawn();
    gate.wait_for_arrival();
    let waiter = mac.terminal(&format!("{run} -- sh -c 'echo \"build $ONELANE_SEQUENCE\"'")).spawn();
    waiter.wait_for_stderr("waiting for");

    let ([upgrade], old_agent) = (operations("Upgrade"), mac.node.agent_pid());
    stop(coordinator);
    let coordinator = start();
    mac.enter(&format!("o=$(command -v onelane); install \"$o\" new; mv new \"$o\"\n{upgrade}"));
    assert_ne!(mac.node.agent_pid(), old_agent);
    laptop.node.wait_for_count("holding", 1);

    let [restore, accept] = operations("Restore");
    stop(coordinator);
    server.enter(&restore);
    let _coordinator = start();
    eventually("grants stop", || laptop.terminal("onelane status").finish().stdout.contains("onelane store accept"));
    laptop.enter(&accept);
    assert!(holder.is_running() && waiter.stdout().is_empty(), "{holder}\n{waiter}");
    gate.open();
    holder.wait().expect_code(0);
    waiter.wait().expect_code(0).expect_stdout("build 1200");

    let ([revoke], [issue, install]) = (blocks("security.md", "Revoke"), blocks("security.md", "Renew"));
    server.enter(&revoke);
    mac.terminal("onelane doctor").finish().expect_code(1).expect_stdout("was revoked");
    server.enter(&issue);
    server.send("mac-07.pem", &mac);
    mac.enter(&install);
    mac.enter(&try_it).expect_stdout("build 1201");
}

#[test]
fn a_certificate_from_a_company_authority_works_if_it_names_a_role() {
    let (fleet, desk) = (Secured::start(), Node::new());
    let company = "openssl req -x509 -newkey rsa:2048 -nodes -keyout company.key -out company.pem -subj /CN=Company";
    let [request] = blocks("security.md", "Use your company's authority");
    let (served, authority) = (fleet.pki.file("127.0.0.1.pem"), fleet.pki.file("ca.pem"));
    // The coordinator keeps its own certificate, so the two sides trust each other's authority.
    let trust = format!("cat {authority:?} >> mac-08.pem");
    desk.shell(&format!("set -e\n{company}\ncat company.pem >> {served:?}\n{request}{trust}")).finish().expect_code(0);
    let credentials = desk.dir().join("mac-08.pem");
    fleet.node_with("mac-08", &credentials).run("--target app", ["true"]).finish().expect_code(0);

    fleet.pki.run("revoke --file").arg(&credentials).finish().expect_code(0);
    expect_in(read(&fleet.connect(&credentials)).unwrap_err().message(), "node mac-08 was revoked");

    desk.shell(&format!("set -e\n{}{trust}", request.replace("onelane-node", "operator"))).finish().expect_code(0);
    expect_in(&fleet.refusal(&credentials), "must name one role");
    assert!(!crate::certificates::stock_client_reads(&fleet, Some(&credentials)));
}

#[test]
fn grants_resume_once_a_full_etcd_is_mended() {
    let etcd = Etcd::with_flags(1, "--quota-backend-bytes 4000000");
    let coordinator = Coordinator::new().etcd(&etcd.urls()).start();
    let node = coordinator.node().env("ETCDCTL_ENDPOINTS", etcd.urls());
    let filler = "x".repeat(500_000);
    eventually("etcd is full", || etcd.etcdctl("put filler").input(&filler).finish().stderr.contains("space exceeded"));

    let waiter = node.run("--target app", ["touch", "ran"]).spawn();
    eventually("the coordinator says so", || coordinator.get("/readyz").body.contains("database space exceeded"));
    assert!(!node.dir().join("ran").exists());
    let [mend] = operations("When etcd is full");
    node.shell(&format!("set -e\n{mend}")).finish().expect_code(0);
    waiter.wait().expect_code(0);
}

#[test]
fn every_command_has_an_example_and_completes() {
    let node = Node::new();
    for program in ["onelane", "onelane-coordinator"] {
        let output = |words: &str| node.launch(binary(program)).words(words).finish().expect_code(0).stdout.clone();
        let (help, completions) = (output("--help"), output("completions bash"));
        node.launch("bash").arg("-n").input(&completions).finish().expect_code(0);
        let table = help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
        for command in table.filter_map(|line| line.split_whitespace().next()).filter(|&command| command != "help") {
            let help = output(&format!("{command} --help"));
            expect_in(help.split("Example").nth(1).unwrap_or_default(), &format!("{program} {command}"));
            expect_in(&completions, command);
        }
    }
}
