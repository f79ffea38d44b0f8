//! TLS and authentication towards a real etcd.

use crate::secured::Pki;
use onelane_tests::{Coordinator, Etcd};
use std::fs;

fn etcd_under_tls(pki: &Pki, flags: &str) -> Etcd {
    let (server, authority) = (pki.server(), pki.file("ca.pem"));
    let (server, authority) = (server.display(), authority.display());
    let etcdctl = format!("--cacert {authority} --cert {server} --key {server}");
    Etcd::with_tls(1, &format!("--cert-file {server} --key-file {server} {flags}"), &etcdctl)
}

/// A coordinator that etcd turns away says why, and grants nothing.
fn expect_shut_out(mut coordinator: Coordinator, why: &str) {
    coordinator.restart();
    coordinator.process().wait_for_stderr(why);
    assert!(!coordinator.is_leader());
}

fn expect_grant(coordinator: &Coordinator) {
    coordinator.node().run("--target app", ["true"]).finish().expect_code(0);
}

#[test]
fn the_coordinator_shows_etcd_a_certificate_and_checks_etcds() {
    let (pki, elsewhere) = (Pki::new(), Pki::new());
    let authority = pki.file("ca.pem");
    let etcd = etcd_under_tls(&pki, &format!("--client-cert-auth --trusted-ca-file {}", authority.display()));
    let client = pki.issue("viewer", "onelane");
    let coordinator = |authority: &std::path::Path| {
        Coordinator::new()
            .etcd(&etcd.urls())
            .config(&format!("[security]\netcd_ca = {authority:?}\netcd_cert = {client:?}"))
    };
    expect_shut_out(coordinator(&elsewhere.file("ca.pem")), "certificate");
    expect_grant(&coordinator(&authority).start());
}

#[test]
fn the_coordinator_logs_in_to_etcd_and_needs_only_its_own_prefix() {
    let pki = Pki::new();
    let etcd = etcd_under_tls(&pki, "--bcrypt-cost 4");
    for words in [
        "user add root:the-root-password",
        "user add onelane:the-etcd-password",
        "role add onelane",
        "role grant-permission onelane --prefix readwrite /onelane/",
        "user grant-role onelane onelane",
        "auth enable",
    ] {
        etcd.etcdctl(words).finish().expect_code(0);
    }
    let password = pki.file("password");
    let flags = format!("--etcd-user onelane --etcd-ca {:?} --etcd-password-file {password:?}", pki.file("ca.pem"));
    let coordinator = || Coordinator::new().etcd(&etcd.urls()).flags(&flags);

    fs::write(&password, "a-wrong-password\n").unwrap();
    expect_shut_out(coordinator(), "authentication failed");
    fs::write(&password, "the-etcd-password\n").unwrap();
    let coordinator = coordinator().start();
    expect_grant(&coordinator);

    // This forgets every login, as their expiry does.
    etcd.etcdctl("--user root:the-root-password user passwd onelane --interactive=false")
        .input("the-etcd-password\n")
        .finish()
        .expect_code(0);
    expect_grant(&coordinator);
    assert!(!coordinator.log().contains("the-etcd-password"));
}
