//! Reading arguments without changing any number in them.
//!
//! A number is kept as a 64-bit integer or a 64-bit float. It is exact if what a tool then gets
//! has the value that the model wrote: `0.1` and `1e3` do, and `9007199254740993.0` does not.

use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::{Number, Value};
use serde_path_to_error::Segment;

use super::{escape, located};

/// Any decimal of this many digits survives a 64-bit float.
const SAFE_DIGITS: usize = f64::DIGITS as usize;

/// The value of `written`, or a clause that says why it has none.
pub(super) fn parse_exactly(written: &str) -> Result<Value, String> {
    match serde_json::from_str(written) {
        Ok(value) => {
            // Whatever could not be kept as an integer has become a float.
            if holds_a_float(&value) {
                check_numbers(written)?;
            }
            Ok(value)
        }
        Err(error) => {
            // Well-formed text fails to parse if a number is too large even for a float.
            if serde_json::from_str::<IgnoredAny>(written).is_ok() {
                check_numbers(written)?;
            }
            Err(format!("they were not valid JSON ({error})"))
        }
    }
}

fn holds_a_float(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.is_f64(),
        Value::Array(items) => items.iter().any(holds_a_float),
        Value::Object(fields) => fields.values().any(holds_a_float),
        _ => false,
    }
}

fn check_numbers(json: &str) -> Result<(), String> {
    let mut checked = 0;
    while let Some(span) = next_number(json.as_bytes(), checked) {
        if let Err(change) = check(&json[span.clone()]) {
            let fault = format!("the number cannot be kept exactly: {change}");
            return Err(located(&pointer_after(&json[..span.start]), &fault));
        }
        checked = span.end;
    }
    Ok(())
}

/// The first number from `at`, which is outside any string.
fn next_number(json: &[u8], mut at: usize) -> Option<Range<usize>> {
    let mut in_string = false;
    loop {
        match json.get(at)? {
            b'"' => in_string = !in_string,
            b'\\' => at += 1,
            b'-' | b'0'..=b'9' if !in_string => break,
            _ => {}
        }
        at += 1;
    }
    let is_in_number = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
    Some(at..at + json[at..].iter().take_while(is_in_number).count())
}

/// Says what would become of a number that is not exact.
fn check(literal: &str) -> Result<(), String> {
    if literal.len() <= SAFE_DIGITS && !literal.contains(['e', 'E']) {
        return Ok(());
    }
    let Ok(number) = literal.parse::<Number>() else {
        return Err("it is too large".to_owned());
    };
    if !number.is_f64() {
        return Ok(());
    }
    if !literal.contains(['.', 'e', 'E']) {
        return Err("it is an integer of more than 64 bits".to_owned());
    }
    let kept = number.to_string();
    if Decimal::of(literal) == Decimal::of(&kept) {
        Ok(())
    } else {
        Err(format!("it would be rounded to {kept}"))
    }
}

/// A number's size as `0.DIGITS` times ten to the `exponent`, the same however it was written.
#[derive(Default, PartialEq)]
struct Decimal {
    digits: String,
    exponent: i64,
}

impl Decimal {
    fn of(literal: &str) -> Self {
        let unsigned = literal.trim_start_matches('-');
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let digits = [whole, fraction].concat();
        let significant = digits.trim_start_matches('0');
        if significant.is_empty() {
            return Self::default();
        }
        let shift = significant.len() as i64 - fraction.len() as i64;
        Self {
            digits: significant.trim_end_matches('0').to_owned(),
            exponent: exponent.parse().unwrap_or(i64::MAX).saturating_add(shift),
        }
    }
}

/// The JSON pointer of the value that follows `start`, found by making the parser fail there.
fn pointer_after(start: &str) -> String {
    let broken = format!("{start}!");
    let mut parser = serde_json::Deserializer::from_str(&broken);
    let mut pointer = String::new();
    if let Err(error) = serde_path_to_error::deserialize::<_, Value>(&mut parser) {
        for segment in error.path() {
            match segment {
                Segment::Seq { index } => pointer += &format!("/{index}"),
                Segment::Map { key } => pointer += &format!("/{}", escape(key)),
                Segment::Enum { .. } | Segment::Unknown => {}
            }
        }
    }
    pointer
}
