//! What a model is told about a client's demand. The client never sees these, so none is read again
//! on a later turn.

pub(crate) const BESIDE_REFUSED: &str =
    "Refused (close gate): another call in this reply was refused, so none of them ran.";
pub(crate) const OUTPUT_CUT_OFF: &str =
    "[Notice] The output limit cut the reply off, so it was refused. It needed shorter JSON.";

pub(crate) fn must_call(tools: &[String]) -> String {
    let tool = one_of(tools);
    format!("[Notice] The next reply must be a call to {tool}. Text does not count as one.")
}

pub(crate) fn nothing_called(tools: &[String]) -> String {
    format!(
        "[Notice] The reply was refused. It needed a valid call to {}, and text did not count as \
        one.",
        one_of(tools)
    )
}

pub(crate) fn invalid_output(why: &str) -> String {
    format!(
        "[Notice] The reply was refused. It needed to be only JSON values that fit the schema, \
        and {why}."
    )
}

fn one_of(tools: &[String]) -> String {
    match tools {
        [] => "one of the tools".to_owned(),
        _ => format!("the tool `{}`", tools.join("` or `")),
    }
}
