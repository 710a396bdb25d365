//! A tab of Chromium, driven through the DevTools protocol.

use std::io::{BufRead as _, BufReader, Write as _};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::{Browser, flags};

/// Chromium takes commands on descriptor 3, and answers on 4.
const WITH_PIPES: &str = r#"exec "$0" "$@" --remote-debugging-pipe 3<&0 4>&1 <&- >/dev/null"#;
/// Only a test that is going to fail waits this long.
const PATIENCE: Duration = Duration::from_secs(60);

/// What a script can use: `all(selector)`, and `one(selector, text)` for the first with that text.
const FINDERS: &str = "const all = (selector) => [...document.querySelectorAll(selector)];
    const one = (selector, text = '') => all(selector).find((it) => it.textContent.includes(text));";

pub(super) struct Tab {
    chromium: Child,
    answers: BufReader<ChildStdout>,
    session: Option<Value>,
    sent: u64,
    _profile: TempDir,
}

impl Tab {
    /// An empty tab, or `None` if the test is to be skipped.
    pub(super) fn new() -> Option<Self> {
        let Browser(program) = Browser::find()?;
        let profile = TempDir::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-c", WITH_PIPES]).arg(program);
        command.args(flags(profile.path())).stderr(Stdio::null());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut chromium = command.spawn().unwrap();
        let mut tab = Self {
            answers: BufReader::new(chromium.stdout.take().unwrap()),
            chromium,
            session: None,
            sent: 0,
            _profile: profile,
        };
        let mut target = tab.send("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        tab.session = Some(tab.send("Target.attachToTarget", target)["sessionId"].take());
        tab.send(
            "Emulation.setFocusEmulationEnabled",
            json!({"enabled": true}),
        );
        tab.resize(1400, 800);
        Some(tab)
    }

    /// Follows a link from outside, and waits until the page has what it shows.
    pub(super) fn open(&mut self, url: &str) {
        self.send("Page.navigate", json!({"url": "about:blank"}));
        self.wait_until("location.href === 'about:blank'");
        self.send("Page.navigate", json!({"url": url}));
        self.wait_until("one('.page') && !one('.loading')");
    }

    pub(super) fn resize(&mut self, width: u32, height: u32) {
        let size =
            json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false});
        self.send("Emulation.setDeviceMetricsOverride", size);
    }

    /// `scheme` is `light` or `dark`.
    pub(super) fn prefer(&mut self, scheme: &str) {
        let feature = json!({"name": "prefers-color-scheme", "value": scheme});
        self.send("Emulation.setEmulatedMedia", json!({"features": [feature]}));
    }

    /// The value of the script's last statement.
    pub(super) fn run(&mut self, script: &str) -> Value {
        let mut answer = self.evaluate(script);
        let thrown = &answer["result"]["exceptionDetails"];
        assert!(
            answer["error"].is_null() && thrown.is_null(),
            "{script}: {answer}"
        );
        answer["result"]["result"]["value"].take()
    }

    /// A condition that throws, or that meets a page which is being left, is not true yet.
    pub(super) fn wait_until(&mut self, condition: &str) {
        let began = Instant::now();
        while self.evaluate(&format!("Boolean({condition})"))["result"]["result"]["value"] != true {
            assert!(
                began.elapsed() < PATIENCE,
                "`{condition}` never held on this page:\n{}",
                self.text("body")
            );
            sleep(Duration::from_millis(50));
        }
    }

    pub(super) fn wait_for(&mut self, selector: &str, text: &str) {
        self.wait_until(&one(selector, text));
    }

    pub(super) fn texts(&mut self, selector: &str) -> Vec<String> {
        let script = format!("all({}).map((it) => it.textContent)", json!(selector));
        serde_json::from_value(self.run(&script)).unwrap()
    }

    pub(super) fn text(&mut self, selector: &str) -> String {
        self.texts(selector).join("\n")
    }

    /// Moves the mouse to the first such element, once there is one, and gives its place.
    pub(super) fn point_at(&mut self, selector: &str, text: &str) -> Value {
        self.wait_for(selector, text);
        let place = self.run(&format!(
            "const it = {};
            it.scrollIntoView({{block: 'nearest'}});
            const box = it.getClientRects()[0];
            ({{x: box.x + box.width / 2, y: box.y + box.height / 2}})",
            one(selector, text)
        ));
        let moved = json!({"type": "mouseMoved", "x": place["x"], "y": place["y"]});
        self.send("Input.dispatchMouseEvent", moved);
        place
    }

    pub(super) fn click(&mut self, selector: &str, text: &str) {
        let mut event = self.point_at(selector, text);
        event["button"] = "left".into();
        event["clickCount"] = 1.into();
        for kind in ["mousePressed", "mouseReleased"] {
            event["type"] = kind.into();
            self.send("Input.dispatchMouseEvent", event.clone());
        }
    }

    pub(super) fn press_tab(&mut self) {
        for kind in ["keyDown", "keyUp"] {
            let key = json!({"type": kind, "key": "Tab", "windowsVirtualKeyCode": 9});
            self.send("Input.dispatchKeyEvent", key);
        }
    }

    /// Types over what is in the box.
    pub(super) fn fill(&mut self, selector: &str, text: &str) {
        self.click(selector, "");
        self.run("document.activeElement.select()");
        self.send("Input.insertText", json!({"text": text}));
    }

    fn evaluate(&mut self, script: &str) -> Value {
        let expression = format!("{{ {FINDERS} {script} }}");
        let params = json!({"expression": expression, "returnByValue": true});
        self.exchange("Runtime.evaluate", params)
    }

    fn send(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.exchange(method, params);
        assert!(answer["error"].is_null(), "{method}: {answer}");
        answer["result"].take()
    }

    /// Each message is JSON that ends in a zero byte. Events come between the answers.
    fn exchange(&mut self, method: &str, params: Value) -> Value {
        self.sent += 1;
        let mut message = json!({"id": self.sent, "method": method});
        message["params"] = params;
        if let Some(session) = &self.session {
            message["sessionId"] = session.clone();
        }
        let commands = self.chromium.stdin.as_mut().unwrap();
        commands
            .write_all(format!("{message}\0").as_bytes())
            .unwrap();
        loop {
            let mut bytes = Vec::new();
            self.answers.read_until(0, &mut bytes).unwrap();
            assert_eq!(bytes.pop(), Some(0), "Chromium has exited");
            let answer: Value = serde_json::from_slice(&bytes).unwrap();
            if answer["id"] == self.sent {
                return answer;
            }
        }
    }
}

impl Drop for Tab {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits with all its helper processes.
        let _ = self.chromium.wait();
    }
}

fn one(selector: &str, text: &str) -> String {
    format!("one({}, {})", json!(selector), json!(text))
}
