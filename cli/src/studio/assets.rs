//! The page's files, which live in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/", $name), include_str!(concat!("web/", $name)))),*]
    };
}

/// These two lists draw the tiers' charts. A bench report includes the same files.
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
