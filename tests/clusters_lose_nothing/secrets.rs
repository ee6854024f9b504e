//! Credentials and TLS, towards NATS and between nodes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::jetstream;
use crate::served::Served;
use crate::support::{Fixture, assert_says};

#[test]
fn a_node_connects_with_a_password_and_certificates_and_logs_neither() {
    let folder = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let [chain, key] = [("chain", made.cert.pem()), ("key", made.signing_key.serialize_pem())].map(
        |(name, pem)| {
            let file = folder.path().join(name);
            fs::write(&file, pem).map(|()| file.display().to_string()).unwrap()
        },
    );
    let config = format!(
        "tls {{ cert_file: {chain:?}, key_file: {key:?}, ca_file: {chain:?}, verify: true }}\n\
         authorization {{ user: node, password: \"s3cret/@\" }}"
    );
    let Some(nats) = jetstream(1, &config) else { return };
    let url = |password: &str| nats.urls().replace("nats://", &format!("tls://node:{password}@"));
    let (right, wrong) = (url("s3cret%2F%40"), url("s3cret"));
    let tls =
        ["--nats-replicas", "1", "--nats-ca", &chain, "--nats-cert", &chain, "--nats-key", &key];
    let mut files = Fixture::new();
    files.close();
    for (url, options) in [(&wrong, &tls[..]), (&right, &tls[..2]), (&right, &tls[..4])] {
        let output = files.command(&["serve", "--nats", url]).args(options).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_says(&said, &["cannot connect to NATS"]);
        assert!(!said.contains("s3cret") && !output.status.success());
    }
    let node = Served::on(files, &[&["--nats", &right, "--log", "debug"], &tls[..]].concat());
    node.add("s", json!("private"));
    assert!(!node.logged().contains("s3cret") && !node.logged().contains("private"));

    // One node passes a request on to another that has TLS.
    drop(node);
    let serving = ["--nats", &right, "--tls-cert", &chain, "--tls-key", &key];
    let _keeper = Served::with(&[&serving, &tls[..]].concat());
    let mut files = Fixture::new();
    files.close();
    let mut command = files.command(&[
        "serve",
        "--listen",
        "127.0.0.1:0",
        "--nats",
        &right,
        "--tenants",
        "other",
    ]);
    command.args(tls).env("SSL_CERT_FILE", &chain).stdout(Stdio::piped()).stderr(Stdio::null());
    let mut forwarder = command.spawn().unwrap();
    BufReader::new(forwarder.stdout.take().unwrap()).lines().next();
    let read = files.run("read s");
    forwarder.kill().and_then(|()| forwarder.wait()).unwrap();
    assert_says(String::from_utf8_lossy(&[read.stdout, read.stderr].concat()), &["private"]);
}
