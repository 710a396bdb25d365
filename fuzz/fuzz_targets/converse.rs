//! Bedrock's replies. Random bytes seldom pass a checksum, so they are also put into sound frames.

#![no_main]

use tierline_providers::internal::write_frame;

/// A frame's type, the header that names it, and its name.
const KINDS: [[&str; 3]; 8] = [
    ["event", ":event-type", "contentBlockStart"],
    ["event", ":event-type", "contentBlockDelta"],
    ["event", ":event-type", "contentBlockStop"],
    ["event", ":event-type", "messageStop"],
    ["event", ":event-type", "metadata"],
    ["exception", ":exception-type", "throttlingException"],
    ["exception", ":exception-type", "modelStreamErrorException"],
    ["error", ":error-code", "ValidationException"],
];

/// A line's first byte chooses the kind of its frame, and the rest is the payload.
fn frame(line: &[u8]) -> Vec<u8> {
    let Some((choice, payload)) = line.split_first() else {
        return Vec::new();
    };
    let [kind, header, name] = KINDS[usize::from(*choice) % KINDS.len()];
    write_frame(&[(":message-type", kind), (header, name)], payload)
}

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    tierline_fuzz::check("bedrock", body);
    let frames: Vec<u8> = body.split(|byte| *byte == b'\n').flat_map(frame).collect();
    tierline_fuzz::check("bedrock", &frames);
});
