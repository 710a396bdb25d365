//! The page's files, which live in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use serde_json::json;
use tierline::measure::Report;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/", $name), include_str!(concat!("web/", $name)))),*]
    };
}

/// These two lists are what draws the tiers' charts, in Studio and in a bench report alike.
const CHART_STYLES: [(&str, &str); 2] = files!["base.css", "charts.css"];
const CHART_MODULES: [(&str, &str); 4] = files!["dom.js", "format.js", "charts.js", "figures.js"];
const STUDIO_STYLES: [(&str, &str); 1] = files!["studio.css"];
const STUDIO_MODULES: [(&str, &str); 9] = files![
    "app.js",
    "route.js",
    "notices.js",
    "turns.js",
    "turn.js",
    "waterfall.js",
    "inspector.js",
    "actions.js",
    "tiers.js",
];

pub(super) fn routes() -> Router {
    let kinds: [(&str, &[(&str, &str)]); 6] = [
        (
            "text/html; charset=utf-8",
            &[("/", include_str!("web/index.html"))],
        ),
        ("image/svg+xml", &files!["icon.svg"]),
        ("text/css", &CHART_STYLES),
        ("text/css", &STUDIO_STYLES),
        ("text/javascript", &CHART_MODULES),
        ("text/javascript", &STUDIO_MODULES),
    ];
    let mut router = Router::new();
    for (kind, files) in kinds {
        for &(path, body) in files {
            router = router.route(path, get(async move || ([(CONTENT_TYPE, kind)], body)));
        }
    }
    router
}

/// A bench report as one file that needs no other.
pub(crate) fn report_page(title: &str, method: &str, report: &Report) -> String {
    let style = CHART_STYLES.map(|(_, css)| css).concat();
    // In one module, in this order, the files need no imports, each of which is one line.
    let lines = CHART_MODULES
        .iter()
        .flat_map(|(_, module)| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // A provider's message could otherwise close the element that holds it.
    let data = json!({"title": title, "method": method, "report": report})
        .to_string()
        .replace('<', "\\u003c");
    format!(
        include_str!("web/report.html"),
        style = style,
        script = script,
        data = data
    )
}
