//! Headless Chromium, driven over WebDriver.

use base64::{Engine, prelude::BASE64_STANDARD};
use onelane_tests::{Launch, PATIENCE, Process, eventually, free_port, scratch};
use serde_json::{Value, json};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use tempfile::TempDir;

pub const TAB: &str = "\u{e004}";
pub const ENTER: &str = "\u{e007}";

pub struct Browser {
    port: u16,
    session: String,
    /// Dropping it ends Chromium too, which is in its process group.
    _driver: Process,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Self {
        let (port, profile) = (free_port(), scratch());
        let driver = Launch::new("chromedriver").arg(format!("--port={port}"));
        let driver = driver.env("HOME", profile.path()).env("TMPDIR", profile.path()).spawn();
        driver.wait_until("chromedriver listened", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        let args = [
            "--headless",
            // It has no sandbox to offer root, or a container.
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--hide-scrollbars",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        let options = json!({ "goog:chromeOptions": { "args": args }, "goog:loggingPrefs": { "browser": "ALL" } });
        let mut browser = Self { port, session: String::new(), _driver: driver, _profile: profile };
        let session = browser.post("", json!({ "capabilities": { "alwaysMatch": options } }));
        browser.session = format!("/{}", session["sessionId"].as_str().unwrap());
        browser.resize(1440, 900);
        browser
    }

    pub fn open(&self, url: &str) {
        self.post("/url", json!({ "url": url }));
    }

    /// Evaluates an expression in the page. The driver can, though the page itself may run no script.
    pub fn eval(&self, expression: &str) -> Value {
        self.post("/execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    /// The text of each element that a CSS selector finds.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let texts = self.eval(&format!("[...document.querySelectorAll({})].map(e => e.textContent)", json!(selector)));
        serde_json::from_value(texts).unwrap()
    }

    /// Clicks a link, and waits for the page that it leads to.
    pub fn follow(&self, selector: &str) {
        let found = self.post("/element", json!({ "using": "css selector", "value": selector }));
        let id = found.as_object().unwrap().values().next().unwrap().as_str().unwrap();
        self.leaving(|| _ = self.post(&format!("/element/{id}/click"), json!({})));
    }

    pub fn press(&self, keys: &str) {
        let strokes =
            keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "value": key })));
        self.post(
            "/actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": strokes.collect::<Value>() }] }),
        );
    }

    /// Does something that leads to another address, and waits until that has loaded.
    pub fn leaving(&self, action: impl FnOnce()) {
        let before = self.eval("location.href");
        action();
        eventually("the next page loads", || {
            self.eval(&format!("location.href != {before} && document.readyState == 'complete'")) == true
        });
    }

    pub fn resize(&self, width: u64, height: u64) {
        let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
        self.devtools("Emulation.setDeviceMetricsOverride", size);
    }

    pub fn prefer(&self, scheme: &str) {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
    }

    /// What the console has said since the last call: failed loads and breaches of the page's policy.
    pub fn complaints(&self) -> Vec<Value> {
        self.post("/se/log", json!({ "type": "browser" })).as_array().unwrap().clone()
    }

    /// Saves the whole page as `name`.png, if `ONELANE_SCREENSHOTS` names a folder.
    pub fn screenshot(&self, name: &str) {
        let Some(folder) = std::env::var_os("ONELANE_SCREENSHOTS") else { return };
        let clip = self.eval("({x: 0, y: 0, width: innerWidth, height: document.body.offsetHeight, scale: 1})");
        let shot = self.devtools("Page.captureScreenshot", json!({ "captureBeyondViewport": true, "clip": clip }));
        let png = BASE64_STANDARD.decode(shot["data"].as_str().unwrap()).unwrap();
        std::fs::write(std::path::Path::new(&folder).join(format!("{name}.png")), png).unwrap();
    }

    fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({ "cmd": command, "params": parameters }))
    }

    /// chromedriver speaks only HTTP/1.1 and keeps the connection open, so the answer is read by its length.
    fn post(&self, path: &str, body: Value) -> Value {
        let (mut stream, body) = (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), body.to_string());
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = format!(
            "POST /session{}{path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Length: {}",
            self.session,
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        let mut answer = BufReader::new(stream);
        let head: Vec<_> = answer.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
        let mut answer: Value = serde_json::from_reader(answer.take(length.unwrap())).unwrap();
        assert!(head[0].contains(" 200 "), "{path} {body}: {answer}");
        answer["value"].take()
    }
}
