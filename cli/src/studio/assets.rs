//! The page's files, which live in the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        [$((concat!("/", $name), include_str!(concat!("web/", $name)))),*]
    };
}

/// A bench report includes the first two styles and the first four modules as well.
const STYLES: &[(&str, &str)] = &files![
    "base.css",
    "charts.css",
    "studio.css",
    "turn.css",
    "trend.css",
];
const MODULES: &[(&str, &str)] = &files![
    "dom.js",
    "format.js",
    "charts.js",
    "figures.js",
    "api.js",
    "app.js",
    "approvals.js",
    "budgets.js",
    "calls.js",
    "conversation.js",
    "decide.js",
    "decisions.js",
    "exchange.js",
    "inspector.js",
    "lists.js",
    "live.js",
    "model.js",
    "morph.js",
    "notices.js",
    "parts.js",
    "route.js",
    "steady.js",
    "text.js",
    "tiers.js",
    "trend.js",
    "turn.js",
    "turns.js",
    "waterfall.js",
];

pub(super) fn routes() -> Router {
    let kinds: [(&str, &[(&str, &str)]); 4] = [
        (
            "text/html; charset=utf-8",
            &[("/", include_str!("web/index.html"))],
        ),
        ("image/svg+xml", &files!["icon.svg"]),
        ("text/css", STYLES),
        ("text/javascript", MODULES),
    ];
    let mut router = Router::new();
    for (kind, files) in kinds {
        for &(path, body) in files {
            router = router.route(path, get(async move || ([(CONTENT_TYPE, kind)], body)));
        }
    }
    router
}
