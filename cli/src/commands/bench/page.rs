//! A bench report as one HTML file that needs no other.

use serde_json::json;
use tierline::measure::Report;

/// Studio's own files draw the tiers' charts, so that the two look alike.
const CHART_STYLES: [&str; 2] = [
    include_str!("../../studio/web/base.css"),
    include_str!("../../studio/web/charts.css"),
];
const CHART_MODULES: [&str; 4] = [
    include_str!("../../studio/web/dom.js"),
    include_str!("../../studio/web/format.js"),
    include_str!("../../studio/web/charts.js"),
    include_str!("../../studio/web/figures.js"),
];

pub(super) fn report_page(title: &str, method: &str, report: &Report) -> String {
    // In one module, in this order, the files need no imports, each of which is one line.
    let lines = CHART_MODULES
        .iter()
        .flat_map(|module| module.split_inclusive('\n'));
    let script: String = lines.filter(|line| !line.starts_with("import ")).collect();
    // A provider's message could otherwise close the element that holds it.
    let data = json!({"title": title, "method": method, "report": report})
        .to_string()
        .replace('<', "\\u003c");
    format!(
        include_str!("web/report.html"),
        style = CHART_STYLES.concat(),
        script = script,
        data = data
    )
}
